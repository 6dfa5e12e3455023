#include "schedule/stage.h"

#include <math.h>

/* Each slice of the weights is compiled and packed on its own. */
enum { MOST_WEIGHT_SLICES = 8, MOST_SLICES = 1 << 16 };
/* A strip that is thinner than this part of its halo saves little more memory, and comes in many more shapes. */
enum { HALO_SHARE = 8 };
/* Kernels compute this many rows together, if they can. */
enum { ROWS_TOGETHER = 4 };

/* ---- Collecting ---- */

/* Leaves the roles backwards, and marked. */
static fv_status find_roles(const fv_pipeline *pipeline, fv_mark marks[], size_t first, size_t end, fv_stage *stage) {
    size_t waiting = 0;
    for (size_t position = first; position < end; position++) waiting += marks[position].role = marks[position].kept;
    for (size_t position = end; waiting && position-- > 0;) {
        fv_group *group = &pipeline->groups.items[position];
        if (!marks[position].role) continue;
        waiting--;
        stage->roles.items[stage->roles.count++] = (fv_role){group, marks[position].kept, .axis = FV_NO_AXIS};
        VECTOR_EACH (edge, &group->edges) {
            fv_mark *maker = edge->maker ? &marks[edge->maker - pipeline->groups.items] : NULL;
            if (maker && !maker->kept && !maker->role) waiting += maker->role = 1;
        }
        FV_TRY(vector_reserve(&stage->roles, stage->roles.count + 1));
    }
    return FV_OK;
}

static bool leads(const fv_group *group, const fv_group *other) {
    return group->merge || fv_shape_count(&group->domain) >= fv_shape_count(&other->domain);
}

static fv_status link_roles(const fv_pipeline *pipeline, fv_mark marks[], fv_stage *stage) {
    fv_role *roles = stage->roles.items;
    const size_t count = stage->roles.count;
    for (size_t i = 0; i < count / 2; i++) {
        const fv_role swapped = roles[i];
        roles[i] = roles[count - 1 - i];
        roles[count - 1 - i] = swapped;
    }
    stage->leader = count;
    for (size_t i = 0; i < count; i++) {
        marks[roles[i].group - pipeline->groups.items].role = (int)i + 1;
        roles[i].first_edge = stage->makers.count;
        roles[i].last_reader = i;
        VECTOR_EACH (edge, &roles[i].group->edges) {
            const int maker = edge->maker ? marks[edge->maker - pipeline->groups.items].role - 1 : FV_STORED;
            if (maker != FV_STORED) roles[maker].last_reader = i;
            FV_TRY(vector_push(&stage->makers, maker));
        }
        if (roles[i].sink && (stage->leader == count || leads(roles[i].group, fv_leader(stage)))) stage->leader = i;
    }
    stage->strip = fv_leader(stage)->domain;
    return FV_OK;
}

fv_status fv_stage_collect(const fv_pipeline *pipeline, fv_mark marks[], size_t first, size_t end, fv_stage *stage) {
    stage->roles.count = stage->makers.count = 0;
    stage->double_buffered = false;
    FV_TRY(vector_reserve(&stage->roles, 1));
    FV_TRY(find_roles(pipeline, marks, first, end, stage));
    FV_TRY(link_roles(pipeline, marks, stage));
    VECTOR_EACH (role, &stage->roles) marks[role->group - pipeline->groups.items].role = 0;
    return FV_OK;
}

void fv_stage_free(fv_stage *stage) {
    free(stage->roles.items);
    free(stage->makers.items);
}

void fv_stage_list_clear(fv_stage_list *stages) {
    VECTOR_EACH (stage, stages) fv_stage_free(stage);
    free(stages->items);
    *stages = (fv_stage_list){0};
}

const fv_group *fv_row_taker(const fv_pipeline *pipeline, const fv_stage *stage) {
    for (size_t i = 0; pipeline->by_rows && i < stage->roles.count; i++)
        VECTOR_EACH (edge, &stage->roles.items[i].group->edges)
            if (edge->tensor == pipeline->by_rows) return stage->roles.items[i].group;
    return NULL;
}

