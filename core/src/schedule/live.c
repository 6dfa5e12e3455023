#include "schedule/live.h"

#include <fovea/ops/shape.h>
#include <math.h>

enum { LONGEST_FIELD = FV_LIVE_LENGTH / 8, WARM_ROWS = 2, ROWS_COMPARED = 64, MOST_STEPS = 4096 };

static bool is_swept(const fv_task *task) { return task->role->axis != FV_NO_AXIS; }
static int64_t extent_of(const fv_task *task) { return task->group->domain.dims[task->role->axis]; }
static int64_t rows_done(const fv_task *task) { return task->box.spans[task->role->axis].begin; }

static void infer_rows(fv_group *group, int axis, int64_t begin, int64_t end) {
    fv_region box = fv_region_whole(&group->domain);
    box.spans[axis] = (fv_span){begin, end};
    fv_infer_bounds(group, &box);
}

/* The node of a group that is not just pointwise, for messages. */
static fv_status blame(const fv_group *group, const char *fault) {
    const fv_member *member = group->members.items;
    while (member->node != group->root &&
           fv_node_has(member->node, FV_OP_ELEMENTWISE | FV_OP_VIEW | FV_OP_TRANSPOSITION | FV_OP_DEQUANTIZES))
        member++;
    return fv_node_blame(member->node, fv_fail(FV_ERROR_INVALID, "%s, so the input cannot be streamed", fault));
}

/* ---- Setting up ---- */

/* Every task computes all its rows, since only the end tells which of them nothing reads. */
static fv_status start(fv_live *live) {
    const fv_allowance no_stores = {0};
    fv_sweep_free(&live->sweep);
    FV_TRY(fv_sweep_init(&live->sweep, &live->pipeline, &live->stage, &no_stores));
    VECTOR_EACH (task, &live->sweep.tasks) {
        task->wanted = task->owned = fv_region_whole(&task->group->domain);
        VECTOR_EACH (line, &task->lines) line->box = fv_region_whole(&line->tensor->shape);
        fv_infer_bounds(task->group, &task->wanted);
    }
    fv_rewind(&live->sweep);
    return FV_OK;
}

static fv_status collect_all(fv_live *live) {
    const size_t count = live->pipeline.groups.count;
    const fv_engine *engine = live->pipeline.engine;
    fv_mark *marks = NULL;
    FV_TRY(fv_new(marks, count));
    for (size_t i = 0; i < count; i++) marks[i].kept = live->pipeline.groups.items[i].last_use == count;
    const fv_status status = fv_stage_collect(&live->pipeline, marks, 0, count, &live->stage);
    live->stage.scratch_limit = fv_scratch_limit(engine);
    free(marks);
    return status;
}

/* A chunk is gone after its push, so a node of its own takes all of it at once and carries what others read later. */
fv_status fv_live_init(fv_live *live, fv_engine *engine, fv_graph *graph, int input, int axis) {
    fv_tensor *source = fv_graph_input(graph, input);
    *live = (fv_live){.pipeline.graph = graph, .input = source, .axis = axis, .period = 1};
    FV_REQUIRE(fv_tensor_is_used(source), "no output depends on input '%s'", fv_tensor_name(source));
    fv_tensor *taken = fv_identity(graph, source);
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_tensor_replace(source, taken));
    FV_TRY(fv_place(engine, graph, NULL));
    FV_TRY(fv_pipeline_init(&live->pipeline, engine, graph, true));
    FV_TRY(collect_all(live));
    FV_TRY(fv_new(live->paces, live->stage.roles.count));
    return start(live);
}

void fv_live_free(fv_live *live) {
    fv_sweep_free(&live->sweep);
    fv_stage_free(&live->stage);
    fv_pipeline_free(&live->pipeline);
    free(live->paces);
    *live = (fv_live){0};
}

/* ---- Following the input ---- */

static int64_t common_multiple(int64_t a, int64_t b) {
    int64_t multiple = a;
    while (multiple % b) multiple += a;
    return multiple;
}

