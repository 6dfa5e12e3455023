/* Expand and Tile, which repeat their input. */
#include "common.h"

/* ---- Expand ---- */

static fv_status infer_expand(fv_node *node) {
    fv_shape shape;
    FV_TRY(fv_static_shape(node, 1, &shape));
    FV_TRY(fv_broadcast(&shape, fv_input_shape(node, 0)));
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void field_expand(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[0] = fv_broadcast_region(fv_input_shape(node, 0), fv_output_shape(node, 0), output);
}

static fv_status crop_expand(const fv_crop *crop) {
    const fv_shape shape = fv_region_shape(crop->output);
    return built(crop->graph, fv_expand(crop->graph, crop->inputs[0], &shape), crop->outputs);
}

/* ---- Tile ---- */

static fv_status infer_tile(fv_node *node) {
    fv_shape shape = *fv_input_shape(node, 0), repeats;
    FV_TRY(fv_static_shape(node, 1, &repeats));
    FV_REQUIRE(repeats.rank == shape.rank, "there are %lld repeats, but the input has %lld axes",
               (long long)repeats.rank, (long long)shape.rank);
    for (int64_t i = 0; i < shape.rank; i++)
        FV_REQUIRE(repeats.dims[i] >= 0 && !__builtin_mul_overflow(shape.dims[i], repeats.dims[i], &shape.dims[i]),
                   "axis %lld cannot be repeated %lld times", (long long)i, (long long)repeats.dims[i]);
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void field_tile(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    for (int64_t i = 0; i < output->rank; i++) {
        const int64_t period = fv_input_shape(node, 0)->dims[i];
        const bool repeated = fv_output_shape(node, 0)->dims[i] > period;
        inputs[0].spans[i] = repeated ? span_within_block(output->spans[i], period) : output->spans[i];
    }
}

/* A box lies within one repeat, or is widened to whole ones. */
static void cover_tile(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    for (int64_t i = 0; i < output->rank; i++) {
        const int64_t period = fv_max(fv_input_shape(node, 0)->dims[i], 1);
        const fv_span repeats = span_blocks(output->spans[i], period);
        if (span_length(repeats) > 1) output->spans[i] = span_scaled(repeats, period);
    }
    field_tile(node, output, inputs);
}

static fv_status crop_tile(const fv_crop *crop) {
    fv_shape repeats = fv_region_shape(crop->output);
    for (int64_t i = 0; i < repeats.rank; i++) repeats.dims[i] /= fv_max(span_length(crop->boxes[0].spans[i]), 1);
    fv_tensor *list = fv_constant_ints(crop->graph, repeats.rank, repeats.dims);
    return built(crop->graph, fv_apply_like(crop->graph, crop->node, NULL, FV_INPUTS(crop->inputs[0], list)),
                 crop->outputs);
}

/* ---- Both ---- */

/* Input 1 has a number for each of the last axes, and 1 is neutral. */
static fv_status permute(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                         fv_tensor *outputs[]) {
    const int64_t rank = fv_output_shape(node, 0)->rank;
    fv_shape list;
    FV_TRY(fv_static_shape(node, 1, &list));
    const int64_t missing = rank - list.rank;
    int64_t moved[FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < rank; i++) moved[i] = order[i] < missing ? 1 : list.dims[order[i] - missing];
    return built(graph, fv_apply_like(graph, node, NULL, FV_INPUTS(inputs[0], fv_constant_ints(graph, rank, moved))),
                 outputs);
}

/* clang-format off */
OPERATORS(repeat,
    {.name = "Expand", .doc = "Broadcasts a tensor against a shape",
     .inputs = FV_PORTS({"input"}, {"shape", FV_PORT_STATIC, INDEX_TYPES}), .outputs = FV_PORTS({"output"}),
     .infer = infer_expand, .field = field_expand, .crop = crop_expand, .permute = permute},
    {.name = "Tile", .doc = "Repeats a tensor along each axis",
     .inputs = FV_PORTS({"input"}, {"repeats", FV_PORT_STATIC, INDEX_TYPES}), .outputs = FV_PORTS({"output"}),
     .infer = infer_tile, .field = field_tile, .cover = cover_tile, .crop = crop_tile, .permute = permute});
/* clang-format on */

fv_tensor *fv_expand(fv_graph *graph, fv_tensor *x, const fv_shape *shape) {
    return fv_apply(graph, "Expand", NULL, FV_INPUTS(x, fv_constant_ints(graph, shape->rank, shape->dims)));
}
