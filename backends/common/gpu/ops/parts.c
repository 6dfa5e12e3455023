#include "ops/parts.h"

static const fv_attr attributes[] = {
    FV_ATTR(fv_part_attrs, axis, .doc = "Along which the parts lie"),
    FV_ATTR(fv_part_attrs, begin, .doc = "The part's first position"),
    FV_ATTR(fv_part_attrs, end, .doc = "The position after its last"),
};

static fv_status infer_part(fv_node *node) {
    const fv_part_attrs *attrs = fv_node_attrs(node);
    fv_shape shape = *fv_input_shape(node, 0);
    shape.dims[attrs->axis] = attrs->end - attrs->begin;
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

/* Of the inputs before that one. */
static int64_t extent_before(const fv_node *join, int64_t axis, int port) {
    int64_t extent = 0;
    for (int i = 0; i < port; i++) extent += fv_input_shape(join, i)->dims[axis];
    return extent;
}

static fv_status infer_join(fv_node *node) {
    const fv_part_attrs *attrs = fv_node_attrs(node);
    fv_shape shape = *fv_input_shape(node, 0);
    shape.dims[attrs->axis] = extent_before(node, attrs->axis, fv_node_input_count(node));
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

const fv_operator_type gpu_part_type = {
    .struct_size = sizeof gpu_part_type,
    .name = "gpu.Part",
    .doc = "A range of one axis, left where it lies",
    .inputs = FV_PORTS({"whole"}),
    .outputs = FV_PORTS({"part"}),
    FV_ATTR_TABLE(attributes, part),
    .flags = FV_OP_PRIVATE | FV_OP_VIEW,
    .infer = infer_part,
};

const fv_operator_type gpu_join_type = {
    .struct_size = sizeof gpu_join_type,
    .name = "gpu.Join",
    .doc = "Tensors that were written side by side",
    .inputs = FV_PORTS({"parts", FV_PORT_VARIADIC}),
    .outputs = FV_PORTS({"whole"}),
    FV_ATTR_TABLE(attributes, part),
    .flags = FV_OP_PRIVATE | FV_OP_VIEW | FV_OP_JOIN,
    .infer = infer_join,
};

const fv_operator_type gpu_copy_type = {
    .struct_size = sizeof gpu_copy_type,
    .name = "gpu.Copy",
    .doc = "The same values in other memory",
    .inputs = FV_PORTS({"X"}),
    .outputs = FV_PORTS({"Y"}),
    .flags = FV_OP_PRIVATE,
    .infer = fv_infer_like_input,
};

gpu_part gpu_cut(const fv_tensor *whole, int64_t axis, int64_t begin, int64_t end) {
    const fv_shape *shape = fv_tensor_shape(whole);
    const int64_t step =
        fv_shape_product(shape, axis + 1, shape->rank) * (int64_t)fv_dtype_size(fv_tensor_dtype(whole));
    const int64_t runs = fv_shape_product(shape, 0, axis);
    return (gpu_part){whole, begin * step, runs, (end - begin) * step,
                      runs > 1 ? (shape->dims[axis] - end + begin) * step : 0};
}

gpu_part gpu_joined_part(const fv_node *join, int64_t axis, int port) {
    const int64_t begin = extent_before(join, axis, port);
    return gpu_cut(fv_node_output(join, 0), axis, begin, begin + fv_input_shape(join, port)->dims[axis]);
}

bool gpu_nest_part(gpu_part *part, gpu_part outer) {
    if (!outer.whole) return true;
    const bool same_runs = part->runs == outer.runs && part->width + part->gap == outer.width;
    *part = (gpu_part){outer.whole, part->start + outer.start, part->runs, part->width, part->gap + outer.gap};
    return same_runs || !outer.gap;
}

static gpu_part nested(gpu_part part) {
    (void)gpu_nest_part(&part, gpu_part_of(part.whole)); /* the rewrite made sure */
    return part;
}

gpu_part gpu_part_of(const fv_tensor *tensor) {
    for (int i = 0, port = 0; i < fv_tensor_consumer_count(tensor); i++) {
        const fv_node *join = fv_tensor_consumer(tensor, i, &port);
        if (!fv_node_has(join, FV_OP_VIEW) || !fv_node_has(join, FV_OP_JOIN)) continue;
        return nested(gpu_joined_part(join, ((const fv_part_attrs *)fv_node_attrs(join))->axis, port));
    }
    const fv_node *view = fv_tensor_node(tensor);
    if (!fv_node_has(view, FV_OP_VIEW) || fv_node_has(view, FV_OP_JOIN)) return (gpu_part){0};
    if (!gpu_node_is(view, &gpu_part_type)) return gpu_part_of(fv_node_input(view, 0));
    const fv_part_attrs *attrs = fv_node_attrs(view);
    return nested(gpu_cut(fv_node_input(view, 0), attrs->axis, attrs->begin, attrs->end));
}

gpu_part gpu_part_in(const fv_call *call, const gpu_buffer *buffer) {
    const fv_node *node = fv_call_node(call);
    const fv_tensor *tensor = buffer->source == GPU_FROM_INPUT    ? fv_node_input(node, buffer->index)
                              : buffer->source == GPU_FROM_OUTPUT ? fv_node_output(node, buffer->index)
                                                                  : NULL;
    return tensor ? gpu_part_of(tensor) : (gpu_part){0};
}
