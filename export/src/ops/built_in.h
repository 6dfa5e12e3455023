/* The built-in export kernels, and what they share. Their C is in export/kernels. */
#ifndef FOVEA_EXPORT_BUILT_IN_H
#define FOVEA_EXPORT_BUILT_IN_H

#include "emitter.h"

#include <fovea/geometry.h>
#include <fovea/tiles.h>

#define EXPORT_BACKEND "export"

extern const fv_plugin export_plugin;
/* Copies a struct that starts with struct_size over the defaults in `target`. */
fv_status copy_sized(void *target, size_t size, const void *source);

/* Each list ends with one that has no operator. */
extern const fv_export_kernel activation_kernels[], byte_kernels[], elementwise_kernels[], layer_kernels[],
    line_kernels[], move_kernels[], recurrent_kernels[], table_kernels[];

#define FLOATS FV_TYPE(FV_F32)
#define BYTES (FV_TYPE(FV_U8) | FV_TYPE(FV_I8))
#define C_TYPES (FLOATS | FV_TYPE(FV_F64) | FV_TYPE(FV_BOOL) | FV_INTEGER_TYPES)

#define REFUSE_UNLESS(condition, ...)                                                                                  \
    do {                                                                                                               \
        if (!(condition)) return fv_fail(FV_ERROR_UNSUPPORTED, __VA_ARGS__);                                           \
    } while (0)

/* Refuses unless each input that has a bit in `ports` is omitted, or is a constant or will be folded to one. */
fv_status require_constants(const fv_node *node, uint64_t ports);

/* The files of export/kernels, up to one without a name. */
typedef struct kernel_file {
    const char *name, *text;
} kernel_file;

extern const kernel_file kernel_files[];

/* Emits that file, after those that it includes. */
void use_file(fv_emitter *out, const char *name);
/* A constant input as an array, or "NULL". */
const char *emit_input(fv_emitter *out, const fv_node *node, int port, const char *role);
/* "float model_NAME(PARAMETERS)", which returns the formula. Gives its whole name. */
const char *emit_function(fv_emitter *out, const char *name, const char *parameters, const char *formula);

/* Counts in exported programs have 32 bits, which the listing has checked. */
static inline int result_count(const fv_node *node) { return (int)fv_shape_count(fv_output_shape(node, 0)); }

/* ---- Windows ---- */

/* The rows of a product are pixels. With one spatial axis, there is one column. */
fv_window window_of(const fv_node *node, int weights);
const char *emit_window(fv_emitter *out, const fv_window *window);

/* ---- Walks ---- */

/* As a list of model_axis. */
typedef struct walk {
    int rank;
    struct walk_axis {
        int64_t extent, steps[3];
    } axes[2 * FV_MAX_RANK];
} walk;

/* Adds an inner axis, joining it to the last if they run on together. */
void add_axis(walk *w, int64_t extent, int64_t first_step, int64_t second_step, int64_t third_step);
const char *emit_walk(fv_emitter *out, const walk *w);
static inline int64_t stride_of(const fv_shape *shape, int64_t axis) {
    return fv_shape_product(shape, axis + 1, shape->rank);
}

/* ---- Of one family, for the others ---- */

uint64_t known_activations(void);
/* The initialiser of a model_activation. */
const char *emit_activation(fv_emitter *out, fv_activation activation);
/* The function that folds two partial results; NULL if there is none. */
const char *emit_merge_function(fv_emitter *out, fv_merge merge);

/* Refuses a QuantizeLinear or a DequantizeLinear unless it is between float32 and bytes of one constant encoding. */
fv_status supports_conversion(const fv_node *node);
/* An activation between two of those becomes a table, which the cpu backend fills. */
fv_status make_tables(void *context, fv_graph *graph);
extern const fv_operator_type table_type;

#endif
