/* Element types, and conversion of single elements. */
#include <float.h>
#include <fovea/array.h>
#include <math.h>
#include <string.h>

/* X(dtype, name, C type, least, most) */
#define INTEGER_TYPES(X)                                                                                               \
    X(FV_I8, "int8", int8_t, INT8_MIN, INT8_MAX)                                                                       \
    X(FV_I16, "int16", int16_t, INT16_MIN, INT16_MAX)                                                                  \
    X(FV_I32, "int32", int32_t, INT32_MIN, INT32_MAX)                                                                  \
    X(FV_I64, "int64", int64_t, INT64_MIN, INT64_MAX)                                                                  \
    X(FV_U8, "uint8", uint8_t, 0, UINT8_MAX)                                                                           \
    X(FV_U16, "uint16", uint16_t, 0, UINT16_MAX)                                                                       \
    X(FV_U32, "uint32", uint32_t, 0, UINT32_MAX)                                                                       \
    X(FV_U64, "uint64", uint64_t, 0, UINT64_MAX)

/* X(dtype, name, bits, least, most) */
#define SMALL_INTEGER_TYPES(X)                                                                                         \
    X(FV_I4, "int4", 4, -8, 7)                                                                                         \
    X(FV_U4, "uint4", 4, 0, 15)                                                                                        \
    X(FV_I2, "int2", 2, -2, 1)                                                                                         \
    X(FV_U2, "uint2", 2, 0, 3)

/* A float that C lacks: a sign, an exponent and a fraction. */
typedef struct float_format {
    int bits, fraction_bits, bias;
    unsigned largest, overflow, nan; /* codes; a type that spends the code of -0 on its NaN has one zero */
} float_format;

/* X(dtype, name, C type, the fields of its format) */
#define CODED_FLOAT_TYPES(X)                                                                                           \
    X(FV_F16, "float16", uint16_t, 16, 10, 15, 0x7bff, 0x7c00, 0x7e00)                                                 \
    X(FV_BF16, "bfloat16", uint16_t, 16, 7, 127, 0x7f7f, 0x7f80, 0x7fc0)                                               \
    X(FV_F8_E4M3FN, "float8_e4m3fn", uint8_t, 8, 3, 7, 0x7e, 0x7f, 0x7f)                                               \
    X(FV_F8_E4M3FNUZ, "float8_e4m3fnuz", uint8_t, 8, 3, 8, 0x7f, 0x80, 0x80)                                           \
    X(FV_F8_E5M2, "float8_e5m2", uint8_t, 8, 2, 15, 0x7b, 0x7c, 0x7e)                                                  \
    X(FV_F8_E5M2FNUZ, "float8_e5m2fnuz", uint8_t, 8, 2, 16, 0x7f, 0x80, 0x80)                                          \
    X(FV_F4_E2M1, "float4_e2m1fn", uint8_t, 4, 1, 1, 0x7, 0x7, 0x0)

/* FV_F8_E8M0 is an exponent alone. */
enum { POWER_BIAS = 127, POWER_NAN = 0xff };

static const struct {
    const char *name;
    size_t size;
    float_format format; /* or, for a small integer, just its bits */
    double largest;      /* of a type that has no such format */
} types[] = {
#define INTEGER_ROW(dtype, name, type, least, most) [dtype] = {name, sizeof(type), {0}, (double)(most)},
#define SMALL_INTEGER_ROW(dtype, name, width, least, most) [dtype] = {name, 1, {.bits = (width)}, most},
#define CODED_FLOAT_ROW(dtype, name, type, ...) [dtype] = {name, sizeof(type), {__VA_ARGS__}, 0},
    /* clang-format off */
    INTEGER_TYPES(INTEGER_ROW)
    SMALL_INTEGER_TYPES(SMALL_INTEGER_ROW)
    CODED_FLOAT_TYPES(CODED_FLOAT_ROW)
    [FV_F8_E8M0] = {"float8_e8m0fnu", 1, {0}, 0x1p127},
    [FV_F32] = {"float32", sizeof(float), {0}, FLT_MAX},
    [FV_F64] = {"float64", sizeof(double), {0}, DBL_MAX},
    [FV_BOOL] = {"bool", 1, {0}, 1},
    [FV_STRING] = {"string", sizeof(const char *), {0}, 0},
    [FV_SEQUENCE] = {"sequence", sizeof(fv_arrays), {0}, 0},
    [FV_MAP] = {"map", sizeof(fv_arrays), {0}, 0},
    [FV_OPTIONAL] = {"optional", sizeof(fv_arrays), {0}, 0},
    /* clang-format on */
};

size_t fv_dtype_size(fv_dtype dtype) { return (size_t)dtype < FV_COUNT(types) ? types[dtype].size : 0; }

const char *fv_dtype_name(fv_dtype dtype) { return fv_dtype_size(dtype) ? types[dtype].name : "unknown"; }

int fv_dtype_bits(fv_dtype dtype) {
    return fv_dtype_size(dtype) && types[dtype].format.bits ? types[dtype].format.bits : 8 * (int)fv_dtype_size(dtype);
}

/* ---- Floats ---- */

static inline float float_of_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float decode(const float_format *format, unsigned code) {
    const unsigned sign = 1U << (format->bits - 1), magnitude = code & (sign - 1);
    if (code == sign && format->nan == sign) return NAN;
    /* Scaling by the difference of the exponents' biases also normalises subnormals. */
    float value = float_of_bits(magnitude << (23 - format->fraction_bits)) * float_of_bits((254U - format->bias) << 23);
    if (magnitude > format->largest) value = magnitude == format->overflow && magnitude != format->nan ? INFINITY : NAN;
    return code & sign ? -value : value;
}

