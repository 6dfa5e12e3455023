/* Operators that give the same bytes another shape, and those that read only a shape. */
#include "common.h"

/* ---- Shapes ---- */

static fv_status infer_reshape(fv_node *node) {
    const fv_reshape_attrs *attrs = fv_node_attrs(node);
    const fv_shape *input = fv_input_shape(node, 0);
    fv_shape asked;
    FV_TRY(fv_static_shape(node, 1, &asked));
    fv_shape shape = asked;
    int64_t open = -1, known = 1;
    for (int64_t i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == -1) {
            FV_REQUIRE(open < 0, "only one extent of the shape may be -1");
            open = i;
            continue;
        }
        FV_REQUIRE(shape.dims[i] >= 0, "the shape has the extent %lld", (long long)shape.dims[i]);
        if (shape.dims[i] == 0 && !attrs->allowzero) {
            FV_REQUIRE(i < input->rank, "the 0 on axis %lld has no extent of the input to copy", (long long)i);
            shape.dims[i] = input->dims[i];
        }
        FV_REQUIRE(!__builtin_mul_overflow(known, shape.dims[i], &known), "the shape is too large");
    }
    const int64_t count = fv_shape_count(input);
    FV_REQUIRE(open < 0 ? known == count : known && count % known == 0, "%s cannot be reshaped to %s",
               fv_shape_text(input).text, fv_shape_text(&asked).text);
    if (open >= 0) shape.dims[open] = count / known;
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static fv_status infer_flatten(fv_node *node) {
    const fv_shape *input = fv_input_shape(node, 0);
    int64_t axis = ((const fv_flatten_attrs *)fv_node_attrs(node))->axis;
    if (axis != input->rank) FV_TRY(fv_resolve_axis(axis, input->rank, &axis));
    return fv_set_output(node, 0, fv_input_dtype(node, 0),
                         FV_SHAPE(fv_shape_product(input, 0, axis), fv_shape_product(input, axis, input->rank)));
}

static bool lists(const int_list *axes, int64_t axis) {
    for (int64_t i = 0; i < axes->count; i++)
        if (axes->values[i] == axis) return true;
    return false;
}

