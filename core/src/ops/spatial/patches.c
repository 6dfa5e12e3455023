/* DeformConv, which reads patches whose taps have moved, and Col2Im, which sums patches into an image. */
#include "ops/math/common.h"
#include "window.h"

#include <fovea/ops/image.h>
#include <inttypes.h>

static int64_t entry(const fv_ints *list, int64_t index, int64_t otherwise) {
    return list->count ? list->values[index] : otherwise;
}

/* Where the patches lie in an image. */
typedef struct lattice {
    fv_ints strides, dilations, pads;
    fv_shape image, kernel; /* of the spatial axes, as are the rest */
    fv_shape places, spare; /* how many patches there are, and how much of the padded image follows the last */
} lattice;

static fv_status lay_out(lattice *grid) {
    const int64_t rank = grid->image.rank;
    FV_REQUIRE(rank > 0 && rank <= FV_MAX_RANK - 3 && grid->kernel.rank == rank,
               "a patch of %s does not suit an image of %s", fv_shape_text(&grid->kernel).text,
               fv_shape_text(&grid->image).text);
    FV_REQUIRE((!grid->strides.count || grid->strides.count == rank) &&
                   (!grid->dilations.count || grid->dilations.count == rank) &&
                   (!grid->pads.count || grid->pads.count == 2 * rank),
               "each of the %" PRId64 " spatial axes needs one stride, one dilation and two pads", rank);
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(&grid->image, FV_F64, &bytes));
    FV_TRY(fv_shape_bytes(&grid->kernel, FV_F64, &bytes));
    grid->places.rank = grid->spare.rank = rank;
    for (int64_t axis = 0; axis < rank; axis++) {
        const int64_t padded =
            grid->image.dims[axis] + entry(&grid->pads, axis, 0) + entry(&grid->pads, rank + axis, 0);
        const int64_t span = scaled(grid->kernel.dims[axis] - 1, entry(&grid->dilations, axis, 1)) + 1;
        FV_REQUIRE(grid->kernel.dims[axis] > 0 && span <= padded,
                   "a patch spans %" PRId64 " on axis %" PRId64 ", but the padded image is %" PRId64 " long", span,
                   axis + 2, padded);
        grid->places.dims[axis] = (padded - span) / entry(&grid->strides, axis, 1) + 1;
        grid->spare.dims[axis] = (padded - span) % entry(&grid->strides, axis, 1);
    }
    return fv_shape_bytes(&grid->places, FV_F64, &bytes);
}

static fv_shape joined(const fv_shape *leading, const fv_shape *spatial) {
    fv_shape shape = *leading;
    for (int64_t axis = 0; axis < spatial->rank; axis++) shape.dims[shape.rank++] = spatial->dims[axis];
    return shape;
}

static fv_shape ones(int64_t rank) {
    fv_shape shape = {rank};
    for (int64_t axis = 0; axis < rank; axis++) shape.dims[axis] = 1;
    return shape;
}

/* ---- DeformConv ---- */

enum { X, W, OFFSET, BIAS, MASK };
enum { MOST_TAPS = 1024 }; /* each is a few nodes */

static fv_status deform_lattice(const fv_node *node, lattice *grid) {
    const fv_deform_conv_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, X), *w = fv_input_shape(node, W);
    *grid = (lattice){attrs->strides, attrs->dilations, attrs->pads};
    FV_TRY(fv_append_axes(&grid->image, x, fv_min(2, x->rank), x->rank));
    FV_TRY(fv_append_axes(&grid->kernel, w, fv_min(2, w->rank), w->rank));
    return lay_out(grid);
}

static fv_status infer_deform(fv_node *node) {
    const fv_deform_conv_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, X), *w = fv_input_shape(node, W);
    lattice grid;
    FV_TRY(deform_lattice(node, &grid));
    bool suits = x->dims[1] == scaled(w->dims[1], attrs->group) && w->dims[0] % attrs->group == 0;
    for (int64_t i = 0; i < attrs->kernel_shape.count; i++)
        suits = suits && attrs->kernel_shape.count == grid.kernel.rank &&
                attrs->kernel_shape.values[i] == grid.kernel.dims[i];
    FV_REQUIRE(suits, "filters of %s do not suit an input of %s, 'group' and 'kernel_shape'", fv_shape_text(w).text,
               fv_shape_text(x).text);
    FV_REQUIRE(x->dims[1] % attrs->offset_group == 0,
               "offset_group is %" PRId64 ", which does not divide %" PRId64 " channels", attrs->offset_group,
               x->dims[1]);
    if (fv_shape_count(&grid.kernel) > MOST_TAPS)
        return fv_fail(FV_ERROR_UNSUPPORTED, "a filter has more than %d taps", MOST_TAPS);
    const int64_t moved = attrs->offset_group * fv_shape_count(&grid.kernel);
    fv_shape shape = joined(FV_SHAPE(x->dims[0], moved), &grid.places);
    FV_TRY(fv_check_shape(node, MASK, &shape));
    shape.dims[1] = moved * grid.image.rank;
    FV_TRY(fv_check_shape(node, OFFSET, &shape));
    FV_TRY(fv_check_shape(node, BIAS, FV_SHAPE(w->dims[0])));
    shape.dims[1] = w->dims[0];
    return fv_set_output(node, 0, fv_input_dtype(node, X), &shape);
}

