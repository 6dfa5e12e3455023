/* DepthToSpace and SpaceToDepth, which trade channels for square blocks of pixels. */
#include "ops/shape/common.h"
#include <fovea/ops/spatial.h>

enum { BATCH, CHANNELS, ROWS, COLUMNS, RANK };

static fv_status check_image(const fv_shape *x) {
    FV_REQUIRE(x->rank == RANK, "an input of %s is not a batch of images", fv_shape_text(x).text);
    return FV_OK;
}

/* Views `x` as six axes, reorders them and gives the result the shape of the node's output. */
static fv_tensor *shuffle(const fv_node *node, fv_graph *graph, fv_tensor *x, const fv_shape *view,
                          const fv_ints *order) {
    return fv_reshape(graph, fv_transpose(graph, fv_reshape(graph, x, view), order), fv_output_shape(node, 0));
}

/* ---- DepthToSpace ---- */

static fv_status infer_to_space(fv_node *node) {
    const int64_t block = ((const fv_depth_to_space_attrs *)fv_node_attrs(node))->blocksize;
    fv_shape shape = *fv_input_shape(node, 0);
    FV_TRY(check_image(&shape));
    FV_REQUIRE(shape.dims[CHANNELS] % (block * block) == 0, "%lld channels do not fill blocks of %lld by %lld",
               (long long)shape.dims[CHANNELS], (long long)block, (long long)block);
    shape.dims[CHANNELS] /= block * block;
    for (int axis = ROWS; axis < RANK; axis++)
        FV_REQUIRE(!__builtin_mul_overflow(shape.dims[axis], block, &shape.dims[axis]), "the result is too large");
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void field_to_space(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const fv_depth_to_space_attrs *attrs = fv_node_attrs(node);
    const int64_t block = attrs->blocksize;
    const fv_span rows = span_within_block(output->spans[ROWS], block);
    const fv_span columns = span_within_block(output->spans[COLUMNS], block), channels = output->spans[CHANNELS];
    const int64_t place_stride = attrs->mode == FV_CRD ? 1 : fv_output_shape(node, 0)->dims[CHANNELS];
    const int64_t channel_stride = attrs->mode == FV_CRD ? block * block : 1;
    const int64_t first = (rows.begin * block + columns.begin) * place_stride + scaled(channels.begin, channel_stride);
    const int64_t last =
        ((rows.end - 1) * block + columns.end - 1) * place_stride + scaled(channels.end - 1, channel_stride);
    inputs[0].spans[BATCH] = output->spans[BATCH];
    inputs[0].spans[CHANNELS] = (fv_span){first, last + 1};
    for (int axis = ROWS; axis < RANK; axis++) inputs[0].spans[axis] = span_blocks(output->spans[axis], block);
}

/* Whole blocks; and in DCR order, where the sources of one channel lie far apart, all channels. */
static void cover_to_space(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    const fv_depth_to_space_attrs *attrs = fv_node_attrs(node);
    if (attrs->mode == FV_DCR) output->spans[CHANNELS] = (fv_span){0, fv_output_shape(node, 0)->dims[CHANNELS]};
    for (int axis = ROWS; axis < RANK; axis++)
        output->spans[axis] = span_scaled(span_blocks(output->spans[axis], attrs->blocksize), attrs->blocksize);
    field_to_space(node, output, inputs);
}

static fv_status expand_to_space(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                 fv_tensor *outputs[]) {
    const fv_depth_to_space_attrs *attrs = fv_node_attrs(node);
    const int64_t *x = fv_input_shape(node, 0)->dims, block = attrs->blocksize, channels = x[CHANNELS] / block / block;
    fv_tensor *y =
        attrs->mode == FV_CRD
            ? shuffle(node, graph, inputs[0], FV_SHAPE(x[BATCH], channels, block, block, x[ROWS], x[COLUMNS]),
                      FV_AXES(0, 1, 4, 2, 5, 3))
            : shuffle(node, graph, inputs[0], FV_SHAPE(x[BATCH], block, block, channels, x[ROWS], x[COLUMNS]),
                      FV_AXES(0, 3, 4, 1, 5, 2));
    return built(graph, y, outputs);
}

/* ---- SpaceToDepth ---- */

static int64_t block_of(const fv_node *node) {
    return ((const fv_space_to_depth_attrs *)fv_node_attrs(node))->blocksize;
}

static fv_status infer_to_depth(fv_node *node) {
    const int64_t block = block_of(node);
    fv_shape shape = *fv_input_shape(node, 0);
    FV_TRY(check_image(&shape));
    FV_REQUIRE(shape.dims[ROWS] % block == 0 && shape.dims[COLUMNS] % block == 0,
               "an input of %s does not divide into blocks of %lld", fv_shape_text(&shape).text, (long long)block);
    FV_REQUIRE(!__builtin_mul_overflow(shape.dims[CHANNELS], block * block, &shape.dims[CHANNELS]),
               "the result is too large");
    shape.dims[ROWS] /= block;
    shape.dims[COLUMNS] /= block;
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void field_to_depth(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const int64_t block = block_of(node), channels = fv_max(fv_input_shape(node, 0)->dims[CHANNELS], 1);
    const fv_span places = span_within_block(span_blocks(output->spans[CHANNELS], channels), block * block);
    const fv_span in_block[] = {span_blocks(places, block), span_within_block(places, block)};
    inputs[0].spans[BATCH] = output->spans[BATCH];
    inputs[0].spans[CHANNELS] = span_within_block(output->spans[CHANNELS], channels);
    for (int axis = ROWS; axis < RANK; axis++)
        inputs[0].spans[axis] = (fv_span){scaled(output->spans[axis].begin, block) + in_block[axis - ROWS].begin,
                                          scaled(output->spans[axis].end - 1, block) + in_block[axis - ROWS].end};
}

static void cover_to_depth(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    output->spans[CHANNELS] = (fv_span){0, fv_output_shape(node, 0)->dims[CHANNELS]};
    field_to_depth(node, output, inputs);
}

static fv_status expand_to_depth(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                 fv_tensor *outputs[]) {
    const int64_t *x = fv_input_shape(node, 0)->dims, block = block_of(node);
    const fv_shape *view = FV_SHAPE(x[BATCH], x[CHANNELS], x[ROWS] / block, block, x[COLUMNS] / block, block);
    return built(graph, shuffle(node, graph, inputs[0], view, FV_AXES(0, 3, 5, 1, 2, 4)), outputs);
}

#define BLOCK_ROW(attrs)                                                                                               \
    FV_ATTR(attrs, blocksize, .required = true, .min = 1, .max = INT32_MAX, .doc = "Edge of a block")

static const fv_attr to_space_attrs[] = {
    BLOCK_ROW(fv_depth_to_space_attrs),
    FV_ATTR(fv_depth_to_space_attrs, mode, FV_CHOICES("DCR", "CRD"), .doc = "CRD keeps a block's channels adjacent"),
};

static const fv_attr to_depth_attrs[] = {BLOCK_ROW(fv_space_to_depth_attrs)};

/* clang-format off */
OPERATORS(blocks,
    {.name = "DepthToSpace", .doc = "Spreads channels over blocks of pixels",
     .inputs = FV_PORTS({"input"}), .outputs = FV_PORTS({"output"}), FV_ATTR_TABLE(to_space_attrs, depth_to_space),
     .infer = infer_to_space, .expand = expand_to_space, .field = field_to_space, .cover = cover_to_space,
     .crop = fv_crop_aligned},
    {.name = "SpaceToDepth", .doc = "Stacks blocks of pixels as channels",
     .inputs = FV_PORTS({"input"}), .outputs = FV_PORTS({"output"}), FV_ATTR_TABLE(to_depth_attrs, space_to_depth),
     .infer = infer_to_depth, .expand = expand_to_depth, .field = field_to_depth, .cover = cover_to_depth,
     .crop = fv_crop_aligned});
/* clang-format on */

fv_tensor *fv_depth_to_space(fv_graph *graph, fv_tensor *x, const fv_depth_to_space_attrs *attrs) {
    return fv_apply(graph, "DepthToSpace", attrs, FV_INPUTS(x));
}

fv_tensor *fv_space_to_depth(fv_graph *graph, fv_tensor *x, const fv_space_to_depth_attrs *attrs) {
    return fv_apply(graph, "SpaceToDepth", attrs, FV_INPUTS(x));
}
