/* Kernels between 8-bit layers, that leave no tensor of floats. */
#include "compute/loops.h"
#include "kernels/kernels.h"
#include "rewrite/steps.h"

enum { SUM_WORK = 8, LOOKUP_WORK = 4, PRODUCT_WORK = 12, STRIP = 64, PIECE = 1024 };

typedef struct {
    const cpu_isa *isa;
    const void *details;
    const uint8_t *a, *b;
    void *output;
} byte_job;

static byte_job job_of(const fv_call *call, const void *details) {
    return (byte_job){cpu_machine_of(call)->isa, details, fv_call_input(call, 0), cpu_optional_input(call, 1),
                      fv_call_output(call, 0)};
}

static fv_status for_each_byte(const fv_call *call, const void *details, int64_t work, cpu_piece_task *task) {
    const byte_job job = job_of(call, details);
    cpu_for_pieces(cpu_machine_of(call), &(cpu_nest){1, {{fv_call_output_elements(call, 0), {1}}}}, INT64_MAX, work,
                   task, &job);
    return FV_OK;
}

typedef struct {
    cpu_byte_addition addition;
    bool is_fitted;
    cpu_byte_sum sum;
} add_state;

static fv_status prepare_add(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    CREATE_STATE(add_state, state, call);
    state->addition = cpu_byte_addition_of(node);
    state->is_fitted = cpu_fit_byte_sum(cpu_machine_of(call)->isa, &state->addition,
                                        fv_shape_count(fv_output_shape(node, 0)), &state->sum);
    return cpu_prepare_in_place(call);
}

static void add_piece(const void *context, const cpu_piece *piece) {
    const byte_job *job = context;
    const add_state *state = job->details;
    const cpu_byte_addition *how = &state->addition;
    const int64_t at = piece->offsets[0], count = piece->columns.extent;
    uint8_t *y = (uint8_t *)job->output + at;
    if (state->is_fitted)
        job->isa->sum_bytes(job->a + at, how->encodings[0], how->encodings[1].scale != 0 ? job->b + at : NULL, count,
                            &state->sum, y);
    else
        job->isa->add_bytes(job->a + at, job->b + at, count, how->encodings, how->low, how->high, y);
}

static fv_status run_add(const fv_call *call) { return for_each_byte(call, fv_call_state(call), SUM_WORK, add_piece); }

static void look_up_piece(const void *context, const cpu_piece *piece) {
    const byte_job *job = context;
    const int64_t at = piece->offsets[0];
    job->isa->look_up_bytes(job->a + at, piece->columns.extent, job->details, (uint8_t *)job->output + at);
}

static fv_status run_lookup(const fv_call *call) {
    return for_each_byte(call, cpu_step_details(fv_call_node(call)), LOOKUP_WORK, look_up_piece);
}

typedef struct {
    const cpu_isa *isa;
    const cpu_byte_join *join;
    int count;
    const uint8_t *parts[CPU_MOST_JOINED];
    int64_t widths[CPU_MOST_JOINED], width;
    uint8_t *output;
} join_job;

/* Copies `count` bytes, from `first` on, of a part whose axes are exchanged. */
static void exchange_axes(const join_job *job, int part, int64_t first, int64_t count, uint8_t *to) {
    const int64_t blocks = job->join->parts[part].blocks, lines = job->join->parts[part].lines;
    const int64_t run = job->join->parts[part].run;
    for (int64_t done = 0; count; first += done, count -= done, to += done) {
        const int64_t line = first / run / blocks, block = first / run % blocks, skipped = first % run;
        const int64_t length = cpu_min(run - skipped, count);
        const int64_t runs = length < run ? 1 : cpu_min(count / run, blocks - block);
        const int64_t source = (line / lines * blocks + block) * lines + line % lines;
        cpu_copy_blocks(job->parts[part] + source * run + skipped, lines * run, to, run, runs, length);
        done = runs * length;
    }
}

/* A few rows at a time, so that a line of the result is fetched once. */
static void join_rows(const void *context, int64_t begin, int64_t end, int worker) {
    const join_job *job = context;
    uint8_t ordered[CPU_WIDEST_JOINED], changed[CPU_WIDEST_JOINED];
    (void)worker;
    for (int64_t rows = 0; begin < end; begin += rows) {
        rows = cpu_min(end - begin, CPU_WIDEST_JOINED / job->width);
        uint8_t *to = job->output + begin * job->width;
        for (int i = 0; i < job->count; to += job->widths[i++]) {
            const int64_t width = job->widths[i];
            const uint8_t *from = job->parts[i] + begin * width;
            if (job->join->parts[i].run) {
                exchange_axes(job, i, begin * width, rows * width, ordered);
                from = ordered;
            }
            if (job->join->parts[i].changes) {
                job->isa->sum_bytes(from, job->join->parts[i].encoding, NULL, rows * width, &job->join->parts[i].sum,
                                    changed);
                from = changed;
            }
            cpu_copy_blocks(from, width, to, job->width, rows, width);
        }
    }
}

