/* What an output's file says: its type, its axes, and all that it inherits from an input. */
#include "builtin.h"
#include "exif.h"
#include "lines.h"
#include "writer.h"

#include <float.h>

static const fv_description *inherited(const writer *output) {
    return output->is_placed && output->origin->is_named ? &output->origin->upright : NULL;
}

static int64_t channel_count(const writer *output) { return extent_on(&output->shape, output->channel_axis); }
static bool has_flag(const writer *output, uint64_t flag) { return output->format->flags & flag; }
static bool holds(const writer *output, fv_dtype dtype) { return output->format->types >> dtype & 1; }

/* ---- Content and type ---- */

static fv_content choose_content(const writer *output) {
    const fv_description *origin = inherited(output);
    const int64_t channels = channel_count(output);
    if (!output->is_bare && !strchr(output->format->axes, 'X')) return FV_SOUND;
    if (output->classes || output->dtype == FV_I64 || output->dtype == FV_I32) return FV_LABELS;
    if (has_flag(output, FV_FORMAT_PHOTOS)) return FV_PICTURE;
    if (origin && origin->content != FV_PICTURE) return origin->content == FV_SOUND ? FV_SOUND : FV_MEASUREMENTS;
    const bool passes_alpha = origin && origin->has_alpha && !output->origin->drops_alpha &&
                              channels == extent_on(&output->origin->shape, output->origin->channel_axis);
    return channels == 1 || channels == 3 || passes_alpha ? FV_PICTURE : FV_MEASUREMENTS;
}

static bool wants_mark(const writer *output) {
    const choice chosen = output->settings->output_no_data.kind;
    return chosen == GIVEN || (output->marks && output->origin->upright.has_no_data);
}

static fv_dtype choose_type(const writer *output) {
    static const fv_dtype for_labels[] = {FV_U8, FV_U16}, others[] = {FV_U8, FV_U16, FV_I32, FV_I16};
    if (output->settings->output_type) return output->settings->output_type;
    for (size_t i = 0; i < FV_COUNT(for_labels) && output->classes && !output->is_bare; i++)
        if (holds(output, for_labels[i]) &&
            (double)(output->classes + wants_mark(output)) <= largest_of(for_labels[i]) + 1)
            return for_labels[i];
    if (holds(output, output->dtype)) return output->dtype;
    if (is_real(output->dtype) && holds(output, FV_F32)) return FV_F32;
    /* Y4M is read as 16 bits, whatever it has. */
    const bool is_deep = inherited(output) && inherited(output)->dtype == FV_U16 &&
                         output->origin->source->format != &builtin_formats[Y4M_FORMAT];
    if (is_real(output->dtype) && is_deep && holds(output, FV_U16)) return FV_U16;
    for (size_t i = 0; i < FV_COUNT(others); i++)
        if (holds(output, others[i])) return others[i];
    return output->dtype;
}

/* Unasked, reals and truth values are scaled where they become pixels or sound, or go back to the type of a scaled
 * input. Pixels change their depth only for a format that has just the other one. */
static value_range choose_range(const writer *output) {
    const fv_settings *settings = output->settings;
    const fv_description *file = &output->description, *origin = inherited(output);
    const value_range raw = {SWITCHED_OFF, 0, 0};
    if (settings->output_range.kind != BY_DEFAULT) return settings->output_range;
    if (output->is_bare || is_real(file->dtype) || output->classes) return raw;
    if (is_pixel_type(output->dtype) && !holds(output, output->dtype) && has_flag(output, FV_FORMAT_PHOTOS))
        return (value_range){GIVEN, 0, largest_of(output->dtype)};
    if (!is_real(output->dtype) && output->dtype != FV_BOOL) return raw;
    if (file->content == FV_SOUND) return (value_range){GIVEN, 0, 1};
    const bool returns = origin && origin->dtype == file->dtype;
    const bool is_picture = has_flag(output, FV_FORMAT_PICTURES) && is_pixel_type(file->dtype);
    if (returns && !has_flag(output, FV_FORMAT_PHOTOS) ? !output->origin->is_scaled && !origin->white : !is_picture)
        return raw;
    return is_real(output->dtype) && settings->range.kind != BY_DEFAULT ? settings->range : (value_range){GIVEN, 0, 1};
}

