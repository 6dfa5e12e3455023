/* Which bands of a file make each channel of a model's input, and how their values are scaled. */
#include "lines.h"
#include "reader.h"

#include <strings.h>

int64_t swap_red_and_blue(int64_t channel, int64_t channels) {
    return channels >= 3 && channel < 3 ? 2 - channel : channel;
}

double white_of(const fv_description *description) {
    const fv_dtype dtype = description->dtype;
    if (description->white > 0) return description->white;
    if (description->content == FV_SOUND && is_signed(dtype)) return largest_of(dtype) + 1;
    return description->bits > 0 && !is_real(dtype) ? ldexp(1, description->bits - is_signed(dtype)) - 1
                                                    : largest_of(dtype);
}

static int64_t band_count(const reader *input) { return extent_on(&input->upright.shape, input->band_axis); }
static int64_t channel_count(const reader *input) { return extent_on(&input->shape, input->channel_axis); }
static channel_mix one_band(int64_t band) { return (channel_mix){1, {band}, {1}, 0, -INFINITY, INFINITY}; }

/* ---- Bands ---- */

static fv_status find_band(const reader *input, const char *name, size_t length, int64_t *band) {
    const fv_metadata *names = fv_metadata_find(&input->upright, "channels");
    char *end;
    *band = strtoll(name, &end, 10) - 1;
    if (end == name + length && *band >= 0 && *band < band_count(input)) return FV_OK;
    const char *known = names ? names->data : "";
    for (*band = 0; *known && *band < band_count(input); ++*band) {
        const size_t known_length = strcspn(known, "\n");
        if (length && known_length == length && strncasecmp(known, name, length) == 0) return FV_OK;
        known += known_length + (known[known_length] == '\n');
    }
    *band = input->upright.has_alpha ? band_count(input) - 1 : OPAQUE_BAND;
    FV_REQUIRE(length == strlen("alpha") && strncasecmp(name, "alpha", length) == 0,
               "--bands: it has no band '%.*s', but %" PRId64 ", counted from 1", (int)length, name, band_count(input));
    return FV_OK;
}

static int64_t count_items(const char *list) {
    int64_t count = 1;
    for (; *list; list++) count += *list == ',';
    return count;
}

static fv_status take_listed(reader *input, const char *list) {
    FV_REQUIRE(count_items(list) == channel_count(input),
               "--bands names %" PRId64 ", but the model takes %" PRId64 " channels", count_items(list),
               channel_count(input));
    for (int64_t channel = 0; channel < channel_count(input); channel++) {
        int64_t band;
        list += strspn(list, " ");
        const size_t length = strcspn(list, ",");
        FV_TRY(find_band(input, list, length, &band));
        input->mixes[channel] = one_band(band);
        list += length + (list[length] == ',');
    }
    return FV_OK;
}

static fv_status refuse_bands(const reader *input) {
    const int64_t wanted = channel_count(input), stored = band_count(input);
    const fv_description *file = &input->upright;
    fv_text remedy = {""};
    if (wanted <= stored || stored == 1) {
        io_extend(&remedy, "choose them, as with --bands ");
        for (int64_t i = 0; i < fv_min(wanted, 12); i++) io_extend(&remedy, "%s%" PRId64, i ? "," : "", i % stored + 1);
    } else {
        io_extend(&remedy, "no band is invented, but --bands may repeat one, or add 'alpha'");
    }
    if (file->content == FV_SOUND && wanted == 1) io_extend(&remedy, "; or run each alone, with --model-axes CNT");
    for (int axis = 0; axis < file->shape.rank; axis++)
        if (axis != input->band_axis && wanted > 1 && file->shape.dims[axis] == wanted)
            io_extend(&remedy, "; if %c is the channels, say so with --axes", letter_of_kind(file->axes[axis].kind));
    return fv_fail(FV_ERROR_INVALID, "it is %s, with %" PRId64 " band%s, but the model takes %" PRId64 " channel%s: %s",
                   fv_axes_text(file).text, stored, stored == 1 ? "" : "s", wanted, wanted == 1 ? "" : "s",
                   remedy.text);
}

