/* Operators in which values decide which elements are kept, and where. */
#include "common.h"
#include "ops/math/common.h"
#include "sift.h"

/* ---- Trilu ---- */

static fv_status infer_trilu(fv_node *node) {
    FV_REQUIRE(fv_input_shape(node, 0)->rank >= 2, "an input of %s holds no matrix",
               fv_shape_text(fv_input_shape(node, 0)).text);
    FV_TRY(fv_require_single(node, 1));
    return fv_infer_like_input(node);
}

static fv_status expand_trilu(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *x = fv_input_shape(node, 0);
    const bool upper = ((const fv_trilu_attrs *)fv_node_attrs(node))->upper;
    fv_tensor *diagonals =
        fv_sub(graph, fv_count_along(graph, x->dims[x->rank - 1], 0), fv_count_along(graph, x->dims[x->rank - 2], 1));
    fv_tensor *k = inputs[1] ? fv_shaped(graph, inputs[1], FV_SCALAR) : fv_constant_scalar(graph, FV_I64, 0);
    fv_tensor *kept = fv_apply(graph, upper ? "GreaterOrEqual" : "LessOrEqual", NULL, FV_INPUTS(diagonals, k));
    return built(graph, fv_where_else(graph, kept, inputs[0], 0), outputs);
}

static void field_trilu(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    inputs[0] = *output;
}

static void fill_diagonal(const fv_node *node, const fv_region *output, const fv_region boxes[], int64_t argument,
                          void *data) {
    (void)node, (void)boxes, (void)argument;
    *(int64_t *)data = output->spans[output->rank - 2].begin - output->spans[output->rank - 1].begin;
}

static fv_status crop_trilu(const fv_crop *crop) {
    fv_tensor *k = fv_crop_position_input(crop, FV_I64, FV_SCALAR, fill_diagonal, 0);
    if (fv_node_input(crop->node, 1)) k = fv_apply(crop->graph, "Add", NULL, FV_INPUTS(k, crop->inputs[1]));
    return built(crop->graph, fv_apply_like(crop->graph, crop->node, NULL, FV_INPUTS(crop->inputs[0], k)),
                 crop->outputs);
}

/* ---- ReverseSequence ---- */

static fv_status infer_reverse(fv_node *node) {
    const fv_reverse_sequence_attrs *attrs = fv_node_attrs(node);
    const fv_shape *input = fv_input_shape(node, 0), *lengths = fv_input_shape(node, 1);
    FV_REQUIRE(attrs->batch_axis != attrs->time_axis, "'batch_axis' and 'time_axis' must differ");
    FV_REQUIRE(input->rank >= 2 && fv_shape_equal(lengths, FV_SHAPE(input->dims[attrs->batch_axis])),
               "lengths of %s do not suit sequences of %s", fv_shape_text(lengths).text, fv_shape_text(input).text);
    return fv_infer_like_input(node);
}

/* A bad length makes an index that is out of range. */
static fv_status expand_reverse(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const int64_t time = ((const fv_reverse_sequence_attrs *)fv_node_attrs(node))->time_axis;
    const fv_shape *x = fv_input_shape(node, 0);
    fv_shape each = *x;
    for (int64_t axis = 0; axis < x->rank; axis++) each.dims[axis] = axis == !time ? x->dims[axis] : 1;
    fv_tensor *length = fv_reshape(graph, inputs[1], &each);
    length =
        fv_where_else(graph, fv_with_integer(graph, "GreaterOrEqual", length, 0), length, (double)x->dims[time] + 1);
    fv_tensor *step = fv_count_along(graph, x->dims[time], x->rank - 1 - time);
    fv_tensor *mirrored = fv_sub(graph, fv_with_integer(graph, "Sub", length, 1), step);
    fv_tensor *source = fv_expand(graph, fv_where(graph, fv_less(graph, step, length), mirrored, step), x);
    return built(graph, fv_apply(graph, "GatherElements", FV_ATTRS(gather, .axis = time), FV_INPUTS(inputs[0], source)),
                 outputs);
}

static void field_reverse(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const fv_reverse_sequence_attrs *attrs = fv_node_attrs(node);
    for (int64_t i = 0; i < output->rank; i++)
        if (i != attrs->time_axis) inputs[0].spans[i] = output->spans[i];
    inputs[1].spans[0] = output->spans[attrs->batch_axis];
}

static void cover_reverse(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    field_reverse(node, output, inputs);
    *output = inputs[0];
}

