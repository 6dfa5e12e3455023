/* For plugins that bring kernels to exported programs. An export kernel computes nothing: it writes the C that will.
 *
 * It sees nodes as <fovea/lower.h> describes them, with channels last, and cut to the bands of the schedule. Wherever
 * its text has "model_" or "MODEL_" at the start of a name, the export's own prefix takes that place. */
#ifndef FOVEA_EXPORT_KERNEL_H
#define FOVEA_EXPORT_KERNEL_H

#include <fovea/lower.h>

FV_BEGIN_DECLS

/* The program being written. It keeps the first failure of the functions below, so none needs checking, and what they
 * return lasts until `emit` does. All but statements are written once, however often they are emitted. */
typedef struct fv_emitter fv_emitter;

typedef struct fv_export_kernel {
    size_t struct_size;
    const char *op;
    const char *name;  /* for messages; NULL is the operator's */
    int64_t priority;  /* the highest that accepts a node wins; built-in ones have -1 */
    uint64_t types;    /* the set of element types of input 0; 0 for all */
    uint64_t in_place; /* a bit for each input that output 0 may overwrite */
    const void *data;  /* for functions that several kernels share */

    /* Refuses with fv_fail(FV_ERROR_UNSUPPORTED, reason). NULL accepts. */
    fv_status (*supports)(const fv_node *node);
    /* Bytes of the arena that its statements may use as they like. NULL: none. */
    size_t (*scratch)(const fv_node *node);
    /* Once for each shape of band. It gets `data`. */
    fv_status (*emit)(fv_emitter *out, const fv_node *node, const void *data);
} fv_export_kernel;

#define FV_EXPORT_KERNEL(...) FV_SIZED(fv_export_kernel, __VA_ARGS__)

/* In a plugin's entry point, as fv_register_kernel(). */
FV_API fv_status fv_register_export_kernel(fv_registrar *registrar, const fv_export_kernel *kernel);

/* Text for the kernels' header, and for their source file, which all kernels share. Either may be NULL. */
FV_API void fv_emit_source(fv_emitter *out, const char *declarations, const char *definitions);
/* A constant array among the weights. Gives its name, which is `role` and a number, or "NULL" if `values` is. */
FV_API const char *fv_emit_array(fv_emitter *out, const char *role, fv_dtype dtype, int64_t count, const void *values);
/* A constant struct of `type`, or with "TYPE[]" an array, with that text between its braces. Gives its name. */
FV_API const char *fv_emit_constant(fv_emitter *out, const char *type, const char *role, const char *format, ...)
    FV_PRINTF(4, 5);
/* One line of the program, for each time that the node runs; with "return 1;" it can fail the run. In it, $x0 stands
 * for a pointer to input 0, $y0 for one to output 0 and $s for one to the scratch: at most ten in all, each to be
 * passed as a void pointer, and NULL for what is omitted. Tensors are dense, and aligned only as their elements are. */
FV_API void fv_emit_statement(fv_emitter *out, const char *format, ...) FV_PRINTF(2, 3);
/* A float as an expression of C that has exactly that value. */
FV_API const char *fv_emit_float(fv_emitter *out, float value);
/* Zeroed memory, as for weights being rearranged. NULL when out of memory. */
FV_API void *fv_emit_allocate(fv_emitter *out, size_t bytes);

FV_END_DECLS
#endif
