/* For authors of backends, kernels and operators. The least backend is a name and one `run` on host memory.
 *
 * The core owns placement, transfers, liveness and the arena. It uses a context, and the calls that belong to it, from
 * one thread at a time; different contexts, one for each plan, are used concurrently. A call, and all that its
 * functions return, is borrowed for the hook that it was passed to, unless their comments say otherwise. */
#ifndef FOVEA_PLUGIN_H
#define FOVEA_PLUGIN_H

#include <fovea/geometry.h>
#include <fovea/operator_type.h>
#include <fovea/plan.h>
#include <fovea/registry.h>

FV_BEGIN_DECLS

/* ---- Kernels ---- */

/* One step of a plan: a node with fixed shapes, and the memory that it works on. */
typedef struct fv_call fv_call;

struct fv_kernel {
    size_t struct_size;
    int32_t revision;
    int32_t priority; /* the highest that accepts a node wins, the newest among equals; built-in ones have 0 or 1 */
    const char *backend, *op;
    const char *name; /* for profiles and messages; NULL is the operator's */
    /* The set of element types of input 0, or of output 0 if there is none; 0 for FV_COMMON_TYPES. A type outside
     * those must be in it to be on any port. */
    uint64_t types;
    const void *data; /* for functions that several kernels share */

    /* Refuses with fv_fail(FV_ERROR_UNSUPPORTED, reason). NULL accepts. */
    fv_status (*supports)(const fv_node *node);
    /* Once for each set of shapes, before any run and with no activations yet. It is also called for steps that are
     * only sized, which fv_call_is_sizing() tells; and again, after `release`, for one whose weights had to make room.
     */
    fv_status (*prepare)(fv_call *call);
    /* Not called when every output is empty. */
    fv_status (*run)(const fv_call *call);
    /* Frees what the state holds, also after a failed `prepare`; the core frees the state itself. */
    void (*release)(void *context, void *state);
};

#define FV_KERNEL(...) FV_SIZED(fv_kernel, .revision = FV_REVISION, __VA_ARGS__)

/* A place in a buffer from the backend's `allocate`. On the host, `buffer` is an address and `offset` is 0.
 * `buffer` is NULL for an omitted input, an unused optional output and an input that was packed. */
typedef struct fv_memory {
    void *buffer;
    uint64_t offset, size;
} fv_memory;

/* In any hook. Both last as long as the step. */
FV_API const fv_node *fv_call_node(const fv_call *call);
FV_API const fv_kernel *fv_call_kernel(const fv_call *call);
/* What the backend's `open` gave. */
FV_API void *fv_call_context(const fv_call *call);
/* The plan's backends, threads and precision, for a kernel that compiles a subgraph. */
FV_API const fv_options *fv_call_options(const fv_call *call);
/* What fv_call_create_state() gave, or NULL. */
FV_API void *fv_call_state(const fv_call *call);

/* In `run`, on a host backend. Tensors are dense and row-major, and may be the caller's own arrays: count on no more
 * than the alignment of an element, and touch nothing past the end. Scratch and packs are aligned to 64 bytes. */
FV_API const void *fv_call_input(const fv_call *call, int index);
FV_API void *fv_call_output(const fv_call *call, int index);
FV_API void *fv_call_scratch(const fv_call *call);
/* How many elements an output has. */
FV_API int64_t fv_call_output_elements(const fv_call *call, int index);
/* For an FV_OP_DYNAMIC operator, in place of fv_call_output(). The plan owns the memory. Refuses what fv_shape_bytes()
 * does. */
FV_API fv_status fv_call_allocate_output(const fv_call *call, int index, fv_dtype dtype, const fv_shape *shape,
                                         void **data);
/* For the strings and containers of an output to point to: memory that the plan keeps for the rest of the run, aligned
 * for any type. They may also point to what those of an input do. Not for a kernel's own threads. */
FV_API fv_status fv_call_hold(const fv_call *call, size_t bytes, void **data);
/* Points the array at a copy in such memory, of its elements and of all that they point to. */
FV_API fv_status fv_call_hold_array(const fv_call *call, fv_array *array);

