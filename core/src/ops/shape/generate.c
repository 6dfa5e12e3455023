/* Operators that make elements rather than move them. */
#include "common.h"
#include "ops/math/common.h"

#include <math.h>

static fv_status infer_constant_of_shape(fv_node *node) {
    const fv_array *value = ((const fv_constant_of_shape_attrs *)fv_node_attrs(node))->value;
    FV_REQUIRE(!value || fv_shape_count(&value->shape) == 1, "'value' must be one number, but its shape is %s",
               fv_shape_text(&value->shape).text);
    fv_shape shape;
    FV_TRY(fv_static_shape(node, 0, &shape));
    return fv_set_output(node, 0, value ? value->dtype : FV_F32, &shape);
}

static void field_of_nothing(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node, (void)output, (void)inputs;
}

static fv_status crop_constant_of_shape(const fv_crop *crop) {
    const fv_shape shape = fv_region_shape(crop->output);
    fv_tensor *extents = fv_constant_ints(crop->graph, shape.rank, shape.dims);
    return built(crop->graph, fv_apply_like(crop->graph, crop->node, NULL, FV_INPUTS(extents)), crop->outputs);
}

static uint64_t integer_steps(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0) return limit > start ? ((uint64_t)limit - (uint64_t)start - 1) / (uint64_t)delta + 1 : 0;
    return delta && limit < start ? ((uint64_t)start - (uint64_t)limit - 1) / -(uint64_t)delta + 1 : 0;
}

static fv_status infer_range(fv_node *node) {
    for (int port = 0; port < 3; port++) FV_TRY(fv_require_single(node, port));
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const void *start = fv_input_data(node, 0), *limit = fv_input_data(node, 1), *delta = fv_input_data(node, 2);
    FV_REQUIRE(fv_load_real(delta, dtype, 0) != 0, "'delta' is 0");
    uint64_t length = 0;
    if (FV_TYPE(dtype) & FV_FLOAT_TYPES) {
        const double steps =
            ceil((fv_load_real(limit, dtype, 0) - fv_load_real(start, dtype, 0)) / fv_load_real(delta, dtype, 0));
        length = steps < (double)INT64_MAX ? (uint64_t)fmax(steps, 0) : UINT64_MAX;
    } else {
        length = integer_steps(fv_load_integer(start, dtype, 0), fv_load_integer(limit, dtype, 0),
                               fv_load_integer(delta, dtype, 0));
    }
    FV_REQUIRE(length <= INT64_MAX, "the range has no end, or too many elements");
    return fv_set_output(node, 0, dtype, FV_SHAPE((int64_t)length));
}

static fv_status infer_eye_like(fv_node *node) {
    const int64_t dtype = ((const fv_eye_like_attrs *)fv_node_attrs(node))->dtype;
    const fv_shape *shape = fv_input_shape(node, 0);
    FV_REQUIRE(shape->rank == 2, "an input of %s is not a matrix", fv_shape_text(shape).text);
    FV_REQUIRE(!dtype || fv_dtype_size((fv_dtype)dtype), "element type %lld is not supported", (long long)dtype);
    return fv_set_output(node, 0, dtype ? (fv_dtype)dtype : fv_input_dtype(node, 0), shape);
}

/* ---- OneHot ---- */

enum { INDICES, DEPTH, VALUES };

static fv_status infer_one_hot(fv_node *node) {
    const fv_shape *indices = fv_input_shape(node, INDICES);
    FV_TRY(fv_require_single(node, DEPTH));
    FV_REQUIRE(fv_shape_count(fv_input_shape(node, VALUES)) == 2, "'values' must hold the off value and the on value");
    const int64_t depth = fv_load_integer(fv_input_data(node, DEPTH), fv_input_dtype(node, DEPTH), 0);
    FV_REQUIRE(depth > 0, "'depth' is %lld, but must be positive", (long long)depth);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(((const fv_one_hot_attrs *)fv_node_attrs(node))->axis, indices->rank + 1, &axis));
    fv_shape shape = {0};
    FV_TRY(fv_append_axes(&shape, indices, 0, axis));
    FV_TRY(fv_append_axes(&shape, FV_SHAPE(depth), 0, 1));
    FV_TRY(fv_append_axes(&shape, indices, axis, indices->rank));
    return fv_set_output(node, 0, fv_input_dtype(node, VALUES), &shape);
}

