#include "../shape/elements.h"

#include <fovea/ops/spatial.h>

/* Lines run along the last padded axis, and are made of blocks that hold all later axes. */
typedef struct padding {
    fv_pad_axis axes[FV_MAX_RANK];
    int64_t line_axis, length, block;
    size_t size;
    const void *value;
} padding;

static void pad_blocks(const padding *job, const char *source, char *target, int64_t begin, int64_t end) {
    const size_t bytes = (size_t)job->block * job->size;
    for (int64_t i = begin; i < end; i++) {
        const int64_t index = fv_pad_source(&job->axes[job->line_axis], i);
        if (index < 0) {
            reference_fill(target + i * bytes, job->block, job->size, job->value);
        } else {
            copy_element(target + i * bytes, source + index * bytes, bytes);
        }
    }
}

static void pad_line(const padding *job, const char *source, char *target) {
    const fv_pad_axis *axis = &job->axes[job->line_axis];
    const size_t bytes = (size_t)job->block * job->size;
    const int64_t begin = fv_min(fv_max(axis->before, 0), job->length);
    const int64_t end = fv_max(job->length - fv_max(axis->after, 0), begin);
    pad_blocks(job, source, target, 0, begin);
    if (end > begin) memcpy(target + begin * bytes, source + (begin - axis->before) * bytes, (end - begin) * bytes);
    pad_blocks(job, source, target, end, job->length);
}

/* The line of the input that a line of the output pads, or -1. */
static int64_t source_line(const padding *job, const int64_t position[]) {
    int64_t line = 0;
    for (int64_t i = 0; i < job->line_axis; i++) {
        const int64_t index = fv_pad_source(&job->axes[i], position[i]);
        if (index < 0) return -1;
        line = line * job->axes[i].input + index;
    }
    return line;
}

static fv_status pad(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_output_shape(node, 0);
    const char *input = fv_call_input(call, 0);
    char *output = fv_call_output(call, 0);
    padding job = {.size = element_size(call), .value = fv_node_input(node, 2) ? fv_call_input(call, 2) : NULL};
    if (!shape->rank) {
        copy_element(output, input, job.size);
        return FV_OK;
    }
    fv_node_pads(node, job.axes);
    for (int64_t i = 0; i < shape->rank; i++)
        if (job.axes[i].before || job.axes[i].after) job.line_axis = i;
    job.length = shape->dims[job.line_axis];
    job.block = stride_of(shape, job.line_axis);
    int64_t position[FV_MAX_RANK] = {0};
    do {
        const int64_t line = job.axes[job.line_axis].input ? source_line(&job, position) : -1;
        if (line < 0) {
            reference_fill(output, job.length * job.block, job.size, job.value);
        } else {
            pad_line(&job, input + line * job.axes[job.line_axis].input * job.block * job.size, output);
        }
        output += job.length * job.block * job.size;
    } while (next_position(position, shape->dims, job.line_axis));
    return FV_OK;
}

KERNELS(pad, {.op = "Pad", .run = pad});