/* In `run` and `record`, on any backend. Static and shape-only inputs have no memory: read them from the node. */
FV_API fv_memory fv_call_input_memory(const fv_call *call, int index);
FV_API fv_memory fv_call_output_memory(const fv_call *call, int index);
FV_API fv_memory fv_call_scratch_memory(const fv_call *call);

/* In `prepare`: zeroed memory that lasts as long as the step, which frees it. NULL when out of memory. */
FV_API void *fv_call_create_state(fv_call *call, size_t bytes);
/* In `prepare`: whether the planner only asks what memory the step would take. Reserve the scratch, allow working in
 * place and name the packs exactly as for a run, and leave out all else that is slow. From then on packs get no
 * memory, and the step is prepared again before it runs. A kernel that never asks is prepared once, in full. */
FV_API bool fv_call_is_sizing(const fv_call *call);
/* In `prepare`: the bytes of scratch that the plan can spare, for a kernel that trades scratch for speed. One that
 * needs more reserves the least that it can. UINT64_MAX where memory is ample. */
FV_API uint64_t fv_call_scratch_limit(const fv_call *call);
/* In `prepare`: working memory in the arena, whose contents last for one `run`. */
FV_API void fv_call_reserve_scratch(fv_call *call, size_t bytes);
/* In `prepare`: lets output 0 overwrite that input, if it has the same size and nothing reads it later. */
FV_API void fv_call_allow_in_place(fv_call *call, int input);
/* In `prepare`: names the variant chosen, for profiles. The string is borrowed for the life of the step. */
FV_API void fv_call_set_label(fv_call *call, const char *label);

/* Constant inputs in a kernel's own arrangement. */
typedef struct fv_pack {
    size_t struct_size;
    uint64_t inputs; /* a bit for each input that it is made from, which then gets no memory of its own */
    const char *key; /* names the arrangement, with whatever it depends on besides those inputs' values and shapes */
    size_t bytes;
    void (*fill)(const fv_call *call, void *user, void *packed); /* reads fv_input_data(), writes host memory */
    void *user;
    uint64_t flags;
} fv_pack;

enum {
    FV_PACK_SHARED =
        1 << 0, /* the key also names what it takes from the context, so on the host other plans share it */
};

#define FV_PACK(...) FV_SIZED(fv_pack, __VA_ARGS__)

/* In `prepare`: fills the pack and uploads it, unless another step or tile shape of the plan has done so. The plan
 * owns the memory, which lasts as long as the step. Fails as the backend's `allocate` and `upload` do. */
FV_API fv_status fv_call_pack(fv_call *call, const fv_pack *pack, fv_memory *memory);

/* For a kernel that can expand its weights to gain speed, as Winograd's method does. */
typedef enum fv_packing {
    FV_PACKING_FREE,     /* memory is ample: take what is fastest for this shape */
    FV_PACKING_EXPANDED, /* take what is fastest on large inputs, so that one form serves all tiles and sizes */
    FV_PACKING_PLAIN,    /* expanding them would not pay */
} fv_packing;

/* In `prepare`. */
FV_API fv_packing fv_call_packing(const fv_call *call);
/* In `prepare`: whether the model's weights exceed their budget, so that a pack may have to be made for every run. */
FV_API bool fv_call_streams_weights(const fv_call *call);
/* In `prepare`, for a kernel with several arrangements that are about as fast: 0 unless the plan made this pack for
 * earlier inputs, and otherwise higher for an older one. Taking the oldest spares a pack, and always gives the same
 * choice. `fill` is not used. */
FV_API uint64_t fv_call_pack_age(const fv_call *call, const fv_pack *pack);

/* In `record`: calls the step's kernel, which finds `recording` with fv_call_recording(), and returns its status. */
FV_API fv_status fv_call_record(fv_call *call, void *recording);
FV_API void *fv_call_recording(const fv_call *call);

/* ---- Backends ---- */

