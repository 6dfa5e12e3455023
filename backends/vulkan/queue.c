/* Runs and copies take effect in the order given, though they go to three lanes: jobs of one lane follow each other,
 * and a job waits for those of the other lanes whose memory it shares. */
#include "backend.h"

#include <string.h>
#include <time.h>

/* Below this, a hand-over between queues costs more than the copy. */
enum { SMALL_COPY = 256 << 10 };
/* Waking a thread takes as long as a small run, so a wait polls this long before it sleeps. */
enum { POLL_NANOSECONDS = 300000 };

fv_status vulkan_allocate_commands(const vulkan_device *device, const vulkan_lane *lane, VkCommandBuffer *commands) {
    const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = lane->pool,
                                              .commandBufferCount = 1};
    return vulkan_check(vkAllocateCommandBuffers(device->handle, &info, commands), "allocate commands");
}

static fv_status open_lane(const vulkan_device *device, vulkan_lane *lane) {
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, lane->family};
    const VkSemaphoreTypeCreateInfo timeline = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                                .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline};
    vkGetDeviceQueue(device->handle, lane->family, lane->index, &lane->queue);
    VULKAN_TRY(vkCreateCommandPool(device->handle, &pool, NULL, &lane->pool), "create a command pool");
    VULKAN_TRY(vkCreateSemaphore(device->handle, &semaphore, NULL, &lane->finished), "create a semaphore");
    for (int i = 0; i < LANE_DEPTH; i++) FV_TRY(vulkan_allocate_commands(device, lane, &lane->jobs[i].commands));
    return FV_OK;
}

fv_status vulkan_open_lanes(vulkan_device *device) {
    for (int i = 0; i < LANES; i++) FV_TRY(open_lane(device, &device->lanes[i]));
    return FV_OK;
}

void vulkan_close_lanes(vulkan_device *device) {
    vulkan_drain(device);
    vkDeviceWaitIdle(device->handle);
    for (vulkan_lane *lane = device->lanes; lane < device->lanes + LANES; lane++) {
        for (int i = 0; i < LANE_DEPTH; i++) vulkan_release_block(device, lane->jobs[i].staging);
        vkDestroySemaphore(device->handle, lane->finished, NULL);
        vkDestroyCommandPool(device->handle, lane->pool, NULL);
    }
}

static int64_t nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void poll_ticket(const vulkan_device *device, const vulkan_lane *lane, uint64_t ticket) {
    const int64_t end = nanoseconds() + POLL_NANOSECONDS;
    uint64_t reached = 0;
    while (reached < ticket && nanoseconds() < end)
        if (vkGetSemaphoreCounterValue(device->handle, lane->finished, &reached) != VK_SUCCESS) return;
}

/* Waits for the job, and delivers its download. The job is over even if that fails. */
static VkResult finish_job(const vulkan_device *device, const vulkan_lane *lane, vulkan_job *job) {
    if (!job->ticket) return VK_SUCCESS;
    const VkSemaphoreWaitInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1, &lane->finished,
                                      &job->ticket};
    if (!device->gpu.software) poll_ticket(device, lane, job->ticket);
    const VkResult result = vkWaitSemaphores(device->handle, &info, UINT64_MAX);
    if (result == VK_SUCCESS && job->target) memcpy(job->target, job->staging->mapped, job->copied.memory.size);
    job->ticket = 0;
    job->target = NULL;
    return result;
}

/* The job with the lowest ticket up to `last`, or NULL. */
static vulkan_job *oldest_job(vulkan_device *device, uint64_t last, const vulkan_lane **its_lane) {
    vulkan_job *oldest = NULL;
    for (vulkan_lane *lane = device->lanes; lane < device->lanes + LANES; lane++)
        for (vulkan_job *job = lane->jobs; job < lane->jobs + LANE_DEPTH; job++)
            if (job->ticket && job->ticket <= (oldest ? oldest->ticket : last)) {
                oldest = job;
                *its_lane = lane;
            }
    return oldest;
}

/* In order, since downloads may share their targets. */
static VkResult finish_jobs(vulkan_device *device, uint64_t last) {
    VkResult first_failure = VK_SUCCESS;
    const vulkan_lane *lane = NULL;
    for (vulkan_job *job = oldest_job(device, last, &lane); job; job = oldest_job(device, last, &lane)) {
        const VkResult result = finish_job(device, lane, job);
        if (first_failure == VK_SUCCESS) first_failure = result;
    }
    return first_failure;
}

fv_status vulkan_mark(void *context, uint64_t *ticket) {
    *ticket = ((vulkan_device *)context)->ticket;
    return FV_OK;
}

fv_status vulkan_wait(void *context, uint64_t ticket) {
    vulkan_device *device = context;
    VULKAN_TRY(finish_jobs(device, ticket), "finish a run");
    volatile int32_t *fault = (volatile int32_t *)device->fault.block->mapped;
    const int32_t code = *fault;
    if (code == 0) return FV_OK;
    vulkan_drain(device); /* later runs could raise it again */
    *fault = 0;
    return gpu_fault(code);
}

void vulkan_drain(vulkan_device *device) { (void)finish_jobs(device, device->ticket); }

static fv_status take_job(vulkan_device *device, vulkan_lane *lane, vulkan_job **job) {
    *job = &lane->jobs[lane->submitted % LANE_DEPTH];
    VULKAN_TRY(finish_jobs(device, (*job)->ticket), "finish a run");
    (*job)->target = NULL;
    return FV_OK;
}

