/* Records launches into command buffers, each short enough to be a submission of its own on a desktop, where a
 * watchdog resets a device that is busy with one for two seconds. */
#include "backend.h"

#include <math.h>
#include <stdlib.h>

/* Estimates can be off by a factor of ten, and a device may be shared. */
static const double LONGEST_SUBMISSION = 0.05;
static const double LAUNCH_SECONDS = 2e-5;

enum { VECTOR_BYTES = 16 };

typedef struct vulkan_recording {
    VkCommandBuffer *submissions;
    uint32_t count;
    VkDescriptorPool descriptors;
    VkQueryPool timestamps; /* one before the steps, and one after each */
    size_t steps;
} vulkan_recording;

typedef struct recorder {
    const vulkan_device *device;
    vulkan_recording *recording;
    VkCommandBuffer commands; /* the open submission */
    double seconds;           /* of the work in it */
    const struct gpu_pipeline *bound;
    size_t stamps;
} recorder;

static void add_barrier(VkCommandBuffer commands, VkPipelineStageFlags stages, VkAccessFlags accesses) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                     accesses};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static void end_level(const recorder *self) {
    add_barrier(self->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
}

static fv_status begin_submission(recorder *self) {
    vulkan_recording *recording = self->recording;
    if (self->commands) VULKAN_TRY(vkEndCommandBuffer(self->commands), "record a run");
    VkCommandBuffer *submissions = reallocarray(recording->submissions, recording->count + 1, sizeof(VkCommandBuffer));
    if (!submissions) return fv_out_of_memory();
    recording->submissions = submissions;
    FV_TRY(vulkan_allocate_commands(self->device, &self->device->lanes[GPU_COMPUTE_LANE], &self->commands));
    submissions[recording->count++] = self->commands;
    const VkCommandBufferBeginInfo replayed = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                               .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
    VULKAN_TRY(vkBeginCommandBuffer(self->commands, &replayed), "record a run");
    self->seconds = 0;
    self->bound = NULL;
    end_level(self);
    return FV_OK;
}

/* ---- Launches ---- */

/* Tensors start at aligned offsets, so a range can be widened to whole vectors without reaching a neighbour. */
static fv_status describe_buffers(const recorder *self, const gpu_launch *launch, VkDescriptorSet *set) {
    const vulkan_device *device = self->device;
    VkDescriptorBufferInfo places[GPU_BUFFERS];
    for (uint32_t i = 0; i < device->slots; i++) {
        const fv_memory unused = {device->placeholder, (uint64_t)i * GPU_ALIGNMENT, 1};
        places[i] = vulkan_locate(launch->buffers[i].buffer ? &launch->buffers[i] : &unused);
        places[i].range = (places[i].range + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
        if (places[i].range > device->properties.limits.maxStorageBufferRange)
            return fv_fail(FV_ERROR_MEMORY, "a buffer of %zu bytes is past the Vulkan device's binding range of %u",
                           (size_t)places[i].range, device->properties.limits.maxStorageBufferRange);
    }
    const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorPool = self->recording->descriptors, 1, &device->set_layout};
    VULKAN_TRY(vkAllocateDescriptorSets(device->handle, &info, set), "allocate descriptors");
    const VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = *set,
                                        .descriptorCount = device->slots, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                        .pBufferInfo = places};
    vkUpdateDescriptorSets(device->handle, 1, &write, 0, NULL);
    return FV_OK;
}

