#include "schedule/cuts.h"

#include <math.h>

/* The search is repeated with three times the cuts for as long as that is cheap beside the run that it plans. */
enum { FIRST_CUTS = 4, LONGEST_SPAN = 12, DEVICE_SIZES = 3 };
#define SECONDS_A_ROLE 1.5e-7 /* to weigh it */
#define PATIENCE_A_GROUP 2.5e-4
#define MOST_PATIENCE 0.5
#define GOOD_ENOUGH 1.05 /* times the cost with no limit on memory */
#define MUCH_WASTE 0.1   /* of the cost of all */
/* What lies between two cuts costs this much more if a tensor of it goes to disk, which has to be a real gain. */
#define DISK_PENALTY 1.1

typedef VECTOR(size_t) positions;

/* Spans from one cut begin with the same stages, so each is weighed once. */
typedef struct weighed {
    uint64_t key;
    double rank, bound; /* the first is infinite if it is not under the second */
    UT_hash_handle hh;
} weighed;

typedef struct search {
    fv_model *model;
    const fv_group *groups;
    size_t count;
    fv_allowance allowance;
    bool for_memory; /* the cost is the peak of memory, not the sum of time */
    fv_mark *marks;
    fv_stage stage;
    weighed *known;
    fv_resident *crossing, *resident; /* by position: what a cut before it keeps, if all were in memory and as it is */
} search;

/* The best way found to a cut. */
typedef struct step {
    double cost;
    size_t from;
    bool apart;  /* each kept group since then has a stage of its own */
    fv_pin pins; /* groups with a pin up to this are kept, each by a stage of its own */
} step;

typedef struct choice {
    double cost;
    VECTOR(step) steps; /* from the last back to the first, with `from` a position */
    uint64_t largest_in_memory, largest_on_device;
} choice;

static double kept_bytes(const fv_group *group, const fv_allowance *allowance, fv_storage storage) {
    double bytes = 0;
    VECTOR_EACH (output, &group->root->outputs)
        if (fv_tensor_is_used(*output) && fv_storage_of(*output, allowance) == storage)
            bytes += (double)fv_tensor_bytes(*output);
    return bytes;
}

static void add_kept(fv_resident *sum, double sign, const fv_group *group, const fv_allowance *allowance) {
    sum->host += sign * kept_bytes(group, allowance, FV_STORED_IN_MEMORY);
    sum->device += sign * kept_bytes(group, allowance, FV_STORED_ON_DEVICE);
}

static void sum_resident(const search *s, const fv_allowance *allowance, fv_resident sums[]) {
    memset(sums, 0, (s->count + 2) * sizeof *sums);
    for (size_t position = 0; position < s->count; position++) {
        const fv_group *group = &s->groups[position];
        if (group->generated) continue;
        add_kept(&sums[position + 1], 1, group, allowance);
        add_kept(&sums[group->last_use + 1], -1, group, allowance);
    }
    for (size_t position = 1; position <= s->count; position++) {
        sums[position].host += sums[position - 1].host;
        sums[position].device += sums[position - 1].device;
    }
}

/* ---- Where to try cuts ---- */

/* Whether a box of the group may need all of what it reads along an axis. */
static bool is_global(const fv_group *group) {
    return group->merge || !fv_group_root(group)->croppable || !group->edges.count ||
           group->edges.items->extents.rank != group->domain.rank;
}

/* Someone who sets only a tile wants tiles, not whole tensors, unless they would be computed over and over. */
static bool may_cut_before(const search *s, size_t position) {
    const fv_options *options = &s->model->pipeline->engine->options;
    if (s->for_memory || !options->tile.rank || options->memory || options->device_memory) return true;
    return is_global(&s->groups[position]) || is_global(&s->groups[position - 1]);
}

/* Adds those after the last, up to `end`: after each merge, and where a cut keeps least near each point that divides
 * that span into `most` equal parts. Says whether that left any out. */
