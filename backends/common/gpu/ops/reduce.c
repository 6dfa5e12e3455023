/* Reductions, softmax and normalisations: the operators that work along lines. */
#include "ops/lines.h"

#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>

enum { MOST_OWN_QUADS = 4 };

/* ---- Reductions ---- */

enum { MEAN = 1 << 4, ROOT = 1 << 5, FINDS_INDEX = 1 << 6, SQUARES = 1 << 7, MAGNITUDES = 1 << 8 };
enum { OPERATION_BITS = MEAN - 1 };

/* What is left of the input after some passes. */
typedef struct partial {
    fv_shape shape;
    uint32_t axes; /* still to reduce */
    fv_dtype dtype;
    gpu_buffer values, indices;
} partial;

/* Takes the innermost run of axes, leaving one of them with an extent if the lines had to be cut. */
static line_params take_pass(const fv_call *call, partial *rest) {
    fv_shape *shape = &rest->shape;
    int64_t last = shape->rank;
    while (last > 0 && !(rest->axes >> (last - 1) & 1U)) last--;
    int64_t first = last;
    while (first > 0 && (rest->axes >> (first - 1) & 1U || shape->dims[first - 1] == 1)) first--;
    const int64_t outer = fv_shape_product(shape, 0, first);
    const int64_t extent = fv_shape_product(shape, first, last);
    const int64_t inner = fv_shape_product(shape, last, shape->rank);
    const line_params lines = gpu_cut_lines(call, outer, extent, inner);
    for (int64_t axis = first; axis < last; axis++) {
        shape->dims[axis] = axis == first ? lines.parts : 1;
        rest->axes = (rest->axes & ~(1U << axis)) | (uint32_t)(shape->dims[axis] > 1) << axis;
    }
    return lines;
}

/* Directs a pass to the node's output, and has it finish the formula. */
static void end_reduction(const fv_call *call, reduce_params *params, partial *next) {
    const fv_node *node = fv_call_node(call);
    const unsigned variant = (unsigned)gpu_variant(call);
    const bool finds = variant & FINDS_INDEX;
    next->values = finds ? GPU_NONE : GPU_OUTPUT(0);
    next->indices = finds ? GPU_OUTPUT(0) : GPU_NONE;
    params->target_type = finds ? FV_NO_DTYPE : (int)fv_output_dtype(node, 0);
    params->index_type = finds ? FV_I64 : FV_NO_DTYPE;
    params->root = (variant & ROOT) != 0;
    if (variant & MEAN) params->divisor = (int)(fv_shape_count(fv_input_shape(node, 0)) / params->lines.count);
}

static fv_status continue_reduction(fv_call *call, bool exact, reduce_params *params, partial *next) {
    next->dtype = exact ? FV_I64 : FV_F32;
    params->target_type = next->dtype;
    FV_TRY(gpu_scratch(call, params->lines.count * (int64_t)fv_dtype_size(next->dtype), &next->values));
    if (!((unsigned)gpu_variant(call) & FINDS_INDEX)) return FV_OK;
    params->index_type = FV_I32;
    return gpu_scratch(call, params->lines.count * (int64_t)sizeof(int32_t), &next->indices);
}

static fv_status prepare_reduction(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const unsigned variant = (unsigned)gpu_variant(call);
    const bool finds = variant & FINDS_INDEX;
    partial rest = {*fv_input_shape(node, 0), fv_node_reduced_axes(node), fv_input_dtype(node, 0), GPU_INPUT(0),
                    GPU_NONE};
    const bool exact =
        finds || !(FV_TYPE(rest.dtype) & GPU_REAL_TYPES || variant & ROOT || variant == REDUCE_EXPONENTIALS);
    const int term = variant & SQUARES ? TERM_SQUARE : variant & MAGNITUDES ? TERM_MAGNITUDE : TERM_ITSELF;

    for (bool first = true; first || rest.axes; first = false) {
        const partial source = rest;
        const gpu_program program =
            exact ? (gpu_program){"reduce_exact", GPU_THREADS}
                  : (gpu_program){"reduce", GPU_THREADS, {source.dtype, variant == REDUCE_EXPONENTIALS}};
        reduce_params params = {take_pass(call, &rest),
                                .operation = (int)(variant & OPERATION_BITS),
                                .source_type = source.dtype,
                                .term = first ? term : TERM_ITSELF,
                                .divisor = 1,
                                .has_indices = finds && !first,
                                .last_index = finds && ((const fv_arg_attrs *)fv_node_attrs(node))->select_last_index};
        if (rest.axes) FV_TRY(continue_reduction(call, exact, &params, &rest));
        if (!rest.axes) end_reduction(call, &params, &rest);
        FV_TRY(gpu_add(
            call, GPU_DISPATCH(program,
                               {gpu_read_only(source.values), rest.values, gpu_read_only(source.indices), rest.indices},
                               OVER_LINES(params.lines, 1), GPU_PARAMS(params))));
    }
    return FV_OK;
}