/* Makes room for so much work, and readies the launch in the submission that will hold it. */
static fv_status bind_launch(recorder *self, const gpu_launch *launch, VkDescriptorSet set, double seconds) {
    VkPipelineLayout layout = self->device->pipeline_layout;
    if (self->seconds > 0 && self->seconds + seconds > LONGEST_SUBMISSION) FV_TRY(begin_submission(self));
    self->seconds += seconds + LAUNCH_SECONDS;
    if (self->bound != launch->pipeline)
        vkCmdBindPipeline(self->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                          *(VkPipeline *)gpu_pipeline_handle(launch->pipeline));
    self->bound = launch->pipeline;
    vkCmdBindDescriptorSets(self->commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
    vkCmdPushConstants(self->commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, GPU_PARAMS_BYTES, launch->params);
    return FV_OK;
}

/* A long launch is cut along one axis: a flat grid is folded so that its rows are the pieces, or fewer. */
static fv_status record_launch(recorder *self, const gpu_launch *launch) {
    const int64_t most = self->device->most_groups;
    const int64_t wanted = (int64_t)fmax(1, fmin(ceil(launch->seconds / LONGEST_SUBMISSION), launch->grid[0]));
    const int axis = launch->flat;
    int64_t grid[3] = {launch->grid[0], launch->grid[1], launch->grid[2]};
    if (launch->flat) {
        grid[0] = fv_ceil_div(grid[0], fv_max(fv_ceil_div(grid[0], most), fv_min(wanted, most)));
        grid[1] = fv_ceil_div(launch->grid[0], grid[0]);
    }
    if (fv_max(grid[0], fv_max(grid[1], grid[2])) > most)
        return fv_fail(FV_ERROR_UNSUPPORTED, "a kernel needs more than the device's %u workgroups on an axis",
                       self->device->most_groups);

    VkDescriptorSet set = VK_NULL_HANDLE;
    FV_TRY(describe_buffers(self, launch, &set));
    const int64_t extent = grid[axis], piece = fv_ceil_div(extent, wanted);
    for (uint32_t first[2] = {0}; first[axis] < extent; first[axis] += piece) {
        grid[axis] = fv_min(piece, extent - first[axis]);
        FV_TRY(bind_launch(self, launch, set, launch->seconds * (double)grid[axis] / (double)extent));
        vkCmdDispatchBase(self->commands, first[0], first[1], 0, (uint32_t)grid[0], (uint32_t)grid[1],
                          (uint32_t)grid[2]);
    }
    return FV_OK;
}

/* ---- Recordings ---- */

/* Up to the stamp that precedes that step. */
static void stamp_times(recorder *self, size_t step) {
    for (; self->recording->timestamps && self->stamps <= step; self->stamps++)
        vkCmdWriteTimestamp(self->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, self->recording->timestamps,
                            (uint32_t)self->stamps);
}

static fv_status create_pools(const vulkan_device *device, vulkan_recording *recording, uint32_t launches) {
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, launches * device->slots};
    const VkDescriptorPoolCreateInfo sets = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = launches,
                                             .poolSizeCount = 1, &size};
    if (launches)
        VULKAN_CREATE(vkCreateDescriptorPool(device->handle, &sets, NULL, &recording->descriptors),
                      recording->descriptors, "create descriptors");
    if (!device->gpu.profile || !device->timestamp_bits) return FV_OK;
    const VkQueryPoolCreateInfo stamps = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                          .queryType = VK_QUERY_TYPE_TIMESTAMP, (uint32_t)recording->steps + 1};
    VULKAN_CREATE(vkCreateQueryPool(device->handle, &stamps, NULL, &recording->timestamps), recording->timestamps,
                  "create timestamps");
    return FV_OK;
}

static fv_status record_in_order(recorder *self, const gpu_sequence *sequence, const vulkan_place places[]) {
    VkQueryPool timestamps = self->recording->timestamps;
    FV_TRY(begin_submission(self));
    if (timestamps) vkCmdResetQueryPool(self->commands, timestamps, 0, (uint32_t)sequence->steps + 1);
    for (size_t i = 0; i < sequence->count; i++) {
        const gpu_launch *launch = &sequence->launches[places[i].launch];
        if (i > 0 && places[i].level != places[i - 1].level) end_level(self);
        stamp_times(self, launch->step);
        FV_TRY(record_launch(self, launch));
    }
    if (timestamps) end_level(self);
    stamp_times(self, sequence->steps);
    if (sequence->may_fault) add_barrier(self->commands, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    return vulkan_check(vkEndCommandBuffer(self->commands), "record a run");
}

static fv_status record_sequence(const vulkan_device *device, const gpu_sequence *sequence,
                                 vulkan_recording *recording) {
    FV_TRY(create_pools(device, recording, (uint32_t)sequence->count));
    vulkan_place *places = calloc(sequence->count + 1, sizeof *places);
    if (!places) return fv_out_of_memory();
    vulkan_order_launches(sequence, device->gpu.profile, places);
    const fv_status status = record_in_order(&(recorder){device, recording}, sequence, places);
    free(places);
    return status;
}

fv_status vulkan_record(gpu_device *gpu, const gpu_sequence *sequence, void **recording) {
    vulkan_recording *made = calloc(1, sizeof *made);
    if (!made) return fv_out_of_memory();
    made->steps = sequence->steps;
    const fv_status status = record_sequence((vulkan_device *)gpu, sequence, made);
    if (status != FV_OK) vulkan_discard(gpu, made);
    *recording = status == FV_OK ? made : NULL;
    return status;
}

fv_status vulkan_replay(void *context, void *recording) {
    vulkan_device *device = context;
    const vulkan_recording *run = recording;
    vulkan_lane *lane = &device->lanes[GPU_COMPUTE_LANE];
    for (uint32_t i = 0; i < run->count; i++) {
        vulkan_job *job = NULL;
        FV_TRY(vulkan_take_job(device, lane, &job));
        device->gpu.running = true;
        FV_TRY(vulkan_submit(device, lane, run->submissions[i], NULL, false));
    }
    return FV_OK;
}

void vulkan_discard(void *context, void *recording) {
    vulkan_device *device = context;
    vulkan_recording *run = recording;
    vulkan_drain(device);
    if (run->count)
        vkFreeCommandBuffers(device->handle, device->lanes[GPU_COMPUTE_LANE].pool, run->count, run->submissions);
    vkDestroyQueryPool(device->handle, run->timestamps, NULL);
    vkDestroyDescriptorPool(device->handle, run->descriptors, NULL);
    free(run->submissions);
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
