/* Opens a logical device: checks its features, chooses its queues and states its limits. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

/* The build chooses the form of cooperative matrices that the compiler and the headers both know. */
#ifdef COOPERATIVE_KHR
#define MATRIX_EXTENSION VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME
#define MATRIX_FEATURES VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR
#define MATRIX_PROPERTIES VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR
#define MATRIX_QUERY "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
#define MATRIX_RESULT_TYPE ResultType
#define MATRIX_NAME(name) name##KHR
#else
#define MATRIX_EXTENSION VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME
#define MATRIX_FEATURES VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_NV
#define MATRIX_PROPERTIES VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_NV
#define MATRIX_QUERY "vkGetPhysicalDeviceCooperativeMatrixPropertiesNV"
#define MATRIX_RESULT_TYPE DType
#define MATRIX_NAME(name) name##NV
#endif
typedef MATRIX_NAME(VkCooperativeMatrixProperties) matrix_properties;
typedef MATRIX_NAME(VkPhysicalDeviceCooperativeMatrixFeatures) matrix_features;
typedef MATRIX_NAME(PFN_vkGetPhysicalDeviceCooperativeMatrixProperties) matrix_query;

enum { MOST_FAMILIES = 16, MOST_MATRIX_SHAPES = 128, MATRIX_EDGE = 16, MATRIX_SUBGROUP = 32 };
enum { LEAST_STAGING = 64 << 10, MOST_STAGING = 2 << 20 };

typedef struct features {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    matrix_features matrices;
} features;

static void chain_features(features *chain, bool with_matrices) {
    *chain = (features){
        .core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &chain->v11},
        .v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &chain->v12},
        .v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, with_matrices ? &chain->v13 : NULL},
        .v13 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, &chain->matrices},
        .matrices = {MATRIX_FEATURES},
    };
}

static bool has_extension(VkPhysicalDevice physical, const char *name) {
    uint32_t count = 0;
    if (vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL) != VK_SUCCESS) return false;
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    bool found = false;
    if (extensions && vkEnumerateDeviceExtensionProperties(physical, NULL, &count, extensions) == VK_SUCCESS)
        for (uint32_t i = 0; i < count; i++) found |= strcmp(extensions[i].extensionName, name) == 0;
    free(extensions);
    return found;
}

/* What the device lacks of what the kernels need, or NULL. */
static const char *missing_feature(const vulkan_device *device) {
    const VkPhysicalDeviceLimits *limits = &device->properties.limits;
    if (device->properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
    features offered;
    chain_features(&offered, false);
    vkGetPhysicalDeviceFeatures2(device->physical, &offered.core);
    if (!offered.core.features.shaderInt64) return "shaderInt64";
    if (!offered.v11.storageBuffer16BitAccess) return "storageBuffer16BitAccess";
    if (!offered.v12.storageBuffer8BitAccess) return "storageBuffer8BitAccess";
    if (!offered.v12.timelineSemaphore) return "timelineSemaphore";
    VkPhysicalDeviceVulkan12Properties v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v12};
    vkGetPhysicalDeviceProperties2(device->physical, &properties);
    if (!v12.shaderRoundingModeRTEFloat16) return "shaderRoundingModeRTEFloat16";
    if (limits->maxPerStageDescriptorStorageBuffers < GPU_BUFFERS) return "8 storage buffers to a shader";
    if (limits->maxComputeWorkGroupInvocations < 256 || limits->maxComputeWorkGroupSize[0] < 256)
        return "workgroups of 256 threads";
    return NULL;
}

static bool is_half_product(const matrix_properties *shape) {
    return shape->MSize == MATRIX_EDGE && shape->NSize == MATRIX_EDGE && shape->KSize == MATRIX_EDGE &&
           shape->AType == MATRIX_NAME(VK_COMPONENT_TYPE_FLOAT16_) && shape->BType == shape->AType &&
           shape->CType == MATRIX_NAME(VK_COMPONENT_TYPE_FLOAT32_) && shape->MATRIX_RESULT_TYPE == shape->CType &&
           shape->scope == MATRIX_NAME(VK_SCOPE_SUBGROUP_);
}

