/* A sweep: one stage in motion. It says which group computes which rows when, and touches no data.
 *
 * A strip advances in ticks. In a tick each group fires at most once, in the order of the graph, and makes one band.
 * The rows of a band that some reader has not finished with are carried, in a ring, to later ticks. A strip that is
 * not swept is a single tick. */
#ifndef FOVEA_SWEEP_H
#define FOVEA_SWEEP_H

#include "program/program.h"
#include "schedule/cost.h"
#include "schedule/crop.h"

/* Memory of the stage's. Its lifetime counts the tasks of a tick. */
typedef struct fv_area {
    fv_device *home;
    fv_lifetime lifetime;
    void *own;    /* a buffer of its own, in place of the arena's, for what a live stream keeps between pushes */
    bool doubled; /* it has a half for each set of the host's areas */
} fv_area;

/* The compiled form of all the boxes of a task that are alike. Its inputs are the edges that are read and then the
 * feeds; its outputs are the lines. */
typedef struct fv_piece {
    uint64_t key;
    fv_program *program;
    fv_feed_list feeds;
    double firings;
    UT_hash_handle hh;
} fv_piece;

/* A result of a task, as a delay line. */
typedef struct fv_line {
    const fv_tensor *tensor;
    struct fv_task *task;
    int axis;                            /* of its rows; FV_NO_AXIS if it is made at once */
    fv_device *keeper;                   /* the home in which it is kept as an array, if any */
    const struct fv_intake *last_intake; /* NULL if nothing in the stage reads it */

    fv_region box;  /* all that the strip makes of it */
    fv_region band; /* what the task's firing makes */
    /* Before the tick, the ring holds rows [oldest, made), with row `origin` first. After it, those from `kept`. */
    int64_t oldest, made, origin, kept;
    int64_t restored; /* the first row that lies in front of the band by now */

    /* A band lies `headroom` bytes into its area, so that carried rows can go in front of it. */
    fv_area area, ring;
    uint64_t headroom, tallest; /* the second is the bytes of its largest band */
    int64_t capacity, widest;   /* of the ring: its rows, and the most bytes that one has in any strip */
    /* For a sink, on the host: the band, if it is made on a device; and the part of it to store, if that has gaps. */
    fv_area landing, dense;
} fv_line;

/* An edge of a task. */
typedef struct fv_intake {
    fv_edge *edge;
    fv_line *line;          /* NULL if the tensor is stored */
    fv_device *keeper;      /* the home in which it is stored as an array, if any */
    int64_t lowest, future; /* the first row that the task still needs, and that after its next firing */
    fv_area copy;           /* of the given box, where no view can show it */
    /* In a double-buffered stage, for a tensor that the host stores: the given box on the device. */
    fv_area arrival;
    uint64_t arrived[2]; /* keys of the boxes in its halves */
} fv_intake;

typedef struct fv_task {
    const fv_role *role;
    fv_group *group;
    VECTOR(fv_line) lines;
    VECTOR(fv_intake) intakes;
    fv_piece *pieces;
    fv_area feeds, *workspaces; /* one for each home, by its number */
    fv_area totals;             /* of a merge, */
    double merged;              /* and the fraction of the reduced elements that they hold */

    /* Boxes of the domain: what the strip computes, what it stores, and what the next firing computes. */
    fv_region wanted, owned, box;
    int64_t anchor; /* a row at which one band ends and the next begins */
    bool finished, aimed, demanded, urgent, fires;
    fv_piece *piece; /* of that firing, once it has been looked up */
} fv_task;

typedef struct fv_sweep {
    fv_pipeline *pipeline;
    fv_stage *stage;
    VECTOR(fv_task) tasks; /* one for each role */
    VECTOR(fv_area *) areas;
    fv_area scratch; /* of all tasks, if it has a home; otherwise each has its own in its workspace */
    bool overlaps;   /* the host's areas come in two sets, for one tick's transfers to overlap the next one's work */
    uint64_t base;   /* bytes of kept tensors, which lie before its areas on the device */

    /* What a rehearsal finds. */
    uint64_t *bytes; /* for each home, from the start of a device's arena */
    double arithmetic;
    int64_t bands; /* of the leader, in all strips */
    bool outgrown; /* a run met a strip that needs more */
} fv_sweep;

