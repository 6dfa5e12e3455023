#include "activation.h"
#include "window.h"

/* A convolution or a product of floats. A transposed one swaps the roles of input and output in its window. */
typedef struct model_layer {
    int32_t groups, inputs, outputs; /* the last two count the channels of one group */
    int32_t transposed;
    const float *weights;       /* [tap][filter][channel] */
    const float *bias, *slopes; /* for each filter, or NULL; a slope serves as the activation's alpha */
    model_activation activation;
    int32_t residual_last; /* it is added after the activation */
} model_layer;

/* `residual` may be NULL. */
void model_conv(const model_layer *layer, const model_window *window, const void *input, const void *residual,
                void *output);

/* ---- Definitions ---- */

/* The input that a tap brings to an output, or -1. */
static int32_t tapped(const model_layer *layer, const model_window_axis *axis, int32_t output, int32_t tap) {
    const int32_t shift = tap * axis->dilation - axis->pad;
    if (layer->transposed && (output - shift) % axis->stride) return -1;
    const int32_t input = layer->transposed ? (output - shift) / axis->stride : output * axis->stride + shift;
    return input < axis->input ? input : -1;
}

static void add_products(const model_layer *layer, const float *x, const float *w, float *y) {
    for (int32_t group = 0; group < layer->groups; group++, x += layer->inputs) {
        for (int32_t filter = 0; filter < layer->outputs; filter++) {
            float sum = 0;
            for (int32_t i = 0; i < layer->inputs; i++) sum += x[i] * *w++;
            *y++ += sum;
        }
    }
}

static void finish_pixel(const model_layer *layer, const float *residual, float *y) {
    model_activation activation = layer->activation;
    for (int32_t i = 0; i < layer->groups * layer->outputs; i++) {
        if (layer->slopes) activation.alpha = layer->slopes[i];
        if (residual && !layer->residual_last) y[i] += residual[i];
        y[i] = activated(&activation, y[i]);
        if (residual && layer->residual_last) y[i] += residual[i];
    }
}

void model_conv(const model_layer *layer, const model_window *window, const void *input, const void *residual,
                void *output) {
    const model_window_axis *rows = &window->rows, *columns = &window->columns;
    const int32_t filters = layer->groups * layer->outputs;
    for (int32_t pixel = 0; pixel < output_pixels(window); pixel++) {
        const int32_t line = pixel / columns->output, sample = line / rows->output;
        float *y = (float *)output + pixel * filters;
        for (int32_t i = 0; i < filters; i++) y[i] = layer->bias ? layer->bias[i] : 0;
        for (int32_t tap = 0; tap < rows->kernel * columns->kernel; tap++) {
            const int32_t row = tapped(layer, rows, line % rows->output, tap / columns->kernel);
            const int32_t column = tapped(layer, columns, pixel % columns->output, tap % columns->kernel);
            if (row < 0 || column < 0) continue;
            const int32_t source = (sample * rows->input + row) * columns->input + column;
            add_products(layer, (const float *)input + source * layer->groups * layer->inputs,
                         layer->weights + tap * filters * layer->inputs, y);
        }
        finish_pixel(layer, residual ? (const float *)residual + pixel * filters : NULL, y);
    }
}
