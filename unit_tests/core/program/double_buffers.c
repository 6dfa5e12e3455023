/* Double-buffered sweeps, on a device that takes every liberty which `upload_early` and `download_late` allow. */
#include "support/support.h"

#include <math.h>
#include <stdlib.h>

typedef struct command {
    enum { COPY, LATE_COPY, ADD, DILATE } kind;
    float *y;
    const float *x, *other;
    int64_t count, others; /* floats of the result, and of the second operand */
    fv_window_axis down, across;
} command;

static struct {
    command queue[1 << 12];
    uint64_t queued, done, landed;
    uint64_t seed;
    int64_t copies;
    int64_t early, early_numbers, late; /* transfers, and those of them that are one number */
} device;

enum { WIDTH = 1024, ROW_BYTES = WIDTH * sizeof(float) };

static fv_status enqueue(command next) {
    cr_assert(device.queued - device.landed < FV_COUNT(device.queue));
    device.queue[device.queued++ % FV_COUNT(device.queue)] = next;
    return FV_OK;
}

static float largest_tap(const command *c, int64_t row, int64_t column) {
    float largest = -INFINITY;
    for (int64_t tap = 0; tap < 4; tap++) {
        const int64_t y = row - c->down.pad_begin + tap / 2 * c->down.dilation;
        const int64_t x = column - c->across.pad_begin + tap % 2 * c->across.dilation;
        if (y >= 0 && y < c->down.input && x >= 0 && x < c->across.input)
            largest = fmaxf(largest, c->x[y * c->across.input + x]);
    }
    return largest;
}

static void execute(const command *c) {
    if (c->kind <= LATE_COPY) memmove(c->y, c->x, (size_t)c->count * sizeof(float));
    for (int64_t i = 0; c->kind == ADD && i < c->count; i++) c->y[i] = c->x[i] + c->other[i % c->others];
    for (int64_t i = 0; c->kind == DILATE && i < c->count; i++)
        c->y[i] = largest_tap(c, i / c->across.output, i % c->across.output);
}

static void run_up_to(uint64_t *next, uint64_t end, bool late) {
    for (; *next < end; ++*next) {
        const command *c = &device.queue[*next % FV_COUNT(device.queue)];
        if ((c->kind == LATE_COPY) == late) execute(c);
    }
}

static fv_status mark(void *context, uint64_t *ticket) {
    (void)context;
    *ticket = device.queued;
    return FV_OK;
}

/* Kernels lag as far as they may, or else overtake every late download. */
static fv_status finish(void *context, uint64_t ticket) {
    (void)context;
    run_up_to(&device.done, random_below(&device.seed, 2) ? ticket : device.queued, false);
    run_up_to(&device.landed, ticket, true);
    return FV_OK;
}

/* Slow enough for the bus to be the only thing left to hide. */
static fv_status open_device(const fv_device_request *request, fv_device_limits *limits, void **context) {
    (void)request, (void)context;
    limits->flops = 1e12;
    limits->bandwidth = 5e9;
    limits->latency = 1e-9;
    return FV_OK;
}

static fv_status allocate(void *context, uint64_t bytes, void **buffer) {
    (void)context;
    return (*buffer = malloc(bytes)) ? FV_OK : fv_out_of_memory();
}

static void deallocate(void *context, void *buffer) {
    (void)context;
    free(buffer);
}

static float *address(fv_memory memory) { return (float *)((char *)memory.buffer + memory.offset); }
static int64_t floats(fv_memory memory) { return (int64_t)(memory.size / sizeof(float)); }

static fv_status upload(void *context, const fv_memory *target, const void *source) {
    (void)context;
    return enqueue((command){COPY, address(*target), source, .count = floats(*target)});
}

static fv_status download(void *context, const fv_memory *source, void *target) {
    (void)context;
    return enqueue((command){COPY, target, address(*source), .count = floats(*source)});
}

static fv_status copy(void *context, const fv_memory *target, const fv_memory *source) {
    device.copies++;
    return download(context, source, address(*target));
}

