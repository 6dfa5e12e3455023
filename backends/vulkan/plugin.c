#include "backend.h"

FV_PLUGIN(registrar) {
    const fv_backend backend = {
        .struct_size = sizeof backend,
        .name = "vulkan",
        .device_count = vulkan_device_count,
        .device_name = vulkan_device_name,
        .open = vulkan_open,
        .close = vulkan_close,
        .rewrite = gpu_rewrite,
        .allocate = vulkan_allocate,
        .deallocate = vulkan_deallocate,
        .upload = vulkan_upload,
        .download = vulkan_download,
        .allocate_pinned = vulkan_allocate_pinned,
        .deallocate_pinned = vulkan_deallocate_pinned,
        .mark = vulkan_mark,
        .wait = vulkan_wait,
        .record = vulkan_record,
        .replay = vulkan_replay,
        .discard = vulkan_discard,
        .timings = vulkan_timings,
    };
    FV_TRY(fv_register_backend(registrar, &backend));
    return gpu_register(registrar, backend.name);
}