static fv_status list_cuts(const search *s, size_t end, size_t most, positions *cuts, bool *more) {
    const size_t begin = *vector_last(cuts), count = end - begin;
    *more = false;
    for (size_t position = begin + 1, stretch = SIZE_MAX; position < end; position++) {
        if (!may_cut_before(s, position)) continue;
        const bool merged = s->groups[position - 1].merge;
        const size_t nearest = (2 * (position - begin) * most + count) / (2 * count);
        const bool same = nearest == stretch && !merged;
        if (!same) FV_TRY(vector_push(cuts, position));
        if (s->crossing[position].host <= s->crossing[*vector_last(cuts)].host) *vector_last(cuts) = position;
        stretch = merged ? SIZE_MAX : nearest;
        *more |= same;
    }
    return vector_push(cuts, end);
}

/* ---- The stages between two cuts ---- */

/* Groups before `begin` that are read from here on cross that cut, and so are kept. */
static void keep_between(const search *s, const step *way, size_t end) {
    for (size_t position = way->from; position < end; position++) {
        const fv_group *group = &s->groups[position];
        const bool pinned = group->pin && group->pin <= way->pins;
        s->marks[position].kept = !group->generated && (group->merge || pinned || group->last_use >= end);
        VECTOR_EACH (edge, &group->edges)
            if (edge->maker && edge->maker < &s->groups[way->from])
                s->marks[edge->maker - s->groups].kept = !edge->maker->generated;
    }
}

static size_t next_kept(const search *s, size_t position, size_t end) {
    while (position < end && !s->marks[position].kept) position++;
    return position;
}

/* Where the stage whose first sink is at `last` ends: before what needs one of its merges, around a group with a pin,
 * or at once if sinks go apart. It ends with a merge if it has one. */
static size_t end_of_stage(const search *s, size_t last, size_t end, bool apart) {
    size_t first_merge = SIZE_MAX, last_merge = SIZE_MAX;
    for (size_t next = last; next < end && s->groups[next].after_merge <= first_merge;
         next = next_kept(s, next + 1, end)) {
        if (next > last && (apart || s->groups[next].pin || s->groups[last].pin)) break;
        last = next;
        if (s->groups[last].merge) last_merge = last;
        if (first_merge == SIZE_MAX) first_merge = last_merge;
    }
    return (last_merge == SIZE_MAX ? last : last_merge) + 1;
}

static double combine(const search *s, double a, double b) { return s->for_memory ? fmax(a, b) : a + b; }

static fv_status recall(search *s, fv_resident resident, weighed **entry) {
    uint64_t key = fv_hash_word(s->allowance.largest_in_memory, (uint64_t)resident.host);
    key = fv_hash_word(fv_hash_word(key, s->allowance.largest_on_device), (uint64_t)resident.device);
    VECTOR_EACH (role, &s->stage.roles) key = fv_hash_word(key, 2 * (uint64_t)(role->group - s->groups) + role->sink);
    HASH_FIND(hh, s->known, &key, sizeof key, *entry);
    if (*entry) return FV_OK;
    FV_TRY(fv_new(*entry, 1));
    **entry = (weighed){key, INFINITY};
    HASH_ADD(hh, s->known, key, sizeof key, *entry);
    if ((*entry)->hh.tbl) return FV_OK;
    free(*entry);
    return fv_out_of_memory();
}

/* Of the stage just collected; infinity may stand for any cost from `bound` on. */
static fv_status weigh_stage(search *s, fv_resident resident, double bound, double *cost) {
    const fv_allowance left = fv_allowance_beside(s->model->pipeline, s->allowance, resident);
    weighed *entry = NULL;
    FV_TRY(recall(s, resident, &entry));
    if (isinf(entry->rank) && entry->bound < bound) {
        entry->bound = bound;
        if (s->for_memory)
            entry->rank =
                fv_choose_smallest(s->model, &s->stage, &s->allowance).pressure + resident.host / s->allowance.host;
        else if (left.host > 0 && left.device > 0)
            entry->rank = fv_least_rank(s->model, &s->stage, &left, bound);
    }
    *cost = entry->rank;
    return FV_OK;
}

