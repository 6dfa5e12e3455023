/* TopK and NonMaxSuppression, which choose by score, and NonZero. */
#include "compute/rank.h"
#include "kernels/kernels.h"

#include <fovea/ops/math.h>
#include <fovea/ops/spatial.h>
#include <math.h>
#include <string.h>

enum { RANK_WORK = 64 };

static fv_status supports_scores(const fv_shape *shape) {
    REFUSE_UNLESS(fv_shape_count(shape) > 0 && fv_shape_count(shape) <= UINT32_MAX, "it is empty, or too large");
    return FV_OK;
}

/* ---- TopK ---- */

typedef struct {
    const fv_call *call;
    cpu_ranking ranking;
} top_k_job;

static cpu_ranking top_k_ranking(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t axis = fv_node_reduced_axis(node);
    return (cpu_ranking){x->dims[axis], fv_shape_product(x, axis + 1, x->rank), fv_output_shape(node, 0)->dims[axis],
                         ((const fv_top_k_attrs *)fv_node_attrs(node))->largest};
}

static int64_t lines_of(const fv_call *call, const cpu_ranking *ranking) {
    return fv_shape_count(fv_input_shape(fv_call_node(call), 0)) / ranking->count;
}

/* With no more threads than there are lines, and scratch for each. */
static cpu_machine machine_for_lines(const fv_call *call, int64_t lines, int64_t worker_bytes) {
    cpu_machine machine = cpu_machine_for(call);
    machine.threads = cpu_min(lines, cpu_affordable_threads(&machine, worker_bytes / (int64_t)sizeof(float)));
    return machine;
}

static int64_t top_k_bytes(const cpu_ranking *ranking) { return cpu_rank_room(ranking) * (int64_t)sizeof(cpu_ranked); }

static fv_status supports_top_k(const fv_node *node) { return supports_scores(fv_input_shape(node, 0)); }

static fv_status prepare_top_k(fv_call *call) {
    const cpu_ranking ranking = top_k_ranking(fv_call_node(call));
    CREATE_STATE(cpu_machine, machine, call);
    *machine = machine_for_lines(call, lines_of(call, &ranking), top_k_bytes(&ranking));
    fv_call_reserve_scratch(call, (size_t)(machine->threads * top_k_bytes(&ranking)));
    return FV_OK;
}

static void rank_lines(const void *context, int64_t begin, int64_t end, int worker) {
    const top_k_job *job = context;
    const int64_t inner = job->ranking.stride;
    cpu_ranked *best = (cpu_ranked *)fv_call_scratch(job->call) + worker * cpu_rank_room(&job->ranking);
    float *values = fv_call_output(job->call, 0);
    int64_t *indices = fv_call_output(job->call, 1);
    for (int64_t line = begin; line < end; line++) {
        const float *x =
            (const float *)fv_call_input(job->call, 0) + line / inner * job->ranking.count * inner + line % inner;
        const int64_t first = line / inner * job->ranking.wanted * inner + line % inner;
        for (int64_t i = 0, found = cpu_rank(&job->ranking, x, best); i < found; i++) {
            values[first + i * inner] = x[best[i].index * inner];
            indices[first + i * inner] = best[i].index;
        }
    }
}

static fv_status top_k(const fv_call *call) {
    const top_k_job job = {call, top_k_ranking(fv_call_node(call))};
    cpu_for_ranges(fv_call_state(call), lines_of(call, &job.ranking), RANK_WORK * job.ranking.count, rank_lines, &job);
    return FV_OK;
}

/* ---- NonMaxSuppression ----
 * A row is one class of one image. The scratch has each worker's part, and then for each row the number of boxes that
 * it keeps, followed by room for them. */

enum { BOXES, SCORES, MOST_PER_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD };

typedef struct {
    const fv_call *call;
    cpu_ranking ranking;
    int64_t classes, most;
    float threshold;
    uint32_t *kept;
} suppression;

static int64_t blocks_of(int64_t boxes) { return cpu_ceil_div(boxes, CPU_LINE_FLOATS); }

static int64_t suppression_bytes(int64_t boxes) {
    return blocks_of(boxes) * (int64_t)(sizeof(cpu_rectangles) + sizeof(cpu_ranked[2][CPU_LINE_FLOATS]));
}

static fv_status supports_suppression(const fv_node *node) { return supports_scores(fv_input_shape(node, SCORES)); }

static fv_status prepare_suppression(fv_call *call) {
    const int64_t *dims = fv_input_shape(fv_call_node(call), SCORES)->dims, rows = dims[0] * dims[1];
    CREATE_STATE(cpu_machine, machine, call);
    *machine = machine_for_lines(call, rows, suppression_bytes(dims[2]));
    fv_call_reserve_scratch(call, (size_t)(machine->threads * suppression_bytes(dims[2])) +
                                      (size_t)(rows * (1 + dims[2])) * sizeof(uint32_t));
    return FV_OK;
}

static cpu_rectangle box_of(const float given[4], bool centred) {
    cpu_rectangle box = {.area = 1};
    for (int i = 0; i < 2; i++) {
        box.low[i] = centred ? given[i] - given[i + 2] / 2 : fminf(given[i], given[i + 2]);
        box.high[i] = centred ? given[i] + given[i + 2] / 2 : fmaxf(given[i], given[i + 2]);
        box.area *= fmaxf(box.high[i] - box.low[i], 0);
    }
    return box;
}