/* ---- Strips ---- */

/* Whether every sink can be cut along with that axis of the leader. */
static bool sinks_follow(const fv_stage *stage, int axis) {
    const fv_group *leader = fv_leader(stage);
    const int dimension = leader->axes[axis].dimension;
    VECTOR_EACH (role, &stage->roles) {
        if (!role->sink || role->group == leader) continue;
        const int own = fv_group_axis_in(role->group, dimension);
        if (fv_group_axis_in(leader, dimension) != axis || own == FV_NO_AXIS) return false;
        if (role->group->merge && fv_merges_along(role->group, own) != fv_merges_along(leader, axis)) return false;
    }
    return true;
}

/* The stage's halo along an axis of the leader, and the multiple at which all its periods start, in its elements. */
static void measure_axis(const fv_stage *stage, int axis, double halos[], double *halo, int64_t *alignment) {
    const fv_group *leader = fv_leader(stage);
    const double extent = (double)leader->domain.dims[axis];
    memset(halos, 0, stage->roles.count * sizeof *halos);
    for (size_t i = stage->roles.count; i-- > 0;) {
        const fv_role *role = &stage->roles.items[i];
        const int own = fv_group_axis_in(role->group, leader->axes[axis].dimension);
        if (own == FV_NO_AXIS) continue;
        const double scale = extent / (double)role->group->domain.dims[own];
        const int64_t period = llround(scale * (double)role->group->axes[own].period);
        if (period > *alignment && period % *alignment == 0) *alignment = period;
        VECTOR_EACH (edge, &role->group->edges) {
            const fv_reach *reach = &edge->reach[own];
            const int maker = fv_maker_of(stage, role, edge);
            if (reach->axis == FV_NO_AXIS) continue;
            const double total = fmin(halos[i] + scale * reach->halo / fabs(reach->rate), extent);
            if (maker != FV_STORED) halos[maker] = fmax(halos[maker], total);
            *halo = fmax(*halo, total);
        }
    }
}

fv_strip_limits fv_limit_strips(const fv_pipeline *pipeline, const fv_stage *stage, double halos[]) {
    const fv_group *leader = fv_leader(stage);
    fv_strip_limits limits = {leader->domain, leader->domain, leader->domain};
    if (fv_row_taker(pipeline, stage)) return limits;
    for (int axis = 0; axis < leader->domain.rank; axis++) {
        const fv_dimension *dimension = &pipeline->dimensions.items[leader->axes[axis].dimension];
        const int64_t extent = leader->domain.dims[axis];
        int64_t *least = &limits.least.dims[axis], *largest = &limits.largest.dims[axis];
        double halo = 0;
        limits.alignment.dims[axis] = 1;
        if (!sinks_follow(stage, axis)) continue;
        if (dimension->largest > 0 && dimension->largest < 1)
            *least = *largest = fv_max((int64_t)ceil(dimension->largest * (double)extent * (1 - 1e-12)), 1);
        if (!leader->axes[axis].local) continue;
        measure_axis(stage, axis, halos, &halo, &limits.alignment.dims[axis]);
        const int64_t slices = dimension->slices_weights ? MOST_WEIGHT_SLICES : MOST_SLICES;
        *least = fv_min(*largest, fv_max(fv_ceil_div(extent, slices), (int64_t)halo / HALO_SHARE));
    }
    return limits;
}

int64_t fv_strip_count(const fv_stage *stage) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < stage->strip.rank; axis++) count *= fv_strips_on(stage, axis);
    return count;
}

static int64_t rescaled(int64_t position, int64_t from, int64_t to) {
    return position >= from ? to : from == to ? position : (int64_t)((double)position * (double)to / (double)from);
}

fv_region fv_owned_box(const fv_stage *stage, const fv_group *sink, const int64_t index[]) {
    const fv_group *leader = fv_leader(stage);
    fv_region owned = fv_region_whole(&sink->domain);
    for (int axis = 0; axis < stage->strip.rank; axis++) {
        const int64_t extent = leader->domain.dims[axis], width = stage->strip.dims[axis];
        if (width >= extent) continue;
        const int own = sink == leader ? axis : fv_group_axis_in(sink, leader->axes[axis].dimension);
        owned.spans[own] = (fv_span){rescaled(index[axis] * width, extent, sink->domain.dims[own]),
                                     rescaled((index[axis] + 1) * width, extent, sink->domain.dims[own])};
    }
    return owned;
}

