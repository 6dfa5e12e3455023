/* Steps: the dispatches that an operator prepared, and their recording. */
#include "internal.h"
#include "ops/parts.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct kept_dispatch {
    gpu_dispatch dispatch;
    int32_t params[GPU_PARAMS_BYTES / sizeof(int32_t)];
    const fv_tensor *whole; /* as in gpu_launch */
    struct kept_dispatch *next;
} kept_dispatch;

typedef struct gpu_step {
    kept_dispatch *first, *last;
    uint64_t scratch_bytes;
    bool sizing; /* then it keeps no dispatch, and its packs have no memory */
    char label[64];
} gpu_step;

/* ---- Preparing ---- */

static const gpu_operator *operator_of(const fv_call *call) { return fv_call_kernel(call)->data; }

int32_t gpu_variant(const fv_call *call) { return operator_of(call)->variant; }

gpu_grid gpu_flat_grid(int64_t groups) { return (gpu_grid){groups, 1, 1, true}; }

/* A part is bound from the aligned offset before it. */
static fv_status bind_parts(const fv_call *call, kept_dispatch *kept) {
    gpu_dispatch *dispatch = &kept->dispatch;
    for (int slot = 0; slot < GPU_BUFFERS; slot++) {
        gpu_buffer *buffer = &dispatch->buffers[slot];
        const gpu_part part = gpu_part_in(call, buffer);
        if (!part.whole) continue;
        FV_REQUIRE(dispatch->takes_parts, "kernel '%s' was given a part of a tensor", dispatch->program.kernel);
        const int64_t lead = part.start % (int64_t)gpu_device_of(call)->alignment;
        const int32_t constants[] = {part.gap ? (int32_t)part.width : 0, (int32_t)part.gap, (int32_t)lead};
        memcpy(&dispatch->program.constants[GPU_OWN_CONSTANTS + FV_COUNT(constants) * (size_t)slot], constants,
               sizeof constants);
        buffer->memory.offset = (uint64_t)(part.start - lead);
        buffer->memory.size = (uint64_t)(lead + part.runs * (part.width + part.gap) - part.gap);
        buffer->in_part = buffer->written;
        if (buffer->written && buffer->index == 0) kept->whole = part.whole;
    }
    return FV_OK;
}

fv_status gpu_add(fv_call *call, const gpu_dispatch *dispatch) {
    const gpu_grid *grid = &dispatch->grid;
    gpu_step *step = fv_call_state(call);
    if (step->sizing || grid->x == 0 || grid->y == 0 || grid->z == 0) return FV_OK;
    FV_REQUIRE(dispatch->params_bytes <= GPU_PARAMS_BYTES, "kernel '%s' has %zu bytes of parameters, but %d fit",
               dispatch->program.kernel, dispatch->params_bytes, GPU_PARAMS_BYTES);
    kept_dispatch *kept = calloc(1, sizeof *kept);
    if (!kept) return fv_out_of_memory();
    kept->dispatch = *dispatch;
    kept->dispatch.params = memcpy(kept->params, dispatch->params, dispatch->params_bytes);
    *(step->last ? &step->last->next : &step->first) = kept;
    step->last = kept;
    return bind_parts(call, kept);
}

void gpu_allow_in_place(fv_call *call, int input) {
    if (!gpu_part_in(call, &GPU_INPUT(input)).whole && !gpu_part_in(call, &GPU_OUTPUT(0)).whole)
        fv_call_allow_in_place(call, input);
}

fv_status gpu_scratch(fv_call *call, int64_t bytes, gpu_buffer *buffer) {
    gpu_step *step = fv_call_state(call);
    const uint64_t size = (uint64_t)fv_ceil_div(fv_max(bytes, 1), GPU_ALIGNMENT) * GPU_ALIGNMENT;
    *buffer = (gpu_buffer){GPU_FROM_SCRATCH, .memory = {.offset = step->scratch_bytes, .size = size}, .written = true};
    if (__builtin_add_overflow(step->scratch_bytes, size, &step->scratch_bytes)) return fv_out_of_memory();
    return FV_OK;
}

fv_status gpu_spread_turns(fv_call *call, int64_t turns, int64_t each, int slot, int64_t bytes,
                           gpu_dispatch *dispatch) {
    dispatch->work = fv_min(turns, each) * GPU_TURN_WORK;
    dispatch->repeats = fv_max(fv_ceil_div(turns, each) - 1, 0);
    return dispatch->repeats ? gpu_scratch(call, bytes, &dispatch->buffers[slot]) : FV_OK;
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
    gpu_step *step = fv_call_create_state(call, sizeof *step);
    if (!step) return fv_out_of_memory();
    step->sizing = fv_call_is_sizing(call);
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

/* ---- Recording ---- */

static fv_memory range_of(fv_memory memory, const gpu_buffer *buffer) {
    const fv_memory *range = &buffer->memory;
    return range->size ? (fv_memory){memory.buffer, memory.offset + range->offset, range->size} : memory;
}

static fv_memory locate(const fv_call *call, const gpu_buffer *buffer) {
    const fv_node *node = fv_call_node(call);
    switch (buffer->source) {
    case GPU_FROM_INPUT:
        return fv_node_input(node, buffer->index) ? range_of(fv_call_input_memory(call, buffer->index), buffer)
                                                  : (fv_memory){0};
    case GPU_FROM_OUTPUT:
        return fv_node_output(node, buffer->index) ? range_of(fv_call_output_memory(call, buffer->index), buffer)
                                                   : (fv_memory){0};
    case GPU_FROM_SCRATCH: return range_of(fv_call_scratch_memory(call), buffer);
    case GPU_FROM_PACK: return buffer->memory;
    case GPU_FROM_FAULT: return gpu_device_of(call)->fault;
    default: return (fv_memory){0};
    }
}

static fv_status record_dispatch(const fv_call *call, const kept_dispatch *kept) {
    const gpu_dispatch *dispatch = &kept->dispatch;
    fv_memory memories[GPU_BUFFERS];
    for (int slot = 0; slot < GPU_BUFFERS; slot++) memories[slot] = locate(call, &dispatch->buffers[slot]);
    gpu_launch launch = gpu_launch_of(dispatch, memories);
    launch.whole = kept->whole;
    for (int64_t i = 0; i <= dispatch->repeats; i++) {
        if (i > 0) launch.params[0]++;
        FV_TRY(gpu_append_launch(fv_call_context(call), fv_call_recording(call), &dispatch->program, dispatch->work,
                                 &launch));
    }
    return FV_OK;
}

fv_status gpu_step_record(const fv_call *call) {
    const gpu_step *step = fv_call_state(call);
    for (const kept_dispatch *kept = step->first; kept; kept = kept->next) FV_TRY(record_dispatch(call, kept));
    return FV_OK;
}
