/* Moments and exact percentiles, streamed. A percentile is found by its float32 bits: a first pass counts the upper
 * halves of all values, and a second the lower halves of those in the bin where it fell. */
#include "lines.h"
#include "source.h"

enum { BINS = 1 << 16 };
/* Each percentile lies between two ranks. The histograms of so many channels are held at once. */
enum { RANKS = 4, GROUP = 8 };

typedef struct tally {
    fv_statistics moments;
    double squares; /* of the distances from the mean */
    int64_t ranks[RANKS];
    uint32_t keys[RANKS];
    int64_t *bins; /* a histogram for each rank, of which the first pass uses one */
} tally;

typedef struct survey {
    fv_source *source;
    int channel_axis;
    fv_span channels;
    tally *tallies;
    bool is_second_pass;
} survey;

/* Up to 16 bits, the upper half of a key is the whole value. */
static bool is_narrow(fv_dtype dtype) { return !is_real(dtype) && fv_dtype_size(dtype) <= 2; }

/* Keys are in the order of their values. */
static uint32_t key_of(double value, bool narrow, double least) {
    if (narrow) return (uint32_t)(value - least) << 16;
    const float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

static double value_of(uint32_t key, fv_dtype dtype) {
    if (is_narrow(dtype)) return (key >> 16) + least_of(dtype);
    const uint32_t bits = key >> 31 ? key ^ 1U << 31 : ~key;
    float single;
    memcpy(&single, &bits, sizeof single);
    return single;
}

/* Chan's update, by a batch at a time. */
static void add_moments(tally *sums, const double *values, int64_t count) {
    fv_statistics *all = &sums->moments;
    double sum = 0, squares = 0, least = all->count ? all->least : *values, most = all->count ? all->most : *values;
    for (int64_t i = 0; i < count; i++) {
        sum += values[i];
        least = values[i] < least ? values[i] : least;
        most = values[i] > most ? values[i] : most;
    }
    const double mean = sum / (double)count, shift = mean - all->mean;
    const double share = (double)count / (double)(all->count + count);
    for (int64_t i = 0; i < count; i++) squares += (values[i] - mean) * (values[i] - mean);
    sums->squares += squares + shift * shift * (double)all->count * share;
    *all = (fv_statistics){.count = all->count + count, least, most, all->mean + shift * share};
}

static void add_line(const survey *pass, tally *sums, line samples, int64_t length) {
    const double no_data = no_data_of(&pass->source->description), least = least_of(samples.dtype);
    const bool narrow = is_narrow(samples.dtype);
    double values[BATCH];
    int64_t count = 0;
    line_load(samples, length, values);
    for (int64_t i = 0; i < length; i++)
        if (isfinite(values[i]) && values[i] != no_data) values[count++] = values[i];
    if (count && !pass->is_second_pass) add_moments(sums, values, count);
    for (int64_t i = 0; sums->bins && i < count; i++) {
        const uint32_t key = key_of(values[i], narrow, least);
        if (!pass->is_second_pass) sums->bins[key >> 16]++;
        for (int rank = 0; pass->is_second_pass && rank < RANKS; rank++)
            if (key >> 16 == sums->keys[rank]) sums->bins[rank * BINS + key % BINS]++;
    }
}

static fv_status add_batch(void *user, const block *piece, const int64_t index[], int along, int64_t count) {
    const survey *pass = user;
    add_line(pass, &pass->tallies[pass->channel_axis == NO_AXIS ? 0 : index[pass->channel_axis]],
             line_at(piece, index, along), count);
    return FV_OK;
}

static fv_status add_piece(void *user, const block *piece) {
    return block_visit_lines(piece, &piece->box, ((const survey *)user)->channel_axis, add_batch, user);
}

static fv_status make_pass(survey *pass) {
    fv_region box = fv_region_whole(&pass->source->description.shape);
    if (pass->channel_axis != NO_AXIS) box.spans[pass->channel_axis] = pass->channels;
    return source_visit(pass->source, &box, NO_AXIS, add_piece, pass);
}

/* Finds the bin of each rank, and leaves its rank within that. */
static void narrow_down(tally *sums, bool is_second_pass) {
    for (int rank = 0; rank < RANKS; rank++) {
        const int64_t *bins = sums->bins + (is_second_pass ? rank * BINS : 0);
        uint32_t bin = 0;
        while (bin < BINS - 1 && sums->ranks[rank] >= bins[bin]) sums->ranks[rank] -= bins[bin++];
        sums->keys[rank] = is_second_pass ? sums->keys[rank] << 16 | bin : bin;
    }
    memset(sums->bins, 0, BINS * sizeof *sums->bins);
}

static double position_of(const tally *sums, double percentile) {
    return percentile / 100 * (double)fv_max(sums->moments.count - 1, 0);
}

static fv_status find_percentiles(survey *pass, const double percentiles[2]) {
    const fv_dtype dtype = pass->source->description.dtype;
    tally *first = pass->tallies + pass->channels.begin, *end = pass->tallies + pass->channels.end;
    pass->is_second_pass = false;
    FV_TRY(make_pass(pass));
    for (tally *sums = first; sums < end; sums++) {
        for (int rank = 0; rank < RANKS; rank++)
            sums->ranks[rank] = (int64_t)(rank % 2 ? ceil : floor)(position_of(sums, percentiles[rank / 2]));
        narrow_down(sums, false);
    }
    pass->is_second_pass = true;
    if (!is_narrow(dtype)) FV_TRY(make_pass(pass));
    for (tally *sums = first; sums < end; sums++) {
        narrow_down(sums, true);
        for (int rank = 0; rank < RANKS && sums->moments.count; rank += 2) {
            const double below = value_of(sums->keys[rank], dtype), above = value_of(sums->keys[rank + 1], dtype);
            *(rank ? &sums->moments.high : &sums->moments.low) =
                below + (above - below) * fmod(position_of(sums, percentiles[rank / 2]), 1);
        }
    }
    return FV_OK;
}

static fv_status survey_groups(survey *pass, int64_t channels, const double percentiles[2]) {
    fv_status status = FV_OK;
    for (int64_t first = 0; first < channels && status == FV_OK; first += GROUP) {
        int64_t *bins;
        pass->channels = (fv_span){first, fv_min(first + GROUP, channels)};
        FV_TRY(io_new(bins, length_of(pass->channels) * RANKS * BINS));
        for (int64_t i = first; i < pass->channels.end; i++) pass->tallies[i].bins = bins + (i - first) * RANKS * BINS;
        status = find_percentiles(pass, percentiles);
        free(bins);
    }
    return status;
}

static fv_statistics conclude(const tally *sums, const fv_description *description) {
    const fv_statistics raw = sums->moments;
    if (!raw.count) return raw;
    const double slope = description->slope ? description->slope : 1;
    const double intercept = description->slope ? description->intercept : 0;
    const bool reverses = slope < 0;
    return (fv_statistics){raw.count,
                           (reverses ? raw.most : raw.least) * slope + intercept,
                           (reverses ? raw.least : raw.most) * slope + intercept,
                           raw.mean * slope + intercept,
                           sqrt(sums->squares / (double)raw.count) * fabs(slope),
                           raw.low * slope + intercept,
                           raw.high * slope + intercept};
}

fv_status fv_source_measure(fv_source *source, int channel_axis, const double percentiles[2],
                            fv_statistics statistics[]) {
    const fv_description *description = &source->description;
    FV_REQUIRE(channel_axis >= NO_AXIS && channel_axis < description->shape.rank, "%s has no axis %d", source->path,
               channel_axis);
    double of_stored[2] = {0};
    for (int i = 0; percentiles && i < 2; i++) {
        FV_REQUIRE(percentiles[i] >= 0 && percentiles[i] <= 100, "a percentile is from 0 to 100, not %g",
                   percentiles[i]);
        of_stored[i] = description->slope < 0 ? 100 - percentiles[i] : percentiles[i];
    }
    const int64_t channels = channel_axis == NO_AXIS ? 1 : description->shape.dims[channel_axis];
    survey pass = {source, channel_axis, {0, channels}, NULL, false};
    fv_status status = io_new(pass.tallies, channels);
    if (status == FV_OK) status = percentiles ? survey_groups(&pass, channels, of_stored) : make_pass(&pass);
    for (int64_t i = 0; i < channels && status == FV_OK; i++) statistics[i] = conclude(&pass.tallies[i], description);
    free(pass.tallies);
    return status;
}
