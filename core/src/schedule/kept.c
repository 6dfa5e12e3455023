/* The realizations of a schedule, and the places of the tensors that are kept between them. */
#include "schedule/schedule.h"

/* `numbers` has, by tensor id, one more than its place in the list. */
static fv_status list_kept(fv_schedule *s, const fv_stage *stage, size_t numbers[]) {
    const int64_t now = stage - s->stages.items;
    VECTOR_EACH (role, &stage->roles) {
        VECTOR_EACH (edge, &role->group->edges)
            if (edge->maker && fv_maker_of(stage, role, edge) == FV_STORED)
                s->kept.items[numbers[edge->tensor->id] - 1].lifetime.last = now;
        VECTOR_EACH (result, &role->group->root->outputs) {
            if (!role->sink || !(*result)->uses.count) continue;
            const fv_lifetime lifetime = {.bytes = fv_tensor_bytes(*result), .first = now, .last = now};
            FV_TRY(vector_push(&s->kept, (fv_kept){*result, fv_storage_of(*result, &s->allowance), lifetime}));
            numbers[(*result)->id] = s->kept.count;
        }
    }
    return FV_OK;
}

static fv_status lay_out(fv_schedule *s, fv_storage storage, const fv_device *home, uint64_t *bytes) {
    fv_lifetime **lifetimes = NULL;
    size_t count = 0;
    FV_TRY(fv_new(lifetimes, s->kept.count));
    VECTOR_EACH (kept, &s->kept)
        if (kept->storage == storage) lifetimes[count++] = &kept->lifetime;
    const fv_status status = fv_lay_out(home, lifetimes, count, bytes);
    free(lifetimes);
    return status;
}

/* On a device a tensor never moves, so a stage works above the highest. */
static void count_resident(const fv_schedule *s, const fv_kept *kept) {
    const uint64_t alignment = fv_engine_first(s->pipeline.engine)->limits.alignment;
    for (int64_t now = kept->lifetime.first; kept->storage != FV_STORED_ON_DISK && now <= kept->lifetime.last; now++) {
        fv_realization *realized = &s->realizations.items[now];
        const uint64_t end = kept->lifetime.offset + kept->lifetime.bytes;
        if (kept->storage == FV_STORED_IN_MEMORY) realized->resident += fv_align(kept->lifetime.bytes, FV_ALIGNMENT);
        if (kept->storage == FV_STORED_ON_DEVICE && end > realized->on_device)
            realized->on_device = fv_align(end, alignment);
    }
}

fv_status fv_schedule_list_kept(fv_schedule *schedule) {
    const fv_engine *engine = schedule->pipeline.engine;
    size_t *numbers = NULL;
    fv_status status = fv_new(numbers, schedule->pipeline.graph->id_limit);
    VECTOR_EACH (stage, &schedule->stages) {
        if (!status) status = vector_push(&schedule->realizations, (fv_realization){0});
        if (!status) status = list_kept(schedule, stage, numbers);
    }
    free(numbers);
    FV_TRY(status);
    FV_TRY(lay_out(schedule, FV_STORED_ON_DEVICE, fv_engine_first(engine), &(uint64_t){0}));
    VECTOR_EACH (kept, &schedule->kept) count_resident(schedule, kept);
    return lay_out(schedule, FV_STORED_ON_DISK, &engine->host, &schedule->tally.disk_bytes);
}

/* ---- Places in memory ----
 * A tensor stays where it is for as long as each stage has room above it. Otherwise all move down over the gaps. */

static uint64_t end_of(const fv_kept_place *place) {
    return place->offset + fv_align(place->kept->lifetime.bytes, FV_ALIGNMENT);
}

static uint64_t top_of(const fv_place_list *live) { return live->count ? end_of(vector_last(live)) : 0; }

static void drop(fv_place_list *live, int64_t made_before, int64_t used_from) {
    size_t count = 0;
    VECTOR_EACH (place, live)
        if (place->kept->lifetime.first < made_before && place->kept->lifetime.last >= used_from)
            live->items[count++] = *place;
    live->count = count;
}

/* Puts each in the first gap that holds it. `live` is in the order of the offsets. */
static fv_status add_places(fv_place_list *live, const fv_kept *first, const fv_kept *end, fv_realization *realized) {
    for (const fv_kept *kept = first; kept < end; kept++) {
        if (kept->storage != FV_STORED_IN_MEMORY) continue;
        fv_kept_place place = {kept};
        size_t at = 0;
        while (at < live->count && end_of(&place) > live->items[at].offset) place.offset = end_of(&live->items[at++]);
        FV_TRY(vector_push(&realized->places, place));
        FV_TRY(vector_push(live, place));
        memmove(&live->items[at + 1], &live->items[at], (live->count - 1 - at) * sizeof place);
        live->items[at] = place;
    }
    return FV_OK;
}

static fv_status close_gaps(fv_place_list *live, fv_realization *realized) {
    uint64_t next = 0;
    VECTOR_EACH (place, live) {
        if (place->offset != next) FV_TRY(vector_push(&realized->places, (fv_kept_place){place->kept, next}));
        place->offset = next;
        next = end_of(place);
    }
    return FV_OK;
}

static fv_status place_all(fv_schedule *s, uint64_t limit, fv_place_list *live) {
    const fv_kept *end = s->kept.items;
    VECTOR_EACH (realized, &s->realizations) {
        const int64_t now = realized - s->realizations.items;
        const uint64_t working = fv_sweep_host_bytes(&realized->sweep);
        const fv_kept *first = end;
        while ((size_t)(end - s->kept.items) < s->kept.count && end->lifetime.first == now) end++;
        drop(live, now, now);
        FV_TRY(add_places(live, first, end, realized));
        if (top_of(live) + working > limit) {
            realized->places.count = 0;
            drop(live, now, now);
            FV_TRY(close_gaps(live, realized));
            FV_TRY(add_places(live, first, end, realized));
        }
        realized->resident = top_of(live);
        if (realized->resident + working > s->tally.host_bytes) s->tally.host_bytes = realized->resident + working;
    }
    return FV_OK;
}

fv_status fv_schedule_place_kept(fv_schedule *schedule, uint64_t limit) {
    fv_place_list live = {0};
    const fv_status status = place_all(schedule, limit, &live);
    free(live.items);
    return status;
}

void fv_schedule_clear(fv_schedule *schedule) {
    VECTOR_EACH (realized, &schedule->realizations) {
        fv_sweep_free(&realized->sweep);
        free(realized->places.items);
    }
    fv_stage_list_clear(&schedule->stages);
    schedule->realizations.count = schedule->kept.count = 0;
    schedule->tally = (fv_tally){0};
}
