/* Status codes and error messages, and the rules that hold for every function whose comment does not say otherwise.
 *
 * Ownership. What a function takes is read or copied before it returns. A pointer that it returns is borrowed from the
 * object that gave it, until that object changes or is destroyed. An object that it gives through a pointer to a
 * pointer is the caller's to destroy, and NULL after a failure. A destroy function takes NULL.
 *
 * Errors. A function that returns fv_status leaves a message for fv_last_error() when it fails. It "refuses" with
 * FV_ERROR_INVALID. It may always fail with FV_ERROR_MEMORY, and past a limit of the manual's with FV_ERROR_INVALID or
 * FV_ERROR_UNSUPPORTED. Any other function cannot fail. Pointers must be valid and not NULL. The library never prints,
 * exits or aborts.
 *
 * Threads. Each type says how it may be shared. A function that takes no object is thread-safe.
 *
 * Releases. What is declared in these headers stays, in source and in binary. A struct that starts with struct_size may
 * grow at its end: make it with its macro, which stamps the size. So may a struct that only the library makes. Enums
 * and sets of flags may gain values. */
#ifndef FOVEA_BASE_H
#define FOVEA_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
/* What the macros that make values are built from. In C they are compound literals. In C++ they take the same
 * arguments, but a value that has commas between braces needs parentheses around it; and what they point to lasts
 * until the same place in the code is reached again, and at least to the end of the statement. */
#ifdef __cplusplus
#include <fovea/cplusplus.h>
#define FV_BEGIN_DECLS extern "C" {
#define FV_END_DECLS }
#else
#define FV_BEGIN_DECLS
#define FV_END_DECLS
#define FV_FIELDS(type, ...) {__VA_ARGS__}                /* initialises a struct from designators */
#define FV_ADDRESS(type, ...) (&(const type)__VA_ARGS__)  /* of an object with that initialiser */
#define FV_ELEMENTS(type, ...) ((type[]){__VA_ARGS__})
#define FV_LENGTH(type, ...) FV_COUNT(FV_ELEMENTS(type, __VA_ARGS__))
/* These initialise a struct of a count and a pointer, and one of a count and an array. */
#define FV_LIST(type, ...) {FV_LENGTH(type, __VA_ARGS__), (type const[]){__VA_ARGS__}}
#define FV_BOX(box, type, ...) {FV_LENGTH(type, __VA_ARGS__), {__VA_ARGS__}}
#endif
/* clang-format on */

/* A DLL's functions need no mark, but a plugin's entry point does. */
#ifdef _WIN32
#define FV_API
#define FV_EXPORT __declspec(dllexport)
#else
#define FV_API __attribute__((visibility("default")))
#define FV_EXPORT FV_API
#endif

#if defined(__clang__)
#define FV_PRINTF(string, first) __attribute__((format(printf, string, first)))
#elif defined(__GNUC__)
#define FV_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#else
#define FV_PRINTF(string, first)
#endif

#define FV_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FV_SIZED(type, ...) FV_ADDRESS(type, FV_FIELDS(type, .struct_size = sizeof(type), __VA_ARGS__))

/* Rises with each release that adds to the interface. */
#define FV_REVISION 2

FV_BEGIN_DECLS

typedef enum fv_status {
    FV_OK = 0,
    FV_ERROR_INVALID,     /* an argument, a graph or a file breaks a rule */
    FV_ERROR_UNSUPPORTED, /* valid, but nothing here implements it */
    FV_ERROR_NOT_FOUND,
    FV_ERROR_MEMORY, /* an allocation failed, or a budget is too small */
    FV_ERROR_IO,
    FV_ERROR_DEVICE,
    FV_ERROR_CANCELLED,
} fv_status;

/* Returns from the calling function if `call` fails. */
#define FV_TRY(call)                                                                                                   \
    do {                                                                                                               \
        const fv_status fv_try_status = (call);                                                                        \
        if (fv_try_status != FV_OK) return fv_try_status;                                                              \
    } while (0)

/* Refuses the input, with a printf-style message, unless `condition` holds. */
#define FV_REQUIRE(condition, ...)                                                                                     \
    do {                                                                                                               \
        if (!(condition)) return fv_fail(FV_ERROR_INVALID, __VA_ARGS__);                                               \
    } while (0)

/* Sets this thread's message and evaluates to `status`. The arguments may include fv_last_error(), to add context. */
#define fv_fail(status, ...) (fv_set_error(__VA_ARGS__), (fv_status)(status))
#define fv_out_of_memory() fv_fail(FV_ERROR_MEMORY, "out of memory")

/* Sets this thread's message, cut to 4,095 bytes. */
FV_API void fv_set_error(const char *format, ...) FV_PRINTF(1, 2);

/* The message of this thread's last failure; valid until its next one. */
FV_API const char *fv_last_error(void);

/* "MAJOR.MINOR.PATCH", a static string. */
FV_API const char *fv_version(void);

typedef struct fv_tensor fv_tensor;
typedef struct fv_operator fv_operator;
typedef struct fv_operator_type fv_operator_type;
typedef struct fv_node fv_node;
typedef struct fv_graph fv_graph;
typedef struct fv_plan fv_plan;

FV_END_DECLS
#endif