static int64_t depth_axis(const fv_node *node) {
    return absolute_axis(((const fv_one_hot_attrs *)fv_node_attrs(node))->axis, fv_output_shape(node, 0)->rank);
}

static fv_status expand_one_hot(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *y = fv_output_shape(node, 0);
    const int64_t axis = depth_axis(node), depth = y->dims[axis];
    fv_tensor *index = fv_unsqueeze(graph, fv_as(graph, inputs[INDICES], FV_I64), FV_AXES(axis));
    index =
        fv_where(graph, fv_with_integer(graph, "Less", index, 0), fv_with_integer(graph, "Add", index, depth), index);
    fv_tensor *marks = fv_equal(graph, index, fv_count_along(graph, depth, y->rank - 1 - axis));
    fv_tensor *values = fv_shaped(graph, inputs[VALUES], FV_SHAPE(2));
    return built(graph,
                 fv_where(graph, marks, fv_slice(graph, values, 0, 1, 2, 1), fv_slice(graph, values, 0, 0, 1, 1)),
                 outputs);
}

static void field_one_hot(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    for (int64_t i = 0; i < inputs[INDICES].rank; i++)
        inputs[INDICES].spans[i] = output->spans[i + (i >= depth_axis(node))];
}

static void cover_one_hot(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    output->spans[depth_axis(node)] = (fv_span){0, fv_output_shape(node, 0)->dims[depth_axis(node)]};
    field_one_hot(node, output, inputs);
}

static const fv_attr constant_of_shape_attrs[] = {
    FV_ATTR(fv_constant_of_shape_attrs, value, .doc = "The one element, which gives the type; a float32 0 if absent"),
};

static const fv_attr range_attrs[] = {
    FV_ATTR(fv_range_attrs, stash_type, .doc = "Ignored: floats are computed in double precision"),
};

static const fv_attr eye_like_attrs[] = {
    FV_ATTR(fv_eye_like_attrs, dtype, .max = INT8_MAX, .doc = "The result's element type; the input's if absent"),
    FV_ATTR(fv_eye_like_attrs, k, .doc = "How far the diagonal lies above the main one"),
};

static const fv_attr one_hot_attrs[] = {
    FV_ATTR(fv_one_hot_attrs, axis, .doc = "Where the new axis goes"),
};

#define LIKE_START (FV_PORT_STATIC | FV_PORT_LIKE_FIRST)

/* clang-format off */
OPERATORS(generate,
    {.name = "ConstantOfShape", .doc = "A tensor filled with one value",
     .inputs = FV_PORTS({"input", FV_PORT_STATIC, INDEX_TYPES}), .outputs = FV_PORTS({"output"}),
     FV_ATTR_TABLE(constant_of_shape_attrs, constant_of_shape), .infer = infer_constant_of_shape,
     .field = field_of_nothing, .crop = crop_constant_of_shape},
    {.name = "Range", .doc = "Evenly spaced numbers, up to a limit",
     .inputs = FV_PORTS({"start", FV_PORT_STATIC, FV_FLOAT_TYPES | FV_SIGNED_TYPES}, {"limit", LIKE_START},
                        {"delta", LIKE_START}),
     .outputs = FV_PORTS({"output"}), FV_ATTR_TABLE(range_attrs, range), .infer = infer_range},
    {.name = "EyeLike", .doc = "A matrix with ones on one diagonal",
     .inputs = FV_PORTS({"input", FV_PORT_SHAPE_ONLY}), .outputs = FV_PORTS({"output"}),
     FV_ATTR_TABLE(eye_like_attrs, eye_like), .infer = infer_eye_like},
    {.name = "OneHot", .doc = "A new axis, on which each index marks its place",
     .inputs = FV_PORTS({"indices", 0, FV_NUMBER_TYPES}, {"depth", FV_PORT_STATIC, FV_NUMBER_TYPES}, {"values"}),
     .outputs = FV_PORTS({"output"}), FV_ATTR_TABLE(one_hot_attrs, one_hot),
     .infer = infer_one_hot, .expand = expand_one_hot,
     .field = field_one_hot, .cover = cover_one_hot, .crop = fv_crop_aligned});
/* clang-format on */
