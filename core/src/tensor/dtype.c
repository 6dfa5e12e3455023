/* Element types, and conversion of single elements. */
#include <fovea/array.h>
#include <math.h>
#include <string.h>

#define INTEGER_TYPES(X)                                                                                               \
    X(FV_I8, int8_t, INT8_MIN, INT8_MAX)                                                                               \
    X(FV_I16, int16_t, INT16_MIN, INT16_MAX)                                                                           \
    X(FV_I32, int32_t, INT32_MIN, INT32_MAX)                                                                           \
    X(FV_I64, int64_t, INT64_MIN, INT64_MAX)                                                                           \
    X(FV_U8, uint8_t, 0, UINT8_MAX)                                                                                    \
    X(FV_U16, uint16_t, 0, UINT16_MAX)                                                                                 \
    X(FV_U32, uint32_t, 0, UINT32_MAX)                                                                                 \
    X(FV_U64, uint64_t, 0, UINT64_MAX)

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [FV_F16] = {"float16", 2}, [FV_F32] = {"float32", 4}, [FV_F64] = {"float64", 8}, [FV_BOOL] = {"bool", 1},
    [FV_I8] = {"int8", 1},     [FV_I16] = {"int16", 2},   [FV_I32] = {"int32", 4},   [FV_I64] = {"int64", 8},
    [FV_U8] = {"uint8", 1},    [FV_U16] = {"uint16", 2},  [FV_U32] = {"uint32", 4},  [FV_U64] = {"uint64", 8},
};

size_t fv_dtype_size(fv_dtype dtype) { return (size_t)dtype < FV_COUNT(types) ? types[dtype].size : 0; }

const char *fv_dtype_name(fv_dtype dtype) { return fv_dtype_size(dtype) ? types[dtype].name : "unknown"; }

float fv_half_to_float(uint16_t half) {
    const uint32_t magnitude = half & 0x7fffU, infinite = 0x7c00;
    const uint32_t bits = magnitude << 13 | (magnitude >= infinite ? 0x7f800000U : 0);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    value *= 0x1p112F; /* the difference of the exponents' biases, which also normalises subnormals */
    return half & 0x8000U ? -value : value;
}

uint16_t fv_half_from_double(double value) {
    const unsigned sign = signbit(value) ? 0x8000 : 0;
    const double magnitude = fabs(value);
    if (isnan(value)) return (uint16_t)(sign | 0x7e00);
    if (magnitude >= 65520) return (uint16_t)(sign | 0x7c00);
    const int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    /* The rounded significand holds the leading 1, which carries into the exponent field. */
    return (uint16_t)(sign | (unsigned)(((exponent + 14) << 10) + lrint(ldexp(magnitude, 10 - exponent))));
}

double fv_load_real(const void *data, fv_dtype dtype, int64_t index) {
    switch (dtype) {
    case FV_F16: return fv_half_to_float(((const uint16_t *)data)[index]);
    case FV_F32: return ((const float *)data)[index];
    case FV_F64: return ((const double *)data)[index];
    case FV_U64: return (double)((const uint64_t *)data)[index];
    default: return (double)fv_load_integer(data, dtype, index);
    }
}

#define SATURATE(value, type, least, most)                                                                             \
    (isnan(value) ? 0 : (value) <= (double)(least) ? (least) : (value) >= (double)(most) ? (most) : (type)(value))

static int64_t saturate(double value) { return SATURATE(value, int64_t, INT64_MIN, INT64_MAX); }

int64_t fv_load_integer(const void *data, fv_dtype dtype, int64_t index) {
    switch (dtype) {
#define LOAD(name, type, least, most)                                                                                  \
    case name: return (int64_t)((const type *)data)[index];
        INTEGER_TYPES(LOAD)
    case FV_BOOL: return ((const uint8_t *)data)[index] != 0;
    case FV_F16: return saturate(fv_half_to_float(((const uint16_t *)data)[index]));
    case FV_F32: return saturate(((const float *)data)[index]);
    case FV_F64: return saturate(((const double *)data)[index]);
    default: return 0;
    }
}

void fv_store_real(void *data, fv_dtype dtype, int64_t index, double value) {
    switch (dtype) {
#define STORE_REAL(name, type, least, most)                                                                            \
    case name: ((type *)data)[index] = (type)SATURATE(value, type, least, most); break;
        INTEGER_TYPES(STORE_REAL)
    case FV_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    case FV_F16: ((uint16_t *)data)[index] = fv_half_from_double(value); break;
    case FV_F32: ((float *)data)[index] = (float)value; break;
    case FV_F64: ((double *)data)[index] = value; break;
    default: break;
    }
}

void fv_store_integer(void *data, fv_dtype dtype, int64_t index, int64_t value) {
    switch (dtype) {
#define STORE_INTEGER(name, type, least, most)                                                                         \
    case name: ((type *)data)[index] = (type)value; break;
        INTEGER_TYPES(STORE_INTEGER)
    default: fv_store_real(data, dtype, index, (double)value);
    }
}
