/* Placement, transfers and limits, on a backend with memory of its own and a queue that runs only when waited for. */
#include "support/support.h"

#include <stdlib.h>

typedef struct command {
    void *target;
    const void *source;
    size_t bytes;
    bool negate;
} command;

static struct {
    command queue[1 << 12];
    uint64_t queued, done, held, most_held;
    fv_device_limits limits;
} device;

static fv_status enqueue(command next) {
    cr_assert(device.queued - device.done < FV_COUNT(device.queue));
    device.queue[device.queued++ % FV_COUNT(device.queue)] = next;
    return FV_OK;
}

static fv_status mark(void *context, uint64_t *ticket) {
    (void)context;
    *ticket = device.queued;
    return FV_OK;
}

static fv_status finish(void *context, uint64_t ticket) {
    (void)context;
    for (; device.done < ticket; device.done++) {
        const command *c = &device.queue[device.done % FV_COUNT(device.queue)];
        memmove(c->target, c->source, c->bytes);
        for (size_t i = 0; c->negate && i < c->bytes / sizeof(float); i++) ((float *)c->target)[i] *= -1;
    }
    return FV_OK;
}

static fv_status open_device(const fv_device_request *request, fv_device_limits *limits, void **context) {
    (void)request, (void)context;
    *limits = device.limits;
    return FV_OK;
}

static fv_status allocate(void *context, uint64_t bytes, void **buffer) {
    (void)context;
    cr_assert(!device.limits.largest_buffer || bytes <= device.limits.largest_buffer);
    uint64_t *header = *buffer = malloc(sizeof *header + bytes);
    if (!header) return fv_out_of_memory();
    device.held += *header = bytes;
    if (device.held > device.most_held) device.most_held = device.held;
    return FV_OK;
}

static void deallocate(void *context, void *buffer) {
    (void)context;
    cr_assert_eq(device.done, device.queued);
    device.held -= *(uint64_t *)buffer;
    free(buffer);
}

static void *address(fv_memory memory) {
    if (memory.offset + memory.size > *(uint64_t *)memory.buffer) cr_assert_fail("past the end of a buffer");
    return (char *)memory.buffer + sizeof(uint64_t) + memory.offset;
}

static fv_status upload(void *context, const fv_memory *target, const void *source) {
    (void)context;
    return enqueue((command){address(*target), source, target->size, false});
}

static fv_status download(void *context, const fv_memory *source, void *target) {
    (void)context;
    return enqueue((command){target, address(*source), source->size, false});
}

static fv_status negate(const fv_call *call) {
    const fv_memory y = fv_call_output_memory(call, 0);
    return enqueue((command){address(y), address(fv_call_input_memory(call, 0)), y.size, true});
}

static fv_status refuse_scalars(const fv_node *node) {
    return fv_input_shape(node, 0)->rank ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "it needs an axis");
}

static fv_status load(fv_registrar *registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "lazy", .open = open_device, .allocate = allocate,
                                                     .deallocate = deallocate, .upload = upload, .download = download,
                                                     .mark = mark, .wait = finish)));
    return fv_register_kernel(registrar, FV_KERNEL(.backend = "lazy", .op = "Neg", .types = FV_TYPE(FV_F32),
                                                   .supports = refuse_scalars, .run = negate));
}

static fv_graph *g;

static void set_up(void) {
    static const fv_plugin plugin = {FV_REVISION, load};
    assert_ok(fv_plugin_add(&plugin));
    g = fv_graph_create();
}

static void tear_down(void) { fv_graph_destroy(g); }

TestSuite(devices, .init = set_up, .fini = tear_down);

/* Neg, Neg, a pool and an Add on the host, Neg. */
static void build_mixed(void) {
    fv_tensor *x = fv_neg(g, fv_neg(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, 40, 50))));
    fv_tensor *pooled = fv_max_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(1, 1, 1, 1)));
    fv_output(g, "y", fv_neg(g, fv_add(g, pooled, x)));
}

static void build_chain(void) {
    fv_output(g, "y", fv_neg(g, fv_neg(g, fv_neg(g, fv_input(g, "x", FV_F32, FV_SHAPE(64, 100))))));
}

Test(devices, a_refusal_names_all_that_a_backend_lacks) {
    fv_plan *plan = NULL;
    fv_tensor *x = fv_exp(g, fv_log(g, fv_neg(g, fv_exp(g, fv_input(g, "x", FV_F32, FV_SHAPE(4))))));
    fv_output(g, "y", fv_sqrt(g, x));
    assert_refused(fv_compile(g, FV_OPTIONS(.backend = "lazy"), &plan), "Sqrt '");
    cr_assert_str_eq(strstr(fv_last_error(), "; also"), "; also without a kernel: Exp, Log");
}

Test(devices, fallback_is_never_silent) {
    fv_plan *plan = NULL;
    build_mixed();
    assert_refused(fv_compile(g, FV_OPTIONS(.backend = "lazy"), &plan), "backend 'lazy' has no kernel for it");
    assert_refused(fv_compile(g, FV_OPTIONS(.backend = "lazzy"), &plan), "unknown backend 'lazzy'");
    assert_refused(fv_compile(g, FV_OPTIONS(.backend = "lazy:1,cpu"), &plan), "there is no device 1");
    assert_refused(fv_compile(g, FV_OPTIONS(.backend = "lazy:x"), &plan), "'x' is not the number of a device");
}