/* Adds to `way` the stages up to `end`. Gives up, with infinity, once the cost passes `bound`. */
static fv_status add_span(search *s, size_t end, double bound, step *way, bool *several_sinks) {
    fv_resident resident = s->resident[way->from];
    keep_between(s, way, end);
    for (size_t first = 0, next = way->from; (first = next_kept(s, next, end)) < end && way->cost < bound;) {
        double on_disk = 0;
        int sinks = 0;
        const fv_group *undone = &s->groups[next];
        next = end_of_stage(s, first, end, way->apart);
        for (size_t position = first; position < next; position++) {
            if (!s->marks[position].kept) continue;
            add_kept(&resident, 1, &s->groups[position], &s->allowance);
            on_disk += kept_bytes(&s->groups[position], &s->allowance, FV_STORED_ON_DISK);
            *several_sinks |= sinks++;
        }
        FV_TRY(fv_stage_collect(s->model->pipeline, s->marks, first, next, &s->stage));
        const fv_group *taker = fv_row_taker(s->model->pipeline, &s->stage);
        const double penalty = on_disk > 0 && !s->for_memory ? DISK_PENALTY : 1;
        double cost = INFINITY;
        if (!taker || taker >= undone) FV_TRY(weigh_stage(s, resident, (bound - way->cost) / penalty, &cost));
        way->cost = combine(s, way->cost, cost * penalty);
    }
    if (way->cost >= bound) way->cost = INFINITY;
    return FV_OK;
}

/* Sinks share a stage, and so what leads to them, unless their shapes are too unlike for that to fit. */
static fv_status try_way(search *s, step start, size_t end, step *best) {
    const bool tiles = !s->allowance.sweeps || s->model->pipeline->engine->options.tile.rank;
    bool several_sinks = false;
    for (int apart = tiles; apart <= 1; apart++) {
        step way = start;
        way.apart = apart;
        FV_TRY(add_span(s, end, best->cost, &way, &several_sinks));
        if (way.cost < best->cost) *best = way;
        if (!several_sinks || (!s->for_memory && !isinf(best->cost))) break;
    }
    return FV_OK;
}

static fv_status try_span(search *s, const step *before, size_t begin, size_t end, step *best) {
    unsigned levels = 1;
    for (size_t position = begin; position < end; position++) levels |= 1U << s->groups[position].pin;
    for (fv_pin pins = FV_NO_PIN; levels >> pins; pins++)
        if (levels >> pins & 1) FV_TRY(try_way(s, (step){before->cost, begin, .pins = pins}, end, best));
    return FV_OK;
}

/* ---- The search ---- */

static fv_status fill_steps(search *s, const positions *cuts, double bound, step steps[]) {
    for (const size_t *to = cuts->items + 1; to < cuts->items + cuts->count; to++) {
        steps[*to].cost = bound;
        for (const size_t *from = to; from-- > cuts->items && to - from <= LONGEST_SPAN;)
            FV_TRY(try_span(s, &steps[*from], *from, *to, &steps[*to]));
    }
    return FV_OK;
}

/* Replaces `best` if some of these cuts do better. */
static fv_status try_cuts(search *s, const positions *cuts, uint64_t largest_in_memory, choice *best) {
    step *steps = NULL;
    FV_TRY(fv_new(steps, s->count + 1));
    s->allowance.largest_in_memory = largest_in_memory;
    sum_resident(s, &s->allowance, s->resident);
    fv_status status = vector_reserve(&best->steps, cuts->count);
    if (!status) status = fill_steps(s, cuts, best->cost, steps);
    if (!status && steps[s->count].cost < best->cost) {
        best->cost = steps[s->count].cost;
        best->largest_in_memory = largest_in_memory;
        best->largest_on_device = s->allowance.largest_on_device;
        best->steps.count = 0;
        for (size_t at = s->count; at; at = steps[at].from) best->steps.items[best->steps.count++] = steps[at];
    }
    free(steps);
    return status;
}

