/* Gives layers, before they are lowered, the forms that cost a GPU least. */
#include "internal.h"

#include <fovea/edit.h>
#include <fovea/ops/math.h>
#include <fovea/ops/shape.h>
#include <fovea/ops/spatial.h>

enum { LARGEST_FACTOR = 8 };

/* How many times a Resize repeats each element along that axis, or 0 if it does something else. Positions map along a
 * line, so the two ends tell. */
static int64_t repeats_along(const fv_node *resize, int64_t index) {
    const fv_resize_axis axis = fv_node_resize_axis(resize, index);
    if (axis.unchanged) return 1;
    const int64_t factor = axis.input ? axis.output / axis.input : 0;
    if (axis.attrs->mode != FV_NEAREST || factor > LARGEST_FACTOR || factor * axis.input != axis.output) return 0;
    for (int64_t i = 0; i < fv_min(2 * factor, axis.output); i++)
        for (int end = 0; end < 2; end++) {
            const int64_t position = end ? axis.output - 1 - i : i;
            int64_t source = 0;
            double weight = 0;
            if (!fv_resize_taps(&axis, position, &source, &weight) || source != position / factor) return 0;
        }
    return factor;
}

/* Reverses the filters along an axis, and adds them to themselves at each of `count` shifts. */
static fv_tensor *smear(fv_graph *graph, fv_tensor *filters, int64_t rank, int64_t axis, int64_t count) {
    fv_tensor *reversed = fv_slice(graph, filters, axis, -1, INT64_MIN, -1), *sum = NULL;
    for (int64_t shift = 0; shift < count; shift++) {
        int64_t pads[2 * FV_MAX_RANK] = {0};
        pads[axis] = shift;
        pads[rank + axis] = count - 1 - shift;
        fv_tensor *shifted = fv_pad(graph, reversed, &(fv_ints){2 * rank, pads}, NULL);
        sum = shift ? fv_add(graph, sum, shifted) : shifted;
    }
    return sum;
}

/* Taps that read copies of one pixel are added beforehand: a 3x3 after doubling needs four taps of its nine. */
static fv_tensor *fold_repeats(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *conv = fv_match_last(match), *resize = fv_match_node(match, "resize");
    const fv_conv_attrs *given = fv_node_attrs(conv);
    fv_tensor *filters = fv_node_input(conv, 1);
    if (!fv_output_shape(conv, 0) || !fv_output_shape(resize, 0) || fv_tensor_dtype(filters) != FV_F32) return NULL;
    if (!fv_tensor_is_constant(filters) || given->group != 1 || given->layout != FV_NCHW || given->filter_layout)
        return NULL;
    if (repeats_along(resize, 0) != 1 || repeats_along(resize, 1) != 1) return NULL;
    const fv_window window = fv_node_window(conv);
    int64_t strides[FV_MAX_RANK], pads[2 * FV_MAX_RANK], order[FV_MAX_RANK] = {1, 0};
    for (int64_t i = 0; i < window.rank; i++) {
        const fv_window_axis *axis = &window.axes[i];
        strides[i] = repeats_along(resize, 2 + i);
        pads[i] = axis->kernel - 1 - axis->pad_begin;
        pads[window.rank + i] = axis->kernel - 1 - axis->pad_end;
        order[2 + i] = 2 + i;
        if (!strides[i] || axis->stride != 1 || axis->dilation != 1 || pads[i] < 0 || pads[window.rank + i] < 0)
            return NULL;
    }
    filters = fv_transpose(graph, filters, &(fv_ints){2 + window.rank, order});
    for (int64_t i = 0; i < window.rank; i++) filters = smear(graph, filters, 2 + window.rank, 2 + i, strides[i]);
    return fv_conv_transpose_with(
        graph, fv_node_input(resize, 0), filters, fv_node_input(conv, 2),
        FV_ATTRS(conv_transpose, .strides = {window.rank, strides}, .pads = {2 * window.rank, pads}));
}

fv_status gpu_simplify_layers(fv_graph *graph) {
    static const fv_rule rules[] = {
        {"Conv(Resize#resize)", fold_repeats},
        {NULL, NULL},
    };
    return fv_graph_rewrite(graph, rules, NULL, NULL);
}
