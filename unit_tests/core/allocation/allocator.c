#include "allocator.h"

#include <errno.h>
#include <fovea/base.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name) */
atomic_long allocations, live_allocations, failing_allocation;

/* AddressSanitizer allocates before it can check anything, and its strdup() and the like do not come this way. */
#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
enum { COUNTS_LIVE = false };

int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, size_t), void (*)(const void *));

static void note_allocation(const void *data, size_t size) {
    (void)data, (void)size;
    live_allocations++;
}

static void note_free(const void *data) { live_allocations -= data != NULL; }

__attribute__((constructor)) static void watch(void) {
    __sanitizer_install_malloc_and_free_hooks(note_allocation, note_free);
}

/* It also allocates in each new thread, whenever the system first runs that. So creating one waits for it here. */
typedef struct {
    void *(*body)(void *);
    void *argument;
    atomic_bool begun;
} launch;

int REAL(pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static void *begin(void *given) {
    launch *self = given;
    void *(*body)(void *) = self->body, *argument = self->argument;
    self->begun = true;
    return body(argument);
}

FV_API int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument) {
    launch self = {.body = body, .argument = argument};
    const int error = REAL(pthread_create)(thread, attributes, begin, &self);
    while (!error && !self.begun) sched_yield();
    return error;
}
#else
#define REAL(name) __libc_##name
#define UNCHECKED
enum { COUNTS_LIVE = true };
#endif

void *REAL(malloc)(size_t), *REAL(calloc)(size_t, size_t), *REAL(realloc)(void *, size_t);
void *REAL(memalign)(size_t, size_t), REAL(free)(void *);

UNCHECKED static bool granted(bool adds_one) {
    if (++allocations == failing_allocation) {
        errno = ENOMEM;
        return false;
    }
    live_allocations += COUNTS_LIVE && adds_one;
    return true;
}

FV_API UNCHECKED void *malloc(size_t size) { return granted(true) ? REAL(malloc)(size) : NULL; }
FV_API UNCHECKED void *calloc(size_t count, size_t size) { return granted(true) ? REAL(calloc)(count, size) : NULL; }
FV_API UNCHECKED void *realloc(void *old, size_t size) { return granted(!old) ? REAL(realloc)(old, size) : NULL; }
FV_API void *reallocarray(void *old, size_t count, size_t size) {
    return __builtin_mul_overflow(count, size, &size) ? NULL : realloc(old, size);
}

FV_API void *aligned_alloc(size_t alignment, size_t size) {
    return granted(true) ? REAL(memalign)(alignment, size) : NULL;
}

FV_API int posix_memalign(void **data, size_t alignment, size_t size) {
    *data = aligned_alloc(alignment, size);
    return *data ? 0 : ENOMEM;
}

FV_API UNCHECKED void free(void *data) {
    live_allocations -= COUNTS_LIVE && data;
    REAL(free)(data);
}
/* NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name) */
