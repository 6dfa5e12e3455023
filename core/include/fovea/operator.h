/* Operators: a registered type and the values of its static attributes.
 * Threads: any number may read an operator, through the functions that take it as const, or one may change it. */
#ifndef FOVEA_OPERATOR_H
#define FOVEA_OPERATOR_H

#include <fovea/array.h>
#include <string.h>

FV_BEGIN_DECLS

typedef struct fv_ints {
    int64_t count;
    const int64_t *values;
} fv_ints;

typedef struct fv_floats {
    int64_t count;
    const float *values;
} fv_floats;

typedef struct fv_strings {
    int64_t count;
    const char *const *values;
} fv_strings;

#define FV_INTS(...) FV_LIST(int64_t, __VA_ARGS__)
#define FV_FLOATS(...) FV_LIST(float, __VA_ARGS__)
#define FV_STRINGS(...) FV_LIST(const char *, __VA_ARGS__)

/* The default of an integer attribute whose absence has a meaning of its own. */
#define FV_ABSENT INT64_MIN

/* An operator's attributes: FV_ATTRS(gemm, .transB = 1) is an fv_gemm_attrs that has fv_gemm_defaults elsewhere.
 * Overriding an earlier initialiser is how that works, so the warning against it is turned off.
 * The upper half of its struct_size is a tag for the kind, by which other operators refuse it. */
#define FV_ATTRS(...) FV_ATTRS_OF(__VA_ARGS__, )
#define FV_ATTRS_OF(kind, ...)                                                                                         \
    FV_SIZED(fv_##kind##_attrs, .struct_size = sizeof(fv_##kind##_attrs) | FV_TAG(#kind),                              \
             fv_##kind##_defaults __VA_ARGS__)

/* A hash of a name's length and of where some letters first come, since compilers take that for a constant. */
#define FV_TAG(name)                                                                                                   \
    ((1 + (FV_TAG_PART(name, 'a', 'c', 'd', 'e') * 61 + FV_TAG_PART(name, 'i', 'l', 'n', 'o') * 7 +                    \
           FV_TAG_PART(name, 'p', 'r', 's', 't') + sizeof(name)) %                                                     \
              65521)                                                                                                   \
     << 4 * sizeof(size_t))
#define FV_TAG_PART(name, a, b, c, d)                                                                                  \
    (FV_TAG_REST(name, a) * 29 + FV_TAG_REST(name, b) * 853 + FV_TAG_REST(name, c) * 5003 +                            \
     FV_TAG_REST(name, d) * 24407)
#if defined(__GNUC__) || defined(__clang__)
#define FV_TAG_REST(name, letter) __builtin_strlen(__builtin_strchr(name "acdeilnoprst", letter))
#define FV_STATIC_TAG(name) FV_TAG(name)
#else /* where the hash is no constant, a descriptor has no tag and tells structs by their size */
#define FV_TAG_REST(name, letter) strlen(strchr(name "acdeilnoprst", letter))
#define FV_STATIC_TAG(name) 0
#endif

#if defined(__clang__)
#pragma clang diagnostic ignored "-Winitializer-overrides"
#elif defined(__GNUC__) && !defined(__cplusplus)
#pragma GCC diagnostic ignored "-Woverride-init"
#endif

typedef enum fv_value_type {
    FV_VALUE_INT = 1,
    FV_VALUE_FLOAT,
    FV_VALUE_STRING,
    FV_VALUE_INTS,
    FV_VALUE_FLOATS,
    FV_VALUE_STRINGS,
    FV_VALUE_ARRAY,
    FV_VALUE_GRAPH,
} fv_value_type;

/* An attribute's value, for access by name. A choice among named constants reads as its name, a string. */
typedef struct fv_value {
    fv_value_type type;
    union {
        int64_t integer;
        float real;
        const char *string;
        fv_ints ints;
        fv_floats floats;
        fv_strings strings;
        const fv_array *array;
        const fv_graph *graph;
    };
} fv_value;

#define FV_VALUE(kind, ...) FV_ADDRESS(fv_value, FV_FIELDS(fv_value, .type = FV_VALUE_##kind, __VA_ARGS__))

/* `attrs` is the type's own struct, from FV_ATTRS, or NULL for the defaults; it is copied deeply. Refuses another
 * type's struct and a value out of range. FV_ERROR_NOT_FOUND for a type that is not registered. */
FV_API fv_status fv_operator_create(const char *type, const void *attrs, fv_operator **op);
/* A copy of a subgraph as one operator, of type `name`. Its ports are the body's inputs and outputs, and its shapes,
 * fields and tiling come from the body. A backend with a kernel for `name` runs it whole; any other runs the body.
 * Refuses the name of a registered type and a body without outputs. */
FV_API fv_status fv_operator_create_meta(const char *name, const fv_graph *body, fv_operator **op);
/* Keeps the attributes and the backend. */
FV_API fv_status fv_operator_clone(const fv_operator *op, fv_operator **copy);
/* Only for an operator that no node has taken. */
FV_API void fv_operator_destroy(fv_operator *op);

/* The descriptor, declared in <fovea/operator_type.h>: name, ports and the table of attributes. */
FV_API const fv_operator_type *fv_operator_type_of(const fv_operator *op);
/* A meta-operator's body, or NULL. */
FV_API const fv_graph *fv_operator_body(const fv_operator *op);

typedef struct fv_input_counts {
    int least, most, data, parameters;
} fv_input_counts;

/* How many inputs the type takes. `most` is INT32_MAX where the last repeats. */
FV_API fv_input_counts fv_operator_input_counts(const fv_operator *op);

/* The attributes of the type, set or not. The name is NULL past the last. */
FV_API int fv_operator_attr_count(const fv_operator *op);
FV_API const char *fv_operator_attr_name(const fv_operator *op, int index);
/* What `value` points to is borrowed until the attribute is set. FV_ERROR_NOT_FOUND for an unknown name. */
FV_API fv_status fv_operator_get(const fv_operator *op, const char *name, fv_value *value);
/* Copies the value deeply; integers serve for floats. Refuses a wrong type and a value out of range, and then keeps the
 * old one. FV_ERROR_NOT_FOUND for an unknown name. */
FV_API fv_status fv_operator_set(fv_operator *op, const char *name, const fv_value *value);
/* Prints the attributes that differ from their defaults, as "pads=[1,1] mode=edge". Works and returns as snprintf. */
FV_API size_t fv_operator_print(const fv_operator *op, char *buffer, size_t size);

/* "NAME" or "NAME:DEVICE": the operator's node runs there, whatever the plan's options say. NULL undoes it. Compiling
 * checks the name. */
FV_API fv_status fv_operator_set_backend(fv_operator *op, const char *backend);
/* What was set, or NULL. */
FV_API const char *fv_operator_backend(const fv_operator *op);

FV_END_DECLS
#endif
