#include "boxes.h"
#include "wide.h"

enum { LONG_LINE = 16 };

int64_t box_count(const fv_region *box) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < box->rank; axis++) count *= fv_max(length_of(box->spans[axis]), 0);
    return count;
}

fv_region box_common(const fv_region *a, const fv_region *b) {
    fv_region common = {.rank = a->rank};
    for (int64_t axis = 0; axis < a->rank; axis++)
        common.spans[axis] = (fv_span){fv_max(a->spans[axis].begin, b->spans[axis].begin),
                                       fv_min(a->spans[axis].end, b->spans[axis].end)};
    return common;
}

fv_region box_moved(fv_region box, const fv_region *outer) {
    for (int64_t axis = 0; axis < box.rank; axis++) {
        box.spans[axis].begin += outer->spans[axis].begin;
        box.spans[axis].end += outer->spans[axis].begin;
    }
    return box;
}

fv_status box_check(const fv_region *box, const fv_shape *shape) {
    FV_REQUIRE(box->rank == shape->rank, "it has %" PRId64 " axes, but the box has %" PRId64, shape->rank, box->rank);
    for (int64_t axis = 0; axis < box->rank; axis++) {
        const fv_span span = box->spans[axis];
        FV_REQUIRE(0 <= span.begin && span.begin <= span.end && span.end <= shape->dims[axis],
                   "the box %s lies outside its %s", fv_region_text(box).text, fv_shape_text(shape).text);
    }
    return FV_OK;
}

void box_start(const fv_region *box, int64_t index[]) {
    for (int64_t axis = 0; axis < box->rank; axis++) index[axis] = box->spans[axis].begin;
}

bool box_next(const fv_region *box, int held, int64_t index[]) {
    for (int axis = (int)box->rank - 1; axis >= 0; axis--) {
        if (axis == held) continue;
        if (++index[axis] < box->spans[axis].end) return true;
        index[axis] = box->spans[axis].begin;
    }
    return false;
}

int box_line_axis(const fv_region *box, int skipped) {
    int longest = NO_AXIS;
    for (int axis = (int)box->rank - 1; axis >= 0; axis--) {
        if (axis == skipped) continue;
        if (length_of(box->spans[axis]) >= LONG_LINE) return axis;
        if (longest == NO_AXIS || length_of(box->spans[axis]) > length_of(box->spans[longest])) longest = axis;
    }
    return longest;
}

block block_dense(void *data, fv_dtype dtype, const fv_region *box) {
    block memory = {data, dtype, *box, {0}};
    for (int64_t axis = box->rank - 1, stride = 1; axis >= 0; stride *= length_of(box->spans[axis--]))
        memory.strides[axis] = stride;
    return memory;
}

block block_planar(void *data, fv_dtype dtype, const fv_region *box, int band_axis) {
    if (band_axis == NO_AXIS) return block_dense(data, dtype, box);
    fv_region plane = *box;
    plane.spans[band_axis].end = plane.spans[band_axis].begin + 1;
    block memory = block_dense(data, dtype, &plane);
    memory.box = *box;
    memory.strides[band_axis] = box_count(&plane);
    return memory;
}

bool block_is_dense(const block *memory) {
    const block dense = block_dense(NULL, memory->dtype, &memory->box);
    for (int64_t axis = 0; axis < dense.box.rank; axis++)
        if (length_of(dense.box.spans[axis]) > 1 && memory->strides[axis] != dense.strides[axis]) return false;
    return true;
}

int64_t block_offset(const block *memory, const int64_t index[]) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < memory->box.rank; axis++)
        offset += (index[axis] - memory->box.spans[axis].begin) * memory->strides[axis];
    return offset;
}

/* A size that the compiler knows makes each copy one move. */
static inline void copy_spaced(char *target, int64_t target_step, const char *source, int64_t source_step, size_t size,
                               int64_t count) {
    for (; count--; target += target_step, source += source_step) memcpy(target, source, size);
}

static void copy_runs(char *target, int64_t target_step, const char *source, int64_t source_step, size_t size,
                      int64_t count) {
    switch (size) {
    case 1: copy_spaced(target, target_step, source, source_step, 1, count); break;
    case 2: copy_spaced(target, target_step, source, source_step, 2, count); break;
    case 4: copy_spaced(target, target_step, source, source_step, 4, count); break;
    default: copy_spaced(target, target_step, source, source_step, size, count);
    }
}

/* Rows in planes, on their way to rows of pixels. The steps count elements. */
typedef struct weaving {
    char *pixels;
    const char *planes;
    int64_t plane_step, count;
    int64_t rows, pixels_step, row_step;
} weaving;

#define WEAVE(type, bands)                                                                                             \
    do {                                                                                                               \
        type *restrict pixels = (type *)rows.pixels;                                                                   \
        const type *restrict planes = (const type *)rows.planes;                                                       \
        for (int64_t i = 0; i < rows.count; i++)                                                                       \
            for (int64_t band = 0; band < (bands); band++)                                                             \
                pixels[i * (bands) + band] = planes[band * rows.plane_step + i];                                       \
    } while (0)

static inline void weave_bands(weaving rows, size_t size, int64_t bands) {
    switch (size) {
    case 1: WEAVE(uint8_t, bands); break;
    case 2: WEAVE(uint16_t, bands); break;
    default: WEAVE(uint32_t, bands);
    }
}

