#include "recipes/taps.h"

#include "recipes/recipes.h"

#include <fovea/plugin.h>
#include <stdlib.h>

enum { LEAST_DILATION = 8, MOST_TAPS = 7, LEAST_BOX_BYTES = 1 << 20 };

/* The box that one output element reads. */
static double box_bytes(const fv_node *node, const fv_window *window) {
    double bytes = (double)window->input_channels * (double)fv_dtype_size(fv_input_dtype(node, 0));
    for (const fv_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++)
        bytes *= (double)fv_min((axis->kernel - 1) * axis->dilation + 1, axis->input);
    return bytes;
}

/* One row of taps on every row of the input, moved to the rows of the output that it adds to. */
static fv_tensor *apply_row(fv_graph *graph, const fv_node *node, const fv_window *window, int64_t tap) {
    const int64_t rank = window->rank, down = window->axes->pad_begin - tap * window->axes->dilation;
    int64_t pads[2 * FV_MAX_RANK] = {0}, moves[2 * FV_MAX_RANK] = {0};
    for (int64_t i = 1; i < rank; i++) {
        pads[i] = window->axes[i].pad_begin;
        pads[rank + i] = window->axes[i].pad_end;
    }
    fv_conv_attrs attrs = *(const fv_conv_attrs *)fv_node_attrs(node);
    attrs.auto_pad = FV_NOTSET;
    attrs.kernel_shape = (fv_ints){0};
    attrs.pads = (fv_ints){2 * rank, pads};
    fv_tensor *weights = fv_slice(graph, fv_node_input(node, 1), 2, tap, tap + 1, 1);
    fv_tensor *bias = down ? NULL : fv_node_input(node, 2);
    fv_tensor *y = fv_apply_like(graph, node, &attrs, FV_INPUTS(fv_node_input(node, 0), weights, bias));
    moves[2] = down;
    moves[rank + 4] = -down;
    return down ? fv_pad(graph, y, &(fv_ints){2 * (rank + 2), moves}, NULL) : y;
}

/* Each row of the output lies under one row of the taps, which adds the bias. */
static bool is_centred(const fv_window_axis *rows) {
    return rows->stride == 1 && rows->output == rows->input && rows->pad_begin % rows->dilation == 0;
}

/* Quantised weights are left alone, since their sums must stay exact. */
static fv_tensor *split(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match);
    const fv_conv_attrs *attrs = fv_node_attrs(node);
    if (!fv_output_shape(node, 0) || fv_input_dtype(node, 0) != FV_F32 || !fv_input_has_data(node, 1)) return NULL;
    const fv_window window = fv_node_window(node);
    if (attrs->layout != FV_NCHW || attrs->filter_layout != FV_OIHW || window.rank < 2 || window.axes->kernel < 2 ||
        !is_centred(window.axes) || window.axes->kernel > MOST_TAPS || window.axes->dilation < LEAST_DILATION ||
        box_bytes(node, &window) < LEAST_BOX_BYTES)
        return NULL;
    fv_tensor *sum = NULL;
    for (int64_t tap = 0; tap < window.axes->kernel; tap++) {
        if (llabs(window.axes->pad_begin - tap * window.axes->dilation) >= window.axes->input) continue;
        fv_tensor *term = apply_row(graph, node, &window, tap);
        sum = sum ? fv_add(graph, sum, term) : term;
    }
    return sum;
}

fv_status fv_split_rows_of_taps(fv_graph *graph) { return REWRITE(graph, NULL, {"Conv", split}); }
