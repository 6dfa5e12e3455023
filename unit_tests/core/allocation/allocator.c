#include "allocator.h"

#include <errno.h>
#include <fovea/base.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp,
 * readability-inconsistent-declaration-parameter-name) */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

atomic_long allocations, live_allocations, failing_allocation;

static bool granted(bool adds_one) {
    if (++allocations == failing_allocation) {
        errno = ENOMEM;
        return false;
    }
    live_allocations += adds_one;
    return true;
}

FV_API void *malloc(size_t size) { return granted(true) ? __libc_malloc(size) : NULL; }
FV_API void *calloc(size_t count, size_t size) { return granted(true) ? __libc_calloc(count, size) : NULL; }
FV_API void *realloc(void *old, size_t size) { return granted(!old) ? __libc_realloc(old, size) : NULL; }
FV_API void *aligned_alloc(size_t alignment, size_t size) {
    return granted(true) ? __libc_memalign(alignment, size) : NULL;
}

FV_API int posix_memalign(void **data, size_t alignment, size_t size) {
    *data = aligned_alloc(alignment, size);
    return *data ? 0 : ENOMEM;
}

FV_API void free(void *data) {
    live_allocations -= data != NULL;
    __libc_free(data);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp,
 * readability-inconsistent-declaration-parameter-name) */
