/* Boxes of a tensor, made into pieces of its file. The work goes by the file's coordinates. */
#include "writer.h"
#include "lines.h"

/* A value strays by as much as it lies more than this part of the range outside it. A range plainly does not fit if the
 * root mean square of that is over the second part: so overshoot at edges is clipped, and -1..1 or 0..255 refused. */
#define OVERSHOOT 0.25
#define MOST_STRAYING 0.02

typedef struct transfer {
    writer *output;
    block tensor; /* at its first channel, by the file's axes */
    int64_t channel_stride, first_channel;
    block planes[2]; /* of the origin, by side_plane; without data where not needed */
} transfer;

static int64_t channel_count(const writer *output) { return extent_on(&output->shape, output->channel_axis); }

/* ---- The origin's planes ---- */

/* In elements of the origin, from the centre of its first. */
static double position_of(const placement *place, int64_t index) {
    return place->start + ((double)index + 0.5) * place->step - 0.5;
}

static int64_t clamped(double position, fv_span span) {
    return fv_min(fv_max((int64_t)floor(position), span.begin), span.end - 1);
}

static fv_status read_plane(transfer *job, side_plane plane, const fv_region *piece) {
    const writer *output = job->output;
    fv_region box = fv_region_whole(&output->origin->shape);
    if (output->origin->channel_axis != NO_AXIS) box.spans[output->origin->channel_axis].end = 1;
    for (int axis = 0; axis < output->shape.rank; axis++) {
        const placement *place = &output->placements[axis];
        if (place->from == NO_AXIS) continue;
        const fv_span all = box.spans[place->from];
        const fv_span span =
            output->file_axes[axis] == NO_AXIS ? (fv_span){0, 1} : piece->spans[output->file_axes[axis]];
        box.spans[place->from] = (fv_span){clamped(position_of(place, span.begin), all),
                                           clamped(ceil(position_of(place, span.end - 1)), all) + 1};
    }
    job->planes[plane] = block_dense(malloc((size_t)box_count(&box) * sizeof(float)), FV_F32, &box);
    if (!job->planes[plane].data) return fv_out_of_memory();
    return reader_read_plane(output->origin, plane, &box, job->planes[plane].data);
}

/* Two elements of a plane along one axis, as offsets, and the share of the second. */
typedef struct taps {
    int64_t first, second;
    double share;
} taps;

static taps taps_at(const block *plane, const placement *place, int64_t index, bool is_smooth) {
    if (place->from == NO_AXIS) return (taps){0};
    const fv_span span = plane->box.spans[place->from];
    const double position = position_of(place, index) + (is_smooth ? 0 : 0.5);
    const int64_t stride = plane->strides[place->from];
    return (taps){(clamped(position, span) - span.begin) * stride, (clamped(position + 1, span) - span.begin) * stride,
                  is_smooth ? position - floor(position) : 0};
}

/* Alpha is interpolated along the line and one other axis. No-data comes from the nearest element. */
static void sample_plane(const transfer *job, side_plane which, const int64_t index[], int along, int64_t count,
                         double *values) {
    const writer *output = job->output;
    const block *plane = &job->planes[which];
    const placement *inner = &(placement){.from = NO_AXIS};
    const float *samples = plane->data;
    taps across = {0};
    for (int axis = 0; axis < output->shape.rank; axis++) {
        const int own = output->file_axes[axis];
        if (own == along && own != NO_AXIS) {
            inner = &output->placements[axis];
            continue;
        }
        const taps next = taps_at(plane, &output->placements[axis], own == NO_AXIS ? 0 : index[own],
                                  which == ALPHA_PLANE && !across.share);
        samples += next.first;
        if (next.share) across = (taps){0, next.second - next.first, next.share};
    }
    for (int64_t i = 0; i < count; i++) {
        const taps at = taps_at(plane, inner, along == NO_AXIS ? 0 : index[along] + i, which == ALPHA_PLANE);
        const float *upper = samples, *lower = samples + across.second;
        values[i] = (upper[at.first] * (1 - at.share) + upper[at.second] * at.share) * (1 - across.share) +
                    (lower[at.first] * (1 - at.share) + lower[at.second] * at.share) * across.share;
    }
}

/* ---- Values ---- */

static fv_status refuse_range(const writer *output) {
    const double least = (output->least - output->offset) / output->factor,
                 most = (output->most - output->offset) / output->factor;
    const double black = (output->plausible.low - output->offset) / output->factor;
    const double white = (output->plausible.high - output->offset) / output->factor;
    const char *widest = output->description.content == FV_SOUND ? "0:32768" : "0:65535";
    const char *usual_range = most > 1024 * white ? widest : most > 16 * white ? "0:255" : "-1:1";
    return fv_fail(
        FV_ERROR_INVALID,
        "its values reach %.3g, far outside the %g to %g that it holds: give the model's black and white, as with "
        "--output-range %s, or write reals to .tif or .npy",
        white - most < least - black ? most : least, black, white, usual_range);
}

