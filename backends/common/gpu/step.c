/* Steps: the dispatches that an operator prepared, and their recording. */
#include "internal.h"

#include "kernels/dialect.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct gpu_built {
    gpu_program program;
    void *pipeline;
    UT_hash_handle hh;
} gpu_built;

typedef struct kept_dispatch {
    gpu_dispatch dispatch;
    int32_t params[GPU_PARAMS_BYTES / sizeof(int32_t)];
    struct kept_dispatch *next;
} kept_dispatch;

typedef struct gpu_step {
    kept_dispatch *first, *last;
    uint64_t scratch_bytes;
    char label[64];
} gpu_step;

/* ---- Preparing ---- */

static const gpu_operator *operator_of(const fv_call *call) { return fv_call_kernel(call)->data; }

const gpu_device *gpu_device_of(const fv_call *call) { return fv_call_context(call); }

int32_t gpu_variant(const fv_call *call) { return operator_of(call)->variant; }

gpu_grid gpu_flat_grid(int64_t groups) { return (gpu_grid){groups, 1, 1, true}; }

fv_status gpu_add(fv_call *call, const gpu_dispatch *dispatch) {
    const gpu_grid *grid = &dispatch->grid;
    if (grid->x == 0 || grid->y == 0 || grid->z == 0) return FV_OK;
    FV_REQUIRE(dispatch->params_bytes <= GPU_PARAMS_BYTES, "kernel '%s' has %zu bytes of parameters, but %d fit",
               dispatch->program.kernel, dispatch->params_bytes, GPU_PARAMS_BYTES);
    kept_dispatch *kept = calloc(1, sizeof *kept);
    if (!kept) return fv_out_of_memory();
    kept->dispatch = *dispatch;
    memcpy(kept->params, dispatch->params, dispatch->params_bytes);

    gpu_step *step = fv_call_state(call);
    *(step->last ? &step->last->next : &step->first) = kept;
    step->last = kept;
    return FV_OK;
}

fv_status gpu_scratch(fv_call *call, int64_t bytes, gpu_buffer *buffer) {
    gpu_step *step = fv_call_state(call);
    const uint64_t size = (uint64_t)fv_ceil_div(fv_max(bytes, 1), GPU_ALIGNMENT) * GPU_ALIGNMENT;
    *buffer = (gpu_buffer){GPU_FROM_SCRATCH, .memory = {.offset = step->scratch_bytes, .size = size}, .written = true};
    if (__builtin_add_overflow(step->scratch_bytes, size, &step->scratch_bytes)) return fv_out_of_memory();
    return FV_OK;
}

typedef struct table_content {
    const void *data;
    size_t bytes;
} table_content;

static void fill_table(const fv_call *call, void *user, void *packed) {
    (void)call;
    const table_content *content = user;
    memcpy(packed, content->data, content->bytes);
}

fv_status gpu_table(fv_call *call, const void *data, size_t bytes, gpu_buffer *buffer) {
    char key[64];
    (void)snprintf(key, sizeof key, "table %zu %" PRIx64, bytes, gpu_hash(0, data, bytes));
    table_content content = {data, bytes};
    *buffer = (gpu_buffer){.source = GPU_FROM_PACK};
    return fv_call_pack(call, FV_PACK(.key = key, .bytes = bytes, .fill = fill_table, .user = &content),
                        &buffer->memory);
}

void gpu_label(fv_call *call, const char *format, ...) {
    gpu_step *step = fv_call_state(call);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(step->label, sizeof step->label, format, arguments);
    va_end(arguments);
    fv_call_set_label(call, step->label);
}

static bool has_work(const fv_node *node) {
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (fv_output_shape(node, i) && fv_shape_count(fv_output_shape(node, i)) > 0) return true;
    return false;
}

fv_status gpu_step_prepare(fv_call *call) {
    const gpu_operator *entry = operator_of(call);
    if (!entry->prepare) return fv_fail(FV_ERROR_UNSUPPORTED, "it has no form that the device runs");
    const gpu_step *step = fv_call_create_state(call, sizeof *step);
    if (!step) return fv_out_of_memory();
    if (has_work(fv_call_node(call))) FV_TRY(entry->prepare(call));
    if (step->scratch_bytes) fv_call_reserve_scratch(call, step->scratch_bytes);
    return FV_OK;
}

