/* Concat, and Split which undoes it. */
#include "common.h"

#include <stdlib.h>

/* ---- Concat ---- */

static int64_t concat_axis(const fv_node *node) {
    return absolute_axis(((const fv_concat_attrs *)fv_node_attrs(node))->axis, fv_input_shape(node, 0)->rank);
}

static fv_status infer_concat(fv_node *node) {
    const fv_shape *first = fv_input_shape(node, 0);
    int64_t axis = 0, length = 0;
    FV_TRY(fv_resolve_axis(((const fv_concat_attrs *)fv_node_attrs(node))->axis, first->rank, &axis));
    fv_shape shape = *first;
    for (int i = 0, count = fv_node_input_count(node); i < count; i++) {
        const fv_shape *part = fv_input_shape(node, i);
        FV_REQUIRE(part, "input %d is not connected", i);
        if (part->rank == shape.rank) shape.dims[axis] = part->dims[axis];
        FV_REQUIRE(fv_shape_equal(part, &shape), "inputs of %s and %s may differ only on axis %lld",
                   fv_shape_text(first).text, fv_shape_text(part).text, (long long)axis);
        FV_REQUIRE(!__builtin_add_overflow(length, part->dims[axis], &length), "the result is too long");
    }
    shape.dims[axis] = length;
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void field_concat(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const int64_t axis = concat_axis(node);
    int64_t offset = 0;
    for (int i = 0, count = fv_node_input_count(node); i < count; i++) {
        inputs[i] = *output;
        inputs[i].spans[axis] = span_shifted(output->spans[axis], -offset);
        offset += fv_input_shape(node, i)->dims[axis];
    }
}

/* The phase tells which input holds the box, or where it starts if it spans a joint. */
static void cover_concat(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    const int64_t axis = concat_axis(node);
    field_concat(node, output, inputs);
    phase[axis] = -1 - output->spans[axis].begin;
    for (int i = 0, count = fv_node_input_count(node); i < count; i++)
        if (span_inside(inputs[i].spans[axis], fv_input_shape(node, i)->dims[axis])) phase[axis] = i;
}

static fv_status crop_concat(const fv_crop *crop) {
    const int most = fv_node_input_count(crop->node);
    fv_tensor **parts = calloc((size_t)most, sizeof(fv_tensor *));
    if (!parts) return fv_out_of_memory();
    int count = 0;
    for (int i = 0; i < most; i++)
        if (!fv_region_empty(&crop->boxes[i])) parts[count++] = crop->inputs[i];
    fv_tensor *result = count == 1 ? parts[0] : fv_apply_like(crop->graph, crop->node, NULL, count, parts);
    free(parts);
    return built(crop->graph, result, crop->outputs);
}

static fv_status permute_concat(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                                fv_tensor *outputs[]) {
    const fv_concat_attrs *attrs = FV_ATTRS(concat, .axis = fv_permuted_axis(order, concat_axis(node)));
    return built(graph, fv_apply_like(graph, node, attrs, fv_node_input_count(node), inputs), outputs);
}

/* ---- Split ---- */

static int64_t split_axis(const fv_node *node) {
    return absolute_axis(((const fv_split_attrs *)fv_node_attrs(node))->axis, fv_input_shape(node, 0)->rank);
}

static fv_status infer_split(fv_node *node) {
    const fv_split_attrs *attrs = fv_node_attrs(node);
    const fv_shape *lengths = fv_input_shape(node, 1);
    fv_shape shape = *fv_input_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(attrs->axis, shape.rank, &axis));
    const int count = fv_node_output_count(node);
    const int64_t extent = shape.dims[axis], asked = lengths ? fv_shape_count(lengths) : attrs->num_outputs;
    FV_REQUIRE(!asked || asked == count, "%lld parts are asked for, but the node has %d outputs", (long long)asked,
               count);
    FV_REQUIRE(asked || extent % count == 0, "%lld does not divide into %d equal parts", (long long)extent, count);
    int64_t left = extent;
    for (int i = 0; i < count; i++) {
        shape.dims[axis] = lengths && asked ? fv_load_integer(fv_input_data(node, 1), fv_input_dtype(node, 1), i)
                                            : fv_min(fv_ceil_div(extent, count), left);
        FV_REQUIRE(shape.dims[axis] >= 0 && shape.dims[axis] <= left, "part %d is %lld long, but %lld are left", i,
                   (long long)shape.dims[axis], (long long)left);
        left -= shape.dims[axis];
        FV_TRY(fv_set_output(node, i, fv_input_dtype(node, 0), &shape));
    }
    FV_REQUIRE(!left, "the parts add up to %lld, but axis %lld is %lld long", (long long)(extent - left),
               (long long)axis, (long long)extent);
    return FV_OK;
}

