/* Attention in blocks of queries by keys, with a running softmax, so that no whole matrix of scores exists. */
#include "compute/panels.h"
#include "kernels/kernels.h"

#include <float.h>
#include <fovea/ops/math.h>
#include <string.h>

enum { QUERY, KEY, VALUE, MASK, STATE };
enum { MOST_QUERIES = 24 * CPU_TILE_ROWS, MOST_KEYS = 256 };

typedef struct {
    const cpu_isa *isa;
    int64_t batch, queries, keys, heads, depth;
    int64_t first_key, last_key; /* a step takes just some */
    int64_t width;               /* of the output for each query and head: a step adds the sum and the largest score */
    int64_t query_step, key_step;
    int64_t threads, panel_floats, worker_floats;
    int64_t mask_strides[FV_MAX_RANK]; /* by batch, head, query and key */
    float scale;
    const float *inputs[STATE + 1];
    float *output, *scratch;
} attention;

/* Some queries of one head. */
typedef struct {
    int64_t rows;
    int64_t offset; /* in the output */
    bool begun;     /* which holds what earlier keys gave */
    const float *queries, *keys, *values, *mask;
    float *panels, *scores;
    float largest[MOST_QUERIES], sums[MOST_QUERIES];
} query_block;

static void size_scratch(attention *a) {
    int64_t widest =
        cpu_max(cpu_panels_size(a->isa, a->depth, a->key_step), cpu_panels_size(a->isa, a->key_step, a->depth));
    a->panel_floats = cpu_round_up(widest, CPU_LINE_FLOATS);
    a->worker_floats =
        a->panel_floats + cpu_round_up(a->query_step * cpu_round_up(a->key_step, a->isa->lanes), CPU_LINE_FLOATS);
}

static fv_status read_attributes(attention *a, const fv_node *node) {
    const bool is_step = a->width > a->depth;
    fv_value begin = {0}, end = {.integer = a->keys};
    if (is_step) FV_TRY(fv_operator_get(fv_node_operator(node), "begin", &begin));
    if (is_step) FV_TRY(fv_operator_get(fv_node_operator(node), "end", &end));
    a->first_key = begin.integer;
    a->last_key = end.integer;
    a->scale = is_step ? 1 : ((const fv_fused_attention_attrs *)fv_node_attrs(node))->scale;
    return FV_OK;
}

static fv_status prepare(fv_call *call) {
    const cpu_machine step = cpu_machine_for(call), *machine = &step;
    const fv_node *node = fv_call_node(call);
    const int64_t *dims = fv_input_shape(node, QUERY)->dims;
    CREATE_STATE(attention, a, call);
    *a = (attention){machine->isa,
                     dims[0],
                     dims[1],
                     fv_input_shape(node, KEY)->dims[1],
                     dims[2],
                     dims[3],
                     .width = fv_output_shape(node, 0)->dims[3]};
    FV_TRY(read_attributes(a, node));
    if (fv_node_input(node, MASK))
        fv_broadcast_strides(fv_input_shape(node, MASK), FV_SHAPE(a->batch, a->heads, a->queries, a->keys),
                             a->mask_strides);
    int64_t blocks = cpu_max(cpu_ceil_div(a->queries, MOST_QUERIES),
                             cpu_ceil_div(machine->threads, cpu_max(1, a->batch * a->heads)));
    a->query_step = cpu_max(1, cpu_ceil_div(a->queries, blocks));
    a->key_step = cpu_max(1, cpu_min(a->keys, MOST_KEYS));
    int64_t limit = cpu_min(machine->scratch_floats / machine->threads, machine->cache_floats / 2);
    for (size_scratch(a); a->worker_floats > limit && a->key_step > a->isa->panel; size_scratch(a))
        a->key_step = cpu_round_up(a->key_step / 2, a->isa->panel);
    /* Each block of queries packs the keys again, so threads are given up before blocks become tiny. */
    for (; a->worker_floats > limit && a->query_step / 4 > CPU_TILE_ROWS; size_scratch(a)) a->query_step /= 2;
    for (; a->worker_floats > machine->scratch_floats && a->query_step > 1; size_scratch(a)) a->query_step /= 2;
    a->threads = cpu_affordable_threads(machine, a->worker_floats);
    cpu_reserve_floats(call, a->threads * a->worker_floats);
    return FV_OK;
}

