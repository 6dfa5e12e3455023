#include "lanes.h"

#include <math.h>
#include <string.h>

/* X(dtype, C type, member of a lane) */
#define EACH_INTEGER(X)                                                                                                \
    X(FV_I8, int8_t, integer)                                                                                          \
    X(FV_I16, int16_t, integer)                                                                                        \
    X(FV_I32, int32_t, integer)                                                                                        \
    X(FV_I64, int64_t, integer)                                                                                        \
    X(FV_U8, uint8_t, natural)                                                                                         \
    X(FV_U16, uint16_t, natural)                                                                                       \
    X(FV_U32, uint32_t, natural)                                                                                       \
    X(FV_U64, uint64_t, natural)                                                                                       \
    X(FV_STRING, uintptr_t, natural) /* which can only be passed on */

lane_kind lane_kind_of(fv_dtype dtype) {
    if (FV_TYPE(dtype) & (FV_FLOAT_TYPES | FV_SMALL_FLOAT_TYPES)) return REAL;
    return FV_TYPE(dtype) & (FV_SIGNED_TYPES | FV_TYPE(FV_I4) | FV_TYPE(FV_I2)) ? INTEGER : NATURAL;
}

lane lane_highest(fv_dtype dtype) {
    if (lane_kind_of(dtype) == REAL) return (lane){.real = INFINITY};
    const size_t bits = dtype == FV_BOOL ? 1 : (size_t)fv_dtype_bits(dtype) - (lane_kind_of(dtype) == INTEGER);
    return (lane){.natural = UINT64_MAX >> (64 - bits)};
}

lane lane_lowest(fv_dtype dtype) {
    if (lane_kind_of(dtype) == REAL) return (lane){.real = -INFINITY};
    return (lane){.natural = lane_kind_of(dtype) == INTEGER ? ~lane_highest(dtype).natural : 0};
}

strand strand_of_input(const fv_call *call, int index, int64_t offset, int64_t step) {
    const fv_dtype dtype = fv_input_dtype(fv_call_node(call), index);
    return (strand){dtype ? (void *)fv_call_input(call, index) : NULL, dtype, offset, step};
}

strand strand_of_output(const fv_call *call, int index, int64_t offset, int64_t step) {
    return (strand){fv_call_output(call, index), fv_output_dtype(fv_call_node(call), index), offset, step};
}

#define INDEX(strand) ((strand).offset + i * (strand).step)
#define AT(type, strand) ((type *)(strand).data)[INDEX(strand)]
#define EACH(dtype, statement)                                                                                         \
    case dtype:                                                                                                        \
        for (int64_t i = 0; i < count; i++) (statement);                                                               \
        break;

static void load_integers(lane lanes[], strand source, int64_t count) {
#define LOAD(dtype, type, member) EACH(dtype, lanes[i].member = +AT(type, source))
    switch (source.dtype) {
        EACH_INTEGER(LOAD)
        EACH(FV_BOOL, lanes[i].natural = AT(uint8_t, source) != 0)
    case FV_NO_DTYPE: memset(lanes, 0, (size_t)count * sizeof *lanes); break;
    default:
        for (int64_t i = 0; i < count; i++)
            lanes[i].integer = fv_load_integer(source.data, source.dtype, INDEX(source));
    }
}

static double real_of(lane value, lane_kind kind) {
    if (kind == REAL) return value.real;
    return kind == INTEGER ? (double)value.integer : (double)value.natural;
}

/* Not through a double, which would round a large integer twice. */
static float float_of(lane value, lane_kind kind) {
    if (kind == REAL) return (float)value.real;
    return kind == INTEGER ? (float)value.integer : (float)value.natural;
}

void lanes_load(lane lanes[], lane_kind kind, strand source, int64_t count) {
    const lane_kind own = lane_kind_of(source.dtype);
    switch (source.dtype) {
        EACH(FV_F32, lanes[i].real = AT(float, source))
        EACH(FV_F64, lanes[i].real = AT(double, source))
    default:
        if (own != REAL) load_integers(lanes, source, count);
        for (int64_t i = 0; kind == REAL && i < count; i++)
            lanes[i].real =
                own == REAL ? fv_load_real(source.data, source.dtype, INDEX(source)) : real_of(lanes[i], own);
    }
}

