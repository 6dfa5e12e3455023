#include "statistics.h"

fv_status statistics_create(statistics *values, const fv_tensor *tensor, int64_t axis) {
    *values = (statistics){.channel_count = axis == WHOLE ? 1 : fv_tensor_shape(tensor)->dims[axis]};
    FV_TRY(fv_new(values->channels, values->channel_count));
    for (int64_t i = 0; i < values->channel_count; i++) values->channels[i] = (channel){INFINITY, -INFINITY, 0, 0};
    return FV_OK;
}

void statistics_free(statistics *values) {
    free(values->channels);
    free(values->bins);
    *values = (statistics){0};
}

static channel merged(channel a, channel b) {
    return (channel){b.low < a.low ? b.low : a.low, b.high > a.high ? b.high : a.high, a.sum + b.sum,
                     a.squares + b.squares};
}

channel statistics_total(const statistics *values) {
    channel total = {INFINITY, -INFINITY, 0, 0};
    for (int64_t i = 0; values->channels && i < values->channel_count; i++) total = merged(total, values->channels[i]);
    return total;
}

static void add_to_bins(statistics *values, const float *x, int64_t count) {
    const double density = BINS / ((double)values->high - values->low);
    for (int64_t i = 0; i < count; i++) {
        const double place = (x[i] - (double)values->low) * density;
        values->bins[place >= BINS ? BINS - 1 : place > 0 ? (int)place : 0] += x[i] != 0;
    }
}

static void add_to_channel(statistics *values, channel *own, const fv_array *part, int64_t first, int64_t count) {
    channel sum = *own;
    for (int64_t i = first; i < first + count; i++) {
        const float x =
            part->dtype == FV_F32 ? ((const float *)part->data)[i] : (float)fv_load_real(part->data, part->dtype, i);
        if (isfinite(x))
            sum = merged(sum, (channel){x, x, x, (double)x * x});
        else
            values->strays++;
    }
    *own = sum;
}

fv_status statistics_add(statistics *values, int64_t axis, const fv_region *box, fv_dtype dtype, const void *dense) {
    const fv_array part = {dtype, fv_region_shape(box), (void *)dense};
    const int64_t count = fv_shape_count(&part.shape);
    values->count += count;
    if (values->bins) {
        add_to_bins(values, dense, count);
        return FV_OK;
    }
    FV_REQUIRE(axis == WHOLE || (axis < box->rank && box->spans[axis].end <= values->channel_count),
               "it has more channels than the first sample");
    const fv_span span = axis == WHOLE ? (fv_span){0, 1} : box->spans[axis];
    const int64_t inner = fv_shape_product(&part.shape, axis + 1, part.shape.rank);
    for (int64_t at = 0; at < count;)
        for (int64_t i = span.begin; i < span.end; i++, at += inner)
            add_to_channel(values, &values->channels[i], &part, at, inner);
    return FV_OK;
}