/* Grey and colour convert into each other. Only a format that never holds bands gets an alpha that it lacks. */
static fv_status convert_colours(reader *input) {
    const fv_source *source = input->source;
    const int64_t wanted = channel_count(input), colours = band_count(input) - input->upright.has_alpha;
    const bool wants_alpha = wanted % 2 == 0, adds_alpha = wants_alpha && !input->upright.has_alpha;
    if (input->upright.content != FV_PICTURE || wanted > 4 || (colours != 1 && colours != 3) ||
        (adds_alpha && !(source->format->flags & FV_FORMAT_PHOTOS)))
        return refuse_bands(input);
    const channel_mix luma = {3, {0, 1, 2}, {0.299, 0.587, 0.114}, 0, -INFINITY, INFINITY}; /* by BT.601 */
    for (int64_t channel = 0; channel < wanted - wants_alpha; channel++)
        input->mixes[channel] = colours == 1 ? one_band(0) : wanted <= 2 ? luma : one_band(channel);
    if (wants_alpha) input->mixes[wanted - 1] = one_band(adds_alpha ? OPAQUE_BAND : colours);
    if (adds_alpha) io_notice(&source->options, "%s: adding an opaque alpha channel", source->path);
    if (colours == 3 && wanted <= 2) io_notice(&source->options, "%s: converting colour to grey", source->path);
    return FV_OK;
}

static fv_status choose_bands(reader *input) {
    const char *list = input->settings->bands.text;
    const int64_t stored = band_count(input), has_alpha = input->upright.has_alpha;
    if (input->channel_axis != NO_AXIS && (channel_count(input) == FV_DYNAMIC || (*list && !input->is_named)))
        input->shape.dims[input->channel_axis] = *list ? count_items(list) : stored;
    const int64_t wanted = channel_count(input);
    FV_TRY(io_new(input->mixes, wanted));
    input->keeps_bands = !*list && (wanted == stored || wanted == stored - has_alpha);
    for (int64_t channel = 0; input->keeps_bands && channel < wanted; channel++)
        input->mixes[channel] = one_band(channel);
    if (!input->keeps_bands) FV_TRY(*list ? take_listed(input, list) : convert_colours(input));

    input->drops_alpha = has_alpha;
    for (int64_t channel = 0; channel < wanted; channel++)
        input->drops_alpha &= input->mixes[channel].bands[0] != stored - 1;
    if (input->settings->bgr && wanted >= 3) {
        const channel_mix red = input->mixes[0];
        input->mixes[0] = input->mixes[2];
        input->mixes[2] = red;
    }
    return FV_OK;
}

/* ---- Values ---- */

/* Unasked, only pixels and sound are scaled, and never for a model of their own type. */
static bool scales(const reader *input) {
    const fv_settings *settings = input->settings;
    const fv_description *file = &input->upright;
    if (settings->range.kind == SWITCHED_OFF || settings->input_range.kind == SWITCHED_OFF || settings->z_score)
        return false;
    if (settings->range.kind == GIVEN || settings->input_range.kind == GIVEN || settings->percentiles.kind == GIVEN)
        return true;
    if (input->dtype == file->dtype) return false;
    if (file->content == FV_SOUND) return !is_real(file->dtype);
    return file->white > 0 && (is_real(input->dtype) || is_pixel_type(input->dtype) || input->dtype == FV_BOOL);
}

static bool has_slope(const fv_description *file) { return file->slope && (file->slope != 1 || file->intercept); }

static fv_status check_list(const reader *input, const char *name, const number_list *list) {
    FV_REQUIRE(list->count <= 1 || list->count == channel_count(input), "--%s needs 1 or %" PRId64 " numbers", name,
               channel_count(input));
    return FV_OK;
}

static void settle_no_data(reader *input) {
    const chosen_number *chosen = &input->settings->no_data;
    fv_description *file = &input->upright, *stored = &input->source->description;
    if (chosen->kind != BY_DEFAULT) {
        file->has_no_data = stored->has_no_data = chosen->kind == GIVEN;
        file->no_data = stored->no_data = chosen->value;
    }
    const bool may_have_nan =
        chosen->kind == BY_DEFAULT && input->is_named && is_real(file->dtype) && file->content != FV_SOUND;
    input->seeks_no_data = file->has_no_data || may_have_nan;
}