/* A number that the compiler knows lets it shuffle vectors. */
static inline void weave(weaving rows, size_t size, int64_t bands) {
    for (; rows.rows--; rows.pixels += rows.pixels_step * (int64_t)size, rows.planes += rows.row_step * (int64_t)size) {
        for (int64_t band = 0; band < bands; band++)
            prefetch_after(rows.planes + band * rows.plane_step * (int64_t)size, (size_t)rows.count * size);
        if (bands == 3)
            weave_bands(rows, size, 3);
        else
            weave_bands(rows, size, 4);
    }
}

WIDE(weave, (weaving rows, size_t size, int64_t bands), (rows, size, bands))

/* The copy that nearly every picture needs, from a plane for each colour to pixels. False for any other. */
static bool copy_to_pixels(const block *target, const block *source, const fv_region *part) {
    const int64_t last = part->rank - 1, size = (int64_t)fv_dtype_size(source->dtype);
    const int64_t bands = last > 1 ? length_of(part->spans[last]) : 0;
    if (bands < 3 || bands > 4 || size > 4 || target->strides[last] != 1 || target->strides[last - 1] != bands ||
        source->strides[last - 1] != 1)
        return false;
    fv_region starts = *part;
    starts.rank -= 3;
    int64_t index[FV_MAX_RANK];
    box_start(part, index);
    do {
        const weaving rows = {(char *)target->data + block_offset(target, index) * size,
                              (char *)source->data + block_offset(source, index) * size,
                              source->strides[last],
                              length_of(part->spans[last - 1]),
                              length_of(part->spans[last - 2]),
                              target->strides[last - 2],
                              source->strides[last - 2]};
        wide_weave(rows, (size_t)size, bands);
    } while (box_next(&starts, NO_AXIS, index));
    return true;
}

void block_copy(const block *target, const block *source, const fv_region *part) {
    if (fv_region_empty(part) || copy_to_pixels(target, source, part)) return;
    const int64_t size = (int64_t)fv_dtype_size(source->dtype);
    fv_region starts = *part; /* of the runs that are contiguous in both */
    int64_t run = 1, index[FV_MAX_RANK];
    for (int64_t axis = part->rank - 1; axis >= 0; axis--) {
        const int64_t length = length_of(part->spans[axis]);
        if (length > 1 && (target->strides[axis] != run || source->strides[axis] != run)) break;
        run *= length;
        starts.spans[axis].end = starts.spans[axis].begin + 1;
    }
    box_start(part, index);
    const int along = box_line_axis(&starts, NO_AXIS);
    const bool scalar = along == NO_AXIS;
    do {
        copy_runs((char *)target->data + block_offset(target, index) * size, scalar ? 0 : target->strides[along] * size,
                  (char *)source->data + block_offset(source, index) * size, scalar ? 0 : source->strides[along] * size,
                  (size_t)(run * size), scalar ? 1 : length_of(starts.spans[along]));
    } while (box_next(&starts, along, index));
}

static int64_t chunks_along(const grid *chunks, int64_t axis) {
    return fv_ceil_div(chunks->shape.dims[axis], chunks->chunk.dims[axis]);
}

int64_t grid_count(const grid *chunks) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < chunks->shape.rank; axis++) count *= chunks_along(chunks, axis);
    return count;
}

fv_region grid_box(const grid *chunks, int64_t number) {
    fv_region box = {.rank = chunks->shape.rank};
    for (int64_t axis = box.rank - 1; axis >= 0; number /= chunks_along(chunks, axis--)) {
        const int64_t begin = number % chunks_along(chunks, axis) * chunks->chunk.dims[axis];
        box.spans[axis] = (fv_span){begin, begin + fv_min(chunks->chunk.dims[axis], chunks->shape.dims[axis] - begin)};
    }
    return box;
}

fv_status grid_visit(const grid *chunks, const fv_region *box, chunk_visitor *visit, void *user) {
    if (fv_region_empty(box)) return FV_OK;
    fv_region touched = {.rank = box->rank};
    int64_t index[FV_MAX_RANK];
    for (int64_t axis = 0; axis < box->rank; axis++) {
        index[axis] = box->spans[axis].begin / chunks->chunk.dims[axis];
        touched.spans[axis] = (fv_span){index[axis], fv_ceil_div(box->spans[axis].end, chunks->chunk.dims[axis])};
    }
    do {
        int64_t number = 0;
        for (int64_t axis = 0; axis < box->rank; axis++) number = number * chunks_along(chunks, axis) + index[axis];
        const fv_region whole = grid_box(chunks, number), part = box_common(&whole, box);
        FV_TRY(visit(user, number, &whole, &part));
    } while (box_next(&touched, NO_AXIS, index));
    return FV_OK;
}

fv_shape slab_shape(const fv_shape *shape, int whole_axis, int64_t elements) {
    fv_shape slab = *shape;
    if (whole_axis != NO_AXIS) elements /= fv_max(shape->dims[whole_axis], 1);
    for (int axis = (int)shape->rank - 1; axis >= 0; axis--) {
        slab.dims[axis] = fv_max(1, axis == whole_axis ? shape->dims[axis] : fv_min(shape->dims[axis], elements));
        if (axis != whole_axis) elements /= slab.dims[axis];
    }
    return slab;
}
