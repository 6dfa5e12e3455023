/* Runs a pass: for each tile, gathers its inputs, runs its program and delivers its results. */
#include "tiling/estimate.h"
#include "tiling/merge.h"
#include "tiling/pass.h"

typedef struct runner {
    fv_pass *pass;
    const fv_binding *stores;
    char *area;
    int64_t sets;
    fv_total *totals;
    double merged; /* the fraction of the reduced elements that the totals hold */
} runner;

/* A tile whose results are still to be delivered. */
typedef struct flight {
    fv_region tile;
    char *results; /* NULL for none */
    uint64_t ticket;
} flight;

static fv_status gather(const runner *r, const fv_feed *feed, void *data) {
    if (!feed->share)
        return fv_binding_read(&r->stores[feed->tensor->id], &r->pass->tiler->wanted[feed->tensor->id], data);
    fv_fill_feed(feed, data);
    return FV_OK;
}

static fv_status launch(const runner *r, int64_t set, flight *f) {
    fv_pass *pass = r->pass;
    const fv_tile_kind *kind = NULL;
    FV_TRY(fv_pass_find_kind(pass, &f->tile, &kind));
    if (fv_pass_host_bytes(pass) > pass->area_bytes || pass->device_pressure > 1)
        return fv_fail(FV_ERROR_MEMORY, "tile %s needs more memory than was planned", fv_region_text(&f->tile).text);
    fv_memory *endpoint = kind->program->endpoints;
    char *next = r->area + (uint64_t)set * pass->buffer_bytes;
    VECTOR_EACH (feed, &kind->feeds) {
        FV_TRY(gather(r, feed, next));
        endpoint++->buffer = next;
        next += fv_align(feed->bytes, FV_ALIGNMENT);
    }
    f->results = next;
    VECTOR_EACH (output, &kind->program->graphs.items[0]->outputs) {
        endpoint++->buffer = next;
        next += fv_align(fv_tensor_bytes(output->tensor), FV_ALIGNMENT);
    }
    FV_TRY(
        fv_program_run(kind->program, pass->area_offset + (uint64_t)r->sets * pass->buffer_bytes + pass->total_bytes));
    const fv_device *device = fv_engine_first(pass->tiler->engine);
    return r->sets > 1 ? device->backend->mark(device->context, &f->ticket) : fv_engine_wait(pass->tiler->engine);
}

static uint64_t slot_bytes(const fv_tensor *result, const fv_region *box) {
    return fv_align((uint64_t)fv_region_count(box) * fv_dtype_size(result->dtype), FV_ALIGNMENT);
}

/* Adds the tile's partial results to the totals. After the last on the merged axes, puts the outcome in their place. */
static bool merge(runner *r, const flight *f) {
    const fv_stage *stage = r->pass->stage;
    const fv_share *root = fv_stage_root(stage);
    const fv_tensor *first = fv_node_output(root->node, 0);
    const fv_region box = fv_result_box(stage, first, &f->tile);
    fv_partial part = {root->merge,
                       first->dtype,
                       fv_region_count(&box),
                       {f->results, f->results + slot_bytes(first, &box)},
                       fv_merged_fraction(stage, &f->tile),
                       r->merged};
    bool last = true;
    for (int64_t axis = 0; axis < f->tile.rank; axis++)
        if (root->merged_axes >> axis & 1) last &= f->tile.spans[axis].end == stage->domain.dims[axis];
    fv_merge_partial(&part, r->totals);
    r->merged = last ? 0 : r->merged + part.weight;
    if (last) fv_merge_finish(&part, r->totals);
    return last;
}

static fv_status deliver(runner *r, flight *f) {
    const fv_share *root = fv_stage_root(r->pass->stage);
    const fv_device *device = fv_engine_first(r->pass->tiler->engine);
    if (!f->results) return FV_OK;
    if (r->sets > 1) FV_TRY(device->backend->wait(device->context, f->ticket));
    const bool complete = !root->merge || merge(r, f);
    char *next = f->results;
    f->results = NULL;
    VECTOR_EACH (result, &root->node->outputs) {
        if (!fv_is_tile_result(root, *result)) continue;
        const fv_region box = fv_result_box(r->pass->stage, *result, &f->tile);
        if (complete && fv_tensor_is_used(*result)) FV_TRY(fv_binding_write(&r->stores[(*result)->id], &box, next));
        next += slot_bytes(*result, &box);
    }
    return FV_OK;
}

fv_status fv_pass_run(fv_pass *pass, const fv_binding stores[], double done, double share) {
    fv_engine *engine = pass->tiler->engine;
    runner r = {
        pass, stores, fv_arena_memory(&engine->host, pass->area_offset, 0).buffer, 1 + fv_overlaps_transfers(engine),
        NULL, 0};
    r.totals = (void *)(r.area + (uint64_t)r.sets * pass->buffer_bytes);
    const int64_t count = fv_tile_count(pass->stage);
    int64_t index[FV_MAX_RANK] = {0};
    flight flights[2] = {0};
    /* With two sets, a tile is gathered and queued while the one before it runs, and only then is that delivered. */
    for (int64_t tile = 0; tile < count; tile++, fv_next_tile(pass->stage, index)) {
        FV_TRY(fv_engine_progress(engine, done + share * (double)tile / (double)count));
        flights[tile % r.sets].tile = fv_tile_box(pass->stage, index);
        FV_TRY(launch(&r, tile % r.sets, &flights[tile % r.sets]));
        FV_TRY(deliver(&r, &flights[(tile + 1) % r.sets]));
    }
    FV_TRY(deliver(&r, &flights[(count - 1) % r.sets]));
    return fv_engine_wait(engine);
}
