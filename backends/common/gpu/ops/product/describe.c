/* Describes convolutions, Gemm and MatMul as the one product that the kernels compute. */
#include "ops/sliding.h"
#include "product.h"

#include <fovea/ops/math.h>

enum { AXES = SLIDING_AXES };

static product_axis *axis_of(product *problem, int64_t index) {
    product_axis *const axes[AXES] = {&problem->params.z, &problem->params.y, &problem->params.x};
    return axes[index];
}

static weights_axis *weights_axis_of(product *problem, int64_t index) {
    weights_axis *const axes[AXES] = {&problem->weights.z, &problem->weights.y, &problem->weights.x};
    return axes[index];
}

static int32_t epilogue_flags(const fv_node *node) {
    int32_t flags = 0;
    if (fv_node_input(node, FV_FUSED_BIAS)) flags |= PRODUCT_BIAS;
    if (fv_input_dtype(node, FV_FUSED_BIAS) == FV_F16) flags |= PRODUCT_HALF_BIAS;
    if (fv_input_dtype(node, FV_FUSED_SLOPE) == FV_F16) flags |= PRODUCT_HALF_SLOPE;
    return flags;
}

/* One matrix by another, with axes of extent 1. */
static product plain_product(const fv_node *node, const fv_epilogue *epilogue, int64_t channels, int64_t filters) {
    product problem = {
        .form = FORM_POINT,
        .type = fv_input_dtype(node, FV_FUSED_X),
        .epilogue = *epilogue,
        .params = {.batches = 1,
                   .channels = (int)channels,
                   .filters = (int)filters,
                   .flags = epilogue_flags(node),
                   .alpha = epilogue->alpha,
                   .beta = epilogue->beta},
        .weights = {.batches = 1,
                    .channels = (int)channels,
                    .filters = (int)filters,
                    .channel_stride = (int)filters,
                    .filter_stride = 1},
        .constant_weights = fv_input_has_data(node, FV_FUSED_WEIGHTS),
    };
    for (int i = 0; i < AXES; i++) {
        *axis_of(&problem, i) = (product_axis){.inputs = 1, .outputs = 1, .taps = 1, .stride = 1, .dilation = 1};
        *weights_axis_of(&problem, i) = (weights_axis){.taps = 1, .phases = 1, .source_taps = 1, .step = 1};
    }
    return problem;
}

/* ---- Convolutions ---- */

/* A single axis is y, along which patches reuse what they have loaded. */
static int64_t place_of(const fv_window *window, int64_t index) {
    return window->rank == 1 ? 1 : AXES - window->rank + index;
}

static product windowed_product(const fv_node *node, const fv_window *window, int64_t groups) {
    const fv_fused_window_attrs *attrs = fv_node_attrs(node);
    product problem =
        plain_product(node, &attrs->epilogue, window->input_channels / groups, window->output_channels / groups);
    problem.params.batches = problem.weights.batches = (int)groups;
    problem.params.rows = (int)window->batch;
    return problem;
}

static void describe_sources(const fv_call *call, product *problem) {
    const fv_node *node = fv_call_node(call);
    if (!fv_node_input(node, FV_FUSED_MORE)) return;
    problem->in_place = gpu_matrix_pieces(gpu_device_of(call), problem->type) > 0;
    for (int i = 0; i < GPU_MOST_SOURCES && fv_node_input(node, product_source_port(i)); i++) {
        const fv_shape *shape = fv_input_shape(node, product_source_port(i));
        problem->sources[i] = (int32_t)shape->dims[shape->rank - 1];
        problem->in_place &= problem->sources[i] % 8 == 0;
    }
}

