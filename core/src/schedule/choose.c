/* Chooses a stage's strips and bands. Taller bands reuse weights better but leave room only for narrower strips, whose
 * halos are computed twice; so each height is tried with the widest strips that fit. */
#include "schedule/cost.h"

#include <math.h>

enum { MOST_BANDS = 1 << 16, MOST_SETBACKS = 3, WIDE = 64 };
/* Of a stage's memory, the part that its kernels may take as scratch, up to the second. */
#define SCRATCH_SHARE 0.25
#define MOST_SCRATCH 0x1p28
#define LEAST_NARROWING 1.06
#define ROUNDING 1.001

/* What decides how a stage runs. */
typedef struct choice {
    fv_shape strip;
    int axis;
    int64_t band;
    double taper;
    fv_cost cost;
} choice;

typedef struct search {
    fv_model *model;
    fv_stage *stage;
    const fv_allowance *allowance;
    fv_strip_limits limits;
    int64_t tallest;
} search;

static search start(fv_model *model, fv_stage *stage, const fv_allowance *allowance) {
    return (search){model, stage, allowance, fv_limit_strips(model->pipeline, stage, model->halos)};
}

static const fv_dimension *dimension_of(const search *s, int axis) {
    return &s->model->pipeline->dimensions.items[fv_leader(s->stage)->axes[axis].dimension];
}

static fv_cost adopt(search *s, const choice *chosen) {
    s->stage->strip = chosen->strip;
    s->tallest = fv_assign_axes(s->stage, chosen->axis);
    fv_assign_bands(s->stage, s->tallest, chosen->band, chosen->taper);
    return chosen->cost;
}

static fv_cost cost_with(const search *s, const fv_shape *strip) {
    s->stage->strip = *strip;
    return fv_stage_cost(s->model, s->stage, s->allowance);
}

/* The outermost axis with a halo, so that a band is contiguous; or FV_NO_AXIS. A merge adds up its bands, so they must
 * lie along an axis that it reduces. */
static int axis_to_sweep(const search *s) {
    const fv_group *leader = fv_leader(s->stage);
    for (int axis = 0; s->allowance->sweeps && s->stage->roles.count > 1 && axis < leader->domain.rank; axis++) {
        const fv_dimension *dimension = dimension_of(s, axis);
        if (dimension->has_halo && !dimension->slices_weights &&
            fv_group_axis_in(leader, leader->axes[axis].dimension) == axis)
            return !leader->merge || leader->merged_axes >> axis & 1 ? axis : FV_NO_AXIS;
    }
    return FV_NO_AXIS;
}

/* ---- Strips ---- */

/* A multiple of the alignment or, so that no strip straddles one, a divisor, if there is one near. */
static int64_t aligned(int64_t width, int64_t alignment) {
    if (width >= 2 * alignment) return fv_ceil_div(width, alignment) * alignment;
    for (int64_t parts = fv_ceil_div(alignment, width), most = 2 * parts; width > WIDE && parts <= most; parts++)
        if (alignment % parts == 0) return alignment / parts;
    return width;
}

/* The strip, cut about `factor` times as often along an axis, into parts of much the same size. */
static fv_shape narrowed(const search *s, fv_shape strip, int axis, double factor) {
    const int64_t extent = fv_leader(s->stage)->domain.dims[axis], before = strip.dims[axis];
    const int64_t alignment = s->limits.alignment.dims[axis];
    for (int64_t parts = fv_ceil_div(extent, before); strip.dims[axis] >= before;) {
        parts = fv_max(parts + 1, (int64_t)((double)parts * factor));
        const int64_t even = fv_ceil_div(extent, parts);
        strip.dims[axis] = fv_max(aligned(even, alignment), s->limits.least.dims[axis]);
    }
    return strip;
}

/* Cuts the axis on which the most memory is saved for the time that is lost. False if none is left to cut. */
static bool narrow(const search *s, choice *now) {
    const choice before = *now;
    const double factor = fmin(fmax(sqrt(before.cost.pressure), LEAST_NARROWING), 2);
    double best = -INFINITY;
    for (int axis = 0; axis < before.strip.rank; axis++) {
        if (axis == before.axis || before.strip.dims[axis] <= s->limits.least.dims[axis]) continue;
        const fv_shape strip = narrowed(s, before.strip, axis, factor);
        const fv_cost cost = cost_with(s, &strip);
        const double saved = log(before.cost.pressure / fmax(cost.pressure, 1));
        const double merit = (saved + 1e-6) / (fmax(log(cost.rank / before.cost.rank), 0) + 1e-3);
        if (merit <= best) continue;
        best = merit;
        now->strip = strip;
        now->cost = cost;
    }
    return best > -INFINITY;
}

