/* Hands steps and transfers to their devices, and waits for them. For one that records, steps gather until something
 * else must follow them. Each such batch is recorded once and then found again by its steps and their memory, be it a
 * whole network or one tick of a sweep. */
#include "base/error.h"
#include "program/engine.h"

#include <stdio.h>

enum { MOST_RECORDINGS = 4096 };

typedef struct fv_recording {
    uint64_t key;
    void *handle;
    UT_hash_handle hh;
} fv_recording;

static bool profiling(const fv_step *step) { return step->engine->options.flags & FV_PROFILE; }
static size_t port_count(const fv_step *step) { return step->call.node->inputs.count + step->call.node->outputs.count; }

void fv_discard_device_recordings(fv_device *device) {
    for (const fv_recording *recording = device->recorder.recordings; recording; recording = recording->hh.next)
        device->backend->discard(device->context, recording->handle);
    HASH_FREE_ALL(device->recorder.recordings, free);
}

void fv_discard_recordings(fv_engine *engine) {
    VECTOR_EACH (device, &engine->devices) fv_discard_device_recordings(*device);
}

void fv_recorder_free(fv_recorder *recorder) {
    free(recorder->steps.items);
    free(recorder->memories.items);
    free(recorder->milliseconds.items);
}

static fv_status run_now(fv_step *step) {
    const double start = profiling(step) ? fv_now_ms() : 0;
    step->device->busy = true;
    FV_TRY(fv_node_blame(step->call.node, fv_call_run(&step->call)));
    if (!profiling(step)) return FV_OK;
    FV_TRY(fv_device_wait(step->device));
    step->milliseconds += fv_now_ms() - start;
    step->timed++;
    return FV_OK;
}

fv_status fv_submit(fv_step *step) {
    fv_recorder *recorder = &step->device->recorder;
    if (!step->device->backend->record) return run_now(step);
    const size_t ports = port_count(step);
    FV_TRY(vector_reserve(&recorder->memories, recorder->memories.count + ports + 1));
    FV_TRY(vector_push(&recorder->steps, step));
    recorder->key = fv_hash_word(recorder->key, (uintptr_t)step);
    for (size_t i = 0; i <= ports; i++) {
        const fv_memory memory = i < ports ? step->call.inputs[i] : step->call.scratch;
        recorder->memories.items[recorder->memories.count++] = memory;
        recorder->key =
            fv_hash_word(fv_hash_word(recorder->key + memory.size, (uintptr_t)memory.buffer), memory.offset);
    }
    return FV_OK;
}

/* A step may come several times in a batch, so the backend sees copies of the calls, each with its memory. */
static fv_status record(fv_device *device, size_t count, void **handle) {
    const fv_recorder *recorder = &device->recorder;
    fv_memory *memory = recorder->memories.items;
    fv_call *calls = NULL, **list = NULL;
    fv_status status = fv_new(calls, count);
    if (!status) status = fv_new(list, count);
    for (size_t i = 0; !status && i < count; i++) {
        const fv_step *step = recorder->steps.items[i];
        list[i] = &calls[i];
        calls[i] = step->call;
        calls[i].inputs = memory;
        calls[i].outputs = memory + step->call.node->inputs.count;
        memory += port_count(step);
        calls[i].scratch = *memory++;
    }
    if (!status) status = FV_CALL_OUT("recording", device->backend->record(device->context, list, count, handle));
    free(calls);
    free(list);
    return status;
}

static fv_status add_recording(fv_device *device, uint64_t key, size_t count, fv_recording **recording) {
    if (HASH_COUNT(device->recorder.recordings) == MOST_RECORDINGS) {
        FV_TRY(fv_device_wait(device));
        fv_discard_device_recordings(device);
    }
    FV_TRY(fv_new(*recording, 1));
    (*recording)->key = key;
    fv_status status = record(device, count, &(*recording)->handle);
    if (!status) HASH_ADD(hh, device->recorder.recordings, key, sizeof key, *recording);
    if (!status && !(*recording)->hh.tbl) {
        device->backend->discard(device->context, (*recording)->handle);
        status = fv_out_of_memory();
    }
    if (status) free(*recording);
    return status;
}

