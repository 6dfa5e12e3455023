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

static long submissions, barriers, workgroups, most_workgroups; /* the last two, of one command buffer */

WRAP(VkResult, vkEndCommandBuffer, (VkCommandBuffer commands)) {
    most_workgroups = fv_max(most_workgroups, workgroups);
    workgroups = 0;
    return REAL(vkEndCommandBuffer)(commands);
}

WRAP(void, vkCmdDispatchBase,
     (VkCommandBuffer commands, uint32_t left, uint32_t top, uint32_t front, uint32_t x, uint32_t y, uint32_t z)) {
    workgroups += (long)x * y * z;
    REAL(vkCmdDispatchBase)(commands, left, top, front, x, y, z);
}

WRAP(void, vkCmdPipelineBarrier,
     (VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after, VkDependencyFlags flags,
      uint32_t count, const VkMemoryBarrier *memory, uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
      uint32_t image_count, const VkImageMemoryBarrier *images)) {
    barriers += after == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    REAL(vkCmdPipelineBarrier)
    (commands, before, after, flags, count, memory, buffer_count, buffers, image_count, images);
}

WRAP(VkResult, vkQueueSubmit, (VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)) {
    submissions++;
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

/* Staging is made in the first run that needs it, and kept. */
Test(imports, last_for_one_transfer_and_give_way_to_staging_if_refused) {
    enum { BYTES = 1 << 20 };
    static _Alignas(64) char space[2][BYTES + 64];
    char *sent = space[0] + 1, *received = space[1] + 1;
    void *context = NULL;
    fv_memory memory = {.size = BYTES};
    assert_ok(vulkan_device_count(&(int){0}));
    assert_ok(
        vulkan_open(FV_SIZED(fv_device_request, .device = 0), &(fv_device_limits){sizeof(fv_device_limits)}, &context));
    vulkan_device *device = context;
    cr_assert(device->imports || !device->gpu.software);
    assert_ok(vulkan_allocate(device, BYTES, &memory.buffer));
    const uint32_t blocks = device->blocks;
    for (int refused = 0; refused < 2 && device->imports; refused++) {
        memset(sent, 1 + refused, BYTES);
        if (refused) device->largest_block = BYTES; /* which the pages around an array exceed */
        assert_ok(vulkan_transfer(&device->gpu, &(gpu_transfer){GPU_COMPUTE_LANE, memory, sent, .upload = true}));
        assert_ok(vulkan_transfer(&device->gpu, &(gpu_transfer){GPU_COMPUTE_LANE, memory, received}));
        assert_ok(vulkan_wait(device, device->ticket));
        cr_assert_arr_eq(received, sent, BYTES);
        cr_assert_eq(device->blocks, blocks + 2 * refused);
    }
    vulkan_deallocate(device, memory.buffer);
    vulkan_close(device);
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

Test(submissions, cut_a_long_dispatch_on_a_slow_device, .init = add_faulty_backend) {
    enum { OUTPUTS = 25600, TAPS = 800 };
    if (!strstr(fv_backend_device_name("faulty", 0), "llvmpipe")) cr_skip_test("the device may be fast");
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, OUTPUTS + TAPS - 1));
    fv_output(g, "y", fv_average_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(TAPS))));
    assert_matches_reference(g, FV_OPTIONS(.backend = "faulty"), 1e-4);
    cr_assert(submissions > 5 && most_workgroups <= OUTPUTS / GPU_THREADS / 5, "%ld, of up to %ld workgroups",
              submissions, most_workgroups);
    fv_graph_destroy(g);
}

Test(submissions, have_no_barrier_between_independent_steps, .init = add_faulty_backend) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(2, 40));
    fv_output(g, "a", fv_concat(g, 1, FV_INPUTS(fv_neg(g, x), x, fv_abs(g, x))));
    assert_matches_reference(g, FV_OPTIONS(.backend = "faulty"), 1e-5);
    cr_assert_eq(barriers, 2); /* before each of the two levels of the five dispatches */
    fv_graph_destroy(g);
}

Test(limits, staging_takes_a_share_of_the_hosts_budget_alone) {
    const uint64_t budgets[][2] = {{1 << 20, 0}, {0, 4 << 20}}, overheads[] = {32 << 20, 256 << 10};
    int devices = 0;
    assert_ok(vulkan_device_count(&devices));
    for (int i = 0; i < 2; i++) {
        fv_device_limits limits = {sizeof limits};
        void *device = NULL;
        assert_ok(vulkan_open(FV_SIZED(fv_device_request, .memory = budgets[i][0], .host_memory = budgets[i][1]),
                              &limits, &device));
        const gpu_device *gpu = device;
        cr_assert_eq(limits.host_overhead, overheads[i]);
        cr_assert_eq(limits.flags, gpu->software || gpu->integrated ? FV_DEVICE_IN_HOST_MEMORY : 0);
        vulkan_close(device);
    }
}

/* No device in CI has cooperative matrices, so this is what shows that their types are declared, and in order. */
Test(shaders, matrices_are_of_types_declared_before_them) {
    enum { OP_TYPE_INTEGER = 21, OP_TYPE_FLOAT = 22, OP_TYPE_MATRIX = 4456, BFLOAT16 = 1, INT8, INT32 };
    int matrices[33] = {0}; /* by width */
    for (const vulkan_shader *shader = vulkan_shaders; shader->name; shader++) {
        size_t words = shader->bytes / sizeof(uint32_t);
        uint32_t *code = calloc(words + LINKED_WORDS, sizeof *code),
                 *widths = calloc(shader->code[3] + 1, sizeof *widths);
        cr_assert(code && widths);
        memcpy(code, shader->code, shader->bytes);
        cr_assert_eq(vulkan_link_matrices(code, &words), strncmp(shader->name, "matrix_", 7) == 0);
        for (size_t i = 5; i < words; i += code[i] >> 16) {
            if ((code[i] & UINT16_MAX) == OP_TYPE_FLOAT)
                widths[code[i + 1]] = code[i] >> 16 > 3 ? BFLOAT16 : code[i + 2];
            if ((code[i] & UINT16_MAX) == OP_TYPE_INTEGER && code[i + 3] && code[i + 2] <= 32)
                widths[code[i + 1]] = code[i + 2] == 8 ? INT8 : INT32;
            if ((code[i] & UINT16_MAX) == OP_TYPE_MATRIX) matrices[widths[code[i + 2]]]++;
        }
        free(code);
        free(widths);
    }
    cr_assert(matrices[0] == 0 && matrices[16] > 0 && matrices[BFLOAT16] > 0 && matrices[INT8] > 0);
    /* Each kernel has two operands and its sums. The probe and the product on bfloat16 adopt weights as float16. */
    cr_assert(matrices[16] + matrices[BFLOAT16] == 2 * matrices[32] + 2 && matrices[INT8] == 2 * matrices[INT32]);
}