/* A late cut may save so much, as one between heads does, that earlier ones along `axis` were in vain. */
static void widen(const search *s, int axis, choice *now) {
    const int64_t extent = fv_leader(s->stage)->domain.dims[axis], largest = s->limits.largest.dims[axis];
    while (now->strip.dims[axis] < largest) {
        fv_shape strip = now->strip;
        const int64_t even = fv_ceil_div(extent, fv_ceil_div(extent, 2 * strip.dims[axis]));
        strip.dims[axis] = fv_min(aligned(even, s->limits.alignment.dims[axis]), largest);
        if (strip.dims[axis] <= now->strip.dims[axis]) return;
        const fv_cost cost = cost_with(s, &strip);
        if (cost.pressure > 1 || cost.rank >= now->cost.rank) return;
        now->strip = strip;
        now->cost = cost;
    }
}

/* Narrows the strips until they fit, or rank no better than `bound`, since narrower ones are slower still. False if
 * none can fit. */
static bool fit(const search *s, double bound, choice *now) {
    now->cost = cost_with(s, &now->strip);
    if (now->cost.pressure <= 1 || now->cost.rank >= bound) return true;
    fv_shape thinnest = s->limits.least;
    if (now->axis != FV_NO_AXIS) thinnest.dims[now->axis] = now->strip.dims[now->axis];
    if (cost_with(s, &thinnest).pressure > 1) return false;
    fv_shape before = now->strip;
    while (now->cost.pressure > 1 && now->cost.rank < bound) {
        before = now->strip;
        if (!narrow(s, now)) return false;
    }
    for (int axis = 0; axis < before.rank && now->cost.pressure <= 1; axis++)
        if (now->strip.dims[axis] == before.dims[axis]) widen(s, axis, now);
    return true;
}

/* ---- Bands ---- */

/* 1, 2, 4, 8, 12, 16, 24, 32 and so on. */
static int64_t taller(int64_t band) { return band < 8 ? 2 * band : band & (band - 1) ? band / 3 * 4 : band / 2 * 3; }

static bool cuts_for_free(const search *s, fv_shape strip, int axis) {
    if (strip.dims[axis] == s->limits.least.dims[axis] || dimension_of(s, axis)->slices_weights) return false;
    const double whole = cost_with(s, &strip).arithmetic;
    strip.dims[axis] = s->limits.least.dims[axis];
    return cost_with(s, &strip).arithmetic <= whole * ROUNDING;
}

/* The widest strips and the thinnest bands. Samples of a batch go one by one, which keeps a band contiguous. */
static choice first_sweep(search *s, int axis, double taper) {
    choice now = {s->limits.largest, axis, 1, taper};
    adopt(s, &now);
    for (int outer = 0; outer < axis; outer++)
        if (cuts_for_free(s, now.strip, outer)) now.strip.dims[outer] = s->limits.least.dims[outer];
    while (now.band * MOST_BANDS < s->tallest) now.band = taller(now.band);
    return now;
}

static void try_sweeps(search *s, int axis, double taper, choice *best) {
    choice now = first_sweep(s, axis, taper);
    double quickest = INFINITY;
    for (int setbacks = 0; setbacks < MOST_SETBACKS && now.band < s->tallest; now.band = taller(now.band)) {
        fv_assign_bands(s->stage, s->tallest, now.band, taper);
        if (!fit(s, best->cost.rank, &now)) return;
        setbacks = now.cost.rank < quickest ? 0 : setbacks + 1;
        quickest = fmin(quickest, now.cost.rank);
        if (now.cost.rank < best->cost.rank) *best = now;
    }
}

/* Whether groups run at different rates, so that the taper of their bands matters. */
static bool is_multirate(const fv_stage *stage) {
    VECTOR_EACH (role, &stage->roles)
        VECTOR_EACH (edge, &role->group->edges)
            if (role->axis != FV_NO_AXIS && edge->reach[role->axis].axis != FV_NO_AXIS &&
                edge->reach[role->axis].rate != 1)
                return true;
    return false;
}