/* Beyond these, a value strays. */
static value_range tolerated(const writer *output) {
    const value_range *range = &output->plausible;
    const double margin = range->kind == GIVEN ? OVERSHOOT * (range->high - range->low) : INFINITY;
    return (value_range){GIVEN, range->low - margin, range->high + margin};
}

static fv_status check_values(writer *output, const double *values, int64_t count) {
    const double low = tolerated(output).low, high = tolerated(output).high,
                 span = output->plausible.high - output->plausible.low;
    int64_t inside = 0;
    for (int64_t i = 0; i < count; i++) inside += (values[i] >= low) & (values[i] <= high);
    for (int64_t i = 0; inside < count && i < count; i++) {
        FV_REQUIRE(!isnan(values[i]) || output->has_mark,
                   "it would hold NaN, which %s cannot: give --output-no-data, or write reals to .tif or .npy",
                   fv_dtype_name(output->description.dtype));
        if (!(values[i] < low || values[i] > high)) continue;
        output->strayed += pow(fmax(low - values[i], values[i] - high) / span, 2);
        output->least = fmin(output->least, values[i]);
        output->most = fmax(output->most, values[i]);
    }
    const bool fits =
        inside == count || output->strayed <= pow(MOST_STRAYING, 2) * (double)fv_shape_count(&output->shape);
    return fits ? FV_OK : refuse_range(output);
}

/* NaN becomes the mark, and what would be stored as the mark steps aside. */
static void put_marks(const writer *output, double *values, int64_t count) {
    const fv_dtype dtype = output->description.dtype;
    const double mark = output->mark, reach = is_real(dtype) ? 0 : 0.5;
    const double low = reach && mark == least_of(dtype) ? -INFINITY : mark - reach;
    const double high = reach && mark == largest_of(dtype) ? INFINITY : mark + reach;
    for (int64_t i = 0; !isnan(output->near_mark) && i < count; i++)
        values[i] = values[i] >= low && values[i] <= high ? output->near_mark : values[i];
    for (int64_t i = 0; i < count; i++) values[i] = isnan(values[i]) ? mark : values[i];
}

static fv_status convert_samples(writer *output, line source, const double *mask, line target, int64_t count) {
    const bool pixels_fit = is_pixel_type(source.dtype) && largest_of(source.dtype) <= largest_of(target.dtype);
    const bool copies = !is_real(source.dtype) && !is_real(target.dtype) && output->factor == 1 && !output->offset;
    if (copies && !pixels_fit) FV_TRY(line_copy_integers(source, target, count));
    if (copies && !pixels_fit && !mask) return FV_OK;
    const pixel_scale scale = {(float)output->factor,
                               (float)output->offset,
                               (float)tolerated(output).low,
                               (float)tolerated(output).high,
                               0,
                               target.dtype == FV_U8 ? UINT8_MAX : UINT16_MAX};
    if (source.dtype == FV_F32 && is_pixel_type(target.dtype) && target.stride == 1 && !mask && !output->has_mark &&
        line_to_pixels(source, scale, target, count))
        return FV_OK;
    double values[BATCH];
    line_load(source, count, values);
    for (int64_t i = 0; i < count; i++) values[i] = values[i] * output->factor + output->offset;
    for (int64_t i = 0; mask && i < count; i++) values[i] = mask[i] ? NAN : values[i];
    if (output->refuses_nan || (mask && !is_real(target.dtype))) FV_TRY(check_values(output, values, count));
    if (output->has_mark) put_marks(output, values, count);
    line_store(target, count, values);
    return FV_OK;
}

static void write_alpha(const transfer *job, const int64_t index[], int along, const double *mask, line target,
                        int64_t count) {
    double values[BATCH];
    for (int64_t i = 0; i < count; i++) values[i] = 1;
    if (job->planes[ALPHA_PLANE].data) sample_plane(job, ALPHA_PLANE, index, along, count, values);
    for (int64_t i = 0; i < count; i++) values[i] = mask && mask[i] ? 0 : values[i] * job->output->opaque;
    line_store(target, count, values);
}

static fv_status convert_line(void *user, const block *piece, const int64_t index[], int along, int64_t count) {
    const transfer *job = user;
    writer *output = job->output;
    const fv_span bands = output->band_axis == NO_AXIS ? (fv_span){0, 1} : piece->box.spans[output->band_axis];
    const line source = line_at(&job->tensor, index, along);
    line target = line_at(piece, index, along);
    double marks[BATCH], *mask = job->planes[NO_DATA_PLANE].data ? marks : NULL;
    if (mask) sample_plane(job, NO_DATA_PLANE, index, along, count, mask);
    for (int64_t band = bands.begin; band < bands.end; band++) {
        const int64_t channel = output->swaps_colours ? swap_red_and_blue(band, channel_count(output)) : band;
        if (band == channel_count(output))
            write_alpha(job, index, along, mask, target, count);
        else
            FV_TRY(convert_samples(output, line_moved(source, (channel - job->first_channel) * job->channel_stride),
                                   mask, target, count));
        if (output->band_axis != NO_AXIS) target.first += piece->strides[output->band_axis];
    }
    return FV_OK;
}