/* The ticket of the latest job in `lane` that `job` must follow, or 0. One of any two such jobs is a single copy. */
static uint64_t latest_conflict(const vulkan_lane *lane, const vulkan_job *job) {
    uint64_t latest = 0;
    for (const vulkan_job *other = lane->jobs; other < lane->jobs + LANE_DEPTH; other++)
        for (size_t i = 0; i < job->access_count && other->ticket > latest; i++)
            if (vulkan_conflicts(&job->accesses[i], other->accesses, other->access_count)) latest = other->ticket;
    return latest;
}

static fv_status submit_job(vulkan_device *device, vulkan_lane *lane, vulkan_job *job, VkCommandBuffer commands) {
    VkSemaphore semaphores[LANES];
    VkPipelineStageFlags stages[LANES];
    uint64_t tickets[LANES];
    uint32_t waits = 0;
    for (const vulkan_lane *other = device->lanes; other < device->lanes + LANES; other++) {
        tickets[waits] = other == lane ? 0 : latest_conflict(other, job);
        semaphores[waits] = other->finished;
        stages[waits] = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
        waits += tickets[waits] != 0;
    }
    const uint64_t ticket = device->ticket + 1;
    const VkTimelineSemaphoreSubmitInfo values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                  .waitSemaphoreValueCount = waits, tickets,
                                                  .signalSemaphoreValueCount = 1, &ticket};
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO,       &values,
                               .waitSemaphoreCount = waits,         .pWaitSemaphores = semaphores,
                               .pWaitDstStageMask = stages,         .commandBufferCount = 1,
                               .pCommandBuffers = &commands,        .signalSemaphoreCount = 1,
                               .pSignalSemaphores = &lane->finished};
    VULKAN_TRY(vkQueueSubmit(lane->queue, 1, &info, VK_NULL_HANDLE), "submit work");
    job->ticket = device->ticket = ticket;
    lane->submitted++;
    return FV_OK;
}

fv_status vulkan_submit(vulkan_device *device, VkCommandBuffer commands, const vulkan_access accesses[], size_t count) {
    vulkan_lane *lane = &device->lanes[LANE_COMPUTE];
    vulkan_job *job = NULL;
    FV_TRY(take_job(device, lane, &job));
    job->accesses = accesses;
    job->access_count = count;
    return submit_job(device, lane, job, commands);
}

/* A copy is fenced on both sides, so that a run need wait only for the runs before it. */
static void fence_copy(VkCommandBuffer commands, VkPipelineStageFlags later_stages, VkAccessFlags later_accesses) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                     VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | later_accesses};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | later_stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

/* Copies between the job's device memory and `host`, from `offset` on. */
static fv_status submit_copy(vulkan_device *device, vulkan_lane *lane, vulkan_job *job, const vulkan_block *host,
                             uint64_t offset) {
    const VkDescriptorBufferInfo place = vulkan_locate(&job->copied.memory);
    const VkCommandBufferBeginInfo once = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    VULKAN_TRY(vkBeginCommandBuffer(job->commands, &once), "record a copy");
    fence_copy(job->commands, 0, 0);
    if (job->copied.written)
        vkCmdCopyBuffer(job->commands, host->buffer, place.buffer, 1,
                        &(VkBufferCopy){offset, place.offset, place.range});
    else
        vkCmdCopyBuffer(job->commands, place.buffer, host->buffer, 1,
                        &(VkBufferCopy){place.offset, offset, place.range});
    fence_copy(job->commands, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    VULKAN_TRY(vkEndCommandBuffer(job->commands), "record a copy");
    job->accesses = &job->copied;
    job->access_count = 1;
    return submit_job(device, lane, job, job->commands);
}

/* Gives the job staging memory for its copy; the first size is often the only one. */
static fv_status reserve_staging(vulkan_device *device, vulkan_job *job) {
    const uint64_t bytes = job->copied.memory.size;
    if (job->staging && job->staging->size >= bytes) return FV_OK;
    const uint64_t size = job->staging ? device->staging_bytes : bytes;
    vulkan_release_block(device, job->staging);
    job->staging = NULL;
    return vulkan_create_block(device, size, true, &job->staging);
}

static fv_status copy_piece(vulkan_device *device, vulkan_lane *lane, const vulkan_access *piece, char *host) {
    vulkan_job *job = NULL;
    FV_TRY(take_job(device, lane, &job));
    job->copied = *piece;
    const vulkan_block *pinned = vulkan_find_pinned(device, host, piece->memory.size);
    if (pinned) return submit_copy(device, lane, job, pinned, (uint64_t)(host - pinned->mapped));
    FV_TRY(reserve_staging(device, job));
    if (piece->written) memcpy(job->staging->mapped, host, piece->memory.size);
    job->target = piece->written ? NULL : host;
    return submit_copy(device, lane, job, job->staging, 0);
}

/* Ordinary host memory passes through staging in pieces, the host copying one while the device copies another. */
static fv_status copy(vulkan_device *device, const fv_memory *memory, char *host, bool upload) {
    const int large_lane = upload ? LANE_UPLOAD : LANE_DOWNLOAD;
    vulkan_lane *lane = &device->lanes[memory->size < SMALL_COPY ? LANE_COMPUTE : large_lane];
    const uint64_t step = vulkan_find_pinned(device, host, memory->size) ? memory->size : device->staging_bytes;
    for (uint64_t done = 0; done < memory->size; done += step) {
        const uint64_t bytes = memory->size - done < step ? memory->size - done : step;
        const vulkan_access piece = {{memory->buffer, memory->offset + done, bytes}, upload};
        FV_TRY(copy_piece(device, lane, &piece, host + done));
    }
    return FV_OK;
}

fv_status vulkan_upload(void *context, const fv_memory *target, const void *source) {
    return copy(context, target, (char *)source, true);
}

fv_status vulkan_download(void *context, const fv_memory *source, void *target) {
    return copy(context, source, target, false);
}