static fv_cost choose_smallest(search *s) {
    const int axis = axis_to_sweep(s);
    choice best = {s->limits.least, FV_NO_AXIS};
    s->stage->scratch_limit = 0;
    s->stage->double_buffered = false;
    adopt(s, &best);
    best.cost = cost_with(s, &best.strip);
    if (axis == FV_NO_AXIS) return best.cost;
    choice swept = first_sweep(s, axis, 0);
    swept.strip = s->limits.least;
    swept.strip.dims[axis] = s->limits.largest.dims[axis];
    adopt(s, &swept);
    swept.cost = cost_with(s, &swept.strip);
    return adopt(s, swept.cost.pressure < best.cost.pressure ? &swept : &best);
}

fv_cost fv_choose_smallest(fv_model *model, fv_stage *stage, const fv_allowance *allowance) {
    search s = start(model, stage, allowance);
    return choose_smallest(&s);
}

bool fv_halve_strip_count(fv_model *model, fv_stage *stage) {
    const fv_shape largest = fv_limit_strips(model->pipeline, stage, model->halos).largest;
    int64_t *strip = stage->strip.dims, best = FV_NO_AXIS;
    for (int64_t axis = 0; axis < largest.rank; axis++)
        if (strip[axis] < largest.dims[axis] &&
            (best == FV_NO_AXIS || fv_strips_on(stage, axis) > fv_strips_on(stage, best)))
            best = axis;
    if (best != FV_NO_AXIS) strip[best] = fv_min(2 * strip[best], largest.dims[best]);
    return best != FV_NO_AXIS;
}

static choice find_strips_and_bands(search *s, double bound) {
    const int axis = axis_to_sweep(s);
    const double room = s->model->on_host ? s->allowance->host : s->allowance->device;
    choice best = {.cost.rank = bound}, unswept = {s->limits.largest, FV_NO_AXIS};
    s->stage->scratch_limit = (uint64_t)fmin(room / s->allowance->safety_factor * SCRATCH_SHARE, MOST_SCRATCH);
    adopt(s, &unswept);
    unswept.cost = cost_with(s, &unswept.strip);
    if (unswept.cost.pressure <= 1) return unswept.cost.rank < bound ? unswept : best; /* cuts only add work */
    if (axis != FV_NO_AXIS) try_sweeps(s, axis, 1, &best);
    if (axis != FV_NO_AXIS && is_multirate(s->stage)) {
        try_sweeps(s, axis, 0.5, &best);
        try_sweeps(s, axis, 0, &best);
    }
    adopt(s, &unswept);
    return fit(s, best.cost.rank, &unswept) && unswept.cost.rank < best.cost.rank ? unswept : best;
}

static bool may_double_buffers(const search *s) {
    const fv_engine *engine = s->model->pipeline->engine;
    return !s->model->on_host && s->allowance->sweeps && fv_overlaps_transfers(engine, s->stage) &&
           fv_engine_first(engine)->backend->upload_early;
}

/* Where the bus is busy for much of the time, a second set of buffers is worth the smaller bands. */
static choice find_quickest(search *s, double bound) {
    s->stage->double_buffered = false;
    const choice single = find_strips_and_bands(s, bound);
    if (!may_double_buffers(s)) return single;
    s->stage->double_buffered = true;
    const choice doubled = find_strips_and_bands(s, single.cost.rank);
    s->stage->double_buffered = doubled.cost.rank < single.cost.rank;
    return s->stage->double_buffered ? doubled : single;
}

double fv_least_rank(fv_model *model, fv_stage *stage, const fv_allowance *allowance, double bound) {
    search s = start(model, stage, allowance);
    const double rank = find_quickest(&s, bound).cost.rank;
    return rank < bound ? rank : INFINITY;
}

fv_cost fv_choose_quickest(fv_model *model, fv_stage *stage, const fv_allowance *allowance) {
    search s = start(model, stage, allowance);
    const choice best = find_quickest(&s, INFINITY);
    return isinf(best.cost.rank) ? choose_smallest(&s) : adopt(&s, &best);
}
