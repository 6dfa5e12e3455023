#include "program/trace.h"

#include "base/error.h"
#include "tensor/region.h"

void fv_trace_free(fv_trace *trace) {
    VECTOR_EACH (memory, &trace->stand_ins) free(memory->data);
    free(trace->stand_ins.items);
    free(trace->ports.items);
}

fv_status fv_trace_stand_in(fv_trace *trace, fv_space space, int index, size_t bytes, void **data) {
    FV_TRY(vector_reserve(&trace->stand_ins, trace->stand_ins.count + 1));
    FV_TRY(fv_allocate(bytes, data));
    return vector_push(&trace->stand_ins, (fv_stand_in_memory){{space, index}, *data, bytes + !bytes});
}

static fv_address address_of(const fv_engine *engine, const void *pointer) {
    if (!pointer) return (fv_address){FV_NOWHERE};
    const uint64_t in_arena = (uintptr_t)pointer - (uintptr_t)engine->host.arena.items[0];
    if (in_arena < engine->host.arena_bytes) return (fv_address){FV_IN_ARENA, 0, in_arena};
    VECTOR_EACH (memory, &engine->trace->stand_ins) {
        const uint64_t offset = (uintptr_t)pointer - (uintptr_t)memory->data;
        if (offset < memory->bytes) return (fv_address){memory->address.space, memory->address.index, offset};
    }
    return (fv_address){FV_IN_CONSTANT, .data = pointer};
}

fv_status fv_trace_begin(const fv_engine *engine) {
    const fv_tracer *tracer = &engine->trace->tracer;
    return FV_CALL_OUT("the tracer", tracer->begin(tracer->user));
}

fv_status fv_trace_call(const fv_engine *engine, const fv_call *call) {
    fv_trace *trace = engine->trace;
    const size_t count = call->node->inputs.count + call->node->outputs.count;
    FV_TRY(vector_reserve(&trace->ports, count + 1));
    for (size_t i = 0; i < count; i++) trace->ports.items[i] = address_of(engine, call->inputs[i].buffer);
    trace->ports.items[count] = address_of(engine, call->scratch.buffer);
    return fv_node_blame(call->node,
                         FV_CALL_OUT("the tracer", trace->tracer.call(trace->tracer.user, call, trace->ports.items)));
}

/* ---- Copies ---- */

static fv_status tell_copy(const fv_engine *engine, const fv_traced_copy *copy) {
    const fv_tracer *tracer = &engine->trace->tracer;
    return copy->runs && copy->bytes ? FV_CALL_OUT("the tracer", tracer->copy(tracer->user, copy)) : FV_OK;
}

fv_status fv_trace_move(const fv_engine *engine, const void *to, const void *from, size_t bytes) {
    return tell_copy(engine, &(fv_traced_copy){address_of(engine, to), address_of(engine, from), (int64_t)bytes, 1});
}

fv_status fv_trace_written(const fv_engine *engine, const void *data, size_t bytes) {
    return tell_copy(engine,
                     &(fv_traced_copy){address_of(engine, data), {FV_IN_CONSTANT, .data = data}, (int64_t)bytes, 1});
}

/* Gathers the runs of a box for as long as they are evenly spaced. */
typedef struct gathering {
    const fv_engine *engine;
    const char *to, *from;
    int64_t size, last_to, last_from;
    fv_traced_copy copy;
} gathering;

static fv_status gather_run(void *user, int64_t from, int64_t to, int64_t count) {
    gathering *g = user;
    fv_traced_copy *copy = &g->copy;
    const int64_t to_step = (to - g->last_to) * g->size, from_step = (from - g->last_from) * g->size;
    g->last_to = to;
    g->last_from = from;
    if (copy->runs == 1 || (copy->runs && to_step == copy->to_step && from_step == copy->from_step)) {
        *copy = (fv_traced_copy){copy->to, copy->from, copy->bytes, copy->runs + 1, to_step, from_step};
        return FV_OK;
    }
    FV_TRY(tell_copy(g->engine, copy));
    *copy = (fv_traced_copy){address_of(g->engine, g->to + to * g->size),
                             address_of(g->engine, g->from + from * g->size), count * g->size, 1};
    return FV_OK;
}

fv_status fv_trace_box(const fv_engine *engine, const void *to, const fv_region *to_box, const void *from,
                       const fv_region *from_box, const fv_region *box, size_t size) {
    gathering g = {engine, to, from, (int64_t)size};
    FV_TRY(fv_region_visit_pair(from_box, to_box, box, gather_run, &g));
    return tell_copy(engine, &g.copy);
}

fv_status fv_trace_merge(const fv_engine *engine, fv_traced_merge merge, const void *totals, const void *part,
                         bool last) {
    const fv_tracer *tracer = &engine->trace->tracer;
    if (merge.first && last) return FV_OK;
    if (merge.merge == FV_MERGE_MOMENTS) return fv_fail(FV_ERROR_UNSUPPORTED, "a trace cannot merge moments");
    merge.totals = address_of(engine, totals);
    merge.part = address_of(engine, part);
    FV_TRY(FV_CALL_OUT("the tracer", tracer->merge(tracer->user, &merge)));
    return last ? fv_trace_move(engine, part, totals, (size_t)merge.count * fv_dtype_size(merge.dtype)) : FV_OK;
}
