#include "tensor/blob.h"

#include "base/hash.h"
#include "base/memory.h"
#include "platform/lock.h"
#include "platform/pages.h"
#include "tensor/indirect.h"

enum { LEAST_PAGED = 256 << 10 };

uint64_t fv_fresh_identity(void) {
    static atomic_uint_least64_t issued;
    return fv_hash_word(UINT64_MAX, atomic_fetch_add(&issued, 1));
}

void fv_blob_identify(fv_blob *blob, uint64_t origin) {
    blob->identity = blob->bytes <= FV_SMALL_BYTES ? fv_hash_bytes(0, blob->data, blob->bytes) : origin;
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
    if (bytes <= FV_SMALL_BYTES) { /* axes, scalars and the like are many: their values follow the header */
        *blob = malloc(sizeof **blob + bytes);
        if (*blob) **blob = (fv_blob){.references = 1, .data = *blob + 1, .bytes = bytes};
        return *blob ? FV_OK : fv_out_of_memory();
    }
    FV_TRY(fv_allocate(bytes, &data));
    return create(data, bytes, free, data, blob);
}

static void free_pages(void *blob) { fv_pages_free(((fv_blob *)blob)->data, ((fv_blob *)blob)->bytes); }

fv_status fv_blob_allocate_pages(size_t bytes, fv_blob **blob) {
    void *data = NULL;
    if (bytes < LEAST_PAGED) return fv_allocate(bytes, &data) ? FV_ERROR_MEMORY : create(data, bytes, free, data, blob);
    FV_TRY(create(NULL, bytes, NULL, NULL, blob));
    (*blob)->release = free_pages;
    (*blob)->user = *blob;
    (*blob)->data = fv_pages_allocate(bytes);
    if ((*blob)->data) return FV_OK;
    free(*blob);
    *blob = NULL;
    return fv_fail(FV_ERROR_MEMORY, "out of memory for %zu bytes", bytes);
}

