/* LSTM, GRU and RNN. The hidden units are cut into slices one panel wide, and a slice's gates lie together, so one
 * thread takes a slice from its products to its new state. The input product is made for many steps at once. */
#include "compute/gemm.h"
#include "kernels/kernels.h"

#include <fovea/ops/nn.h>
#include <string.h>

enum { MOST_INPUT_ROWS = 240, SAMPLES_AT_ONCE = 2 * CPU_TILE_ROWS, MOST_GATES = 4, MATRIX_VECTOR_WORK = 4 };
enum { OUTPUT_Y, OUTPUT_STATE, OUTPUT_MEMORY };

typedef struct {
    const cpu_machine *machine;
    fv_recurrence r;
    cpu_cell_kind kind;
    int64_t slices, width; /* `width` is the hidden size in whole panels */
    int64_t columns;       /* of all the gates of a direction */
    int64_t chunk;         /* steps whose input product is made at once */
    const float *packed;   /* for each direction: W, R, W's bias and R's bias */
} layer;

typedef struct {
    const float *input, *state, *input_bias, *state_bias;
} parameters;

static int64_t direction_floats(const layer *l) { return (l->r.inputs + l->r.hidden + 2) * l->columns; }

static parameters parameters_of(const layer *l, const float *packed, int64_t direction) {
    const float *input = packed + direction * direction_floats(l), *state = input + l->r.inputs * l->columns;
    const float *biases = state + l->r.hidden * l->columns;
    return (parameters){input, state, biases, biases + l->columns};
}

static fv_status supports(const fv_node *node) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    fv_recurrence r = fv_node_recurrence(node);
    REFUSE_UNLESS(attrs->clip == 0 && !attrs->input_forget && !fv_node_input(node, FV_RNN_PEEPHOLES),
                  "it has unusual gates");
    REFUSE_UNLESS(r.steps && r.batch && r.inputs && r.hidden, "it is empty");
    for (int64_t direction = 0; direction < r.directions; direction++) {
        for (int64_t i = 0; i < cpu_max(1, r.gates - 1); i++) {
            REFUSE_UNLESS(r.functions[direction][i].kind == (i == 0 && r.gates > 1 ? FV_GATE_SIGMOID : FV_GATE_TANH),
                          "it has unusual activations");
        }
    }
    for (int port = FV_RNN_W; port <= FV_RNN_B; port++)
        REFUSE_UNLESS(!fv_node_input(node, port) || fv_input_has_data(node, port), "its weights are not constants");
    return FV_OK;
}

/* From [gates][hidden][depth] to a panel for each gate of each slice. */
static void pack_gates(const layer *l, const float *from, int64_t depth, const float *place) {
    const cpu_isa *isa = l->machine->isa;
    float *to = (float *)place;
    for (int64_t unit = 0; unit < l->r.hidden; unit += isa->panel) {
        for (int64_t gate = 0; gate < l->r.gates; gate++, to += depth * isa->panel)
            isa->transpose(from + (gate * l->r.hidden + unit) * depth, depth, to, isa->panel,
                           cpu_min(isa->panel, l->r.hidden - unit), depth);
    }
}

static void fill(const fv_call *call, void *user, void *packed) {
    const layer *l = fv_call_state(call);
    const fv_node *node = fv_call_node(call);
    const float *w = fv_input_data(node, FV_RNN_W), *r = fv_input_data(node, FV_RNN_R),
                *b = fv_input_data(node, FV_RNN_B);
    const int64_t rows = l->r.gates * l->r.hidden;
    (void)user;
    memset(packed, 0, (size_t)(l->r.directions * direction_floats(l)) * sizeof(float));
    for (int64_t direction = 0; direction < l->r.directions; direction++) {
        parameters to = parameters_of(l, packed, direction);
        pack_gates(l, w + direction * rows * l->r.inputs, l->r.inputs, to.input);
        pack_gates(l, r + direction * rows * l->r.hidden, l->r.hidden, to.state);
        if (!b) continue;
        pack_gates(l, b + 2 * direction * rows, 1, to.input_bias);
        pack_gates(l, b + (2 * direction + 1) * rows, 1, to.state_bias);
    }
}

