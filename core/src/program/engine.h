/* What all the programs of one plan share: open devices, their arenas and weights, and folded constants. */
#ifndef FOVEA_ENGINE_H
#define FOVEA_ENGINE_H

#include "folding/fold.h"
#include "graph/call.h"
#include "program/spill.h"

#include <fovea/platform.h>

typedef struct fv_step fv_step;

/* The steps that wait to be recorded or replayed together, and the recordings made so far. */
typedef struct fv_recorder {
    VECTOR(fv_step *) steps;
    VECTOR(fv_memory) memories; /* of the inputs, the outputs and the scratch of each */
    VECTOR(double) milliseconds;
    uint64_t key;
    struct fv_recording *recordings;
} fv_recorder;

typedef struct fv_device {
    const fv_backend *backend;
    int index;
    void *context;
    fv_device_limits limits;
    struct fv_device *home; /* whose memory it works on: its own, or the engine's host */
    bool busy;              /* work has been queued since the last wait */
    bool takes_integers;    /* it is offered the layers of a quantised model in 8 bits */
    bool takes_narrow_weights;
    fv_recorder recorder;
    struct fv_copier *copier; /* its kernel for copies, if it has one */

    /* Of a home. */
    size_t number;        /* 0 for the host */
    VECTOR(void *) arena; /* in pieces of limits.largest_buffer */
    uint64_t arena_bytes;
    struct fv_weight *weights;
    uint64_t weight_bytes, resident_bytes; /* of all those in its table, and of those that are filled */
    uint64_t weight_limit;                 /* on the second, with the transit; 0 for none */
    uint64_t transit_bytes;                /* the most of a file that one pack is made from */
    uint64_t heaviest_bytes;               /* of one step */
    fv_text heaviest;
    uint64_t layer_limit, layer_bytes; /* of the layers that it may take, 0 for any; and that it last took */
} fv_device;

typedef VECTOR(fv_device *) fv_device_list;

typedef struct fv_watched {
    fv_mapping *file;
    uint64_t uses; /* when it was last checked */
} fv_watched;

/* What a plan knows of its weights. */
typedef struct fv_ledger {
    /* Bytes of the model's: those in memory; all as kernels read them; and of those the ones that are widened for that,
     * and the filters of convolutions. */
    uint64_t given, plain, widened, filters;
    VECTOR(fv_watched) files;

    bool on_demand;      /* steps may get their weights only as they run */
    uint64_t clock;      /* advances with each step that is prepared, or run on demand */
    const void *phase;   /* stands for the steps that now run in a cycle: a whole program, or a stage */
    uint64_t epoch;      /* advances with each set of shapes */
    uint64_t made;       /* bytes packed or uploaded so far */
    fv_blob *staging;    /* for misaligned weights, while they are packed */
    fv_device *overfull; /* the last that had no room for its own */
    struct fv_birth *births;
} fv_ledger;

typedef struct fv_engine {
    fv_options options;
    fv_options nested; /* for the plans of subgraphs */
    fv_device host;
    fv_device_list devices; /* all that are open */
    fv_device_list listed;  /* those of the options, in their order */
    fv_folding folding;
    fv_pool pool; /* what the strings and containers of a run point to */
    fv_spill spill;
    int threads;
    uint64_t host_limit;   /* the user's budget, or a share of the machine */
    uint64_t device_limit; /* the user's budget for each device; 0 for none */
    /* Into so many parts the user's budgets are divided, between the graph and its subgraphs. */
    uint64_t host_parts, device_parts;
    void *nested_arena;    /* if the engine allocated it */
    uint32_t process;      /* the generation that opened a device with memory of its own, or 0 */
    uint64_t weight_limit; /* the user's budget for the weights of each home; 0 for none */
    fv_ledger weights;
    bool arena_pinned;
    bool is_joined;       /* the options named a team, whose lists it takes as one */
    double done, told_at; /* the last progress reported, and when */
    fv_status unreported; /* for the next wait, with its message */
    fv_text unreported_message;
    struct fv_trace *trace; /* NULL unless it is traced */
} fv_engine;

