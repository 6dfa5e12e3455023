/* Runs each test in a process of its own, as Criterion does. With "SUITE/NAME" it is that process.
 * It skips those that TESTS_LEFT_OUT names. */
#include "criterion/criterion.h"

#include <stdarg.h>

enum { SKIPPED = 77 };

static test_entry *entries;
static const test_entry *running;
static bool failed;

void add_test_entry(test_entry *entry) {
    entry->next = entries;
    entries = entry;
}

static const test_entry *suite_of(const test_entry *test) {
    static const test_entry plain;
    for (const test_entry *entry = entries; entry; entry = entry->next)
        if (!entry->body && !strcmp(entry->suite, test->suite)) return entry;
    return &plain;
}

void end_test(bool skipped) {
    const test_entry *test = running;
    running = NULL; /* a fixture may fail too */
    if (test && test->fini) test->fini();
    if (test && suite_of(test)->fini) suite_of(test)->fini();
    exit(failed ? EXIT_FAILURE : skipped ? SKIPPED : EXIT_SUCCESS);
}

void fail_test(const char *file, int line, const char *condition, bool ends, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: %s:", file, line, condition);
    vprintf(format, arguments);
    puts("");
    va_end(arguments);
    failed = true;
    if (ends) end_test(false);
}

static void run(const test_entry *test) {
    running = test;
    if (suite_of(test)->init) suite_of(test)->init();
    if (test->init) test->init();
    test->body();
    end_test(false);
}

#ifdef _WIN32
#include <process.h>

static int run_apart(const test_entry *test, const char *program, const char *name) {
    (void)test;
    return (int)_spawnl(_P_WAIT, program, "test", name, NULL);
}
#else
#include <sys/wait.h>
#include <unistd.h>

static int run_apart(const test_entry *test, const char *program, const char *name) {
    (void)program, (void)name;
    int status = 0;
    const pid_t child = fork();
    if (!child) run(test);
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
#endif

static bool is_left_out(const char *name) {
    const char *names = getenv("TESTS_LEFT_OUT");
    return names && strstr(names, name);
}

int main(int argc, char **argv) {
    int passes = 0, failures = 0, skips = 0;
    for (const test_entry *test = entries; test; test = test->next) {
        char name[256];
        if (!test->body) continue;
        snprintf(name, sizeof name, "%s/%s", test->suite, test->name);
        if (argc > 1 && !strcmp(name, argv[1])) run(test);
        if (argc > 1) continue;
        fflush(stdout);
        const int status = is_left_out(name) ? SKIPPED : run_apart(test, argv[0], name);
        if (status) printf("%s: %s\n", name, status == SKIPPED ? "skipped" : "FAILED");
        ++*(status == SKIPPED ? &skips : status ? &failures : &passes);
    }
    printf("%d passed, %d failed, %d skipped\n", passes, failures, skips);
    return failures || !passes;
}
