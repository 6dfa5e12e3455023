/* Boxes of a tensor, made from pieces of its file. The work goes by the file's coordinates. */
#include "reader.h"
#include "lines.h"

typedef struct transfer {
    reader *input;
    block target;           /* the tensor's box at its first channel, by the file's axes */
    int64_t channel_stride; /* in it */
    const channel_mix *mixes;
    int64_t channels;
    bool makes_mask;
} transfer;

/* The samples of a piece at one place, in all its bands. */
typedef struct pixels {
    line first;
    int64_t band_stride, first_band, count;
} pixels;

static line band_of(const pixels *place, int64_t band) {
    return line_moved(place->first, (band - place->first_band) * place->band_stride);
}

static int64_t colour_count(const reader *input) {
    return extent_on(&input->upright.shape, input->band_axis) - input->upright.has_alpha;
}

/* A colour may well be 0 in one channel, so a pixel of a picture is no-data only if all are. */
static bool takes_all_bands(const reader *input) {
    return input->upright.has_no_data && colour_count(input) == 3 && input->upright.dtype == FV_U8;
}

static bool has_missing(const double *values, int64_t count, double no_data) {
    int found = 0;
    for (int64_t i = 0; i < count; i++) found |= (values[i] == no_data) | (values[i] != values[i]);
    return found;
}

/* Leaves NaN for no-data, and says whether there is any. */
static bool load_band(const reader *input, const pixels *place, int64_t band, double *values) {
    const double no_data = no_data_of(&input->upright);
    line_load(band_of(place, band), place->count, values);
    if (!input->seeks_no_data || (band == colour_count(input) && input->upright.content == FV_PICTURE) ||
        !has_missing(values, place->count, no_data))
        return false;
    bool missing[BATCH], found = false;
    double others[BATCH];
    for (int64_t i = 0; i < place->count; i++) missing[i] = is_missing(values[i], no_data);
    for (int64_t other = 0; takes_all_bands(input) && other < 3; other++) {
        line_load(band_of(place, other), place->count, others);
        for (int64_t i = 0; i < place->count; i++) missing[i] &= others[i] == no_data;
    }
    for (int64_t i = 0; i < place->count; i++) {
        if (missing[i]) values[i] = NAN;
        found |= missing[i];
    }
    return found;
}

/* The mean disturbs a model's own statistics least. It takes a pass over the file, so only once it is needed. */
static fv_status fill_band(reader *input, int64_t band, double *values, int64_t count) {
    const chosen_number *chosen = &input->settings->fill;
    const fv_description *file = &input->upright;
    input->met_no_data = true;
    if (chosen->kind == BY_DEFAULT) FV_TRY(reader_measure(input));
    const double meant = chosen->kind == GIVEN        ? chosen->value
                         : chosen->kind == BY_DEFAULT ? input->statistics[band].mean
                                                      : 0;
    const double fill = chosen->kind == SWITCHED_OFF ? no_data_of(file)
                        : file->slope                ? (meant - file->intercept) / file->slope
                                                     : meant;
    for (int64_t i = 0; i < count; i++)
        if (isnan(values[i])) values[i] = fill;
    return FV_OK;
}

static bool copies_integers(const reader *input, const channel_mix *mix, fv_dtype target) {
    const fv_dtype source = input->upright.dtype;
    const bool pixels_fit = is_pixel_type(source) && largest_of(source) <= largest_of(target);
    return !is_real(source) && !is_real(target) && !pixels_fit && !input->seeks_no_data && mix->terms == 1 &&
           mix->weights[0] == 1 && mix->offset == 0 && isinf(mix->most);
}

static fv_status mix_line(reader *input, const pixels *place, const channel_mix *mix, line target) {
    const int64_t count = place->count;
    if (copies_integers(input, mix, target.dtype))
        return line_copy_integers(band_of(place, mix->bands[0]), target, count);
    if (is_pixel_type(place->first.dtype) && target.dtype == FV_F32 && mix->terms == 1 && !input->seeks_no_data &&
        isinf(mix->most)) {
        line_from_pixels(band_of(place, mix->bands[0]), mix->weights[0], mix->offset, target, count);
        return FV_OK;
    }
    double sums[BATCH], values[BATCH];
    for (int64_t i = 0; i < count; i++) sums[i] = mix->offset;
    for (int term = 0; term < mix->terms; term++) {
        if (load_band(input, place, mix->bands[term], values))
            FV_TRY(fill_band(input, mix->bands[term], values, count));
        for (int64_t i = 0; i < count; i++) sums[i] += mix->weights[term] * values[i];
    }
    for (int64_t i = 0; isfinite(mix->most) && i < count; i++)
        sums[i] = sums[i] < mix->least ? mix->least : sums[i] > mix->most ? mix->most : sums[i];
    line_store(target, count, sums);
    return FV_OK;
}