static void field_split(const fv_node *node, int output, const fv_region *region, fv_region inputs[]) {
    const int64_t axis = split_axis(node);
    int64_t start = 0;
    for (int i = 0; i < output; i++) start += fv_output_shape(node, i)->dims[axis];
    inputs[0] = *region;
    inputs[0].spans[axis] = span_shifted(region->spans[axis], start);
}

static fv_status slice_parts(const fv_node *node, int64_t axis, fv_graph *graph, fv_tensor *x, fv_tensor *outputs[]) {
    int64_t start = 0;
    for (int i = 0, count = fv_node_output_count(node); i < count; i++) {
        const int64_t end = start + fv_output_shape(node, i)->dims[split_axis(node)];
        if (fv_output_used(node, i)) outputs[i] = fv_slice(graph, x, axis, start, end, 1);
        start = end;
    }
    return fv_graph_status(graph);
}

static fv_status expand_split(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    return slice_parts(node, split_axis(node), graph, inputs[0], outputs);
}

static fv_status permute_split(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                               fv_tensor *outputs[]) {
    return slice_parts(node, fv_permuted_axis(order, split_axis(node)), graph, inputs[0], outputs);
}

static const fv_attr concat_attrs[] = {
    FV_ATTR(fv_concat_attrs, axis, .required = true, .doc = "The axis along which the inputs are joined"),
};

static const fv_attr split_attrs[] = {
    FV_ATTR(fv_split_attrs, axis, .doc = "The axis that is cut"),
    FV_ATTR(fv_split_attrs, num_outputs, .non_negative = true, .doc = "Equal parts, of which the last may be shorter"),
};

/* clang-format off */
OPERATORS(concat,
    {.name = "Concat", .doc = "Joins tensors along an axis",
     .inputs = FV_PORTS({"inputs", FV_PORT_VARIADIC | FV_PORT_LIKE_FIRST}), .outputs = FV_PORTS({"concat_result"}),
     FV_ATTR_TABLE(concat_attrs, concat), .infer = infer_concat, .field = field_concat, .cover = cover_concat,
     .flags = FV_OP_JOIN, .crop = crop_concat, .permute = permute_concat},
    {.name = "Split", .doc = "Cuts a tensor into parts along an axis",
     .inputs = FV_PORTS({"input"}, {"split", FV_PORT_STATIC | FV_PORT_OPTIONAL}),
     .outputs = FV_PORTS({"outputs", FV_PORT_VARIADIC}),
     FV_ATTR_TABLE(split_attrs, split), .flags = FV_OP_SELECTION, .field_of_output = field_split,
     .infer = infer_split, .expand = expand_split, .permute = permute_split});
/* clang-format on */

fv_tensor *fv_concat(fv_graph *graph, int64_t axis, int count, fv_tensor *const inputs[]) {
    return fv_apply(graph, "Concat", FV_ATTRS(concat, .axis = axis), count, inputs);
}

fv_tensor *fv_split(fv_graph *graph, fv_tensor *x, int64_t axis, const fv_ints *lengths, fv_tensor *parts[]) {
    fv_tensor *list = fv_constant_ints(graph, lengths->count, lengths->values);
    return fv_apply_many(graph, "Split", FV_ATTRS(split, .axis = axis), FV_INPUTS(x, list), (int)lengths->count, parts);
}