static void scale_values(writer *output) {
    fv_description *file = &output->description;
    const fv_description *origin = inherited(output);
    const value_range range = choose_range(output);
    const bool is_integer = !is_real(file->dtype) && file->dtype != FV_BOOL;
    if (origin && origin->content == FV_SOUND && is_integer && !is_real(origin->dtype))
        file->bits = origin->bits ? origin->bits : 8 * (int)fv_dtype_size(origin->dtype);
    if (file->bits >= 8 * (int)fv_dtype_size(file->dtype)) file->bits = 0;
    const bool returns = origin && origin->dtype == file->dtype && is_integer && !has_flag(output, FV_FORMAT_PHOTOS) &&
                         file->content != FV_LABELS && file->content != FV_SOUND && !origin->slope;
    if (returns && range.kind == GIVEN) {
        file->bits = origin->bits;
        file->white = origin->white;
    }
    output->opaque = white_of(file);
    output->factor = range.kind == GIVEN ? output->opaque / (range.high - range.low) : 1;
    output->offset = range.kind == GIVEN ? -range.low * output->factor : 0;
    output->refuses_nan = is_integer && !output->is_bare;
    if (output->refuses_nan && is_real(output->dtype) && output->settings->output_range.kind == BY_DEFAULT)
        output->plausible =
            (value_range){GIVEN, least_of(file->dtype), range.kind == GIVEN ? output->opaque : largest_of(file->dtype)};
    output->least = INFINITY;
    output->most = -INFINITY;
}

/* ---- No-data ---- */

static bool fits(fv_dtype dtype, double value) {
    return isnan(value)     ? is_real(dtype)
           : is_real(dtype) ? isfinite(as_stored(dtype, value)) || isinf(value)
                            : as_stored(dtype, value) == value;
}

/* The input's own value where that can be told from results, and otherwise the least likely one. */
static double choose_mark(const writer *output) {
    const fv_description *file = &output->description, *origin = &output->origin->upright;
    const bool keeps = has_flag(output, FV_FORMAT_NO_DATA) && fits(file->dtype, origin->no_data);
    if (is_real(file->dtype)) return keeps && fv_dtype_size(file->dtype) > 2 ? origin->no_data : NAN;
    if (file->content == FV_LABELS) return is_signed(file->dtype) ? -1 : largest_of(file->dtype);
    return keeps ? origin->no_data : least_of(file->dtype);
}

static fv_status settle_no_data(writer *output) {
    fv_description *file = &output->description;
    const chosen_number *chosen = &output->settings->output_no_data;
    output->mark = output->near_mark = NAN;
    if (!wants_mark(output)) return FV_OK;
    const double mark = chosen->kind == GIVEN ? chosen->value : choose_mark(output);
    FV_REQUIRE(fits(file->dtype, mark), "--output-no-data %g does not fit %s", mark, fv_dtype_name(file->dtype));
    FV_REQUIRE(!(mark >= 0 && mark < (double)output->classes) || chosen->kind == GIVEN,
               "%" PRId64 " classes and no-data do not fit %s", output->classes, fv_dtype_name(file->dtype));
    output->has_mark = true;
    output->mark = as_stored(file->dtype, mark);
    file->has_no_data = has_flag(output, FV_FORMAT_NO_DATA);
    file->no_data = output->mark;
    if (file->has_no_data && is_real(output->dtype))
        output->near_mark = is_real(file->dtype) ? mark + fmax(FLT_MIN, fabs(mark) * 8 * FLT_EPSILON)
                                                 : mark + (mark < largest_of(file->dtype) ? 1 : -1);
    return FV_OK;
}

static fv_status settle_alpha(writer *output) {
    fv_description *file = &output->description;
    const fv_description *origin = inherited(output);
    const int64_t channels = channel_count(output);
    const bool is_photo = has_flag(output, FV_FORMAT_PHOTOS);
    FV_REQUIRE(!is_photo || !origin || origin->content == FV_PICTURE || origin->has_alpha ||
                   (channels != 2 && channels != 4),
               "the format would make alpha of the last of its %" PRId64 " bands; use .tif", channels);
    file->has_alpha = file->content == FV_PICTURE && (channels == 2 || channels == 4);
    const bool has_alpha_to_keep =
        origin && output->origin->drops_alpha && file->content != FV_LABELS && !file->has_alpha;
    const bool hides_no_data =
        is_photo && output->has_mark && output->marks && file->content == FV_PICTURE && !file->has_alpha;
    output->adds_alpha =
        (has_alpha_to_keep || hides_no_data) && has_flag(output, FV_FORMAT_ALPHA) && (!is_photo || channels <= 3);
    file->has_alpha |= output->adds_alpha;
    if (output->origin && output->origin->drops_alpha && !output->adds_alpha)
        io_notice(output->options, "%s: ignoring the alpha channel of %s", output->path, output->origin->source->path);
    if (output->has_mark && !file->has_no_data && !output->adds_alpha)
        io_notice(output->options, "%s records no no-data value; it has %g there", output->path, output->mark);
    return FV_OK;
}

