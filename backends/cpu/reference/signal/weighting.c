/* The windows, and the mel filters. */
#include "../shape/elements.h"

#include <fovea/ops/signal.h>
#include <math.h>

/* a - b cos(t) + c cos(2t) over one turn. A symmetric window of one point is its peak. */
static fv_status window(const fv_call *call, double a, double b, double c) {
    const fv_node *node = fv_call_node(call);
    const int64_t count = fv_call_output_elements(call, 0);
    const int64_t period = count - !((const fv_weighting_attrs *)fv_node_attrs(node))->periodic;
    for (int64_t i = 0; i < count; i++) {
        const double t = period ? 2 * M_PI * (double)i / (double)period : M_PI;
        write_real(fv_call_output(call, 0), fv_output_dtype(node, 0), i, a - b * cos(t) + c * cos(2 * t));
    }
    return FV_OK;
}

static fv_status blackman(const fv_call *call) { return window(call, 0.42, 0.5, 0.08); }
static fv_status hamming(const fv_call *call) { return window(call, 25.0 / 46, 21.0 / 46, 0); }
static fv_status hann(const fv_call *call) { return window(call, 0.5, 0.5, 0); }

enum { BANDS, DFT_LENGTH, RATE, LOWER_EDGE, UPPER_EDGE };

static double number(const fv_node *node, int port) {
    return read_real(fv_input_data(node, port), fv_input_dtype(node, port), 0);
}
static double to_mel(double hertz) { return 2595 * log10(1 + hertz / 700); }

/* The bin in which band `index` starts, the one before peaks, and the one before that ends. */
static double edge(const fv_node *node, int64_t index) {
    const double lower = to_mel(number(node, LOWER_EDGE));
    const double step = (to_mel(number(node, UPPER_EDGE)) - lower) / (number(node, BANDS) + 2);
    const double hertz = 700 * (pow(10, (lower + (double)index * step) / 2595) - 1);
    return floor((number(node, DFT_LENGTH) + 1) * hertz / number(node, RATE));
}

static fv_status mel(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int64_t bins = fv_output_shape(node, 0)->dims[0], bands = fv_output_shape(node, 0)->dims[1];
    for (int64_t band = 0; band < bands; band++) {
        const double start = edge(node, band), peak = edge(node, band + 1), end = edge(node, band + 2);
        for (int64_t bin = 0; bin < bins; bin++) {
            const double distance = (double)bin - peak, width = distance < 0 ? peak - start : end - peak;
            const double weight = distance == 0 ? 1 : fabs(distance) < width ? 1 - fabs(distance) / width : 0;
            write_real(fv_call_output(call, 0), fv_output_dtype(node, 0), bin * bands + band, weight);
        }
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(weighting,
    {.op = "BlackmanWindow", .run = blackman},
    {.op = "HammingWindow", .run = hamming},
    {.op = "HannWindow", .run = hann},
    {.op = "MelWeightMatrix", .run = mel});
/* clang-format on */