Test(devices, a_refusal_carries_the_kernels_reason) {
    fv_plan *plan = NULL;
    fv_output(g, "y", fv_named(g, "flip", fv_neg(g, fv_input(g, "x", FV_F32, FV_SCALAR))));
    assert_refused(fv_compile(g, FV_OPTIONS(.backend = "lazy"), &plan), "Neg 'flip'");
    cr_assert(strstr(fv_last_error(), "it needs an axis"));
}

Test(devices, transfers_happen_only_between_backends) {
    fv_plan *plan = NULL;
    build_mixed();
    assert_matches_reference(g, FV_OPTIONS(.backend = "lazy,cpu"), 0);
    assert_matches_reference(g, FV_OPTIONS(.backend = "lazy,cpu", FV_TILE(7, 9)), 0);
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = "lazy,reference"), &plan));
    assert_ok(fv_plan_prepare(plan));
    cr_assert_eq(fv_plan_report(plan)->transfers, 2);
    const char *const wanted[] = {"lazy", "lazy", "reference", "reference", "lazy"};
    for (int i = 0; i < 5; i++) cr_assert_str_eq(fv_plan_step(plan, i)->backend, wanted[i]);
    cr_assert_null(fv_plan_step(plan, 5));
    fv_plan_destroy(plan);
}

Test(devices, a_node_runs_where_it_is_told) {
    build_chain();
    assert_ok(fv_node_set_backend(fv_tensor_node(fv_graph_output(g, 0)), "lazy"));
    assert_matches_reference(g, FV_OPTIONS(.backend = "cpu"), 0);
    cr_assert_eq(device.done, 2 * 3); /* an upload, the node and a download, in each of the two plans */
}

Test(devices, tiles_overlap_without_sharing_buffers) {
    build_chain();
    assert_matches_reference(g, FV_OPTIONS(.backend = "lazy", FV_TILE(5, 33)), 0);
}

Test(devices, a_small_capacity_is_met_by_tiling) {
    build_chain();
    device.limits.capacity = 10000;
    assert_matches_reference(g, FV_OPTIONS(.backend = "lazy"), 0);
    cr_assert(device.most_held > 0 && device.most_held <= 10000 && !device.held);
}

Test(devices, a_device_budget_leaves_the_host_alone) {
    fv_plan *plan = NULL;
    build_mixed();
    assert_matches_reference(g, FV_OPTIONS(.backend = "lazy,cpu", .device_memory = 4000), 0);
    cr_assert(device.most_held > 0 && device.most_held <= 4000);
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = "cpu", .device_memory = 4000), &plan));
    assert_ok(fv_plan_prepare(plan));
    cr_assert(fv_plan_report(plan)->tiles == 1 && fv_plan_report(plan)->peak_bytes > 4000);
    fv_plan_destroy(plan);
}

Test(devices, a_backends_overhead_counts_against_the_budget) {
    enum { BUDGET = 40000, OVERHEAD = 20000 };
    fv_plan *plan = NULL;
    build_chain();
    device.limits.overhead = OVERHEAD;
    const fv_options *options = FV_OPTIONS(.backend = "lazy", .memory = BUDGET);
    assert_matches_reference(g, options, 0);
    cr_assert(device.most_held > 0 && device.most_held <= BUDGET - OVERHEAD);
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(fv_plan_prepare(plan));
    cr_assert_geq(fv_plan_report(plan)->peak_bytes, device.most_held + OVERHEAD);
    fv_plan_destroy(plan);
}

Test(devices, the_arena_is_split_at_the_largest_buffer) {
    build_chain();
    device.limits.largest_buffer = 30000;
    assert_matches_reference(g, FV_OPTIONS(.backend = "lazy"), 0);
    cr_assert_eq(device.done, 5); /* still untiled */
    device.limits.largest_buffer = 3000;
    assert_matches_reference(g, FV_OPTIONS(.backend = "lazy"), 0);
}

Test(devices, resident_data_is_not_copied) {
    fv_plan *plan = NULL;
    fv_buffer *x = NULL, *y = NULL;
    float values[2] = {1, -2};
    fv_output(g, "y", fv_neg(g, fv_input(g, "x", FV_F32, FV_SHAPE(2))));
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = "lazy"), &plan));
    assert_ok(fv_buffer_create(plan, FV_BUFFER_DEVICE, sizeof values, &x));
    assert_ok(fv_buffer_create(plan, FV_BUFFER_DEVICE, sizeof values, &y));
    assert_ok(fv_buffer_write(x, values, sizeof values));
    assert_refused(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(3), .buffer = x)),
                   "do not fit");
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(2), .buffer = x)));
    assert_ok(fv_plan_bind_output(plan, NULL, FV_DATA(.buffer = y)));
    for (int i = 0; i < 4; i++) assert_ok(fv_plan_enqueue(plan));
    cr_assert(device.done == 1 && device.queued == 5);
    assert_ok(fv_buffer_read(y, values, sizeof values));
    cr_assert(values[0] == -1 && values[1] == 2);
    fv_buffer_destroy(x);
    fv_buffer_destroy(y);
    fv_plan_destroy(plan);
}
