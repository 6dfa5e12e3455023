/* Records steps into one command buffer, with a barrier only where a launch shares memory with one since the last. */
#include "backend.h"

#include <stdlib.h>

enum { SETS_PER_POOL = 128, MOST_OPEN = 32 * GPU_BUFFERS };

typedef struct slot_access {
    fv_memory memory;
    bool written;
} slot_access;

typedef struct descriptor_pool {
    VkDescriptorPool handle;
    int taken;
    struct descriptor_pool *next;
} descriptor_pool;

typedef struct vulkan_recording {
    VkCommandBuffer commands;
    descriptor_pool *pools;
    VkQueryPool timestamps; /* one before the steps, and one after each */
    size_t steps;
    slot_access open[MOST_OPEN]; /* since the last barrier */
    int open_count;
    const void *bound_pipeline;
    bool may_fault;
} vulkan_recording;

static fv_status add_pool(const vulkan_device *device, vulkan_recording *recording) {
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_PER_POOL * GPU_BUFFERS};
    const VkDescriptorPoolCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = SETS_PER_POOL,
                                             .poolSizeCount = 1, &size};
    descriptor_pool *pool = calloc(1, sizeof *pool);
    if (!pool) return fv_out_of_memory();
    pool->next = recording->pools;
    recording->pools = pool;
    VULKAN_CREATE(vkCreateDescriptorPool(device->handle, &info, NULL, &pool->handle), pool->handle,
                  "create descriptors");
    return FV_OK;
}

static fv_status bind_buffers(const vulkan_device *device, vulkan_recording *recording, const slot_access slots[]) {
    if (!recording->pools || recording->pools->taken == SETS_PER_POOL) FV_TRY(add_pool(device, recording));
    const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorPool = recording->pools->handle, 1, &device->set_layout};
    VkDescriptorSet set = VK_NULL_HANDLE;
    VULKAN_TRY(vkAllocateDescriptorSets(device->handle, &info, &set), "allocate descriptors");
    recording->pools->taken++;

    VkDescriptorBufferInfo places[GPU_BUFFERS];
    for (int i = 0; i < GPU_BUFFERS; i++) places[i] = vulkan_locate(&slots[i].memory);
    const VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = set,
                                        .descriptorCount = GPU_BUFFERS, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                        .pBufferInfo = places};
    vkUpdateDescriptorSets(device->handle, 1, &write, 0, NULL);
    vkCmdBindDescriptorSets(recording->commands, VK_PIPELINE_BIND_POINT_COMPUTE, device->pipeline_layout, 0, 1, &set, 0,
                            NULL);
    return FV_OK;
}

static void add_barrier(vulkan_recording *recording) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                     VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    vkCmdPipelineBarrier(recording->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, NULL, 0, NULL);
    recording->open_count = 0;
}

static bool conflicts(const slot_access *a, const slot_access *b) {
    return a->memory.buffer == b->memory.buffer && (a->written || b->written) &&
           a->memory.offset < b->memory.offset + b->memory.size && b->memory.offset < a->memory.offset + a->memory.size;
}

static void order_accesses(vulkan_recording *recording, const slot_access slots[]) {
    bool conflict = recording->open_count == MOST_OPEN;
    for (int i = 0; i < GPU_BUFFERS; i++)
        for (int j = 0; j < recording->open_count && !conflict; j++)
            conflict = conflicts(&slots[i], &recording->open[j]);
    if (conflict) add_barrier(recording);
    for (int i = 0; i < GPU_BUFFERS; i++) recording->open[recording->open_count++] = slots[i];
}

/* Tensors start at aligned offsets, so a range can be widened to whole vectors without reaching a neighbour. */
static fv_status resolve_slots(const vulkan_device *device, const gpu_launch *launch, slot_access slots[]) {
    for (int i = 0; i < GPU_BUFFERS; i++) {
        fv_memory memory = launch->buffers[i];
        if (!memory.buffer || !memory.size) memory = (fv_memory){device->placeholder, (uint64_t)i * GPU_ALIGNMENT, 1};
        memory.size = (memory.size + 15) / 16 * 16;
        if (memory.size > device->properties.limits.maxStorageBufferRange)
            return fv_fail(FV_ERROR_MEMORY, "a buffer of %zu bytes is past the Vulkan device's binding range of %u",
                           (size_t)memory.size, device->properties.limits.maxStorageBufferRange);
        slots[i] = (slot_access){memory, launch->written >> i & 1};
    }
    return FV_OK;
}