typedef struct fv_device_request {
    size_t struct_size;
    int32_t device;
    int32_t threads; /* 0 for the default */
    fv_precision precision;
    uint32_t profile;     /* whether `timings` will be called */
    uint64_t memory;      /* the user's budget for this device; 0 for none */
    uint64_t host_memory; /* and for the host */
} fv_device_request;

enum {
    FV_DEVICE_IN_HOST_MEMORY =
        1 << 0, /* what it allocates comes out of the machine's memory, as on an integrated GPU */
};

/* Zeroed before `open`; 0 means no limit, or a default. Tensors that do not fit are tiled. */
typedef struct fv_device_limits {
    size_t struct_size;
    uint64_t capacity;       /* bytes for the arena and the weights together */
    uint64_t largest_buffer; /* the arena is split to suit */
    uint64_t largest_tensor;
    uint64_t alignment; /* of offsets, a power of two; at least 64 is used */
    double flops;       /* a rough rate, for the planner */
    uint64_t overhead;  /* bytes of the user's budget that the backend keeps on the device, at most half */
    double bandwidth;   /* roughly, in bytes a second, at which kernels read and write their memory */
    double latency;     /* roughly, in seconds, what a step takes beyond its arithmetic and its traffic */
    uint64_t flags;
    uint64_t host_overhead; /* bytes of the host's budget that the backend keeps for its transfers */
    uint64_t cache;         /* bytes that the threads of a host backend have in caches of their own, all together */
} fv_device_limits;

/* Of the backends that declare a role, the first to be registered has it. */
enum {
    FV_BACKEND_DEFAULT = 1 << 0,   /* runs the plans whose options name no backend */
    FV_BACKEND_REFERENCE = 1 << 1, /* computes constants, so its kernels work on host memory and need no context */
    FV_BACKEND_UNLISTED = 1 << 2,  /* any number may be: it is only for <fovea/trace.h>, and runs nothing */
};

/* Declared in <fovea/lower.h>. */
typedef struct fv_lowering fv_lowering;

struct fv_backend {
    size_t struct_size;
    const char *name;

    /* NULL: one device, named after the backend. List the best first. Names live for ever. Thread-safe. */
    fv_status (*device_count)(int *count);
    const char *(*device_name)(int device);
    /* Once for each plan. NULL: the context is NULL, and only FV_FP32 is accepted. */
    fv_status (*open)(const fv_device_request *request, fv_device_limits *limits, void **context);
    void (*close)(void *context);

    /* Rewrites an inferred graph of nodes that this backend's kernels accepted, before kernels are chosen for good:
     * fuses them into private operators, or changes layouts. Inputs and outputs keep their order, types and shapes.
     * The core then folds constants and drops dead nodes. Called for each set of shapes. Names in this graph are only
     * labels, and cannot be looked up. */
    fv_status (*rewrite)(void *context, fv_graph *graph);

    /* Memory of the device's own: these four, or none for a backend that works on host memory. */
    fv_status (*allocate)(void *context, uint64_t bytes, void **buffer);
    void (*deallocate)(void *context, void *buffer);
    fv_status (*upload)(void *context, const fv_memory *target, const void *source);
    fv_status (*download)(void *context, const fv_memory *source, void *target);
    /* Host memory that uploads and downloads handle fastest. NULL: ordinary memory. */
    fv_status (*allocate_pinned)(void *context, uint64_t bytes, void **data);
    void (*deallocate_pinned)(void *context, void *data);

    /* With these two, uploads, runs, replays and downloads may be queued, and must take effect in order. The core
     * leaves their host memory alone, and frees nothing, until it has waited. `mark` submits what is queued and gives a
     * ticket; `wait` returns when all before that ticket is done. NULL: every call finishes before it returns. */
    fv_status (*mark)(void *context, uint64_t *ticket);
    fv_status (*wait)(void *context, uint64_t ticket);