/* GridSample's grid for one tap: coordinates from -1 to 1, the last axis first. */
static fv_tensor *tap_grid(fv_graph *graph, const lattice *grid, fv_tensor *offsets, int64_t tap) {
    const int64_t rank = grid->image.rank;
    fv_tensor *coordinates[FV_MAX_RANK];
    for (int64_t axis = rank - 1, rest = tap; axis >= 0; rest /= grid->kernel.dims[axis--]) {
        const double extent = (double)grid->image.dims[axis];
        const int64_t first =
            rest % grid->kernel.dims[axis] * entry(&grid->dilations, axis, 1) - entry(&grid->pads, axis, 0);
        fv_tensor *place = fv_cast(graph, fv_count_along(graph, grid->places.dims[axis], rank - axis), FV_F64);
        place = fv_with_scalar(graph, "Mul", place, 2 * (double)entry(&grid->strides, axis, 1) / extent);
        place = fv_with_scalar(graph, "Add", place, (2 * (double)first + 1) / extent - 1);
        fv_tensor *shift = fv_slice(graph, offsets, -1, tap * rank + axis, tap * rank + axis + 1, 1);
        shift = fv_with_scalar(graph, "Mul", shift, 2 / extent);
        coordinates[rank - 1 - axis] = fv_add(graph, shift, fv_as(graph, place, fv_tensor_dtype(offsets)));
    }
    return fv_concat(graph, -1, (int)rank, coordinates);
}

/* With the groups of its channels as further samples. */
static fv_tensor *by_offset_group(const fv_node *node, int port, fv_graph *graph, fv_tensor *const inputs[]) {
    const int64_t groups = ((const fv_deform_conv_attrs *)fv_node_attrs(node))->offset_group;
    fv_shape shape = *fv_input_shape(node, port);
    shape.dims[0] *= groups;
    shape.dims[1] /= groups;
    return fv_shaped(graph, inputs[port], &shape);
}

/* Each tap samples the image and adds a pointwise convolution of that. The spatial axes stay apart, so it tiles. */
static fv_status expand_deform(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *x = fv_input_shape(node, X), *w = fv_input_shape(node, W);
    const fv_conv_attrs *grouped = FV_ATTRS(conv, .group = ((const fv_deform_conv_attrs *)fv_node_attrs(node))->group);
    lattice grid;
    FV_TRY(deform_lattice(node, &grid));
    const int64_t taps = fv_shape_count(&grid.kernel);
    const fv_shape point = ones(grid.image.rank), filter = joined(FV_SHAPE(w->dims[0], w->dims[1]), &point);
    const fv_shape sampled = joined(FV_SHAPE(x->dims[0], x->dims[1]), &grid.places);
    int64_t channels_last[FV_MAX_RANK] = {0};
    for (int64_t axis = 1; axis < x->rank; axis++) channels_last[axis] = axis + 1 < x->rank ? axis + 1 : 1;

    fv_tensor *image = by_offset_group(node, X, graph, inputs), *sum = NULL;
    fv_tensor *offsets =
        fv_as(graph, by_offset_group(node, OFFSET, graph, inputs), fv_sum_dtype(fv_input_dtype(node, X)));
    offsets = fv_transpose(graph, offsets, &(fv_ints){x->rank, channels_last});
    fv_tensor *masks = fv_node_input(node, MASK) ? by_offset_group(node, MASK, graph, inputs) : NULL;
    fv_tensor *filters = fv_reshape(graph, inputs[W], FV_SHAPE(w->dims[0], w->dims[1], taps));
    for (int64_t tap = 0; tap < taps; tap++) {
        fv_tensor *read = fv_apply(graph, "GridSample", NULL, FV_INPUTS(image, tap_grid(graph, &grid, offsets, tap)));
        if (masks) read = fv_mul(graph, read, fv_slice(graph, masks, 1, tap, tap + 1, 1));
        fv_tensor *weights = fv_shaped(graph, fv_slice(graph, filters, 2, tap, tap + 1, 1), &filter);
        fv_tensor *term = fv_apply(graph, "Conv", grouped,
                                   FV_INPUTS(fv_shaped(graph, read, &sampled), weights, tap ? NULL : inputs[BIAS]));
        sum = tap ? fv_add(graph, sum, term) : term;
    }
    return built(graph, sum, outputs);
}

