/* Gathers and scatters: operators that find elements by a tensor of indices. */
#include "common.h"

enum { DATA, INDICES, UPDATES };

static void copy_spans(fv_region *to, int64_t to_axis, const fv_region *from, int64_t from_axis, int64_t count) {
    for (int64_t i = 0; i < count; i++) to->spans[to_axis + i] = from->spans[from_axis + i];
}

static fv_status check_updates(const fv_node *node, const fv_shape *needed) {
    const bool reduces = ((const fv_scatter_attrs *)fv_node_attrs(node))->reduction != FV_SCATTER_NONE;
    FV_REQUIRE(!reduces || FV_TYPE(fv_input_dtype(node, DATA)) & FV_ALL_TYPES, "there is no reduction of %s",
               fv_dtype_name(fv_input_dtype(node, DATA)));
    FV_REQUIRE(fv_shape_equal(fv_input_shape(node, UPDATES), needed), "the updates are %s, but the indices call for %s",
               fv_shape_text(fv_input_shape(node, UPDATES)).text, fv_shape_text(needed).text);
    return FV_OK;
}

/* ---- Gather ---- */

static int64_t gather_axis(const fv_node *node) {
    return absolute_axis(((const fv_gather_attrs *)fv_node_attrs(node))->axis, fv_input_shape(node, DATA)->rank);
}

static fv_status infer_gather(fv_node *node) {
    const fv_shape *data = fv_input_shape(node, DATA), *indices = fv_input_shape(node, INDICES);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(((const fv_gather_attrs *)fv_node_attrs(node))->axis, data->rank, &axis));
    fv_shape shape = {0};
    FV_TRY(fv_append_axes(&shape, data, 0, axis));
    FV_TRY(fv_append_axes(&shape, indices, 0, indices->rank));
    FV_TRY(fv_append_axes(&shape, data, axis + 1, data->rank));
    return fv_set_output(node, 0, fv_input_dtype(node, DATA), &shape);
}

static void field_of_any_indices(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const int64_t axis = gather_axis(node), depth = inputs[INDICES].rank;
    copy_spans(&inputs[DATA], 0, output, 0, axis);
    copy_spans(&inputs[INDICES], 0, output, axis, depth);
    copy_spans(&inputs[DATA], axis + 1, output, axis + depth, inputs[DATA].rank - axis - 1);
}

typedef struct index_search {
    const fv_node *node;
    int64_t extent;
    fv_span hull;
} index_search;

static fv_status add_to_hull(void *user, int64_t offset, int64_t dense_offset, int64_t count) {
    (void)dense_offset;
    index_search *search = user;
    const void *indices = fv_input_data(search->node, INDICES);
    const fv_dtype dtype = fv_input_dtype(search->node, INDICES);
    for (int64_t i = offset; i < offset + count; i++) {
        const int64_t index =
            clamp(absolute_axis(fv_load_integer(indices, dtype, i), search->extent), -1, search->extent);
        search->hull = span_hull(search->hull, (fv_span){index, index + 1});
    }
    return FV_OK;
}

/* Constant indices tell which part of the gathered axis is read. */
static void field_gather(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    field_of_any_indices(node, output, inputs);
    const fv_shape *indices = fv_input_shape(node, INDICES);
    if (!fv_input_has_data(node, INDICES)) return;
    for (int64_t i = 0; i < indices->rank; i++)
        if (!span_inside(inputs[INDICES].spans[i], indices->dims[i])) return;
    const int64_t axis = gather_axis(node);
    index_search search = {node, fv_input_shape(node, DATA)->dims[axis]};
    (void)fv_region_visit(indices, &inputs[INDICES], add_to_hull, &search);
    inputs[DATA].spans[axis] = search.hull;
}

static bool is_single(const fv_node *node) { return fv_shape_count(fv_input_shape(node, INDICES)) == 1; }

static bool has_known_indices(const fv_node *node) {
    return fv_input_has_data(node, INDICES) && !fv_input_has_data(node, DATA) && !is_single(node);
}

/* Other indices count from the start of the axis, so a tile takes all of it. */
static void cover_gather(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    (has_known_indices(node) ? field_gather : field_of_any_indices)(node, output, inputs);
}

typedef struct index_shift {
    const fv_node *node;
    int64_t extent, origin, *shifted;
} index_shift;

/* One that is out of range stays so, for the kernel to refuse. */
static fv_status shift_run(void *user, int64_t offset, int64_t dense_offset, int64_t count) {
    const index_shift *shift = user;
    for (int64_t i = 0; i < count; i++) {
        const int64_t given =
            fv_load_integer(fv_input_data(shift->node, INDICES), fv_input_dtype(shift->node, INDICES), offset + i);
        const int64_t index = absolute_axis(given, shift->extent);
        shift->shifted[dense_offset + i] = index < 0 || index >= shift->extent ? given : index - shift->origin;
    }
    return FV_OK;
}