/* ---- Pieces ---- */

static fv_status write_piece(transfer *job, const block *piece) {
    writer *output = job->output;
    const int bands = output->band_axis;
    fv_status status = FV_OK;
    if (output->marks && output->origin->met_no_data) status = read_plane(job, NO_DATA_PLANE, &piece->box);
    if (status == FV_OK && output->adds_alpha && output->origin->drops_alpha &&
        piece->box.spans[bands].end > channel_count(output))
        status = read_plane(job, ALPHA_PLANE, &piece->box);
    fv_region places = piece->box;
    if (bands != NO_AXIS) places.spans[bands].end = places.spans[bands].begin + 1;
    if (status == FV_OK) status = io_about(output->path, block_visit_lines(piece, &places, bands, convert_line, job));
    for (size_t i = 0; i < FV_COUNT(job->planes); i++) {
        free(job->planes[i].data);
        job->planes[i].data = NULL;
    }
    return status == FV_OK ? sink_write_block(output->sink, piece) : status;
}

/* A piece of a smaller output stands for a larger one of the origin's planes. */
static int64_t piece_elements(const writer *output) {
    double elements = PIECE_ELEMENTS;
    for (int axis = 0; axis < output->shape.rank && (output->marks || output->adds_alpha); axis++)
        elements /= fmax(output->placements[axis].step, 1);
    return (int64_t)elements;
}

static fv_status write_bands(transfer *job, fv_span bands) {
    const writer *output = job->output;
    fv_region box = job->tensor.box;
    if (output->band_axis != NO_AXIS) box.spans[output->band_axis] = bands;
    const fv_shape extents = fv_region_shape(&box);
    const grid slabs = {extents, slab_shape(&extents, output->band_axis, piece_elements(output))};
    void *memory = malloc(bytes_of(&slabs.chunk, output->description.dtype));
    fv_status status = memory ? FV_OK : fv_out_of_memory();
    for (int64_t i = 0, count = grid_count(&slabs); i < count && status == FV_OK; i++) {
        const fv_region part = box_moved(grid_box(&slabs, i), &box);
        const block piece =
            block_planar(memory, output->description.dtype, &part, output->is_bare ? NO_AXIS : output->band_axis);
        status = write_piece(job, &piece);
    }
    free(memory);
    return status;
}

fv_status writer_write(writer *output, const fv_region *box, void *dense) {
    if (output->keeps_values && output->is_bare) return fv_sink_write(output->sink, box, dense);
    if (fv_region_empty(box)) return FV_OK;
    const block given = block_dense(dense, output->dtype, box);
    const int64_t count = channel_count(output);
    const fv_span channels = output->channel_axis == NO_AXIS ? (fv_span){0, 1} : box->spans[output->channel_axis];
    transfer job = {output,
                    {dense, output->dtype, fv_region_whole(&output->description.shape), {0}},
                    output->channel_axis == NO_AXIS ? 0 : given.strides[output->channel_axis],
                    channels.begin,
                    {{0}}};
    for (int axis = 0; axis < box->rank; axis++) {
        if (axis == output->channel_axis || output->file_axes[axis] == NO_AXIS) continue;
        job.tensor.box.spans[output->file_axes[axis]] = box->spans[axis];
        job.tensor.strides[output->file_axes[axis]] = given.strides[axis];
    }
    if (output->keeps_values) {
        if (output->band_axis != NO_AXIS) job.tensor.box.spans[output->band_axis] = channels;
        if (output->band_axis != NO_AXIS) job.tensor.strides[output->band_axis] = job.channel_stride;
        return sink_write_block(output->sink, &job.tensor);
    }
    if (length_of(channels) == count) return write_bands(&job, (fv_span){0, count + output->adds_alpha});
    for (int64_t channel = channels.begin; channel < channels.end; channel++) {
        const int64_t band = output->swaps_colours ? swap_red_and_blue(channel, count) : channel;
        FV_TRY(write_bands(&job, (fv_span){band, band + 1}));
    }
    return output->adds_alpha && !channels.begin ? write_bands(&job, (fv_span){count, count + 1}) : FV_OK;
}

void writer_free(writer *output) {
    fv_sink_close(output->sink);
    fv_description_clear(&output->description);
    *output = (writer){0};
}
