/* Means of bytes, as exact sums. The order of the terms then makes no difference, so every backend, every schedule and
 * an exported program give the same bytes. */
#include "encodings.h"
#include "ops/math/common.h"

/* Whether each window has all its taps, counting the pads where those count. */
static bool has_one_divisor(const fv_node *pool, const fv_window *window) {
    const bool counts_pads = ((const fv_pool_attrs *)fv_node_attrs(pool))->count_include_pad;
    for (const fv_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        const int64_t end = (axis->output - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
        if (end > axis->input + axis->pad_begin + (counts_pads ? axis->pad_end : 0)) return false;
        if (axis->pad_begin && !counts_pads) return false;
    }
    return true;
}

/* A bit for each axis of which the node takes all into each mean; 0 if its windows move. */
static uint32_t whole_axes(const fv_node *node) {
    if (!fv_node_has(node, FV_OP_WINDOW)) return fv_node_reduced_axes(node);
    const fv_window window = fv_node_window(node);
    for (const fv_window_axis *axis = window.axes; axis < window.axes + window.rank; axis++)
        if (axis->kernel != axis->input || axis->output != 1 || axis->pad_begin || axis->pad_end) return 0;
    return ((1U << window.rank) - 1) << first_spatial_axis(window_form_of(node).layout);
}

/* Small integers add up exactly in float32, in which sums can be merged from parts. */
fv_tensor *lower_whole_mean(fv_graph *graph, const fv_match *match, void *user) {
    const lowering *how = user;
    const fv_node *mean = fv_match_last(match), *source = fv_match_node(match, "x");
    const fv_shape *x = fv_input_shape(mean, 0), *y = fv_output_shape(mean, 0);
    const uint32_t axes = whole_axes(mean);
    if (!lower_fuses(how, FV_FUSE_INTEGER_MOVES) || how->asked.precision == FV_FP16 || !axes || !fv_shape_count(x))
        return NULL;
    if (graph->admits) return NULL; /* the divisor depends on the size */
    const int64_t terms = fv_shape_count(x) / fv_shape_count(y);
    fv_tensor *one = fv_constant_scalar(graph, FV_F32, 1), *zero = fv_node_input(source, ZERO);
    if (zero) one = fv_reshaped(graph, one, fv_tensor_shape(zero));
    fv_tensor *integers = fv_apply_like(graph, source, NULL, FV_INPUTS(fv_node_input(source, VALUES), one, zero));
    fv_tensor *sum = fv_reduce_over(graph, "ReduceSum", integers, axes, y->rank == x->rank);
    return fv_with_scalar(graph, "Mul", sum, scale_at(source, 0) / (double)terms);
}

fv_tensor *lower_mean_filters(fv_graph *graph, const fv_node *pool, float *scale) {
    const fv_window window = fv_node_window(pool);
    fv_shape shape = {window.rank + 2, {window.input_channels, 1}};
    if (!has_one_divisor(pool, &window) || fv_window_taps(&window) > INT16_MAX) return NULL;
    for (int64_t i = 0; i < window.rank; i++) shape.dims[2 + i] = window.axes[i].kernel;
    *scale = (float)(1 / fv_window_taps(&window));
    return fv_expand(graph, fv_constant_scalar(graph, FV_I8, 1), &shape);
}
