#include "onnx/message.h"

#include "base/memory.h"
#include "formats/io.h"
#include <stdlib.h>

enum {
    LARGE = 4096, /* worth aligning */
    RELEASE_INTERVAL = 2 << 20,
    /* Real files unpack to a few times their size. A crafted one can make protobuf-c merge fields for ever. */
    GROWTH_LIMIT = 64,
    GROWTH_ALLOWANCE = 16 << 20,
};

typedef struct unpacking {
    const ProtobufCBinaryData *bytes;
    bool mapped, out_of_memory;
    uint64_t allocated, released_at;
} unpacking;

/* protobuf-c copies the weights out of the mapped file. Dropping the file's pages as it goes keeps one copy resident.
 */
static void *allocate(void *user, size_t size) {
    unpacking *job = user;
    if (job->mapped && job->allocated - job->released_at >= RELEASE_INTERVAL) {
        fv_drop_pages(job->bytes->data, job->bytes->len);
        job->released_at = job->allocated;
    }
    job->allocated += size;
    if (job->allocated > (uint64_t)job->bytes->len * GROWTH_LIMIT + GROWTH_ALLOWANCE) return NULL;
    void *memory = NULL;
    if (size < LARGE || fv_allocate(size, &memory) != FV_OK) memory = malloc(size);
    if (!memory) job->out_of_memory = true;
    return memory;
}

static void deallocate(void *user, void *memory) {
    (void)user;
    free(memory);
}

static fv_status unpack(unpacking *job, const ProtobufCMessageDescriptor *type, void **message) {
    ProtobufCAllocator allocator = {allocate, deallocate, job};
    *message = protobuf_c_message_unpack(type, &allocator, job->bytes->len, job->bytes->data);
    if (job->out_of_memory) return fv_out_of_memory();
    FV_REQUIRE(*message, "the file is damaged");
    return FV_OK;
}

fv_status fv_onnx_unpack(const ProtobufCBinaryData *bytes, const ProtobufCMessageDescriptor *type, void **message) {
    return unpack(&(unpacking){.bytes = bytes}, type, message);
}

static fv_status unpack_file(const ProtobufCBinaryData *file, const char *path, const ProtobufCMessageDescriptor *type,
                             const char *what, void **message) {
    const fv_status status = unpack(&(unpacking){.bytes = file, .mapped = true}, type, message);
    if (status != FV_ERROR_INVALID) return status;
    const char *kind = fv_recognize_file(file->data, file->len);
    if (kind) return fv_fail(status, "'%s' is not %s: it is %s", path, what, kind);
    return fv_fail(status, "'%s' is truncated, damaged or not %s", path, what);
}

static fv_status map_file(int descriptor, uint64_t size, const char *path, ProtobufCBinaryData *file) {
    FV_REQUIRE(size > 0, "'%s' is empty", path);
    FV_REQUIRE(size <= FV_ONNX_MESSAGE_LIMIT, "'%s' is larger than the 2 GiB that an ONNX file can be", path);
    const void *data = NULL;
    FV_TRY(fv_map_file(descriptor, path, (size_t)size, &data));
    *file = (ProtobufCBinaryData){(size_t)size, (uint8_t *)data};
    return FV_OK;
}

fv_status fv_onnx_read(const char *path, const ProtobufCMessageDescriptor *type, const char *what, void **message) {
    int descriptor = -1;
    uint64_t size = 0;
    FV_TRY(fv_open_regular(path, &descriptor, &size));
    ProtobufCBinaryData file;
    fv_status status = map_file(descriptor, size, path, &file);
    fv_close_descriptor(descriptor);
    FV_TRY(status);
    status = unpack_file(&file, path, type, what, message);
    fv_unmap_file(file.data, file.len);
    return status;
}

void fv_onnx_free(void *message) {
    protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){.free = deallocate});
}

/* protobuf-c appends a few bytes at a time, so they are gathered; weights go straight to the file. */
typedef struct writer {
    ProtobufCBuffer base;
    int descriptor;
    const char *path;
    fv_status status;
    uint64_t written;
    size_t gathered;
    uint8_t buffer[16384];
} writer;

static void emit(writer *out, const uint8_t *data, size_t size) {
    if (out->status == FV_OK) out->status = fv_write_at(out->descriptor, out->path, data, size, out->written);
    out->written += size;
}

static void append(ProtobufCBuffer *base, size_t size, const uint8_t *data) {
    writer *out = (writer *)base;
    if (size > sizeof out->buffer - out->gathered) {
        emit(out, out->buffer, out->gathered);
        out->gathered = 0;
    }
    if (size > sizeof out->buffer) {
        emit(out, data, size);
    } else if (size > 0) {
        memcpy(out->buffer + out->gathered, data, size);
        out->gathered += size;
    }
}

fv_status fv_onnx_write(const ProtobufCMessage *message, fv_draft *draft, const char *path) {
    const size_t size = protobuf_c_message_get_packed_size(message);
    FV_REQUIRE(size <= FV_ONNX_MESSAGE_LIMIT, "cannot write '%s': an ONNX file holds 2 GiB at most", path);
    writer out = {.base = {append}, .descriptor = fv_draft_descriptor(draft), .path = path};
    protobuf_c_message_pack_to_buffer(message, &out.base);
    emit(&out, out.buffer, out.gathered);
    /* Before version 1.4, protobuf-c buffers nested messages, and drops them in silence if it cannot. */
    return out.status == FV_OK && out.written != size ? fv_out_of_memory() : out.status;
}
