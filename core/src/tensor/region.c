#include "tensor/region.h"

#include <fovea/operator_type.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

fv_region fv_region_whole(const fv_shape *shape) {
    fv_region region = {.rank = shape->rank};
    for (int64_t axis = 0; axis < shape->rank; axis++) region.spans[axis].end = shape->dims[axis];
    return region;
}

fv_region fv_region_none(const fv_shape *shape) { return (fv_region){.rank = shape ? fv_max(shape->rank, 1) : 1}; }

fv_shape fv_region_shape(const fv_region *region) {
    fv_shape shape = {.rank = region->rank};
    for (int64_t axis = 0; axis < region->rank; axis++) shape.dims[axis] = fv_span_length(region->spans[axis]);
    return shape;
}

bool fv_region_empty(const fv_region *region) {
    for (int64_t axis = 0; axis < region->rank; axis++)
        if (region->spans[axis].end <= region->spans[axis].begin) return true;
    return false;
}

int64_t fv_region_count(const fv_region *region) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < region->rank; axis++) count *= fv_span_length(region->spans[axis]);
    return count;
}

bool fv_region_is_whole(const fv_region *region, const fv_shape *shape) {
    return fv_region_count(region) == fv_shape_count(shape);
}

bool fv_region_overlap(const fv_region *a, const fv_region *b) {
    if (a->rank != b->rank) return false;
    for (int64_t axis = 0; axis < a->rank; axis++) {
        const fv_span x = a->spans[axis], y = b->spans[axis];
        if (fv_min(x.end, y.end) <= fv_max(x.begin, y.begin)) return false;
    }
    return true;
}

void fv_region_clip(fv_region *region, const fv_shape *shape) {
    for (int64_t axis = 0; axis < region->rank; axis++) {
        fv_span *span = &region->spans[axis];
        *span = (fv_span){fv_max(span->begin, 0), fv_min(span->end, axis < shape->rank ? shape->dims[axis] : 0)};
    }
    if (fv_region_empty(region)) *region = fv_region_none(shape);
}

void fv_region_include(fv_region *region, const fv_region *other) {
    if (fv_region_empty(other)) return;
    if (fv_region_empty(region)) *region = *other;
    for (int64_t axis = 0; axis < region->rank; axis++) {
        fv_span *span = &region->spans[axis];
        *span = (fv_span){fv_min(span->begin, other->spans[axis].begin), fv_max(span->end, other->spans[axis].end)};
    }
}

fv_region fv_region_within(const fv_region *inner, const fv_region *outer) {
    fv_region region = *inner;
    for (int64_t axis = 0; axis < region.rank; axis++) {
        region.spans[axis].begin -= outer->spans[axis].begin;
        region.spans[axis].end -= outer->spans[axis].begin;
    }
    return region;
}

fv_region fv_region_common(const fv_region *a, const fv_region *b) {
    fv_region region = *a;
    for (int64_t axis = 0; axis < region.rank; axis++)
        region.spans[axis] = (fv_span){fv_max(a->spans[axis].begin, b->spans[axis].begin),
                                       fv_min(a->spans[axis].end, b->spans[axis].end)};
    return region;
}

bool fv_region_holds(const fv_region *outer, const fv_region *inner) {
    for (int64_t axis = 0; axis < inner->rank; axis++)
        if (inner->spans[axis].begin < outer->spans[axis].begin || inner->spans[axis].end > outer->spans[axis].end)
            return false;
    return true;
}

bool fv_region_is_run(const fv_region *inner, const fv_region *outer) {
    int64_t axis = inner->rank - 1;
    while (axis > 0 && fv_span_length(inner->spans[axis]) == fv_span_length(outer->spans[axis])) axis--;
    while (axis > 0 && fv_span_length(inner->spans[axis - 1]) == 1) axis--;
    return axis <= 0;
}

int64_t fv_region_offset(const fv_region *inner, const fv_region *outer) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < inner->rank; axis++)
        offset = offset * fv_span_length(outer->spans[axis]) + inner->spans[axis].begin - outer->spans[axis].begin;
    return offset;
}