/* ---- Results of unknown size ---- */

static fv_status check_optional_axis(const fv_node *node, int64_t axis) {
    return axis == FV_ABSENT ? FV_OK : fv_resolve_axis(axis, fv_input_shape(node, 0)->rank, &axis);
}

static fv_status infer_compress(fv_node *node) {
    FV_TRY(check_optional_axis(node, ((const fv_compress_attrs *)fv_node_attrs(node))->axis));
    FV_REQUIRE(fv_input_shape(node, 1)->rank == 1, "a condition of %s is not a list",
               fv_shape_text(fv_input_shape(node, 1)).text);
    return fv_set_output(node, 0, fv_input_dtype(node, 0), NULL);
}

static fv_status infer_non_zero(fv_node *node) { return fv_set_output(node, 0, FV_I64, NULL); }

static fv_status infer_unique(fv_node *node) {
    FV_TRY(check_optional_axis(node, ((const fv_unique_attrs *)fv_node_attrs(node))->axis));
    for (int i = 0; i < fv_node_output_count(node); i++)
        FV_TRY(fv_set_output(node, i, i ? FV_I64 : fv_input_dtype(node, 0), NULL));
    return FV_OK;
}

static const fv_attr trilu_attrs[] = {
    FV_ATTR(fv_trilu_attrs, upper, .max = 1, .doc = "Keep the upper triangle, rather than the lower"),
};

static const fv_attr reverse_attrs[] = {
    FV_ATTR(fv_reverse_sequence_attrs, batch_axis, .max = 1, .doc = "The axis that lists the sequences"),
    FV_ATTR(fv_reverse_sequence_attrs, time_axis, .max = 1, .doc = "The axis that is reversed"),
};

static const fv_attr compress_attrs[] = {
    FV_ATTR(fv_compress_attrs, axis, .doc = "Along which slices are picked; if absent, the input is flattened"),
};

static const fv_attr unique_attrs[] = {
    FV_ATTR(fv_unique_attrs, axis, .doc = "Along which slices are compared; if absent, the input is flattened"),
    FV_ATTR(fv_unique_attrs, sorted, .max = 1, .doc = "Ascending, rather than in order of appearance"),
};

/* clang-format off */
OPERATORS(select,
    {.name = "Trilu", .doc = "Zeroes all but one triangle of each matrix",
     .inputs = FV_PORTS({"input"}, {"k", FV_PORT_OPTIONAL, FV_TYPE(FV_I64)}), .outputs = FV_PORTS({"output"}),
     FV_ATTR_TABLE(trilu_attrs, trilu), .infer = infer_trilu, .expand = expand_trilu,
     .field = field_trilu, .crop = crop_trilu},
    {.name = "ReverseSequence", .doc = "Reverses the start of each sequence",
     .inputs = FV_PORTS({"input"}, {"sequence_lens", 0, FV_TYPE(FV_I64)}), .outputs = FV_PORTS({"Y"}),
     FV_ATTR_TABLE(reverse_attrs, reverse_sequence), .infer = infer_reverse, .expand = expand_reverse,
     .field = field_reverse, .cover = cover_reverse, .crop = fv_crop_aligned},
    {.name = "Compress", .doc = "The slices for which a condition holds",
     .inputs = FV_PORTS({"input"}, {"condition", 0, FV_TYPE(FV_BOOL)}), .outputs = FV_PORTS({"output"}),
     FV_ATTR_TABLE(compress_attrs, compress), .flags = FV_OP_DYNAMIC, .infer = infer_compress,
     .expand = fv_expand_compress},
    {.name = "NonZero", .doc = "The coordinates of the elements that are not zero",
     .inputs = FV_PORTS({"X", 0, FV_ALL_TYPES}), .outputs = FV_PORTS({"Y"}),
     .flags = FV_OP_DYNAMIC, .infer = infer_non_zero, .expand = fv_expand_non_zero},
    {.name = "Unique", .doc = "The distinct elements or slices, where they occur and how often",
     .inputs = FV_PORTS({"X"}),
     .outputs = FV_PORTS({"Y"}, {"indices", FV_PORT_OPTIONAL}, {"inverse_indices", FV_PORT_OPTIONAL},
                         {"counts", FV_PORT_OPTIONAL}),
     FV_ATTR_TABLE(unique_attrs, unique), .flags = FV_OP_DYNAMIC, .infer = infer_unique, .expand = fv_expand_unique});
/* clang-format on */
