/* What all the programs of one plan share: open devices, their arenas and weights, and folded constants. */
#ifndef FOVEA_ENGINE_H
#define FOVEA_ENGINE_H

#include "folding/fold.h"
#include "graph/call.h"

typedef struct fv_device {
    const fv_backend *backend;
    int index;
    void *context;
    fv_device_limits limits;
    struct fv_device *home; /* whose memory it works on: its own, or the engine's host */
    bool busy;              /* work has been queued since the last wait */

    /* Of a home. */
    VECTOR(void *) arena; /* in pieces of limits.largest_buffer */
    uint64_t arena_bytes;
    struct fv_weight *weights;
    uint64_t weight_bytes;
} fv_device;

typedef VECTOR(fv_device *) fv_device_list;

typedef struct fv_engine {
    fv_options options;
    fv_options nested; /* for the plans of subgraphs */
    fv_device host;
    fv_device_list devices; /* all that are open */
    fv_device_list listed;  /* those of the options, in their order */
    fv_folding folding;
    uint64_t host_limit;   /* the user's budget, or a share of the machine */
    uint64_t arena_moves;  /* rises whenever an arena is reallocated */
    uint64_t weight_bytes; /* packed or uploaded so far */
    bool arena_pinned;
    double done, told_at; /* the last progress reported, and when */
    fv_status unreported; /* for the next wait, with its message */
    fv_text unreported_message;
} fv_engine;

/* ---- Devices ---- */

/* The caller closes the engine, also on failure. */
fv_status fv_engine_open(fv_engine *engine, const fv_options *options);
void fv_engine_close(fv_engine *engine);
/* Adds the devices of "NAME[:DEVICE][,...]" to `list`, opening those that are not open yet. */
fv_status fv_engine_find_devices(fv_engine *engine, const char *names, fv_device_list *list);
static inline fv_device *fv_engine_first(const fv_engine *engine) { return engine->listed.items[0]; }
static inline bool fv_is_host(const fv_device *home) { return !home->backend; }

fv_status fv_device_wait(fv_device *device);
fv_status fv_engine_wait(fv_engine *engine);
/* Waits where no failure can be returned, and leaves any to the next fv_engine_wait(). */
void fv_engine_settle(fv_engine *engine);
/* Tells the user's callback, which may cancel the run. */
fv_status fv_engine_progress(fv_engine *engine, double done);
/* Repeats the last report if it was a while ago, so that a long tile or an untiled run can be cancelled too. */
fv_status fv_engine_poll(fv_engine *engine);
double fv_now_ms(void);
/* Frees the weights and folded constants that no program uses. */
void fv_engine_sweep(fv_engine *engine);

/* Bytes that the arena of a home may have. */
uint64_t fv_memory_limit(const fv_engine *engine, const fv_device *home);
/* Bytes of the largest tensor that every device takes. */
uint64_t fv_tensor_limit(const fv_engine *engine);

/* ---- Arenas ---- */

/* Memory that is needed from step `first` to step `last`. */
typedef struct fv_lifetime {
    uint64_t bytes, offset;
    int64_t first, last;
} fv_lifetime;

/* Gives offsets such that no two overlap while both are needed. Reorders the list. */
fv_status fv_lay_out(const fv_device *home, fv_lifetime *lifetimes[], size_t count, uint64_t *total);
/* Growth waits for the devices and loses the contents. */
fv_status fv_arena_reserve(fv_engine *engine, fv_device *home, uint64_t bytes);
void fv_arena_free(fv_engine *engine, fv_device *home);
fv_memory fv_arena_memory(const fv_device *home, uint64_t offset, uint64_t bytes);

/* ---- Kernels ---- */

/* Prepares a call whose node, kernel, engine and device are set, and gives its constant inputs their memory.
 * The caller releases it, also on failure. */
fv_status fv_call_prepare(fv_call *call);
void fv_call_release(fv_call *call);
/* Whether the kernel reads that input from memory that the caller provides. */
bool fv_call_reads(const fv_call *call, int input);

void fv_sweep_weights(fv_device *home);

/* ---- Placement ---- */

/* Gives each node a device, expanding those that no kernel takes, and folds. `only` overrides the options. */
fv_status fv_place(fv_engine *engine, fv_graph *graph, fv_device *only);

#endif
