/* Opens a logical device for one plan: chooses its queues, and makes what all its work needs. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FAMILIES = 16, LEAST_STAGING = 4 << 10, MOST_STAGING = 2 << 20 };

/* The first family that can do all of `wanted` and nothing of `unwanted`, or `count`. */
static uint32_t find_family(const VkQueueFamilyProperties families[], uint32_t count, VkQueueFlags wanted,
                            VkQueueFlags unwanted) {
    uint32_t i = 0;
    while (i < count && (families[i].queueFlags & (wanted | unwanted)) != wanted) i++;
    return i;
}

/* Queues that do nothing else are the quickest: a run costs some 10 microseconds more on one that can also draw. */
static fv_status choose_queues(vulkan_device *device) {
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    vkGetPhysicalDeviceQueueFamilyProperties(device->physical, &count, families);
    uint32_t compute = find_family(families, count, VK_QUEUE_COMPUTE_BIT, VK_QUEUE_GRAPHICS_BIT);
    if (compute == count) compute = find_family(families, count, VK_QUEUE_COMPUTE_BIT, 0);
    if (compute == count)
        return fv_fail(FV_ERROR_UNSUPPORTED, "the Vulkan device '%s' cannot compute", device->properties.deviceName);
    const VkQueueFlags kinds = ~(VkQueueFlags)(VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT);
    const uint32_t copy =
        find_family(families, count, VK_QUEUE_TRANSFER_BIT, kinds & ~(VkQueueFlags)VK_QUEUE_TRANSFER_BIT);

    device->timestamp_bits = families[compute].timestampValidBits;
    device->lanes[GPU_COMPUTE_LANE].family = compute;
    device->lanes[GPU_UPLOAD_LANE].family = device->lanes[GPU_DOWNLOAD_LANE].family = copy < count ? copy : compute;
    device->lanes[GPU_DOWNLOAD_LANE].index = copy < count && families[copy].queueCount > 1;
    return FV_OK;
}

static fv_status create_device(vulkan_device *device) {
    static const float priorities[] = {1, 1};
    const bool cooperative = device->gpu.matrices != 0, bfloat = device->gpu.matrices & FV_TYPE(FV_F32);
    const char *extensions[4];
    uint32_t count = 0;
    if (device->is_subset) extensions[count++] = PORTABILITY_EXTENSION;
    if (device->imports) extensions[count++] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME;
    if (cooperative) extensions[count++] = MATRIX_EXTENSION;
    if (bfloat) extensions[count++] = BFLOAT_EXTENSION;
    vulkan_features wanted;
    vulkan_chain_features(&wanted, device->gpu.matrices);
    wanted.core.features.shaderInt64 = wanted.v11.storageBuffer16BitAccess = VK_TRUE;
    wanted.v12.storageBuffer8BitAccess = wanted.v12.timelineSemaphore = VK_TRUE;
    wanted.v12.shaderFloat16 = wanted.v12.vulkanMemoryModel = wanted.matrices.enabled = cooperative;
    wanted.v13.subgroupSizeControl = wanted.v13.computeFullSubgroups = cooperative;
    wanted.v12.shaderInt8 = (device->gpu.matrices & GPU_BYTE_TYPES) != 0;
    wanted.bfloat.enabled = wanted.bfloat.matrices = bfloat;

    const vulkan_lane *compute = &device->lanes[GPU_COMPUTE_LANE];
    const vulkan_lane *copy = &device->lanes[GPU_DOWNLOAD_LANE];
    const VkDeviceQueueCreateInfo queues[] = {
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = compute->family, 1, priorities},
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = copy->family, copy->index + 1, priorities},
    };
    const VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     &wanted.core,
                                     .queueCreateInfoCount = copy->family == compute->family ? 1 : 2,
                                     .pQueueCreateInfos = queues,
                                     .enabledExtensionCount = count,
                                     .ppEnabledExtensionNames = extensions};
    VULKAN_CREATE(vkCreateDevice(device->physical, &info, NULL, &device->handle), device->handle, "open the device");
    return FV_OK;
}

/* The staging of both directions takes a sixteenth of the host's budget, and none of the device's. */
static void size_staging(vulkan_device *device, uint64_t budget, fv_device_limits *limits) {
    const int64_t share = budget ? (int64_t)(budget / 16 / 2 / STAGING_DEPTH) : MOST_STAGING;
    device->staging_bytes = (uint64_t)fv_max(LEAST_STAGING, fv_min(share & -LEAST_STAGING, MOST_STAGING));
    limits->host_overhead = device->staging_bytes * 2 * STAGING_DEPTH;
}

static fv_status start(vulkan_device *device, const fv_device_request *request, fv_device_limits *limits) {
    static const gpu_driver driver = GPU_DRIVER(vulkan);
    if (request->precision == FV_BFLOAT16)
        return fv_fail(FV_ERROR_UNSUPPORTED, "it computes in fp32 or fp16, not bf16");
    device->gpu = (gpu_device){&driver, request->precision, request->profile, request->threads};
    device->physical = vulkan_physical_device(request->device);
    FV_TRY(vulkan_inspect(device, limits));
    gpu_set_limits(&device->gpu, request, limits);
    size_staging(device, request->host_memory, limits);
    FV_TRY(choose_queues(device));
    FV_TRY(create_device(device));
    FV_TRY(vulkan_create_layouts(device));
    FV_TRY(vulkan_open_lanes(device));
    FV_TRY(vulkan_create_block(device, sizeof(int32_t), true, &device->fault.block));
    memset(device->fault.block->mapped, 0, sizeof(int32_t));
    device->gpu.fault = (fv_memory){&device->fault, 0, sizeof(int32_t)};
    return vulkan_allocate(device, (uint64_t)GPU_BUFFERS * GPU_ALIGNMENT, &device->placeholder);
}

fv_status vulkan_open(const fv_device_request *request, fv_device_limits *limits, void **context) {
    vulkan_device *device = calloc(1, sizeof *device);
    if (!device) return fv_out_of_memory();
    const fv_status status = start(device, request, limits);
    if (status != FV_OK) vulkan_close(device);
    *context = status == FV_OK ? device : NULL;
    return status;
}

void vulkan_close(void *context) {
    vulkan_device *device = context;
    if (device->handle) {
        vulkan_close_lanes(device);
        for (int i = 0; i < 2 * STAGING_DEPTH; i++) vulkan_release_block(device, device->staging[i % 2].blocks[i / 2]);
        gpu_release(&device->gpu);
        vulkan_deallocate(device, device->placeholder);
        vulkan_release_block(device, device->open_block);
        vulkan_release_block(device, device->fault.block);
        vkDestroyPipelineLayout(device->handle, device->pipeline_layout, NULL);
        vkDestroyDescriptorSetLayout(device->handle, device->set_layout, NULL);
        vkDestroyDevice(device->handle, NULL);
    }
    free(device);
}
