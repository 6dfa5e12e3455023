/* While an engine is traced, its steps and copies are told to the tracer, and not done. Their memory is allocated as
 * for a run, so that a pointer says where it leads. */
#ifndef FOVEA_PROGRAM_TRACE_H
#define FOVEA_PROGRAM_TRACE_H

#include "program/engine.h"

#include <fovea/trace.h>

/* Memory that stands for an input, an output or a row. */
typedef struct fv_stand_in_memory {
    fv_address address;
    char *data;
    size_t bytes;
} fv_stand_in_memory;

typedef struct fv_trace {
    fv_tracer tracer;
    VECTOR(fv_stand_in_memory) stand_ins;
    VECTOR(fv_address) ports; /* scratch */
} fv_trace;

void fv_trace_free(fv_trace *trace);
/* The memory is the trace's. */
fv_status fv_trace_stand_in(fv_trace *trace, fv_space space, int index, size_t bytes, void **data);

static inline bool fv_takes_rows(const fv_engine *engine) {
    return engine->trace && engine->trace->tracer.arrival == FV_ARRIVES_BY_ROWS;
}

fv_status fv_trace_begin(const fv_engine *engine);
fv_status fv_trace_call(const fv_engine *engine, const fv_call *call);
fv_status fv_trace_move(const fv_engine *engine, const void *to, const void *from, size_t bytes);
/* Of `box`, between arrays that hold just `from_box` and `to_box`, of elements of `size` bytes. */
fv_status fv_trace_box(const fv_engine *engine, const void *to, const fv_region *to_box, const void *from,
                       const fv_region *from_box, const fv_region *box, size_t size);
/* Of bytes that have really been written there, as a constant. */
fv_status fv_trace_written(const fv_engine *engine, const void *data, size_t bytes);
/* Sets the addresses. After the last part, copies the totals over it. */
fv_status fv_trace_merge(const fv_engine *engine, fv_traced_merge merge, const void *totals, const void *part,
                         bool last);

#endif
