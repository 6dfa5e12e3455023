#include "fitting/blend.h"

#include <math.h>

enum { DEVIATIONS_A_WINDOW = 8, WRITES_A_BAND = 4, LANES = 8 };

#define LEAST_WEIGHT 1e-3F

/* ---- Memory ---- */

enum { PROFILE, WEIGHTS, SUMS, ROWS, PARTS };

static int64_t band_height(const fv_blender *blender, const fv_grid *grid) {
    return fv_min(blender->size.dims[0], fv_slide_extent(grid->axes, blender->size.dims[0]));
}

/* Where each part begins, and the last ends. */
static void lay_out(const fv_blender *blender, const fv_grid *grid, uint64_t offsets[PARTS + 1]) {
    const uint64_t height = (uint64_t)band_height(blender, grid),
                   channels = (uint64_t)(blender->outer * blender->inner);
    uint64_t row = 1;
    for (int64_t axis = 1; axis < grid->rank; axis++)
        row *= (uint64_t)fv_slide_longest_cell(&grid->axes[axis], blender->size.dims[axis]);
    const uint64_t bytes[] = {
        [PROFILE] = (uint64_t)fv_shape_count(&blender->size) * sizeof(float),
        [WEIGHTS] = height * row * sizeof(float),
        [SUMS] = height * row * channels * sizeof(float),
        [ROWS] = (height + WRITES_A_BAND - 1) / WRITES_A_BAND * row * channels * fv_dtype_size(blender->output.dtype),
    };
    offsets[0] = 0;
    for (int i = 0; i < PARTS; i++) offsets[i + 1] = offsets[i] + fv_align(bytes[i], FV_ALIGNMENT);
}

uint64_t fv_blender_bytes(const fv_blender *blender, const fv_grid *grid) {
    uint64_t offsets[PARTS + 1];
    lay_out(blender, grid, offsets);
    return offsets[PARTS];
}

/* The weights are those of the input's elements; an output of another size takes the nearest. */
static float gaussian(int64_t position, int64_t size, int64_t window) {
    const double length = (double)window, nearest = floor(((double)position + 0.5) * length / (double)size);
    const double deviations = (nearest - (length - 1) / 2) * DEVIATIONS_A_WINDOW / length;
    return (float)exp(-deviations * deviations / 2);
}

static void fill_profile(const fv_blender *blender, const fv_grid *grid, fv_blend blend) {
    float *profile = blender->profile;
    int64_t filled = 1;
    profile[0] = 1;
    for (int64_t axis = grid->rank; axis-- > 0; filled *= blender->size.dims[axis]) {
        const int64_t size = blender->size.dims[axis];
        for (int64_t position = size; position-- > 0;) {
            const float weight = blend == FV_BLEND_GAUSSIAN ? gaussian(position, size, grid->axes[axis].window) : 1;
            for (int64_t i = 0; i < filled; i++) profile[position * filled + i] = profile[i] * weight;
        }
    }
    for (int64_t i = 0; i < filled; i++) profile[i] = profile[i] < LEAST_WEIGHT ? LEAST_WEIGHT : profile[i];
}

void fv_blender_start(fv_blender *blender, const fv_grid *grid, fv_blend blend, void *memory) {
    uint64_t offsets[PARTS + 1];
    lay_out(blender, grid, offsets);
    blender->profile = memory;
    blender->weights = blender->profile + offsets[WEIGHTS] / sizeof(float);
    blender->sums = blender->profile + offsets[SUMS] / sizeof(float);
    blender->rows = (char *)memory + offsets[ROWS];
    fill_profile(blender, grid, blend);
}

void fv_blender_enter(fv_blender *blender, const fv_grid *grid, const fv_cursor *cursor) {
    blender->band = blender->cell = fv_cursor_cell(grid, cursor, &blender->size);
    blender->box = fv_cursor_box(grid, cursor, &blender->output.shape, blender->first, &blender->cell);
    blender->band.spans[0].end = blender->band.spans[0].begin + band_height(blender, grid);
    const size_t bytes = (size_t)fv_region_count(&blender->band) * sizeof(float);
    memset(blender->weights, 0, bytes);
    memset(blender->sums, 0, bytes * (size_t)(blender->outer * blender->inner));
}

/* ---- Arithmetic. The blocks of a fixed length are there for the compiler to vectorise. ---- */

static void add_products(float *restrict sums, const float *restrict weights, const float *restrict values,
                         int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++) sums[i + lane] += weights[i + lane] * values[i + lane];
    for (; i < count; i++) sums[i] += weights[i] * values[i];
}

static void divide(float *restrict means, const float *restrict sums, const float *restrict weights, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++) means[i + lane] = sums[i + lane] / weights[i + lane];
    for (; i < count; i++) means[i] = sums[i] / weights[i];
}

static bool has_float_planes(const fv_blender *blender) {
    return blender->output.dtype == FV_F32 && blender->inner == 1;
}