fv_status fv_region_check(const fv_region *region, const fv_shape *shape) {
    FV_REQUIRE(region, "the region is missing");
    FV_REQUIRE(region->rank == shape->rank, "the region has rank %" PRId64 ", but shape %s has rank %" PRId64,
               region->rank, fv_shape_text(shape).text, shape->rank);
    FV_REQUIRE(!fv_region_empty(region), "region %s is empty", fv_region_text(region).text);
    for (int axis = 0; axis < region->rank; axis++)
        FV_REQUIRE(region->spans[axis].begin >= 0 && region->spans[axis].end <= shape->dims[axis],
                   "region %s is out of range on axis %d of shape %s", fv_region_text(region).text, axis,
                   fv_shape_text(shape).text);
    return FV_OK;
}

fv_region fv_broadcast_region(const fv_shape *input, const fv_shape *output, const fv_region *box) {
    fv_region region = fv_region_whole(input);
    for (int64_t back = 1; back <= fv_min(input->rank, output->rank); back++)
        if (input->dims[input->rank - back] == output->dims[output->rank - back])
            region.spans[input->rank - back] = box->spans[output->rank - back];
    return region;
}

fv_text fv_region_text(const fv_region *region) {
    fv_text result = {""};
    char *end = result.text;
    for (int64_t axis = 0; axis < fv_min(region->rank, FV_MAX_RANK); axis++)
        end +=
            sprintf(end, "%s%" PRId64 ":%" PRId64, axis ? "," : "", region->spans[axis].begin, region->spans[axis].end);
    return result;
}

fv_status fv_region_visit_pair(const fv_region *from, const fv_region *to, const fv_region *box, fv_run_visitor visit,
                               void *user) {
    if (fv_region_empty(box)) return FV_OK;
    int64_t steps[2][FV_MAX_RANK], index[FV_MAX_RANK] = {0}, run = 1, outer = box->rank;
    int64_t source = fv_region_offset(box, from), target = fv_region_offset(box, to);
    for (int64_t axis = box->rank - 1, first = 1, second = 1; axis >= 0; axis--) {
        steps[0][axis] = first;
        steps[1][axis] = second;
        if (outer == axis + 1 && run == first && run == second) { /* all inner axes are whole: this extends the run */
            run *= fv_span_length(box->spans[axis]);
            outer = axis;
        }
        first *= fv_span_length(from->spans[axis]);
        second *= fv_span_length(to->spans[axis]);
    }
    for (;;) {
        FV_TRY(visit(user, source, target, run));
        int64_t axis = outer - 1;
        for (; axis >= 0 && ++index[axis] == fv_span_length(box->spans[axis]); axis--) {
            source -= (index[axis] - 1) * steps[0][axis];
            target -= (index[axis] - 1) * steps[1][axis];
            index[axis] = 0;
        }
        if (axis < 0) return FV_OK;
        source += steps[0][axis];
        target += steps[1][axis];
    }
}

fv_status fv_region_visit(const fv_shape *shape, const fv_region *box, fv_run_visitor visit, void *user) {
    const fv_region whole = fv_region_whole(shape);
    return fv_region_visit_pair(&whole, box, box, visit, user);
}

typedef struct region_copy {
    char *target;
    const char *source;
    int64_t size;
} region_copy;

static fv_status read_run(void *user, int64_t array_offset, int64_t dense_offset, int64_t count) {
    const region_copy *copy = user;
    memcpy(copy->target + dense_offset * copy->size, copy->source + array_offset * copy->size,
           (size_t)(count * copy->size));
    return FV_OK;
}

static fv_status write_run(void *user, int64_t array_offset, int64_t dense_offset, int64_t count) {
    const region_copy *copy = user;
    memcpy(copy->target + array_offset * copy->size, copy->source + dense_offset * copy->size,
           (size_t)(count * copy->size));
    return FV_OK;
}

void fv_region_read(const void *array, const fv_shape *shape, size_t element_size, const fv_region *box, void *dense) {
    fv_region_visit(shape, box, read_run, &(region_copy){dense, array, (int64_t)element_size});
}

void fv_region_write(void *array, const fv_shape *shape, size_t element_size, const fv_region *box, const void *dense) {
    fv_region_visit(shape, box, write_run, &(region_copy){array, dense, (int64_t)element_size});
}
