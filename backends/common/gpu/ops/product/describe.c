/* Describes convolutions, Gemm and MatMul as the one product that the kernels compute. */
#include "ops/sliding.h"
#include "product.h"

#include <fovea/ops/math.h>

enum { AXES = SLIDING_AXES };

static int32_t epilogue_flags(const fv_node *node) {
    int32_t flags = 0;
    if (fv_node_input(node, FV_FUSED_BIAS)) flags |= PRODUCT_BIAS;
    if (fv_input_dtype(node, FV_FUSED_BIAS) == FV_F16) flags |= PRODUCT_HALF_BIAS;
    if (fv_input_dtype(node, FV_FUSED_SLOPE) == FV_F16) flags |= PRODUCT_HALF_SLOPE;
    return flags;
}

/* Gives the problem the node's types and epilogue. */
static product for_node(product problem, const fv_node *node, const fv_epilogue *epilogue) {
    problem.type = problem.x_type = fv_input_dtype(node, FV_FUSED_X);
    problem.y_type = fv_output_dtype(node, 0);
    if (fv_node_input(node, FV_FUSED_RESIDUAL))
        problem.residual = epilogue->residual_last ? RESIDUAL_LAST : RESIDUAL_FIRST;
    problem.epilogue = *epilogue;
    problem.params.flags = epilogue_flags(node);
    problem.params.alpha = epilogue->alpha;
    problem.params.beta = epilogue->beta;
    problem.constant_weights = fv_input_has_data(node, FV_FUSED_WEIGHTS);
    return problem;
}

/* ---- Convolutions ---- */

static const fv_epilogue *window_epilogue(const fv_node *node) {
    return &((const fv_fused_window_attrs *)fv_node_attrs(node))->epilogue;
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
    product problem = for_node(product_of_window(&window, product_is_depthwise(&window)), node, window_epilogue(node));
    describe_sources(call, &problem);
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
    product_axis *rows = product_axis_at(&problem, product_place_of(window, index));
    weights_axis *weights = product_weights_axis(&problem, product_place_of(window, index));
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
    product problem = for_node(product_of_groups(&window, window.groups), node, window_epilogue(node));
    weights_params *weights = &problem.weights;
    problem.form = FORM_SCATTER;
    for (int64_t i = 0; i < window.rank; i++) weights->filter_stride *= (int)window.axes[i].kernel;
    weights->channel_stride = weights->filter_stride * weights->filters;
    weights->batch_stride = weights->channel_stride * weights->channels;
    return dispatch_phases(call, &window, 0, problem);
}

/* ---- Matrix products ---- */

static product gemm_product(const fv_node *node, const fv_epilogue *epilogue, bool transposed) {
    const fv_shape *a = fv_input_shape(node, FV_FUSED_X);
    const fv_shape *y = fv_output_shape(node, 0);
    product problem = for_node(product_of_matrices(a->dims[a->rank - 1], y->dims[y->rank - 1]), node, epilogue);
    problem.params.rows = (int)fv_shape_product(y, 0, y->rank - 1);
    if (transposed) {
        problem.weights.channel_stride = 1;
        problem.weights.filter_stride = problem.weights.channels;
    }
    return problem;
}

static fv_status prepare_gemm(fv_call *call) {
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(fv_call_node(call));
    product problem = gemm_product(fv_call_node(call), &attrs->epilogue, attrs->transposed);
    if (attrs->narrowed) problem.type = FV_F16;
    return product_dispatch(call, &problem);
}

static const fv_attr normalized_attributes[] = {
    FV_ATTR(fv_normalized_gemm_attrs, epilogue.activation, .doc = "As in fv_epilogue"),
    FV_ATTR(fv_normalized_gemm_attrs, epilogue.alpha, .doc = "As in fv_epilogue"),
    FV_ATTR(fv_normalized_gemm_attrs, epilogue.beta, .doc = "As in fv_epilogue"),
    FV_ATTR(fv_normalized_gemm_attrs, epilogue.residual_last, .doc = "As in fv_epilogue"),
    FV_ATTR(fv_normalized_gemm_attrs, transposed, .doc = "B is [N, K]"),
    FV_ATTR(fv_normalized_gemm_attrs, norm, .doc = "Whether the deviation is from the mean or from zero"),
    FV_ATTR(fv_normalized_gemm_attrs, dtype, .doc = "The type of the result"),
    FV_ATTR(fv_normalized_gemm_attrs, epsilon, .doc = "Added to the variance"),
};

static fv_status infer_normalized(fv_node *node) {
    const fv_normalized_gemm_attrs *attrs = fv_node_attrs(node);
    fv_shape shape = *fv_input_shape(node, FV_FUSED_X);
    shape.dims[shape.rank - 1] = fv_input_shape(node, FV_FUSED_WEIGHTS)->dims[!attrs->transposed];
    return fv_set_output(node, 0, (fv_dtype)attrs->dtype, &shape);
}

static double normalized_arithmetic(const fv_node *node) {
    const fv_shape *a = fv_input_shape(node, FV_FUSED_X);
    return 2 * (double)fv_shape_count(fv_output_shape(node, 0)) * (double)a->dims[a->rank - 1];
}

const fv_operator_type gpu_normalized_gemm_type = {
    .struct_size = sizeof gpu_normalized_gemm_type,
    .name = "gpu.NormalizedGemm",
    .doc = "A product of normalised rows",
    .inputs = FV_PORTS({"A"}, {"B"}, {"bias", FV_PORT_OPTIONAL}, {"residual", FV_PORT_OPTIONAL},
                       {"slope", FV_PORT_OPTIONAL}, {"scale"}, {"shift", FV_PORT_OPTIONAL}),
    .outputs = FV_PORTS({"Y"}),
    FV_ATTR_TABLE(normalized_attributes, normalized_gemm),
    .flags = FV_OP_PRIVATE,
    .infer = infer_normalized,
    .arithmetic = normalized_arithmetic,
};

static fv_status prepare_normalized(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_normalized_gemm_attrs *attrs = fv_node_attrs(node);
    product problem = gemm_product(node, &attrs->epilogue, attrs->transposed);
    problem.norm = (int32_t)attrs->norm;
    problem.epsilon = attrs->epsilon;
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
    product problem = for_node(product_of_matrices(shape.depth, shape.columns), node, &(fv_epilogue){0});
    product_axis merged[FV_MAX_RANK];
    const int count = merge_batch_axes(&shape, merged);
    const int more_rows = count > 0 && merged[0].taps == 1; /* a last axis that B lacks */
    problem.params.rows = (int)shape.rows * (more_rows ? merged[0].outputs : 1);
    for (int i = more_rows; i < count; i++) {
        problem.form = FORM_STACK;
        *product_axis_at(&problem, AXES - 1 - i + more_rows) = merged[i];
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
    {"gpu.NormalizedGemm", FV_TYPE(FV_F16), prepare_normalized},
    {NULL},
};