/* ---- Whole lines ----
 * One workgroup at most has a line. Longer lines are refused, so that they expand into reductions, which cut them. */

static fv_status check_line(int64_t extent, int64_t inner) {
    if (extent <= gpu_most_lanes(inner) * LONGEST_SHARE / 4) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "its lines are too long for one workgroup");
}

static fv_status supports_softmax(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t axis = fv_node_reduced_axis(node);
    return check_line(x->dims[axis], fv_shape_product(x, axis + 1, x->rank));
}

static fv_status prepare_softmax(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t axis = fv_node_reduced_axis(node);
    const softmax_params params = {
        gpu_whole_lines(call, fv_shape_product(x, 0, axis), x->dims[axis], fv_shape_product(x, axis + 1, x->rank)),
        fv_input_dtype(node, 0), gpu_variant(call)};
    fv_call_allow_in_place(call, 0);
    return gpu_add(call, GPU_DISPATCH({"softmax", GPU_THREADS}, {GPU_INPUT(0), GPU_OUTPUT(0)},
                                      OVER_LINES(params.lines, 3), GPU_PARAMS(params)));
}

/* Layer and RMS normalisation have parameters that broadcast; the others have one for each channel. */
static bool is_by_channel(const fv_node *node) { return fv_node_has(node, FV_OP_GROUPED); }

/* An instance normalisation has no groups. */
static int64_t normalized_extent(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    if (!is_by_channel(node)) return fv_shape_product(x, fv_node_reduced_axis(node), x->rank);
    const int64_t groups = ((const fv_norm_attrs *)fv_node_attrs(node))->num_groups;
    return groups ? fv_shape_product(x, 1, x->rank) / groups : fv_shape_product(x, 2, x->rank);
}

static fv_status describe_affine(const fv_node *node, int port, affine_params *affine) {
    const fv_shape *x = fv_input_shape(node, 0);
    const fv_shape *values = fv_input_shape(node, port);
    *affine = (affine_params){fv_input_dtype(node, port), 1, values ? (int)fv_shape_count(values) : 1};
    if (affine->period <= 1) return FV_OK;
    if (is_by_channel(node)) {
        affine->run = (int)fv_shape_product(x, 1, x->rank) / affine->period;
        return FV_OK;
    }
    const gpu_walk walk = gpu_walk_broadcast(x, (const fv_shape *[]){values, NULL, NULL});
    int axis = walk.rank - 1;
    if (axis >= 0 && walk.axes[axis].steps[0] == 0) affine->run = (int)walk.axes[axis--].extent;
    if (axis >= 0 && walk.axes[axis].extent == affine->period) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "its parameters vary along axes that are not neighbours");
}

static fv_status supports_normalization(const fv_node *node) {
    affine_params affine;
    FV_TRY(describe_affine(node, 1, &affine));
    FV_TRY(describe_affine(node, 2, &affine));
    const int64_t extent = normalized_extent(node);
    return extent ? check_line(extent, 1) : fv_fail(FV_ERROR_UNSUPPORTED, "its lines are empty");
}

static bool follows_row(const affine_params *affine, int extent) {
    return affine->run == 1 && affine->period == extent;
}

static bool fits_in_registers(const normalize_params *params) {
    const int extent = params->lines.extent;
    return extent % 4 == 0 && extent <= 4 * MOST_OWN_QUADS * GPU_THREADS && follows_row(&params->scale, extent) &&
           (!params->bias.type || follows_row(&params->bias, extent)) && !params->mean_type && !params->deviation_type;
}

