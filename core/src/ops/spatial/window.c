#include "window.h"

/* The field of a longer kernel is its whole sweep, which is found without a look at each tap. */
enum { MOST_TAPS_FOLLOWED = 1024 };

static int64_t dilated_kernel(const fv_window_axis *axis) { return (axis->kernel - 1) * axis->dilation + 1; }

/* The stretch that the windows at `positions` sweep, padding included. */
static fv_span sweep(const fv_window_axis *axis, fv_span positions) {
    return (fv_span){scaled(positions.begin, axis->stride) - axis->pad_begin,
                     scaled(positions.end - 1, axis->stride) - axis->pad_begin + dilated_kernel(axis)};
}

/* ---- Shapes ---- */

static int64_t value_or(const fv_ints *list, int64_t index, int64_t fallback) {
    return list->count ? list->values[index] : fallback;
}

static fv_status check_length(const char *name, const fv_ints *list, int64_t needed) {
    FV_REQUIRE(!list->count || list->count == needed, "'%s' has %lld values, but the input calls for %lld", name,
               (long long)list->count, (long long)needed);
    return FV_OK;
}

static fv_status check_lists(const window_form *form, int64_t rank) {
    FV_TRY(check_length("kernel_shape", &form->kernel_shape, rank));
    FV_TRY(check_length("strides", &form->strides, rank));
    FV_TRY(check_length("dilations", &form->dilations, rank));
    FV_TRY(check_length("pads", &form->pads, 2 * rank));
    FV_TRY(check_length("output_padding", &form->output_padding, rank));
    /* Some exporters list the batch and the channels too. */
    if (form->output_shape.count != rank + 2) FV_TRY(check_length("output_shape", &form->output_shape, rank));
    FV_REQUIRE(form->weights || form->global || form->kernel_shape.count, "'kernel_shape' is required");
    for (int64_t i = 0; i < form->pads.count; i++)
        FV_REQUIRE(form->auto_pad == FV_NOTSET || !form->pads.values[i], "'pads' cannot be combined with 'auto_pad'");
    return FV_OK;
}

static fv_status count_channels(const fv_node *node, const window_form *form, int64_t *channels) {
    fv_shape x = *fv_input_shape(node, 0);
    const int64_t axis = channel_axis(form->layout, x.rank);
    *channels = x.dims[axis];
    for (int i = form->more; i && i < fv_node_input_count(node); i++) {
        const fv_shape *source = fv_input_shape(node, i);
        if (source && source->rank == x.rank) x.dims[axis] = source->dims[axis];
        FV_REQUIRE(source && fv_shape_equal(source, &x) && form->groups == 1, "input %d cannot be joined to input 0",
                   i);
        *channels += x.dims[axis];
    }
    return FV_OK;
}

static fv_status resolve_channels(const window_form *form, const fv_shape *x, const fv_shape *w, fv_window *window) {
    window->output_channels = window->groups = window->input_channels;
    if (!w) return FV_OK;
    FV_REQUIRE(w->rank == x->rank, "filters of %s do not have the rank of an input of %s", fv_shape_text(w).text,
               fv_shape_text(x).text);
    const int64_t groups = form->groups, each = w->dims[channel_axis(form->filter_layout, w->rank)];
    int64_t all = 0;
    FV_REQUIRE(groups > 0 && w->dims[0] % groups == 0 && !__builtin_mul_overflow(each, groups, &all),
               "filters of %s do not divide into %lld groups", fv_shape_text(w).text, (long long)groups);
    const int64_t needed = form->transposed ? w->dims[0] : all;
    FV_REQUIRE(window->input_channels == needed,
               "the input has %lld channels, but filters of %s in %lld groups take %lld",
               (long long)window->input_channels, fv_shape_text(w).text, (long long)groups, (long long)needed);
    window->output_channels = form->transposed ? all : w->dims[0];
    window->groups = groups;
    return FV_OK;
}

static bool pads_same(const window_form *form) {
    return form->auto_pad == FV_SAME_UPPER || form->auto_pad == FV_SAME_LOWER;
}

static int64_t leading_share(const window_form *form, int64_t padding) {
    return form->auto_pad == FV_SAME_UPPER ? padding / 2 : padding - padding / 2;
}

static fv_status resolve_forward(const window_form *form, int64_t index, fv_window_axis *axis) {
    const int64_t span = dilated_kernel(axis);
    if (pads_same(form)) {
        axis->output = fv_ceil_div(axis->input, axis->stride);
        const int64_t padding = fv_max((axis->output - 1) * axis->stride + span - axis->input, 0);
        axis->pad_begin = leading_share(form, padding);
        axis->pad_end = padding - axis->pad_begin;
        return FV_OK;
    }
    const int64_t padded = axis->input + axis->pad_begin + axis->pad_end;
    axis->output = 1 + (form->ceil_mode ? fv_ceil_div : fv_floor_div)(padded - span, axis->stride);
    FV_REQUIRE(axis->output > 0, "the kernel spans %lld on axis %lld, but the padded input is %lld long",
               (long long)span, (long long)(first_spatial_axis(form->layout) + index), (long long)padded);
    /* ceil_mode has no windows that start in the trailing pad. */
    if (form->ceil_mode) axis->output = fv_min(axis->output, fv_ceil_div(axis->input + axis->pad_begin, axis->stride));
    return FV_OK;
}