static fv_status run_join(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    join_job job = {cpu_machine_of(call)->isa, cpu_step_details(node), fv_node_input_count(node),
                    .output = fv_call_output(call, 0)};
    const fv_shape *shape = fv_output_shape(node, 0);
    job.width = shape->dims[shape->rank - 1];
    const int64_t rows = fv_shape_product(shape, 0, shape->rank - 1);
    for (int i = 0; i < job.count; i++) {
        job.parts[i] = fv_call_input(call, i);
        job.widths[i] = fv_shape_count(fv_input_shape(node, i)) / rows;
    }
    cpu_for_ranges(cpu_machine_of(call), rows, job.width * SUM_WORK, join_rows, &job);
    return FV_OK;
}

static void total_strips(const void *context, int64_t begin, int64_t end, int worker) {
    const byte_job *job = context;
    const cpu_byte_total *t = job->details;
    const int64_t strips = cpu_ceil_div(t->columns, STRIP);
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        const int64_t sample = i / strips, column = i % strips * STRIP;
        const int64_t count = cpu_min(t->columns - column, STRIP), at = sample * t->columns + column;
        float sums[STRIP];
        job->isa->total_bytes(job->a + sample * t->rows * t->columns + column, t->columns, t->rows, count, t->encoding,
                              t->result.scale != 0 ? sums : (float *)job->output + at);
        if (t->result.scale == 0) continue;
        job->isa->rescale(sums, count, 0, t->factor, NULL, NULL, sums);
        job->isa->quantize(sums, count, t->result, (uint8_t *)job->output + at);
    }
}

static fv_status run_total(const fv_call *call) {
    const cpu_byte_total *t = cpu_step_details(fv_call_node(call));
    const byte_job job = job_of(call, t);
    cpu_for_ranges(cpu_machine_of(call), t->samples * cpu_ceil_div(t->columns, STRIP), t->rows * STRIP * LOOKUP_WORK,
                   total_strips, &job);
    return FV_OK;
}

/* The rows of a piece share their factors, and short ones, which follow one another, are taken together. */
static void multiply_piece(const void *context, const cpu_piece *piece) {
    const byte_job *job = context;
    const cpu_encoding *encodings = ((const cpu_byte_product *)job->details)->encodings;
    const int64_t width = piece->columns.extent, stride = piece->rows.strides[0];
    const int64_t together = width == stride ? cpu_min(PIECE / width, piece->rows.extent) : 1;
    float values[PIECE], factors[PIECE];
    job->isa->dequantize(job->b + piece->offsets[1], width, encodings[1], factors);
    cpu_copy_blocks(factors, 0, factors + width, width * (int64_t)sizeof(float), together - 1,
                    width * (int64_t)sizeof(float));
    for (int64_t row = 0; row < piece->rows.extent; row += together) {
        const int64_t at = piece->offsets[0] + row * stride,
                      count = cpu_min(together, piece->rows.extent - row) * width;
        job->isa->dequantize(job->a + at, count, encodings[0], values);
        job->isa->combine(CPU_TIMES, (cpu_operand){.data = values}, (cpu_operand){.data = factors}, 1, count, values,
                          0);
        job->isa->quantize(values, count, encodings[2], (uint8_t *)job->output + at);
    }
}

static fv_status run_product(const fv_call *call) {
    const cpu_byte_product *p = cpu_step_details(fv_call_node(call));
    const byte_job job = job_of(call, p);
    const cpu_nest nest = {
        3, {{p->samples, {p->rows * p->columns, p->columns}}, {p->rows, {p->columns, 0}}, {p->columns, {1, 1}}}};
    cpu_for_pieces(cpu_machine_of(call), &nest, PIECE, PRODUCT_WORK, multiply_piece, &job);
    return FV_OK;
}

CPU_KERNELS(bytes, {.op = "fused.IntegerAdd", .prepare = prepare_add, .run = run_add},
            {.op = "cpu.Lookup", .prepare = cpu_prepare_in_place, .run = run_lookup},
            {.op = "cpu.ByteJoin", .run = run_join}, {.op = "cpu.ByteTotal", .run = run_total},
            {.op = "cpu.ByteProduct", .prepare = cpu_prepare_in_place, .run = run_product});
