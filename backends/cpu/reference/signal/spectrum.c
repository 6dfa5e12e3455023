/* DFT and STFT. */
#include "../shape/elements.h"
#include "fft.h"

#include <fovea/ops/signal.h>

/* A tensor of real or complex numbers. */
typedef struct numbers {
    void *data;
    fv_dtype dtype;
    int64_t parts;
} numbers;

static phasor load(const numbers *x, int64_t index) {
    return (phasor){read_real(x->data, x->dtype, index * x->parts),
                    x->parts == 2 ? read_real(x->data, x->dtype, 2 * index + 1) : 0};
}

static void store(const numbers *y, int64_t index, phasor value) {
    write_real(y->data, y->dtype, index * y->parts, value.re);
    if (y->parts == 2) write_real(y->data, y->dtype, 2 * index + 1, value.im);
}

static int64_t integer_or(const fv_node *node, int port, int64_t otherwise) {
    return fv_node_input(node, port) ? fv_load_integer(fv_input_data(node, port), fv_input_dtype(node, port), 0)
                                     : otherwise;
}

/* ---- DFT ---- */

static int64_t dft_axis(const fv_node *node) { return input_axis(node, integer_or(node, 2, -2)); }

static int64_t dft_length(const fv_node *node) {
    const bool inverse = ((const fv_dft_attrs *)fv_node_attrs(node))->inverse;
    return integer_or(node, 1, (inverse ? fv_output_shape(node, 0) : fv_input_shape(node, 0))->dims[dft_axis(node)]);
}

static fv_status prepare_dft(fv_call *call) {
    fv_call_reserve_scratch(call, reference_fourier_bytes(dft_length(fv_call_node(call))));
    return FV_OK;
}

/* The inverse is the forward transform between conjugates, over the length. */
static fv_status dft(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_dft_attrs *attrs = fv_node_attrs(node);
    const fv_shape *from = fv_input_shape(node, 0), *to = fv_output_shape(node, 0);
    const numbers x = {(void *)fv_call_input(call, 0), fv_input_dtype(node, 0), from->dims[from->rank - 1]};
    const numbers y = {fv_call_output(call, 0), x.dtype, to->dims[to->rank - 1]};
    const int64_t axis = dft_axis(node), length = dft_length(node),
                  inner = fv_shape_product(to, axis + 1, to->rank - 1);
    const double sign = attrs->inverse ? -1 : 1, scale = attrs->inverse ? 1 / (double)length : 1;
    const fourier plan = reference_fourier_create(length, fv_call_scratch(call));
    for (int64_t line = 0, lines = fv_shape_product(to, 0, axis) * inner; line < lines; line++) {
        const int64_t outer = line / inner, offset = line % inner;
        for (int64_t k = 0; k < length; k++) {
            const bool mirrored = attrs->inverse && attrs->onesided && k > length / 2;
            const int64_t at = mirrored ? length - k : k;
            plan.line[k] =
                at < from->dims[axis] ? load(&x, (outer * from->dims[axis] + at) * inner + offset) : (phasor){0};
            plan.line[k].im *= mirrored ? -sign : sign;
        }
        reference_fourier_run(&plan);
        for (int64_t k = 0; k < to->dims[axis]; k++)
            store(&y, (outer * to->dims[axis] + k) * inner + offset,
                  (phasor){scale * plan.line[k].re, sign * scale * plan.line[k].im});
    }
    return FV_OK;
}

/* ---- STFT ---- */

enum { SIGNAL, STEP, WINDOW, FRAME_LENGTH };

static int64_t frame_length(const fv_node *node) {
    const fv_shape *window = fv_input_shape(node, WINDOW);
    return window ? window->dims[0] : integer_or(node, FRAME_LENGTH, fv_input_shape(node, SIGNAL)->dims[1]);
}

static fv_status prepare_stft(fv_call *call) {
    fv_call_reserve_scratch(call, reference_fourier_bytes(frame_length(fv_call_node(call))));
    return FV_OK;
}

static fv_status stft(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *from = fv_input_shape(node, SIGNAL), *to = fv_output_shape(node, 0);
    const numbers x = {(void *)fv_call_input(call, SIGNAL), fv_input_dtype(node, SIGNAL), stride_of(from, 1)};
    const numbers y = {fv_call_output(call, 0), x.dtype, 2};
    const void *window = fv_node_input(node, WINDOW) ? fv_call_input(call, WINDOW) : NULL;
    const int64_t frames = to->dims[1], bins = to->dims[2], step = integer_or(node, STEP, 1);
    const fourier plan = reference_fourier_create(frame_length(node), fv_call_scratch(call));
    for (int64_t frame = 0; frame < to->dims[0] * frames; frame++) {
        const int64_t first = frame / frames * from->dims[1] + frame % frames * step;
        for (int64_t k = 0; k < plan.length; k++) {
            const phasor sample = load(&x, first + k);
            const double weight = window ? read_real(window, x.dtype, k) : 1;
            plan.line[k] = (phasor){weight * sample.re, weight * sample.im};
        }
        reference_fourier_run(&plan);
        for (int64_t k = 0; k < bins; k++) store(&y, frame * bins + k, plan.line[k]);
    }
    return FV_OK;
}

KERNELS(spectrum, {.op = "DFT", .prepare = prepare_dft, .run = dft},
        {.op = "STFT", .prepare = prepare_stft, .run = stft});
