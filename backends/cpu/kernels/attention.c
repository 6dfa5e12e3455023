/* Attention in blocks of queries by keys, with a running softmax, so that no whole matrix of scores exists. */
#include "kernels/kernels.h"
#include "rewrite/rewrite.h"

#include <fovea/ops/math.h>

enum { QUERY, KEY, VALUE, MASK, STATE /* or the second mask */ };
enum { SOFTMAX_WORK = 24 };

typedef enum { WHOLE, STEP, TWICE_MASKED } attention_form;

typedef struct {
    cpu_machine machine;
    attention_form form;
    int64_t batch, queries, keys, heads, depth;
    int64_t first_key, last_key; /* a step takes just some */
    int64_t width;               /* of the output for each query and head: a step adds the sum and the largest score */
    int64_t vectors, blocks;     /* of queries, but for the last few if they are taken alone */
    int64_t worker_floats;
    cpu_nest mask_samples;      /* by the second operand and the third */
    int64_t mask_strides[2][3]; /* by head, query and key */
    float scale;
    const float *inputs[STATE + 1];
    float *output, *scratch;
} attention;

static fv_status read_attributes(attention *a, const fv_node *node) {
    fv_value begin = {0}, end = {.integer = a->keys};
    if (a->form == STEP) FV_TRY(fv_operator_get(fv_node_operator(node), "begin", &begin));
    if (a->form == STEP) FV_TRY(fv_operator_get(fv_node_operator(node), "end", &end));
    a->first_key = begin.integer;
    a->last_key = end.integer;
    a->scale = a->form == STEP ? 1 : ((const fv_fused_attention_attrs *)fv_node_attrs(node))->scale;
    return FV_OK;
}

/* The axes of two masks, but for their last three, are together the batch. */
static void read_masks(attention *a, const fv_node *node) {
    const int count = a->form == TWICE_MASKED ? 2 : fv_node_input(node, MASK) != NULL;
    const fv_shape scores = count == 2 ? cpu_shape_of_masks(node) : *FV_SHAPE(a->batch, a->heads, a->queries, a->keys);
    int64_t strides[2][FV_MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        fv_broadcast_strides(fv_input_shape(node, MASK + i), &scores, strides[i]);
        for (int axis = 0; axis < 3; axis++) a->mask_strides[i][axis] = strides[i][scores.rank - 3 + axis];
    }
    for (int64_t axis = 0; axis < scores.rank - 3; axis++)
        cpu_nest_add(&a->mask_samples, (cpu_loop){scores.dims[axis], {0, strides[0][axis], strides[1][axis]}});
}

static void cut_queries(attention *a) {
    const cpu_machine *machine = &a->machine;
    const int64_t lanes = machine->isa->lanes, vector_floats = lanes * (2 * a->depth + CPU_ATTENDED_KEYS);
    const int64_t lone = a->queries < lanes ? lanes / 4 : lanes / 8; /* so many cost less than a vector of them */
    const int64_t affordable = cpu_min(machine->scratch_floats / machine->threads, machine->cache_floats / 2);
    const int64_t most = cpu_max(1, cpu_min(machine->isa->panel / lanes, affordable / vector_floats));
    a->vectors = machine->scratch_floats < vector_floats ? 0 : cpu_ceil_div(a->queries - lone, lanes);
    a->blocks =
        cpu_max(cpu_ceil_div(a->vectors, most), cpu_ceil_div(machine->threads, cpu_max(1, a->batch * a->heads)));
    a->blocks = cpu_max(1, cpu_min(a->blocks, a->vectors ? a->vectors : a->queries));
    a->worker_floats = cpu_ceil_div(a->vectors, a->blocks) * vector_floats;
}

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int64_t *dims = fv_input_shape(node, QUERY)->dims;
    CREATE_STATE(attention, a, call);
    *a = (attention){cpu_machine_for(call),
                     *(const attention_form *)fv_call_kernel(call)->data,
                     dims[0],
                     dims[1],
                     fv_input_shape(node, KEY)->dims[1],
                     dims[2],
                     dims[3],
                     .width = fv_output_shape(node, 0)->dims[3]};
    FV_TRY(read_attributes(a, node));
    read_masks(a, node);
    cut_queries(a);
    if (a->worker_floats) a->machine.threads = cpu_affordable_threads(&a->machine, a->worker_floats);
    cpu_reserve_floats(call, a->machine.threads * a->worker_floats);
    return FV_OK;
}