static int64_t state_floats(const layer *l) { return l->r.directions * l->r.batch * l->width; }

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    CREATE_STATE(layer, l, call);
    *l = (layer){.machine = cpu_machine_of(call), .r = fv_node_recurrence(node)};
    l->kind = l->r.gates == 1              ? CPU_RNN_CELL
              : l->r.gates == 4            ? CPU_LSTM_CELL
              : attrs->linear_before_reset ? CPU_GRU_CELL
                                           : CPU_GRU_RESET;
    l->slices = cpu_ceil_div(l->r.hidden, l->machine->isa->panel);
    l->width = l->slices * l->machine->isa->panel;
    l->columns = l->width * l->r.gates;
    const int64_t per_step = state_floats(l) * l->r.gates;
    const int64_t spare = cpu_machine_for(call).scratch_floats - 4 * state_floats(l);
    l->chunk = cpu_min(l->r.steps, cpu_max(1, cpu_min(MOST_INPUT_ROWS / l->r.batch, spare / per_step)));
    cpu_reserve_floats(call, 4 * state_floats(l) + l->chunk * per_step);
    uint64_t inputs = 1U << FV_RNN_W | 1U << FV_RNN_R | (fv_node_input(node, FV_RNN_B) ? 1U << FV_RNN_B : 0);
    return cpu_pack(call, inputs, "gates", l->r.directions * direction_floats(l), fill, NULL, &l->packed);
}

/* A run in progress. States are [directions][batch][width]. */
typedef struct {
    const layer *l;
    bool reversed; /* the only direction runs backward */
    const int32_t *lengths;
    float *y;
    float *state, *next, *memory, *reset;
    float *from_input;    /* [directions][chunk * batch][columns], its rows in the order of X */
    int64_t first, count; /* the steps of this chunk, counted in the order in which they run */
    int64_t step;
    cpu_cell_kind kind;
    int64_t tasks;
} progress;

static bool runs_backward(const progress *p, int64_t direction) { return direction == 1 || p->reversed; }

static int64_t earliest_time(const progress *p, int64_t direction) {
    return runs_backward(p, direction) ? p->l->r.steps - p->first - p->count : p->first;
}

static bool samples_outermost(const fv_recurrence *r) { return r->x_sample > r->x_step; }

static float *input_gates(const progress *p, int64_t direction, int64_t time, int64_t sample) {
    const layer *l = p->l;
    int64_t step = time - earliest_time(p, direction);
    int64_t row = samples_outermost(&l->r) ? sample * p->count + step : step * l->r.batch + sample;
    return p->from_input + (direction * l->chunk * l->r.batch + row) * l->columns;
}

static void multiply_inputs(const progress *p, const float *x, int64_t direction) {
    const layer *l = p->l;
    parameters weights = parameters_of(l, l->packed, direction);
    int64_t time = earliest_time(p, direction), together = samples_outermost(&l->r) ? 1 : l->r.batch;
    for (int64_t sample = 0; sample < l->r.batch; sample += together) {
        cpu_gemm_run(l->machine,
                     &(cpu_gemm){p->count * together, l->columns, l->r.inputs,
                                 x + time * l->r.x_step + sample * l->r.x_sample, weights.input,
                                 input_gates(p, direction, time, sample), .epilogue.bias = weights.input_bias});
    }
}

static void step_sample(const progress *p, int64_t direction, int64_t unit, int64_t sample, const float *from_state) {
    const fv_recurrence *r = &p->l->r;
    const cpu_isa *isa = p->l->machine->isa;
    int64_t time = runs_backward(p, direction) ? r->steps - 1 - p->step : p->step;
    int64_t at = (direction * r->batch + sample) * p->l->width + unit;
    size_t bytes = (size_t)cpu_min(isa->panel, r->hidden - unit) * sizeof(float);
    float *next = (p->kind == CPU_GRU_RESET ? p->reset : p->next) + at;
    bool live = !p->lengths || time < p->lengths[sample];
    if (live)
        isa->step_cell(&(cpu_cell){p->kind, input_gates(p, direction, time, sample) + unit * r->gates, from_state,
                                   p->state + at, p->memory + at, next});
    else
        memcpy(next, p->state + at, bytes);
    if (!p->y || p->kind == CPU_GRU_RESET) return;
    float *y = p->y + time * r->y_step + direction * r->y_direction + sample * r->y_sample + unit;
    if (live)
        memcpy(y, next, bytes);
    else
        memset(y, 0, bytes);
}