fv_status fv_blob_copy(const fv_array *array, fv_blob **blob) {
    FV_TRY(fv_blob_allocate(fv_flat_bytes(array), blob));
    fv_flatten_into(array, (*blob)->data);
    (*blob)->bytes = (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
    (*blob)->identity = fv_fresh_identity();
    if (array->dtype != FV_STRING) fv_blob_identify(*blob, (*blob)->identity); /* addresses say nothing of the text */
    return FV_OK;
}

/* ---- Those that all plans can find. The table holds no reference. ---- */

typedef struct entry {
    uint64_t identity;
    fv_blob *blob;
    UT_hash_handle hh;
} entry;

static entry *published;
static fv_lock lock = FV_UNLOCKED;

static void take_lock(void) { fv_lock_take(&lock); }
static void release_lock(void) { fv_lock_release(&lock); }
__attribute__((constructor)) static void watch_forks(void) { fv_around_forks(take_lock, release_lock); }

/* A blob whose last reference is gone is on its way out of the table. */
static fv_blob *revive(const entry *found) {
    size_t references = found ? found->blob->references : 0;
    while (references && !atomic_compare_exchange_weak(&found->blob->references, &references, references + 1)) continue;
    return references ? found->blob : NULL;
}

fv_blob *fv_blob_find(uint64_t identity) {
    entry *found = NULL;
    take_lock();
    HASH_FIND(hh, published, &identity, sizeof identity, found);
    fv_blob *blob = revive(found);
    release_lock();
    return blob;
}

static fv_status add_entry(fv_blob *blob) {
    entry *added = NULL;
    FV_TRY(fv_new(added, 1));
    *added = (entry){.identity = blob->identity, .blob = blob};
    HASH_ADD(hh, published, identity, sizeof added->identity, added);
    blob->published = added->hh.tbl;
    if (blob->published) return FV_OK;
    free(added);
    return fv_out_of_memory();
}

fv_status fv_blob_publish(fv_blob **blob) {
    entry *found = NULL;
    take_lock();
    HASH_FIND(hh, published, &(*blob)->identity, sizeof found->identity, found);
    fv_blob *earlier = revive(found);
    const fv_status status = found ? FV_OK : add_entry(*blob);
    release_lock();
    if (earlier) {
        fv_blob_release(*blob);
        *blob = earlier;
    }
    return status;
}

static void withdraw(const fv_blob *blob) {
    entry *found = NULL;
    take_lock();
    HASH_FIND(hh, published, &blob->identity, sizeof blob->identity, found);
    if (found) HASH_DEL(published, found);
    release_lock();
    free(found);
}

/* ---- References ---- */

fv_blob *fv_blob_retain(fv_blob *blob) {
    if (blob) atomic_fetch_add(&blob->references, 1);
    return blob;
}

void fv_blob_release(fv_blob *blob) {
    if (!blob || atomic_fetch_sub(&blob->references, 1) > 1) return;
    if (blob->published) withdraw(blob);
    if (blob->release) blob->release(blob->user);
    fv_mapping_release(blob->file);
    free(blob->copy);
    free(blob);
}

/* ---- In files ---- */

fv_status fv_blob_map(fv_mapping *file, uint64_t offset, size_t bytes, size_t element, fv_blob **blob) {
    FV_TRY(create((char *)file->data + offset, bytes, NULL, NULL, blob));
    (*blob)->identity = fv_fresh_identity();
    (*blob)->misaligned = offset % element;
    (*blob)->file = fv_mapping_retain(file);
    return FV_OK;
}

fv_status fv_blob_stow(const char *folder, fv_blob **blob) {
    fv_mapping *file = NULL;
    fv_blob *stowed = NULL;
    FV_TRY(fv_mapping_stow(folder, (*blob)->data, (*blob)->bytes, &file));
    const fv_status status = fv_blob_map(file, 0, (*blob)->bytes, 1, &stowed);
    fv_mapping_release(file);
    FV_TRY(status);
    stowed->identity = (*blob)->identity;
    stowed->computed = (*blob)->computed;
    fv_blob_release(*blob);
    *blob = stowed;
    return FV_OK;
}

void *fv_blob_bytes(const fv_blob *blob) {
    if (blob->file) atomic_fetch_add_explicit(&blob->file->uses, 1, memory_order_relaxed);
    return blob->data;
}

/* It cannot fail. Without memory the reader gets the bytes where they lie, and a file that changed fails its check. */
void *fv_blob_data(const fv_blob *blob) {
    void *bytes = fv_blob_bytes(blob), *copy = blob->copy, *none = NULL;
    if (!blob->misaligned || copy) return copy ? copy : bytes;
    if (fv_allocate(blob->bytes, &copy) || fv_blob_read(blob, copy) ||
        !atomic_compare_exchange_strong(&((fv_blob *)blob)->copy, &none, copy))
        free(copy);
    return blob->copy ? blob->copy : bytes;
}

fv_status fv_blob_check(const fv_blob *blob) { return blob && blob->file ? fv_mapping_check(blob->file) : FV_OK; }

fv_status fv_blob_read(const fv_blob *blob, void *target) {
    if (blob->file) return fv_mapping_read(blob->file, blob->data, blob->bytes, target);
    if (blob->bytes) memcpy(target, blob->data, blob->bytes);
    return FV_OK;
}

fv_status fv_blob_load(const fv_blob *blob, fv_blob **copy) {
    FV_TRY(fv_blob_allocate(blob->bytes, copy));
    const fv_status status = fv_blob_read(blob, (*copy)->data);
    if (!status) fv_blob_identify(*copy, fv_fresh_identity());
    if (status) {
        fv_blob_release(*copy);
        *copy = NULL;
    }
    return status;
}

fv_status fv_blob_put_down(const fv_blob *blob) {
    if (blob && blob->file) fv_mapping_drop(blob->file, blob->data, blob->bytes);
    return fv_blob_check(blob);
}
