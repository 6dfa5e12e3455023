/* For systems without mmap(). */
#include "platform/pages.h"
#include "platform/system.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

void *fv_pages_allocate(size_t bytes) { return fv_system_allocate(bytes); }
void fv_prefer_huge_pages(const void *data, size_t bytes) { (void)data, (void)bytes; }

void fv_pages_free(void *data, size_t bytes) { free(data); }

fv_status fv_pages_write(int descriptor, const char *path, const void *data, size_t bytes, uint64_t offset) {
    return fv_write_at(descriptor, path, data, bytes, offset);
}

fv_guard *fv_guard_create(const void *data, size_t bytes) { return NULL; }
bool fv_guard_tripped(const fv_guard *guard) { return false; }
void fv_guard_destroy(fv_guard *guard) {}
