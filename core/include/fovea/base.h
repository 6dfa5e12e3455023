/* Status codes, error messages and the conventions that every other header follows.
 *
 * - A fallible call returns fv_status and leaves a message for fv_last_error(). The library never prints or exits.
 * - A returned pointer is borrowed from the object that gave it, unless the function is named create, clone or load.
 *   Strings and structs passed in are copied unless a comment says that they are borrowed.
 * - Calls that take an object as const may run concurrently on it; any other call needs the object to itself.
 * - A struct that starts with struct_size may grow at its end. Make it with its macro, which stamps the size. */
#ifndef FOVEA_BASE_H
#define FOVEA_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#ifdef __cplusplus
#define FV_BEGIN_DECLS extern "C" {
#define FV_END_DECLS }
#else
#define FV_BEGIN_DECLS
#define FV_END_DECLS
#endif
/* clang-format on */

#define FV_API __attribute__((visibility("default")))
#define FV_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define FV_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FV_SIZED(type, ...) (&(const type){.struct_size = sizeof(type), __VA_ARGS__})

/* Rises with each release that adds to the interface. */
#define FV_REVISION 1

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

FV_API void fv_set_error(const char *format, ...) FV_PRINTF(1, 2);

/* The message of this thread's last failure; valid until its next one. */
FV_API const char *fv_last_error(void);

FV_API const char *fv_version(void);

typedef struct fv_tensor fv_tensor;
typedef struct fv_operator fv_operator;
typedef struct fv_operator_type fv_operator_type;
typedef struct fv_node fv_node;
typedef struct fv_graph fv_graph;
typedef struct fv_plan fv_plan;

FV_END_DECLS
#endif
