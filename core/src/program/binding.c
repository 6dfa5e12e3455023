#include "program/binding.h"

#include "base/error.h"

static fv_status allocate(fv_buffer *buffer) {
    const fv_device *device = fv_engine_first(buffer->engine);
    const fv_backend *backend = device->backend;
    const uint64_t bytes = buffer->bytes + !buffer->bytes;
    FV_REQUIRE(buffer->kind == FV_BUFFER_DEVICE || buffer->kind == FV_BUFFER_PINNED, "%d is no kind of buffer",
               (int)buffer->kind);
    FV_TRY(fv_engine_check_process(buffer->engine));
    if (buffer->kind == FV_BUFFER_DEVICE && backend->allocate)
        return FV_CALL_OUT("the device", backend->allocate(device->context, bytes, &buffer->handle));
    if (buffer->kind == FV_BUFFER_PINNED && backend->allocate_pinned)
        return FV_CALL_OUT("the device", backend->allocate_pinned(device->context, bytes, &buffer->data));
    return fv_allocate(bytes, &buffer->data);
}

fv_status fv_engine_create_buffer(fv_engine *engine, fv_buffer_kind kind, size_t bytes, fv_buffer **buffer) {
    FV_TRY(fv_new(*buffer, 1));
    **buffer = (fv_buffer){.engine = engine, .kind = kind, .bytes = bytes};
    const fv_status status = allocate(*buffer);
    if (status) {
        free(*buffer);
        *buffer = NULL;
    }
    return status;
}

void fv_buffer_destroy(fv_buffer *buffer) {
    if (!buffer || fv_engine_check_process(buffer->engine)) return;
    const fv_device *device = fv_engine_first(buffer->engine);
    fv_engine_settle(buffer->engine);
    fv_discard_recordings(buffer->engine); /* one may hold the handle, and a new buffer may get the same */
    if (buffer->handle)
        device->backend->deallocate(device->context, buffer->handle);
    else if (buffer->kind == FV_BUFFER_PINNED && device->backend->allocate_pinned)
        device->backend->deallocate_pinned(device->context, buffer->data);
    else
        free(buffer->data);
    free(buffer);
}

void *fv_buffer_data(const fv_buffer *buffer) { return buffer->data; }

typedef struct transfer {
    const fv_buffer *buffer;
    char *dense;
    int64_t size;
    bool write;
} transfer;

static fv_status transfer_run(void *user, int64_t array_offset, int64_t dense_offset, int64_t count) {
    const transfer *job = user;
    fv_device *device = fv_engine_first(job->buffer->engine);
    const fv_memory memory = {job->buffer->handle, (uint64_t)(array_offset * job->size), (uint64_t)(count * job->size)};
    char *dense = job->dense + dense_offset * job->size;
    return job->write ? fv_upload(device, &memory, dense) : fv_download(device, &memory, dense);
}

static fv_status transfer_box(const fv_binding *binding, const fv_region *box, void *dense, bool write) {
    const size_t size = fv_dtype_size(binding->dtype);
    if (fv_region_empty(box)) return FV_OK;
    if (binding->stream)
        return FV_CALL_OUT(write ? "the output's stream" : "the input's stream",
                           binding->stream(binding->user, box, dense));
    if (binding->buffer) {
        FV_TRY(fv_region_visit(&binding->shape, box, transfer_run,
                               &(transfer){binding->buffer, dense, (int64_t)size, write}));
        return fv_engine_wait(binding->buffer->engine);
    }
    if (write)
        fv_region_write(binding->data, &binding->shape, size, box, dense);
    else
        fv_region_read(binding->data, &binding->shape, size, box, dense);
    return FV_OK;
}

fv_status fv_binding_read(const fv_binding *binding, const fv_region *box, void *dense) {
    return transfer_box(binding, box, dense, false);
}

fv_status fv_binding_write(const fv_binding *binding, const fv_region *box, void *dense) {
    return transfer_box(binding, box, dense, true);
}

static fv_status transfer_start(fv_buffer *buffer, void *host, size_t bytes, bool write) {
    FV_REQUIRE(bytes <= buffer->bytes, "%zu bytes do not fit a buffer of %zu", bytes, buffer->bytes);
    FV_TRY(fv_engine_check_process(buffer->engine));
    FV_TRY(fv_engine_wait(buffer->engine));
    const fv_binding binding = {FV_U8, {1, {(int64_t)bytes}}, buffer->data, buffer->handle ? buffer : NULL, NULL, NULL};
    return transfer_box(&binding, FV_REGION({0, (int64_t)bytes}), host, write);
}

fv_status fv_buffer_write(fv_buffer *buffer, const void *source, size_t bytes) {
    return transfer_start(buffer, (void *)source, bytes, true);
}

fv_status fv_buffer_read(fv_buffer *buffer, void *target, size_t bytes) {
    return transfer_start(buffer, target, bytes, false);
}