static void fill_indices(const fv_node *node, const fv_region *output, const fv_region boxes[], int64_t axis,
                         void *data) {
    (void)output;
    index_shift shift = {node, fv_input_shape(node, DATA)->dims[axis], boxes[DATA].spans[axis].begin, data};
    (void)fv_region_visit(fv_input_shape(node, INDICES), &boxes[INDICES], shift_run, &shift);
}

static fv_status crop_gather(const fv_crop *crop) {
    const int64_t axis = gather_axis(crop->node);
    const int64_t extent = fv_input_shape(crop->node, DATA)->dims[axis];
    FV_REQUIRE(crop->inputs[DATA], "an index is out of range for an axis of %lld", (long long)extent);
    if (span_length(crop->boxes[DATA].spans[axis]) == extent) return fv_crop_aligned(crop);
    const fv_shape shape = fv_region_shape(&crop->boxes[INDICES]);
    fv_tensor *indices = fv_crop_position_input(crop, FV_I64, &shape, fill_indices, axis);
    return built(crop->graph, fv_gather(crop->graph, crop->inputs[DATA], indices, axis), crop->outputs);
}

static fv_status permute_gather(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                                fv_tensor *outputs[]) {
    if (fv_input_shape(node, INDICES)->rank != 1) return fv_fail(FV_ERROR_UNSUPPORTED, "the indices are not a list");
    /* The list may have been transposed as if it were broadcast. */
    const fv_shape *given = fv_tensor_shape(inputs[INDICES]);
    fv_tensor *list = given && given->rank == 1 ? inputs[INDICES] : fv_reshape(graph, inputs[INDICES], FV_SHAPE(-1));
    const fv_gather_attrs *attrs = FV_ATTRS(gather, .axis = fv_permuted_axis(order, gather_axis(node)));
    return built(graph, fv_apply_like(graph, node, attrs, FV_INPUTS(inputs[DATA], list)), outputs);
}

/* ---- GatherElements and ScatterElements ---- */

static fv_status check_element_indices(const fv_node *node, int64_t axis) {
    const fv_shape *data = fv_input_shape(node, DATA), *indices = fv_input_shape(node, INDICES);
    FV_TRY(fv_resolve_axis(axis, data->rank, &axis));
    bool fits = indices->rank == data->rank;
    for (int64_t i = 0; fits && i < data->rank; i++) fits = i == axis || indices->dims[i] <= data->dims[i];
    FV_REQUIRE(fits, "indices of %s do not fit in data of %s", fv_shape_text(indices).text, fv_shape_text(data).text);
    return FV_OK;
}

static fv_status infer_gather_elements(fv_node *node) {
    FV_TRY(check_element_indices(node, ((const fv_gather_attrs *)fv_node_attrs(node))->axis));
    return fv_set_output(node, 0, fv_input_dtype(node, DATA), fv_input_shape(node, INDICES));
}

static void field_gather_elements(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[INDICES] = *output;
    for (int64_t i = 0; i < output->rank; i++)
        if (i != gather_axis(node)) inputs[DATA].spans[i] = output->spans[i];
}

static int64_t scatter_axis(const fv_node *node) {
    return absolute_axis(((const fv_scatter_attrs *)fv_node_attrs(node))->axis, fv_input_shape(node, DATA)->rank);
}

static fv_status infer_scatter_elements(fv_node *node) {
    FV_TRY(check_element_indices(node, ((const fv_scatter_attrs *)fv_node_attrs(node))->axis));
    FV_TRY(check_updates(node, fv_input_shape(node, INDICES)));
    return fv_infer_like_input(node);
}

static void field_scatter_elements(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[DATA] = *output;
    for (int64_t i = 0; i < output->rank; i++)
        if (i != scatter_axis(node)) inputs[INDICES].spans[i] = inputs[UPDATES].spans[i] = output->spans[i];
}

static void cover_scatter_elements(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    for (int64_t i = 0; i < output->rank; i++) {
        const int64_t extent = fv_input_shape(node, DATA)->dims[i];
        if (i == scatter_axis(node) || fv_input_shape(node, INDICES)->dims[i] != extent)
            output->spans[i] = (fv_span){0, extent};
    }
    field_scatter_elements(node, output, inputs);
}

/* ---- GatherND and ScatterND ---- */

/* The number of axes that one tuple of indices addresses. */
static int64_t tuple_length(const fv_node *node) {
    const fv_shape *indices = fv_input_shape(node, INDICES);
    return indices->dims[indices->rank - 1];
}

/* The shape of all the blocks that the tuples address. */
static fv_status addressed_shape(const fv_node *node, int64_t batch_axes, fv_shape *shape) {
    const fv_shape *data = fv_input_shape(node, DATA), *indices = fv_input_shape(node, INDICES);
    bool fits = batch_axes < indices->rank && tuple_length(node) <= data->rank - batch_axes;
    for (int64_t i = 0; fits && i < batch_axes; i++) fits = indices->dims[i] == data->dims[i];
    FV_REQUIRE(fits, "indices of %s cannot address data of %s with %lld batch axes", fv_shape_text(indices).text,
               fv_shape_text(data).text, (long long)batch_axes);
    *shape = (fv_shape){0};
    FV_TRY(fv_append_axes(shape, indices, 0, indices->rank - 1));
    return fv_append_axes(shape, data, batch_axes + tuple_length(node), data->rank);
}