static fv_status resolve_transposed(const window_form *form, int64_t rank, int64_t index, fv_window_axis *axis) {
    const int64_t extra = value_or(&form->output_padding, index, 0), limit = fv_max(axis->stride, axis->dilation);
    FV_REQUIRE(extra < limit, "'output_padding' is %lld on axis %lld, but must be below the stride or the dilation",
               (long long)extra, (long long)index + 2);
    FV_REQUIRE(axis->input <= INT64_MAX / 2 / axis->stride, "the output is too long on axis %lld",
               (long long)index + 2);
    const int64_t full = (axis->input - 1) * axis->stride + dilated_kernel(axis);
    if (form->output_shape.count || pads_same(form)) {
        axis->output =
            value_or(&form->output_shape, form->output_shape.count - rank + index, axis->input * axis->stride);
        axis->pad_begin = leading_share(form, fv_max(full + extra - axis->output, 0));
    } else {
        axis->output = full + extra - axis->pad_begin - axis->pad_end;
    }
    FV_REQUIRE(axis->output > 0 && axis->output - full < limit,
               "the output would be %lld long on axis %lld, but the kernel and the input make %lld",
               (long long)axis->output, (long long)index + 2, (long long)full);
    axis->pad_end = full - axis->pad_begin - axis->output;
    return FV_OK;
}

static fv_status resolve_kernel(const window_form *form, const fv_shape *w, int64_t index, fv_window_axis *axis) {
    axis->kernel = w ? w->dims[first_spatial_axis(form->filter_layout) + index] : form->kernel_shape.values[index];
    FV_REQUIRE(value_or(&form->kernel_shape, index, axis->kernel) == axis->kernel,
               "'kernel_shape' does not match filters of %s", fv_shape_text(w).text);
    FV_REQUIRE(axis->kernel > 0 && axis->kernel - 1 < INT32_MAX / axis->dilation,
               "a kernel of %lld taps with dilation %lld is out of range", (long long)axis->kernel,
               (long long)axis->dilation);
    return FV_OK;
}

fv_status fv_window_resolve(const fv_node *node, fv_window *window) {
    const window_form form = window_form_of(node);
    const fv_shape *x = fv_input_shape(node, 0), *w = form.weights ? fv_input_shape(node, form.weights) : NULL;
    *window = (fv_window){0};
    FV_REQUIRE(x->rank >= 3, "an input of %s lacks a batch, channels or a spatial axis", fv_shape_text(x).text);
    const int64_t rank = window->rank = x->rank - 2;
    window->batch = x->dims[0];
    FV_TRY(count_channels(node, &form, &window->input_channels));
    FV_TRY(resolve_channels(&form, x, w, window));
    FV_TRY(check_lists(&form, rank));
    for (int64_t i = 0; i < rank; i++) {
        const int64_t input = x->dims[first_spatial_axis(form.layout) + i];
        fv_window_axis *axis = &window->axes[i];
        *axis = (fv_window_axis){.input = input,
                                 .output = 1,
                                 .kernel = input,
                                 .stride = value_or(&form.strides, i, 1),
                                 .dilation = value_or(&form.dilations, i, 1),
                                 .pad_begin = value_or(&form.pads, i, 0),
                                 .pad_end = value_or(&form.pads, rank + i, 0)};
        if (form.global) continue;
        FV_REQUIRE(input <= INT64_MAX / 2, "an input of %s is too long", fv_shape_text(x).text);
        FV_TRY(resolve_kernel(&form, w, i, axis));
        FV_TRY(form.transposed ? resolve_transposed(&form, rank, i, axis) : resolve_forward(&form, i, axis));
    }
    return FV_OK;
}

fv_window fv_node_window(const fv_node *node) {
    fv_window window;
    if (fv_window_resolve(node, &window)) window.rank = 0; /* an inferred node has passed its checks */
    return window;
}

fv_shape fv_window_output_shape(const fv_window *window, int64_t layout) {
    fv_shape shape = {window->rank + 2, {window->batch}};
    shape.dims[channel_axis(layout, shape.rank)] = window->output_channels;
    for (int64_t i = 0; i < window->rank; i++) shape.dims[first_spatial_axis(layout) + i] = window->axes[i].output;
    return shape;
}

double fv_window_taps(const fv_window *window) {
    double taps = 1;
    for (int64_t i = 0; i < window->rank; i++) taps *= (double)window->axes[i].kernel;
    return taps;
}

/* ---- Fields ---- */

/* Of the windows at `positions`, those whose tap `tap` lands in `targets`. */
static fv_span landing(const fv_window_axis *axis, int64_t tap, fv_span positions, fv_span targets) {
    const int64_t shift = axis->pad_begin - tap * axis->dilation;
    return (fv_span){fv_max(positions.begin, fv_ceil_div(targets.begin + shift, axis->stride)),
                     fv_min(positions.end, fv_ceil_div(targets.end + shift, axis->stride))};
}