/* ---- Axes ---- */

static fv_axis moved_axis(fv_axis axis, double start, double step) {
    axis.origin += axis.spacing * (start + (step - 1) / 2);
    axis.spacing *= step;
    axis.start = start;
    axis.step = step;
    return axis;
}

static int add_axis(fv_description *file, fv_axis axis, int64_t extent) {
    file->axes[file->shape.rank] = axis;
    file->shape.dims[file->shape.rank] = extent;
    return (int)file->shape.rank++;
}

/* An axis that the input's file lacked, such as the batch, is one of pages. */
static void inherit_axes(writer *output) {
    const reader *input = output->origin;
    const fv_description *origin = &input->upright;
    fv_description *file = &output->description;
    for (int axis = 0; axis < output->shape.rank; axis++) {
        const placement *place = &output->placements[axis];
        const int own = place->from == NO_AXIS ? NO_AXIS : input->file_axes[place->from];
        if (own != NO_AXIS)
            output->file_axes[axis] =
                add_axis(file, moved_axis(origin->axes[own], place->start, place->step), output->shape.dims[axis]);
    }
    for (int axis = 0; axis < output->shape.rank; axis++)
        if (axis != output->channel_axis && output->file_axes[axis] == NO_AXIS && output->shape.dims[axis] > 1 &&
            fv_find_axis(file, FV_AXIS_PAGE) == NO_AXIS)
            output->file_axes[axis] = add_axis(file, (fv_axis){FV_AXIS_PAGE, .step = 1}, output->shape.dims[axis]);
    for (int own = 0; own < origin->shape.rank; own++) {
        const fv_axis_kind kind = origin->axes[own].kind;
        if (kind && kind != FV_AXIS_CHANNEL && fv_find_axis(file, kind) == NO_AXIS)
            add_axis(file, moved_axis(origin->axes[own], (double)input->at[own], 1), 1);
    }
    file->has_affine = origin->has_affine;
    memcpy(file->affine, origin->affine, sizeof file->affine);
    for (int column = 0; column < 3; column++) {
        const int axis = fv_find_axis(file, (fv_axis_kind)(FV_AXIS_X + column));
        for (int row = 0; row < 3 && axis != NO_AXIS; row++) {
            file->affine[row][3] += file->affine[row][column] * file->axes[axis].start;
            file->affine[row][column] *= file->axes[axis].step;
        }
    }
}

/* From the last: time for sound, and otherwise columns, rows, depth and a batch. */
static void guess_axes(writer *output) {
    const int64_t count = output->shape.rank - (output->channel_axis != NO_AXIS);
    const char *letters = output->description.content == FV_SOUND ? "T" : count > 3 ? "XYZP" : "XYP";
    for (int axis = (int)output->shape.rank - 1; axis >= 0 && *letters; axis--)
        if (axis != output->channel_axis)
            output->file_axes[axis] = add_axis(&output->description, (fv_axis){kind_of_letter(*letters++), .step = 1},
                                               output->shape.dims[axis]);
}

static fv_status lay_out(writer *output) {
    fv_description *file = &output->description;
    for (int axis = 0; axis < output->shape.rank; axis++) output->file_axes[axis] = output->is_bare ? axis : NO_AXIS;
    output->band_axis = output->channel_axis;
    file->shape = output->is_bare ? output->shape : (fv_shape){0};
    if (output->is_bare) return FV_OK;

    (inherited(output) ? inherit_axes : guess_axes)(output);
    const int bands = add_axis(file, (fv_axis){FV_AXIS_CHANNEL, .step = 1}, channel_count(output) + output->adds_alpha);
    if (output->channel_axis != NO_AXIS) output->file_axes[output->channel_axis] = bands;
    bool is_laid_out = output->shape.rank >= (file->content == FV_SOUND ? 1 : 2);
    for (int axis = 0; axis < output->shape.rank; axis++)
        is_laid_out &=
            output->shape.dims[axis] == 1 || (output->shape.dims[axis] && output->file_axes[axis] != NO_AXIS);
    FV_REQUIRE(is_laid_out, "a tensor of shape %s is not %s; use .npy", fv_shape_text(&output->shape).text,
               file->content == FV_SOUND ? "a sound" : "an image");
    int places[FV_MAX_RANK];
    FV_TRY(arrange_axes(output->format, file, places));
    for (int axis = 0; axis < output->shape.rank; axis++)
        if (output->file_axes[axis] != NO_AXIS) output->file_axes[axis] = places[output->file_axes[axis]];
    output->band_axis = places[bands];
    const int time = fv_find_axis(file, FV_AXIS_TIME);
    const double rate = (double)output->settings->sample_rate;
    if (rate && time != NO_AXIS) file->axes[time] = (fv_axis){FV_AXIS_TIME, 1 / rate, .unit = "second", .step = 1};
    return FV_OK;
}