static fv_status prepare_conv(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_window window = fv_node_window(node);
    int64_t taps = 1;
    for (int64_t i = 0; i < window.rank; i++) taps *= window.axes[i].kernel;
    const bool depthwise = window.groups > 1 && window.groups == window.input_channels && taps <= MOST_TURNS;
    product problem = windowed_product(node, &window, depthwise ? 1 : window.groups);
    for (int64_t i = 0; i < window.rank; i++) {
        const fv_window_axis *axis = &window.axes[i];
        const int kernel = (int)axis->kernel;
        *axis_of(&problem, place_of(&window, i)) = (product_axis){
            (int)axis->input, (int)axis->output, kernel, (int)axis->stride, (int)axis->dilation, (int)axis->pad_begin};
        *weights_axis_of(&problem, place_of(&window, i)) = (weights_axis){kernel, 1, kernel, 0, 1};
        problem.params.rows *= (int)axis->output;
        if (depthwise || kernel != 1 || axis->stride != 1 || axis->pad_begin != 0 || axis->input != axis->output)
            problem.form = FORM_WINDOW;
    }
    describe_sources(call, &problem);
    weights_params *weights = &problem.weights;
    problem.depthwise = depthwise;
    if (depthwise) weights->channels = 1;
    weights->channel_stride = (int)taps;
    weights->filter_stride = weights->channel_stride * weights->channels;
    weights->batch_stride = weights->filter_stride * weights->filters;
    return product_dispatch(call, &problem);
}

/* The outputs of one phase of the stride are a plain convolution with some of the taps, taken backwards. */
typedef struct phase_taps {
    int64_t first, count, step;
    int64_t lag; /* by how many inputs the first reaches back */
} phase_taps;

static phase_taps taps_of_phase(const fv_window_axis *axis, int64_t phase) {
    int64_t step = 1;
    while (step * axis->dilation % axis->stride != 0) step++;
    for (int64_t tap = 0; tap < fv_min(step, axis->kernel); tap++)
        if (tap * axis->dilation % axis->stride == phase)
            return (phase_taps){tap, fv_ceil_div(axis->kernel - tap, step), step, tap * axis->dilation / axis->stride};
    return (phase_taps){0};
}

/* Describes as many phases from `phase` on as read the same inputs. To fill out a window with zeros instead would
 * multiply them by inputs that the phase does not read, and spread a NaN. One with no taps reads past the input. */
static void describe_phases(const fv_window_axis *axis, int64_t phase, product_axis *rows, weights_axis *weights) {
    const phase_taps taps = taps_of_phase(axis, phase);
    const int64_t skipped = fv_floor_div(axis->pad_begin, axis->stride);
    int64_t count = 1;
    for (; phase + count < axis->stride; count++) {
        const phase_taps next = taps_of_phase(axis, phase + count);
        if (next.count != taps.count || next.lag != taps.lag || (taps.count && next.first != taps.first + count)) break;
    }
    *rows = (product_axis){(int)axis->input,
                           (int)axis->output,
                           1,
                           (int)axis->stride,
                           1,
                           (int)-axis->input,
                           (int)(axis->pad_begin - skipped * axis->stride - phase)};
    *weights = (weights_axis){1, (int)count, (int)axis->kernel, -1};
    if (!taps.count) return;
    rows->taps = weights->taps = (int)taps.count;
    rows->dilation = (int)(taps.step * axis->dilation / axis->stride);
    rows->pad = (int)(taps.lag + (taps.count - 1) * rows->dilation - skipped);
    weights->first = (int)(taps.first + (taps.count - 1) * taps.step);
    weights->step = (int)-taps.step;
}

/* A product for each run of phases on each axis from `index` on. */
static fv_status dispatch_phases(fv_call *call, const fv_window *window, int64_t index, product problem) {
    if (index == window->rank) return product_dispatch(call, &problem);
    product_axis *rows = axis_of(&problem, place_of(window, index));
    weights_axis *weights = weights_axis_of(&problem, place_of(window, index));
    const int outer_rows = problem.params.rows;
    for (int64_t phase = 0; phase < window->axes[index].stride; phase += weights->phases) {
        describe_phases(&window->axes[index], phase, rows, weights);
        problem.params.rows = outer_rows * (int)product_rows_along(&problem, rows);
        if (problem.params.rows > 0) FV_TRY(dispatch_phases(call, window, index + 1, problem));
    }
    return FV_OK;
}

