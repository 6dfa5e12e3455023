/* Loops over samples, compiled again for the wider vectors that most x86 processors have. */
#ifndef IO_WIDE_H
#define IO_WIDE_H

#include <stddef.h>
#include <stdint.h>

/* A tensor's rows are met a plane at a time, which is more than a processor foresees. This asks for the memory that
 * follows a line, which need not exist. */
static inline void prefetch_after(const void *start, size_t bytes) {
    enum { CACHE_LINE = 64 };
    for (uintptr_t at = (uintptr_t)start + bytes; at < (uintptr_t)start + 2 * bytes; at += CACHE_LINE)
        __builtin_prefetch((const void *)at); /* NOLINT(performance-no-int-to-ptr) */
}

/* WIDE(body, (PARAMETERS), (ARGUMENTS)) defines wide_body(), which calls the quickest copy of that inline function.
 * None fuses products with sums, so all give the same bits. */
#ifdef __x86_64__
#define WIDE(body, parameters, arguments)                                                                              \
    __attribute__((target("avx2,bmi2"), flatten)) static void body##_avx2 parameters { body arguments; }               \
    __attribute__((target("avx512vbmi,avx512bw,avx512vl,bmi2"), flatten)) static void body##_avx512 parameters {       \
        body arguments;                                                                                                \
    }                                                                                                                  \
    static void wide_##body parameters {                                                                               \
        (__builtin_cpu_supports("avx512vbmi")                               ? body##_avx512                            \
         : __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") ? body##_avx2                              \
                                                                            : body) arguments;                         \
    }
#else
#define WIDE(body, parameters, arguments)                                                                              \
    static void wide_##body parameters { body arguments; }
#endif

#endif
