#include "tiling/planner.h"

#include <math.h>

/* The search is repeated with three times the cuts for as long as that is cheap beside the run that it plans. */
enum { FIRST_CUTS = 8, MOST_CUTS = 648, LONGEST_SPAN = 16 };
#define SECONDS_A_WALK 2.5e-7 /* of one node */
#define LEAST_PATIENCE 0.1
#define MOST_PATIENCE 1.0
#define GOOD_ENOUGH 1.04 /* times the estimate with no limit on memory */

typedef VECTOR(size_t) positions;

typedef struct search {
    fv_tiler *tiler;
    fv_allowance allowance;
    bool for_memory; /* the cost is the peak of memory, not the sum of time */
    fv_stage stage;
    double *crossing, *resident; /* by position: bytes that a cut before it keeps, and those of them in memory */
} search;

typedef struct choice {
    double cost;
    positions cuts; /* from the end of the graph back to 0 */
    uint64_t largest_in_memory;
} choice;

static double kept_bytes(const fv_share *share, const fv_allowance *allowance, bool in_memory) {
    double bytes = 0;
    VECTOR_EACH (output, &share->node->outputs) {
        const fv_storage storage = fv_storage_of(*output, allowance);
        if (fv_tensor_is_used(*output) && storage != FV_STORED_IN_OUTPUT &&
            (!in_memory || storage == FV_STORED_IN_MEMORY))
            bytes += (double)fv_tensor_bytes(*output);
    }
    return bytes;
}

static void sum_crossing(const search *s, double bytes[], bool in_memory) {
    const size_t count = s->tiler->shares.count;
    memset(bytes, 0, (count + 2) * sizeof *bytes);
    for (size_t position = 0; position < count; position++) {
        const fv_share *share = &s->tiler->shares.items[position];
        bytes[position + 1] += kept_bytes(share, &s->allowance, in_memory);
        bytes[share->last_use + 1] -= kept_bytes(share, &s->allowance, in_memory);
    }
    for (size_t position = 1; position <= count; position++) bytes[position] += bytes[position - 1];
}

/* ---- Where to try cuts ---- */

/* Whether tiles of the node's output may each need much of its input. */
static bool is_global(const fv_share *share) {
    const fv_shape *input = fv_input_shape(share->node, 0);
    return share->merge || !share->croppable || !input || input->rank != fv_output_shape(share->node, 0)->rank;
}

static bool may_cut_before(const search *s, size_t position) {
    const fv_tiler *tiler = s->tiler;
    const fv_share *share = &tiler->shares.items[position];
    /* Someone who sets only a tile wants tiles, not whole tensors, unless they would be computed over and over. */
    if (!s->for_memory && tiler->engine->options.tile.rank && !tiler->engine->options.memory)
        return is_global(share) || is_global(share - 1);
    const bool fuses = fv_node_has(share->node, FV_OP_ELEMENTWISE) && share[-1].last_use == position;
    return !fuses || s->crossing[position] < s->crossing[position + 1];
}

/* Before each statistic, and in each of `most` stretches of the graph where a cut keeps least. Says whether that left
 * any out. */
static fv_status list_cuts(const search *s, size_t most, positions *cuts, bool *more) {
    const size_t count = s->tiler->shares.count;
    cuts->count = 0;
    *more = false;
    FV_TRY(vector_push(cuts, 0));
    for (size_t position = 1, stretch = SIZE_MAX; position < count; position++) {
        if (!may_cut_before(s, position)) continue;
        const bool merges = s->tiler->shares.items[position].merge;
        const bool same = position * most / count == stretch && !merges;
        if (!same) FV_TRY(vector_push(cuts, position));
        if (s->crossing[position] <= s->crossing[*vector_last(cuts)]) *vector_last(cuts) = position;
        stretch = merges ? SIZE_MAX : position * most / count;
        *more |= same;
    }
    return vector_push(cuts, count);
}

