/* To the core, an export is a backend whose kernels are scheduled and traced, but never run. */
#include "ops/built_in.h"

#include <fovea/extension.h>
#include <string.h>

#define EXTENSION "export kernel"

fv_status copy_sized(void *target, size_t size, const void *source) {
    const size_t given = *(const size_t *)source;
    FV_REQUIRE(given >= sizeof given, "a struct has no struct_size: make it with its macro");
    if (given > size) return fv_fail(FV_ERROR_UNSUPPORTED, "a struct is from a newer release of Fovea");
    memcpy(target, source, given);
    return FV_OK;
}

static fv_status prepare(fv_call *call) {
    const fv_export_kernel *kernel = fv_call_kernel(call)->data;
    if (kernel->scratch) fv_call_reserve_scratch(call, kernel->scratch(fv_call_node(call)));
    for (int input = 0; input < 64; input++)
        if (kernel->in_place >> input & 1) fv_call_allow_in_place(call, input);
    return FV_OK;
}

static fv_status run(const fv_call *call) {
    (void)call;
    return fv_fail(FV_ERROR_UNSUPPORTED, "the backend '" EXPORT_BACKEND "' only writes C, and runs nothing");
}

/* The registrar keeps the copy, as an extension. */
fv_status fv_register_export_kernel(fv_registrar *registrar, const fv_export_kernel *kernel) {
    fv_export_kernel copy = {0};
    int last = 0;
    FV_TRY(copy_sized(&copy, sizeof copy, kernel));
    FV_REQUIRE(copy.op && copy.emit, "an export kernel needs an operator and `emit`");
    FV_TRY(fv_register_extension(registrar, EXTENSION, &copy, sizeof copy));
    while (fv_extension_at(EXTENSION, last + 1)) last++;
    const int32_t priority = (int32_t)fv_min(fv_max(copy.priority, -INT32_MAX), INT32_MAX);
    return fv_register_kernel(registrar,
                              FV_KERNEL(.backend = EXPORT_BACKEND, .op = copy.op, .name = copy.name,
                                        .priority = priority, .types = copy.types, .supports = copy.supports,
                                        .prepare = prepare, .run = run, .data = fv_extension_at(EXTENSION, last)));
}

/* Roughly a Cortex-M4. A step's latency stands for its code too, so that the planner spends memory on fewer. */
static fv_status open_target(const fv_device_request *request, fv_device_limits *limits, void **context) {
    (void)request, (void)context;
    limits->flops = 1e8;
    limits->bandwidth = 1e9;
    limits->latency = 5e-5;
    return FV_OK;
}

static void lower(void *context, fv_lowering *lowering) {
    (void)context;
    lowering->fusions = FV_FUSE_CONV | FV_FUSE_CONV_TRANSPOSE | FV_FUSE_POOLS | FV_FUSE_GEMM | FV_FUSE_RESIDUAL |
                        FV_FUSE_ACTIVATION | FV_FUSE_INTEGER_CONV | FV_FUSE_INTEGER_GEMM | FV_FUSE_INTEGER_ADD |
                        FV_FUSE_INTEGER_MOVES;
    lowering->activations = known_activations();
    lowering->types = FV_TYPE(FV_F32);
    lowering->layout = FV_NHWC;
    lowering->most_spatial_axes = 2;
    lowering->first = make_tables;
}

static fv_status load(fv_registrar *registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = EXPORT_BACKEND, .open = open_target, .lowering = lower,
                                                     .roles = FV_BACKEND_UNLISTED)));
    FV_TRY(fv_register_operator(registrar, &table_type));
    const fv_export_kernel *const families[] = {activation_kernels, byte_kernels, elementwise_kernels, layer_kernels,
                                                line_kernels,       move_kernels, recurrent_kernels,   table_kernels};
    for (size_t i = 0; i < FV_COUNT(families); i++) {
        for (const fv_export_kernel *row = families[i]; row->op; row++) {
            fv_export_kernel kernel = *row;
            kernel.struct_size = sizeof kernel;
            kernel.name = "built-in";
            kernel.priority = -1;
            FV_TRY(fv_register_export_kernel(registrar, &kernel));
        }
    }
    return FV_OK;
}

const fv_plugin export_plugin = {FV_REVISION, load};