static fv_status add_rows(fv_call *call, const normalize_params *params) {
    const int64_t quads = params->lines.extent / 4;
    const int64_t threads = fv_max(gpu_power_of_two_above(fv_ceil_div(quads, MOST_OWN_QUADS)), CONTIGUOUS_THREADS);
    const gpu_program program = {"normalize_rows",
                                 (int32_t)threads,
                                 {params->source_type, params->target_type, params->scale.type, params->bias.type,
                                  params->centered, (int32_t)fv_ceil_div(quads, threads)}};
    return gpu_add(call, GPU_DISPATCH(program, {GPU_INPUT(0), GPU_INPUT(1), GPU_INPUT(2), GPU_OUTPUT(0)},
                                      gpu_flat_grid(params->lines.count), GPU_PARAMS(*params)));
}

static fv_status prepare_normalization(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int64_t extent = normalized_extent(node);
    normalize_params params = {gpu_whole_lines(call, fv_shape_count(fv_input_shape(node, 0)) / extent, extent, 1),
                               .source_type = fv_input_dtype(node, 0),
                               .target_type = fv_output_dtype(node, 0),
                               .mean_type = gpu_wanted_dtype(node, 1),
                               .deviation_type = gpu_wanted_dtype(node, 2),
                               .centered = gpu_variant(call),
                               .epsilon = ((const fv_norm_attrs *)fv_node_attrs(node))->epsilon};
    FV_TRY(describe_affine(node, 1, &params.scale));
    FV_TRY(describe_affine(node, 2, &params.bias));
    if (fits_in_registers(&params)) return add_rows(call, &params);
    fv_call_allow_in_place(call, 0);
    return gpu_add(call,
                   GPU_DISPATCH({"normalize", GPU_THREADS},
                                {GPU_INPUT(0), GPU_INPUT(1), GPU_INPUT(2), GPU_OUTPUT(0), GPU_OUTPUT(1), GPU_OUTPUT(2)},
                                OVER_LINES(params.lines, 3), GPU_PARAMS(params)));
}

const gpu_operator gpu_reduce_operators[] = {
    {"ArgMax", .prepare = prepare_reduction, .variant = REDUCE_MAXIMUM | FINDS_INDEX},
    {"ArgMin", .prepare = prepare_reduction, .variant = REDUCE_MINIMUM | FINDS_INDEX},
    {"ReduceL1", .prepare = prepare_reduction, .variant = REDUCE_SUM | MAGNITUDES},
    {"ReduceL2", .prepare = prepare_reduction, .variant = REDUCE_SUM | SQUARES | ROOT},
    {"ReduceLogSumExp", .prepare = prepare_reduction, .variant = REDUCE_EXPONENTIALS},
    {"ReduceMax", .prepare = prepare_reduction, .variant = REDUCE_MAXIMUM},
    {"ReduceMean", .prepare = prepare_reduction, .variant = REDUCE_SUM | MEAN},
    {"ReduceMin", .prepare = prepare_reduction, .variant = REDUCE_MINIMUM},
    {"ReduceProd", .prepare = prepare_reduction, .variant = REDUCE_PRODUCT},
    {"ReduceSum", .prepare = prepare_reduction, .variant = REDUCE_SUM},
    {"ReduceSumSquare", .prepare = prepare_reduction, .variant = REDUCE_SUM | SQUARES},
    {"Softmax", GPU_REAL_TYPES, prepare_softmax, supports_softmax, false},
    {"LogSoftmax", GPU_REAL_TYPES, prepare_softmax, supports_softmax, true},
    {"GroupNormalization", GPU_REAL_TYPES, prepare_normalization, supports_normalization, true},
    {"InstanceNormalization", GPU_REAL_TYPES, prepare_normalization, supports_normalization, true},
    {"LayerNormalization", GPU_REAL_TYPES, prepare_normalization, supports_normalization, true},
    {"RMSNormalization", GPU_REAL_TYPES, prepare_normalization, supports_normalization, false},
    {NULL},
};
