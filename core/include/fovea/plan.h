/* Plans: a graph compiled for backends and options, then bound to data and run, whole or tile by tile.
 *
 * Threads: one uses a plan and its buffers at a time, and callbacks come on that thread. Different plans, also of one
 * graph, run concurrently. A name that is no input or output of the plan gives FV_ERROR_NOT_FOUND. */
#ifndef FOVEA_PLAN_H
#define FOVEA_PLAN_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* With FV_BFLOAT16 tensors and sums stay float32, and a layer may round its input and its weights to bfloat16. */
typedef enum fv_precision { FV_FP32, FV_FP16, FV_BFLOAT16 } fv_precision;

/* Where an image has its channels: after the batch or last. The guess is fv_has_channels_last(). */
typedef enum fv_layout { FV_LAYOUT_GUESSED, FV_CHANNELS_FIRST, FV_CHANNELS_LAST } fv_layout;

/* How overlapping windows are weighed: equally, or by a Gaussian around the middle of each. */
typedef enum fv_blend { FV_BLEND_CONSTANT, FV_BLEND_GAUSSIAN } fv_blend;

/* Called with the fraction of the work done: between tiles, every 50 ms between steps, and at the end. Returning false
 * cancels the run. */
typedef bool (*fv_progress_fn)(void *user, double done);

enum {
    FV_PROFILE = 1 << 0,      /* time each step, for fv_plan_step() */
    FV_NO_SPILL = 1 << 1,     /* never use temporary files */
    FV_EXACT_SIZES = 1 << 2,  /* refuse an input that the model takes only padded; see <fovea/sizes.h> */
    FV_LAZY_WEIGHTS = 1 << 3, /* preparing packs no weights: the first run does */
};

typedef struct fv_options {
    size_t struct_size;
    /* "NAME[:DEVICE][,NAME...]", later ones taking what earlier ones refuse or have no room for; NULL is "cpu". Such
     * lists that are joined by '+' are a team, whose members share each run. */
    const char *backend;
    int32_t threads;        /* 0: as many as the CPU affinity allows */
    fv_precision precision; /* of arithmetic on float32 tensors */
    uint64_t flags;
    fv_shape tile;            /* the largest, on the first output's last axes, or one for all spatial ones; or none */
    uint64_t memory;          /* bytes of working memory, on the host and on each device; 0 for what the machine has */
    const char *spill_folder; /* for temporary files; NULL is the working directory */
    fv_progress_fn progress;
    void *progress_user;
    void *arena;            /* the caller's working memory, borrowed, 64-byte aligned; NULL to allocate */
    size_t arena_size;      /* also serves as `memory` when that is 0 */
    uint64_t device_memory; /* bytes of working memory on each device, and not on the host; 0 leaves it to `memory` */

    /* A sliding window runs the model on patches of its largest input and blends the results, as MONAI does. That is
     * another function than the whole run, for a model that was trained on patches or takes one size only. */
    fv_shape window; /* on the input's last spatial axes, or one extent for all of them; or none */
    double overlap;  /* the fraction of a window that the next one shares, in [0, 1); 0.25 is usual */
    fv_blend blend;
    fv_layout layout; /* of that input, also for padding it */

    /* Bytes of packed and mapped weights that are resident, on the host and on each device. The rest are fetched in
     * each run, or go to a later backend of the list. 0: what the machine has. */
    uint64_t weight_memory;
} fv_options;

#define FV_OPTIONS(...) FV_SIZED(fv_options, __VA_ARGS__)
#define FV_TILE(...) .tile = FV_BOX(fv_shape, int64_t, __VA_ARGS__)
#define FV_WINDOW(...) .window = FV_BOX(fv_shape, int64_t, __VA_ARGS__)

/* The plan keeps what it needs: the graph is unchanged, and may be edited or destroyed. `options` may be NULL.
 * Reports a builder's error, an invalid node and all weights never set; FV_ERROR_UNSUPPORTED for unknown operators and
 * missing kernels; FV_ERROR_NOT_FOUND or FV_ERROR_DEVICE for a backend or a device that is not there. */
