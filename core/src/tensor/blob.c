#include "tensor/blob.h"

#include "base/hash.h"
#include "base/memory.h"
#include "tensor/indirect.h"

enum { SMALL_BYTES = 256 };

uint64_t fv_fresh_identity(void) {
    static atomic_uint_least64_t issued;
    return fv_hash_word(UINT64_MAX, atomic_fetch_add(&issued, 1));
}

void fv_blob_identify(fv_blob *blob, uint64_t origin) {
    blob->identity = blob->bytes <= SMALL_BYTES ? fv_hash_bytes(0, blob->data, blob->bytes) : origin;
}

static fv_status create(void *data, size_t bytes, void (*release)(void *), void *user, fv_blob **blob) {
    if (fv_new(*blob, 1)) {
        if (release) release(user);
        return FV_ERROR_MEMORY;
    }
    **blob = (fv_blob){.references = 1, .data = data, .bytes = bytes, .release = release, .user = user};
    return FV_OK;
}

fv_status fv_blob_wrap(void *data, size_t bytes, void (*release)(void *), void *user, fv_blob **blob) {
    static _Alignas(FV_ALIGNMENT) char nothing[1]; /* an empty tensor still has data */
    FV_TRY(create(bytes ? data : nothing, bytes, release, user, blob));
    fv_blob_identify(*blob, fv_fresh_identity());
    return FV_OK;
}

fv_status fv_blob_allocate(size_t bytes, fv_blob **blob) {
    void *data = NULL;
    if (bytes <= SMALL_BYTES) { /* axes, scalars and the like are many: their values follow the header */
        *blob = malloc(sizeof **blob + bytes);
        if (*blob) **blob = (fv_blob){.references = 1, .data = *blob + 1, .bytes = bytes};
        return *blob ? FV_OK : fv_out_of_memory();
    }
    FV_TRY(fv_allocate(bytes, &data));
    return create(data, bytes, free, data, blob);
}

fv_status fv_blob_copy(const fv_array *array, fv_blob **blob) {
    FV_TRY(fv_blob_allocate(fv_flat_bytes(array), blob));
    fv_flatten_into(array, (*blob)->data);
    (*blob)->bytes = (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
    (*blob)->identity = fv_fresh_identity();
    if (array->dtype != FV_STRING) fv_blob_identify(*blob, (*blob)->identity); /* addresses say nothing of the text */
    return FV_OK;
}

fv_blob *fv_blob_retain(fv_blob *blob) {
    if (blob) atomic_fetch_add(&blob->references, 1);
    return blob;
}

void fv_blob_release(fv_blob *blob) {
    if (!blob || atomic_fetch_sub(&blob->references, 1) > 1) return;
    if (blob->release) blob->release(blob->user);
    free(blob);
}
