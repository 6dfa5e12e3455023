/* Fails each call of a backend in turn: it must say why, hold nothing afterwards, and never give a wrong result. */
#include "faults.h"
#include "gpu.h"

#include <stdlib.h>

enum { COUNT = 70000, RUNS = 3 }; /* enough for the later runs to use relays */

long held;
static fault armed;
static long calls, failing;

bool strikes(fault kind) { return kind == armed && ++calls == failing; }

static void *count_block(void *block) {
    held += block != NULL;
    return block;
}

WRAP(void *, malloc, (size_t size)) { return strikes(HOST_MEMORY) ? NULL : count_block(REAL(malloc)(size)); }

WRAP(void *, calloc, (size_t count, size_t size)) {
    return strikes(HOST_MEMORY) ? NULL : count_block(REAL(calloc)(count, size));
}

WRAP(void *, reallocarray, (void *old, size_t count, size_t size)) {
    if (strikes(HOST_MEMORY)) return NULL;
    held += !old;
    return REAL(reallocarray)(old, count, size);
}

WRAP(void, free, (void *block)) {
    held -= block != NULL;
    REAL(free)(block);
}

static fv_graph *graph;
static float x[RUNS][COUNT], y[RUNS][COUNT];

char journal[];
static gpu_driver real_driver, noting_driver;

static void note(char letter) {
    if (strlen(journal) + 1 < sizeof journal) journal[strlen(journal)] = letter;
}

static fv_status note_transfer(gpu_device *device, const gpu_transfer *transfer) {
    note((transfer->lane == GPU_COMPUTE_LANE ? "du" : "DU")[transfer->upload]);
    return real_driver.transfer(device, transfer);
}

static fv_status note_replay(void *context, void *recording) {
    note('r');
    return real_driver.replay(context, recording);
}

static fv_status open_with_journal(const fv_device_request *request, fv_device_limits *limits, void **context) {
    FV_TRY(tested_backend().open(request, limits, context));
    gpu_device *device = *context;
    noting_driver = real_driver = *device->driver;
    noting_driver.transfer = note_transfer;
    noting_driver.replay = note_replay;
    device->driver = &noting_driver;
    return FV_OK;
}

static fv_status add_backend(fv_registrar *registrar) {
    fv_backend backend = tested_backend();
    backend.name = "faulty";
    backend.open = open_with_journal;
    return gpu_register(registrar, &backend);
}

void add_faulty_backend(void) {
    static const fv_plugin plugin = {FV_REVISION, add_backend};
    assert_ok(fv_plugin_add(&plugin));
}

/* The names would break any source into which they were written. */
static void set_up(void) {
    add_faulty_backend();
    graph = fv_graph_create();
    fv_tensor *input = fv_input(graph, "\"*/\n#error x", FV_F32, FV_SHAPE(COUNT));
    fv_output(graph, "y", fv_named(graph, "-D%s\n#error y", fv_slice(graph, input, 0, COUNT - 1, INT64_MIN, -1)));
    for (int run = 0; run < RUNS; run++)
        for (int i = 0; i < COUNT; i++) x[run][i] = (float)(run * COUNT + i);
}

static void tear_down(void) { fv_graph_destroy(graph); }

TestSuite(faults, .init = set_up, .fini = tear_down);

static fv_status enqueue_runs(fv_plan *plan) {
    for (int run = 0; run < RUNS; run++) {
        FV_TRY(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(COUNT), .data = x[run])));
        FV_TRY(fv_plan_bind_output(plan, NULL, FV_DATA(.data = y[run])));
        FV_TRY(fv_plan_enqueue(plan));
    }
    return FV_OK;
}

static fv_status use(fv_plan *plan) {
    fv_buffer *pinned = NULL;
    memset(y, 0, sizeof y);
    FV_TRY(fv_buffer_create(plan, FV_BUFFER_PINNED, 64, &pinned));
    const fv_status status = enqueue_runs(plan);
    fv_buffer_destroy(pinned); /* may be the first to meet a loss, and cannot report it */
    FV_TRY(status);
    FV_TRY(fv_plan_wait(plan));
    for (int run = 0; run < RUNS; run++)
        for (int i = 0; i < COUNT; i++)
            if (y[run][i] != x[run][COUNT - 1 - i]) cr_assert_fail("call %ld: run %d is wrong at %d", failing, run, i);
    return FV_OK;
}

/* Returns whether the fault was reported. Some are absorbed, as in the cache on disk. */
static bool attempt(fv_status expected, const char *part) {
    const long before = held;
    fv_plan *plan = NULL;
    calls = 0;
    fv_status status = fv_compile(graph, FV_OPTIONS(.backend = "faulty"), &plan);
    if (!status) status = use(plan);
    cr_assert(!status || (status == expected && strstr(fv_last_error(), part)), "call %ld: %s", failing,
              fv_last_error());
    if (status && plan && armed == DEVICE_LOSS) assert_refused(use(plan), part);
    if (status && plan && armed != DEVICE_LOSS) {
        assert_ok(fv_plan_wait(plan));
        assert_ok(use(plan));
    }
    fv_plan_destroy(plan);
    cr_assert(!failing || held == before, "call %ld: %ld more are held", failing, held - before);
    return status != FV_OK;
}

static void fail_each(fault kind, fv_status expected, const char *part) {
    long reported = 0;
    armed = kind;
    cr_assert(!attempt(expected, part)); /* fills the caches */
    cr_assert(!attempt(expected, part));
    const long count = calls;
    for (failing = 1; failing <= count; failing++) reported += attempt(expected, part);
    cr_assert(reported > count / 2, "%ld of %ld were reported", reported, count);
    failing = 0;
    cr_assert(!attempt(expected, part));
    assert_matches_reference(graph, FV_OPTIONS(.backend = "cpu"), 0);
}

Test(faults, out_of_host_memory) { fail_each(HOST_MEMORY, FV_ERROR_MEMORY, "memory"); }

Test(faults, out_of_device_memory) { fail_each(DEVICE_MEMORY, FV_ERROR_MEMORY, "out of device memory"); }

Test(faults, a_lost_device) { fail_each(DEVICE_LOSS, FV_ERROR_DEVICE, "the device was lost"); }