static void append_box(cpu_rectangles blocks[], int64_t count, const cpu_rectangle *box) {
    cpu_rectangles *block = blocks + count / CPU_LINE_FLOATS;
    const int64_t lane = count % CPU_LINE_FLOATS;
    if (!lane) *block = (cpu_rectangles){0};
    for (int i = 0; i < 2; i++) {
        block->low[i][lane] = box->low[i];
        block->high[i][lane] = box->high[i];
    }
    block->area[lane] = box->area;
}

/* Below 0 even boxes that lie apart exceed the threshold. */
static void suppress_rows(const void *context, int64_t begin, int64_t end, int worker) {
    const suppression *job = context;
    const cpu_isa *isa = cpu_machine_of(job->call)->isa;
    const bool centred =
        ((const fv_non_max_suppression_attrs *)fv_node_attrs(fv_call_node(job->call)))->center_point_box;
    const int64_t count = job->ranking.count, most = job->threshold < 0 ? cpu_min(job->most, 1) : job->most;
    cpu_rectangles *survivors =
        (cpu_rectangles *)((char *)fv_call_scratch(job->call) + worker * suppression_bytes(count));
    cpu_ranked *best = (cpu_ranked *)(survivors + blocks_of(count));
    for (int64_t row = begin; row < end; row++) {
        const float *boxes = (const float *)fv_call_input(job->call, BOXES) + row / job->classes * count * 4;
        const int64_t found =
            cpu_rank(&job->ranking, (const float *)fv_call_input(job->call, SCORES) + row * count, best);
        uint32_t *kept = job->kept + row * (1 + count);
        *kept = 0;
        for (int64_t i = 0; i < found && *kept < most; i++) {
            const cpu_rectangle box = box_of(boxes + 4 * (int64_t)best[i].index, centred);
            if (isa->overlaps(survivors, *kept, &box, job->threshold)) continue;
            append_box(survivors, *kept, &box);
            kept[++*kept] = best[i].index;
        }
    }
}

static fv_status suppress(const fv_call *call) {
    const cpu_machine *machine = fv_call_state(call);
    const int64_t *dims = fv_input_shape(fv_call_node(call), SCORES)->dims, rows = dims[0] * dims[1];
    const int64_t *most = cpu_optional_input(call, MOST_PER_CLASS);
    const float *threshold = cpu_optional_input(call, IOU_THRESHOLD),
                *least = cpu_optional_input(call, SCORE_THRESHOLD);
    const suppression job = {
        call,
        {dims[2], 1, dims[2], true, least ? least : &(const float){-INFINITY}},
        dims[1],
        most ? *most : 0,
        threshold ? *threshold : 0,
        (uint32_t *)((char *)fv_call_scratch(call) + machine->threads * suppression_bytes(dims[2]))};
    cpu_for_ranges(machine, rows, RANK_WORK * dims[2], suppress_rows, &job);
    int64_t total = 0;
    for (int64_t row = 0; row < rows; row++) total += job.kept[row * (1 + dims[2])];
    void *output = NULL;
    FV_TRY(fv_call_allocate_output(call, 0, FV_I64, FV_SHAPE(total, 3), &output));
    int64_t(*triple)[3] = output;
    for (int64_t row = 0; row < rows; row++) {
        const uint32_t *kept = job.kept + row * (1 + dims[2]);
        for (int64_t i = 1; i <= *kept; i++)
            memcpy(triple++, (int64_t[]){row / dims[1], row % dims[1], kept[i]}, sizeof *triple);
    }
    return FV_OK;
}

/* ---- NonZero ---- */

static fv_status supports_mask(const fv_node *node) {
    REFUSE_UNLESS(fv_input_shape(node, 0)->rank > 0, "it is a scalar");
    return FV_OK;
}

static fv_status non_zero(const fv_call *call) {
    const fv_shape *shape = fv_input_shape(fv_call_node(call), 0);
    const uint8_t *mask = fv_call_input(call, 0);
    const int64_t count = fv_shape_count(shape);
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) found += mask[i] != 0;
    void *output = NULL;
    FV_TRY(fv_call_allocate_output(call, 0, FV_I64, FV_SHAPE(shape->rank, found), &output));
    int64_t *places = output; /* flat at first, in the row of the first axis */
    for (int64_t i = 0, next = 0; next < found; next += mask[i++] != 0) places[next] = i;
    for (int64_t axis = shape->rank - 1; axis > 0; axis--) {
        for (int64_t i = 0; i < found; i++) {
            places[axis * found + i] = places[i] % shape->dims[axis];
            places[i] /= shape->dims[axis];
        }
    }
    return FV_OK;
}

/* clang-format off */
CPU_KERNELS(select,
    {.op = "TopK", .types = FLOATS, .supports = supports_top_k, .prepare = prepare_top_k, .run = top_k},
    {.op = "NonMaxSuppression", .supports = supports_suppression, .prepare = prepare_suppression, .run = suppress},
    {.op = "NonZero", .types = FV_TYPE(FV_BOOL), .supports = supports_mask, .run = non_zero});
/* clang-format on */