/* Gives the role the axis that leads to that one of the edge's tensor. */
static fv_status follow_edge(fv_role *role, fv_pace *pace, const fv_edge *edge, int axis, double stride) {
    fv_group *group = role->group;
    int own = FV_NO_AXIS;
    for (int candidate = (int)group->domain.rank; candidate-- > 0;)
        if (edge->reach[candidate].axis == axis && edge->reach[candidate].rate > 0) own = candidate;
    if (own == FV_NO_AXIS || (role->axis != FV_NO_AXIS && role->axis != own))
        return blame(group, "it needs the whole axis");
    infer_rows(group, own, 0, 1);
    if (!fv_region_empty(&edge->needed) && (double)edge->needed.spans[axis].end * stride > LONGEST_FIELD)
        return blame(group, "it needs the end of the axis from the start");
    const double ratio = fmax(edge->reach[own].rate, 1 / edge->reach[own].rate);
    if (fabs(ratio - round(ratio)) > 1e-9)
        return blame(group, "it resamples by a fraction, whose rounding depends on the length");
    role->axis = own;
    pace->stride = stride * edge->reach[own].rate;
    return FV_OK;
}

static fv_status follow_role(fv_live *live, size_t index) {
    fv_role *role = &live->stage.roles.items[index];
    fv_pace *pace = &live->paces[index];
    VECTOR_EACH (edge, &role->group->edges) {
        const int maker = fv_maker_of(&live->stage, role, edge);
        if (edge->tensor == live->input) FV_TRY(follow_edge(role, pace, edge, live->axis, 1));
        if (maker == FV_STORED || live->paces[maker].stride == 0) continue;
        if (edge->tensor->shape.rank != edge->maker->domain.rank) return blame(edge->maker, "its last state is read");
        FV_TRY(follow_edge(role, pace, edge, live->stage.roles.items[maker].axis, live->paces[maker].stride));
    }
    if (role->axis == FV_NO_AXIS)
        return role->sink ? blame(role->group, "it makes an output that does not follow the axis") : FV_OK;
    const double step = pace->stride * (double)role->group->axes[role->axis].period;
    int steps = 1;
    while (steps <= MOST_STEPS && fabs(step * steps - round(step * steps)) > 1e-4) steps++;
    if (steps <= MOST_STEPS && step < LONGEST_FIELD)
        live->period = common_multiple(live->period, fv_max(llround(step * steps), 1));
    const bool periodic = steps <= MOST_STEPS && step < LONGEST_FIELD && live->period < LONGEST_FIELD;
    return periodic ? FV_OK : blame(role->group, "its rate has no short period");
}

/* Padding by reflection, for one, reads further back at the end than anywhere before. */
static void reserve_last_rows(const fv_live *live, const fv_task *task, const fv_intake *intake) {
    const fv_reach *reach = &intake->edge->reach[task->role->axis];
    const int64_t rows = extent_of(intake->line->task), extent = extent_of(task);
    const int64_t first = (int64_t)(((double)rows - reach->lead) / reach->rate) - 1;
    infer_rows(task->group, task->role->axis, fv_max(fv_min(first, extent - 1), 0), extent);
    if (fv_region_empty(&intake->edge->needed)) return;
    fv_pace *maker = fv_pace_of(live, intake->line->task);
    maker->reserve = fv_max(maker->reserve, rows - intake->edge->needed.spans[reach->axis].begin);
}

/* ---- Comparing rows ---- */

static uint64_t hash_constants(uint64_t hash, const fv_group *group) {
    VECTOR_EACH (member, &group->members) {
        hash = fv_hash_string(hash, member->node->type->name);
        for (int port = 0; port < fv_node_input_count(member->node); port++)
            if (fv_input_has_data(member->node, port) && !fv_input_has(member->node, port, FV_PORT_STATIC))
                hash = fv_hash_tensor(hash, fv_node_input(member->node, port));
    }
    return hash;
}

/* Fingerprints of how some rows are computed: the nodes with the values that they are given, and where they read. */
typedef struct print {
    uint64_t work, place;
} print;

/* Of the rows before `end`. */
static fv_status take_print(const fv_live *live, fv_task *task, int64_t end, print *taken) {
    const fv_region box = task->box;
    fv_block values = {0};
    if (is_swept(task)) task->box.spans[task->role->axis].begin = fv_max(end - ROWS_COMPARED, 0);
    fv_aim(task, end);
    fv_status status = fv_find_piece(&live->sweep, task);
    *taken = (print){hash_constants(status ? 0 : task->piece->key, task->group)};
    VECTOR_EACH (edge, &task->group->edges) taken->place = fv_hash_box(taken->place, &edge->needed, NULL);
    for (size_t i = 0; !status && i < task->piece->feeds.count; i++) {
        const fv_feed *feed = &task->piece->feeds.items[i];
        status = fv_block_reserve(&values, feed->bytes);
        if (!status) fv_fill_feed(feed, values.data);
        if (!status) taken->work = fv_hash_bytes(taken->work, values.data, feed->bytes);
    }
    free(values.data);
    fv_free_pieces(task);
    task->box = box;
    task->aimed = false;
    return status;
}

