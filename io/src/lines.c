#include "lines.h"
#include "wide.h"

enum { COLOURS = 3 };

line line_at(const block *memory, const int64_t index[], int axis) {
    return (line){memory->data, memory->dtype, block_offset(memory, index),
                  axis == NO_AXIS ? 0 : memory->strides[axis]};
}

fv_status block_visit_lines(const block *memory, const fv_region *box, int skipped, line_visitor *visit, void *user) {
    const int along = box_line_axis(box, skipped);
    int64_t index[FV_MAX_RANK];
    box_start(box, index);
    do {
        if (along == NO_AXIS) {
            FV_TRY(visit(user, memory, index, along, 1));
            continue;
        }
        const fv_span span = box->spans[along];
        for (index[along] = span.begin; index[along] < span.end; index[along] += BATCH)
            FV_TRY(visit(user, memory, index, along, fv_min(BATCH, span.end - index[along])));
    } while (box_next(box, along, index));
    return FV_OK;
}

double largest_of(fv_dtype dtype) {
    if (is_real(dtype) || dtype == FV_BOOL) return 1;
    return ldexp(1, 8 * (int)fv_dtype_size(dtype) - is_signed(dtype)) - 1;
}

double least_of(fv_dtype dtype) { return is_signed(dtype) ? -largest_of(dtype) - 1 : 0; }

double as_stored(fv_dtype dtype, double value) {
    uint64_t element = 0;
    line_store((line){&element, dtype, 0, 1}, 1, &value);
    return fv_load_real(&element, dtype, 0);
}

double no_data_of(const fv_description *description) {
    if (!description->has_no_data) return NAN;
    return is_real(description->dtype) ? as_stored(description->dtype, description->no_data) : description->no_data;
}

/* Billions of samples pass through here, so the types of images and models have loops of their own, and dense lines
 * one that the compiler can vectorise. */
#define EACH(type, statement)                                                                                          \
    do {                                                                                                               \
        type *restrict at = (type *)samples.data + samples.first;                                                      \
        if (samples.stride == 1)                                                                                       \
            for (int64_t i = 0; i < count; i++, at++) statement;                                                       \
        else                                                                                                           \
            for (int64_t i = 0; i < count; i++, at += samples.stride) statement;                                       \
    } while (0)

void line_load(line samples, int64_t count, double *values) {
    switch (samples.dtype) {
    case FV_U8: EACH(uint8_t, values[i] = *at); break;
    case FV_U16: EACH(uint16_t, values[i] = *at); break;
    case FV_I16: EACH(int16_t, values[i] = *at); break;
    case FV_F32: EACH(float, values[i] = *at); break;
    default:
        for (int64_t i = 0; i < count; i++)
            values[i] = fv_load_real(samples.data, samples.dtype, samples.first + i * samples.stride);
    }
}

static inline int32_t quantise(double value, double largest) {
    const double raised = value + 0.5, positive = raised > 0 ? raised : 0;
    return (int32_t)(positive < largest ? positive : largest);
}

void line_store(line samples, int64_t count, const double *values) {
    switch (samples.dtype) {
    case FV_U8: EACH(uint8_t, *at = (uint8_t)quantise(values[i], UINT8_MAX)); break;
    case FV_U16: EACH(uint16_t, *at = (uint16_t)quantise(values[i], UINT16_MAX)); break;
    case FV_F32: EACH(float, *at = (float)values[i]); break;
    default:
        for (int64_t i = 0; i < count; i++)
            fv_store_real(samples.data, samples.dtype, samples.first + i * samples.stride,
                          is_real(samples.dtype) ? values[i] : round(values[i]));
    }
}

static inline void scale_bytes(const uint8_t *restrict at, int64_t stride, double factor, double offset, int64_t count,
                               float *restrict values) {
    for (int64_t i = 0; i < count; i++) values[i] = (float)(offset + factor * at[i * stride]);
}

static inline void from_pixels(line samples, double factor, double offset, line target, int64_t count) {
    float *restrict values = (float *)target.data + target.first;
    if (target.stride == 1) prefetch_after(values, (size_t)count * sizeof *values);
    if (samples.dtype == FV_U8 && samples.stride == COLOURS && target.stride == 1)
        scale_bytes((const uint8_t *)samples.data + samples.first, COLOURS, factor, offset, count, values);
    else if (samples.dtype == FV_U8)
        EACH(uint8_t, values[i * target.stride] = (float)(offset + factor * *at));
    else
        EACH(uint16_t, values[i * target.stride] = (float)(offset + factor * *at));
}