    /* With these three, consecutive steps are recorded once, by fv_call_record() on each in turn, and then replayed;
     * they are recorded again if their memory moves. Steps share memory, so compare ranges to place barriers.
     * NULL: each kernel's `run` is called on every run. */
    fv_status (*record)(void *context, fv_call *const calls[], size_t count, void **recording);
    fv_status (*replay)(void *context, void *recording);
    void (*discard)(void *context, void *recording);
    /* The device time of each step in the last replay, which has been waited for. NULL: profiles show 0. */
    fv_status (*timings)(void *context, void *recording, double milliseconds[]);

    /* Copies within the device: the rows that a sweep carries, and the cuts of a tile where it has no Slice. NULL: they
     * pass through the host. A backend that records should also have a kernel for "fused.Copy", which copies its
     * input's memory, of any offset and size, to its output's; copies are then recorded with the other steps. */
    fv_status (*copy)(void *context, const fv_memory *target, const fv_memory *source);

    /* Whether `rewrite` wants to see the inferred node even on constant inputs, as it may a DequantizeLinear. When a
     * plan lists the backend, such nodes are folded only after the rewrite. NULL: none. */
    bool (*folds_late)(const fv_node *node);

    uint64_t roles;

    /* Declares the fusions, layouts and types that the backend takes. The core lowers its nodes accordingly, before
     * `rewrite` and before it cuts them into tiles. NULL: kernels see the standard operators. */
    void (*lowering)(void *context, fv_lowering *lowering);

    /* Lends the backend's threads to the core, which gathers and stores bands with them: runs `task` on the host for
     * each index below `count`, and returns when all have ended. NULL: the core copies alone. */
    void (*parallel)(void *context, int64_t count, void (*task)(const void *user, int64_t index, int worker),
                     const void *user);
    /* Has one of those threads call `errand` soon, and before the device closes, while the others go on without it.
     * False if it will not. */
    bool (*delegate)(void *context, void (*errand)(void *user), void *user);

    /* With these two and `mark`, a sweep may keep two buffers for each band that travels, so that one is on the bus
     * while kernels use the other. Nothing that is queued uses the target of the first, which may therefore overtake it
     * all. Nothing touches either end of the second until it has been waited for, so later work may overtake it. */
    fv_status (*upload_early)(void *context, const fv_memory *target, const void *source);
    fv_status (*download_late)(void *context, const fv_memory *source, void *target);
};

typedef struct fv_backend fv_backend;
#define FV_BACKEND(...) FV_SIZED(fv_backend, __VA_ARGS__)

/* ---- Registering ---- */

/* Given to a plugin's entry point, and valid until that returns. Entry points run one at a time. */
typedef struct fv_registrar fv_registrar;

/* The structs are copied; what they point to must live for ever, so define an operator type at file scope. Refuses a
 * name in use and a set of hooks that is incomplete. A kernel may be for the backend or the operator of any plugin. */
FV_API fv_status fv_register_backend(fv_registrar *registrar, const fv_backend *backend);
FV_API fv_status fv_register_kernel(fv_registrar *registrar, const fv_kernel *kernel);
FV_API fv_status fv_register_operator(fv_registrar *registrar, const fv_operator_type *type);

typedef struct fv_plugin {
    int32_t revision;
    fv_status (*load)(fv_registrar *registrar);
} fv_plugin;

/* As fv_plugin_load(), for a plugin that is linked into the program. `plugin` must live for ever. Thread-safe. */
FV_API fv_status fv_plugin_add(const fv_plugin *plugin);

/* Starts the definition of a plugin's entry point: FV_PLUGIN(registrar) { ... return FV_OK; }
 * To link several statically, compile each with a FV_PLUGIN_SYMBOL of its own and pass that to fv_plugin_add(). */
#ifndef FV_PLUGIN_SYMBOL
#define FV_PLUGIN_SYMBOL fv_plugin_entry
#endif
FV_EXPORT extern const fv_plugin FV_PLUGIN_SYMBOL;
#define FV_PLUGIN(registrar)                                                                                           \
    static fv_status fv_plugin_body(fv_registrar *);                                                                   \
    const fv_plugin FV_PLUGIN_SYMBOL = {FV_REVISION, fv_plugin_body};                                                  \
    static fv_status fv_plugin_body(fv_registrar *registrar)

FV_END_DECLS
#endif
