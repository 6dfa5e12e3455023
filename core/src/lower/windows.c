/* What the float and the 8-bit windows share, and the Concat that a convolution can do without. */
#include "passes.h"

#include <stdlib.h>

/* Kernels keep tables by tap and by phase of a transposed stride, and a few attributes can ask for any number. */
static bool has_modest_tables(const fv_window *window, bool transposed) {
    enum { MOST_TAPS = 1 << 24, MOST_PHASES = 1 << 16 };
    double phases = 1;
    for (int64_t i = 0; transposed && i < window->rank; i++) phases *= (double)window->axes[i].stride;
    return fv_window_taps(window) <= MOST_TAPS && phases <= MOST_PHASES;
}

bool lower_window(const lowering *how, const fv_node *node, window_lists *lists, fv_fused_window *fused) {
    const window_form form = window_form_of(node);
    const fv_window window = fv_node_window(node);
    const int64_t rank = window.rank;
    if (rank > how->asked.most_spatial_axes || !has_modest_tables(&window, form.transposed)) return false;
    for (int64_t i = 0; i < rank; i++) {
        const fv_window_axis *axis = &window.axes[i];
        if (axis->pad_begin > INT32_MAX || axis->pad_end > INT32_MAX) return false;
        lists->kernel_shape[i] = axis->kernel;
        lists->strides[i] = axis->stride;
        lists->dilations[i] = axis->dilation;
        lists->pads[i] = axis->pad_begin;
        lists->pads[rank + i] = fv_max(axis->pad_end, 0);
        lists->output_padding[i] = fv_max(-axis->pad_end, 0);
    }
    const bool pads_same = form.auto_pad == FV_SAME_UPPER || form.auto_pad == FV_SAME_LOWER;
    *fused = (fv_fused_window){.kernel_shape = {rank, lists->kernel_shape},
                               .strides = {rank, lists->strides},
                               .dilations = {rank, lists->dilations},
                               .pads = {2 * rank, lists->pads},
                               .output_padding = {form.transposed ? rank : 0, lists->output_padding},
                               .group = form.weights ? window.groups : 1,
                               .ceil_mode = form.ceil_mode && !pads_same,
                               .layout = how->asked.layout};
    return true;
}

fv_tensor *lower_to_layout(fv_graph *graph, fv_tensor *x, int64_t from, int64_t to) {
    return from == to ? x : fv_move_channels(graph, x, to);
}

static fv_tensor *join_sources(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *conv = fv_match_last(match), *concat = fv_match_node(match, "concat");
    const fv_fused_window *window = &((const fv_fused_window_attrs *)fv_node_attrs(conv))->window;
    const int count = fv_node_input_count(concat);
    const int64_t rank = fv_output_shape(concat, 0)->rank;
    if (count > ((const lowering *)user)->asked.most_sources || !lower_accepts(user, concat) || window->group > 1 ||
        fv_node_input(conv, FV_FUSED_MORE) || fv_tensor_consumer_count(fv_node_output(concat, 0)) > 1 ||
        absolute_axis(((const fv_concat_attrs *)fv_node_attrs(concat))->axis, rank) !=
            channel_axis(window->layout, rank))
        return NULL;
    fv_tensor **inputs = calloc((size_t)FV_FUSED_MORE + (size_t)count, sizeof(fv_tensor *));
    if (!inputs) return fv_graph_fail(graph, fv_out_of_memory());
    for (int i = 0; i < FV_FUSED_MORE; i++) inputs[i] = fv_node_input(conv, i);
    for (int i = 0; i < count; i++) inputs[i ? FV_FUSED_MORE + i - 1 : FV_FUSED_X] = fv_node_input(concat, i);
    fv_tensor *y = fv_apply_like(graph, conv, NULL, FV_FUSED_MORE + count - 1, inputs);
    free(inputs);
    return y;
}

fv_status lower_joins(fv_graph *graph, const lowering *how) {
    static const fv_rule rules[] = {{"fused.Conv(Concat#concat)", join_sources}, {NULL, NULL}};
    return fv_graph_rewrite(graph, rules, NULL, (void *)how);
}