WIDE(from_pixels, (line samples, double factor, double offset, line target, int64_t count),
     (samples, factor, offset, target, count))

void line_from_pixels(line samples, double factor, double offset, line target, int64_t count) {
    wide_from_pixels(samples, factor, offset, target, count);
}

/* The ends are variables, for which compilers use the instructions for the least and the largest. */
static inline int32_t round_float(float value, const pixel_scale *scale, int32_t *inside) {
    const float scaled = value * scale->factor + scale->offset, raised = scaled + 0.5F;
    const float positive = raised > scale->black ? raised : scale->black;
    *inside &= (scaled >= scale->low ? -1 : 0) & (scaled <= scale->high ? -1 : 0);
    return (int32_t)(positive < scale->white ? positive : scale->white);
}

static inline void to_pixels(line samples, pixel_scale scale, line target, int64_t count, bool *fits) {
    uint8_t *restrict bytes = (uint8_t *)target.data + target.first;
    uint16_t *restrict words = (uint16_t *)target.data + target.first;
    int32_t inside = -1;
    if (samples.stride == 1) prefetch_after((float *)samples.data + samples.first, (size_t)count * sizeof(float));
    if (target.dtype == FV_U8)
        EACH(const float, bytes[i] = (uint8_t)round_float(*at, &scale, &inside));
    else
        EACH(const float, words[i] = (uint16_t)round_float(*at, &scale, &inside));
    *fits = inside;
}

WIDE(to_pixels, (line samples, pixel_scale scale, line target, int64_t count, bool *fits),
     (samples, scale, target, count, fits))

bool line_to_pixels(line source, pixel_scale scale, line target, int64_t count) {
    bool fits;
    wide_to_pixels(source, scale, target, count, &fits);
    return fits;
}

static inline void add_pairs(line samples, int64_t step, int64_t count, uint32_t *restrict sums) {
    const uint8_t *bytes = (const uint8_t *)samples.data + samples.first;
    const uint16_t *words = (const uint16_t *)samples.data + samples.first;
    if (samples.dtype == FV_U8)
        for (int64_t i = 0; i < count; i++) sums[i] += (uint16_t)(bytes[2 * i * step] + bytes[(2 * i + 1) * step]);
    else
        for (int64_t i = 0; i < count; i++) sums[i] += (uint32_t)words[2 * i * step] + words[(2 * i + 1) * step];
}

static inline void halve_pixels(const line lines[], int line_count, line samples, int64_t count) {
    const int shift = __builtin_ctz(2 * (unsigned)line_count);
    uint32_t sums[BATCH];
    for (int64_t i = 0; i < count; i++) sums[i] = (uint32_t)line_count;
    for (const line *each = lines; each < lines + line_count; each++) {
        if (each->stride == 1)
            add_pairs(*each, 1, count, sums);
        else
            add_pairs(*each, each->stride, count, sums);
    }
    if (samples.dtype == FV_U8)
        EACH(uint8_t, *at = (uint8_t)(sums[i] >> shift));
    else
        EACH(uint16_t, *at = (uint16_t)(sums[i] >> shift));
}

WIDE(halve_pixels, (const line lines[], int line_count, line target, int64_t count), (lines, line_count, target, count))

void line_halve_pixels(const line lines[], int line_count, line target, int64_t count) {
    wide_halve_pixels(lines, line_count, target, count);
}

fv_status line_copy_integers(line source, line target, int64_t count) {
    const bool sign_changes = (source.dtype == FV_U64) != (target.dtype == FV_U64);
    for (int64_t i = 0; i < count; i++) {
        const int64_t from = source.first + i * source.stride, to = target.first + i * target.stride;
        const int64_t value = fv_load_integer(source.data, source.dtype, from);
        fv_store_integer(target.data, target.dtype, to, value);
        FV_REQUIRE(fv_load_integer(target.data, target.dtype, to) == value && !(sign_changes && value < 0),
                   "the value %.0f does not fit %s", fv_load_real(source.data, source.dtype, from),
                   fv_dtype_name(target.dtype));
    }
    return FV_OK;
}
