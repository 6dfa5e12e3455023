/* Element types, shapes, regions and host arrays: plain values, all dense and row-major.
 * No function here allocates or keeps anything, and all are thread-safe. */
#ifndef FOVEA_ARRAY_H
#define FOVEA_ARRAY_H

#include <fovea/base.h>

FV_BEGIN_DECLS

/* Numbered as in ONNX, but for the containers. A bool is one byte, 0 or 1. A type of fewer than 8 bits takes the low
 * bits of a byte, as in NumPy's ml_dtypes; only files pack it. */
typedef enum fv_dtype {
    FV_NO_DTYPE = 0,
    FV_F32 = 1,
    FV_U8 = 2,
    FV_I8 = 3,
    FV_U16 = 4,
    FV_I16 = 5,
    FV_I32 = 6,
    FV_I64 = 7,
    FV_STRING = 8, /* a `const char *` to UTF-8, where NULL stands for "" */
    FV_BOOL = 9,
    FV_F16 = 10,
    FV_F64 = 11,
    FV_U32 = 12,
    FV_U64 = 13,
    FV_BF16 = 16,
    FV_F8_E4M3FN = 17,
    FV_F8_E4M3FNUZ = 18,
    FV_F8_E5M2 = 19,
    FV_F8_E5M2FNUZ = 20,
    FV_U4 = 21,
    FV_I4 = 22,
    FV_F4_E2M1 = 23,
    FV_F8_E8M0 = 24,
    FV_U2 = 25,
    FV_I2 = 26,

    /* A container is a scalar whose element is an fv_arrays. */
    FV_SEQUENCE = 29, /* its items, which have one type and any shapes */
    FV_MAP = 30,      /* two arrays of one axis: int64 or string keys, and their values */
    FV_OPTIONAL = 31, /* none. An optional that has a value is simply that value, with that value's type */
} fv_dtype;

/* Sets of element types. */
#define FV_TYPE(dtype) (1U << (unsigned)(dtype))
#define FV_FLOAT_TYPES (FV_TYPE(FV_F16) | FV_TYPE(FV_BF16) | FV_TYPE(FV_F32) | FV_TYPE(FV_F64))
#define FV_SIGNED_TYPES (FV_TYPE(FV_I8) | FV_TYPE(FV_I16) | FV_TYPE(FV_I32) | FV_TYPE(FV_I64))
#define FV_UNSIGNED_TYPES (FV_TYPE(FV_U8) | FV_TYPE(FV_U16) | FV_TYPE(FV_U32) | FV_TYPE(FV_U64))
#define FV_INTEGER_TYPES (FV_SIGNED_TYPES | FV_UNSIGNED_TYPES)
#define FV_NUMBER_TYPES (FV_FLOAT_TYPES | FV_INTEGER_TYPES)
#define FV_ALL_TYPES (FV_NUMBER_TYPES | FV_TYPE(FV_BOOL)) /* that operators compute with */
/* The small types are only stored, moved, cast and quantised. */
#define FV_SMALL_FLOAT_TYPES                                                                                           \
    (FV_TYPE(FV_F8_E4M3FN) | FV_TYPE(FV_F8_E4M3FNUZ) | FV_TYPE(FV_F8_E5M2) | FV_TYPE(FV_F8_E5M2FNUZ) |                 \
     FV_TYPE(FV_F8_E8M0) | FV_TYPE(FV_F4_E2M1))
#define FV_SMALL_INTEGER_TYPES (FV_TYPE(FV_I4) | FV_TYPE(FV_U4) | FV_TYPE(FV_I2) | FV_TYPE(FV_U2))
#define FV_SMALL_TYPES (FV_SMALL_FLOAT_TYPES | FV_SMALL_INTEGER_TYPES)
#define FV_TENSOR_TYPES (FV_ALL_TYPES | FV_SMALL_TYPES | FV_TYPE(FV_STRING))
#define FV_CONTAINER_TYPES (FV_TYPE(FV_SEQUENCE) | FV_TYPE(FV_MAP) | FV_TYPE(FV_OPTIONAL))
#define FV_VALUE_TYPES (FV_TENSOR_TYPES | FV_CONTAINER_TYPES)
/* Their elements point to other memory. */
#define FV_INDIRECT_TYPES (FV_TYPE(FV_STRING) | FV_CONTAINER_TYPES)
/* What a kernel takes if it names no types. */
#define FV_COMMON_TYPES (FV_ALL_TYPES & ~FV_TYPE(FV_BF16))