/* The last rows that `model` has made, or before it starts some far along. */
static fv_status compare(const fv_live *live, const fv_live *model, size_t index) {
    fv_task *task = &live->sweep.tasks.items[index], *other = &model->sweep.tasks.items[index];
    const int64_t end = !is_swept(other) ? 0 : rows_done(other) ? rows_done(other) : extent_of(other) / 16 * 15;
    print own, others;
    if (is_swept(task) && (end > extent_of(task) || (!rows_done(other) && extent_of(task) == extent_of(other))))
        return blame(task->group, "its length does not follow the input's");
    FV_TRY(take_print(live, task, end, &own));
    FV_TRY(take_print(model, other, end, &others));
    const bool same = own.work == others.work && own.place == others.place;
    return same ? FV_OK : blame(task->group, "it depends on the length of the axis");
}

static fv_status check_period(const fv_live *live, fv_task *task) {
    const int64_t periods = FV_LIVE_LENGTH / 4 / live->period, end = extent_of(task) / 2;
    const int64_t shift = llround((double)(periods * live->period) / fv_pace_of(live, task)->stride);
    print here, later;
    FV_TRY(take_print(live, task, end, &here));
    FV_TRY(take_print(live, task, end + shift, &later));
    return here.work == later.work ? FV_OK : blame(task->group, "it changes along the axis");
}

fv_status fv_live_follow(fv_live *live) {
    for (size_t i = 0; i < live->stage.roles.count; i++) FV_TRY(follow_role(live, i));
    FV_TRY(start(live));
    VECTOR_EACH (task, &live->sweep.tasks) {
        if (is_swept(task)) FV_TRY(check_period(live, task));
        VECTOR_EACH (intake, &task->intakes) {
            if (!intake->line || !is_swept(intake->line->task)) continue;
            reserve_last_rows(live, task, intake);
            const fv_pace *maker = fv_pace_of(live, intake->line->task);
            if ((double)maker->reserve * maker->stride > LONGEST_FIELD)
                return blame(task->group, "it needs the start of the axis at the end");
        }
    }
    return FV_OK;
}

/* ---- Another length ---- */

fv_status fv_live_imitate(fv_live *live, fv_live *model) {
    for (size_t i = 0; i < model->stage.roles.count; i++) {
        const fv_role *other = &model->stage.roles.items[i];
        fv_role *role = &live->stage.roles.items[i < live->stage.roles.count ? i : 0];
        if (live->stage.roles.count != model->stage.roles.count ||
            role->group->edges.count != other->group->edges.count ||
            role->group->domain.rank != other->group->domain.rank)
            return blame(other->group, "the model depends on the length of the axis here or later");
        role->axis = other->axis;
        live->paces[i] = model->paces[i];
        for (size_t k = 0; k < role->group->edges.count; k++)
            memcpy(role->group->edges.items[k].reach, other->group->edges.items[k].reach,
                   sizeof role->group->edges.items->reach);
    }
    FV_TRY(start(live));
    for (size_t i = 0; i < live->sweep.tasks.count; i++) FV_TRY(compare(live, model, i));
    return FV_OK;
}

void fv_live_take_over(fv_live *live, fv_live *model) {
    VECTOR_EACH (task, &live->sweep.tasks) {
        fv_task *other = &model->sweep.tasks.items[task - live->sweep.tasks.items];
        if (!is_swept(task)) continue;
        task->box.spans[task->role->axis].begin = rows_done(other);
        VECTOR_EACH (line, &task->lines) {
            fv_line *old = &other->lines.items[line - task->lines.items];
            line->oldest = line->kept = old->oldest;
            line->made = old->made;
            line->origin = old->origin;
            line->capacity = old->capacity;
            line->ring.lifetime.bytes = old->ring.lifetime.bytes;
            line->ring.own = old->ring.own;
            old->ring.own = NULL;
        }
        VECTOR_EACH (intake, &task->intakes) intake->lowest = intake->line ? intake->line->oldest : 0;
    }
}

/* ---- Ticks ---- */

/* The rows of an edge's tensor that are within reach; -1 if it is there whole. */
static int64_t rows_within_reach(const fv_live *live, const fv_intake *intake, int64_t input_rows) {
    if (intake->edge->tensor == live->input) return input_rows;
    return intake->line && is_swept(intake->line->task) ? fv_pace_of(live, intake->line->task)->reachable : -1;
}