/* ---- The cost between two cuts ---- */

/* Nodes before `begin` that are read from here on cross that cut, and so are kept. */
static void keep_between(const fv_tiler *tiler, size_t begin, size_t end) {
    for (fv_share *share = &tiler->shares.items[begin]; share < &tiler->shares.items[end]; share++) {
        share->kept = share->merge || share->last_use >= end;
        VECTOR_EACH (link, &share->node->inputs) {
            fv_share *maker = link->tensor ? tiler->share_of[link->tensor->node->id] : NULL;
            if (maker && maker < &tiler->shares.items[begin]) maker->kept = true;
        }
    }
}

static double combine(const search *s, double a, double b) { return s->for_memory ? fmax(a, b) : a + b; }

static double stage_cost(search *s, double resident) {
    fv_allowance allowance = s->allowance;
    if (s->for_memory) {
        fv_choose_least_tile(s->tiler, &s->stage);
        return fv_estimate_stage(s->tiler, &s->stage, &allowance).pressure + resident / allowance.host;
    }
    allowance.host -= resident;
    if (allowance.host <= 0) return INFINITY;
    const fv_estimate estimate = fv_choose_tile(s->tiler, &s->stage, &allowance, false);
    return estimate.pressure <= 1 ? estimate.seconds : INFINITY;
}

/* Gives up, with infinity, once the cost passes `bound`. */
static fv_status span_cost(search *s, size_t begin, size_t end, double bound, double *cost) {
    double resident = s->resident[begin];
    keep_between(s->tiler, begin, end);
    for (fv_share *share = &s->tiler->shares.items[begin]; share < &s->tiler->shares.items[end] && *cost < bound;
         share++) {
        if (!share->kept) continue;
        resident += kept_bytes(share, &s->allowance, true);
        FV_TRY(fv_stage_collect(s->tiler, share, &s->stage));
        *cost = combine(s, *cost, stage_cost(s, resident));
    }
    if (*cost >= bound) *cost = INFINITY;
    return FV_OK;
}

/* ---- The search ---- */

typedef struct step {
    double cost;
    size_t from;
} step;

static fv_status fill_steps(search *s, const positions *cuts, double bound, step steps[]) {
    for (size_t to = 1; to < cuts->count; to++) {
        steps[to].cost = bound;
        for (size_t from = to; from-- > 0 && to - from <= LONGEST_SPAN;) {
            double cost = steps[from].cost;
            FV_TRY(span_cost(s, cuts->items[from], cuts->items[to], steps[to].cost, &cost));
            if (cost < steps[to].cost) steps[to] = (step){cost, from};
        }
    }
    return FV_OK;
}

/* Replaces `best` if some of these cuts do better. */
static fv_status try_cuts(search *s, const positions *cuts, uint64_t largest_in_memory, choice *best) {
    step *steps = NULL;
    FV_TRY(fv_new(steps, cuts->count));
    s->allowance.largest_in_memory = largest_in_memory;
    sum_crossing(s, s->resident, true);
    fv_status status = vector_reserve(&best->cuts, cuts->count);
    if (!status) status = fill_steps(s, cuts, best->cost, steps);
    if (!status && steps[cuts->count - 1].cost < best->cost) {
        best->cost = steps[cuts->count - 1].cost;
        best->largest_in_memory = largest_in_memory;
        best->cuts.count = 0;
        for (size_t at = cuts->count - 1; at; at = steps[at].from)
            best->cuts.items[best->cuts.count++] = cuts->items[at];
        best->cuts.items[best->cuts.count++] = 0;
    }
    free(steps);
    return status;
}

static fv_status try_storages(search *s, const positions *cuts, choice *best) {
    const uint64_t budget = (uint64_t)s->allowance.host;
    if (s->tiler->engine->options.flags & FV_NO_SPILL) return try_cuts(s, cuts, UINT64_MAX, best);
    if (s->for_memory) return try_cuts(s, cuts, FV_ALIGNMENT, best);
    FV_TRY(try_cuts(s, cuts, budget / 2, best));
    return try_cuts(s, cuts, budget / 16, best);
}

