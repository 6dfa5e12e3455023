#include "fit.h"
#include "text/text.h"

static int64_t channels_of(const fv_shape *shape, int axis) { return axis == NO_AXIS ? 1 : shape->dims[axis]; }

static void take_file_extents(view *seen) {
    for (int axis = 0; axis < seen->shape.rank; axis++) seen->shape.dims[axis] = view_file_extent(seen, axis);
}

/* Turns the image upright. */
static void orient(view *seen) {
    static const struct {
        bool transposed, flips_rows, flips_columns;
    } turns[9] = {[2] = {0, 0, 1}, {0, 1, 1}, {0, 1, 0}, {1, 0, 0}, {1, 1, 0}, {1, 1, 1}, {1, 0, 1}};
    const int turn = seen->file.orientation >= 2 && seen->file.orientation <= 8 ? seen->file.orientation : 0;
    for (int axis = 0; axis < seen->shape.rank; axis++) {
        int *in_file = &seen->file_axis[axis];
        if (*in_file != IMAGE_ROW && *in_file != IMAGE_COLUMN) continue;
        if (turns[turn].transposed) *in_file = IMAGE_ROW + IMAGE_COLUMN - *in_file;
        seen->flipped[axis] = *in_file == IMAGE_ROW ? turns[turn].flips_rows : turns[turn].flips_columns;
    }
}

static fv_status fit_image_axes(view *seen, const fv_shape *declared, bool channels_last) {
    const int64_t pages = seen->file.shape.dims[IMAGE_PAGE];
    const int64_t rank = declared ? declared->rank : pages > 1 ? 5 : 4;
    FV_REQUIRE(rank >= 2 + (pages > 1), "an image of %" PRId64 " page%s does not fit the shape %s", pages,
               pages > 1 ? "s" : "", shape_text(declared).text);
    seen->shape.rank = rank;
    seen->channel_axis = rank == 3 && pages > 1 ? NO_AXIS : channel_axis_of(rank, channels_last);
    match_image_axes(seen);
    orient(seen);
    take_file_extents(seen);
    if (declared && seen->channel_axis != NO_AXIS && declared->dims[seen->channel_axis] > 0)
        seen->shape.dims[seen->channel_axis] = declared->dims[seen->channel_axis];
    return FV_OK;
}

/* Whether an array that lacks only the batch axis has the channels at its other end. */
static bool is_interleaved(const fv_shape *stored, const fv_shape *declared) {
    return declared->rank >= 4 && stored->rank == declared->rank - 1 && stored->dims[0] != declared->dims[1] &&
           stored->dims[stored->rank - 1] == declared->dims[1];
}

/* An array may lack leading axes that can be 1. */
static fv_status fit_array_axes(view *seen, const fv_shape *declared) {
    const fv_shape *stored = &seen->file.shape;
    const int missing = declared && declared->rank > stored->rank ? (int)(declared->rank - stored->rank) : 0;
    for (int axis = 0; axis < missing; axis++)
        FV_REQUIRE(declared->dims[axis] == 1 || declared->dims[axis] == FV_DYNAMIC,
                   "its shape is %s, but the model takes %s", shape_text(stored).text, shape_text(declared).text);
    seen->shape.rank = stored->rank + missing;
    for (int axis = 0; axis < seen->shape.rank; axis++)
        seen->file_axis[axis] = axis < missing ? NO_AXIS : axis - missing;
    if (missing && is_interleaved(stored, declared))
        for (int axis = 1; axis < seen->shape.rank; axis++)
            seen->file_axis[axis] = axis > 1 ? axis - 2 : (int)stored->rank - 1;
    take_file_extents(seen);
    if (missing) notice("%s: taking %s as %s", seen->file.path, shape_text(stored).text, shape_text(&seen->shape).text);
    return FV_OK;
}

/* One multiple serves every spatial axis; several are for the last ones. */
static fv_status pad(const view *seen, const fv_shape *multiples, int channel_axis, fv_shape *padded) {
    *padded = seen->shape;
    int64_t left = multiples->rank;
    for (int axis = (int)seen->shape.rank - 1; left && axis >= (seen->shape.rank >= 3); axis--) {
        if (axis == channel_axis) continue;
        const int64_t multiple = multiples->dims[multiples->rank > 1 ? --left : 0];
        int64_t *extent = &padded->dims[axis];
        FV_REQUIRE(!__builtin_mul_overflow(fv_ceil_div(*extent, multiple), multiple, extent), "--pad is too large");
    }
    FV_REQUIRE(multiples->rank <= 1 || !left, "--pad has more extents than %s has spatial axes",
               shape_text(&seen->shape).text);
    size_t bytes;
    return fv_shape_bytes(padded, seen->dtype, &bytes);
}

/* Grey, grey and alpha, RGB and RGBA convert into each other. */
static channel_mix mix_colours(int64_t channel, int64_t wanted, int64_t stored, double white) {
    const bool is_alpha = wanted % 2 == 0 && channel == wanted - 1;
    if (is_alpha) return stored % 2 == 0 ? (channel_mix){1, {stored - 1}, {1}, 0} : (channel_mix){.offset = white};
    if (stored <= 2) return (channel_mix){1, {0}, {1}, 0};
    if (wanted <= 2) return (channel_mix){3, {0, 1, 2}, {0.299, 0.587, 0.114}, 0}; /* luma, by BT.601 */
    return (channel_mix){1, {channel}, {1}, 0};
}

