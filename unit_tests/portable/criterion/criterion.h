/* As much of Criterion as the tests use, for the systems that have no build of it. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
int setenv(const char *name, const char *value, int replaces);
int unsetenv(const char *name);
#endif

/* A suite has no body. */
typedef struct test_entry {
    const char *suite, *name;
    void (*body)(void), (*init)(void), (*fini)(void);
    struct test_entry *next;
} test_entry;

void add_test_entry(test_entry *entry);
/* `format` starts with a space. */
void fail_test(const char *file, int line, const char *condition, bool ends, const char *format, ...);
_Noreturn void end_test(bool skipped);

#define TEST_ENTRY(id, ...)                                                                                            \
    __attribute__((constructor)) static void add_##id(void) {                                                          \
        static test_entry entry = {__VA_ARGS__};                                                                       \
        add_test_entry(&entry);                                                                                        \
    }
#define TestSuite(title, ...) TEST_ENTRY(title##_suite, #title, __VA_ARGS__) struct title##_suite
#define Test(group, title, ...)                                                                                        \
    static void group##_##title(void);                                                                                 \
    TEST_ENTRY(group##_##title, #group, #title, group##_##title, __VA_ARGS__)                                          \
    static void group##_##title(void)

#define cr_expect(condition, ...)                                                                                      \
    ((condition) ? (void)0 : fail_test(__FILE__, __LINE__, #condition, false, " " __VA_ARGS__))
#define cr_assert(condition, ...)                                                                                      \
    ((condition) ? (void)0                                                                                             \
                 : (fail_test(__FILE__, __LINE__, #condition, true, " " __VA_ARGS__), __builtin_unreachable()))
#define cr_log_info(...) (printf(__VA_ARGS__), puts(""))
#define cr_skip_test(...) (cr_log_info(__VA_ARGS__), end_test(true))

#define cr_assert_fail(...) cr_assert(false, __VA_ARGS__)
#define cr_assert_not(a, ...) cr_assert(!(a), __VA_ARGS__)
#define cr_assert_null(a, ...) cr_assert(!(a), __VA_ARGS__)
#define cr_assert_not_null(a, ...) cr_assert((a) != NULL, __VA_ARGS__)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...) cr_assert((a) >= (b), __VA_ARGS__)
#define cr_assert_float_eq(a, b, margin, ...) cr_assert(fabs((double)(a) - (double)(b)) <= (margin), __VA_ARGS__)
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0, __VA_ARGS__)
#define cr_assert_str_neq(a, b, ...) cr_assert(strcmp(a, b) != 0, __VA_ARGS__)
#define cr_assert_arr_eq(a, b, size, ...) cr_assert(memcmp(a, b, size) == 0, __VA_ARGS__)
#define cr_assert_arr_neq(a, b, size, ...) cr_assert(memcmp(a, b, size) != 0, __VA_ARGS__)
#define cr_expect_fail(...) cr_expect(false, __VA_ARGS__)
#define cr_expect_null(a, ...) cr_expect(!(a), __VA_ARGS__)
#define cr_expect_eq(a, b, ...) cr_expect((a) == (b), __VA_ARGS__)
#define cr_expect_str_empty(a, ...) cr_expect(!*(a), __VA_ARGS__)