/* Turns scores into weights, and shrinks what a query has gathered so far if its largest score has risen. */
static void weigh(const attention *a, query_block *block, int64_t key, int64_t count, int64_t stride) {
    float shrinks[MOST_QUERIES];
    for (int64_t row = 0; !block->begun && row < block->rows; row++) block->largest[row] = -FLT_MAX;
    const cpu_operand mask = {block->mask ? block->mask + key * a->mask_strides[3] : NULL, a->mask_strides[2],
                              !a->mask_strides[3]};
    a->isa->weigh(&(cpu_weighing){block->rows, count, stride, block->scores, a->scale, mask, block->largest,
                                  block->sums, shrinks});
    for (int64_t row = 0; block->begun && row < block->rows; row++) {
        float *output = a->output + block->offset + row * a->heads * a->width;
        if (shrinks[row] != 1) a->isa->rescale(output, a->depth, 0, shrinks[row], NULL, NULL, output);
    }
}

static void attend_to_keys(const attention *a, query_block *block, int64_t key, int64_t count) {
    const int64_t stride = a->heads * a->depth, padded = cpu_round_up(count, a->isa->lanes);
    cpu_matrix keys = cpu_plain_matrix(block->keys + key * stride, a->depth, 1, count, stride);
    cpu_pack_columns(a->isa, &keys, 0, count, block->panels);
    a->isa->multiply(&(cpu_product){block->rows, padded, a->depth, 1, block->queries, stride, .panels = block->panels,
                                    .target = {block->scores, 0, 0, padded, &(cpu_epilogue){0}}});
    weigh(a, block, key, count, padded);

    cpu_matrix values = cpu_plain_matrix(block->values + key * stride, count, stride, a->depth, 1);
    cpu_epilogue gathered = {.residual = block->begun ? a->output : NULL};
    cpu_pack_columns(a->isa, &values, 0, a->depth, block->panels);
    a->isa->multiply(&(cpu_product){block->rows, a->depth, count, 1, block->scores, padded, .panels = block->panels,
                                    .target = {a->output, block->offset, 0, a->heads * a->width, &gathered}});
    block->begun = true;
}

static void resume(const attention *a, query_block *block) {
    for (int64_t row = 0; row < block->rows; row++) {
        const int64_t offset = block->offset + row * a->heads * a->width;
        const float *state = a->inputs[STATE] + offset;
        memcpy(a->output + offset, state, (size_t)a->depth * sizeof *state);
        block->sums[row] = state[a->depth];
        block->largest[row] = state[a->depth + 1];
    }
    block->begun = true;
}

static void finish(const attention *a, const query_block *block, int64_t row) {
    float *output = a->output + block->offset + row * a->heads * a->width;
    if (a->width > a->depth) {
        output[a->depth] = block->sums[row];
        output[a->depth + 1] = block->largest[row];
    } else if (a->keys) {
        a->isa->rescale(output, a->depth, 0, 1 / block->sums[row], NULL, NULL, output);
    }
}

static void attend(const void *context, int64_t index, int worker) {
    const attention *a = context;
    const int64_t blocks = cpu_ceil_div(a->queries, a->query_step), stride = a->heads * a->depth;
    int64_t query = index % blocks * a->query_step, head = index / blocks % a->heads,
            sample = index / blocks / a->heads;
    int64_t start = sample * a->keys * stride + head * a->depth;
    const int64_t first = (sample * a->queries + query) * a->heads + head;
    query_block block = {.rows = cpu_min(a->query_step, a->queries - query),
                         .offset = first * a->width,
                         .queries = a->inputs[QUERY] + first * a->depth,
                         .keys = a->inputs[KEY] + start,
                         .values = a->inputs[VALUE] + start,
                         .panels = a->scratch + worker * a->worker_floats};
    block.scores = block.panels + a->panel_floats;
    if (a->inputs[MASK])
        block.mask =
            a->inputs[MASK] + sample * a->mask_strides[0] + head * a->mask_strides[1] + query * a->mask_strides[2];
    if (a->inputs[STATE]) resume(a, &block);
    int64_t key = a->first_key;
    do { /* at least once, so that no keys give zeros */
        attend_to_keys(a, &block, key, cpu_min(a->key_step, a->last_key - key));
        key += a->key_step;
    } while (key < a->last_key);
    for (int64_t row = 0; row < block.rows; row++) finish(a, &block, row);
}

static fv_status run(const fv_call *call) {
    attention a = *(const attention *)fv_call_state(call);
    for (int port = QUERY; port <= STATE; port++) a.inputs[port] = cpu_optional_input(call, port);
    a.output = fv_call_output(call, 0);
    a.scratch = fv_call_scratch(call);
    cpu_pool_run(cpu_machine_of(call)->pool, (int)a.threads, a.batch * a.heads * cpu_ceil_div(a.queries, a.query_step),
                 attend, &a);
    return FV_OK;
}

CPU_KERNELS(attention, {.op = "fused.Attention", .types = FLOATS, .prepare = prepare, .run = run},
            {.op = "AttentionStep", .types = FLOATS, .prepare = prepare, .run = run});