static fv_status unlimited_cost(search *s, double *cost) {
    const fv_allowance allowance = s->allowance;
    s->allowance = (fv_allowance){INFINITY, INFINITY, INFINITY, 1, UINT64_MAX};
    *cost = 0;
    const fv_status status = span_cost(s, 0, s->tiler->shares.count, INFINITY, cost);
    s->allowance = allowance;
    return status;
}

/* Seconds of searching after which no finer search is begun. */
static double patience(double best_seconds) {
    return isinf(best_seconds) ? INFINITY : fmin(fmax(best_seconds / 100, LEAST_PATIENCE), MOST_PATIENCE);
}

static fv_status find_cuts(search *s, positions *cuts, choice *best) {
    const fv_options *options = &s->tiler->engine->options;
    const uint64_t work = s->tiler->work;
    bool more = true, merges = false;
    double ideal = 0;
    sum_crossing(s, s->crossing, false);
    if (s->for_memory) {
        FV_TRY(list_cuts(s, MOST_CUTS, cuts, &more));
        return try_storages(s, cuts, best);
    }
    /* Without cuts, statistics and a tile that the user chose already cost recomputation, which cuts may save. */
    VECTOR_EACH (share, &s->tiler->shares) merges |= share->merge != 0;
    if (!merges && !options->tile.rank) FV_TRY(unlimited_cost(s, &ideal));
    FV_TRY(try_storages(s, &(positions){(size_t[]){0, s->tiler->shares.count}, 2, 2}, best));
    for (size_t most = FIRST_CUTS; more && most <= MOST_CUTS && best->cost > GOOD_ENOUGH * ideal; most *= 3) {
        if ((double)(s->tiler->work - work) * SECONDS_A_WALK > patience(best->cost)) break;
        FV_TRY(list_cuts(s, most, cuts, &more));
        FV_TRY(try_storages(s, cuts, best));
    }
    return FV_OK;
}

static fv_status make_stages(fv_tiler *tiler, const positions *cuts, fv_stage_list *stages) {
    for (size_t i = cuts->count; i-- > 1;) keep_between(tiler, cuts->items[i], cuts->items[i - 1]);
    VECTOR_EACH (share, &tiler->shares) {
        if (!share->kept) continue;
        FV_TRY(vector_push(stages, (fv_stage){0}));
        FV_TRY(fv_stage_collect(tiler, share, vector_last(stages)));
    }
    return FV_OK;
}

static fv_status plan(fv_tiler *tiler, fv_allowance *allowance, bool for_memory, fv_stage_list *stages) {
    search s = {.tiler = tiler, .allowance = *allowance, .for_memory = for_memory};
    choice best = {.cost = INFINITY};
    positions cuts = {0};
    FV_TRY(fv_new(s.crossing, 2 * (tiler->shares.count + 2)));
    s.resident = s.crossing + tiler->shares.count + 2;
    fv_status status = find_cuts(&s, &cuts, &best);
    if (!status && best.cuts.count) status = make_stages(tiler, &best.cuts, stages);
    allowance->largest_in_memory = best.largest_in_memory;
    fv_stage_free(&s.stage);
    free(s.crossing);
    free(cuts.items);
    free(best.cuts.items);
    return status;
}

fv_status fv_plan_quickest(fv_tiler *tiler, fv_allowance *allowance, fv_stage_list *stages) {
    return plan(tiler, allowance, false, stages);
}

fv_status fv_plan_smallest(fv_tiler *tiler, fv_allowance *allowance, fv_stage_list *stages) {
    FV_TRY(plan(tiler, allowance, true, stages));
    VECTOR_EACH (stage, stages) fv_choose_least_tile(tiler, stage);
    return FV_OK;
}
