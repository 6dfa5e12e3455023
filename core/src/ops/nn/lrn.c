/* LRN: each element is divided by a power of the squares in a window of channels around it. */
#include "ops/math/common.h"

static const fv_attr attributes[] = {
    FV_ATTR(fv_lrn_attrs, size, .required = true, .min = 1, .max = INT32_MAX, .doc = "Channels in a window"),
    FV_ATTR(fv_lrn_attrs, alpha, .doc = "Scale of the mean square"),
    FV_ATTR(fv_lrn_attrs, beta, .doc = "Exponent of the divisor"),
    FV_ATTR(fv_lrn_attrs, bias, .doc = "Added to the scaled mean square"),
};

static int64_t size_of(const fv_node *node) { return ((const fv_lrn_attrs *)fv_node_attrs(node))->size; }

static fv_status infer(fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    FV_REQUIRE(x->rank >= 2, "X has shape %s, but needs a batch and a channel axis", fv_shape_text(x).text);
    return fv_infer_like_input(node);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[0] = *output;
    inputs[0].spans[1].begin -= (size_of(node) - 1) / 2;
    inputs[0].spans[1].end += size_of(node) / 2;
}

/* A crop computes every channel of its input box, so the phase is how many of them come before its own. */
static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    field(node, output, inputs);
    phase[1] = output->spans[1].begin - fv_max(inputs[0].spans[1].begin, 0);
}

static fv_status crop(const fv_crop *tile) {
    const fv_shape shape = fv_region_shape(&tile->boxes[0]);
    const int64_t first = tile->boxes[0].spans[1].begin;
    fv_region own = fv_region_whole(&shape);
    own.spans[1] = (fv_span){tile->output->spans[1].begin - first, tile->output->spans[1].end - first};
    tile->outputs[0] = fv_cut(tile->graph, fv_apply_like(tile->graph, tile->node, NULL, 1, tile->inputs), &own);
    return fv_graph_status(tile->graph);
}

/* The channels become the one spatial axis that an AveragePool slides along. */
static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_lrn_attrs *attrs = fv_node_attrs(node);
    const fv_shape *shape = fv_input_shape(node, 0);
    const fv_pool_attrs *window = FV_ATTRS(pool, .kernel_shape = FV_INTS(attrs->size, 1), .count_include_pad = true,
                                           .pads = FV_INTS((attrs->size - 1) / 2, 0, attrs->size / 2, 0));
    fv_tensor *x = fv_as(graph, inputs[0], fv_sum_dtype(fv_input_dtype(node, 0)));
    fv_tensor *squares =
        fv_reshape(graph, fv_mul(graph, x, x),
                   FV_SHAPE(shape->dims[0], 1, shape->dims[1], fv_shape_product(shape, 2, shape->rank)));
    fv_tensor *mean = fv_reshape(graph, fv_average_pool(graph, squares, window), shape);
    fv_tensor *base = fv_with_scalar(graph, "Add", fv_with_scalar(graph, "Mul", mean, attrs->alpha), attrs->bias);
    outputs[0] =
        fv_as(graph, fv_div(graph, x, fv_with_scalar(graph, "Pow", base, attrs->beta)), fv_input_dtype(node, 0));
    return fv_graph_status(graph);
}

static double arithmetic(const fv_node *node) { return (2 * (double)size_of(node) + 4) * fv_arithmetic_of_input(node); }

OPERATORS(lrn, {.name = "LRN",
                .doc = "Local response normalisation across channels",
                FV_ATTR_TABLE(attributes, lrn),
                .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}),
                .outputs = FV_PORTS({"Y"}),
                .infer = infer,
                .expand = expand,
                .field = field,
                .cover = cover,
                .crop = crop,
                .arithmetic = arithmetic});
