/* Lists the launches of some steps, for a backend to record. */
#include "internal.h"

#include "kernels/dialect.h"

#include "kernels/copy.h"

#include <stdlib.h>
#include <string.h>

enum { VECTOR_BYTES = 16 };
/* What any thread costs, and how many of them a unit runs side by side. */
enum { LEAST_WORK = 256, UNIT_THREADS = 512 };

static fv_status make_room(gpu_sequence *sequence) {
    if (sequence->count < sequence->capacity) return FV_OK;
    const size_t capacity = sequence->capacity + sequence->capacity / 2 + sequence->steps;
    gpu_launch *launches = reallocarray(sequence->launches, capacity, sizeof *launches);
    if (!launches) return fv_out_of_memory();
    sequence->launches = launches;
    sequence->capacity = capacity;
    return FV_OK;
}

gpu_launch gpu_launch_of(const gpu_dispatch *dispatch, const fv_memory memories[GPU_BUFFERS]) {
    const gpu_grid *grid = &dispatch->grid;
    gpu_launch launch = {.grid = {(uint32_t)grid->x, (uint32_t)grid->y, (uint32_t)grid->z}, .flat = grid->flat};
    memcpy(launch.params, dispatch->params, dispatch->params_bytes);
    for (unsigned slot = 0; slot < GPU_BUFFERS; slot++) {
        if (!memories[slot].buffer || memories[slot].size == 0) continue;
        launch.buffers[slot] = memories[slot];
        launch.written |= (uint32_t)dispatch->buffers[slot].written << slot;
        launch.in_part |= (uint32_t)dispatch->buffers[slot].in_part << slot;
    }
    return launch;
}

fv_status gpu_append_launch(gpu_device *device, gpu_sequence *sequence, const gpu_program *program, int64_t work,
                            const gpu_launch *launch) {
    FV_TRY(make_room(sequence));
    gpu_launch *added = &sequence->launches[sequence->count];
    *added = *launch;
    FV_TRY(gpu_find_pipeline(device, program, &added->pipeline));
    const int64_t threads = (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2] * program->threads;
    added->seconds = (float)((double)fv_max(threads, (int64_t)device->units * UNIT_THREADS) *
                             (double)(work + LEAST_WORK) / device->flops);
    for (int slot = 0; slot < GPU_BUFFERS; slot++)
        sequence->may_fault |= launch->buffers[slot].buffer == device->fault.buffer;
    sequence->count++;
    return FV_OK;
}

static fv_status list_launches(gpu_device *device, fv_call *const calls[], gpu_sequence *sequence) {
    for (size_t step = 0, next = 0; step < sequence->steps; step++) {
        FV_TRY(fv_call_record(calls[step], sequence));
        while (next < sequence->count) sequence->launches[next++].step = (uint32_t)step;
    }
    return gpu_build_pipelines(device, sequence);
}

fv_status gpu_record(void *context, fv_call *const calls[], size_t count, void **recording) {
    gpu_device *device = context;
    gpu_sequence sequence = {.steps = count};
    *recording = NULL;
    fv_status status = list_launches(device, calls, &sequence);
    if (status == FV_OK) status = device->driver->record(device, &sequence, recording);
    free(sequence.launches);
    return status;
}

/* ---- fused.Copy: any bytes, at any offsets ---- */

/* Each end is bound from the aligned offset before it. */
static fv_status launch_copy(const fv_call *call, const fv_memory ends[2]) {
    const uint64_t alignment = gpu_device_of(call)->alignment;
    const uint64_t bits = ends[0].offset | ends[1].offset | ends[0].size | VECTOR_BYTES;
    const uint64_t unit = bits & -bits;
    copy_params params = {{.count = (int)(ends[0].size / unit)}, (int)unit};
    gpu_launch launch = {
        .written = 1U << 1, .grid = {(uint32_t)fv_ceil_div(params.walk.count, GPU_THREADS), 1, 1}, .flat = true};
    for (int i = 0; i < 2; i++) {
        const uint64_t lead = ends[i].offset % alignment;
        launch.buffers[i] = (fv_memory){ends[i].buffer, ends[i].offset - lead, lead + ends[i].size};
        params.walk.starts[i] = (int)(lead / unit);
        params.walk.steps[3 * (WALK_AXES - 1) + i] = 1;
    }
    memcpy(launch.params, &params, sizeof params);
    return gpu_append_launch(fv_call_context(call), fv_call_recording(call), &(gpu_program){"copy", GPU_THREADS}, 0,
                             &launch);
}

/* Ends that overlap are copied in pieces that do not, in the order that memmove() would take. */
fv_status gpu_record_copy(const fv_call *call) {
    const fv_memory source = fv_call_input_memory(call, 0), target = fv_call_output_memory(call, 0);
    const bool shared = source.buffer == target.buffer, backwards = shared && target.offset > source.offset;
    const int64_t distance = shared ? llabs((int64_t)(target.offset - source.offset)) : INT64_MAX;
    const uint64_t step = (uint64_t)fv_min(distance, (int64_t)gpu_device_of(call)->largest_tensor / 2);
    for (uint64_t done = 0; step > 0 && done < source.size; done += step) {
        const uint64_t size = (uint64_t)fv_min((int64_t)step, (int64_t)(source.size - done));
        const uint64_t start = backwards ? source.size - done - size : done;
        FV_TRY(launch_copy(call, (fv_memory[]){{source.buffer, source.offset + start, size},
                                               {target.buffer, target.offset + start, size}}));
    }
    return FV_OK;
}