static cpu_attention part_of(const attention *a, int64_t sample, int64_t head, int64_t query, int64_t rows) {
    const int64_t first = (sample * a->queries + query) * a->heads + head;
    const int64_t first_key = ((sample * a->keys + a->first_key) * a->heads + head) * a->depth;
    cpu_attention part = {.rows = rows,
                          .count = a->last_key - a->first_key,
                          .depth = a->depth,
                          .stride = a->heads * a->depth,
                          .output_stride = a->heads * a->width,
                          .queries = a->inputs[QUERY] + first * a->depth,
                          .keys = a->inputs[KEY] + first_key,
                          .values = a->inputs[VALUE] + first_key,
                          .scale = a->scale,
                          .output = a->output + first * a->width,
                          .is_step = a->form == STEP};
    /* The heads of a small window are done too soon for the processor to learn what they read. */
    if (a->form != STEP && a->blocks == 1 && a->queries == a->keys && sample + 1 < a->batch)
        part.ahead = a->keys * part.stride;
    if (a->form == STEP && a->inputs[STATE]) part.state = a->inputs[STATE] + first * a->width;
    int64_t offsets[CPU_OPERANDS];
    cpu_nest_offsets(&a->mask_samples, sample, offsets);
    for (int i = 0; i < (a->form == TWICE_MASKED ? 2 : 1) && a->inputs[MASK]; i++) {
        const int64_t *strides = a->mask_strides[i];
        const int64_t offset = offsets[i + 1] + head * strides[0] + query * strides[1] + a->first_key * strides[2];
        part.masks[i] = (cpu_operand){a->inputs[MASK + i] + offset, strides[1], !strides[2]};
    }
    return part;
}

static void attend(const void *context, int64_t begin, int64_t end, int worker) {
    const attention *a = context;
    const cpu_isa *isa = a->machine.isa;
    const int64_t unit = a->vectors ? isa->lanes : 1, units = a->vectors ? a->vectors : a->queries;
    for (int64_t index = begin; index < end; index++) {
        const int64_t block = index % a->blocks, head = index / a->blocks % a->heads,
                      sample = index / a->blocks / a->heads;
        int64_t query = block * units / a->blocks * unit;
        const int64_t last = cpu_min((block + 1) * units / a->blocks * unit, a->queries);
        if (a->vectors) {
            const cpu_attention part = part_of(a, sample, head, query, last - query);
            isa->attend(&part, a->scratch + worker * a->worker_floats);
            query = last;
        }
        for (; query < (block + 1 == a->blocks ? a->queries : last); query++) {
            const cpu_attention part = part_of(a, sample, head, query, 1);
            isa->attend_alone(&part);
        }
    }
}

static fv_status run(const fv_call *call) {
    attention a = *(const attention *)fv_call_state(call);
    for (int port = QUERY; port <= STATE; port++) a.inputs[port] = cpu_optional_input(call, port);
    a.output = fv_call_output(call, 0);
    a.scratch = fv_call_scratch(call);
    const int64_t scores = cpu_max(a.queries / a.blocks, a.machine.isa->lanes / 4) * (a.last_key - a.first_key);
    cpu_for_ranges(&a.machine, a.batch * a.heads * a.blocks, scores * (2 * a.depth + SOFTMAX_WORK), attend, &a);
    return FV_OK;
}

#define ATTENTION(name, form)                                                                                          \
    { .op = (name), .types = FLOATS, .data = &(const attention_form){form}, .prepare = prepare, .run = run }

CPU_KERNELS(attention, ATTENTION("fused.Attention", WHOLE), ATTENTION("AttentionStep", STEP),
            ATTENTION("cpu.Attention", TWICE_MASKED));