static fv_status prepare_conv_transpose(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_window window = fv_node_window(node);
    product problem = windowed_product(node, &window, window.groups);
    weights_params *weights = &problem.weights;
    problem.form = FORM_SCATTER;
    for (int64_t i = 0; i < window.rank; i++) weights->filter_stride *= (int)window.axes[i].kernel;
    weights->channel_stride = weights->filter_stride * weights->filters;
    weights->batch_stride = weights->channel_stride * weights->channels;
    return dispatch_phases(call, &window, 0, problem);
}

/* ---- Matrix products ---- */

static fv_status prepare_gemm(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(node);
    const fv_shape *a = fv_input_shape(node, FV_FUSED_X);
    const fv_shape *y = fv_output_shape(node, 0);
    product problem = plain_product(node, &attrs->epilogue, a->dims[a->rank - 1], y->dims[y->rank - 1]);
    problem.params.rows = (int)fv_shape_product(y, 0, y->rank - 1);
    if (attrs->narrowed) {
        problem.type = FV_F16;
        problem.narrows = true;
    }
    if (attrs->transposed) {
        problem.weights.channel_stride = 1;
        problem.weights.filter_stride = problem.weights.channels;
    }
    return product_dispatch(call, &problem);
}

/* Merges neighbouring batch axes that broadcast alike, from the last. Returns how many are left. */
static int merge_batch_axes(const fv_product *shape, product_axis merged[FV_MAX_RANK]) {
    int count = 0;
    int previous = -1;
    for (int64_t i = shape->batch.rank - 1; i >= 0; i--) {
        const int64_t extent = shape->batch.dims[i];
        if (extent == 1) continue;
        const bool in_a = shape->a_batch[i] != 0;
        const bool in_b = shape->b_batch[i] != 0;
        if (2 * in_a + in_b != previous)
            merged[count++] = (product_axis){.inputs = 1, .outputs = 1, .taps = 1, .stride = 1, .dilation = 1};
        previous = 2 * in_a + in_b;
        product_axis *axis = &merged[count - 1];
        axis->outputs = (int)(axis->outputs * extent);
        axis->inputs = in_a ? axis->outputs : 1;
        axis->taps = in_b ? axis->outputs : 1;
    }
    return count;
}

static fv_status supports_mat_mul(const fv_node *node) {
    const fv_product shape = fv_node_product(node);
    product_axis merged[FV_MAX_RANK];
    const int count = merge_batch_axes(&shape, merged);
    if (count <= AXES || (count == AXES + 1 && merged[0].taps == 1)) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "the batch axes change how they broadcast more than %d times", AXES - 1);
}

static fv_status prepare_mat_mul(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_product shape = fv_node_product(node);
    product problem = plain_product(node, &(fv_epilogue){0}, shape.depth, shape.columns);
    product_axis merged[FV_MAX_RANK];
    const int count = merge_batch_axes(&shape, merged);
    const int more_rows = count > 0 && merged[0].taps == 1; /* a last axis that B lacks */
    problem.params.rows = (int)shape.rows * (more_rows ? merged[0].outputs : 1);
    for (int i = more_rows; i < count; i++) {
        problem.form = FORM_STACK;
        *axis_of(&problem, AXES - 1 - i + more_rows) = merged[i];
        problem.params.batches *= merged[i].outputs;
        problem.weights.batches *= merged[i].taps;
    }
    problem.weights.batch_stride = (int)(shape.depth * shape.columns);
    return product_dispatch(call, &problem);
}

const gpu_operator gpu_product_operators[] = {
    {"Conv", GPU_REAL_TYPES, NULL, gpu_supports_window},
    {"ConvDepthWise", GPU_REAL_TYPES, NULL, gpu_supports_window},
    {"ConvTranspose", GPU_REAL_TYPES, NULL, gpu_supports_window},
    {"MatMul", GPU_REAL_TYPES, prepare_mat_mul, supports_mat_mul},
    {"fused.Conv", GPU_REAL_TYPES, prepare_conv},
    {"fused.ConvTranspose", GPU_REAL_TYPES, prepare_conv_transpose},
    {"fused.Gemm", GPU_REAL_TYPES, prepare_gemm},
    {NULL},
};