static bool has_tensor_between(const search *s, uint64_t small, uint64_t large) {
    for (const fv_group *group = s->groups; group < s->groups + s->count; group++) {
        const uint64_t bytes = fv_tensor_bytes(group->root->outputs.items[0]);
        if (group->last_use < s->count && bytes > small && bytes <= large) return true;
    }
    return false;
}

/* A kept tensor in memory is quick to reach, and leaves the stages less. */
static fv_status try_in_memory(search *s, const positions *cuts, choice *best) {
    const uint64_t budget = (uint64_t)s->allowance.host, large = budget / 4 * 3, small = budget / 8;
    if (!s->allowance.spills) return try_cuts(s, cuts, UINT64_MAX, best);
    if (s->for_memory) return try_cuts(s, cuts, FV_ALIGNMENT, best);
    FV_TRY(try_cuts(s, cuts, large, best));
    return has_tensor_between(s, small, large) ? try_cuts(s, cuts, small, best) : FV_OK;
}

/* Likewise on a device, where it also saves the transfers. */
static fv_status try_storages(search *s, const positions *cuts, choice *best) {
    const double room = s->allowance.keeps_on_device && !s->for_memory ? s->allowance.device : 0;
    uint64_t size = (uint64_t)fmin(room / 4 * 3, s->allowance.tensor);
    for (int left = DEVICE_SIZES; left--; size /= 4) {
        s->allowance.largest_on_device = size;
        if (!left || has_tensor_between(s, size / 4, size)) FV_TRY(try_in_memory(s, cuts, best));
    }
    s->allowance.largest_on_device = 0;
    return size && isinf(best->cost) ? try_in_memory(s, cuts, best) : FV_OK;
}

/* With every merge followed by a cut, no limit on memory, and no transfers. */
static fv_status ideal_cost(search *s, double *cost) {
    const fv_allowance allowance = s->allowance;
    s->allowance = (fv_allowance){INFINITY, INFINITY, INFINITY, 1, UINT64_MAX, allowance.sweeps};
    const bool on_host = s->model->on_host;
    s->model->on_host = true;
    HASH_FREE_ALL(s->known, free);
    step way = {0};
    fv_status status = FV_OK;
    for (size_t end = 0; !status && end < s->count; way.from = end) {
        while (++end < s->count && !s->groups[end - 1].merge) continue;
        status = add_span(s, end, INFINITY, &way, &(bool){false});
    }
    s->allowance = allowance;
    s->model->on_host = on_host;
    HASH_FREE_ALL(s->known, free);
    *cost = way.cost;
    return status;
}

/* Seconds of searching after which no finer search is begun. They grow with what is left to gain. */
static double patience(const search *s, double best, double ideal) {
    if (isinf(best)) return INFINITY;
    const double least = PATIENCE_A_GROUP * (double)s->count * fmin(best / ideal - 1, 1);
    return fmin(fmax(fmin(best - ideal, 2 * ideal) / 50, least), MOST_PATIENCE);
}

static size_t end_of_step(const search *s, const choice *best, size_t i) {
    return i ? best->steps.items[i - 1].from : s->count;
}

/* What the span of a step costs beyond its share of the ideal. */
static double excess_of(const search *s, const choice *best, size_t i, double ideal) {
    const step *way = &best->steps.items[i];
    double arithmetic = 0;
    for (size_t position = way->from; position < end_of_step(s, best, i); position++)
        arithmetic += s->groups[position].arithmetic * s->groups[position].elements;
    return way->cost - (i + 1 < best->steps.count ? way[1].cost : 0) - ideal * arithmetic / s->model->arithmetic;
}