static double deform_arithmetic(const fv_node *node) {
    const fv_shape *w = fv_input_shape(node, W);
    return 2 * (double)fv_shape_count(fv_output_shape(node, 0)) * (double)fv_shape_product(w, 1, w->rank);
}

/* ---- Col2Im ---- */

enum { IMAGE_SHAPE = 1, BLOCK_SHAPE };

static fv_status block_lattice(const fv_node *node, lattice *grid) {
    const fv_col2im_attrs *attrs = fv_node_attrs(node);
    *grid = (lattice){attrs->strides, attrs->dilations, attrs->pads};
    FV_TRY(fv_static_shape(node, IMAGE_SHAPE, &grid->image));
    FV_TRY(fv_static_shape(node, BLOCK_SHAPE, &grid->kernel));
    return lay_out(grid);
}

static fv_status infer_col2im(fv_node *node) {
    const fv_shape *x = fv_input_shape(node, X);
    lattice grid;
    FV_TRY(block_lattice(node, &grid));
    const int64_t taps = fv_shape_count(&grid.kernel);
    FV_REQUIRE(x->rank == 3 && x->dims[1] % taps == 0 && x->dims[2] == fv_shape_count(&grid.places),
               "an input of %s is not a batch of columns for %s blocks of %s", fv_shape_text(x).text,
               fv_shape_text(&grid.places).text, fv_shape_text(&grid.kernel).text);
    const fv_shape shape = joined(FV_SHAPE(x->dims[0], x->dims[1] / taps), &grid.image);
    return fv_set_output(node, 0, fv_input_dtype(node, X), &shape);
}

/* Columns run through the blocks row by row, so only the first spatial axis is local. */
typedef struct block_rows {
    lattice grid;
    int64_t stride, pad, span, columns_each;
} block_rows;

static block_rows rows_of(const fv_node *node) {
    lattice grid;
    (void)block_lattice(node, &grid); /* inference has checked it */
    return (block_rows){grid, entry(&grid.strides, 0, 1), entry(&grid.pads, 0, 0),
                        (grid.kernel.dims[0] - 1) * entry(&grid.dilations, 0, 1) + 1,
                        fv_shape_product(&grid.places, 1, grid.places.rank)};
}

static fv_span rows_over(const block_rows *rows, fv_span pixels) {
    return (fv_span){fv_ceil_div(pixels.begin + rows->pad - rows->span + 1, rows->stride),
                     fv_ceil_div(pixels.end + rows->pad, rows->stride)};
}

static void col2im_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const block_rows rows = rows_of(node);
    inputs[X].spans[0] = output->spans[0];
    inputs[X].spans[1] = span_scaled(output->spans[1], fv_shape_count(&rows.grid.kernel));
    inputs[X].spans[2] = span_scaled(rows_over(&rows, output->spans[2]), rows.columns_each);
}

/* The phase is how far the tile starts into its first row of blocks. */
static void col2im_cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    const block_rows rows = rows_of(node);
    for (int64_t axis = 3; axis < output->rank; axis++)
        output->spans[axis] = (fv_span){0, rows.grid.image.dims[axis - 2]};
    col2im_field(node, output, inputs);
    phase[2] =
        output->spans[2].begin + rows.pad - scaled(fv_max(rows_over(&rows, output->spans[2]).begin, 0), rows.stride);
}

/* Sums the rows of blocks whole, and then cuts or pads that to the tile. */
static fv_status col2im_crop(const fv_crop *tile) {
    fv_graph *graph = tile->graph;
    const fv_shape wanted = fv_region_shape(tile->output);
    if (!tile->inputs[X])
        return built(graph, fv_expand(graph, fv_constant_scalar(graph, fv_input_dtype(tile->node, X), 0), &wanted),
                     tile->outputs);
    const block_rows rows = rows_of(tile->node);
    const fv_span read = span_blocks(tile->boxes[X].spans[2], rows.columns_each);
    fv_shape image = rows.grid.image;
    image.dims[0] = (span_length(read) - 1) * rows.stride + rows.span;
    int64_t pads[2 * FV_MAX_RANK] = {0}, margins[2 * FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < 2 * image.rank; i++) pads[i] = i % image.rank ? entry(&rows.grid.pads, i, 0) : 0;
    margins[2] = read.begin * rows.stride - rows.pad - tile->output->spans[2].begin;
    margins[wanted.rank + 2] = wanted.dims[2] - image.dims[0] - margins[2];
    const fv_col2im_attrs *attrs = FV_ATTRS(col2im, .strides = rows.grid.strides, .dilations = rows.grid.dilations,
                                            .pads = {2 * image.rank, pads});
    fv_tensor *sums = fv_apply_like(
        graph, tile->node, attrs,
        FV_INPUTS(tile->inputs[X], fv_constant_ints(graph, image.rank, image.dims), tile->inputs[BLOCK_SHAPE]));
    return built(graph, fv_pad(graph, sums, &(fv_ints){2 * wanted.rank, margins}, NULL), tile->outputs);
}

