#include "tensor/mapping.h"

#include "base/memory.h"
#include "platform/pages.h"
#include "platform/scratch.h"

/* Reading one page may bring in its neighbours, as far as this. */
enum { NEIGHBOURHOOD = 2 << 20 };

static fv_status map(int descriptor, const char *path, fv_mapping **mapping) {
    const fv_facts facts = fv_descriptor_facts(descriptor);
    const void *data = NULL;
    if (facts.bytes > SIZE_MAX) return fv_fail(FV_ERROR_MEMORY, "'%s' is larger than the address space", path);
    FV_TRY(fv_map_file(descriptor, path, (size_t)facts.bytes, &data));
    fv_prefer_huge_pages(data, (size_t)facts.bytes);
    *mapping = malloc(sizeof **mapping + strlen(path) + 1);
    if (!*mapping) {
        fv_unmap_file(data, (size_t)facts.bytes);
        return fv_out_of_memory();
    }
    **mapping = (fv_mapping){1, data, (size_t)facts.bytes, .descriptor = -1, .facts = facts};
    memcpy((*mapping)->path, path, strlen(path) + 1);
    return FV_OK;
}

fv_status fv_mapping_open(int descriptor, const char *path, fv_mapping **mapping) {
    *mapping = NULL;
    FV_TRY(map(descriptor, path, mapping));
    (*mapping)->guard = fv_guard_create((*mapping)->data, (*mapping)->bytes);
    if ((*mapping)->guard) {
        (*mapping)->descriptor = descriptor;
        return FV_OK;
    }
    fv_mapping_release(*mapping);
    *mapping = NULL;
    return FV_OK;
}

fv_status fv_mapping_stow(const char *folder, const void *data, size_t bytes, fv_mapping **mapping) {
    static const char name[] = "a temporary file";
    fv_scratch_file file = {0};
    FV_TRY(fv_scratch_reserve(&file, folder, bytes));
    fv_status status = fv_write_at(file.descriptor, name, data, bytes, 0);
    if (!status) status = map(file.descriptor, name, mapping);
    fv_scratch_close(&file);
    return status;
}

fv_mapping *fv_mapping_retain(fv_mapping *mapping) {
    atomic_fetch_add(&mapping->references, 1);
    return mapping;
}

void fv_mapping_release(fv_mapping *mapping) {
    if (!mapping || atomic_fetch_sub(&mapping->references, 1) > 1) return;
    if (mapping->guard) fv_guard_destroy(mapping->guard);
    fv_unmap_file(mapping->data, mapping->bytes);
    if (mapping->descriptor >= 0) fv_close_descriptor(mapping->descriptor);
    free(mapping);
}

fv_status fv_mapping_check(const fv_mapping *mapping) {
    if (mapping->descriptor < 0) return FV_OK;
    const fv_facts now = fv_descriptor_facts(mapping->descriptor);
    if (now.bytes != mapping->facts.bytes || now.modified != mapping->facts.modified)
        return fv_fail(FV_ERROR_IO, "'%s' has been overwritten since its weights were loaded: load the model again",
                       mapping->path);
    if (fv_guard_tripped(mapping->guard))
        return fv_fail(FV_ERROR_IO, "the weights in '%s' can no longer be read: load the model again", mapping->path);
    return FV_OK;
}

fv_status fv_mapping_read(const fv_mapping *mapping, const void *part, size_t bytes, void *target) {
    if (mapping->descriptor < 0) {
        memcpy(target, part, bytes);
        fv_mapping_drop(mapping, part, bytes);
        return FV_OK;
    }
    const uint64_t offset = (uint64_t)((const char *)part - mapping->data);
    const fv_status status = fv_read_at(mapping->descriptor, mapping->path, target, bytes, offset);
    FV_TRY(fv_mapping_check(mapping));
    return status;
}

void fv_mapping_drop(const fv_mapping *mapping, const void *part, size_t bytes) {
    const size_t offset = (size_t)((const char *)part - mapping->data), rest = mapping->bytes - offset - bytes;
    const size_t before = offset < NEIGHBOURHOOD ? offset : NEIGHBOURHOOD;
    fv_drop_pages(mapping->data + offset - before, before + bytes + (rest < NEIGHBOURHOOD ? rest : NEIGHBOURHOOD));
}
