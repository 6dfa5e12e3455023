/* The backend "fusing". It has four plain loops, and declares what they can do; the core then gives it ResNet-18 in 23
 * steps, with every batch normalisation, Add and Relu folded into a convolution. */
#include <fovea/lower.h>
#include <math.h>

static void declare(void *context, fv_lowering *lowering) {
    (void)context;
    lowering->fusions = FV_FUSE_CONV | FV_FUSE_GEMM | FV_FUSE_RESIDUAL;
    lowering->activations = FV_ACTIVATION_BIT(FV_ACTIVATION_CLIP);
    lowering->types = FV_TYPE(FV_F32);
    lowering->layout = FV_NCHW;
    lowering->most_spatial_axes = 2;
}

/* Stores element `at` of the result, which lies in that channel. */
static void finish(const fv_call *call, const fv_epilogue *epilogue, int64_t channel, int64_t at, float sum) {
    const float *bias = fv_call_input(call, FV_FUSED_BIAS), *residual = fv_call_input(call, FV_FUSED_RESIDUAL);
    if (bias) sum += bias[channel];
    if (residual && !epilogue->residual_last) sum += residual[at];
    if (epilogue->activation == FV_ACTIVATION_CLIP)
        sum = sum < epilogue->alpha ? epilogue->alpha : sum > epilogue->beta ? epilogue->beta : sum;
    if (residual && epilogue->residual_last) sum += residual[at];
    ((float *)fv_call_output(call, 0))[at] = sum;
}

/* ---- Windows ---- */

static fv_status supports_images(const fv_node *node) {
    const bool plain = fv_node_window(node).rank == 2 && !fv_output_used(node, 1);
    return plain ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "it takes only images, and gives no indices");
}

/* Where, in a plane of the input, a tap reads for a position of the output; -1 in the padding. */
static int64_t source_of(const fv_window *window, int64_t position, int64_t tap) {
    const fv_window_axis *rows = &window->axes[0], *columns = &window->axes[1];
    const int64_t y =
        position / columns->output * rows->stride - rows->pad_begin + tap / columns->kernel * rows->dilation;
    const int64_t x =
        position % columns->output * columns->stride - columns->pad_begin + tap % columns->kernel * columns->dilation;
    return y < 0 || y >= rows->input || x < 0 || x >= columns->input ? -1 : y * columns->input + x;
}

#define AREA(window, of) ((window).axes[0].of * (window).axes[1].of)

static fv_status conv(const fv_call *call) {
    const fv_fused_window_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const fv_window w = fv_node_window(fv_call_node(call));
    const int64_t taps = AREA(w, kernel), inputs = w.input_channels / w.groups, outputs = w.output_channels / w.groups;
    const float *x = fv_call_input(call, FV_FUSED_X), *weights = fv_call_input(call, FV_FUSED_WEIGHTS);
    for (int64_t at = 0, count = fv_call_output_elements(call, 0); at < count; at++) {
        const int64_t plane = at / AREA(w, output), channel = plane % w.output_channels;
        const float *group = x + plane / outputs * inputs * AREA(w, input), *filter = weights + channel * inputs * taps;
        float sum = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t source = source_of(&w, at % AREA(w, output), tap);
            for (int64_t i = 0; source >= 0 && i < inputs; i++)
                sum += group[i * AREA(w, input) + source] * filter[i * taps + tap];
        }
        finish(call, &attrs->epilogue, channel, at, sum);
    }
    return FV_OK;
}

static fv_status max_pool(const fv_call *call) {
    const fv_window w = fv_node_window(fv_call_node(call));
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t at = 0, count = fv_call_output_elements(call, 0); at < count; at++) {
        const float *plane = x + at / AREA(w, output) * AREA(w, input);
        y[at] = -INFINITY;
        for (int64_t tap = 0; tap < AREA(w, kernel); tap++) {
            const int64_t source = source_of(&w, at % AREA(w, output), tap);
            if (source >= 0 && (plane[source] > y[at] || isnan(plane[source]))) y[at] = plane[source];
        }
    }
    return FV_OK;
}

static fv_status global_average(const fv_call *call) {
    const fv_shape *shape = fv_input_shape(fv_call_node(call), 0);
    const int64_t size = fv_shape_product(shape, 2, shape->rank);
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t at = 0, count = fv_call_output_elements(call, 0); at < count; at++) {
        double sum = 0;
        for (int64_t i = 0; i < size; i++) sum += x[at * size + i];
        y[at] = (float)(sum / (double)size);
    }
    return FV_OK;
}

/* ---- Products ---- */

static fv_status gemm(const fv_call *call) {
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const int64_t *dims = fv_input_shape(fv_call_node(call), FV_FUSED_WEIGHTS)->dims;
    const int64_t depth = dims[attrs->transposed], columns = dims[!attrs->transposed];
    const float *a = fv_call_input(call, FV_FUSED_X), *b = fv_call_input(call, FV_FUSED_WEIGHTS);
    for (int64_t at = 0, count = fv_call_output_elements(call, 0); at < count; at++) {
        const int64_t row = at / columns, column = at % columns;
        float sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += a[row * depth + k] * b[attrs->transposed ? column * depth + k : k * columns + column];
        finish(call, &attrs->epilogue, column, at, sum);
    }
    return FV_OK;
}

#define KERNEL(...) FV_KERNEL(.backend = "fusing", .types = FV_TYPE(FV_F32), __VA_ARGS__)

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "fusing", .lowering = declare)));
    const fv_kernel *const kernels[] = {
        KERNEL(.op = "fused.Conv", .supports = supports_images, .run = conv),
        KERNEL(.op = "fused.Gemm", .run = gemm),
        KERNEL(.op = "MaxPool", .supports = supports_images, .run = max_pool),
        KERNEL(.op = "GlobalAveragePool", .run = global_average),
    };
    for (size_t i = 0; i < FV_COUNT(kernels); i++) FV_TRY(fv_register_kernel(registrar, kernels[i]));
    return FV_OK;
}