/* To nearest, with ties to even. */
static inline unsigned encode(const float_format *format, double value) {
    const unsigned minus = 1U << (format->bits - 1), sign = signbit(value) ? minus : 0;
    if (!isfinite(value)) return sign | (isnan(value) ? format->nan : format->overflow);
    const int least = 1 - format->bias, exponent = value == 0 ? least : (int)fv_max(ilogb(value), least);
    /* The rounded significand holds the leading 1, which carries into the exponent field. */
    const unsigned code = (unsigned)((exponent - least) << format->fraction_bits) +
                          (unsigned)lrint(ldexp(fabs(value), format->fraction_bits - exponent));
    if (!code && format->nan == minus) return 0;
    return sign | (code > format->largest ? format->overflow : code);
}

static uint8_t encode_power(double value) {
    if (!(value > 0) || isinf(value)) return POWER_NAN;
    const int exponent = ilogb(value) + (ldexp(value, -ilogb(value)) >= 1.5);
    return (uint8_t)fv_min(fv_max(exponent + POWER_BIAS, 0), POWER_NAN);
}

float fv_half_to_float(uint16_t half) { return decode(&types[FV_F16].format, half); }

uint16_t fv_half_from_double(double value) { return (uint16_t)encode(&types[FV_F16].format, value); }

double fv_dtype_largest(fv_dtype dtype) {
    if (!fv_dtype_size(dtype)) return 0;
    const float_format *format = &types[dtype].format;
    return format->largest ? decode(format, format->largest) : types[dtype].largest;
}

/* ---- Elements ---- */

#define SATURATE(value, type, least, most)                                                                             \
    (isnan(value) ? 0 : (value) <= (double)(least) ? (least) : (value) >= (double)(most) ? (most) : (type)(value))
#define LOW_BITS(value, width) ((uint8_t)((uint64_t)(value) & ((1U << (width)) - 1)))

/* The cases of the switches below. */
/* clang-format off */
#define LOAD(dtype, name, type, least, most)                                                                           \
    case dtype: return (int64_t)((const type *)data)[index];
#define LOAD_SMALL(dtype, name, width, least, most)                                                                    \
    case dtype: return LOW_BITS(((const uint8_t *)data)[index] - (least), width) + (least);
#define DECODE(dtype, name, type, ...)                                                                                 \
    case dtype: return decode(&types[dtype].format, ((const type *)data)[index]);
#define STORE_REAL(dtype, name, type, least, most)                                                                     \
    case dtype: ((type *)data)[index] = (type)SATURATE(value, type, least, most); break;
#define STORE_SMALL_REAL(dtype, name, width, least, most)                                                              \
    case dtype: ((uint8_t *)data)[index] = LOW_BITS(SATURATE(value, int, least, most), width); break;
#define ENCODE(dtype, name, type, ...)                                                                                 \
    case dtype: ((type *)data)[index] = (type)encode(&types[dtype].format, value); break;
#define STORE_INTEGER(dtype, name, type, least, most)                                                                  \
    case dtype: ((type *)data)[index] = (type)value; break;
#define STORE_SMALL_INTEGER(dtype, name, width, least, most)                                                           \
    case dtype: ((uint8_t *)data)[index] = LOW_BITS(value, width); break;
/* clang-format on */

/* 0 for a type that is no integer. */
static int64_t load_integer(const void *data, fv_dtype dtype, int64_t index) {
    switch (dtype) {
        INTEGER_TYPES(LOAD)
        SMALL_INTEGER_TYPES(LOAD_SMALL)
    case FV_BOOL: return ((const uint8_t *)data)[index] != 0;
    default: return 0;
    }
}

double fv_load_real(const void *data, fv_dtype dtype, int64_t index) {
    const uint8_t *bytes = data;
    switch (dtype) {
        CODED_FLOAT_TYPES(DECODE)
    case FV_F8_E8M0: return bytes[index] == POWER_NAN ? NAN : ldexp(1, bytes[index] - POWER_BIAS);
    case FV_F32: return ((const float *)data)[index];
    case FV_F64: return ((const double *)data)[index];
    case FV_U64: return (double)((const uint64_t *)data)[index];
    default: return (double)load_integer(data, dtype, index);
    }
}

int64_t fv_load_integer(const void *data, fv_dtype dtype, int64_t index) {
    if (!fv_dtype_size(dtype) || !(FV_TYPE(dtype) & (FV_FLOAT_TYPES | FV_SMALL_FLOAT_TYPES)))
        return load_integer(data, dtype, index);
    const double value = fv_load_real(data, dtype, index);
    return SATURATE(value, int64_t, INT64_MIN, INT64_MAX);
}

void fv_store_real(void *data, fv_dtype dtype, int64_t index, double value) {
    switch (dtype) {
        INTEGER_TYPES(STORE_REAL)
        SMALL_INTEGER_TYPES(STORE_SMALL_REAL)
        CODED_FLOAT_TYPES(ENCODE)
    case FV_F8_E8M0: ((uint8_t *)data)[index] = encode_power(value); break;
    case FV_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    case FV_F32: ((float *)data)[index] = (float)value; break;
    case FV_F64: ((double *)data)[index] = value; break;
    default: break;
    }
}

void fv_store_integer(void *data, fv_dtype dtype, int64_t index, int64_t value) {
    switch (dtype) {
        INTEGER_TYPES(STORE_INTEGER)
        SMALL_INTEGER_TYPES(STORE_SMALL_INTEGER)
    default: fv_store_real(data, dtype, index, (double)value);
    }
}