/* A limit of 0 is none. */
static inline uint64_t fv_within_limit(uint64_t bytes, uint64_t limit) {
    return limit && limit < bytes ? limit : bytes;
}

/* ---- Devices ---- */

/* For a graph in which so many nodes compile subgraphs. The caller closes the engine, also on failure. */
fv_status fv_engine_open(fv_engine *engine, const fv_options *options, int subgraphs);
void fv_engine_close(fv_engine *engine);
/* Adds the devices of "NAME[:DEVICE][,...]" to `list`, opening those that are not open yet. */
fv_status fv_engine_find_devices(fv_engine *engine, const char *names, fv_device_list *list);
static inline fv_device *fv_engine_first(const fv_engine *engine) { return engine->listed.items[0]; }
static inline bool fv_is_host(const fv_device *home) { return !home->backend; }
static inline size_t fv_home_count(const fv_engine *engine) { return 1 + engine->devices.count; }
static inline fv_device *fv_home_at(fv_engine *engine, size_t number) {
    return number ? engine->devices.items[number - 1] : &engine->host;
}
/* Refuses devices that another process opened: no driver survives a fork. */
fv_status fv_engine_check_process(const fv_engine *engine);

/* Submits what is queued, and gives a ticket to wait for. */
fv_status fv_device_mark(fv_device *device, uint64_t *ticket);
fv_status fv_device_wait_for(fv_device *device, uint64_t ticket);
fv_status fv_device_wait(fv_device *device);
fv_status fv_engine_wait(fv_engine *engine);
/* Waits where no failure can be returned, and leaves any to the next fv_engine_wait(). */
void fv_engine_settle(fv_engine *engine);
/* Tells the user's callback, which may cancel the run. */
fv_status fv_engine_progress(fv_engine *engine, double done);
/* Repeats the last report if it was a while ago, so that a long tile or an untiled run can be cancelled too. */
fv_status fv_engine_poll(fv_engine *engine);
double fv_now_ms(void);
/* Frees the weights and folded constants that no program uses. `sparing` is as for fv_sweep_folded(). */
void fv_engine_collect(fv_engine *engine, bool sparing);

/* Bytes that the arena of a home may have. */
uint64_t fv_memory_limit(const fv_engine *engine, const fv_device *home);
/* What subgraphs and backends keep of the user's budget for the host. */
uint64_t fv_host_overhead(const fv_engine *engine);
/* What a kernel may take for scratch where no schedule says. */
uint64_t fv_scratch_limit(const fv_engine *engine);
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

/* ---- Steps ---- */

struct fv_step {
    /* A kernel call, if it has a kernel. */
    fv_call call;
    fv_engine *engine;
    fv_device *device;
    VECTOR(struct fv_weight *) weights;
    fv_packing packing;
    uint64_t prepared_at;     /* by the ledger's clock */
    bool failed, reads_files; /* to load; as it runs */
    int *slots;               /* of the inputs, the outputs and the scratch */
    double arithmetic, milliseconds;
    int64_t timed;

    /* Otherwise a copy of `box` of `source`, seen as an array of bytes of shape `shape`, to `target`. */
    int source, target;
    fv_shape shape;
    fv_region box;
};

/* Prepares a step whose engine and device are set, and gives its constant inputs their memory. The caller releases it,
 * also on failure. */
fv_status fv_step_prepare(fv_step *step, const fv_node *node, const fv_kernel *kernel, uint64_t scratch_limit,
                          bool sizing);
