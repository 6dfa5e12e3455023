/* The little of Criterion that the tests of the tuned kernels use, for a target that has no build of it. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

void add_test(const char *name, void (*body)(void));

#define TestSuite(...) _Static_assert(1, "main.c has the one fixture")
#define Test(suite, name)                                                                                              \
    static void name(void);                                                                                            \
    __attribute__((constructor)) static void add_##name(void) { add_test(#suite "/" #name, name); }                    \
    static void name(void)

#define cr_assert(condition, ...)                                                                                      \
    do {                                                                                                               \
        if (condition) break;                                                                                          \
        printf("%s:%d: %s: ", __FILE__, __LINE__, #condition);                                                         \
        printf(" " __VA_ARGS__);                                                                                       \
        exit(EXIT_FAILURE);                                                                                            \
    } while (0)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_fail(...) cr_assert(0, __VA_ARGS__)