static fv_status infer_squeeze(fv_node *node) {
    const fv_shape *input = fv_input_shape(node, 0);
    int_list axes;
    FV_TRY(fv_static_list(node, 1, &axes));
    FV_TRY(fv_distinct_axes(axes.values, axes.count, input->rank, &axes));
    fv_shape shape = {0};
    for (int64_t i = 0; i < input->rank; i++) {
        const bool removed = axes.count ? lists(&axes, i) : input->dims[i] == 1;
        FV_REQUIRE(!removed || input->dims[i] == 1, "axis %lld of %s is not 1 long", (long long)i,
                   fv_shape_text(input).text);
        if (!removed) shape.dims[shape.rank++] = input->dims[i];
    }
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static fv_status infer_unsqueeze(fv_node *node) {
    const fv_shape *input = fv_input_shape(node, 0);
    int_list axes;
    FV_TRY(fv_static_list(node, 1, &axes));
    fv_shape shape = {input->rank + axes.count};
    FV_TRY(fv_distinct_axes(axes.values, axes.count, shape.rank, &axes));
    for (int64_t i = 0, next = 0; i < shape.rank; i++) shape.dims[i] = lists(&axes, i) ? 1 : input->dims[next++];
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static fv_status infer_shape(fv_node *node) {
    const fv_shape_attrs *attrs = fv_node_attrs(node);
    const int64_t rank = fv_input_shape(node, 0)->rank;
    const int64_t start = clamp(absolute_axis(attrs->start, rank), 0, rank);
    const int64_t end = attrs->end == FV_ABSENT ? rank : clamp(absolute_axis(attrs->end, rank), start, rank);
    return fv_set_output(node, 0, FV_I64, FV_SHAPE(end - start));
}

static fv_status infer_size(fv_node *node) { return fv_set_output(node, 0, FV_I64, FV_SCALAR); }

/* ---- Fields ----
 * The axes of the two shapes fall into the shortest runs with equal products. Runs do not mix, so each is one flat
 * axis that both sides spell differently. */

typedef struct axis_run {
    const fv_shape *shape;
    int64_t first, last;
} axis_run;

/* Moves on to the next pair of runs. An extent of 1 that has no partner belongs to none. */
static bool next_runs(axis_run *a, axis_run *b) {
    const int64_t *a_dims = a->shape->dims, *b_dims = b->shape->dims;
    for (;;) {
        if (a->last == a->shape->rank || b->last == b->shape->rank) return false;
        if ((a_dims[a->last] == 1) == (b_dims[b->last] == 1)) break;
        (a_dims[a->last] == 1 ? a : b)->last++;
    }
    a->first = a->last++;
    b->first = b->last++;
    for (int64_t a_count = a_dims[a->first], b_count = b_dims[b->first]; a_count != b_count;) {
        if (a_count < b_count) {
            a_count *= a_dims[a->last++];
        } else {
            b_count *= b_dims[b->last++];
        }
    }
    return true;
}

/* From the first element of the box to its last. */
static fv_span flat_span(const axis_run *run, const fv_region *box) {
    int64_t first = 0, last = 0;
    for (int64_t i = run->first; i < run->last; i++) {
        first = scaled(first, run->shape->dims[i]) + box->spans[i].begin;
        last = scaled(last, run->shape->dims[i]) + box->spans[i].end - 1;
    }
    return (fv_span){first, last + 1};
}

/* Sets the run's axes to the least box that holds `flat`. Such a box is contiguous. */
static void enclose(const axis_run *run, fv_span flat, fv_region *box) {
    for (int64_t i = run->first; i < run->last; i++) {
        const int64_t stride = fv_shape_product(run->shape, i + 1, run->last);
        box->spans[i] = span_blocks(flat, stride);
        flat = span_within_block(flat, stride);
    }
}

static void field_view(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    axis_run from = {fv_input_shape(node, 0)}, to = {fv_output_shape(node, 0)};
    if (!fv_shape_count(from.shape)) return;
    while (next_runs(&from, &to)) enclose(&from, flat_span(&to, output), &inputs[0]);
}

/* Widens both boxes until they hold the same elements. */
static void cover_view(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    axis_run from = {fv_input_shape(node, 0)}, to = {fv_output_shape(node, 0)};
    if (!fv_shape_count(from.shape)) return;
    while (next_runs(&from, &to)) {
        fv_span read = flat_span(&to, output), written;
        do {
            enclose(&to, read, output);
            written = flat_span(&to, output);
            enclose(&from, written, &inputs[0]);
            read = flat_span(&from, &inputs[0]);
        } while (span_length(read) != span_length(written));
    }
}

static fv_status crop_view(const fv_crop *crop) {
    const fv_shape shape = fv_region_shape(crop->output);
    return built(crop->graph, fv_reshape(crop->graph, crop->inputs[0], &shape), crop->outputs);
}

static const fv_attr reshape_attrs[] = {
    FV_ATTR(fv_reshape_attrs, allowzero, .max = 1, .doc = "An extent of 0 is empty, rather than the input's"),
};

static const fv_attr flatten_attrs[] = {
    FV_ATTR(fv_flatten_attrs, axis, .doc = "The first axis that goes into the columns"),
};

static const fv_attr shape_attrs[] = {
    FV_ATTR(fv_shape_attrs, start, .doc = "The first axis to list"),
    FV_ATTR(fv_shape_attrs, end, .doc = "The axis before which the list ends"),
};

#define VIEW .flags = FV_OP_VIEW, .field = field_view, .cover = cover_view, .crop = crop_view

/* clang-format off */
OPERATORS(view,
    {.name = "Identity", .doc = "Its input", .flags = FV_OP_VIEW | FV_OP_ELEMENTWISE,
     .inputs = FV_PORTS({"input", 0, FV_VALUE_TYPES}), .outputs = FV_PORTS({"output"}),
     .infer = fv_infer_like_input, .field = fv_field_elementwise, .crop = fv_crop_aligned},
    {.name = "Reshape", .doc = "The same elements in another shape",
     .inputs = FV_PORTS({"data"}, {"shape", FV_PORT_STATIC, INDEX_TYPES}), .outputs = FV_PORTS({"reshaped"}),
     FV_ATTR_TABLE(reshape_attrs, reshape), .infer = infer_reshape, VIEW},
    {.name = "Flatten", .doc = "The same elements as a matrix",
     .inputs = FV_PORTS({"input"}), .outputs = FV_PORTS({"output"}),
     FV_ATTR_TABLE(flatten_attrs, flatten), .infer = infer_flatten, VIEW},
    {.name = "Squeeze", .doc = "Removes axes of extent 1",
     .inputs = FV_PORTS({"data"}, {"axes", FV_PORT_STATIC | FV_PORT_OPTIONAL, INDEX_TYPES}),
     .outputs = FV_PORTS({"squeezed"}), .infer = infer_squeeze, VIEW},
    {.name = "Unsqueeze", .doc = "Inserts axes of extent 1",
     .inputs = FV_PORTS({"data"}, {"axes", FV_PORT_STATIC, INDEX_TYPES}), .outputs = FV_PORTS({"expanded"}),
     .infer = infer_unsqueeze, VIEW},
    {.name = "Shape", .doc = "The extents of a tensor",
     .inputs = FV_PORTS({"data", FV_PORT_SHAPE_ONLY}), .outputs = FV_PORTS({"shape"}),
     FV_ATTR_TABLE(shape_attrs, shape), .infer = infer_shape},
    {.name = "Size", .doc = "The number of elements in a tensor",
     .inputs = FV_PORTS({"data", FV_PORT_SHAPE_ONLY}), .outputs = FV_PORTS({"size"}),
     .infer = infer_size});
/* clang-format on */

fv_tensor *fv_identity(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Identity", NULL, FV_INPUTS(x)); }

fv_tensor *fv_reshape(fv_graph *graph, fv_tensor *x, const fv_shape *shape) {
    bool empty = false;
    for (int64_t i = 0; i < shape->rank; i++) empty |= shape->dims[i] == 0;
    fv_tensor *extents = fv_constant_ints(graph, shape->rank, shape->dims);
    return fv_apply(graph, "Reshape", FV_ATTRS(reshape, .allowzero = empty), FV_INPUTS(x, extents));
}

fv_tensor *fv_flatten(fv_graph *graph, fv_tensor *x, int64_t axis) {
    return fv_apply(graph, "Flatten", FV_ATTRS(flatten, .axis = axis), FV_INPUTS(x));
}

fv_tensor *fv_squeeze(fv_graph *graph, fv_tensor *x, const fv_ints *axes) {
    fv_tensor *list = axes ? fv_constant_ints(graph, axes->count, axes->values) : NULL;
    return fv_apply(graph, "Squeeze", NULL, FV_INPUTS(x, list));
}

fv_tensor *fv_unsqueeze(fv_graph *graph, fv_tensor *x, const fv_ints *axes) {
    return fv_apply(graph, "Unsqueeze", NULL, FV_INPUTS(x, fv_constant_ints(graph, axes->count, axes->values)));
}
