/* FlexAttention: attention whose scores and probabilities pass through subgraphs, which its expansion copies in. */
#include "ops/math/common.h"

#include <fovea/ops/tokens.h>
#include <math.h>

enum { QUERY, KEY, VALUE };

static const fv_attr attributes[] = {
    FV_ATTR(fv_flex_attention_attrs, score_mod, .doc = "What the scaled scores pass through"),
    FV_ATTR(fv_flex_attention_attrs, prob_mod, .doc = "What their softmax passes through"),
    FV_ATTR(fv_flex_attention_attrs, scale, .doc = "Scale of the scores; 0 for one over the root of a head's size"),
    FV_ATTR(fv_flex_attention_attrs, softmax_precision, .doc = "Element type of the scores; 0 for at least float32"),
};

static fv_status modify(fv_graph *graph, const fv_graph *body, fv_tensor **x) {
    if (!body) return FV_OK;
    FV_REQUIRE(fv_graph_input_count(body) == 1 && fv_graph_output_count(body) == 1,
               "a subgraph needs one input and one output");
    return fv_apply_graph(graph, body, (fv_tensor *[]){*x}, x);
}

/* The heads of Q that share a head of K and V are further rows of its products. */
static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_flex_attention_attrs *attrs = fv_node_attrs(node);
    const fv_shape *shapes[] = {fv_input_shape(node, QUERY), fv_input_shape(node, KEY), fv_input_shape(node, VALUE)};
    const int64_t *q = shapes[QUERY]->dims, *k = shapes[KEY]->dims;
    FV_REQUIRE(shapes[QUERY]->rank == 4 && shapes[KEY]->rank == 4 && shapes[VALUE]->rank == 4 && k[1] > 0 &&
                   q[1] % k[1] == 0,
               "Q, K and V need 4 axes, and the heads of Q must be a multiple of those of K");
    const fv_dtype dtype = fv_input_dtype(node, QUERY);
    const int64_t precision = attrs->softmax_precision ? attrs->softmax_precision : fv_sum_dtype(dtype),
                  rows = q[1] / k[1] * q[2];
    FV_TRY(fv_check_dtype_attr("softmax_precision", precision, FV_FLOAT_TYPES));
    fv_tensor *wide[VALUE + 1];
    for (int i = QUERY; i <= VALUE; i++) wide[i] = fv_as(graph, inputs[i], (fv_dtype)precision);
    fv_tensor *x = fv_matmul(graph, fv_shaped(graph, wide[QUERY], FV_SHAPE(q[0], k[1], rows, q[3])),
                             fv_transpose(graph, wide[KEY], FV_AXES(0, 1, 3, 2)));
    x = fv_with_scalar(graph, "Mul", fv_shaped(graph, x, FV_SHAPE(q[0], q[1], q[2], k[2])),
                       attrs->scale != 0 ? attrs->scale : 1 / sqrt((double)q[3]));
    FV_TRY(modify(graph, attrs->score_mod, &x));
    x = fv_softmax(graph, x, NULL);
    FV_TRY(modify(graph, attrs->prob_mod, &x));
    x = fv_matmul(graph, fv_shaped(graph, x, FV_SHAPE(q[0], k[1], rows, k[2])), wide[VALUE]);
    outputs[0] = fv_as(graph, fv_shaped(graph, x, FV_SHAPE(q[0], q[1], q[2], shapes[VALUE]->dims[3])), dtype);
    return fv_graph_status(graph);
}

OPERATORS(flex_attention,
          {.name = "FlexAttention",
           .domain = "ai.onnx.preview",
           .doc = "Attention with subgraphs before and after its softmax",
           FV_ATTR_TABLE(attributes, flex_attention),
           .inputs = FV_PORTS({"Q", 0, FV_FLOAT_TYPES}, {"K", FV_PORT_LIKE_FIRST}, {"V", FV_PORT_LIKE_FIRST}),
           .outputs = FV_PORTS({"Y"}),
           .expand = expand});
