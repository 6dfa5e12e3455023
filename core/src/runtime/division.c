#include "runtime/division.h"

#include "schedule/narrow.h"

#include <math.h>

enum { MOST_PARTS = 32, LEAST_PARTS_EACH = 2, MOST_ALIGNMENT = 32 };

/* Each part is planned, which is soon repaid on this much arithmetic. */
#define ARITHMETIC_A_PART 2e10
/* The work of all parts over that of the whole: for as many as are wanted, and for the fewest that will do. */
#define USUAL_WASTE 1.2
#define MOST_WASTE 1.5

/* Parts start at round numbers, where strides and windows do too. */
static int64_t boundary(int64_t extent, int64_t count, int64_t index) {
    int64_t alignment = 1;
    while (alignment < MOST_ALIGNMENT && 8 * alignment <= extent / count) alignment *= 2;
    const int64_t even = extent / count * index + extent % count * index / count;
    return index == count ? extent : even / alignment * alignment;
}

static fv_region part_of(const fv_shape *shape, int64_t axis, int64_t count, int64_t index) {
    fv_region box = fv_region_whole(shape);
    box.spans[axis] =
        (fv_span){boundary(shape->dims[axis], count, index), boundary(shape->dims[axis], count, index + 1)};
    return box;
}

/* ---- Choosing ---- */

/* Of the whole, if all were like the part in the middle: a smaller one need not be less work. `boxes` is scratch. */
static double work_of(const fv_narrower *narrower, int64_t axis, int64_t count, fv_region boxes[]) {
    const fv_graph *graph = narrower->pipeline.graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        boxes[i] = part_of(&graph->outputs.items[i].tensor->shape, axis, count, count / 2);
    const double parts =
        (double)graph->outputs.items->tensor->shape.dims[axis] / (double)fv_span_length(boxes->spans[axis]);
    return fv_narrower_aim(narrower, boxes) * fmax(parts, (double)count);
}

/* 0 if a result lacks the axis, has no elements, or would point into a member's memory. */
static int64_t shortest_extent(const fv_variant *outline, int64_t axis) {
    int64_t shortest = outline->result_count && !outline->rest.graph ? INT64_MAX : 0;
    for (size_t i = 0; i < outline->result_count; i++) {
        const fv_shape *shape = &outline->results[i].shape;
        const bool divisible =
            axis < shape->rank && fv_shape_count(shape) && !fv_is_indirect(outline->results[i].dtype);
        shortest = fv_min(shortest, divisible ? shape->dims[axis] : 0);
    }
    return shortest;
}

/* The most parts that waste little, on the outermost axis that has one for each member. */
static void choose(const fv_team *team, const fv_narrower *narrower, fv_division *division) {
    fv_region *boxes = team->mates->parts;
    const int64_t members = (int64_t)team->count;
    const double whole = work_of(narrower, 0, 1, boxes), worth = whole / ARITHMETIC_A_PART;
    const int64_t wanted = fv_max(worth < MOST_PARTS ? (int64_t)worth : MOST_PARTS, LEAST_PARTS_EACH * members);
    for (int64_t axis = 0; shortest_extent(division->outline, axis) && division->count < members; axis++) {
        int64_t count = fv_min(wanted, shortest_extent(division->outline, axis));
        for (; count > division->count; count = count > members ? fv_max(count * 2 / 3, members) : count - 1)
            if (work_of(narrower, axis, count, boxes) <= whole * (count > members ? USUAL_WASTE : MOST_WASTE))
                *division = (fv_division){division->outline, axis, count};
    }
}

fv_status fv_division_create(fv_team *team, fv_division **division) {
    fv_graph *graph = NULL;
    FV_TRY(fv_new(*division, 1));
    (*division)->count = 1;
    fv_status status = fv_variant_outline(team->leader, &(*division)->outline, &graph);
    if (!status && shortest_extent((*division)->outline, 0)) {
        fv_narrower narrower;
        status = fv_narrower_init(&narrower, &team->leader->engine, graph);
        if (!status) choose(team, &narrower, *division);
        fv_narrower_free(&narrower);
    } else {
        fv_graph_destroy(graph);
    }
    if (status) {
        fv_division_destroy(*division);
        *division = NULL;
    }
    return status;
}

void fv_division_destroy(fv_division *division) {
    if (division && division->outline) fv_variant_destroy(division->outline);
    free(division);
}

/* ---- Running ---- */

static void assign(void *user, fv_teammate *mate, int64_t index) {
    const fv_division *division = user;
    const fv_plan *leader = mate->team->leader;
    const fv_variant *outline = division->outline;
    fv_plan *plan = mate->plan;
    for (size_t i = 0; i < plan->root.graph->inputs.count; i++) fv_relay_input(mate, i, &leader->root.inputs[i]);
    plan->selected = leader->selected;
    plan->selection = leader->selection;
    plan->parts = mate->parts;
    plan->part_count = outline->result_count;
    for (size_t i = 0; i < outline->result_count; i++) {
        mate->parts[i] = part_of(&outline->results[i].shape, division->axis, division->count, index);
        fv_relay_output(mate, (size_t)outline->destinations[i], &outline->results[i], &mate->parts[i]);
    }
}

fv_status fv_division_run(fv_team *team, const fv_division *division) {
    fv_plan *leader = team->leader;
    const fv_variant *outline = division->outline;
    for (size_t i = 0; i < outline->result_count; i++)
        FV_TRY(fv_bind_result(leader, outline->destinations[i], &outline->results[i]));
    for (size_t i = 0; i < outline->result_count && !leader->dry; i++)
        FV_TRY(fv_keep_apart(leader, &leader->root, 0, outline->destinations[i]));
    return fv_team_share(team, &(fv_parts){division->count, assign, (void *)division});
}