static bool can_compute(const fv_live *live, const fv_task *task, int64_t end, int64_t input_rows) {
    infer_rows(task->group, task->role->axis, rows_done(task), end);
    VECTOR_EACH (intake, &task->intakes) {
        const int64_t rows = rows_within_reach(live, intake, input_rows);
        const fv_edge *edge = intake->edge;
        if (rows >= 0 && !fv_region_empty(&edge->needed) &&
            edge->needed.spans[edge->reach[task->role->axis].axis].end > rows)
            return false;
    }
    return true;
}

/* A row must also exist if the input ended now, which one that is later cropped from the end would not. */
static int64_t rows_that_exist(const fv_live *live, const fv_task *task, int64_t input_rows) {
    int64_t end = extent_of(task);
    VECTOR_EACH (intake, &task->intakes) {
        const int64_t rows = rows_within_reach(live, intake, input_rows);
        const fv_reach *reach = &intake->edge->reach[task->role->axis];
        if (rows < 0) continue;
        const double missing = (double)(intake->edge->tensor->shape.dims[reach->axis] - rows) / reach->rate;
        end = fv_min(end, extent_of(task) - (int64_t)ceil(missing - 1e-6));
    }
    return end;
}

void fv_live_reach(fv_live *live, int64_t rows) {
    uint64_t key = fv_hash_word(1, (uint64_t)rows);
    VECTOR_EACH (task, &live->sweep.tasks) key = fv_hash_word(key, is_swept(task) ? (uint64_t)rows_done(task) : 0);
    if (key == live->reached) return;
    live->reached = key;
    live->aimed = 0;
    VECTOR_EACH (task, &live->sweep.tasks) {
        if (!is_swept(task)) continue;
        int64_t enough = rows_done(task), too_many = rows_that_exist(live, task, rows) + 1;
        for (int64_t end = too_many - 1; end > enough; end = (enough + too_many) / 2)
            *(can_compute(live, task, end, rows) ? &enough : &too_many) = end;
        fv_pace_of(live, task)->reachable = enough;
    }
}

void fv_live_tick(fv_live *live) {
    VECTOR_EACH (task, &live->sweep.tasks) {
        const int64_t end = fv_pace_of(live, task)->reachable;
        task->fires = !task->finished && (!is_swept(task) || end > rows_done(task));
        if (task->fires && live->aimed != live->reached) fv_aim(task, end);
        if (task->fires && is_swept(task)) task->box.spans[task->role->axis].end = end;
    }
    live->aimed = live->reached;
    fv_begin_tick(&live->sweep);
    VECTOR_EACH (task, &live->sweep.tasks)
        VECTOR_EACH (line, &task->lines)
            if (line->axis != FV_NO_AXIS)
                line->kept =
                    fv_max(fv_min(line->kept, fv_rows_available(line) - fv_pace_of(live, task)->reserve), line->oldest);
}

/* Away from the start all periods are alike, unless a piece is told its position: that one is trusted only half way. */
int64_t fv_live_excess(const fv_live *live, int64_t rows) {
    double spare = (double)rows;
    VECTOR_EACH (task, &live->sweep.tasks) {
        if (!is_swept(task)) continue;
        if (!task->piece || task->piece->feeds.count) spare = 0;
        VECTOR_EACH (line, &task->lines)
            if (line->axis != FV_NO_AXIS)
                spare = fmin(spare, (double)(line->oldest - ROWS_COMPARED) * fv_pace_of(live, task)->stride);
    }
    return fv_max(fv_max((int64_t)spare, rows - FV_LIVE_LENGTH / 2), 0) / live->period * live->period;
}

void fv_live_move_back(fv_live *live, int64_t rows) {
    VECTOR_EACH (task, &live->sweep.tasks) {
        if (!is_swept(task)) continue;
        const int64_t own = llround((double)rows / fv_pace_of(live, task)->stride);
        task->box.spans[task->role->axis].begin -= own;
        VECTOR_EACH (line, &task->lines) {
            line->oldest -= own;
            line->made -= own;
            line->origin -= own;
            line->kept -= own;
        }
        VECTOR_EACH (intake, &task->intakes)
            if (intake->line && is_swept(intake->line->task) && intake->lowest != INT64_MAX)
                intake->lowest -= llround((double)rows / fv_pace_of(live, intake->line->task)->stride);
    }
}

bool fv_live_is_warm(const fv_live *live) {
    VECTOR_EACH (task, &live->sweep.tasks)
        if (is_swept(task) && rows_done(task) < WARM_ROWS) return false;
    return true;
}