fv_status vulkan_launch(gpu_device *gpu, void *recording, const gpu_launch *launch) {
    const vulkan_device *device = (vulkan_device *)gpu;
    vulkan_recording *into = recording;
    slot_access slots[GPU_BUFFERS];
    FV_TRY(resolve_slots(device, launch, slots));
    order_accesses(into, slots);
    for (int i = 0; i < GPU_BUFFERS; i++) into->may_fault |= slots[i].memory.buffer == &device->fault;
    if (into->bound_pipeline != launch->pipeline)
        vkCmdBindPipeline(into->commands, VK_PIPELINE_BIND_POINT_COMPUTE, *(VkPipeline *)launch->pipeline);
    into->bound_pipeline = launch->pipeline;
    FV_TRY(bind_buffers(device, into, slots));
    vkCmdPushConstants(into->commands, device->pipeline_layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, GPU_PARAMS_BYTES,
                       launch->params);
    vkCmdDispatch(into->commands, launch->grid[0], launch->grid[1], launch->grid[2]);
    return FV_OK;
}

/* The barrier keeps the next step from starting early, and so from hiding some of its time in this one's. */
static void stamp_time(vulkan_recording *recording, size_t index) {
    if (!recording->timestamps) return;
    add_barrier(recording);
    vkCmdWriteTimestamp(recording->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, recording->timestamps,
                        (uint32_t)index);
}

static fv_status record_steps(const vulkan_device *device, vulkan_recording *recording, fv_call *const calls[]) {
    FV_TRY(vulkan_allocate_commands(device, &device->lanes[GPU_COMPUTE_LANE], &recording->commands));
    const VkCommandBufferBeginInfo replayed = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                               .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
    VULKAN_TRY(vkBeginCommandBuffer(recording->commands, &replayed), "record a run");
    add_barrier(recording); /* after the previous run */
    if (device->gpu.profile && device->timestamp_bits) {
        const VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                            .queryType = VK_QUERY_TYPE_TIMESTAMP, (uint32_t)recording->steps + 1};
        VULKAN_CREATE(vkCreateQueryPool(device->handle, &info, NULL, &recording->timestamps), recording->timestamps,
                      "create timestamps");
        vkCmdResetQueryPool(recording->commands, recording->timestamps, 0, info.queryCount);
    }
    stamp_time(recording, 0);
    for (size_t i = 0; i < recording->steps; i++) {
        FV_TRY(fv_call_record(calls[i], recording));
        stamp_time(recording, i + 1);
    }
    const VkMemoryBarrier fault = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                   VK_ACCESS_HOST_READ_BIT};
    if (recording->may_fault)
        vkCmdPipelineBarrier(recording->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0,
                             1, &fault, 0, NULL, 0, NULL);
    return vulkan_check(vkEndCommandBuffer(recording->commands), "record a run");
}

fv_status vulkan_record(void *context, fv_call *const calls[], size_t count, void **recording) {
    vulkan_recording *made = calloc(1, sizeof *made);
    if (!made) return fv_out_of_memory();
    made->steps = count;
    const fv_status status = record_steps(context, made, calls);
    if (status != FV_OK) vulkan_discard(context, made);
    *recording = status == FV_OK ? made : NULL;
    return status;
}

fv_status vulkan_replay(void *context, void *recording) {
    vulkan_device *device = context;
    vulkan_lane *lane = &device->lanes[GPU_COMPUTE_LANE];
    vulkan_job *job = NULL;
    FV_TRY(vulkan_take_job(device, lane, &job));
    device->gpu.running = true;
    return vulkan_submit(device, lane, ((vulkan_recording *)recording)->commands, NULL);
}

void vulkan_discard(void *context, void *recording) {
    vulkan_device *device = context;
    vulkan_recording *run = recording;
    vulkan_drain(device);
    vkFreeCommandBuffers(device->handle, device->lanes[GPU_COMPUTE_LANE].pool, 1, &run->commands);
    vkDestroyQueryPool(device->handle, run->timestamps, NULL);
    while (run->pools) {
        descriptor_pool *pool = run->pools;
        run->pools = pool->next;
        vkDestroyDescriptorPool(device->handle, pool->handle, NULL);
        free(pool);
    }
    free(run);
}

fv_status vulkan_timings(void *context, void *recording, double milliseconds[]) {
    const vulkan_device *device = context;
    const vulkan_recording *run = recording;
    if (!run->timestamps)
        return fv_fail(FV_ERROR_UNSUPPORTED, "the Vulkan device '%s' cannot time steps", device->properties.deviceName);
    const uint64_t valid = UINT64_MAX >> (64 - device->timestamp_bits);
    for (size_t i = 0; i < run->steps; i++) {
        uint64_t ticks[2];
        VULKAN_TRY(vkGetQueryPoolResults(device->handle, run->timestamps, (uint32_t)i, 2, sizeof ticks, ticks,
                                         sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                   "read timestamps");
        milliseconds[i] = (double)((ticks[1] - ticks[0]) & valid) * device->properties.limits.timestampPeriod * 1e-6;
    }
    return FV_OK;
}
