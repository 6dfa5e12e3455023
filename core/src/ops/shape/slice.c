#include "common.h"

enum { DATA, STARTS, ENDS, AXES, STEPS };

static fv_slice_axis resolve_axis(int64_t extent, int64_t start, int64_t end, int64_t step) {
    if (!extent) return (fv_slice_axis){0, 1, 0};
    /* A step beyond the extent takes one element, whatever its size. */
    step = clamp(step, -extent, extent);
    start = clamp(absolute_axis(start, extent), 0, step > 0 ? extent : extent - 1);
    end = step > 0 ? clamp(absolute_axis(end, extent), 0, extent) : clamp(absolute_axis(end, extent), -1, extent - 1);
    const int64_t count = step > 0 ? fv_ceil_div(end - start, step) : fv_ceil_div(start - end, -step);
    return count > 0 ? (fv_slice_axis){start, count > 1 ? step : 1, count} : (fv_slice_axis){0, 1, 0};
}

static fv_status resolve(const fv_node *node, fv_slice_axis slice[]) {
    const fv_shape *input = fv_input_shape(node, DATA);
    for (int64_t i = 0; i < input->rank; i++) slice[i] = (fv_slice_axis){0, 1, input->dims[i]};
    int_list starts, ends, axes, steps;
    FV_TRY(fv_static_list(node, STARTS, &starts));
    FV_TRY(fv_static_list(node, ENDS, &ends));
    FV_TRY(fv_static_list(node, AXES, &axes));
    FV_TRY(fv_static_list(node, STEPS, &steps));
    FV_REQUIRE(ends.count == starts.count && (!axes.count || axes.count == starts.count) &&
                   (!steps.count || steps.count == starts.count),
               "'starts', 'ends', 'axes' and 'steps' must be equally long");
    FV_TRY(fv_axes_or_all(axes.values, axes.count, input->rank, &axes));
    FV_REQUIRE(starts.count <= axes.count, "there are %lld starts, but the input has %lld axes",
               (long long)starts.count, (long long)input->rank);
    for (int64_t i = 0; i < starts.count; i++) {
        const int64_t axis = axes.values[i], step = steps.count ? steps.values[i] : 1;
        FV_REQUIRE(step, "the step on axis %lld is 0", (long long)axis);
        slice[axis] = resolve_axis(input->dims[axis], starts.values[i], ends.values[i], step);
    }
    return FV_OK;
}

void fv_node_slice(const fv_node *node, fv_slice_axis axes[]) { (void)resolve(node, axes); }

static fv_status infer(fv_node *node) {
    fv_slice_axis slice[FV_MAX_RANK] = {0};
    FV_TRY(resolve(node, slice));
    fv_shape shape = {fv_input_shape(node, DATA)->rank};
    for (int64_t i = 0; i < shape.rank; i++) shape.dims[i] = slice[i].count;
    return fv_set_output(node, 0, fv_input_dtype(node, DATA), &shape);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    fv_slice_axis slice[FV_MAX_RANK] = {0};
    fv_node_slice(node, slice);
    for (int64_t i = 0; i < output->rank; i++) {
        const int64_t first = slice[i].start + scaled(output->spans[i].begin, slice[i].step);
        const int64_t last = slice[i].start + scaled(output->spans[i].end - 1, slice[i].step);
        inputs[DATA].spans[i] = (fv_span){fv_min(first, last), fv_max(first, last) + 1};
    }
}

/* Leaves out the axes that are taken whole, and the node if all are. */
static fv_tensor *apply(fv_graph *graph, fv_tensor *x, const fv_shape *shape, const fv_slice_axis slice[]) {
    int64_t starts[FV_MAX_RANK], ends[FV_MAX_RANK], axes[FV_MAX_RANK], steps[FV_MAX_RANK], count = 0;
    for (int64_t i = 0; i < shape->rank; i++) {
        if (slice[i].count == shape->dims[i] && (slice[i].step == 1 || slice[i].count == 1)) continue;
        const int64_t end = slice[i].start + slice[i].count * slice[i].step;
        starts[count] = slice[i].start;
        ends[count] = end < 0 ? INT64_MIN : end;
        steps[count] = slice[i].step;
        axes[count++] = i;
    }
    if (!count) return x;
    return fv_apply(graph, "Slice", NULL,
                    FV_INPUTS(x, fv_constant_ints(graph, count, starts), fv_constant_ints(graph, count, ends),
                              fv_constant_ints(graph, count, axes), fv_constant_ints(graph, count, steps)));
}

static fv_status crop(const fv_crop *crop) {
    const fv_shape box = fv_region_shape(&crop->boxes[DATA]);
    fv_slice_axis slice[FV_MAX_RANK] = {0};
    fv_node_slice(crop->node, slice);
    for (int64_t i = 0; i < box.rank; i++) {
        slice[i].start = slice[i].step > 0 ? 0 : box.dims[i] - 1;
        slice[i].count = span_length(crop->output->spans[i]);
    }
    return built(crop->graph, apply(crop->graph, crop->inputs[DATA], &box, slice), crop->outputs);
}

static fv_status permute(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                         fv_tensor *outputs[]) {
    const fv_shape *input = fv_input_shape(node, DATA);
    fv_slice_axis slice[FV_MAX_RANK], moved[FV_MAX_RANK];
    fv_node_slice(node, slice);
    fv_shape shape = {input->rank};
    for (int64_t i = 0; i < shape.rank; i++) {
        moved[i] = slice[order[i]];
        shape.dims[i] = input->dims[order[i]];
    }
    return built(graph, apply(graph, inputs[DATA], &shape, moved), outputs);
}

/* clang-format off */
OPERATORS(slice,
    {.name = "Slice", .doc = "Evenly spaced elements on each axis",
     .inputs = FV_PORTS({"data"}, {"starts", FV_PORT_STATIC, INDEX_TYPES}, {"ends", FV_PORT_STATIC, INDEX_TYPES},
                        {"axes", FV_PORT_STATIC | FV_PORT_OPTIONAL, INDEX_TYPES},
                        {"steps", FV_PORT_STATIC | FV_PORT_OPTIONAL, INDEX_TYPES}),
     .outputs = FV_PORTS({"output"}), .flags = FV_OP_SELECTION | FV_OP_SLICE,
     .infer = infer, .field = field, .crop = crop, .permute = permute});
/* clang-format on */

fv_tensor *fv_slice(fv_graph *graph, fv_tensor *x, int64_t axis, int64_t start, int64_t end, int64_t step) {
    return fv_apply(graph, "Slice", NULL,
                    FV_INPUTS(x, fv_constant_ints(graph, 1, &start), fv_constant_ints(graph, 1, &end),
                              fv_constant_ints(graph, 1, &axis), fv_constant_ints(graph, 1, &step)));
}
