/* Asks a physical device what it offers, refuses one that lacks what the kernels need, and states its limits. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

/* The structs of a version or an extension that the device lacks stay zero. */
typedef struct offer {
    bool has_matrices, has_bfloat, has_budget, has_nvidia_units, has_amd_units, has_import, is_subset; /* extensions */
    vulkan_features features;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceVulkan13Properties v13;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
    VkPhysicalDeviceShaderCoreProperties2AMD amd;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget;
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT import;
} offer;

static void chain(void *head, void *member, VkStructureType type) {
    VkBaseOutStructure first;
    memcpy(&first, head, sizeof first);
    memcpy(member, &(VkBaseOutStructure){type, first.pNext}, sizeof first);
    first.pNext = member;
    memcpy(head, &first, sizeof first);
}

void vulkan_chain_features(vulkan_features *features, uint32_t matrices) {
    *features = (vulkan_features){.core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2}};
    chain(&features->core, &features->v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
    chain(&features->core, &features->v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    if (!matrices) return;
    chain(&features->core, &features->v13, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES);
    chain(&features->core, &features->matrices, (VkStructureType)MATRIX_FEATURES);
    if (matrices & FV_TYPE(FV_F32)) chain(&features->core, &features->bfloat, (VkStructureType)BFLOAT_FEATURES);
}

static fv_status find_extensions(VkPhysicalDevice physical, offer *offered) {
    uint32_t count = 0;
    VULKAN_TRY(vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL), "list the device's extensions");
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    if (!extensions) return fv_out_of_memory();
    const VkResult result = vkEnumerateDeviceExtensionProperties(physical, NULL, &count, extensions);
    for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) {
        const char *name = extensions[i].extensionName;
        offered->has_matrices |= strcmp(name, MATRIX_EXTENSION) == 0;
        offered->has_bfloat |= strcmp(name, BFLOAT_EXTENSION) == 0;
        offered->is_subset |= strcmp(name, PORTABILITY_EXTENSION) == 0;
        offered->has_budget |= strcmp(name, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME) == 0;
        offered->has_import |= strcmp(name, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME) == 0;
        offered->has_nvidia_units |= strcmp(name, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME) == 0;
        offered->has_amd_units |= strcmp(name, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME) == 0;
    }
    free(extensions);
    return vulkan_check(result, "list the device's extensions");
}

