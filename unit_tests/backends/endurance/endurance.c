/* A server runs one plan for ever, so ten thousand runs must hold no more memory and no more files than the first. */
#include "support/support.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WARM_RUNS = 200, RUNS = 10000, EDGE = 8 };
/* A driver's threads and queues come and go. The least leak, one small block a run, is five times the first. */
enum { HEAP_SLACK = 64 << 10, RESIDENT_SLACK = 1 << 20 };

typedef struct usage {
    long heap, resident, files;
} usage;

static usage measure(void) {
    const struct mallinfo2 heap = mallinfo2();
    usage now = {.heap = (long)(heap.uordblks + heap.hblkhd)};
    char text[128], *rest = NULL;
    FILE *pages = fopen("/proc/self/statm", "re");
    DIR *files = opendir("/proc/self/fd");
    cr_assert(pages && files && fgets(text, sizeof text, pages) && strtol(text, &rest, 10));
    now.resident = strtol(rest, NULL, 10) * sysconf(_SC_PAGESIZE);
    while (readdir(files)) now.files++;
    fclose(pages);
    closedir(files);
    return now;
}

static fv_status run_many(fv_plan *plan, int runs) {
    static float image[EDGE * EDGE];
    for (int run = 0; run < runs; run++) {
        image[run % FV_COUNT(image)] = (float)(run % 7 < 3); /* so that shapes which follow values keep changing */
        FV_TRY(fv_plan_bind_input(plan, "x",
                                  FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(1, 1, EDGE, EDGE), .data = image)));
        FV_TRY(fv_plan_run(plan));
    }
    return FV_OK;
}

static void assert_flat(fv_tensor *(*finish)(fv_graph *, fv_tensor *), const fv_options *options) {
    fv_graph *g = fv_graph_create();
    fv_plan *plan = NULL;
    fv_output(g, "y", finish(g, fv_relu(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, EDGE, EDGE)))));
    assert_ok(fv_graph_fill(g, 1));
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(run_many(plan, WARM_RUNS));
    const usage before = measure();
    assert_ok(run_many(plan, RUNS));
    const usage after = measure();
    cr_log_info("heap %+ld bytes, resident %+ld", after.heap - before.heap, after.resident - before.resident);
    cr_assert_leq(after.heap, before.heap + HEAP_SLACK);
    cr_assert_leq(after.resident, before.resident + RESIDENT_SLACK);
    cr_assert_eq(after.files, before.files);
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
}

static fv_tensor *convolve(fv_graph *g, fv_tensor *x) {
    return fv_conv(g, x, 2, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3)));
}

static fv_tensor *centre(fv_graph *g, fv_tensor *x) { return fv_sub(g, x, fv_global_average_pool(g, x)); }

static fv_tensor *find(fv_graph *g, fv_tensor *x) { return fv_neg(g, fv_apply(g, "NonZero", NULL, FV_INPUTS(x))); }

Test(endurance, whole) { assert_flat(convolve, FV_OPTIONS(.backend = getenv("FOVEA_TEST_BACKEND"))); }

Test(endurance, in_stages_of_tiles) {
    assert_flat(centre, FV_OPTIONS(.backend = getenv("FOVEA_TEST_BACKEND"), FV_TILE(EDGE / 2, EDGE)));
}

Test(endurance, on_shapes_that_follow_values) { assert_flat(find, NULL); }
