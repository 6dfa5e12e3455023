/* The options of the sliding window. */
#include "options/options.h"

fv_span fv_spatial_axes(const fv_shape *shape, fv_layout layout) {
    if (shape->rank < 3) return (fv_span){shape->rank == 2 && shape->dims[0] == 1, shape->rank};
    const bool last = layout ? layout == FV_CHANNELS_LAST : fv_has_channels_last(shape);
    /* Three axes are a batch of signals, unless they look like one colour image. */
    const bool has_batch = shape->rank > 3 || (last ? shape->dims[0] == 1 : shape->dims[0] != 3);
    return (fv_span){has_batch + !last, shape->rank - last};
}

fv_shape fv_window_for(const fv_shape *declared, const fv_shape *given, fv_layout layout) {
    const fv_span axes = fv_spatial_axes(declared, layout);
    fv_shape window = {0};
    bool fits = declared->rank == given->rank, larger = false;
    for (int64_t axis = axes.begin > 0; fits && axis < declared->rank; axis++) {
        const int64_t extent = declared->dims[axis];
        const bool spatial = axis >= axes.begin && axis < axes.end;
        fits = extent == FV_DYNAMIC ? !spatial : spatial || extent == given->dims[axis];
        larger |= spatial && given->dims[axis] > extent;
        if (spatial) window.dims[window.rank++] = extent;
    }
    return fits && larger ? window : (fv_shape){0};
}

fv_status fv_check_window(const fv_options *options) {
    const fv_shape *window = &options->window;
    FV_REQUIRE(window->rank >= 0 && window->rank <= FV_MAX_RANK, "a window has 0 to %d axes", FV_MAX_RANK);
    for (int64_t axis = 0; axis < window->rank; axis++)
        FV_REQUIRE(window->dims[axis] > 0, "window %s has an extent below 1", fv_shape_text(window).text);
    FV_REQUIRE(options->overlap >= 0 && options->overlap < 1, "the overlap, %g, must be at least 0 and below 1",
               options->overlap);
    FV_REQUIRE((unsigned)options->blend <= FV_BLEND_GAUSSIAN, "the blend is not gaussian or constant");
    FV_REQUIRE((unsigned)options->layout <= FV_CHANNELS_LAST, "the layout is not nchw or nhwc");
    FV_REQUIRE(window->rank || (options->overlap == 0 && !options->blend), "an overlap or a blend needs a window");
    return FV_OK;
}
