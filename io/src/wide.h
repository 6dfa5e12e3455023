/* Loops over samples, compiled a second time for the wider vectors that most x86 processors have. */
#ifndef IO_WIDE_H
#define IO_WIDE_H

/* WIDE(body, (PARAMETERS), (ARGUMENTS)) defines wide_body(), which calls the quicker copy of that inline function.
 * Neither fuses products with sums, so both give the same bits. */
#ifdef __x86_64__
#define WIDE(body, parameters, arguments)                                                                              \
    __attribute__((target("avx2"), flatten)) static void body##_avx2 parameters { body arguments; }                    \
    static void wide_##body parameters { (__builtin_cpu_supports("avx2") ? body##_avx2 : body) arguments; }
#else
#define WIDE(body, parameters, arguments)                                                                              \
    static void wide_##body parameters { body arguments; }
#endif

#endif
