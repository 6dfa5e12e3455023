#include <fovea/operator_type.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Leaves room to add sizes and offsets without a check at each step. */
#define MOST_BYTES ((int64_t)1 << 56)

int64_t fv_shape_product(const fv_shape *shape, int64_t first, int64_t last) {
    int64_t product = 1;
    for (int64_t axis = first; axis < last; axis++) product *= shape->dims[axis];
    return product;
}

int64_t fv_shape_count(const fv_shape *shape) { return fv_shape_product(shape, 0, shape->rank); }

bool fv_shape_equal(const fv_shape *a, const fv_shape *b) {
    return a->rank == b->rank && !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims);
}

fv_status fv_shape_bytes(const fv_shape *shape, fv_dtype dtype, size_t *bytes) {
    FV_REQUIRE(fv_dtype_size(dtype), "element type %d is not supported", (int)dtype);
    FV_REQUIRE(shape, "the shape is missing");
    FV_REQUIRE(shape->rank >= 0 && shape->rank <= FV_MAX_RANK, "rank %" PRId64 " is not between 0 and %d", shape->rank,
               FV_MAX_RANK);
    int64_t bound = (int64_t)fv_dtype_size(dtype); /* ignores zeros, so that no partial product overflows either */
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        FV_REQUIRE(shape->dims[axis] >= 0, "shape %s has a negative or unknown extent", fv_shape_text(shape).text);
        FV_REQUIRE(!__builtin_mul_overflow(bound, fv_max(shape->dims[axis], 1), &bound) && bound <= MOST_BYTES,
                   "shape %s is too large", fv_shape_text(shape).text);
    }
    *bytes = (size_t)fv_shape_count(shape) * fv_dtype_size(dtype);
    return FV_OK;
}

fv_text fv_shape_text(const fv_shape *shape) {
    if (!shape) return (fv_text){"?"};
    fv_text result = {"scalar"};
    char *end = result.text;
    for (int64_t axis = 0; axis < fv_min(shape->rank, FV_MAX_RANK); axis++) {
        if (axis) *end++ = 'x';
        end += shape->dims[axis] == FV_DYNAMIC ? sprintf(end, "?") : sprintf(end, "%" PRId64, shape->dims[axis]);
    }
    return result;
}

fv_status fv_resolve_axis(int64_t axis, int64_t rank, int64_t *resolved) {
    FV_REQUIRE(axis >= -rank && axis < rank, "axis %" PRId64 " is outside rank %" PRId64, axis, rank);
    *resolved = axis < 0 ? axis + rank : axis;
    return FV_OK;
}

fv_status fv_broadcast(fv_shape *shape, const fv_shape *other) {
    fv_shape result = {fv_max(shape->rank, other->rank), {0}};
    for (int64_t back = 1; back <= result.rank; back++) {
        const int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        const int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        FV_REQUIRE(a == b || a == 1 || b == 1, "shapes %s and %s do not broadcast", fv_shape_text(shape).text,
                   fv_shape_text(other).text);
        result.dims[result.rank - back] = a == 1 ? b : a;
    }
    *shape = result;
    return FV_OK;
}
