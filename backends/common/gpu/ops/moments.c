/* The statistics of instance and group normalisations, in one reading of the data. */
#include "ops/lines.h"

#include <fovea/ops/math.h>

static const char MOMENTS[] = "Moments";

/* ---- The private operators ---- */

const fv_operator_type gpu_group_moment_type = {
    .struct_size = sizeof gpu_group_moment_type,
    .name = "gpu.GroupMoment",
    .doc = "The mean or the variance of each channel's group",
    .inputs = FV_PORTS({"means"}, {"variances", FV_PORT_OPTIONAL}),
    .outputs = FV_PORTS({"Y"}),
    .flags = FV_OP_PRIVATE,
    .infer = fv_infer_like_input,
};

static fv_status infer_wide(fv_node *node) {
    FV_TRY(fv_operator_type_find(MOMENTS)->infer(node));
    const fv_shape shape = *fv_output_shape(node, 0);
    FV_TRY(fv_set_output(node, 0, FV_F32, &shape));
    return fv_set_output(node, 1, FV_F32, &shape);
}

static fv_status expand_wide(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    fv_tensor *x = fv_cast(graph, inputs[0], FV_F32);
    return fv_take_outputs(graph, fv_apply(graph, MOMENTS, fv_node_attrs(node), 1, &x), 2, outputs);
}

/* Entry points run one at a time. */
const fv_operator_type *gpu_wide_moments_type(void) {
    static fv_operator_type type;
    if (type.name) return &type;
    type = *fv_operator_type_find(MOMENTS);
    type.name = GPU_WIDE_MOMENTS;
    type.infer = infer_wide;
    type.expand = expand_wide;
    return &type;
}

/* ---- The kernels ---- */

/* The input as [outer, extent, inner], or with an extent of 0 if a kept axis lies among the others. */
static fv_shape lines_of(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    const uint32_t axes = fv_node_reduced_axes(node);
    fv_shape lines = {3, {1, 1, 1}};
    for (int64_t i = 0, place = 0; i < x->rank; i++) {
        const bool reduced = axes >> i & 1;
        if (x->dims[i] == 1) continue;
        if (reduced && place == 2) lines.dims[1] = 0;
        place = reduced ? 1 : place > 0 ? 2 : 0;
        lines.dims[place] *= x->dims[i];
    }
    return lines;
}

fv_status gpu_supports_moments(const fv_node *node) {
    if (lines_of(node).dims[1] > 0) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "its axes are empty or are not neighbours");
}

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape lines = lines_of(node);
    const int64_t width = lines.dims[2] % 4 == 0 ? 4 : 1;
    moments_params params = {
        .lines.parts = (int)lines.dims[1], .lines.chunk = 1, .span = 1, .total = (int)lines.dims[1]};
    gpu_buffer sources[2] = {GPU_INPUT(0), GPU_NONE};
    for (bool first = true; first || params.lines.parts > 1; first = false) {
        params.span *= params.lines.chunk;
        params.lines = gpu_cut_lines(call, lines.dims[0], params.lines.parts, lines.dims[2] / width);
        const bool last = params.lines.parts == 1;
        gpu_buffer targets[2] = {GPU_OUTPUT(0), GPU_OUTPUT(1)};
        for (int i = 0; i < 2 && !last; i++)
            FV_TRY(gpu_scratch(call, params.lines.count * width * (int64_t)sizeof(float), &targets[i]));
        const gpu_program program = {
            "moments",
            GPU_THREADS,
            {width > 1, first ? fv_input_dtype(node, 0) : FV_F32, last ? fv_output_dtype(node, 0) : FV_F32, first}};
        FV_TRY(gpu_add(call, GPU_DISPATCH(program, {sources[0], sources[1], targets[0], targets[1]},
                                          OVER_LINES(params.lines, 1), GPU_PARAMS(params))));
        for (int i = 0; i < 2; i++) sources[i] = gpu_read_only(targets[i]);
    }
    return FV_OK;
}

static fv_status prepare_group(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_input_shape(node, 0);
    const group_moment_params params = {(int)fv_shape_count(shape), (int)shape->dims[2],
                                        fv_node_input(node, 1) != NULL};
    return gpu_add(call, GPU_DISPATCH({"group_moment", GPU_THREADS}, {GPU_INPUT(0), GPU_INPUT(1), GPU_OUTPUT(0)},
                                      gpu_thread_grid(params.count), GPU_PARAMS(params),
                                      .work = (int64_t)params.size * GPU_TURN_WORK));
}

const gpu_operator gpu_moments_operators[] = {
    {"gpu.GroupMoment", FV_TYPE(FV_F32), prepare_group},
    {MOMENTS, GPU_REAL_TYPES, prepare, gpu_supports_moments},
    {GPU_WIDE_MOMENTS, FV_TYPE(FV_F16), prepare, gpu_supports_moments},
    {NULL},
};