static void store_integers(const lane lanes[], strand target, int64_t count) {
#define STORE(dtype, type, member) EACH(dtype, AT(type, target) = (type)lanes[i].member)
    switch (target.dtype) {
        EACH_INTEGER(STORE)
    default:
        for (int64_t i = 0; i < count; i++)
            fv_store_integer(target.data, target.dtype, INDEX(target), lanes[i].integer);
    }
}

void lanes_store(const lane lanes[], lane_kind kind, strand target, int64_t count) {
    if (!target.data) return;
    switch (target.dtype) {
        EACH(FV_F32, AT(float, target) = float_of(lanes[i], kind))
        EACH(FV_F64, AT(double, target) = real_of(lanes[i], kind))
        EACH(FV_BOOL, AT(uint8_t, target) = real_of(lanes[i], kind) != 0)
    default:
        if (kind != REAL && lane_kind_of(target.dtype) != REAL) {
            store_integers(lanes, target, count);
            break;
        }
        for (int64_t i = 0; i < count; i++)
            fv_store_real(target.data, target.dtype, INDEX(target), real_of(lanes[i], kind));
    }
}

void lanes_saturate(lane lanes[], fv_dtype dtype, int64_t count) {
    const double largest = fv_dtype_largest(dtype);
    for (int64_t i = 0; FV_TYPE(dtype) & FV_SMALL_FLOAT_TYPES && i < count; i++)
        if (fabs(lanes[i].real) > largest) lanes[i].real = copysign(largest, lanes[i].real);
}

fv_status lanes_reserve(fv_call *call, double count) {
    if (count > (double)(SIZE_MAX >> 16U)) return fv_fail(FV_ERROR_MEMORY, "needs scratch for %g numbers", count);
    fv_call_reserve_scratch(call, (size_t)count * sizeof(lane));
    return FV_OK;
}

/* Whether every array runs on from the walk's last axis into `axis` without a jump. */
static bool continues(const walk *path, const fv_shape *shape, int64_t axis, int operands,
                      const int64_t *const strides[]) {
    if (path->shape.rank == 0) return false;
    for (int i = 0; i < operands; i++)
        if (path->strides[path->shape.rank - 1][i] != strides[i][axis] * shape->dims[axis]) return false;
    return true;
}

walk walk_over(const fv_shape *shape, int64_t longest, int operands, const int64_t *const strides[]) {
    walk path = {.longest = longest};
    const int64_t total = fv_shape_count(shape);
    for (int64_t axis = 0; total > 0 && axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1) continue;
        if (!continues(&path, shape, axis, operands, strides)) path.shape.dims[path.shape.rank++] = 1;
        path.shape.dims[path.shape.rank - 1] *= shape->dims[axis];
        for (int i = 0; i < operands; i++) path.strides[path.shape.rank - 1][i] = strides[i][axis];
    }
    if (path.shape.rank == 0) path.shape = *FV_SHAPE(total);
    memcpy(path.steps, path.strides[path.shape.rank - 1], sizeof path.steps);
    path.count = fv_min(longest, path.shape.dims[path.shape.rank - 1]);
    return path;
}

bool walk_next(walk *path) {
    const int64_t last = path->shape.rank - 1;
    bool more = false;
    for (int64_t axis = last; axis >= 0 && !more; axis--) {
        const int64_t ahead = axis == last ? path->count : 1;
        more = path->index[axis] + ahead < path->shape.dims[axis];
        const int64_t move = more ? ahead : -path->index[axis];
        path->index[axis] += move;
        for (int i = 0; i < WALK_OPERANDS; i++) path->offsets[i] += move * path->strides[axis][i];
    }
    path->count = fv_min(path->longest, path->shape.dims[last] - path->index[last]);
    return more;
}