void gpu_step_release(void *context, void *state) {
    (void)context;
    gpu_step *step = state;
    while (step && step->first) {
        kept_dispatch *kept = step->first;
        step->first = kept->next;
        free(kept);
    }
}

/* ---- Pipelines ---- */

static fv_status find_pipeline(gpu_device *device, const gpu_program *program, void **pipeline) {
    gpu_built *built = NULL;
    HASH_FIND(hh, device->built, program, sizeof *program, built);
    if (built) {
        *pipeline = built->pipeline;
        return FV_OK;
    }
    FV_TRY(device->driver->build(device, program, pipeline));
    built = malloc(sizeof *built);
    if (built) {
        *built = (gpu_built){.program = *program, .pipeline = *pipeline};
        HASH_ADD(hh, device->built, program, sizeof *program, built);
        if (built->hh.tbl) return FV_OK;
    }
    free(built);
    device->driver->destroy_pipeline(device, *pipeline);
    return fv_out_of_memory();
}

void gpu_release(gpu_device *device) {
    gpu_release_relays(device);
    gpu_built *built = device->built;
    HASH_CLEAR(hh, device->built);
    while (built) {
        gpu_built *next = built->hh.next;
        device->driver->destroy_pipeline(device, built->pipeline);
        free(built);
        built = next;
    }
}

/* ---- Recording ---- */

static fv_memory locate(const fv_call *call, const gpu_buffer *buffer) {
    switch (buffer->source) {
    case GPU_FROM_INPUT:
        return fv_node_input(fv_call_node(call), buffer->index) ? fv_call_input_memory(call, buffer->index)
                                                                : (fv_memory){0};
    case GPU_FROM_OUTPUT:
        return fv_node_output(fv_call_node(call), buffer->index) ? fv_call_output_memory(call, buffer->index)
                                                                 : (fv_memory){0};
    case GPU_FROM_SCRATCH: {
        const fv_memory scratch = fv_call_scratch_memory(call);
        return (fv_memory){scratch.buffer, scratch.offset + buffer->memory.offset, buffer->memory.size};
    }
    case GPU_FROM_PACK: return buffer->memory;
    case GPU_FROM_FAULT: return gpu_device_of(call)->fault;
    default: return (fv_memory){0};
    }
}

static fv_status record_dispatch(const fv_call *call, kept_dispatch kept) {
    gpu_device *device = fv_call_context(call);
    gpu_grid *grid = &kept.dispatch.grid;
    if (grid->flat) {
        grid->y = fv_ceil_div(grid->x, device->most_groups);
        grid->x = fv_ceil_div(grid->x, grid->y);
    }
    if (fv_max(grid->x, fv_max(grid->y, grid->z)) > device->most_groups)
        return fv_fail(FV_ERROR_UNSUPPORTED, "kernel '%s' needs more than the device's %u workgroups on an axis",
                       kept.dispatch.program.kernel, device->most_groups);

    gpu_launch launch = {.grid = {(uint32_t)grid->x, (uint32_t)grid->y, (uint32_t)grid->z}, .params = kept.params};
    for (unsigned slot = 0; slot < GPU_BUFFERS; slot++) {
        const fv_memory memory = locate(call, &kept.dispatch.buffers[slot]);
        if (!memory.buffer || memory.size == 0) continue;
        launch.buffers[slot] = memory;
        launch.written |= (uint32_t)kept.dispatch.buffers[slot].written << slot;
    }
    FV_TRY(find_pipeline(device, &kept.dispatch.program, &launch.pipeline));
    for (int64_t i = 0; i <= kept.dispatch.repeats; i++) {
        if (i > 0) kept.params[0]++;
        FV_TRY(device->driver->launch(device, fv_call_recording(call), &launch));
    }
    return FV_OK;
}

fv_status gpu_step_record(const fv_call *call) {
    const gpu_step *step = fv_call_state(call);
    for (const kept_dispatch *kept = step->first; kept; kept = kept->next) FV_TRY(record_dispatch(call, *kept));
    return FV_OK;
}

fv_status gpu_fault(int32_t code) {
    return fv_fail(FV_ERROR_INVALID, "%s",
                   code == FAULT_INDEX ? "Gather: an index is out of range"
                                       : "an entry of sequence_lens is negative or longer than the sequence");
}