/* Bytes an element, or 0 for a number that names no type. */
FV_API size_t fv_dtype_size(fv_dtype dtype);
/* NumPy's name, such as "float32": a static string. */
FV_API const char *fv_dtype_name(fv_dtype dtype);
/* The bits of an element that count. */
FV_API int fv_dtype_bits(fv_dtype dtype);
/* The largest finite value of a type of numbers. */
FV_API double fv_dtype_largest(fv_dtype dtype);

/* The bits of an IEEE 754 binary16, rounded to nearest with ties to even. */
FV_API float fv_half_to_float(uint16_t half);
FV_API uint16_t fv_half_from_double(double value);

/* One number or bool, converted. Storing into an integer type truncates a real, saturating, and wraps an integer.
 * What is too large for a float type becomes its infinity or, failing that, its NaN or its largest value. */
FV_API double fv_load_real(const void *data, fv_dtype dtype, int64_t index);
FV_API int64_t fv_load_integer(const void *data, fv_dtype dtype, int64_t index);
FV_API void fv_store_real(void *data, fv_dtype dtype, int64_t index, double value);
FV_API void fv_store_integer(void *data, fv_dtype dtype, int64_t index, int64_t value);

enum {
    FV_MAX_RANK = 12,
    FV_DYNAMIC = -1, /* an extent of a graph input that is known only when it runs */
};

typedef struct fv_shape {
    int64_t rank;
    int64_t dims[FV_MAX_RANK];
} fv_shape;

#define FV_SHAPE(...) FV_ADDRESS(fv_shape, FV_BOX(fv_shape, int64_t, __VA_ARGS__))
#define FV_SCALAR FV_ADDRESS(fv_shape, FV_FIELDS(fv_shape, .rank = 0))

/* The product of the extents of axes [first, last), which must not overflow: it cannot for a tensor's shape. */
FV_API int64_t fv_shape_product(const fv_shape *shape, int64_t first, int64_t last);
/* The same of all axes: the number of elements. */
FV_API int64_t fv_shape_count(const fv_shape *shape);
/* Whether rank and extents agree. */
FV_API bool fv_shape_equal(const fv_shape *a, const fv_shape *b);
/* The size of an array. Refuses a bad type, a bad rank, a negative extent and a size that overflows. */
FV_API fv_status fv_shape_bytes(const fv_shape *shape, fv_dtype dtype, size_t *bytes);

/* A half-open range, and a box with one on each axis. */
typedef struct fv_span {
    int64_t begin, end;
} fv_span;

typedef struct fv_region {
    int64_t rank;
    fv_span spans[FV_MAX_RANK];
} fv_region;

#define FV_REGION(...) FV_ADDRESS(fv_region, FV_BOX(fv_region, fv_span, __VA_ARGS__))

/* The box of all elements; the extents of a box; whether it has no element. */
FV_API fv_region fv_region_whole(const fv_shape *shape);
FV_API fv_shape fv_region_shape(const fv_region *region);
FV_API bool fv_region_empty(const fv_region *region);

/* Copies between `box` of an array of `shape` and a dense array of just that box. */
FV_API void fv_region_read(const void *array, const fv_shape *shape, size_t element_size, const fv_region *box,
                           void *dense);
FV_API void fv_region_write(void *array, const fv_shape *shape, size_t element_size, const fv_region *box,
                            const void *dense);

/* For messages: fv_shape_text(shape).text is "1x3x224x224", and lasts to the end of the full expression. */
typedef struct fv_text {
    char text[512];
} fv_text;

FV_API fv_text fv_shape_text(const fv_shape *shape);
FV_API fv_text fv_region_text(const fv_region *region);

/* It does not own `data`. */
typedef struct fv_array {
    fv_dtype dtype;
    fv_shape shape;
    void *data;
} fv_array;

#define FV_ARRAY(type, extents, elements)                                                                              \
    FV_ADDRESS(fv_array, FV_FIELDS(fv_array, .dtype = (type), .shape = *(extents), .data = (void *)(elements)))

/* What a container holds. It owns nothing either. */
typedef struct fv_arrays {
    int64_t count;
    const fv_array *values;
} fv_arrays;

static inline int64_t fv_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t fv_max(int64_t a, int64_t b) { return a > b ? a : b; }
/* True floor and ceiling of a / b, for b > 0. */
static inline int64_t fv_floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline int64_t fv_ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }

FV_END_DECLS
#endif