typedef struct addition {
    const fv_blender *blender;
    const void *values;
    int64_t window_places, band_places;
} addition;

static fv_status add_run(void *user, int64_t from, int64_t to, int64_t count) {
    const addition *job = user;
    const fv_blender *blender = job->blender;
    const float *profile = blender->profile + from;
    const int64_t inner = blender->inner;
    for (int64_t i = 0; i < count; i++) blender->weights[to + i] += profile[i];
    for (int64_t plane = 0; plane < blender->outer; plane++) {
        float *sums = blender->sums + (plane * job->band_places + to) * inner;
        int64_t source = (plane * job->window_places + from) * inner;
        if (has_float_planes(blender)) {
            add_products(sums, profile, (const float *)job->values + source, count);
            continue;
        }
        for (int64_t i = 0; i < count; i++)
            for (int64_t channel = 0; channel < inner; channel++)
                *sums++ += profile[i] * (float)fv_load_real(job->values, blender->output.dtype, source++);
    }
    return FV_OK;
}

/* Puts the means of `count` places of the band, from `first`, in `rows`. */
static void take_means(const fv_blender *blender, int64_t first, int64_t count) {
    const float *weights = blender->weights + first;
    for (int64_t plane = 0, target = 0; plane < blender->outer; plane++) {
        const float *sums = blender->sums + (plane * fv_region_count(&blender->band) + first) * blender->inner;
        if (has_float_planes(blender)) {
            divide((float *)blender->rows + plane * count, sums, weights, count);
            continue;
        }
        for (int64_t i = 0; i < count; i++)
            for (int64_t channel = 0; channel < blender->inner; channel++)
                fv_store_real(blender->rows, blender->output.dtype, target++, *sums++ / weights[i]);
    }
}

/* ---- The band ---- */

static int64_t row_places(const fv_blender *blender) {
    return fv_region_count(&blender->band) / fv_span_length(blender->band.spans[0]);
}

static fv_status close_up(void *user, int64_t from, int64_t to, int64_t count) {
    const fv_blender *blender = user;
    const size_t size = fv_dtype_size(blender->output.dtype);
    memmove((char *)blender->rows + (size_t)to * size, (char *)blender->rows + (size_t)from * size,
            (size_t)count * size);
    return FV_OK;
}

static fv_status write_selected(const fv_blender *blender, const fv_region *box) {
    if (!fv_region_overlap(box, &blender->selection)) return FV_OK;
    const fv_region common = fv_region_common(box, &blender->selection);
    const fv_region place = fv_region_within(&common, &blender->selection);
    fv_binding target = blender->output;
    target.shape = fv_region_shape(&blender->selection);
    FV_TRY(fv_region_visit_pair(box, &common, &common, close_up, (void *)blender));
    return fv_binding_write(&target, &place, blender->rows);
}

static fv_status write_rows(const fv_blender *blender, int64_t end) {
    const fv_span held = blender->band.spans[0];
    const int64_t most = fv_ceil_div(fv_span_length(held), WRITES_A_BAND), row = row_places(blender);
    fv_region box = blender->box;
    for (int64_t begin = held.begin; begin < end; begin += most) {
        const int64_t count = fv_min(most, end - begin);
        box.spans[blender->first] = (fv_span){begin, begin + count};
        take_means(blender, (begin - held.begin) * row, count * row);
        FV_TRY(blender->selection.rank ? write_selected(blender, &box)
                                       : fv_binding_write(&blender->output, &box, blender->rows));
    }
    return FV_OK;
}

static void drop_front(float *values, int64_t count, int64_t dropped) {
    memmove(values, values + dropped, (size_t)(count - dropped) * sizeof *values);
    memset(values + count - dropped, 0, (size_t)dropped * sizeof *values);
}

static fv_status move_down(fv_blender *blender, int64_t rows) {
    fv_span *held = blender->band.spans;
    const int64_t places = fv_region_count(&blender->band), dropped = rows * row_places(blender);
    FV_TRY(write_rows(blender, held->begin + rows));
    drop_front(blender->weights, places, dropped);
    for (int64_t plane = 0, inner = blender->inner; plane < blender->outer; plane++)
        drop_front(blender->sums + plane * places * inner, places * inner, dropped * inner);
    *held = (fv_span){held->begin + rows, held->end + rows};
    return FV_OK;
}

fv_status fv_blender_add(fv_blender *blender, const fv_region *window, const void *values) {
    const int64_t passed = window->spans[0].begin - blender->band.spans[0].begin;
    if (passed > 0) FV_TRY(move_down(blender, passed));
    const fv_region common = fv_region_common(window, &blender->band);
    addition job = {blender, values, fv_region_count(window), fv_region_count(&blender->band)};
    return fv_region_visit_pair(window, &blender->band, &common, add_run, &job);
}

fv_status fv_blender_finish(fv_blender *blender) { return write_rows(blender, blender->cell.spans[0].end); }