void fv_step_release(fv_step *step);
/* Whether the kernel reads that input from memory that the caller provides. */
bool fv_step_reads(const fv_step *step, int input);
/* For a sized step that the plan will run: counts its weights, and loads them if they fit as things stand. */
fv_status fv_step_adopt(fv_step *step);
/* Whether it has its weights; and gives it them. */
bool fv_step_is_ready(const fv_step *step);
fv_status fv_step_load(fv_step *step);
/* For a step that `reads_files`, as it runs. */
void fv_step_use_files(const fv_step *step);

/* Runs or queues a step, on the memory that its call has now. A device that records holds steps back until a flush. */
fv_status fv_submit(fv_step *step);
fv_status fv_device_flush(fv_device *device);
/* Before any step or memory that they may hold is freed. The devices must be idle. */
void fv_discard_recordings(fv_engine *engine);
void fv_discard_device_recordings(fv_device *device);
void fv_recorder_free(fv_recorder *recorder);

/* Between memory of the host and of a device; and within one home, on a device only if it has a `copy`. */
fv_status fv_upload(fv_device *device, const fv_memory *target, const void *source);
fv_status fv_download(fv_device *device, const fv_memory *source, void *target);
/* As the backend's hooks of these names. The first does not part the steps that are held back. */
fv_status fv_upload_early(fv_device *device, const fv_memory *target, const void *source);
fv_status fv_download_late(fv_device *device, const fv_memory *source, void *target);
fv_status fv_copy_within(fv_device *home, const fv_memory *target, const fv_memory *source);
/* Runs parts 0 to `count` - 1 on several threads, if the first backend lends them. After a failure they run again. */
typedef fv_status fv_part_task(const void *user, int64_t index);
fv_status fv_run_parts(const fv_engine *engine, int64_t count, fv_part_task *task, const void *user);
/* Gives a device that has a kernel for copies its `copier`. */
fv_status fv_open_copier(fv_engine *engine, fv_device *device);
void fv_close_copier(fv_device *device);

/* ---- Weights ---- */

/* Counts those of the model, once the devices are open, and settles their budget. */
fv_status fv_open_ledger(fv_engine *engine, const fv_graph *graph);
void fv_close_ledger(fv_engine *engine);
void fv_collect_weights(fv_device *home);
void fv_release_staging(fv_engine *engine);
void fv_forget_births(fv_engine *engine);
/* For a step with its device and its arithmetic, of which so many make up the work on the whole input. */
fv_packing fv_choose_packing(const fv_step *step, const fv_node *node, double repeats);
/* Refuses a budget that one of the adopted steps exceeds. */
fv_status fv_check_weight_budget(fv_engine *engine);
/* Adds those of its homes to the report. */
void fv_report_weights(fv_engine *engine, fv_report *report);
/* Has the system fetch a node's weights from the disk, without waiting for them. */
void fv_read_ahead(const fv_node *node);
/* The second fails if a file that has been read since the first, or since the last check, has been overwritten. */
void fv_watch_files(fv_engine *engine);
fv_status fv_check_files(fv_engine *engine);

/* ---- Placement ---- */

/* Gives each node a device, expanding those that no kernel takes, and folds. `only` overrides the options. */
fv_status fv_place(fv_engine *engine, fv_graph *graph, fv_device *only);
/* Whether the device has a kernel for the node as it is. */
bool fv_device_runs(const fv_device *device, const fv_node *node);
/* Or once it is lowered. FV_ERROR_UNSUPPORTED if not. */
fv_status fv_device_takes(const fv_device *device, fv_node *node);
/* Whether any device that the node may go to has a kernel for it as it is. */
bool fv_engine_runs(fv_engine *engine, const fv_node *node);
/* Places the graph, puts the nodes of each device together as far as the data flow allows, and lowers each such part
 * as its backend declares. */
fv_status fv_lower_parts(fv_engine *engine, fv_graph *graph);
/* After a failure: if a device had no room for its weights and others follow it, has it take fewer layers from now on,
 * and returns true. */
bool fv_relieve_device(fv_engine *engine);

#endif
