/* What the GPU backends share. An operator's `prepare` describes its dispatches once, for any device, and the backend
 * builds the programs that they name and records them. Kernel bodies are in kernels/; see kernels/dialect.h. */
#ifndef FOVEA_COMMON_GPU_H
#define FOVEA_COMMON_GPU_H

#include <fovea/plugin.h>

enum { GPU_PARAMS_BYTES = 128, GPU_RELAYS = 4 };
/* A kernel has so many slots. Those for cooperative matrices have more, for the sources of a convolution. */
enum { GPU_COMMON_BUFFERS = 8, GPU_BUFFERS = 11, GPU_MOST_SOURCES = 5 };
/* After a kernel's own constants come three for each slot; see kernels/parts.h. */
enum { GPU_OWN_CONSTANTS = 32, GPU_CONSTANTS = GPU_OWN_CONSTANTS + 3 * GPU_BUFFERS };
/* No workgroup has more threads, and every device must hold one that has so many. */
enum { GPU_THREADS = 256, GPU_LEAST_SHARED_BYTES = 16 << 10 };
/* Of the offsets in buffers: the most that Vulkan may ask for. */
enum { GPU_ALIGNMENT = 256 };

/* The unit of a dispatch's `work` is one arithmetic operation. A turn of a loop that waits for memory costs about: */
enum { GPU_TURN_WORK = 64 };

/* Kernels index with 32 bits, so no backend states a larger `largest_tensor`. */
#define GPU_LARGEST_TENSOR ((uint64_t)1 << 30)

#define GPU_REAL_TYPES (FV_TYPE(FV_F32) | FV_TYPE(FV_F16))
#define GPU_BYTE_TYPES (FV_TYPE(FV_I8) | FV_TYPE(FV_U8))
#define GPU_TYPES (GPU_REAL_TYPES | GPU_BYTE_TYPES | FV_TYPE(FV_BOOL) | FV_TYPE(FV_I32) | FV_TYPE(FV_I64))

/* ---- What a backend implements ---- */

/* A kernel, specialised by numbers alone: no text of a model reaches a compiler. Each distinct one is compiled at run
 * time, so pass shapes as parameters instead. */
typedef struct gpu_program {
    char kernel[28]; /* NAME, for NAME.kernel */
    int32_t threads; /* of a workgroup, which has one axis */
    int32_t constants[GPU_CONSTANTS];
} gpu_program;

/* A dispatch with its memory known. */
typedef struct gpu_launch {
    struct gpu_pipeline *pipeline;
    fv_memory buffers[GPU_BUFFERS]; /* `buffer` is NULL in a slot that the kernel will not touch */
    uint32_t written;               /* a bit for each slot that it may write */
    uint32_t in_part;               /* and for each that is as in gpu_buffer */
    const fv_tensor *whole;         /* if other steps write other parts of its result */
    uint32_t grid[3];               /* workgroups, none 0 */
    bool flat;                      /* as in gpu_grid, and then only grid[0] is not 1 */
    uint32_t step;                  /* its call, among those recorded together */
    float seconds;                  /* a rough estimate */
    int32_t params[GPU_PARAMS_BYTES / sizeof(int32_t)];
} gpu_launch;

/* Each launch must see all that earlier ones wrote. */
typedef struct gpu_sequence {
    gpu_launch *launches;
    size_t count, capacity;
    size_t steps;
    bool may_fault;
} gpu_sequence;

/* What the backend's `build` gave. */
void *gpu_pipeline_handle(const struct gpu_pipeline *pipeline);
int32_t gpu_pipeline_threads(const struct gpu_pipeline *pipeline);

/* The work of one lane takes effect in order. Runs use the first. */
typedef enum gpu_lane { GPU_COMPUTE_LANE, GPU_UPLOAD_LANE, GPU_DOWNLOAD_LANE, GPU_LANES } gpu_lane;

