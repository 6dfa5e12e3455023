#include "common.h"

#include <inttypes.h>

static const char *port_name(const fv_node *node, int input) {
    return fv_operator_type_input(fv_node_type(node), input)->name;
}

fv_status fv_check_broadcasts_to(const fv_node *node, int input, const fv_shape *shape) {
    const fv_shape *own = fv_input_shape(node, input);
    if (!own) return FV_OK;
    fv_shape both = *shape;
    FV_REQUIRE(fv_broadcast(&both, own) == FV_OK && fv_shape_equal(&both, shape),
               "%s has shape %s, which does not broadcast to %s", port_name(node, input), fv_shape_text(own).text,
               fv_shape_text(shape).text);
    return FV_OK;
}

fv_status fv_check_shape(const fv_node *node, int input, const fv_shape *shape) {
    const fv_shape *own = fv_input_shape(node, input);
    FV_REQUIRE(!own || fv_shape_equal(own, shape), "%s has shape %s, but must have shape %s", port_name(node, input),
               fv_shape_text(own).text, fv_shape_text(shape).text);
    return FV_OK;
}

fv_status fv_check_dtype_attr(const char *name, int64_t value, uint32_t types) {
    if (value > FV_NO_DTYPE && value <= FV_OPTIONAL && (FV_TYPE(value) & types)) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "'%s' is ONNX element type %" PRId64 ", which is not supported here", name,
                   value);
}

void fv_broadcast_strides(const fv_shape *input, const fv_shape *output, int64_t strides[]) {
    int64_t stride = 1;
    for (int64_t axis = output->rank - 1, own = input->rank - 1; axis >= 0; axis--, own--) {
        const int64_t extent = own < 0 ? 1 : input->dims[own];
        strides[axis] = extent == 1 ? 0 : stride;
        stride *= extent;
    }
}

fv_tensor *fv_as(fv_graph *graph, fv_tensor *x, fv_dtype dtype) {
    return fv_tensor_dtype(x) == dtype ? x : fv_cast(graph, x, dtype);
}

fv_tensor *fv_shaped(fv_graph *graph, fv_tensor *x, const fv_shape *shape) {
    const fv_shape *own = fv_tensor_shape(x);
    return own && fv_shape_equal(own, shape) ? x : fv_reshape(graph, x, shape);
}

fv_tensor *fv_with_scalar(fv_graph *graph, const char *type, fv_tensor *x, double value) {
    return fv_apply(graph, type, NULL, FV_INPUTS(x, fv_constant_scalar(graph, fv_tensor_dtype(x), value)));
}

fv_tensor *fv_with_integer(fv_graph *graph, const char *type, fv_tensor *x, int64_t value) {
    return fv_apply(graph, type, NULL, FV_INPUTS(x, fv_constant(graph, NULL, FV_ARRAY(FV_I64, FV_SCALAR, &value))));
}

fv_tensor *fv_where_else(fv_graph *graph, fv_tensor *condition, fv_tensor *x, double otherwise) {
    return fv_where(graph, condition, x, fv_constant_scalar(graph, fv_tensor_dtype(x), otherwise));
}

fv_tensor *fv_count_along(fv_graph *graph, int64_t count, int64_t trailing) {
    fv_shape shape = {1, {count}};
    while (shape.rank <= trailing) shape.dims[shape.rank++] = 1;
    fv_tensor *zero = fv_constant_scalar(graph, FV_I64, 0), *one = fv_constant_scalar(graph, FV_I64, 1);
    fv_tensor *limit = fv_constant(graph, NULL, FV_ARRAY(FV_I64, FV_SCALAR, &count));
    return fv_shaped(graph, fv_apply(graph, "Range", NULL, FV_INPUTS(zero, limit, one)), &shape);
}

fv_tensor *fv_reduce_over(fv_graph *graph, const char *type, fv_tensor *x, uint32_t mask, bool keep) {
    int64_t storage[FV_MAX_RANK];
    const fv_ints axes = fv_axes_list(mask, storage);
    fv_tensor *list = mask ? fv_constant_ints(graph, axes.count, axes.values) : NULL;
    return fv_apply(graph, type, FV_ATTRS(reduce, .keepdims = keep, .noop_with_empty_axes = !mask), FV_INPUTS(x, list));
}
