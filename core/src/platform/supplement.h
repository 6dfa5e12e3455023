/* The few functions of Linux's C libraries that the source uses freely, for the systems that lack them. The build puts
 * this file before each one that it compiles there. */
#ifndef FOVEA_PLATFORM_SUPPLEMENT_H
#define FOVEA_PLATFORM_SUPPLEMENT_H

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(_WIN32)
#include "windows/supplement.h"
#elif defined(__APPLE__)
#include <unistd.h>
#include <xlocale.h>
#define secure_getenv(name) (issetugid() ? NULL : getenv(name))
#define st_mtim st_mtimespec
#else
/* With no operating system there is one thread, and nothing to set up storage of its own. newlib spells the formats of
 * 64-bit integers only once it has seen its own types. */
#define _Thread_local
#include <sys/types.h>
#endif

#if defined(_WIN32) || defined(__APPLE__)
#define reallocarray fv_reallocarray
static inline void *reallocarray(void *data, size_t count, size_t size) {
    if (!size || count <= SIZE_MAX / size) return realloc(data, count * size);
    errno = ENOMEM;
    return NULL;
}

/* Their own take the context first. */
typedef struct fv_ordering {
    int (*compare)(const void *a, const void *b, void *context);
    void *context;
} fv_ordering;

static inline int fv_compare_by(void *ordering, const void *a, const void *b) {
    return ((const fv_ordering *)ordering)->compare(a, b, ((const fv_ordering *)ordering)->context);
}

#ifdef _WIN32
#define qsort_r(items, count, size, ...) qsort_s(items, count, size, fv_compare_by, &(fv_ordering){__VA_ARGS__})
#else
#define qsort_r(items, count, size, ...) qsort_r(items, count, size, &(fv_ordering){__VA_ARGS__}, fv_compare_by)
#endif
#endif

#endif
