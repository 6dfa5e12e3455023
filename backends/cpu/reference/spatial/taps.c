#include "taps.h"

row_walk reference_rows(const fv_node *node, bool transposed) {
    row_walk walk = {fv_node_window(node), transposed, .input_pixels = 1, .output_pixels = 1, .taps = 1};
    for (int64_t i = 0; i < walk.window.rank; i++) {
        const fv_window_axis *axis = &walk.window.axes[i];
        walk.width = walk.outputs[i] = axis->output;
        walk.kernel[i] = axis->kernel;
        walk.input_pixels *= axis->input;
        walk.output_pixels *= axis->output;
        walk.taps *= axis->kernel;
    }
    return walk;
}

bool reference_next_row(row_walk *walk) {
    const bool more = next_position(walk->row, walk->outputs, walk->window.rank - 1);
    walk->first_pixel = more ? walk->first_pixel + walk->width : 0;
    return more;
}

/* The row of the input that the current tap joins to the current row of the output, or -1. */
static int64_t source_row(const row_walk *walk) {
    int64_t source = 0;
    for (int64_t i = 0; i < walk->window.rank - 1; i++) {
        const fv_window_axis *axis = &walk->window.axes[i];
        const int64_t shift = walk->tap[i] * axis->dilation - axis->pad_begin;
        if (walk->transposed && (walk->row[i] - shift) % axis->stride) return -1;
        const int64_t index =
            walk->transposed ? (walk->row[i] - shift) / axis->stride : walk->row[i] * axis->stride + shift;
        if (index < 0 || index >= axis->input) return -1;
        source = source * axis->input + index;
    }
    return source;
}

static tap_run current_run(const row_walk *walk) {
    const int64_t last = walk->window.rank - 1, row = source_row(walk);
    const fv_window_axis *axis = &walk->window.axes[last];
    if (row < 0) return (tap_run){0};
    /* Window w touches element w * stride + shift: of the input, or of the output if transposed. */
    const int64_t shift = walk->tap[last] * axis->dilation - axis->pad_begin;
    const int64_t windows = walk->transposed ? axis->input : axis->output;
    const int64_t elements = walk->transposed ? axis->output : axis->input;
    const int64_t first = fv_max(fv_ceil_div(-shift, axis->stride), 0), element = first * axis->stride + shift;
    const int64_t count = fv_min(fv_ceil_div(elements - shift, axis->stride), windows) - first;
    if (walk->transposed) return (tap_run){walk->next_tap, count, row * axis->input + first, 1, element, axis->stride};
    return (tap_run){walk->next_tap, count, row * axis->input + element, axis->stride, first, 1};
}

bool reference_next_run(row_walk *walk, tap_run *run) {
    while (walk->next_tap < walk->taps) {
        *run = current_run(walk);
        walk->next_tap++;
        next_position(walk->tap, walk->kernel, walk->window.rank);
        if (run->count > 0) return true;
    }
    walk->next_tap = 0;
    return false;
}

fv_status reference_reserve_row(fv_call *call) {
    const fv_window window = fv_node_window(fv_call_node(call));
    int64_t taps = 1;
    for (int64_t i = 0; i < window.rank; i++)
        FV_REQUIRE(!__builtin_mul_overflow(taps, window.axes[i].kernel, &taps), "the kernel has too many taps");
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(FV_SHAPE(2, window.axes[window.rank - 1].output), FV_I64, &bytes));
    fv_call_reserve_scratch(call, bytes);
    return FV_OK;
}