/* Keeps the cuts that were chosen, and tries finer ones in the spans that waste much. */
static fv_status refine(search *s, double ideal, positions *cuts, choice *best) {
    cuts->count = 1;
    for (size_t i = best->steps.count; i-- > 0;) {
        const size_t end = end_of_step(s, best, i);
        const bool wasteful = excess_of(s, best, i, ideal) > MUCH_WASTE * best->cost;
        FV_TRY(wasteful ? list_cuts(s, end, FIRST_CUTS, cuts, &(bool){false}) : vector_push(cuts, end));
    }
    if (cuts->count == best->steps.count + 1) return FV_OK;
    s->allowance.largest_on_device = best->largest_on_device;
    return try_cuts(s, cuts, best->largest_in_memory, best);
}

static fv_status find_cuts(search *s, positions *cuts, choice *best) {
    const uint64_t work = s->model->work;
    bool more = true;
    double ideal = 0;
    sum_resident(s, &(fv_allowance){.largest_in_memory = UINT64_MAX}, s->crossing);
    FV_TRY(try_storages(s, &(positions){(size_t[]){0, s->count}, 2, 2}, best));
    if (s->allowance.uncut) return FV_OK;
    if (!s->for_memory) FV_TRY(ideal_cost(s, &ideal));
    FV_TRY(vector_push(cuts, 0));
    for (size_t most = FIRST_CUTS; more && best->cost > GOOD_ENOUGH * ideal; most *= 3) {
        const double spent = (double)(s->model->work - work) * SECONDS_A_ROLE;
        if (!s->for_memory && most > FIRST_CUTS && spent > patience(s, best->cost, ideal))
            return refine(s, ideal, cuts, best);
        cuts->count = 1;
        FV_TRY(list_cuts(s, s->count, most, cuts, &more));
        FV_TRY(try_storages(s, cuts, best));
    }
    return FV_OK;
}

static fv_status make_stages(const search *s, const choice *best, fv_stage_list *stages) {
    for (size_t i = best->steps.count; i-- > 0;) {
        const step *way = &best->steps.items[i];
        const size_t end = i ? way[-1].from : s->count;
        keep_between(s, way, end);
        for (size_t first = 0, next = way->from; (first = next_kept(s, next, end)) < end;) {
            next = end_of_stage(s, first, end, way->apart);
            FV_TRY(vector_push(stages, (fv_stage){0}));
            FV_TRY(fv_stage_collect(s->model->pipeline, s->marks, first, next, vector_last(stages)));
        }
    }
    return FV_OK;
}

static fv_status cut(fv_model *model, fv_allowance *allowance, bool for_memory, fv_stage_list *stages) {
    search s = {model, model->pipeline->groups.items, model->pipeline->groups.count, *allowance, for_memory};
    choice best = {.cost = INFINITY};
    positions cuts = {0};
    fv_status status = fv_new(s.marks, s.count);
    if (!status) status = fv_new(s.crossing, s.count + 2);
    if (!status) status = fv_new(s.resident, s.count + 2);
    if (!status) status = find_cuts(&s, &cuts, &best);
    if (!status) status = make_stages(&s, &best, stages);
    allowance->largest_in_memory = best.largest_in_memory;
    allowance->largest_on_device = best.largest_on_device;
    fv_stage_free(&s.stage);
    HASH_FREE_ALL(s.known, free);
    free(s.marks);
    free(s.crossing);
    free(s.resident);
    free(cuts.items);
    free(best.steps.items);
    return status;
}

fv_status fv_cut_quickest(fv_model *model, fv_allowance *allowance, fv_stage_list *stages) {
    return cut(model, allowance, false, stages);
}

fv_status fv_cut_smallest(fv_model *model, fv_allowance *allowance, fv_stage_list *stages) {
    return cut(model, allowance, true, stages);
}