/* 1 where any band that the model reads is no-data. */
static void mask_line(const transfer *job, const pixels *place, line target) {
    double mask[BATCH] = {0}, values[BATCH];
    for (const channel_mix *mix = job->mixes; mix < job->mixes + job->channels; mix++)
        for (int term = 0; term < mix->terms; term++)
            if (load_band(job->input, place, mix->bands[term], values))
                for (int64_t i = 0; i < place->count; i++) mask[i] = isnan(values[i]) ? 1 : mask[i];
    line_store(target, place->count, mask);
}

static fv_status convert_line(void *user, const block *piece, const int64_t index[], int along, int64_t count) {
    const transfer *job = user;
    const int bands = job->input->band_axis;
    const pixels place = {line_at(piece, index, along), bands == NO_AXIS ? 0 : piece->strides[bands],
                          bands == NO_AXIS ? 0 : index[bands], count};
    const line target = line_at(&job->target, index, along);
    if (job->makes_mask) mask_line(job, &place, target);
    for (int64_t channel = 0; channel < job->channels && !job->makes_mask; channel++)
        FV_TRY(mix_line(job->input, &place, &job->mixes[channel], line_moved(target, channel * job->channel_stride)));
    return FV_OK;
}

static fv_status convert_piece(void *user, const block *piece) {
    const int bands = ((const transfer *)user)->input->band_axis;
    fv_region places = piece->box;
    if (bands != NO_AXIS) places.spans[bands].end = places.spans[bands].begin + 1;
    return block_visit_lines(piece, &places, bands, convert_line, user);
}

static fv_span bands_read(const transfer *job) {
    fv_span span = {INT64_MAX, takes_all_bands(job->input) ? 3 : 1};
    for (const channel_mix *mix = job->mixes; mix < job->mixes + job->channels; mix++) {
        for (int term = 0; term < mix->terms; term++)
            span = (fv_span){fv_min(span.begin, mix->bands[term]), fv_max(span.end, mix->bands[term] + 1)};
    }
    if (span.begin == INT64_MAX || takes_all_bands(job->input)) span.begin = 0;
    return span;
}

static fv_status run_transfer(transfer *job, const block *tensor) {
    const reader *input = job->input;
    block *target = &job->target;
    *target = (block){tensor->data, tensor->dtype, {.rank = input->upright.shape.rank}, {0}};
    for (int axis = 0; axis < target->box.rank; axis++)
        target->box.spans[axis] = (fv_span){input->at[axis], input->at[axis] + 1};
    for (int axis = 0; axis < tensor->box.rank; axis++) {
        const int own = input->file_axes[axis];
        if (own == NO_AXIS || axis == input->channel_axis) continue;
        const fv_span span = tensor->box.spans[axis];
        const int64_t extent = input->shape.dims[axis], stride = tensor->strides[axis];
        target->box.spans[own] = input->flipped[own] ? (fv_span){extent - span.end, extent - span.begin} : span;
        target->strides[own] = input->flipped[own] ? -stride : stride;
        if (input->flipped[own])
            target->data =
                (char *)target->data + (length_of(span) - 1) * stride * (int64_t)fv_dtype_size(tensor->dtype);
    }
    if (input->band_axis != NO_AXIS) target->box.spans[input->band_axis] = bands_read(job);
    if (input->channel_axis != NO_AXIS) job->channel_stride = tensor->strides[input->channel_axis];
    return io_about(input->source->path,
                    source_visit(input->source, &target->box, input->band_axis, convert_piece, job));
}

fv_status reader_read(void *user, const fv_region *box, void *dense) {
    reader *input = user;
    if (!input->mixes) {
        FV_TRY(fv_source_read(input->source, box, dense));
        return io_about(input->source->path, ahead_follow(input->source, box));
    }
    FV_TRY(io_about(input->source->path, box_check(box, &input->shape)));
    if (fv_region_empty(box)) return FV_OK;
    if (!input->is_normalised) FV_TRY(reader_normalise(input));
    const fv_span channels = input->channel_axis == NO_AXIS ? (fv_span){0, 1} : box->spans[input->channel_axis];
    const block tensor = block_dense(dense, input->dtype, box);
    transfer job = {input, .mixes = input->mixes + channels.begin, .channels = length_of(channels)};
    FV_TRY(run_transfer(&job, &tensor));
    return io_about(input->source->path, ahead_follow(input->source, &job.target.box));
}

fv_status reader_read_plane(reader *input, side_plane plane, const fv_region *box, float *dense) {
    const channel_mix alpha = {1, {colour_count(input)}, {1 / white_of(&input->upright)}, 0, -INFINITY, INFINITY};
    const block tensor = block_dense(dense, FV_F32, box);
    if (plane == ALPHA_PLANE) return run_transfer(&(transfer){input, .mixes = &alpha, .channels = 1}, &tensor);
    if (!input->is_normalised) FV_TRY(reader_normalise(input));
    const int64_t channels = extent_on(&input->shape, input->channel_axis);
    return run_transfer(&(transfer){input, .mixes = input->mixes, .channels = channels, .makes_mask = true}, &tensor);
}

void reader_free(reader *input) {
    fv_source_close(input->source);
    fv_description_clear(&input->upright);
    free(input->mixes);
    free(input->statistics);
    *input = (reader){0};
}