static fv_status upload_early(void *context, const fv_memory *target, const void *source) {
    (void)context;
    device.early++;
    device.early_numbers += target->size == sizeof(float);
    memcpy(address(*target), source, target->size);
    return FV_OK;
}

static fv_status download_late(void *context, const fv_memory *source, void *target) {
    (void)context;
    device.late++;
    return enqueue((command){LATE_COPY, target, address(*source), .count = floats(*source)});
}

static command command_for(const fv_call *call) {
    const fv_memory y = fv_call_output_memory(call, 0);
    return (command){.y = address(y), .x = address(fv_call_input_memory(call, 0)), .count = floats(y)};
}

/* Of a tensor and another, or one number. */
static fv_status add(const fv_call *call) {
    command c = command_for(call);
    c.kind = ADD;
    c.other = address(fv_call_input_memory(call, 1));
    c.others = floats(fv_call_input_memory(call, 1));
    return enqueue(c);
}

/* A MaxPool of two by two taps, on one channel. */
static fv_status dilate(const fv_call *call) {
    const fv_window window = fv_node_window(fv_call_node(call));
    command c = command_for(call);
    c.kind = DILATE;
    c.down = window.axes[0];
    c.across = window.axes[1];
    return enqueue(c);
}

static fv_status load(fv_registrar *registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "racing", .open = open_device, .allocate = allocate,
                                                     .deallocate = deallocate, .upload = upload, .download = download,
                                                     .copy = copy, .mark = mark, .wait = finish,
                                                     .upload_early = upload_early, .download_late = download_late)));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "racing", .op = "Add", .run = add)));
    return fv_register_kernel(registrar, FV_KERNEL(.backend = "racing", .op = "MaxPool", .run = dilate));
}

static void set_up(void) {
    static const fv_plugin plugin = {FV_REVISION, load};
    assert_ok(fv_plugin_add(&plugin));
}

TestSuite(double_buffers, .init = set_up);

/* Its halos make rows worth carrying. */
static fv_tensor *dilated(fv_graph *g, fv_tensor *x) {
    return fv_max_pool(g, x,
                       FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .dilations = FV_INTS(4, WIDTH / 2),
                                .pads = FV_INTS(2, WIDTH / 4, 2, WIDTH / 4)));
}

Test(double_buffers, give_the_untiled_result_however_transfers_and_kernels_race) {
    int doubled = 0;
    for (uint64_t round = 1; round <= 12; round++) {
        uint64_t seed = device.seed = round;
        fv_graph *g = fv_graph_create();
        fv_tensor *made[8] = {fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 200 + random_below(&seed, 100), WIDTH))};
        fv_tensor *offset = fv_input(g, "offset", FV_F32, FV_SHAPE(1));
        for (int i = 1; i < 8; i++)
            made[i] = i % 2 ? dilated(g, made[i - 1])
                            : fv_add(g, made[i - 1], random_below(&seed, 2) ? offset : made[random_below(&seed, i)]);
        fv_output(g, "y", made[7]);
        if (round % 2) fv_output(g, "midway", made[1 + random_below(&seed, 6)]);
        const uint64_t budget = (uint64_t)(90 + random_below(&seed, 120)) * ROW_BYTES;
        device.late = device.copies = 0;
        assert_matches_reference(g, FV_OPTIONS(.backend = "racing", .device_memory = budget), 0);
        doubled += device.late > 2 && device.copies;
        fv_graph_destroy(g);
    }
    cr_assert_gt(doubled, 3);
}

Test(double_buffers, take_what_every_band_reads_just_once_each) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = dilated(g, dilated(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 800, WIDTH))));
    fv_output(g, "y", dilated(g, fv_add(g, x, fv_input(g, "offset", FV_F32, FV_SHAPE(1)))));
    assert_matches_reference(g, FV_OPTIONS(.backend = "racing", .device_memory = 256 * ROW_BYTES), 0);
    cr_assert(device.early > 10 && device.early_numbers == 2, "%d, %d", (int)device.early, (int)device.early_numbers);
    fv_graph_destroy(g);
}