/* A buffer by which data changes lanes. Work on it waits for its last use, and becomes that. */
typedef struct gpu_relay {
    void *buffer;
    uint64_t size;
    union {
        uint64_t ticket;
        void *event;
    } last_use; /* the backend's to set; zero at first */

    /* Since the device was last idle. */
    gpu_lane lane;      /* that has claimed it, or else the first */
    uint64_t round;     /* in which it was last taken */
    const void *target; /* of its last download */
    uint64_t target_bytes;
} gpu_relay;

static inline bool gpu_overlap_on_host(const void *a, uint64_t a_bytes, const void *b, uint64_t b_bytes) {
    return a && b && (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

typedef struct gpu_transfer {
    gpu_lane lane;
    fv_memory memory; /* not empty */
    void *host;
    bool upload;
    gpu_relay *relay; /* that holds `memory`; on the compute lane, one to follow, or NULL */
} gpu_transfer;

typedef struct gpu_device gpu_device;

typedef struct gpu_driver {
    /* Called from several threads at once. */
    fv_status (*build)(gpu_device *device, const gpu_program *program, void **pipeline);
    void (*destroy_pipeline)(gpu_device *device, void *pipeline);
    /* As in fv_backend, but queued work may still use a buffer that is freed. */
    fv_status (*allocate)(void *context, uint64_t bytes, void **buffer);
    void (*deallocate)(void *context, void *buffer);
    fv_status (*transfer)(gpu_device *device, const gpu_transfer *transfer);
    /* On the compute lane. `relay` holds one of the two ends, or is NULL. */
    fv_status (*copy)(gpu_device *device, const fv_memory *target, const fv_memory *source, gpu_relay *relay);
    /* Has what comes to a lane from now on wait for all that is queued on another. */
    fv_status (*follow)(gpu_device *device, gpu_lane lane, gpu_lane other);
    /* As in fv_backend, but of launches, whose pipelines are built. */
    fv_status (*record)(gpu_device *device, const gpu_sequence *sequence, void **recording);
    fv_status (*replay)(void *context, void *recording);
    void (*discard)(void *context, void *recording);
    fv_status (*mark)(void *context, uint64_t *ticket);
    fv_status (*wait)(void *context, uint64_t ticket);
} gpu_driver;

/* The first member of a backend's context. */
struct gpu_device {
    /* Filled by the backend's `open`. */
    const gpu_driver *driver;
    fv_precision precision;
    bool profile;
    int32_t threads; /* of the host, as in fv_device_request */
    const char *name;
    uint64_t identity;    /* a hash of the device and its driver */
    bool software;        /* it runs on the host's cores, where compiling costs more than a poor tile shape */
    bool integrated;      /* it is a GPU that shares the host's memory */
    uint32_t matrices;    /* the set of types that it multiplies as cooperative matrices; float32 in bfloat16 pieces */
    bool has_pairs;       /* and in pairs of float16, since it keeps their subnormal numbers */
    int32_t units;        /* multiprocessors, or an estimate */
    uint64_t alignment;   /* of the offset at which a buffer is bound; at least a vector's */
    int64_t shared_bytes; /* of a workgroup; at least GPU_LEAST_SHARED_BYTES */
    fv_memory fault;      /* an int, 0 until a kernel meets bad data; `wait` then clears it and returns gpu_fault() */

    bool running; /* set by its `replay`, and cleared when all work has been waited for */

    /* This library's. */
    uint64_t room; /* its budget, or its memory */
    uint64_t largest_tensor, largest_relay;
    double flops;
    int64_t asked_tile;               /* by FOVEA_GPU_TILE, from 1; products take it wherever it can run */
    bool times_tiles;                 /* rather than trust the times that were found on another device */
    struct product_times *tile_times; /* found at first need, */
    bool in_lanes;                    /* and so is whether its matrices are as matrix_lanes.h would have them */
    bool streaming;                   /* the last upload came while a run was queued, or a late download since */
    gpu_relay relays[GPU_RELAYS];
    gpu_relay *last_download;
    uint64_t round; /* replays so far */
    /* Since it was last idle: its downloads, and those that a replay followed. Then the latter for the time before. */
    uint64_t downloads, early, expected_early;
    struct gpu_pipeline *pipelines;
    struct cpu_pool *pool; /* made at first need */
};

/* A backend NAME defines these, for fv_backend and gpu_driver. */
#define GPU_DECLARE_HOOKS(name)                                                                                        \
    fv_status name##_device_count(int *count);                                                                         \
    const char *name##_device_name(int index);                                                                         \
    fv_status name##_open(const fv_device_request *request, fv_device_limits *limits, void **context);                 \
    void name##_close(void *context);                                                                                  \
    fv_status name##_allocate(void *context, uint64_t bytes, void **buffer);                                           \
    void name##_deallocate(void *context, void *buffer);                                                               \
    fv_status name##_allocate_pinned(void *context, uint64_t bytes, void **data);                                      \
    void name##_deallocate_pinned(void *context, void *data);                                                          \
    fv_status name##_mark(void *context, uint64_t *ticket);                                                            \
    fv_status name##_wait(void *context, uint64_t ticket);                                                             \
    fv_status name##_record(gpu_device *gpu, const gpu_sequence *sequence, void **recording);                          \
    fv_status name##_replay(void *context, void *recording);                                                           \
    void name##_discard(void *context, void *recording);                                                               \
    fv_status name##_timings(void *context, void *recording, double milliseconds[]);                                   \
    fv_status name##_build(gpu_device *gpu, const gpu_program *program, void **pipeline);                              \
    void name##_destroy_pipeline(gpu_device *gpu, void *pipeline);                                                     \
    fv_status name##_transfer(gpu_device *gpu, const gpu_transfer *transfer);                                          \
    fv_status name##_follow(gpu_device *gpu, gpu_lane lane, gpu_lane other);                                           \
    fv_status name##_copy(gpu_device *gpu, const fv_memory *target, const fv_memory *source, gpu_relay *relay)

#define GPU_BACKEND(backend)                                                                                           \
    FV_BACKEND(.name = #backend, .device_count = backend##_device_count, .device_name = backend##_device_name,         \
               .open = backend##_open, .close = backend##_close, .allocate = backend##_allocate,                       \
               .deallocate = backend##_deallocate, .allocate_pinned = backend##_allocate_pinned,                       \
               .deallocate_pinned = backend##_deallocate_pinned, .mark = backend##_mark, .wait = backend##_wait,       \
               .discard = backend##_discard, .timings = backend##_timings)

#define GPU_DRIVER(backend)                                                                                            \
    {                                                                                                                  \
        backend##_build, backend##_destroy_pipeline, backend##_allocate, backend##_deallocate, backend##_transfer,     \
            backend##_copy, backend##_follow, backend##_record, backend##_replay, backend##_discard, backend##_mark,   \
            backend##_wait                                                                                             \
    }

/* From a plugin's entry point: registers the backend, with the hooks that it leaves out and with every operator. */
fv_status gpu_register(fv_registrar *registrar, const fv_backend *backend);
/* From `open`, once the device's name, its sizes and `flops` are known: states the other limits. */
void gpu_set_limits(gpu_device *device, const fv_device_request *request, fv_device_limits *limits);
/* Runs numbered tasks on some of the host's threads, or on the caller's if no more can be had. */
typedef void gpu_task(const void *context, int64_t index, int worker);
void gpu_run_on_host(gpu_device *device, int64_t count, gpu_task *task, const void *context);
/* memcpy(), on several threads where that pays. */
void gpu_copy_on_host(gpu_device *device, void *target, const void *source, size_t bytes);
/* The failure for a value of gpu_device.fault. */
fv_status gpu_fault(int32_t code);
/* From `close`: destroys the pipelines, the relays and the threads. */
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

/* A buffer of a dispatch, named before it has an address. Offsets are in bytes, and multiples of GPU_ALIGNMENT. */
typedef struct gpu_buffer {
    enum { GPU_UNUSED, GPU_FROM_INPUT, GPU_FROM_OUTPUT, GPU_FROM_SCRATCH, GPU_FROM_PACK, GPU_FROM_FAULT } source;
    int index;
    fv_memory memory; /* of an input or an output: the range within it, or nothing for all */
    bool written;
    bool in_part; /* the step's dispatches write different elements of it, and so need no order */
} gpu_buffer;

/* An omitted input and an unused output give an empty slot. */
#define GPU_INPUT(port) ((gpu_buffer){.source = GPU_FROM_INPUT, .index = (port)})
#define GPU_OUTPUT(port) ((gpu_buffer){.source = GPU_FROM_OUTPUT, .index = (port), .written = true})
#define GPU_PART_OF_OUTPUT(port)                                                                                       \
    ((gpu_buffer){.source = GPU_FROM_OUTPUT, .index = (port), .written = true, .in_part = true})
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
    int64_t work;     /* roughly, of one thread in one launch; 0 for a kernel without loops */
    bool takes_parts; /* its kernel includes kernels/parts.h */
    int64_t repeats;  /* launches after the first, each with the first int of the parameters one higher */
} gpu_dispatch;

#define GPU_DISPATCH(...) (&(const gpu_dispatch){__VA_ARGS__})
#define GPU_PARAMS(value) .params = &(value), .params_bytes = sizeof(value)

/* All for `prepare`. The step's state belongs to this library. */
static inline const gpu_device *gpu_device_of(const fv_call *call) { return fv_call_context(call); }
int32_t gpu_variant(const fv_call *call);
/* Appends a copy of the dispatch to the step. */
fv_status gpu_add(fv_call *call, const gpu_dispatch *dispatch);
/* fv_call_allow_in_place(), unless either tensor is a part of another. */
void gpu_allow_in_place(fv_call *call, int input);
/* A new part of the step's scratch, readable and writable. */
fv_status gpu_scratch(fv_call *call, int64_t bytes, gpu_buffer *buffer);
/* Readies a dispatch whose threads need `turns` turns of their loops, and take `each` of them in a launch: sets its
 * repeats and its work, and where there are several launches gives `slot` the bytes that they hand on. */
fv_status gpu_spread_turns(fv_call *call, int64_t turns, int64_t each, int slot, int64_t bytes, gpu_dispatch *dispatch);
/* Constants that the host made, shared by every step that makes the same. */
fv_status gpu_table(fv_call *call, const void *data, size_t bytes, gpu_buffer *buffer);
/* How many pieces an element has in the device's cooperative matrices; 0 if it has none for that type. */
static inline int32_t gpu_matrix_pieces(const gpu_device *device, fv_dtype type) {
    return !(device->matrices & FV_TYPE(type)) ? 0 : type == FV_F32 ? 3 : 1;
}
/* Names the variant for profiles. */
void gpu_label(fv_call *call, const char *format, ...) FV_PRINTF(2, 3);
/* At least `groups` workgroups, folded to fit any device. The kernel reads FLAT_GROUP, and ignores the excess. */
gpu_grid gpu_flat_grid(int64_t groups);

/* ---- Dispatches outside any plan, whose buffers are all GPU_PACK() ---- */

/* Runs them, and then brings `results` to the host. */
fv_status gpu_run_dispatches(gpu_device *device, const gpu_dispatch dispatches[], size_t count, fv_memory results,
                             void *host);
/* Runs each many times, and gives its microseconds with a barrier. */
fv_status gpu_time_dispatches(gpu_device *device, const gpu_dispatch dispatches[], size_t count, float microseconds[]);

#endif