/* The stage stays the caller's, who frees the sweep, also on failure. */
fv_status fv_sweep_init(fv_sweep *sweep, fv_pipeline *pipeline, fv_stage *stage, const fv_allowance *allowance);
void fv_sweep_free(fv_sweep *sweep);
static inline fv_task *fv_leading_task(const fv_sweep *sweep) { return &sweep->tasks.items[sweep->stage->leader]; }

/* ---- Ticks ---- */

/* Infers, backward from one strip, the box that each task computes. Strips with equal keys take the same steps. */
uint64_t fv_enter_strip(fv_sweep *sweep, const int64_t index[]);
/* Goes to the start of that strip. */
void fv_rewind(fv_sweep *sweep);
/* Ends the last tick, and chooses the tasks that fire in the next: those that the sink which lags most is waiting for,
 * as far as their inputs are there and no sooner than they must. `*more` is false once the strip is done. */
fv_status fv_next_tick(fv_sweep *sweep, bool *more);

/* The steps of fv_next_tick(), for a caller that chooses the firings itself. */
void fv_end_tick(fv_sweep *sweep);
void fv_aim(fv_task *task, int64_t end);
void fv_begin_tick(fv_sweep *sweep);
/* The end of the rows of a line that exist once the tasks before have fired. */
int64_t fv_rows_available(const fv_line *line);

/* ---- Where a firing finds its data ---- */

static inline uint64_t fv_box_bytes(const fv_tensor *tensor, const fv_region *box) {
    return fv_region_empty(box) ? 0 : (uint64_t)fv_region_count(box) * fv_dtype_size(tensor->dtype);
}

uint64_t fv_row_bytes(const fv_line *line);
/* Whether the intake can read its line's area as it is. If so, `held` is the box that the area must hold from its
 * headroom on: the band, and perhaps carried rows before it. */
bool fv_find_view(const fv_intake *intake, fv_region *held);
/* Where it gets a copy otherwise: in the line's own area, if that has no band in this tick. */
static inline fv_area *fv_copy_area(fv_intake *intake) {
    fv_line *line = intake->line;
    return line && line->axis != FV_NO_AXIS && !line->task->fires ? &line->area : &intake->copy;
}

/* What a sink's firing stores of a line. */
fv_region fv_stored_box(const fv_line *line);

static inline bool fv_has_landing(const fv_line *line) {
    return line->task->role->sink && !fv_is_host(line->area.home) && line->keeper != line->area.home;
}

/* Whether a kernel can be given a box of an array in that home as it lies. It depends on the box's extents alone. */
bool fv_can_view(const fv_device *home, const fv_tensor *tensor, const fv_region *box, const fv_region *array);

/* Whether a firing can make its band right in the store, or have it land there, if that is in memory and the band has
 * no gaps there. A live stream's cannot, since the store of a state is also an input. */
bool fv_may_write_in_place(const fv_sweep *sweep, const fv_line *line);

/* ---- Pieces ---- */

/* Sets the task's piece, for a firing of this tick. A new one is only sized. */
fv_status fv_find_piece(const fv_sweep *sweep, fv_task *task);
/* The piece that fires most often; NULL if there is none. */
const fv_piece *fv_usual_piece(const fv_task *task);
void fv_free_pieces(fv_task *task);

/* ---- Storage ---- */

/* Runs one strip of each class without data, which sizes every piece and every area, and lays the areas out. */
fv_status fv_rehearse(fv_sweep *sweep);
/* Its parts: grows the areas to suit one tick, and says whether any grew; gives them their offsets. */
fv_status fv_measure_tick(fv_sweep *sweep, bool *grown);
fv_status fv_lay_out_areas(fv_sweep *sweep);
/* Its need over the limit, on the device where that is highest: it fits up to 1. */
double fv_sweep_device_pressure(const fv_sweep *sweep);
uint64_t fv_sweep_device_bytes(const fv_sweep *sweep);
uint64_t fv_sweep_host_bytes(const fv_sweep *sweep);
/* Of bands between devices, in a tick in which all fire. */
int64_t fv_sweep_transfers(const fv_sweep *sweep);
/* The first of the group that holds most while it fires. */
const fv_node *fv_hungriest_node(const fv_sweep *sweep);

#endif
