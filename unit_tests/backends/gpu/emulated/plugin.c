/* The Vulkan backend with matrix.h in place of cooperative matrices, so that lavapipe can run the kernels that use
 * them. */
#include "backend.h"

static fv_status open_with_matrices(const fv_device_request *request, fv_device_limits *limits, void **context) {
    FV_TRY(vulkan_open(request, limits, context));
    gpu_device *device = *context;
    device->matrices = GPU_REAL_TYPES | GPU_BYTE_TYPES;
    device->has_pairs = true;
    return FV_OK;
}

FV_PLUGIN(registrar) {
    fv_backend backend = *GPU_BACKEND(vulkan);
    backend.name = "emulated";
    backend.open = open_with_matrices;
    return gpu_register(registrar, &backend);
}