static bool has_half_product(VkPhysicalDevice physical) {
    matrix_properties shapes[MOST_MATRIX_SHAPES];
    uint32_t count = MOST_MATRIX_SHAPES;
    for (uint32_t i = 0; i < count; i++) shapes[i] = (matrix_properties){MATRIX_PROPERTIES};
    const matrix_query query = (matrix_query)vulkan_extension_function(MATRIX_QUERY);
    if (!query || query(physical, &count, shapes) < VK_SUCCESS) return false;
    for (uint32_t i = 0; i < count; i++)
        if (is_half_product(&shapes[i])) return true;
    return false;
}

static bool has_matrices(const vulkan_device *device) {
    if (device->properties.apiVersion < VK_API_VERSION_1_3 || !has_extension(device->physical, MATRIX_EXTENSION))
        return false;
    features offered;
    chain_features(&offered, true);
    vkGetPhysicalDeviceFeatures2(device->physical, &offered.core);
    VkPhysicalDeviceVulkan13Properties v13 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v13};
    vkGetPhysicalDeviceProperties2(device->physical, &properties);
    return offered.matrices.cooperativeMatrix && offered.v12.shaderFloat16 && offered.v12.vulkanMemoryModel &&
           v13.minSubgroupSize <= MATRIX_SUBGROUP && v13.maxSubgroupSize >= MATRIX_SUBGROUP &&
           (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) && has_half_product(device->physical);
}

/* Vulkan has no common way to ask for the number of multiprocessors. */
static int32_t count_units(const vulkan_device *device) {
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCoreProperties2AMD amd = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    if (has_extension(device->physical, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) properties.pNext = &nvidia;
    if (has_extension(device->physical, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) properties.pNext = &amd;
    vkGetPhysicalDeviceProperties2(device->physical, &properties);
    const uint32_t stated = nvidia.shaderSMCount + amd.activeComputeUnitCount;
    if (stated) return (int32_t)stated;
    return device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

static void describe_device(vulkan_device *device, const fv_device_request *request) {
    static const gpu_driver driver = {vulkan_build, vulkan_destroy_pipeline, vulkan_launch};
    const VkPhysicalDeviceLimits *limits = &device->properties.limits;
    const uint32_t *groups = limits->maxComputeWorkGroupCount;
    const bool cooperative = request->precision == FV_FP16 && has_matrices(device);
    device->gpu = (gpu_device){
        .driver = &driver,
        .precision = request->precision,
        .units = count_units(device),
        .most_threads = (int32_t)fv_min(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]),
        .shared_bytes = (int32_t)limits->maxComputeSharedMemorySize,
        .subgroup = cooperative ? MATRIX_SUBGROUP : 0,
        .most_groups = (uint32_t)fv_min(groups[0], fv_min(groups[1], groups[2])),
        .software = device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .cooperative = cooperative,
    };
    device->profile = request->profile;
    device->alignment = (uint64_t)fv_max(256, (int64_t)limits->minStorageBufferOffsetAlignment);
    /* All the lanes' staging together stays under a tenth of the budget. */
    const int64_t share = request->memory ? (int64_t)(request->memory / 256) : MOST_STAGING;
    device->staging_bytes = (uint64_t)fv_max(LEAST_STAGING, fv_min(share & -LEAST_STAGING, MOST_STAGING));
}

/* Most of the largest device heap: of what other programs leave of it, where the driver says. */
static uint64_t capacity(const vulkan_device *device) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 memory = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    if (has_extension(device->physical, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) memory.pNext = &budget;
    vkGetPhysicalDeviceMemoryProperties2(device->physical, &memory);
    int64_t largest = 1 << 20;
    for (uint32_t i = 0; i < memory.memoryProperties.memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &memory.memoryProperties.memoryHeaps[i];
        const int64_t bytes = (int64_t)(memory.pNext ? budget.heapBudget[i] - budget.heapUsage[i] : heap->size);
        if (heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) largest = fv_max(largest, bytes);
    }
    return (uint64_t)largest / 8 * 7;
}

static void state_limits(vulkan_device *device, fv_device_limits *limits) {
    VkPhysicalDeviceVulkan11Properties v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
    vkGetPhysicalDeviceProperties2(device->physical, &properties);
    const uint64_t most = 2 * GPU_LARGEST_TENSOR;
    limits->capacity = capacity(device);
    device->largest_block = v11.maxMemoryAllocationSize;
    limits->largest_buffer = device->largest_block < most ? device->largest_block : most;
    limits->largest_tensor = (uint64_t)fv_min(device->properties.limits.maxStorageBufferRange, GPU_LARGEST_TENSOR);
    limits->alignment = device->alignment;
    limits->flops = device->gpu.software ? 5e9 : 2e11 * device->gpu.units;
}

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
    device->lanes[LANE_COMPUTE].family = compute;
    device->lanes[LANE_UPLOAD].family = device->lanes[LANE_DOWNLOAD].family = copy < count ? copy : compute;
    device->lanes[LANE_DOWNLOAD].index = copy < count && families[copy].queueCount > 1;
    return FV_OK;
}

static fv_status create_device(vulkan_device *device) {
    static const float priorities[] = {1, 1};
    static const char *const extensions[] = {MATRIX_EXTENSION};
    const bool cooperative = device->gpu.cooperative;
    features wanted;
    chain_features(&wanted, cooperative);
    wanted.core.features.shaderInt64 = wanted.v11.storageBuffer16BitAccess = VK_TRUE;
    wanted.v12.storageBuffer8BitAccess = wanted.v12.timelineSemaphore = VK_TRUE;
    wanted.v12.shaderFloat16 = wanted.v12.vulkanMemoryModel = wanted.matrices.cooperativeMatrix = cooperative;
    wanted.v13.subgroupSizeControl = wanted.v13.computeFullSubgroups = cooperative;

    const vulkan_lane *compute = &device->lanes[LANE_COMPUTE];
    const vulkan_lane *copy = &device->lanes[LANE_DOWNLOAD];
    const VkDeviceQueueCreateInfo queues[] = {
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = compute->family, 1, priorities},
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = copy->family, copy->index + 1, priorities},
    };
    const VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     &wanted.core,
                                     .queueCreateInfoCount = copy->family == compute->family ? 1 : 2,
                                     .pQueueCreateInfos = queues,
                                     .enabledExtensionCount = cooperative,
                                     .ppEnabledExtensionNames = extensions};
    VkDevice handle = VK_NULL_HANDLE;
    VULKAN_TRY(vkCreateDevice(device->physical, &info, NULL, &handle), "open the device");
    device->handle = handle;
    return FV_OK;
}

