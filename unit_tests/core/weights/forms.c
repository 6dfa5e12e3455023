/* The forms in which weights are packed, and where they go when a device has no room. */
#include "support/support.h"

#include <fovea/platform.h>
#include <stdlib.h>

enum { MIB = 1 << 20, CHANNELS = 128, FILTER_BYTES = CHANNELS * CHANNELS * 9 * sizeof(float) };

/* With a scale after each convolution, which is folded into its weights. */
static fv_graph *convolutions(int layers) {
    uint64_t seed = 1;
    fv_graph *graph = fv_graph_create();
    fv_tensor *y = fv_input(graph, "x", FV_F32, FV_SHAPE(1, CHANNELS, 6, 6));
    for (int i = 0; i < layers; i++) {
        y = fv_conv(graph, y, CHANNELS, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER));
        y = fv_relu(graph, fv_mul(graph, y, random_constant(graph, &seed, FV_F32, FV_SHAPE(CHANNELS, 1, 1))));
    }
    fv_output(graph, "y", y);
    randomize_weights(graph, &seed);
    return graph;
}

static fv_report prepared(fv_plan *plan, int64_t height, int64_t width) {
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.shape = FV_SHAPE(1, CHANNELS, height, width), .dtype = FV_F32)));
    assert_ok(fv_plan_prepare(plan));
    return *fv_plan_report(plan);
}

Test(forms, weights_that_are_dear_expand_only_for_large_inputs_and_in_one_form) {
    fv_graph *graph = convolutions(4);
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.weight_memory = 7 * MIB, .memory = 2 * MIB, .flags = FV_NO_SPILL), &plan));
    cr_assert_lt(prepared(plan, 16, 16).expanded_weight_bytes, FILTER_BYTES / 16);
    fv_plan_destroy(plan);
    assert_ok(fv_compile(graph, FV_OPTIONS(.weight_memory = 7 * MIB, .flags = FV_NO_SPILL), &plan));
    for (int64_t height = 61; height < 70; height += 4)
        cr_assert_eq(prepared(plan, height, 50).expanded_weight_bytes / FILTER_BYTES, 4 * 3);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}

Test(forms, other_sizes_and_plans_pack_nothing) {
    fv_graph *graph = convolutions(2);
    fv_plan *plan = NULL, *other = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.threads = 1), &plan));
    const uint64_t packed = prepared(plan, 32, 32).weight_bytes;
    for (int64_t side = 17; side < 50; side += 3) cr_assert_eq(prepared(plan, side, side + 5).weight_bytes, packed);
    assert_ok(fv_compile(graph, FV_OPTIONS(.threads = 1), &other));
    cr_assert(packed > 2 * FILTER_BYTES && !prepared(other, 32, 32).weight_bytes);
    fv_plan_destroy(plan);
    fv_plan_destroy(other);
    fv_graph_destroy(graph);
}

Test(forms, computed_weights_go_to_disk_in_a_budget) {
    fv_graph *graph = convolutions(3);
    const fv_options *options =
        FV_OPTIONS(.weight_memory = 2 * FILTER_BYTES + 4096, .spill_folder = fv_temporary_folder());
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, options, &plan));
    cr_assert_lt(prepared(plan, 6, 6).resident_weight_bytes, (3 + 2) * FILTER_BYTES + FILTER_BYTES / 16);
    fv_plan_destroy(plan);
    assert_matches_reference(graph, options, 1e-5);
    fv_graph_destroy(graph);
}

/* ---- Two devices that only add, each with room for a few layers ---- */

enum { LENGTH = 1000, LAYER_BYTES = LENGTH * sizeof(float), CAPACITY = 10 * LAYER_BYTES };

static uint64_t held[2], most_held[2];

static fv_status count_devices(int *count) {
    *count = 2;
    return FV_OK;
}

static fv_status open_device(const fv_device_request *request, fv_device_limits *limits, void **context) {
    limits->capacity = CAPACITY;
    *context = &held[request->device];
    return FV_OK;
}

static fv_status allocate(void *context, uint64_t bytes, void **buffer) {
    uint64_t *header = *buffer = malloc(sizeof *header + bytes), *own = context;
    *own += *header = bytes;
    if (*own > most_held[own - held]) most_held[own - held] = *own;
    return FV_OK;
}

static void deallocate(void *context, void *buffer) {
    *(uint64_t *)context -= *(uint64_t *)buffer;
    free(buffer);
}

static float *address(fv_memory memory) { return (float *)((char *)memory.buffer + sizeof(uint64_t) + memory.offset); }

static fv_status upload(void *context, const fv_memory *target, const void *source) {
    (void)context;
    memcpy(address(*target), source, target->size);
    return FV_OK;
}

static fv_status download(void *context, const fv_memory *source, void *target) {
    (void)context;
    memcpy(target, address(*source), source->size);
    return FV_OK;
}

static fv_status add(const fv_call *call) {
    const float *a = address(fv_call_input_memory(call, 0)), *b = address(fv_call_input_memory(call, 1));
    float *sum = address(fv_call_output_memory(call, 0));
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) sum[i] = a[i] + b[i];
    return FV_OK;
}

static const char *device_name(int device) { return device ? "second" : "first"; }

static fv_status load(fv_registrar *registrar) {
    FV_TRY(
        fv_register_backend(registrar, FV_BACKEND(.name = "adder", .device_count = count_devices,
                                                  .device_name = device_name, .open = open_device, .allocate = allocate,
                                                  .deallocate = deallocate, .upload = upload, .download = download)));
    return fv_register_kernel(registrar, FV_KERNEL(.backend = "adder", .op = "Add", .run = add));
}

static fv_graph *additions(int layers) {
    static const fv_plugin plugin = {FV_REVISION, load};
    uint64_t seed = 1;
    assert_ok(fv_plugin_add(&plugin));
    fv_graph *graph = fv_graph_create();
    fv_tensor *y = fv_input(graph, "x", FV_F32, FV_SHAPE(LENGTH));
    for (int i = 0; i < layers; i++) y = fv_add(graph, y, random_constant(graph, &seed, FV_F32, FV_SHAPE(LENGTH)));
    fv_output(graph, "y", y);
    return graph;
}

Test(layers, a_model_too_large_for_one_device_is_split) {
    fv_graph *graph = additions(20);
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = "adder:0,adder:1"), &plan));
    assert_refused(fv_plan_prepare(plan), "list another after it");
    fv_plan_destroy(plan);
    for (int team = 0; team < 2; team++) {
        most_held[0] = most_held[1] = 0;
        assert_matches_reference(graph, FV_OPTIONS(.backend = team ? "adder:0+adder:1+cpu" : "adder:0,adder:1,cpu"), 0);
        for (int i = 0; i < 2; i++) cr_assert(most_held[i] > CAPACITY / 2 && most_held[i] <= CAPACITY && !held[i]);
    }
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = "adder:0,adder:1,cpu"), &plan));
    assert_ok(fv_plan_prepare(plan));
    cr_assert_eq(fv_plan_report(plan)->transfers, 2);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}

Test(layers, a_lone_device_streams_its_weights) {
    fv_graph *graph = additions(20);
    assert_matches_reference(graph, FV_OPTIONS(.backend = "adder", .weight_memory = 3 * LAYER_BYTES), 0);
    cr_assert(most_held[0] <= 6 * LAYER_BYTES && !held[0]);
    fv_graph_destroy(graph);
}
