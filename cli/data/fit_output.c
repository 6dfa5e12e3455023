#include "fit.h"
#include "text/text.h"

static fv_dtype choose_type(const file_format *format, const output_facts *facts) {
    if (format->is_image && facts->classes && facts->classes <= UINT16_MAX + 1)
        return facts->classes <= UINT8_MAX + 1 ? FV_U8 : FV_U16;
    if (format->types & FV_TYPE(facts->dtype)) return facts->dtype;
    return is_real(facts->dtype) && (format->types & FV_TYPE(FV_F32)) ? FV_F32 : FV_U8;
}

/* The input's layout holds, unless only the other one gives a picture. */
static int find_channel_axis(const output_facts *facts, const arguments *args) {
    const fv_shape *shape = &facts->shape;
    if (facts->classes || shape->rank < 3) return NO_AXIS;
    const int usual = channel_axis_of(shape->rank, facts->channels_last);
    const int other = channel_axis_of(shape->rank, !facts->channels_last);
    return !args->options.layout && shape->dims[usual] > 4 && shape->dims[other] <= 4 ? other : usual;
}

static fv_status fit_image_axes(view *seen, const output_facts *facts, const arguments *args) {
    const file_format *format = seen->file.format;
    const fv_text shape = shape_text(&facts->shape);
    fv_shape *stored = &seen->file.shape;
    *stored = image_shape(1, 1, 1, 1);
    seen->channel_axis = find_channel_axis(facts, args);
    match_image_axes(seen);
    for (int axis = 0; axis < facts->shape.rank; axis++)
        if (seen->file_axis[axis] != NO_AXIS) stored->dims[seen->file_axis[axis]] = facts->shape.dims[axis];

    const int64_t count = fv_shape_count(&facts->shape);
    FV_REQUIRE(facts->shape.rank >= 2 && count && count == fv_shape_count(stored),
               "a tensor of shape %s is not an image; use .npy", shape.text);
    FV_REQUIRE(stored->dims[IMAGE_SAMPLE] <= format->most_channels,
               "%s has %" PRId64 " channels, and the format holds %" PRId64 "; use --argmax, .tif or .npy", shape.text,
               stored->dims[IMAGE_SAMPLE], format->most_channels);
    FV_REQUIRE(stored->dims[IMAGE_PAGE] <= format->most_pages,
               "%s has %" PRId64 " pages, and the format holds %" PRId64 "; use .tif or .npy", shape.text,
               stored->dims[IMAGE_PAGE], format->most_pages);
    FV_REQUIRE(fv_max(stored->dims[IMAGE_ROW], stored->dims[IMAGE_COLUMN]) <= format->longest_side,
               "%s is too large for the format; use .npy", shape.text);
    return FV_OK;
}

static void fit_array_axes(view *seen, const output_facts *facts) {
    seen->file.shape = facts->shape;
    seen->channel_axis = seen->file_channel_axis = NO_AXIS;
    for (int axis = 0; axis < facts->shape.rank; axis++) seen->file_axis[axis] = axis;
}

/* Unasked, only reals and truth values that go into an image of 8 or 16 bits are scaled. */
static value_range range_for(const view *seen, const arguments *args) {
    if (args->output_range.kind != RANGE_DEFAULT) return args->output_range;
    const bool to_pixels = seen->file.format->is_image && is_pixel_type(seen->file.dtype);
    if (!to_pixels || !(is_real(seen->dtype) || seen->dtype == FV_BOOL)) return (value_range){.kind = RANGE_RAW};
    return is_real(seen->dtype) && args->range.kind != RANGE_DEFAULT ? args->range : (value_range){RANGE_GIVEN, 0, 1};
}

static void mix_channels(view *seen, value_range range, bool bgr) {
    const int64_t channels = seen->channel_axis == NO_AXIS ? 1 : seen->shape.dims[seen->channel_axis];
    const double factor = range.kind == RANGE_GIVEN ? white_of(seen->file.dtype) / (range.high - range.low) : 1;
    const double offset = range.kind == RANGE_GIVEN ? -range.low * factor : 0;
    seen->mixes = allocate((size_t)channels, sizeof *seen->mixes);
    for (int64_t channel = 0; channel < channels; channel++)
        seen->mixes[channel] =
            (channel_mix){1, {bgr ? swap_red_and_blue(channel, channels) : channel}, {factor}, offset};
}

fv_status fit_output(view *seen, const output_facts *facts, const arguments *args) {
    data_file *file = &seen->file;
    seen->writes = true;
    seen->dtype = facts->dtype;
    seen->shape = facts->shape;
    file->dtype = args->output_type ? args->output_type : choose_type(file->format, facts);
    FV_REQUIRE(file->format->types & FV_TYPE(file->dtype), "the format cannot hold %s", fv_dtype_name(file->dtype));
    FV_REQUIRE(is_real(file->dtype) || (double)facts->classes - 1 <= white_of(file->dtype),
               "%" PRId64 " classes do not fit %s", facts->classes, fv_dtype_name(file->dtype));
    if (file->format->is_image)
        FV_TRY(fit_image_axes(seen, facts, args));
    else
        fit_array_axes(seen, facts);

    const value_range range = range_for(seen, args);
    const bool as_computed = !file->format->is_image && file->dtype == seen->dtype && range.kind == RANGE_RAW;
    if (!as_computed) mix_channels(seen, range, args->bgr);
    size_t bytes;
    return fv_shape_bytes(&file->shape, file->dtype, &bytes);
}
