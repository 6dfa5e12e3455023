/* What the GPU backends share. An operator's `prepare` describes its dispatches once, for any device, and the backend
 * builds the programs that they name and records them. Kernel bodies are in kernels/; see kernels/dialect.h. */
#ifndef FOVEA_COMMON_GPU_H
#define FOVEA_COMMON_GPU_H

#include <fovea/plugin.h>

enum { GPU_CONSTANTS = 16, GPU_BUFFERS = 8, GPU_PARAMS_BYTES = 128 };

/* Kernels index with 32 bits, so no backend states a larger `largest_tensor`. */
#define GPU_LARGEST_TENSOR ((uint64_t)1 << 30)

#define GPU_REAL_TYPES (FV_TYPE(FV_F32) | FV_TYPE(FV_F16))
#define GPU_BYTE_TYPES (FV_TYPE(FV_I8) | FV_TYPE(FV_U8))
#define GPU_TYPES (GPU_REAL_TYPES | GPU_BYTE_TYPES | FV_TYPE(FV_BOOL) | FV_TYPE(FV_I32) | FV_TYPE(FV_I64))

/* ---- What a backend implements ---- */

/* A kernel, specialised. Each distinct one is compiled at run time, so pass shapes as parameters instead. */
typedef struct gpu_program {
    char kernel[28]; /* NAME, for NAME.kernel */
    int32_t threads; /* of a workgroup, which has one axis */
    int32_t constants[GPU_CONSTANTS];
} gpu_program;

/* A dispatch with its memory known. */
typedef struct gpu_launch {
    void *pipeline;
    fv_memory buffers[GPU_BUFFERS]; /* `buffer` is NULL in a slot that the kernel will not touch */
    uint32_t written;               /* a bit for each slot that it may write */
    uint32_t grid[3];               /* workgroups, none 0 */
    const void *params;             /* GPU_PARAMS_BYTES, zero past the kernel's struct */
} gpu_launch;

typedef struct gpu_device gpu_device;

typedef struct gpu_driver {
    fv_status (*build)(gpu_device *device, const gpu_program *program, void **pipeline);
    void (*destroy)(gpu_device *device, void *pipeline);
    /* Within the backend's `record`. A launch sees all that earlier ones wrote. */
    fv_status (*launch)(gpu_device *device, void *recording, const gpu_launch *launch);
} gpu_driver;

/* The first member of a backend's context, filled by its `open`. */
struct gpu_device {
    const gpu_driver *driver;
    fv_precision precision;
    int32_t units;        /* multiprocessors, or an estimate */
    int32_t most_threads; /* of a workgroup; at least 256 */
    int32_t shared_bytes; /* of a workgroup; at least 16 KiB */
    int32_t subgroup;     /* the width of the subgroups that kernels may use; 0 for none */
    uint32_t most_groups; /* on each axis of a grid; at least 65535 */
    bool software;        /* it runs on the host's cores, where compiling costs more than a poor tile shape */
    bool cooperative;     /* it has cooperative matrices */
    fv_memory fault;      /* an int, 0 until a kernel meets bad data; `wait` then clears it and returns gpu_fault() */
    struct gpu_built *built;
};

/* From a plugin's entry point: every operator, for a backend that has `record`. */
fv_status gpu_register(fv_registrar *registrar, const char *backend);
/* The backend's `rewrite`. */
fv_status gpu_rewrite(void *context, fv_graph *graph);
/* The failure for a value of gpu_device.fault. */
fv_status gpu_fault(int32_t code);
/* From `close`: destroys the pipelines. */
void gpu_release(gpu_device *device);

/* ---- The cache on disk ----
 * Entries live in $XDG_CACHE_HOME/fovea or ~/.cache/fovea. One that is missing, damaged or unwritable is a miss. */

/* Folds bytes into a key; start from 0. */
uint64_t gpu_hash(uint64_t key, const void *data, size_t bytes);
/* The entry, for free(), or NULL. */
void *gpu_cache_load(const char *backend, uint64_t key, size_t *bytes);
/* Makes the folder, and says whether an entry could be stored. */
bool gpu_cache_writable(void);
void gpu_cache_store(const char *backend, uint64_t key, const void *data, size_t bytes);

/* ---- What an operator implements ---- */

typedef struct gpu_operator {
    const char *op;
    uint32_t types;                             /* as in fv_kernel */
    fv_status (*prepare)(fv_call *call);        /* calls gpu_add(); NULL if the rewrite always replaces the node */
    fv_status (*supports)(const fv_node *node); /* may be NULL; types outside GPU_TYPES are refused before it */
    int32_t variant;                            /* for a `prepare` that several share */
} gpu_operator;

/* Each file of ops/ defines a table, gpu_NAME_operators, which ends with a NULL `op`, and has a line in ops/list.h. */
#define GPU_TABLE(name) extern const gpu_operator gpu_##name##_operators[];
#include "ops/list.h"
#undef GPU_TABLE

/* A buffer of a dispatch, named before it has an address. Offsets are in bytes, and multiples of 256. */
typedef struct gpu_buffer {
    enum { GPU_UNUSED, GPU_FROM_INPUT, GPU_FROM_OUTPUT, GPU_FROM_SCRATCH, GPU_FROM_PACK, GPU_FROM_FAULT } source;
    int index;
    fv_memory memory;
    bool written;
} gpu_buffer;

/* An omitted input and an unused output give an empty slot. */
#define GPU_INPUT(port) ((gpu_buffer){.source = GPU_FROM_INPUT, .index = (port)})
#define GPU_OUTPUT(port) ((gpu_buffer){.source = GPU_FROM_OUTPUT, .index = (port), .written = true})
#define GPU_PACK(pack) ((gpu_buffer){.source = GPU_FROM_PACK, .memory = (pack)})
#define GPU_FAULT ((gpu_buffer){.source = GPU_FROM_FAULT, .written = true})
#define GPU_NONE ((gpu_buffer){.source = GPU_UNUSED})

typedef struct gpu_grid {
    int64_t x, y, z; /* workgroups; a dispatch with none is dropped */
    bool flat;       /* x may be folded into y, with some excess */
} gpu_grid;

typedef struct gpu_dispatch {
    gpu_program program;
    gpu_buffer buffers[GPU_BUFFERS];
    gpu_grid grid;
    const void *params;
    size_t params_bytes;
    int64_t repeats; /* launches after the first, each with the first int of the parameters one higher */
} gpu_dispatch;

#define GPU_DISPATCH(...) (&(const gpu_dispatch){__VA_ARGS__})
#define GPU_PARAMS(value) .params = &(value), .params_bytes = sizeof(value)

/* All for `prepare`. The step's state belongs to this library. */
const gpu_device *gpu_device_of(const fv_call *call);
int32_t gpu_variant(const fv_call *call);
/* Appends a copy of the dispatch to the step. */
fv_status gpu_add(fv_call *call, const gpu_dispatch *dispatch);
/* A new part of the step's scratch, readable and writable. */
fv_status gpu_scratch(fv_call *call, int64_t bytes, gpu_buffer *buffer);
/* Names the variant for profiles. */
fv_status gpu_label(fv_call *call, const char *format, ...) FV_PRINTF(2, 3);
/* At least `groups` workgroups, folded to fit any device. The kernel reads FLAT_GROUP, and ignores the excess. */
gpu_grid gpu_flat_grid(int64_t groups);

#endif
