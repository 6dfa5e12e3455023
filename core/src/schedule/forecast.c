#include "schedule/forecast.h"

#include <math.h>

static void include_owned(const fv_stage *stage, const fv_group *sink, fv_extents *box) {
    const fv_group *leader = fv_leader(stage);
    double owned[FV_MAX_RANK];
    for (int axis = 0; axis < sink->domain.rank; axis++) owned[axis] = (double)sink->domain.dims[axis];
    for (int axis = 0; axis < stage->strip.rank; axis++) {
        const int64_t strips = fv_strips_on(stage, axis);
        if (strips == 1) continue;
        const int own = sink == leader ? axis : fv_group_axis_in(sink, leader->axes[axis].dimension);
        owned[own] *= (double)stage->strip.dims[axis] / (double)leader->domain.dims[axis];
        box->sides[own] = strips == 2 ? 0.5 : 1;
    }
    for (int axis = 0; axis < sink->domain.rank; axis++) {
        if (owned[axis] <= box->of[axis]) continue;
        box->of[axis] = box->length[axis] = owned[axis];
        box->middle[axis] = owned[axis] / 2;
    }
}

void fv_read_through(const fv_group *group, const fv_edge *edge, const fv_extents *box, fv_extents *read) {
    for (int axis = 0; axis < edge->extents.rank; axis++) {
        const int64_t begin = edge->origin[axis], end = begin + edge->extents.dims[axis];
        read->of[axis] = read->length[axis] = (double)(end - begin);
        read->sides[axis] = (begin == 0) == (end == edge->tensor->shape.dims[axis]) ? 1 : 0.5;
        read->middle[axis] = (double)(begin + end) / 2;
    }
    for (int axis = 0; axis < group->domain.rank; axis++) {
        const fv_reach *reach = &edge->reach[axis];
        if (reach->axis == FV_NO_AXIS || box->of[axis] >= (double)group->domain.dims[axis]) continue;
        const double length = fabs(reach->rate) * box->of[axis] + reach->halo * box->sides[axis];
        read->of[reach->axis] = least(read->of[reach->axis], most(length, 1));
        read->sides[reach->axis] = box->sides[axis];
        read->middle[reach->axis] = reach->rate * box->middle[axis] + reach->lead - reach->halo / 2;
        read->length[reach->axis] = fabs(reach->rate) * box->length[axis] + reach->halo;
    }
}

static double begin_of(const fv_extents *box, int axis) { return box->middle[axis] - box->length[axis] / 2; }
static double end_of(const fv_extents *box, int axis) { return box->middle[axis] + box->length[axis] / 2; }

static void widen(fv_extents *box, int axis, double begin, double end, double extent) {
    box->of[axis] = least(box->of[axis] + (end - begin - box->length[axis]) * box->sides[axis], extent);
    box->middle[axis] = (begin + end) / 2;
    box->length[axis] = end - begin;
}

/* Widens a box, which may be empty, to hold another as well. */
static void include(fv_extents *box, const fv_extents *other, int axis, double extent) {
    const fv_extents *old = box->of[axis] > 0 ? box : other;
    const double begin = least(begin_of(old, axis), begin_of(other, axis));
    const double end = most(end_of(old, axis), end_of(other, axis));
    const bool wider = other->of[axis] > old->of[axis];
    box->of[axis] = (wider ? other : old)->of[axis];
    box->length[axis] = (wider ? other : old)->length[axis];
    box->sides[axis] = most(box->sides[axis], other->sides[axis]);
    widen(box, axis, begin, end, extent);
}

/* A group computes whole periods. */
static void round_out(const fv_group *group, fv_extents *box, int axis) {
    const double period = (double)group->axes[axis].period, extent = (double)group->domain.dims[axis];
    if (!group->axes[axis].local || box->of[axis] >= extent) {
        widen(box, axis, 0, extent, extent);
        box->of[axis] = extent;
    } else if (period > 1) {
        widen(box, axis, floor(begin_of(box, axis) / period) * period, ceil(end_of(box, axis) / period) * period,
              extent);
    }
    box->of[axis] = most(box->of[axis], period);
}

static double common_divisor(double a, double b) {
    if (a != floor(a) || b != floor(b)) return 0.5;
    for (int64_t x = (int64_t)a, y = (int64_t)b, rest = 0;; x = y, y = rest) {
        if (!y) return (double)x;
        rest = x % y;
    }
}

static void demand_rows(const fv_forecast *reader, const fv_reach *reach, double band, fv_forecast *maker) {
    const double lead = reach->rate * reader->lead + reach->lead, taken = reach->rate * reader->band;
    maker->lead = maker->readers ? most(maker->lead, lead) : lead;
    maker->tail = maker->readers++ ? least(maker->tail, lead - reach->halo) : lead - reach->halo;
    maker->window = most(maker->window, taken + reach->halo);
    maker->quantum = most(maker->quantum, reach->rate * reader->quantum);
    if (taken != band) maker->slack = most(maker->slack, band + taken - 2 * common_divisor(band, taken));
}

/* The strip at the seam of a roll reads both ends of the axis, so all between them is made too. */
static void span_the_seam(const fv_edge *edge, fv_extents *read) {
    for (int axis = 0; axis < edge->extents.rank; axis++) {
        const int64_t extent = edge->tensor->shape.dims[axis];
        if (edge->extents.dims[axis] < extent) read->of[axis] = read->length[axis] = (double)extent;
    }
}

static void forecast_role(const fv_stage *stage, size_t index, fv_forecast forecasts[]) {
    const fv_role *role = &stage->roles.items[index];
    const fv_group *group = role->group;
    fv_forecast *own = &forecasts[index];
    if (role->sink) include_owned(stage, group, &own->box);
    for (int axis = 0; axis < group->domain.rank; axis++) round_out(group, &own->box, axis);
    if (role->axis != FV_NO_AXIS) {
        const double period = (double)group->axes[role->axis].period;
        own->band = least((double)role->band, own->box.of[role->axis]);
        if (period > 1) own->lead = ceil(own->lead / period) * period;
    }
    own->quantum = most(own->quantum, own->band);
    VECTOR_EACH (edge, &group->edges) {
        const int number = fv_maker_of(stage, role, edge);
        if (number == FV_STORED) continue;
        const fv_role *maker = &stage->roles.items[number];
        fv_forecast *made = &forecasts[number];
        fv_extents read;
        fv_read_through(group, edge, &own->box, &read);
        if (group->pin >= FV_PIN_FAR_ROWS && !role->sink) span_the_seam(edge, &read);
        for (int axis = 0; axis < fv_min(edge->extents.rank, maker->group->domain.rank); axis++)
            include(&made->box, &read, axis, (double)maker->group->domain.dims[axis]);
        if (maker->axis != FV_NO_AXIS) demand_rows(own, &edge->reach[role->axis], (double)maker->band, made);
        made->resident |= maker->axis == FV_NO_AXIS && role->axis != FV_NO_AXIS;
    }
}

void fv_forecast_stage(const fv_stage *stage, fv_forecast forecasts[]) {
    memset(forecasts, 0, stage->roles.count * sizeof *forecasts);
    for (size_t index = stage->roles.count; index-- > 0;) forecast_role(stage, index, forecasts);
}
