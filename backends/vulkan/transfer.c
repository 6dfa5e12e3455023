/* Copies within the device, and to and from the host. */
#include "backend.h"

/* Some tenths of a second on the slowest bus, and so far from any watchdog. */
enum { LARGEST_COPY = 64 << 20 };
/* Less is copied sooner than a driver takes its pages. */
enum { LEAST_IMPORTED = 1 << 20 };

/* A copy is fenced on both sides, so that a run need wait only for the runs before it. */
static void fence_copy(VkCommandBuffer commands, VkPipelineStageFlags later_stages, VkAccessFlags later_accesses) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                     VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | later_accesses};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | later_stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static fv_status record_copy(VkCommandBuffer commands, VkDescriptorBufferInfo target, VkDescriptorBufferInfo source) {
    const VkCommandBufferBeginInfo once = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    VULKAN_TRY(vkBeginCommandBuffer(commands, &once), "record a copy");
    fence_copy(commands, 0, 0);
    vkCmdCopyBuffer(commands, source.buffer, target.buffer, 1,
                    &(VkBufferCopy){source.offset, target.offset, source.range});
    fence_copy(commands, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    return vulkan_check(vkEndCommandBuffer(commands), "record a copy");
}

fv_status vulkan_copy(gpu_device *gpu, const fv_memory *target, const fv_memory *source, gpu_relay *relay) {
    vulkan_device *device = (vulkan_device *)gpu;
    vulkan_lane *lane = &device->lanes[GPU_COMPUTE_LANE];
    for (uint64_t done = 0; done < source->size; done += LARGEST_COPY) {
        const uint64_t bytes = (uint64_t)fv_min((int64_t)(source->size - done), LARGEST_COPY);
        const fv_memory from = {source->buffer, source->offset + done, bytes};
        const fv_memory to = {target->buffer, target->offset + done, bytes};
        vulkan_job *job = NULL;
        FV_TRY(vulkan_take_job(device, lane, &job));
        FV_TRY(record_copy(job->commands, vulkan_locate(&to), vulkan_locate(&from)));
        FV_TRY(vulkan_submit(device, lane, job->commands, relay, false));
    }
    return FV_OK;
}

/* Gives the job staging memory for its piece; the first size is often the only one. */
static fv_status stage(vulkan_device *device, vulkan_job *job, const gpu_transfer *piece) {
    vulkan_staging *staging = &device->staging[piece->upload];
    const unsigned turn = staging->used++ % STAGING_DEPTH;
    vulkan_block **block = &staging->blocks[turn];
    const uint64_t bytes = piece->memory.size;
    vulkan_finish_job(device, staging->tickets[turn]);
    if (!*block || (*block)->size < bytes) {
        const uint64_t size = *block ? device->staging_bytes : bytes;
        vulkan_release_block(device, *block);
        *block = NULL;
        FV_TRY(vulkan_create_block(device, size, true, block));
    }
    staging->tickets[turn] = device->ticket + 1;
    if (piece->upload) gpu_copy_on_host(&device->gpu, (*block)->mapped, piece->host, bytes);
    job->staging = *block;
    job->target = piece->upload ? NULL : piece->host;
    job->target_bytes = bytes;
    return FV_OK;
}

/* `pinned` is the block that holds the host's end, if any does. It may be `imported`. */
static fv_status transfer_piece(vulkan_device *device, const gpu_transfer *piece, const vulkan_block *pinned,
                                vulkan_block *imported) {
    vulkan_lane *lane = &device->lanes[piece->lane];
    vulkan_job *job = NULL;
    FV_TRY(vulkan_take_job(device, lane, &job));
    if (!pinned) FV_TRY(stage(device, job, piece));
    const VkDescriptorBufferInfo far = vulkan_locate(&piece->memory);
    const VkDescriptorBufferInfo near = {pinned ? pinned->buffer : job->staging->buffer,
                                         pinned ? (uint64_t)((char *)piece->host - pinned->mapped) : 0, far.range};
    FV_TRY(piece->upload ? record_copy(job->commands, far, near) : record_copy(job->commands, near, far));
    FV_TRY(vulkan_submit(device, lane, job->commands, piece->relay, !piece->upload));
    job->imported = imported;
    if (imported) imported->holders++;
    return FV_OK;
}

/* Host memory that is neither pinned nor imported passes through staging in pieces, the host copying one while the
 * device copies another. */
fv_status vulkan_transfer(gpu_device *gpu, const gpu_transfer *transfer) {
    vulkan_device *device = (vulkan_device *)gpu;
    const uint64_t bytes = transfer->memory.size;
    const vulkan_block *pinned = vulkan_find_pinned(device, transfer->host, bytes);
    vulkan_block *imported = NULL;
    if (!pinned && device->imports && bytes >= LEAST_IMPORTED)
        pinned = imported = vulkan_import(device, transfer->host, bytes);
    if (pinned && !transfer->upload) vulkan_deliver_to(device, transfer->host, bytes);
    const uint64_t step = pinned ? LARGEST_COPY : device->staging_bytes;
    fv_status status = FV_OK;
    for (uint64_t done = 0; done < bytes && !status; done += step) {
        gpu_transfer piece = *transfer;
        piece.host = (char *)transfer->host + done;
        piece.memory.offset += done;
        piece.memory.size = bytes - done < step ? bytes - done : step;
        status = transfer_piece(device, &piece, pinned, imported);
    }
    vulkan_release_block(device, imported);
    return status;
}