static fv_status ask(vulkan_device *device, offer *offered) {
    const bool has_v13 = device->properties.apiVersion >= VK_API_VERSION_1_3;
    FV_TRY(find_extensions(device->physical, offered));
    device->is_subset = offered->is_subset;
    const uint32_t matrices = offered->has_bfloat ? GPU_REAL_TYPES : FV_TYPE(FV_F16);
    vulkan_chain_features(&offered->features, has_v13 && offered->has_matrices ? matrices : 0);
    vkGetPhysicalDeviceFeatures2(device->physical, &offered->features.core);

    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    chain(&properties, &offered->v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    chain(&properties, &offered->v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
    if (has_v13) chain(&properties, &offered->v13, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES);
    if (offered->has_nvidia_units)
        chain(&properties, &offered->nvidia, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
    if (offered->has_amd_units)
        chain(&properties, &offered->amd, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD);
    if (offered->has_import)
        chain(&properties, &offered->import, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT);
    vkGetPhysicalDeviceProperties2(device->physical, &properties);

    VkPhysicalDeviceMemoryProperties2 memory = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    if (offered->has_budget)
        chain(&memory, &offered->budget, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    vkGetPhysicalDeviceMemoryProperties2(device->physical, &memory);
    device->memory = memory.memoryProperties;
    return FV_OK;
}

/* What the device lacks of what the kernels need beyond Vulkan's own minima, or NULL. */
static const char *missing_feature(const VkPhysicalDeviceLimits *limits, const offer *offered) {
    const vulkan_features *features = &offered->features;
    if (!features->core.features.shaderInt64) return "shaderInt64";
    if (!features->v11.storageBuffer16BitAccess) return "storageBuffer16BitAccess";
    if (!features->v12.storageBuffer8BitAccess) return "storageBuffer8BitAccess";
    if (!features->v12.timelineSemaphore) return "timelineSemaphore";
    if (!offered->v12.shaderRoundingModeRTEFloat16) return "shaderRoundingModeRTEFloat16";
    if (!offered->v12.shaderSignedZeroInfNanPreserveFloat32) return "shaderSignedZeroInfNanPreserveFloat32";
    if (limits->maxPerStageDescriptorStorageBuffers < GPU_COMMON_BUFFERS) return "8 storage buffers to a shader";
    if (limits->maxComputeWorkGroupInvocations < GPU_THREADS || limits->maxComputeWorkGroupSize[0] < GPU_THREADS)
        return "workgroups of 256 threads";
    return NULL;
}

static bool can_use_matrices(const offer *offered) {
    const vulkan_features *features = &offered->features;
    const VkPhysicalDeviceVulkan13Properties *v13 = &offered->v13;
    return features->matrices.enabled && features->v12.shaderFloat16 && features->v12.vulkanMemoryModel &&
           v13->minSubgroupSize <= MATRIX_SUBGROUP && v13->maxSubgroupSize >= MATRIX_SUBGROUP &&
           v13->maxComputeWorkgroupSubgroups >= GPU_THREADS / MATRIX_SUBGROUP &&
           (v13->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
}

/* Vulkan has no common way to ask for the number of multiprocessors. */
static int32_t count_units(const vulkan_device *device, const offer *offered) {
    const uint32_t stated = offered->nvidia.shaderSMCount + offered->amd.activeComputeUnitCount;
    if (stated) return (int32_t)stated;
    return device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

static uint64_t lesser(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* Most of the heap that buffers come from: of what other programs leave of it, where the driver says. */
static uint64_t capacity(const vulkan_device *device, const offer *offered) {
    const uint32_t heap = device->memory.memoryTypes[vulkan_memory_type(device, UINT32_MAX, false)].heapIndex;
    const uint64_t budget = offered->budget.heapBudget[heap];
    const uint64_t bytes = offered->has_budget ? budget - lesser(budget, offered->budget.heapUsage[heap])
                                               : device->memory.memoryHeaps[heap].size;
    return bytes / 8 * 7 + GPU_ALIGNMENT; /* 0 would mean no limit */
}

static void state_limits(vulkan_device *device, const offer *offered, fv_device_limits *limits) {
    const uint64_t largest_buffer = offered->v13.maxBufferSize ? offered->v13.maxBufferSize : UINT64_MAX;
    const uint64_t range = device->properties.limits.maxStorageBufferRange;
    device->largest_block = lesser(offered->v11.maxMemoryAllocationSize, largest_buffer) & -(uint64_t)GPU_ALIGNMENT;
    limits->capacity = capacity(device, offered);
    limits->largest_buffer = lesser(device->largest_block, 2 * GPU_LARGEST_TENSOR);
    limits->largest_tensor = lesser(range & -(uint64_t)GPU_ALIGNMENT, GPU_LARGEST_TENSOR);
    limits->flops = device->gpu.software ? 5e9 : (device->gpu.integrated ? 2e10 : 2e11) * device->gpu.units;
}

static fv_status refuse(const vulkan_device *device, const char *missing) {
    return fv_fail(FV_ERROR_UNSUPPORTED, "the Vulkan device '%s' lacks %s", device->properties.deviceName, missing);
}

fv_status vulkan_inspect(vulkan_device *device, fv_device_limits *limits) {
    const VkPhysicalDeviceLimits *stated = &device->properties.limits;
    gpu_device *gpu = &device->gpu;
    offer offered = {0};
    vkGetPhysicalDeviceProperties(device->physical, &device->properties);
    if (device->properties.apiVersion < VK_API_VERSION_1_2) return refuse(device, "Vulkan 1.2");
    FV_TRY(ask(device, &offered));
    const char *missing = missing_feature(stated, &offered);
    if (missing) return refuse(device, missing);

    const uint32_t *groups = stated->maxComputeWorkGroupCount;
    const uint32_t identity[] = {device->properties.vendorID, device->properties.deviceID,
                                 device->properties.driverVersion};
    gpu->name = device->properties.deviceName;
    gpu->identity =
        gpu_hash(gpu_hash(0, identity, sizeof identity), device->properties.pipelineCacheUUID, VK_UUID_SIZE);
    gpu->units = count_units(device, &offered);
    gpu->shared_bytes = stated->maxComputeSharedMemorySize;
    device->most_groups = (uint32_t)lesser(groups[0], lesser(groups[1], groups[2]));
    gpu->software = device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    gpu->integrated = device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    gpu->alignment = (uint64_t)fv_max((int64_t)stated->minStorageBufferOffsetAlignment, sizeof(float[4]));
    /* Across a bus, pinning pages for one transfer costs more than staging them on several threads. */
    device->imports = (gpu->software || gpu->integrated) && offered.has_import &&
                      offered.import.minImportedHostPointerAlignment <= IMPORT_ALIGNMENT;
    state_limits(device, &offered, limits);
    device->slots = (uint32_t)lesser(stated->maxPerStageDescriptorStorageBuffers, GPU_BUFFERS);
    if (device->slots < GPU_BUFFERS || !can_use_matrices(&offered)) return FV_OK;
    FV_TRY(vulkan_list_matrices(device->physical, &gpu->matrices));
    if (!offered.features.bfloat.enabled || !offered.features.bfloat.matrices) gpu->matrices &= ~FV_TYPE(FV_F32);
    if (!offered.features.v12.shaderInt8 || !(gpu->matrices & FV_TYPE(FV_F16))) gpu->matrices &= ~GPU_BYTE_TYPES;
    gpu->has_pairs = (gpu->matrices & GPU_REAL_TYPES) == GPU_REAL_TYPES && offered.v12.shaderDenormPreserveFloat16 &&
                     offered.v12.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
    return FV_OK;
}
