/* A model's weights as a whole: their budget, whether to expand them, and the files in which they lie. */
#include "platform/machine.h"
#include "program/weights.h"

#include <inttypes.h>

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    LEAST_COUNTED = 16 * MIB, /* fewer bytes of weights do not show in the automatic budget */
    EXPANSION = 4,            /* the most that a filter grows */
    AMPLE_FILTERS = 192 * MIB,
    LIGHT_FILTER = 256 * KIB,
    /* Operations on the whole input for each byte of a filter. At this, about 2,000 pixels in float32, expanding it
     * takes an eighth of the time that it saves in one run. */
    PAYING_INTENSITY = 1024,
};

/* ---- Before any shape is known ---- */

static fv_status watch(fv_ledger *ledger, fv_mapping *file) {
    VECTOR_EACH (watched, &ledger->files)
        if (watched->file == file) return FV_OK;
    FV_TRY(vector_push(&ledger->files, (fv_watched){file, file->uses}));
    fv_mapping_retain(file);
    return FV_OK;
}

static bool looks_like_filters(const fv_shape *shape) {
    return shape->rank > 2 && shape->dims[0] > 1 && fv_shape_product(shape, 2, shape->rank) > 1;
}

static fv_status count_weights(void *user, const fv_tensor *weights) {
    fv_ledger *ledger = user;
    const fv_blob *value = weights->value;
    const uint64_t wide =
        FV_TYPE(weights->dtype) & (FV_TYPE(FV_F16) | FV_TYPE(FV_BF16)) ? 2 * value->bytes : value->bytes;
    if (!value->file) ledger->given += value->bytes;
    if (looks_like_filters(&weights->shape)) ledger->filters += wide;
    ledger->plain += wide;
    ledger->widened += wide > value->bytes ? wide : 0;
    return value->file ? watch(ledger, value->file) : FV_OK;
}

static uint64_t expanded_bytes(const fv_ledger *ledger) { return ledger->plain + (EXPANSION - 1) * ledger->filters; }

/* With no budget of the user's, weights take up to three quarters of what working memory would have had. */
static void share_with_working_memory(fv_engine *engine) {
    const fv_ledger *ledger = &engine->weights;
    if (ledger->plain < LEAST_COUNTED || !fv_is_host(fv_engine_first(engine)->home)) return;
    const uint64_t machine = fv_machine_memory() / 4 * 3, working = engine->options.memory;
    const uint64_t most = !working                    ? engine->host_limit / 4 * 3
                          : working < machine / 4 * 3 ? machine - working
                                                      : machine / 4;
    const uint64_t packed = ledger->filters > AMPLE_FILTERS ? ledger->plain : expanded_bytes(ledger);
    uint64_t *limit = &engine->host.weight_limit;
    if (!*limit && ledger->given + ledger->widened + packed > most)
        *limit = ledger->given < most / 4 * 3 ? most - ledger->given : most / 4;
    const uint64_t taken = ledger->given + fv_within_limit(ledger->widened + packed, *limit);
    if (!working) engine->host_limit -= taken < most ? taken : most;
}

fv_status fv_open_ledger(fv_engine *engine, const fv_graph *graph) {
    fv_ledger *ledger = &engine->weights;
    FV_TRY(fv_visit_weights(graph, count_weights, ledger));
    engine->host.weight_limit = engine->weight_limit;
    share_with_working_memory(engine);
    const uint64_t limit = engine->host.weight_limit;
    ledger->on_demand = limit || engine->options.flags & FV_LAZY_WEIGHTS;
    if (limit && !(engine->options.flags & FV_NO_SPILL) && 2 * ledger->plain > limit)
        engine->folding.stow_folder = engine->options.spill_folder;
    return FV_OK;
}

void fv_close_ledger(fv_engine *engine) {
    VECTOR_EACH (watched, &engine->weights.files) fv_mapping_release(watched->file);
    free(engine->weights.files.items);
    fv_release_staging(engine);
    fv_forget_births(engine);
}

/* ---- Expansion ---- */

fv_packing fv_choose_packing(const fv_step *step, const fv_node *node, double repeats) {
    const fv_ledger *ledger = &step->engine->weights;
    const fv_device *home = step->device->home;
    const uint64_t room =
        fv_within_limit(home->limits.capacity ? home->limits.capacity / 4 * 3 : UINT64_MAX, home->weight_limit);
    const bool all_fit = expanded_bytes(ledger) <= room;
    if (all_fit && ledger->filters <= AMPLE_FILTERS) return FV_PACKING_FREE;
    uint64_t bytes = 0;
    VECTOR_EACH (link, &node->inputs) bytes += link->tensor && link->tensor->value ? link->tensor->value->bytes : 0;
    if (bytes < LIGHT_FILTER && all_fit) return FV_PACKING_FREE;
    const bool has_room = all_fit || (home->weight_limit && 2 * (EXPANSION + 1) * bytes <= room);
    const bool pays = step->arithmetic * (repeats > 1 ? repeats : 1) >= PAYING_INTENSITY * (double)bytes;
    return has_room && pays ? FV_PACKING_EXPANDED : FV_PACKING_PLAIN;
}

/* ---- The budget ---- */

fv_status fv_check_weight_budget(fv_engine *engine) {
    const fv_device *fullest = &engine->host;
    VECTOR_EACH (device, &engine->devices)
        if ((*device)->heaviest_bytes > fullest->heaviest_bytes + fullest->transit_bytes) fullest = *device;
    const uint64_t need = fullest->heaviest_bytes + fullest->transit_bytes,
                   least = fv_align(need * engine->device_parts, KIB);
    if (!engine->weight_limit || need <= engine->weight_limit) return FV_OK;
    const fv_status status =
        fv_fail(FV_ERROR_MEMORY,
                "the weight budget of %" PRIu64 " bytes is too small: the least that would do is %" PRIu64 "K (%" PRIu64
                " bytes), for %s",
                engine->options.weight_memory, least / KIB, least, fullest->heaviest.text);
    for (size_t i = 0; i < fv_home_count(engine); i++) /* other shapes may need less */
        fv_home_at(engine, i)->heaviest_bytes = fv_home_at(engine, i)->transit_bytes = 0;
    return status;
}

void fv_report_weights(fv_engine *engine, fv_report *report) {
    report->weight_bytes += engine->weights.made;
    for (size_t i = 0; i < fv_home_count(engine); i++) {
        const fv_device *home = fv_home_at(engine, i);
        const uint64_t wanted = home->weight_bytes + (home->weight_limit ? home->transit_bytes : 0);
        report->resident_weight_bytes += fv_within_limit(wanted, home->weight_limit);
        report->streamed_weight_bytes += wanted - fv_within_limit(wanted, home->weight_limit);
        for (const fv_weight *weight = home->weights; weight; weight = weight->hh.next)
            report->expanded_weight_bytes += weight->growth;
    }
}

/* ---- Files ---- */

void fv_read_ahead(const fv_node *node) {
    VECTOR_EACH (link, &node->inputs) {
        const fv_blob *value = link->tensor ? link->tensor->value : NULL;
        if (value && value->file) fv_prefetch_pages(value->data, value->bytes);
    }
}

void fv_watch_files(fv_engine *engine) {
    VECTOR_EACH (watched, &engine->weights.files) watched->uses = watched->file->uses;
}

fv_status fv_check_files(fv_engine *engine) {
    VECTOR_EACH (watched, &engine->weights.files) {
        const uint64_t uses = watched->file->uses;
        if (uses != watched->uses) FV_TRY(fv_mapping_check(watched->file));
        watched->uses = uses;
    }
    return FV_OK;
}