void fv_middle_strip(const fv_stage *stage, int64_t index[]) {
    for (int64_t axis = 0; axis < stage->strip.rank; axis++) index[axis] = (fv_strips_on(stage, axis) - 1) / 2;
}

bool fv_next_strip(const fv_stage *stage, int64_t index[]) {
    for (uint32_t merged = 2; merged-- > 0;) {
        for (int64_t axis = stage->strip.rank - 1; axis >= 0; axis--) {
            if ((fv_leader(stage)->merged_axes >> axis & 1) != merged) continue;
            if (++index[axis] < fv_strips_on(stage, axis)) return true;
            index[axis] = 0;
        }
    }
    return false;
}

/* ---- Bands ---- */

static int64_t rows_of(const fv_role *role) {
    return fv_ceil_div(role->group->domain.dims[role->axis], role->group->axes[role->axis].grain);
}

int64_t fv_assign_axes(fv_stage *stage, int axis) {
    const int dimension = axis == FV_NO_AXIS ? -1 : fv_leader(stage)->axes[axis].dimension;
    int64_t tallest = 0;
    VECTOR_EACH (role, &stage->roles) {
        role->axis = fv_group_axis_in(role->group, dimension);
        if (role->group->merge && !fv_merges_along(role->group, role->axis)) role->axis = FV_NO_AXIS;
    }
    for (size_t i = stage->roles.count; i-- > 0;) {
        const fv_role *role = &stage->roles.items[i];
        if (role->axis != FV_NO_AXIS) tallest = fv_max(tallest, rows_of(role));
        VECTOR_EACH (edge, &role->group->edges) {
            const int maker = fv_maker_of(stage, role, edge);
            if (maker == FV_STORED) continue;
            const fv_reach *reach = role->axis == FV_NO_AXIS ? NULL : &edge->reach[role->axis];
            if (!reach || reach->axis != stage->roles.items[maker].axis || reach->rate <= 0)
                stage->roles.items[maker].axis = FV_NO_AXIS;
        }
    }
    return tallest;
}

static int64_t band_of(const fv_role *role, int64_t tallest, int64_t band, double taper) {
    const fv_group_axis *axis = &role->group->axes[role->axis];
    const long halvings = taper > 0 ? lround(log2((double)tallest / (double)rows_of(role)) * taper - 0.25) : 0;
    const int64_t together = axis->folded ? 1 : ROWS_TOGETHER;
    const int64_t rows =
        band < together ? band : fv_max(fv_ceil_div(band >> fv_max(halvings, 0), together), 1) * together;
    return fv_ceil_div(rows * axis->grain, axis->period) * axis->period;
}

static bool widens(const fv_group *group) {
    double read = 0;
    VECTOR_EACH (edge, &group->edges) read += (double)fv_tensor_bytes(edge->tensor);
    return group->result_bytes * group->elements > 2 * read;
}

/* A layer that widens its input makes a stride of its reader's at once, so that the narrow rows wait, not the wide. */
void fv_assign_bands(fv_stage *stage, int64_t tallest, int64_t band, double taper) {
    VECTOR_EACH (role, &stage->roles) {
        if (role->axis == FV_NO_AXIS) continue;
        role->band = band_of(role, tallest, band, taper);
        VECTOR_EACH (edge, &role->group->edges) {
            const int number = fv_maker_of(stage, role, edge);
            fv_role *maker = number == FV_STORED ? NULL : &stage->roles.items[number];
            const double rate = edge->reach[role->axis].rate;
            if (maker && maker->axis != FV_NO_AXIS && rate > 1 && rate == floor(rate) && widens(maker->group))
                maker->band = fv_max(maker->band, (int64_t)rate * role->band);
        }
    }
}