static fv_status infer_gather_nd(fv_node *node) {
    fv_shape shape;
    FV_TRY(addressed_shape(node, ((const fv_gather_nd_attrs *)fv_node_attrs(node))->batch_dims, &shape));
    return fv_set_output(node, 0, fv_input_dtype(node, DATA), &shape);
}

static void field_gather_nd(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const int64_t batch_axes = ((const fv_gather_nd_attrs *)fv_node_attrs(node))->batch_dims;
    const int64_t outer = inputs[INDICES].rank - 1;
    copy_spans(&inputs[INDICES], 0, output, 0, outer);
    copy_spans(&inputs[DATA], 0, output, 0, batch_axes);
    copy_spans(&inputs[DATA], batch_axes + tuple_length(node), output, outer, output->rank - outer);
}

static fv_status infer_scatter_nd(fv_node *node) {
    fv_shape shape;
    FV_TRY(addressed_shape(node, 0, &shape));
    FV_TRY(check_updates(node, &shape));
    return fv_infer_like_input(node);
}

static void field_scatter_nd(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const int64_t addressed = tuple_length(node);
    inputs[DATA] = *output;
    copy_spans(&inputs[UPDATES], inputs[INDICES].rank - 1, output, addressed, output->rank - addressed);
}

static void cover_scatter_nd(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    copy_spans(output, 0, &inputs[DATA], 0, tuple_length(node));
    field_scatter_nd(node, output, inputs);
}

static const fv_attr gather_attrs[] = {
    FV_ATTR(fv_gather_attrs, axis, .doc = "The axis that is indexed"),
};

static const fv_attr gather_nd_attrs[] = {
    FV_ATTR(fv_gather_nd_attrs, batch_dims, .non_negative = true, .doc = "Leading axes that data and indices share"),
};

#define REDUCTION                                                                                                      \
    FV_ATTR(fv_scatter_attrs, reduction, FV_CHOICES("none", "add", "mul", "max", "min"),                               \
            .doc = "How an update combines with what is there")

static const fv_attr scatter_elements_attrs[] = {
    FV_ATTR(fv_scatter_attrs, axis, .doc = "The axis that is indexed"),
    REDUCTION,
};

static const fv_attr scatter_nd_attrs[] = {REDUCTION};

static const fv_port gather_inputs[] = {{"data"}, {"indices", 0, INDEX_TYPES}, {0}};
static const fv_port scatter_inputs[] = {{"data"}, {"indices", 0, INDEX_TYPES}, {"updates", FV_PORT_LIKE_FIRST}, {0}};
static const fv_port outputs[] = {{"output"}, {0}};

/* clang-format off */
OPERATORS(gather,
    {.name = "Gather", .doc = "Picks slices along an axis", .inputs = gather_inputs, .outputs = outputs,
     FV_ATTR_TABLE(gather_attrs, gather), .infer = infer_gather, .field = field_gather, .cover = cover_gather,
     .flags = FV_OP_SELECTION, .crop = crop_gather, .permute = permute_gather},
    {.name = "GatherElements", .doc = "Picks an element along an axis for each index",
     .inputs = gather_inputs, .outputs = outputs, FV_ATTR_TABLE(gather_attrs, gather),
     .infer = infer_gather_elements, .field = field_gather_elements, .crop = fv_crop_aligned},
    {.name = "GatherND", .doc = "Picks a block for each tuple of indices",
     .inputs = gather_inputs, .outputs = outputs, FV_ATTR_TABLE(gather_nd_attrs, gather_nd),
     .infer = infer_gather_nd, .field = field_gather_nd, .crop = fv_crop_aligned},
    {.name = "ScatterElements", .doc = "Updates an element along an axis for each index",
     .inputs = scatter_inputs, .outputs = outputs, FV_ATTR_TABLE(scatter_elements_attrs, scatter),
     .infer = infer_scatter_elements, .field = field_scatter_elements, .cover = cover_scatter_elements,
     .crop = fv_crop_aligned},
    {.name = "ScatterND", .doc = "Updates a block for each tuple of indices",
     .inputs = scatter_inputs, .outputs = outputs, FV_ATTR_TABLE(scatter_nd_attrs, scatter),
     .infer = infer_scatter_nd, .field = field_scatter_nd, .cover = cover_scatter_nd, .crop = fv_crop_aligned});
/* clang-format on */

fv_tensor *fv_gather(fv_graph *graph, fv_tensor *x, fv_tensor *indices, int64_t axis) {
    return fv_apply(graph, "Gather", FV_ATTRS(gather, .axis = axis), FV_INPUTS(x, indices));
}
