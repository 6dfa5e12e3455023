/* Comparisons, Not and Where, as masks are made with: each operand is as large as the result, or one element. */
#include "compute/loops.h"
#include "kernels/kernels.h"

#include <string.h>

/* Loops of a fixed length over arrays that cannot overlap, which any compiler vectorises. */
enum { BLOCK = 256, MOST_OPERANDS = 3, WORK = 2 };

typedef union block {
    float reals[BLOCK];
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
EACH(negate, truths, !in[0].truths[i])

static float either(bool first, float a, float b) { return first ? a : b; }
EACH(choose, reals, either(in[0].truths[i], in[1].reals[i], in[2].reals[i]))

static void run_piece(const void *context, const cpu_piece *piece) {
    const fv_call *call = context;
    const fv_node *node = fv_call_node(call);
    block_function *const *function = fv_call_kernel(call)->data;
    const int64_t end = piece->offsets[0] + piece->columns.extent;
    block in[MOST_OPERANDS] = {0}, out;
    for (int64_t at = piece->offsets[0]; at < end; at += BLOCK) {
        const size_t count = (size_t)cpu_min(BLOCK, end - at);
        for (int port = 0; port < fv_node_input_count(node); port++) {
            const size_t size = fv_dtype_size(fv_input_dtype(node, port));
            const char *from = fv_call_input(call, port);
            if (fv_shape_count(fv_input_shape(node, port)) > 1)
                memcpy(&in[port], from + (size_t)at * size, count * size);
            else if (at == piece->offsets[0])
                cpu_copy_blocks(from, 0, &in[port], (int64_t)size, (int64_t)count, (int64_t)size);
        }
        (*function)(in, &out);
        const size_t size = fv_dtype_size(fv_output_dtype(node, 0));
        memcpy((char *)fv_call_output(call, 0) + (size_t)at * size, &out, count * size);
    }
}

static fv_status run(const fv_call *call) {
    cpu_for_pieces(cpu_machine_of(call), &(cpu_nest){1, {{fv_call_output_elements(call, 0), {1}}}}, INT64_MAX, WORK,
                   run_piece, call);
    return FV_OK;
}

static fv_status supports(const fv_node *node) {
    const int last = fv_node_input_count(node) - 1;
    REFUSE_UNLESS(!last || fv_input_dtype(node, last) == FV_F32, "its values are not float32");
    for (int port = 0; port <= last; port++) {
        const int64_t count = fv_shape_count(fv_input_shape(node, port));
        REFUSE_UNLESS(count == 1 || count == fv_shape_count(fv_output_shape(node, 0)),
                      "an operand repeats on some axes");
    }
    return FV_OK;
}

#define KERNEL(name, function)                                                                                         \
    {                                                                                                                  \
        .op = (name), .types = FLOATS | FV_TYPE(FV_BOOL), .data = &(block_function *const){function},                  \
        .supports = supports, .run = run                                                                               \
    }

CPU_KERNELS(masks, KERNEL("Equal", equal), KERNEL("Less", less), KERNEL("Greater", greater), KERNEL("Not", negate),
            KERNEL("Where", choose));