static void step_slice(const progress *p, int64_t direction, int64_t slice) {
    const layer *l = p->l;
    const int64_t panel = l->machine->isa->panel, stride = l->r.gates * panel;
    const int64_t skipped = p->kind == CPU_GRU_UPDATE ? 2 * panel : 0, column = slice * stride + skipped;
    const float *left = (p->kind == CPU_GRU_UPDATE ? p->reset : p->state) + direction * l->r.batch * l->width;
    parameters weights = parameters_of(l, l->packed, direction);
    _Alignas(64) float sums[SAMPLES_AT_ONCE * MOST_GATES * CPU_WIDEST_PANEL];
    for (int64_t sample = 0; sample < l->r.batch; sample += SAMPLES_AT_ONCE) {
        int64_t rows = cpu_min(SAMPLES_AT_ONCE, l->r.batch - sample);
        l->machine->isa->multiply(
            &(cpu_product){rows, p->kind == CPU_GRU_RESET ? 2 * panel : stride - skipped, l->r.hidden, 1,
                           left + sample * l->width, l->width, .panels = weights.state + column * l->r.hidden,
                           .target = {sums, skipped, column, stride, &(cpu_epilogue){.bias = weights.state_bias}}});
        for (int64_t row = 0; row < rows; row++)
            step_sample(p, direction, slice * panel, sample + row, sums + row * stride);
    }
}

/* Odd steps take the slices backward, beginning with the weights that the step before left in the cache. */
static void step_slices(const void *context, int64_t task, int worker) {
    const progress *p = context;
    int64_t total = p->l->r.directions * p->l->slices, begin = total * task / p->tasks,
            end = total * (task + 1) / p->tasks;
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        int64_t index = p->step % 2 ? end - 1 - (i - begin) : i;
        step_slice(p, index / p->l->slices, index % p->l->slices);
    }
}

static void run_step(progress *p) {
    p->kind = p->l->kind;
    cpu_for_tasks(p->l->machine, p->tasks, step_slices, p);
    if (p->kind == CPU_GRU_RESET) {
        p->kind = CPU_GRU_UPDATE;
        cpu_for_tasks(p->l->machine, p->tasks, step_slices, p);
    }
    float *state = p->next;
    p->next = p->state;
    p->state = state;
}

/* Between a state of ours and the node's, whichever of `initial` and `last` is not NULL. */
static void exchange_state(const layer *l, float *ours, const float *initial, float *last) {
    size_t bytes = (size_t)l->r.hidden * sizeof(float);
    for (int64_t i = 0; i < l->r.directions * l->r.batch; i++, ours += l->width) {
        int64_t at = i / l->r.batch * l->r.state_direction + i % l->r.batch * l->r.state_sample;
        if (initial) memcpy(ours, initial + at, bytes);
        if (last) memcpy(last + at, ours, bytes);
    }
}

static float *used_output(const fv_call *call, int index) {
    return index < fv_node_output_count(fv_call_node(call)) ? fv_call_output(call, index) : NULL;
}

static fv_status run(const fv_call *call) {
    const layer *l = fv_call_state(call);
    const fv_recurrent_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const int64_t size = state_floats(l);
    float *scratch = fv_call_scratch(call);
    progress p = {l,
                  attrs->direction == FV_REVERSE,
                  cpu_optional_input(call, FV_RNN_LENGTHS),
                  used_output(call, OUTPUT_Y),
                  scratch,
                  scratch + size,
                  scratch + 2 * size,
                  scratch + 3 * size,
                  .from_input = scratch + 4 * size};
    for (int64_t sample = 0; p.lengths && sample < l->r.batch; sample++) {
        FV_REQUIRE(p.lengths[sample] >= 0 && p.lengths[sample] <= l->r.steps,
                   "sequence_lens holds %d, but X has %lld steps", (int)p.lengths[sample], (long long)l->r.steps);
    }
    double work = (double)size * (double)(l->r.gates * l->r.hidden) * MATRIX_VECTOR_WORK;
    p.tasks = cpu_min(cpu_min(l->machine->threads, cpu_task_count(l->machine, work)), l->r.directions * l->slices);
    memset(scratch, 0, (size_t)(4 * size) * sizeof *scratch);
    exchange_state(l, p.state, cpu_optional_input(call, FV_RNN_INITIAL_H), NULL);
    exchange_state(l, p.memory, cpu_optional_input(call, FV_RNN_INITIAL_C), NULL);
    for (; p.first < l->r.steps; p.first += p.count) {
        p.count = cpu_min(l->chunk, l->r.steps - p.first);
        for (int64_t direction = 0; direction < l->r.directions; direction++)
            multiply_inputs(&p, fv_call_input(call, FV_RNN_X), direction);
        for (p.step = p.first; p.step < p.first + p.count; p.step++) run_step(&p);
    }
    exchange_state(l, p.state, NULL, used_output(call, OUTPUT_STATE));
    exchange_state(l, p.memory, NULL, used_output(call, OUTPUT_MEMORY));
    return FV_OK;
}

#define RECURRENT(name)                                                                                                \
    { .op = (name), .types = FLOATS, .supports = supports, .prepare = prepare, .run = run }

CPU_KERNELS(recurrent, RECURRENT("LSTM"), RECURRENT("GRU"), RECURRENT("RNN"));