static fv_status collect_timings(fv_device *device, void *handle, size_t count) {
    fv_recorder *recorder = &device->recorder;
    FV_TRY(fv_device_wait(device));
    FV_TRY(vector_reserve(&recorder->milliseconds, count));
    FV_TRY(FV_CALL_OUT("the device", device->backend->timings(device->context, handle, recorder->milliseconds.items)));
    for (size_t i = 0; i < count; i++) {
        recorder->steps.items[i]->milliseconds += recorder->milliseconds.items[i];
        recorder->steps.items[i]->timed++;
    }
    return FV_OK;
}

fv_status fv_device_flush(fv_device *device) {
    fv_recorder *recorder = &device->recorder;
    const size_t count = recorder->steps.count;
    const uint64_t key = recorder->key;
    fv_recording *recording = NULL;
    if (!count) return FV_OK;
    recorder->steps.count = recorder->memories.count = recorder->key = 0;
    HASH_FIND(hh, recorder->recordings, &key, sizeof key, recording);
    if (!recording) FV_TRY(add_recording(device, key, count, &recording));
    device->busy = true;
    FV_TRY(FV_CALL_OUT("the device", device->backend->replay(device->context, recording->handle)));
    const bool timed = profiling(recorder->steps.items[0]) && device->backend->timings;
    return timed ? collect_timings(device, recording->handle, count) : FV_OK;
}

fv_status fv_upload(fv_device *device, const fv_memory *target, const void *source) {
    FV_TRY(fv_device_flush(device));
    device->busy = true;
    return FV_CALL_OUT("the device", device->backend->upload(device->context, target, source));
}

fv_status fv_download(fv_device *device, const fv_memory *source, void *target) {
    FV_TRY(fv_device_flush(device));
    device->busy = true;
    return FV_CALL_OUT("the device", device->backend->download(device->context, source, target));
}

fv_status fv_upload_early(fv_device *device, const fv_memory *target, const void *source) {
    device->busy = true;
    return FV_CALL_OUT("the device", device->backend->upload_early(device->context, target, source));
}

fv_status fv_download_late(fv_device *device, const fv_memory *source, void *target) {
    FV_TRY(fv_device_flush(device));
    device->busy = true;
    return FV_CALL_OUT("the device", device->backend->download_late(device->context, source, target));
}

/* ---- Waiting ---- */

fv_status fv_device_mark(fv_device *device, uint64_t *ticket) {
    FV_TRY(fv_device_flush(device));
    return FV_CALL_OUT("the device", device->backend->mark(device->context, ticket));
}

fv_status fv_device_wait_for(fv_device *device, uint64_t ticket) {
    return FV_CALL_OUT("the device", device->backend->wait(device->context, ticket));
}

fv_status fv_device_wait(fv_device *device) {
    uint64_t ticket = 0;
    const fv_status flushed = fv_device_flush(device);
    const bool pending = device->busy && device->backend->mark;
    device->busy = false;
    if (pending) FV_TRY(fv_device_mark(device, &ticket));
    if (pending) FV_TRY(fv_device_wait_for(device, ticket));
    return flushed;
}

fv_status fv_engine_wait(fv_engine *engine) {
    fv_status status = FV_OK;
    VECTOR_EACH (device, &engine->devices) {
        const fv_status waited = fv_device_wait(*device);
        if (!status) status = waited;
    }
    if (engine->unreported) status = fv_fail(engine->unreported, "%s", engine->unreported_message.text);
    engine->unreported = FV_OK;
    return status;
}

void fv_engine_settle(fv_engine *engine) {
    engine->unreported = fv_engine_wait(engine);
    if (engine->unreported)
        (void)snprintf(engine->unreported_message.text, sizeof engine->unreported_message.text, "%s", fv_last_error());
}