/* Only images of 8 and 16 bits are scaled unasked. */
static value_range range_for(const view *seen, const arguments *args) {
    if (args->range.kind != RANGE_DEFAULT) return args->range;
    const bool scales = seen->file.format->is_image && is_pixel_type(seen->file.dtype) &&
                        (is_real(seen->dtype) || is_pixel_type(seen->dtype) || seen->dtype == FV_BOOL);
    return (value_range){scales ? RANGE_GIVEN : RANGE_RAW, 0, white_of(seen->dtype)};
}

static double number_for(const number_list *list, int64_t channel, double otherwise) {
    return list->count ? list->values[list->count > 1 ? channel : 0] : otherwise;
}

static void scale(channel_mix *mix, double factor, double offset) {
    for (int term = 0; term < mix->terms; term++) mix->weights[term] *= factor;
    mix->offset = mix->offset * factor + offset;
}

static fv_status mix_channels(view *seen, const arguments *args) {
    const int64_t wanted = channels_of(&seen->shape, seen->channel_axis);
    const int64_t stored = channels_of(&seen->file.shape, seen->file_channel_axis);
    FV_REQUIRE(wanted == stored || (wanted <= 4 && stored <= 4),
               "it has %" PRId64 " channels, but the model takes %" PRId64, stored, wanted);
    FV_REQUIRE(args->mean.count <= 1 || args->mean.count == wanted, "--mean needs 1 or %" PRId64 " numbers", wanted);
    FV_REQUIRE(args->deviation.count <= 1 || args->deviation.count == wanted,
               "--deviation needs 1 or %" PRId64 " numbers", wanted);
    if (stored % 2 == 0 && wanted % 2 == 1) notice("%s: ignoring the alpha channel", seen->file.path);
    if (stored > 2 && wanted <= 2) notice("%s: converting colour to grey", seen->file.path);

    const value_range range = range_for(seen, args);
    const double white = white_of(seen->file.dtype);
    seen->mixes = allocate((size_t)wanted, sizeof *seen->mixes);
    for (int64_t channel = 0; channel < wanted; channel++) {
        channel_mix *mix = &seen->mixes[channel];
        const int64_t colour = args->bgr ? swap_red_and_blue(channel, wanted) : channel;
        *mix = wanted == stored ? (channel_mix){1, {colour}, {1}, 0} : mix_colours(colour, wanted, stored, white);
        if (range.kind == RANGE_GIVEN) scale(mix, (range.high - range.low) / white, range.low);
        const double deviation = number_for(&args->deviation, channel, 1);
        scale(mix, 1 / deviation, -number_for(&args->mean, channel, 0) / deviation);
    }
    return FV_OK;
}

static fv_status fit_array(view *seen, const fv_shape *declared, const arguments *args, fv_shape *padded) {
    static const arguments plain;
    FV_TRY(fit_array_axes(seen, declared));
    const int channel_axis = channel_axis_of(seen->shape.rank, has_channels_last(declared, args));
    /* Side inputs, such as a list of sizes or a noise level, are not pictures. */
    if (seen->shape.rank < 3 && args->inputs.count > 1) args = &plain;
    FV_TRY(pad(seen, &args->pad, channel_axis, padded));

    if (seen->dtype != seen->file.dtype)
        notice("%s: converting %s to %s", seen->file.path, fv_dtype_name(seen->file.dtype), fv_dtype_name(seen->dtype));
    const bool by_channel = args->bgr || args->mean.count > 1 || args->deviation.count > 1;
    seen->channel_axis = by_channel ? channel_axis : NO_AXIS;
    seen->file_channel_axis = seen->channel_axis == NO_AXIS ? NO_AXIS : seen->file_axis[channel_axis];
    const bool as_stored = seen->dtype == seen->file.dtype && fv_shape_equal(&seen->shape, &seen->file.shape) &&
                           !args->bgr && !args->mean.count && !args->deviation.count && args->range.kind != RANGE_GIVEN;
    return as_stored ? FV_OK : mix_channels(seen, args);
}

fv_status fit_input(view *seen, const fv_tensor *input, const arguments *args, fv_shape *padded) {
    const fv_shape *declared = fv_tensor_declared_shape(input);
    seen->dtype = fv_tensor_declared_dtype(input) ? fv_tensor_declared_dtype(input) : seen->file.dtype;
    FV_REQUIRE(is_real(seen->dtype) || !is_real(seen->file.dtype), "it holds %s, but the model takes %s",
               fv_dtype_name(seen->file.dtype), fv_dtype_name(seen->dtype));
    if (!seen->file.format->is_image) return fit_array(seen, declared, args, padded);
    FV_TRY(fit_image_axes(seen, declared, has_channels_last(declared, args)));
    FV_TRY(pad(seen, &args->pad, seen->channel_axis, padded));
    return mix_channels(seen, args);
}
