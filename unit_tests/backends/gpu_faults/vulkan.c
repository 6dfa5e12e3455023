#include "backend.h"
#include "faults.h"

#include <stdlib.h>

fv_backend tested_backend(void) { return *GPU_BACKEND(vulkan); }

/* A failed call may leave anything in its handle. The validation layer reports objects that are never destroyed. */
#define CREATION_WRAP(info_type, name, handle_type)                                                                    \
    WRAP(VkResult, name,                                                                                               \
         (VkDevice device, const info_type *info, const VkAllocationCallbacks *allocator, handle_type *handle)) {      \
        if (!strikes(DEVICE_MEMORY)) return REAL(name)(device, info, allocator, handle);                               \
        memset(handle, 0x5a, sizeof(handle_type));                                                                     \
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;                                                                          \
    }

CREATION_WRAP(VkMemoryAllocateInfo, vkAllocateMemory, VkDeviceMemory)
CREATION_WRAP(VkBufferCreateInfo, vkCreateBuffer, VkBuffer)
CREATION_WRAP(VkCommandPoolCreateInfo, vkCreateCommandPool, VkCommandPool)
CREATION_WRAP(VkDescriptorPoolCreateInfo, vkCreateDescriptorPool, VkDescriptorPool)
CREATION_WRAP(VkDescriptorSetLayoutCreateInfo, vkCreateDescriptorSetLayout, VkDescriptorSetLayout)
CREATION_WRAP(VkPipelineCacheCreateInfo, vkCreatePipelineCache, VkPipelineCache)
CREATION_WRAP(VkPipelineLayoutCreateInfo, vkCreatePipelineLayout, VkPipelineLayout)
CREATION_WRAP(VkSemaphoreCreateInfo, vkCreateSemaphore, VkSemaphore)
CREATION_WRAP(VkShaderModuleCreateInfo, vkCreateShaderModule, VkShaderModule)

WRAP(VkResult, vkQueueSubmit, (VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)) {
    if (strikes(DEVICE_MEMORY)) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    return strikes(DEVICE_LOSS) ? VK_ERROR_DEVICE_LOST : REAL(vkQueueSubmit)(queue, count, infos, fence);
}

/* A lost device need report it only once: later waits may succeed. */
WRAP(VkResult, vkWaitSemaphores, (VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout)) {
    return strikes(DEVICE_LOSS) ? VK_ERROR_DEVICE_LOST : REAL(vkWaitSemaphores)(device, info, timeout);
}

/* Polling would make the number of calls vary, so each poll waits. */
WRAP(VkResult, vkGetSemaphoreCounterValue, (VkDevice device, VkSemaphore semaphore, uint64_t *value)) {
    vkDeviceWaitIdle(device);
    return strikes(DEVICE_LOSS) ? VK_ERROR_DEVICE_LOST : REAL(vkGetSemaphoreCounterValue)(device, semaphore, value);
}

static uint32_t binding_range; /* that the device states; 0 for its own */

WRAP(void, vkGetPhysicalDeviceProperties, (VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties)) {
    REAL(vkGetPhysicalDeviceProperties)(physical, properties);
    if (binding_range) properties->limits.maxStorageBufferRange = binding_range;
}

Test(limits, weights_past_the_binding_range_still_run, .init = add_faulty_backend) {
    uint64_t seed = 3;
    fv_graph *g = fv_graph_create();
    fv_tensor *rows = fv_abs(g, fv_input(g, "rows", FV_I32, FV_SHAPE(3)));
    fv_tensor *y = fv_gather(g, random_constant(g, &seed, FV_F32, FV_SHAPE(300, 100)), rows, 0);
    y = fv_matmul(g, y, random_constant(g, &seed, FV_F32, FV_SHAPE(100, 211)));
    y = fv_gemm(g, y, random_constant(g, &seed, FV_F32, FV_SHAPE(150, 211)),
                random_constant(g, &seed, FV_F32, FV_SHAPE(150)), FV_ATTRS(gemm, .transB = 1));
    fv_output(g, "y", y);
    binding_range = 64 << 10;
    assert_matches_reference(g, FV_OPTIONS(.backend = "faulty"), 1e-5);
    fv_graph_destroy(g);
}

/* No device in CI has cooperative matrices, so this is what shows that the compiler declares their types in order. */
Test(shaders, matrices_are_of_float_types_declared_before_them) {
    enum { OP_TYPE_FLOAT = 22, OP_TYPE_MATRIX = 4456 };
    int matrices = 0, wide = 0;
    for (const vulkan_shader *shader = vulkan_shaders; shader->name; shader++) {
        const size_t words = shader->bytes / sizeof(uint32_t);
        uint32_t *code = malloc(shader->bytes), *widths = calloc(shader->code[3], sizeof *widths);
        cr_assert(code && widths);
        memcpy(code, shader->code, shader->bytes);
        cr_assert_eq(vulkan_link_matrices(code, words), strncmp(shader->name, "matrix_", 7) == 0);
        for (size_t i = 5; i < words; i += code[i] >> 16) {
            if ((code[i] & UINT16_MAX) == OP_TYPE_FLOAT) widths[code[i + 1]] = code[i + 2];
            if ((code[i] & UINT16_MAX) != OP_TYPE_MATRIX) continue;
            cr_assert_eq(widths[code[i + 2]], shader->code[i + 2], "in %s", shader->name);
            matrices++;
            wide += widths[code[i + 2]] == 32;
        }
        free(code);
        free(widths);
    }
    cr_assert(wide > 0 && matrices == 3 * wide);
}