/* ---- Metadata ---- */

static bool inherits(const writer *output, const char *key) {
    const reader *input = output->origin;
    const int64_t colours = extent_on(&input->upright.shape, input->band_axis) - input->upright.has_alpha;
    const fv_description *file = &output->description;
    const bool keeps_count =
        fv_axis_extent(file, FV_AXIS_CHANNEL) - file->has_alpha == colours && file->content != FV_LABELS;
    if (strncmp(key, "channels", strlen("channels")) == 0) return keeps_count && input->keeps_bands;
    if (strcmp(key, "icc") == 0) return keeps_count;
    const bool is_remark = strcmp(key, "exif") == 0 || strcmp(key, "xmp") == 0 || strstr(key, ".text");
    return !is_remark || !output->settings->no_metadata;
}

static double scale_along(const fv_description *file, fv_axis_kind kind) {
    const int axis = fv_find_axis(file, kind);
    return axis == NO_AXIS ? 1 : 1 / file->axes[axis].step;
}

static fv_status inherit_metadata(writer *output) {
    fv_description *file = &output->description;
    if (output->is_bare || !inherited(output)) return FV_OK;
    for (const fv_metadata *item = inherited(output)->metadata; item; item = item->next)
        if (inherits(output, item->key)) FV_TRY(fv_metadata_set(file, item->key, item->data, item->size));
    exif_update(file, scale_along(file, FV_AXIS_X), scale_along(file, FV_AXIS_Y));
    return FV_OK;
}

/* A result for the whole of an axis, such as a class, is not no-data because its middle is. */
static bool can_mark(const writer *output) {
    if (!output->is_placed || !output->origin->seeks_no_data || output->settings->output_no_data.kind == SWITCHED_OFF)
        return false;
    for (int axis = 0; axis < output->shape.rank; axis++) {
        const placement *place = &output->placements[axis];
        if (place->step > 1 && place->step >= (double)extent_on(&output->origin->shape, place->from)) return false;
    }
    return true;
}

fv_status writer_describe(writer *output) {
    fv_description *file = &output->description;
    output->is_bare = !output->format->axes || (has_flag(output, FV_FORMAT_BARE_TOO) && !inherited(output));
    output->marks = can_mark(output);
    file->content = choose_content(output);
    file->dtype = choose_type(output);
    FV_REQUIRE(is_convertible(output->dtype) || (file->dtype == output->dtype && holds(output, output->dtype)),
               "the output is %s, which %s", fv_dtype_name(output->dtype),
               FV_TYPE(output->dtype) & FV_CONTAINER_TYPES ? "no file holds: take it from Python or C"
                                                           : "is not converted: write it to .pb, or strings to .npy");
    FV_REQUIRE(is_real(file->dtype) || (double)output->classes - 1 <= largest_of(file->dtype),
               "%" PRId64 " classes do not fit %s", output->classes, fv_dtype_name(file->dtype));
    scale_values(output);
    FV_TRY(settle_no_data(output));
    if (!output->is_bare) FV_TRY(settle_alpha(output));
    FV_TRY(lay_out(output));
    output->swaps_colours = output->settings->bgr && !output->is_bare;
    output->keeps_values = file->dtype == output->dtype && output->factor == 1 && !output->offset && !output->marks &&
                           !output->has_mark && !output->swaps_colours && !output->adds_alpha;
    FV_REQUIRE(output->keeps_values || is_convertible(output->dtype), "an output of %s takes no options for values",
               fv_dtype_name(output->dtype));
    return inherit_metadata(output);
}
