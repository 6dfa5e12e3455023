#include "fit.h"

bool has_channels_last(const fv_shape *shape, const arguments *args) {
    if (args->options.layout) return args->options.layout == FV_CHANNELS_LAST;
    return shape && fv_has_channels_last(shape);
}

int channel_axis_of(int64_t rank, bool channels_last) {
    if (rank < 3) return NO_AXIS;
    return channels_last ? (int)rank - 1 : rank > 3;
}

void match_image_axes(view *seen) {
    seen->file_channel_axis = seen->file.shape.dims[IMAGE_PLANE] > 1 ? IMAGE_PLANE : IMAGE_SAMPLE;
    for (int axis = (int)seen->shape.rank - 1, next = IMAGE_COLUMN; axis >= 0; axis--) {
        if (axis == seen->channel_axis)
            seen->file_axis[axis] = seen->file_channel_axis;
        else
            seen->file_axis[axis] = next >= IMAGE_PAGE ? next-- : NO_AXIS;
    }
}

int64_t swap_red_and_blue(int64_t channel, int64_t channels) {
    return channels >= 3 && channel < 3 ? 2 - channel : channel;
}
