/* The passes of a schedule, and the places of the tensors that are kept between them. */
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

static fv_status lay_out_disk(fv_schedule *s) {
    fv_lifetime **lifetimes = NULL;
    size_t count = 0;
    FV_TRY(fv_new(lifetimes, s->kept.count));
    VECTOR_EACH (kept, &s->kept)
        if (kept->storage == FV_STORED_ON_DISK) lifetimes[count++] = &kept->lifetime;
    const fv_status status = fv_lay_out(&s->pipeline.engine->host, lifetimes, count, &s->tally.disk_bytes);
    free(lifetimes);
    return status;
}

fv_status fv_schedule_place_kept(fv_schedule *schedule) {
    size_t *numbers = NULL;
    fv_status status = fv_new(numbers, schedule->pipeline.graph->id_limit);
    VECTOR_EACH (stage, &schedule->stages) {
        if (!status) status = vector_push(&schedule->passes, (fv_pass){0});
        if (!status) status = list_kept(schedule, stage, numbers);
    }
    free(numbers);
    FV_TRY(status);
    VECTOR_EACH (kept, &schedule->kept)
        for (int64_t now = kept->lifetime.first; kept->storage == FV_STORED_IN_MEMORY && now <= kept->lifetime.last;
             now++)
            schedule->passes.items[now].resident += fv_align(kept->lifetime.bytes, FV_ALIGNMENT);
    return lay_out_disk(schedule);
}

void fv_schedule_clear(fv_schedule *schedule) {
    VECTOR_EACH (pass, &schedule->passes) fv_sweep_free(&pass->sweep);
    fv_stage_list_clear(&schedule->stages);
    schedule->passes.count = schedule->kept.count = 0;
    schedule->tally = (fv_tally){0};
}
