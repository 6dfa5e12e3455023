#include "../tuned/tuned.h"

enum { MOST_TESTS = 100 };

static struct {
    const char *name;
    void (*body)(void);
} tests[MOST_TESTS];
static int count;

void add_test(const char *name, void (*body)(void)) {
    cr_assert(count < MOST_TESTS);
    tests[count].name = name;
    tests[count++].body = body;
}

int main(void) {
    for (int i = 0; i < count; i++) {
        puts(tests[i].name);
        fflush(stdout);
        seed = 1;
        start_graph();
        tests[i].body();
        end_graph();
    }
    printf("%d tests pass on %s\n", count, REQUIRED_SET);
    return count == 0;
}