FV_API fv_status fv_compile(const fv_graph *graph, const fv_options *options, fv_plan **plan);
/* Waits for queued runs first. */
FV_API void fv_plan_destroy(fv_plan *plan);

/* ---- Data ---- */

/* Memory on a plan's first device. */
typedef struct fv_buffer fv_buffer;

/* Reads or writes one box of a tensor; `dense` holds just that box. Boxes of an output never overlap; boxes of an
 * input may, and come in any order. Report failure with fv_fail(). */
typedef fv_status (*fv_stream_fn)(void *user, const fv_region *box, void *dense);

/* Where an input comes from or an output goes: one of `data`, `buffer` and `stream`, borrowed while it is bound.
 * An input has a type and a shape. An output may leave `shape` NULL; otherwise type and shape are checked.
 * What the strings and containers of an input point to is borrowed too. Those of an output point to the plan's memory,
 * until the next run, or to what an input's do. A container needs `data`. An optional input that is not bound is empty.
 */
typedef struct fv_data {
    size_t struct_size;
    const fv_shape *shape;
    fv_dtype dtype;
    uint32_t reserved;
    void *data;
    fv_buffer *buffer;
    fv_stream_fn stream;
    void *user;
} fv_data;

#define FV_DATA(...) FV_SIZED(fv_data, __VA_ARGS__)

/* Bindings last until they are replaced. `name` may be NULL where there is only one. An input bound with just a type
 * and a shape serves for fv_plan_prepare(). An output that is not bound, or bound to NULL, goes to memory that the
 * plan owns, which counts as working memory. Both refuse a buffer that is too small or another plan's, and the first a
 * type or a rank other than the declared one; the old binding then stays. An input that an output overlaps is copied
 * first, within the budget; a run refuses two outputs that overlap. */
FV_API fv_status fv_plan_bind_input(fv_plan *plan, const char *name, const fv_data *data);
FV_API fv_status fv_plan_bind_output(fv_plan *plan, const char *name, const fv_data *data);
/* Makes runs compute only `region` of one output, which then has that region's shape, reading only its field. Other
 * outputs are not computed. A NULL region undoes it. The run refuses a region outside the output. */
FV_API fv_status fv_plan_select(fv_plan *plan, const char *name, const fv_region *region);

/* Plans for the bound shapes and runs nothing, so that output shapes and the report can be read, and a budget or a
 * disk that is too small is refused early. Inputs not bound count with their declared shapes, and outputs not bound as
 * streamed. A run does this itself. Refuses shapes that a node does not take even padded. FV_ERROR_MEMORY names the
 * least budget that would do, FV_ERROR_IO is for the disk, and FV_ERROR_UNSUPPORTED for a missing kernel. */
FV_API fv_status fv_plan_prepare(fv_plan *plan);
/* A warm run, on shapes seen before, allocates nothing unless it streams weights or has a team. Fails as preparing
 * does, as a stream does, with FV_ERROR_CANCELLED or FV_ERROR_DEVICE, and refuses an input that is not bound or a value
 * that an operator cannot take. Outputs may then be partly written; the plan can run again, unless its device is lost.
 */
FV_API fv_status fv_plan_run(fv_plan *plan);
/* fv_plan_run() in two halves: runs may be queued on a device, and bound memory is in use until the wait ends. */
FV_API fv_status fv_plan_enqueue(fv_plan *plan);
FV_API fv_status fv_plan_wait(fv_plan *plan);

/* An output's type and shape after preparing, and its data after a run, unless that went to a stream or a buffer.
 * Data that the plan owns lasts until the next run. FV_ERROR_NOT_FOUND also for a shape that only a run can tell. */
FV_API fv_status fv_plan_output(const fv_plan *plan, const char *name, fv_array *array);

/* A pinned buffer is host memory that the device copies at full speed: bind what fv_buffer_data() gives as `data`. */
typedef enum fv_buffer_kind { FV_BUFFER_DEVICE, FV_BUFFER_PINNED } fv_buffer_kind;

