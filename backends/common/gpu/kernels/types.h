/* Elements of any type, with the type known only at run time. */
#ifndef FOVEA_GPU_TYPES_H
#define FOVEA_GPU_TYPES_H

#define HIGHEST_INT64 INT64(~UINT64(0) >> 1)
#define IS_REAL(type) ((type) == TYPE_F32 || (type) == TYPE_F16)

#define LOAD_BYTE(slot, type, i) ((type) == TYPE_I8 ? INT(I8(slot)[i]) : INT(U8(slot)[i]))
#define LOAD_INTEGER(slot, type, i)                                                                                    \
    ((type) == TYPE_I64 ? I64(slot)[i] : INT64((type) == TYPE_I32 ? I32(slot)[i] : LOAD_BYTE(slot, type, i)))
#define LOAD_REAL(slot, type, i) (IS_REAL(type) ? LOAD(slot, type, i) : FLOAT(LOAD_INTEGER(slot, type, i)))

/* An integer wraps; a real is truncated and saturates. */
#define STORE_INTEGER(slot, type, i, x)                                                                                \
    do {                                                                                                               \
        int64_t whole = (x);                                                                                           \
        if ((type) == TYPE_I64)                                                                                        \
            I64(slot)[i] = whole;                                                                                      \
        else if ((type) == TYPE_I32)                                                                                   \
            I32(slot)[i] = INT(whole);                                                                                 \
        else                                                                                                           \
            U8(slot)[i] = TO_U8((type) == TYPE_BOOL ? UINT(whole != 0) : UINT(whole) & 255u);                          \
    } while (false)
#define STORE_REAL(slot, type, i, x)                                                                                   \
    do {                                                                                                               \
        float real = (x);                                                                                              \
        if (IS_REAL(type))                                                                                             \
            STORE(slot, type, i, real);                                                                                \
        else                                                                                                           \
            STORE_INTEGER(slot, type, i, to_integer(type, real));                                                      \
    } while (false)

/* Copies `unit` bytes: 1, 2, 4, 8 or 16. */
#define MOVE(target, to, source, from, unit)                                                                           \
    do {                                                                                                               \
        if ((unit) == 16) U32X4(target)[to] = U32X4(source)[from];                                                     \
        if ((unit) == 8) I64(target)[to] = I64(source)[from];                                                          \
        if ((unit) <= 4) STORE_BITS(target, to, unit, LOAD_BITS(source, from, unit));                                  \
    } while (false)
#define LOAD_BITS(slot, i, unit) ((unit) == 4 ? U32(slot)[i] : (unit) == 2 ? UINT(U16(slot)[i]) : UINT(U8(slot)[i]))
#define STORE_BITS(slot, i, unit, x)                                                                                   \
    do {                                                                                                               \
        uint bits = (x);                                                                                               \
        if ((unit) == 4) U32(slot)[i] = bits;                                                                          \
        if ((unit) == 2) U16(slot)[i] = TO_U16(bits);                                                                  \
        if ((unit) == 1) U8(slot)[i] = TO_U8(bits);                                                                    \
    } while (false)

FUNCTION int bytes_of(int type) {
    return type == TYPE_I64 ? 8 : type == TYPE_F32 || type == TYPE_I32 ? 4 : type == TYPE_F16 ? 2 : 1;
}

FUNCTION int64_t highest_of(int type) {
    if (type == TYPE_I64) return HIGHEST_INT64;
    return INT64(type == TYPE_I32 ? 0x7fffffff : type == TYPE_I8 ? 127 : type == TYPE_U8 ? 255 : 1);
}

FUNCTION int64_t lowest_of(int type) { return type == TYPE_U8 || type == TYPE_BOOL ? INT64(0) : ~highest_of(type); }

FUNCTION int64_t to_integer(int type, float x) {
    if (type == TYPE_BOOL) return INT64(isnan(x) || x != 0.0f ? 1 : 0);
    if (isnan(x)) return INT64(0);
    if (x >= FLOAT(highest_of(type))) return highest_of(type);
    return x <= FLOAT(lowest_of(type)) ? lowest_of(type) : INT64(x);
}

/* Truncated, and 0 for a divisor of 0. */
FUNCTION int64_t integer_quotient(int64_t a, int64_t b) {
    if (b == 0) return INT64(0);
    uint64_t size = (a < 0 ? ~UINT64(a) + 1u : UINT64(a)) / (b < 0 ? ~UINT64(b) + 1u : UINT64(b));
    return INT64((a < 0) != (b < 0) ? ~size + 1u : size);
}

/* A device's division may be some ulp off, which would move a tie before rounding. One Newton step mends that. */
FUNCTION float real_quotient(float a, float b) {
    float quotient = a / b;
    if (quotient * b == a) return quotient;
    float refined = quotient + fma(-quotient, b, a) / b;
    return isnan(refined) || isinf(refined) ? quotient : refined;
}

/* An integer that is ordered as x is, with every NaN above infinity. */
FUNCTION int64_t order_of(float x) {
    int size = INT(FLOAT_BITS(x) & 0x7fffffffu);
    return INT64(isnan(x) ? 0x7fffffff : x < 0.0f ? -size : size);
}

FUNCTION float larger(float a, float b) { return isnan(a) || a > b ? a : b; }
FUNCTION float smaller(float a, float b) { return isnan(a) || a < b ? a : b; }

#endif