/* The windows whose sweep meets `targets`. */
static fv_span meeting(const fv_window_axis *axis, fv_span targets) {
    return (fv_span){fv_ceil_div(targets.begin + axis->pad_begin - dilated_kernel(axis) + 1, axis->stride),
                     fv_ceil_div(targets.end + axis->pad_begin, axis->stride)};
}

/* Strides and dilations can step over a border, so the first tap inside need not read the first element. */
static fv_span forward_field(const fv_window_axis *axis, fv_span output) {
    const fv_span swept = sweep(axis, output);
    if (span_inside(swept, axis->input) || !span_inside(output, axis->output) || axis->kernel > MOST_TAPS_FOLLOWED)
        return swept;
    fv_span hull = {0, 0};
    for (int64_t tap = 0; tap < axis->kernel; tap++) {
        const fv_span inside = landing(axis, tap, output, (fv_span){0, axis->input});
        if (span_length(inside) <= 0) continue;
        const int64_t first = sweep(axis, inside).begin + tap * axis->dilation;
        hull = span_hull(hull, (fv_span){first, first + (span_length(inside) - 1) * axis->stride + 1});
    }
    return hull;
}

static fv_span transposed_field(const fv_window_axis *axis, fv_span output) {
    if (axis->dilation == 1 || !span_inside(output, axis->output) || axis->kernel > MOST_TAPS_FOLLOWED)
        return meeting(axis, output);
    fv_span hull = {0, 0};
    for (int64_t tap = 0; tap < axis->kernel; tap++) {
        const fv_span sources = landing(axis, tap, (fv_span){0, axis->input}, output);
        if (span_length(sources) > 0) hull = span_hull(hull, sources);
    }
    return hull;
}

void fv_window_field(const fv_node *node, const fv_region *output, fv_region *input) {
    const window_form form = window_form_of(node);
    const fv_window window = fv_node_window(node);
    input->spans[0] = output->spans[0];
    for (int64_t i = 0, axis = first_spatial_axis(form.layout); i < window.rank; i++, axis++)
        input->spans[axis] = (form.transposed ? transposed_field : forward_field)(&window.axes[i], output->spans[axis]);
}

/* ---- Tiles ---- */

/* Windows that lie wholly in padding take in neighbours until they have an input to pad. */
static fv_span cover_forward(const fv_window_axis *axis, fv_span *output, int64_t *phase) {
    const fv_span touching = meeting(axis, (fv_span){0, axis->input});
    output->begin = clamp(touching.end - 1, 0, output->begin);
    output->end = clamp(touching.begin + 1, output->end, axis->output);
    const fv_span swept = sweep(axis, *output);
    /* A pad on either side pins the tile to that border, and so decides the other. */
    *phase = swept.begin < 0 ? swept.begin : fv_max(swept.end - axis->input, 0);
    return (fv_span){fv_max(swept.begin, 0), clamp(swept.end, 1, axis->input)};
}

/* A tile that starts in the gap between two windows takes the one before, so that its leading pad is not negative. */
static fv_span cover_transposed(const fv_window_axis *axis, fv_span output, int64_t *phase) {
    const fv_span met = meeting(axis, output);
    const int64_t before = (output.begin + axis->pad_begin) / axis->stride;
    const fv_span input = {clamp(fv_min(met.begin, before), 0, axis->input - 1), fv_min(met.end, axis->input)};
    const fv_span swept = sweep(axis, input);
    *phase = (int64_t)(((uint64_t)(output.begin - swept.begin) << 32U) + (uint64_t)(swept.end - output.end));
    return input;
}

void fv_window_cover(const fv_node *node, fv_region *output, fv_region *input, int64_t phase[]) {
    const window_form form = window_form_of(node);
    const fv_window window = fv_node_window(node);
    input->spans[0] = output->spans[0];
    for (int64_t i = 0, axis = first_spatial_axis(form.layout); i < window.rank; i++, axis++)
        input->spans[axis] = form.transposed ? cover_transposed(&window.axes[i], output->spans[axis], &phase[axis])
                                             : cover_forward(&window.axes[i], &output->spans[axis], &phase[axis]);
}

tile_padding fv_window_tile_padding(const fv_crop *crop) {
    const window_form form = window_form_of(crop->node);
    const fv_window window = fv_node_window(crop->node);
    tile_padding padding = {window.rank};
    for (int64_t i = 0, axis = first_spatial_axis(form.layout); i < window.rank; i++, axis++) {
        const fv_span input = crop->boxes[0].spans[axis], output = crop->output->spans[axis];
        const fv_span swept = sweep(&window.axes[i], form.transposed ? input : output);
        const fv_span kept = form.transposed ? output : input;
        const int64_t excess = swept.end - kept.end;
        padding.pads[i] = kept.begin - swept.begin;
        /* The overhang of ceil_mode stays an overhang, which AveragePool does not count. */
        padding.pads[window.rank + i] = clamp(excess, 0, form.transposed ? INT64_MAX : window.axes[i].pad_end);
        padding.output_padding[i] = fv_max(-excess, 0);
    }
    return padding;
}
