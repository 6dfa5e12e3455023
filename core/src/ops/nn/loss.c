/* The losses of a classifier, whose scores are [batch, classes, ...]. They run as their expansions. */
#include "ops/math/common.h"
#include "ops/shape/common.h"

#include <fovea/ops/tokens.h>

enum { SCORES, LABELS, WEIGHTS };

static const fv_attr attributes[] = {
    FV_ATTR(fv_loss_attrs, reduction, FV_CHOICES("mean", "sum", "none"), .doc = "How the elements' losses combine"),
    FV_ATTR(fv_loss_attrs, ignore_index, .doc = "A label that counts for nothing"),
};

static fv_status check(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, SCORES);
    FV_REQUIRE(x->rank >= 2, "scores of %s need a batch and a class axis", fv_shape_text(x).text);
    const fv_shape labels = fv_reduced_shape(x, AXIS_BIT(1), false);
    FV_TRY(fv_check_shape(node, LABELS, &labels));
    return fv_check_shape(node, WEIGHTS, FV_SHAPE(x->dims[1]));
}

static fv_tensor *loss_of(const fv_node *node, fv_graph *graph, fv_tensor *logarithms, fv_tensor *const inputs[]) {
    const fv_loss_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_input_dtype(node, SCORES), wide = fv_sum_dtype(dtype);
    fv_tensor *given = fv_as(graph, inputs[LABELS], FV_I64);
    fv_tensor *ignored =
        fv_equal(graph, given, fv_constant(graph, NULL, FV_ARRAY(FV_I64, FV_SCALAR, &attrs->ignore_index)));
    fv_tensor *counted = fv_apply(graph, "Not", NULL, 1, &ignored), *labels = fv_where_else(graph, counted, given, 0);
    fv_tensor *picked = fv_apply(graph, "GatherElements", FV_ATTRS(gather, .axis = 1),
                                 FV_INPUTS(logarithms, fv_unsqueeze(graph, labels, FV_AXES(1))));
    fv_tensor *weights = fv_node_input(node, WEIGHTS) ? fv_as(graph, fv_gather(graph, inputs[WEIGHTS], labels, 0), wide)
                                                      : fv_constant_scalar(graph, wide, 1);
    fv_tensor *each = fv_mul(graph, fv_neg(graph, fv_as(graph, fv_squeeze(graph, picked, FV_AXES(1)), wide)), weights);
    fv_tensor *loss = fv_where_else(graph, counted, each, 0);
    const uint32_t all = fv_axes_from(0, fv_input_shape(node, LABELS)->rank);
    if (attrs->reduction != FV_LOSS_EACH) loss = fv_reduce_over(graph, "ReduceSum", loss, all, false);
    if (attrs->reduction == FV_LOSS_MEAN)
        loss = fv_div(graph, loss,
                      fv_reduce_over(graph, "ReduceSum", fv_where_else(graph, counted, weights, 0), all, false));
    return fv_as(graph, loss, dtype);
}

static fv_status expand_likelihood(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                   fv_tensor *outputs[]) {
    FV_TRY(check(node));
    return built(graph, loss_of(node, graph, inputs[SCORES], inputs), outputs);
}

static fv_status expand_entropy(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    FV_TRY(check(node));
    outputs[1] = fv_log_softmax(graph, inputs[SCORES], FV_ATTRS(softmax, .axis = 1));
    return built(graph, loss_of(node, graph, outputs[1], inputs), outputs);
}

#define PORTS(scores, labels, weights)                                                                                 \
    FV_PORTS({scores, 0, FV_FLOAT_TYPES}, {labels, 0, INDEX_TYPES}, {weights, FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST})

/* clang-format off */
OPERATORS(loss,
    {.name = "NegativeLogLikelihoodLoss", .doc = "Minus the score of each label", FV_ATTR_TABLE(attributes, loss),
     .inputs = PORTS("input", "target", "weight"), .outputs = FV_PORTS({"loss"}), .expand = expand_likelihood},
    {.name = "SoftmaxCrossEntropyLoss", .doc = "Minus the LogSoftmax of each label", FV_ATTR_TABLE(attributes, loss),
     .inputs = PORTS("scores", "labels", "weights"), .outputs = FV_PORTS({"output"}, {"log_prob", FV_PORT_OPTIONAL}),
     .expand = expand_entropy});
/* clang-format on */
