/* Traces: the schedule of a plan, told as the calls and copies that a run would make, for those who generate code from
 * it. No kernel runs and no data is touched. All working memory lies in one arena, at multiples of 8 bytes. */
#ifndef FOVEA_TRACE_H
#define FOVEA_TRACE_H

#include <fovea/plugin.h>

FV_BEGIN_DECLS

/* How the first input reaches the program. The others are always whole. */
typedef enum fv_arrival {
    FV_ARRIVES_WHOLE,
    FV_ARRIVES_BY_ROWS,  /* each row once and in order, as from a camera */
    FV_ARRIVES_IN_CHUNKS /* of one length and without end, as in <fovea/stream.h>; there is no other input */
} fv_arrival;

typedef enum fv_space {
    FV_NOWHERE,
    FV_IN_ARENA,
    FV_IN_INPUT,  /* or in its current chunk */
    FV_IN_OUTPUT, /* or in what the current chunk makes of it */
    FV_IN_ROW,    /* the one that arrived last: the input, with an extent of 1 on its axis */
    FV_IN_CONSTANT,
} fv_space;

typedef struct fv_address {
    fv_space space;
    int32_t index;    /* of the input or the output */
    uint64_t offset;  /* in bytes */
    const void *data; /* of a constant; borrowed for the hook */
} fv_address;

/* Runs of `bytes`, to be copied in order. One may overlap its source. */
typedef struct fv_traced_copy {
    fv_address to, from;
    int64_t bytes, runs, to_step, from_step;
} fv_traced_copy;

/* A partial result of a reduction, to be merged into totals of its own type, which the first part sets. */
typedef struct fv_traced_merge {
    fv_address totals, part;
    fv_merge merge;
    fv_dtype dtype;
    int64_t count;
    double weight; /* its fraction of the reduced elements */
    bool first;
} fv_traced_merge;

typedef struct fv_tracer {
    size_t struct_size;
    void *user;
    int64_t arrival; /* an fv_arrival */
    int64_t axis;    /* of the rows or the chunks; it may count from the end */
    int64_t chunk;   /* their length, a multiple of the model's strides; 0 for the least */

    /* Starts a stage. With chunks it starts the work for the next, and the last that is told serves for all later. */
    fv_status (*begin)(void *user);
    /* `ports` has the node's inputs, its outputs, and then the scratch. The call lasts to the end of the trace, and
     * comes again wherever the same step does. */
    fv_status (*call)(void *user, const fv_call *call, const fv_address ports[]);
    fv_status (*copy)(void *user, const fv_traced_copy *copy);
    fv_status (*merge)(void *user, const fv_traced_merge *merge);
    /* By rows: the next one is needed. */
    fv_status (*next_row)(void *user);
    /* For each output: its type and shape, without data. With chunks, those of what this one makes of it, which may be
     * nothing on `axis`. */
    fv_status (*give)(void *user, int output, const fv_array *array, int64_t axis);
} fv_tracer;

#define FV_TRACER(...) FV_SIZED(fv_tracer, __VA_ARGS__)

typedef struct fv_trace_report {
    uint64_t arena_bytes;
    int64_t chunk;    /* as given, or as chosen */
    double recompute; /* as in fv_report */
} fv_trace_report;

/* Schedules `graph` at its declared shapes, for one backend that works on host memory, and tells the tracer. Fails as
 * compiling, preparing and fv_stream_create() do, or as a hook does, and refuses shapes that are not fixed. */
FV_API fv_status fv_graph_trace(const fv_graph *graph, const fv_options *options, const fv_tracer *tracer,
                                fv_trace_report *report);

FV_END_DECLS
#endif