fv_status reader_match_channels(reader *input) {
    const fv_settings *settings = input->settings;
    const fv_description *file = &input->upright;
    FV_REQUIRE(input->dtype == file->dtype || (is_convertible(input->dtype) && is_convertible(file->dtype)),
               "it holds %s, but the model takes %s", fv_dtype_name(file->dtype), fv_dtype_name(input->dtype));
    const bool has_fractions =
        is_real(file->dtype) || (file->slope && (fmod(file->slope, 1) || fmod(file->intercept, 1)));
    FV_REQUIRE(is_real(input->dtype) || !has_fractions, "it holds %s, but the model takes %s",
               is_real(file->dtype) ? fv_dtype_name(file->dtype) : "scaled values", fv_dtype_name(input->dtype));
    settle_no_data(input);
    input->is_scaled = scales(input);
    FV_REQUIRE(input->is_scaled || !settings->clip,
               "--clip needs a black and a white, as from --input-range or --percentiles");
    if (!input->is_named && input->dtype != file->dtype)
        io_notice(&input->source->options, "%s: converting %s to %s", input->source->path, fv_dtype_name(file->dtype),
                  fv_dtype_name(input->dtype));
    const bool by_channel = settings->bgr || *settings->bands.text || settings->mean.count > 1 ||
                            settings->deviation.count > 1 || settings->z_score || settings->percentiles.kind == GIVEN ||
                            input->seeks_no_data;
    if (!input->is_named && !by_channel) {
        input->channel_axis = input->band_axis = NO_AXIS;
        if (input->dtype == file->dtype && fv_shape_equal(&input->shape, &file->shape) && !input->is_scaled &&
            !has_slope(file) && !settings->mean.count && !settings->deviation.count)
            return FV_OK;
    }
    FV_REQUIRE(is_convertible(file->dtype),
               "an array of %s must have the model's axes, and takes no options for values",
               fv_dtype_name(file->dtype));
    FV_TRY(choose_bands(input));
    FV_TRY(check_list(input, "mean", &settings->mean));
    return check_list(input, "deviation", &settings->deviation);
}

fv_status reader_measure(reader *input) {
    const value_range *percentiles = &input->settings->percentiles;
    if (input->statistics) return FV_OK;
    FV_TRY(io_new(input->statistics, band_count(input)));
    const fv_status status = fv_source_measure(
        input->source, input->band_axis,
        percentiles->kind == GIVEN ? (const double[]){percentiles->low, percentiles->high} : NULL, input->statistics);
    if (status == FV_OK) return status;
    free(input->statistics);
    input->statistics = NULL;
    return status;
}

/* The values of a band that become 0 and 1. */
static value_range unit_of(const reader *input, int64_t band) {
    const fv_settings *settings = input->settings;
    const fv_statistics *found = input->statistics && band != OPAQUE_BAND ? &input->statistics[band] : NULL;
    value_range unit = {GIVEN, 0, input->is_scaled ? white_of(&input->upright) : 1};
    if (settings->input_range.kind == GIVEN && band != OPAQUE_BAND) unit = settings->input_range;
    if (found && settings->percentiles.kind == GIVEN) unit = (value_range){GIVEN, found->low, found->high};
    if (found && settings->z_score) unit = (value_range){GIVEN, found->mean, found->mean + found->deviation};
    if (unit.high == unit.low) unit.high++; /* a constant band becomes 0 */
    return unit;
}

static void scale(channel_mix *mix, double factor, double offset) {
    for (int term = 0; term < mix->terms; term++) mix->weights[term] *= factor;
    const double least = mix->least * factor + offset, most = mix->most * factor + offset;
    mix->offset = mix->offset * factor + offset;
    mix->least = fmin(least, most);
    mix->most = fmax(least, most);
}

static double number_for(const number_list *list, int64_t channel, double otherwise) {
    return list->count ? list->values[list->count > 1 ? channel : 0] : otherwise;
}

static void normalise(const reader *input, int64_t channel, channel_mix *mix) {
    const fv_settings *settings = input->settings;
    const fv_description *file = &input->upright;
    for (int term = 0; term < mix->terms; term++) {
        const value_range unit = unit_of(input, mix->bands[term]);
        const double weight = mix->weights[term] / (unit.high - unit.low);
        mix->weights[term] = weight * (file->slope ? file->slope : 1);
        mix->offset += weight * ((file->slope ? file->intercept : 0) - unit.low);
    }
    if (mix->bands[0] == OPAQUE_BAND) {
        mix->terms = 0;
        mix->offset = input->is_scaled ? 1 : white_of(file);
    }
    if (settings->clip) mix->least = 0, mix->most = 1;
    const double full = white_of(&(fv_description){.dtype = input->dtype, .content = file->content});
    const value_range range = settings->range.kind == GIVEN ? settings->range : (value_range){GIVEN, 0, full};
    if (input->is_scaled) scale(mix, range.high - range.low, range.low);
    const double deviation = number_for(&settings->deviation, channel, 1);
    scale(mix, 1 / deviation, -number_for(&settings->mean, channel, 0) / deviation);
}

fv_status reader_normalise(reader *input) {
    if (input->settings->z_score || input->settings->percentiles.kind == GIVEN) FV_TRY(reader_measure(input));
    for (int64_t channel = 0; channel < channel_count(input); channel++)
        normalise(input, channel, &input->mixes[channel]);
    input->is_normalised = true;
    return FV_OK;
}