static fv_status start_device(vulkan_device *device, const fv_device_request *request, fv_device_limits *limits) {
    FV_TRY(vulkan_physical_device(request->device, &device->physical));
    vkGetPhysicalDeviceProperties(device->physical, &device->properties);
    const char *missing = missing_feature(device);
    if (missing)
        return fv_fail(FV_ERROR_UNSUPPORTED, "the Vulkan device '%s' lacks %s", device->properties.deviceName, missing);
    describe_device(device, request);
    state_limits(device, limits);
    FV_TRY(choose_queues(device));
    FV_TRY(create_device(device));
    FV_TRY(vulkan_create_layouts(device));
    FV_TRY(vulkan_open_lanes(device));
    FV_TRY(vulkan_create_block(device, sizeof(int32_t), true, &device->fault.block));
    memset(device->fault.block->mapped, 0, sizeof(int32_t));
    device->gpu.fault = (fv_memory){&device->fault, 0, sizeof(int32_t)};
    return vulkan_allocate(device, GPU_BUFFERS * device->alignment, &device->placeholder);
}

fv_status vulkan_open(const fv_device_request *request, fv_device_limits *limits, void **context) {
    vulkan_device *device = calloc(1, sizeof *device);
    if (!device) return fv_out_of_memory();
    const fv_status status = start_device(device, request, limits);
    if (status != FV_OK) {
        vulkan_close(device);
        return status;
    }
    *context = device;
    return FV_OK;
}

void vulkan_close(void *context) {
    vulkan_device *device = context;
    if (device->handle) {
        vulkan_close_lanes(device);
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