/* On the plan's first device; host memory if that is the cpu. FV_ERROR_MEMORY also where the device has no room. */
FV_API fv_status fv_buffer_create(fv_plan *plan, fv_buffer_kind kind, size_t bytes, fv_buffer **buffer);
/* Before its plan, which must not run while it is still bound. */
FV_API void fv_buffer_destroy(fv_buffer *buffer);
/* NULL for memory that the host cannot address. */
FV_API void *fv_buffer_data(const fv_buffer *buffer);
/* Both wait for queued runs and for the copy, and refuse more bytes than the buffer has. */
FV_API fv_status fv_buffer_write(fv_buffer *buffer, const void *source, size_t bytes);
FV_API fv_status fv_buffer_read(fv_buffer *buffer, void *target, size_t bytes);

/* ---- What the last run did, or the last prepared one will do ----
 * Structs are borrowed until the next call on the plan, and lists give NULL past their end. */

typedef struct fv_report {
    int64_t stages;
    int64_t tiles;         /* summed over stages */
    uint64_t peak_bytes;   /* of working memory: the largest of the host and the devices */
    uint64_t disk_bytes;   /* of temporary files */
    double recompute;      /* arithmetic done, over that of the untiled graph */
    int64_t transfers;     /* of activations between devices in the midst of the graph, a tile */
    uint64_t weight_bytes; /* packed or uploaded so far, in the plan's whole life */
    int64_t windows;       /* that slide; `recompute` is then over one run of each, and stages are of one batch */
    fv_shape fitted;       /* at which the model takes its largest input, if not as bound; otherwise of rank 0 */

    /* For all shapes so far, on the host and the devices together. Other plans of the graph may share them. */
    uint64_t resident_weight_bytes; /* as given, computed and packed */
    uint64_t expanded_weight_bytes; /* what packing adds to them, as for Winograd's method */
    uint64_t streamed_weight_bytes; /* that do not fit, and are fetched in each run */
} fv_report;

/* One member of a team. */
typedef struct fv_member_info {
    const char *backend; /* its list */
    int64_t parts;       /* the strips, groups of batch items or windows that it computed */
    double share;        /* of the work */
    double milliseconds; /* for which it was busy */
} fv_member_info;

typedef enum fv_storage { FV_STORED_IN_MEMORY, FV_STORED_ON_DISK, FV_STORED_IN_OUTPUT, FV_STORED_ON_DEVICE } fv_storage;

/* A pass over tiles, whose results are kept whole. It is described by the largest of them. */
typedef struct fv_stage_info {
    const char *name; /* of the node that makes the tensor */
    fv_shape shape;   /* what is cut into tiles: the tensor, or the input of a reduction */
    fv_shape tile;
    int64_t tiles, nodes;
    uint64_t bytes; /* of working memory for a tile */
    double arithmetic;
    fv_storage storage;
    bool merges; /* a statistic is merged across the tiles */
    /* The tiles lie in so many independent strips. Those of one strip are the bands of a sweep along `axis`, which
     * carries rows from each to the next; -1 if each strip is one tile. */
    int64_t strips, axis;
    uint64_t carried_bytes;
} fv_stage_info;

/* One kernel call. A tiled run lists the steps of a middle tile of each stage. */
typedef struct fv_step_info {
    const char *name, *op, *backend, *kernel;
    fv_shape shape; /* of its first output */
    double arithmetic;
    double milliseconds; /* with FV_PROFILE: the mean over its calls */
} fv_step_info;

/* All zero before the first run, but for a `recompute` of 1. */
FV_API const fv_report *fv_plan_report(fv_plan *plan);
/* In the order in which they run. */
FV_API const fv_stage_info *fv_plan_stage(fv_plan *plan, int64_t index);
FV_API const fv_step_info *fv_plan_step(fv_plan *plan, int64_t index);
/* None unless a team shared the run. Stages are then those of its first member's last part, and steps of each one's. */
FV_API const fv_member_info *fv_plan_member(fv_plan *plan, int64_t index);
/* The name, a static string, of the backend on which `node`, of an inferred graph, would run. Fails as compiling would,
 * with the reason of every kernel. Gives NULL for what needs no kernel: inputs, constants and views. So it does
 * for a node whose shapes only a run can tell, and then fails only if no listed backend has the operator. */
FV_API fv_status fv_plan_place(fv_plan *plan, const fv_node *node, const char **backend);

FV_END_DECLS
#endif
