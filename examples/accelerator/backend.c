/* The backend "accelerator". It states its capacity and how to copy; the core does the placing, tiling and transfers.
 */
#include "device.h"

#include <fovea/edit.h>
#include <fovea/ops/spatial.h>
#include <fovea/plugin.h>
#include <math.h>

static device_address address(fv_memory memory) { return (device_address){memory.buffer, memory.offset}; }
static device_address input(const fv_call *call, int index) { return address(fv_call_input_memory(call, index)); }
static device_address output(const fv_call *call) { return address(fv_call_output_memory(call, 0)); }

/* ---- Memory ---- */

static fv_status open_device(const fv_device_request *request, fv_device_limits *limits, void **context) {
    if (request->precision != FV_FP32) return fv_fail(FV_ERROR_UNSUPPORTED, "the accelerator has only float32");
    limits->capacity = DEVICE_CAPACITY;
    *context = NULL;
    return FV_OK;
}

static fv_status allocate(void *context, uint64_t bytes, void **buffer) {
    (void)context;
    *buffer = device_allocate(bytes);
    return *buffer ? FV_OK : fv_fail(FV_ERROR_MEMORY, "the accelerator has no room for %ju bytes", (uintmax_t)bytes);
}

static void deallocate(void *context, void *buffer) {
    (void)context;
    device_free(buffer);
}

static fv_status upload(void *context, const fv_memory *target, const void *source) {
    (void)context;
    device_write(address(*target), source, target->size);
    return FV_OK;
}

static fv_status download(void *context, const fv_memory *source, void *target) {
    (void)context;
    device_read(address(*source), target, source->size);
    return FV_OK;
}

/* With this, the parts of a tile that a branch reads are cut out on the device. */
static fv_status copy(void *context, const fv_memory *target, const fv_memory *source) {
    (void)context;
    device_copy(address(*source), address(*target), source->size);
    return FV_OK;
}

/* ---- Conv. The core turns a ConvDepthWise into one ---- */

static fv_status supports_conv(const fv_node *node) {
    const fv_conv_attrs *attrs = fv_node_attrs(node);
    const fv_window window = fv_node_window(node);
    if (window.rank != 2 || attrs->layout != FV_NCHW || attrs->filter_layout != FV_OIHW)
        return fv_fail(FV_ERROR_UNSUPPORTED, "it takes only images with channels first");
    if (window.axes[0].dilation != 1 || window.axes[1].dilation != 1)
        return fv_fail(FV_ERROR_UNSUPPORTED, "it has no dilation");
    return FV_OK;
}

static device_axis axis(const fv_window_axis *from) {
    return (device_axis){from->input, from->output, from->kernel, from->stride, from->pad_begin};
}

static fv_status run_conv(const fv_call *call) {
    const fv_window window = fv_node_window(fv_call_node(call));
    device_convolve(&(device_convolution){window.batch, window.input_channels, window.output_channels, window.groups,
                                          axis(&window.axes[0]), axis(&window.axes[1]), input(call, 0), input(call, 1),
                                          input(call, 2), output(call)});
    return FV_OK;
}

/* ---- Clip and Add ---- */

static bool read_bounds(const fv_node *node, double *low, double *high) {
    *low = -INFINITY;
    *high = INFINITY;
    return (!fv_node_input(node, 1) || fv_tensor_scalar(fv_node_input(node, 1), low)) &&
           (!fv_node_input(node, 2) || fv_tensor_scalar(fv_node_input(node, 2), high));
}

static fv_status supports_clip(const fv_node *node) {
    double low = 0, high = 0;
    return read_bounds(node, &low, &high) ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "the bounds must be constants");
}

static fv_status run_clip(const fv_call *call) {
    double low = 0, high = 0;
    read_bounds(fv_call_node(call), &low, &high);
    device_clip(input(call, 0), (float)low, (float)high, output(call), fv_call_output_elements(call, 0));
    return FV_OK;
}

static fv_status supports_add(const fv_node *node) {
    const bool alike = fv_shape_equal(fv_input_shape(node, 0), fv_input_shape(node, 1));
    return alike ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "it does not broadcast");
}

static fv_status run_add(const fv_call *call) {
    device_add(input(call, 0), input(call, 1), output(call), fv_call_output_elements(call, 0));
    return FV_OK;
}

static fv_status work_in_place(fv_call *call) {
    fv_call_allow_in_place(call, 0);
    return FV_OK;
}

#define KERNEL(...) FV_KERNEL(.backend = "accelerator", .types = FV_TYPE(FV_F32), __VA_ARGS__)

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "accelerator", .open = open_device, .allocate = allocate,
                                                     .deallocate = deallocate, .upload = upload, .download = download,
                                                     .copy = copy)));
    const fv_kernel *const kernels[] = {
        KERNEL(.op = "Conv", .supports = supports_conv, .run = run_conv),
        KERNEL(.op = "Clip", .supports = supports_clip, .prepare = work_in_place, .run = run_clip),
        KERNEL(.op = "Add", .supports = supports_add, .prepare = work_in_place, .run = run_add),
    };
    for (size_t i = 0; i < FV_COUNT(kernels); i++) FV_TRY(fv_register_kernel(registrar, kernels[i]));
    return FV_OK;
}