/* For backends that have no kernel: a ConvTranspose of each channel, whose filters each have a single 1. */
static fv_status expand_col2im(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *y = fv_output_shape(node, 0);
    lattice grid;
    FV_TRY(block_lattice(node, &grid));
    const int64_t taps = fv_shape_count(&grid.kernel);
    const fv_shape blocks = joined(FV_SHAPE(y->dims[0] * y->dims[1], taps), &grid.places);
    const fv_shape filters = joined(FV_SHAPE(taps, 1), &grid.kernel);
    fv_tensor *diagonal = fv_equal(graph, fv_count_along(graph, taps, 1), fv_count_along(graph, taps, 0));
    fv_tensor *units = fv_reshape(graph, fv_cast(graph, diagonal, fv_input_dtype(node, X)), &filters);
    const fv_conv_transpose_attrs *attrs =
        FV_ATTRS(conv_transpose, .strides = grid.strides, .dilations = grid.dilations, .pads = grid.pads,
                 .output_padding = {grid.spare.rank, grid.spare.dims});
    fv_tensor *sums = fv_apply(graph, "ConvTranspose", attrs, FV_INPUTS(fv_shaped(graph, inputs[X], &blocks), units));
    return built(graph, fv_shaped(graph, sums, y), outputs);
}

#define LATTICE_ROWS(attrs)                                                                                            \
    FV_ATTR(attrs, strides, .min = 1, .max = INT32_MAX, .doc = "Steps between patches"),                               \
        FV_ATTR(attrs, dilations, .min = 1, .max = INT32_MAX, .doc = "Steps between taps"),                            \
        FV_ATTR(attrs, pads, .max = INT32_MAX, .doc = "Padding at the beginning of each axis, then at the ends")

static const fv_attr deform[] = {
    FV_ATTR(fv_deform_conv_attrs, kernel_shape, .min = 1, .doc = "Taps on each spatial axis"),
    LATTICE_ROWS(fv_deform_conv_attrs),
    FV_ATTR(fv_deform_conv_attrs, group, .min = 1, .max = INT32_MAX,
            .doc = "Groups of channels with their own filters"),
    FV_ATTR(fv_deform_conv_attrs, offset_group, .min = 1, .max = INT32_MAX,
            .doc = "Groups of channels with their own offsets"),
};

static const fv_attr col2im[] = {LATTICE_ROWS(fv_col2im_attrs)};

#define WEIGHTS (FV_PORT_PARAMETER | FV_PORT_LIKE_FIRST)

/* clang-format off */
OPERATORS(patches,
    {.name = "DeformConv", .doc = "Convolution whose taps each move by an offset", FV_ATTR_TABLE(deform, deform_conv),
     .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}, {"W", WEIGHTS}, {"offset", FV_PORT_LIKE_FIRST},
                        {"B", WEIGHTS | FV_PORT_OPTIONAL}, {"mask", FV_PORT_LIKE_FIRST | FV_PORT_OPTIONAL}),
     .outputs = FV_PORTS({"Y"}), .infer = infer_deform, .expand = expand_deform, .arithmetic = deform_arithmetic},
    {.name = "Col2Im", .doc = "Sums columns, as blocks, into an image", FV_ATTR_TABLE(col2im, col2im),
     .inputs = FV_PORTS({"input", 0, FV_FLOAT_TYPES}, {"image_shape", FV_PORT_STATIC, FV_TYPE(FV_I64)},
                        {"block_shape", FV_PORT_STATIC, FV_TYPE(FV_I64)}),
     .outputs = FV_PORTS({"output"}), .infer = infer_col2im, .expand = expand_col2im,
     .field = col2im_field, .cover = col2im_cover, .crop = col2im_crop, .arithmetic = fv_arithmetic_of_input});
/* clang-format on */
