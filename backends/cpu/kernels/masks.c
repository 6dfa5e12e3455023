/* Comparisons, logic and Where, as masks are made with. */
#include "compute/loops.h"
#include "kernels/kernels.h"

#include <string.h>

/* Loops of a fixed length over arrays that cannot overlap, which any compiler vectorises. */
enum { BLOCK = 256, MOST_OPERANDS = 3, WORK = 2 };

typedef union block {
    float reals[BLOCK];
    uint16_t halves[BLOCK];
    uint8_t truths[BLOCK];
} block;

typedef void block_function(const block in[restrict], block *restrict out);

#define EACH(name, member, formula)                                                                                    \
    static void name(const block in[restrict], block *restrict out) {                                                  \
        for (int i = 0; i < BLOCK; i++) out->member[i] = (formula);                                                    \
    }

EACH(equal, truths, in[0].reals[i] == in[1].reals[i])
EACH(less, truths, in[0].reals[i] < in[1].reals[i])
EACH(greater, truths, in[0].reals[i] > in[1].reals[i])
EACH(is_nan, truths, in[0].reals[i] != in[0].reals[i])
EACH(negate, truths, !in[0].truths[i])
EACH(both, truths, (in[0].truths[i] != 0) & (in[1].truths[i] != 0))
EACH(any, truths, (in[0].truths[i] | in[1].truths[i]) != 0)

static float either(bool first, float a, float b) { return first ? a : b; }
EACH(choose, reals, either(in[0].truths[i], in[1].reals[i], in[2].reals[i]))

static uint16_t either_half(bool first, uint16_t a, uint16_t b) { return first ? a : b; }
EACH(choose_halves, halves, either_half(in[0].truths[i], in[1].halves[i], in[2].halves[i]))

/* An operand as the loops over the result see it. */
typedef struct operand {
    cpu_nest nest;
    const char *data;
    int64_t size;
} operand;

typedef struct job {
    block_function *function;
    operand inputs[MOST_OPERANDS];
    char *output;
    size_t size;
} job;

static operand operand_of(const fv_call *call, int port) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_output_shape(node, 0);
    operand x = {.data = fv_call_input(call, port), .size = (int64_t)fv_dtype_size(fv_input_dtype(node, port))};
    int64_t strides[FV_MAX_RANK];
    fv_broadcast_strides(fv_input_shape(node, port), shape, strides);
    for (int64_t axis = 0; axis < shape->rank; axis++)
        cpu_nest_add(&x.nest, (cpu_loop){shape->dims[axis], {strides[axis]}});
    if (!x.nest.count) x.nest = (cpu_nest){1, {{1, {0}}}};
    return x;
}

/* The operand's values for `count` results from `at` on. Along the innermost loop it is dense, or repeats one. */
static void gather(const operand *x, int64_t at, int64_t count, block *into) {
    const cpu_loop *inner = &x->nest.loops[x->nest.count - 1];
    for (int64_t done = 0, run = 0, offsets[CPU_OPERANDS]; done < count; done += run) {
        cpu_nest_offsets(&x->nest, at + done, offsets);
        const char *from = x->data + offsets[0] * x->size;
        char *to = (char *)into + done * x->size;
        run = cpu_min(count - done, inner->extent - (at + done) % inner->extent);
        if (inner->strides[0])
            memcpy(to, from, (size_t)(run * x->size));
        else
            cpu_copy_blocks(from, 0, to, x->size, run, x->size);
    }
}

static bool is_scalar(const operand *x) { return x->nest.count == 1 && !x->nest.loops->strides[0]; }

static void run_piece(const void *context, const cpu_piece *piece) {
    const job *work = context;
    const int64_t end = piece->offsets[0] + piece->columns.extent;
    block in[MOST_OPERANDS] = {0}, out;
    for (int64_t at = piece->offsets[0]; at < end; at += BLOCK) {
        const int64_t count = cpu_min(BLOCK, end - at);
        for (int port = 0; port < MOST_OPERANDS && work->inputs[port].data; port++)
            if (at == piece->offsets[0] || !is_scalar(&work->inputs[port]))
                gather(&work->inputs[port], at, count, &in[port]);
        work->function(in, &out);
        memcpy(work->output + (size_t)at * work->size, &out, (size_t)count * work->size);
    }
}

static fv_status run(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    job work = {*(block_function *const *)fv_call_kernel(call)->data, .output = fv_call_output(call, 0),
                .size = fv_dtype_size(fv_output_dtype(node, 0))};
    for (int port = 0; port < fv_node_input_count(node); port++) work.inputs[port] = operand_of(call, port);
    cpu_for_pieces(cpu_machine_of(call), &(cpu_nest){1, {{fv_call_output_elements(call, 0), {1}}}}, INT64_MAX, WORK,
                   run_piece, &work);
    return FV_OK;
}

static fv_status supports_reals(const fv_node *node) {
    REFUSE_UNLESS(fv_input_dtype(node, fv_node_input_count(node) - 1) == FV_F32, "its values are not float32");
    return FV_OK;
}

static fv_status supports_halves(const fv_node *node) {
    REFUSE_UNLESS(fv_dtype_size(fv_output_dtype(node, 0)) == sizeof(uint16_t), "its values do not have 16 bits");
    return FV_OK;
}

#define KERNEL(name, function, check)                                                                                  \
    {                                                                                                                  \
        .op = (name), .types = FLOATS | FV_TYPE(FV_BOOL), .data = &(block_function *const){function},                  \
        .supports = (check), .run = run                                                                                \
    }

/* clang-format off */
CPU_KERNELS(masks,
    KERNEL("Equal", equal, supports_reals),
    KERNEL("Less", less, supports_reals),
    KERNEL("Greater", greater, supports_reals),
    KERNEL("IsNaN", is_nan, supports_reals),
    KERNEL("Not", negate, NULL),
    KERNEL("And", both, NULL),
    KERNEL("Or", any, NULL),
    KERNEL("Where", choose, supports_reals),
    KERNEL("Where", choose_halves, supports_halves));
/* clang-format on */
