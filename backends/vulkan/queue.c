/* Jobs on their lanes, and the tickets by which the core waits for them. */
#include "backend.h"

#include <fovea/platform.h>
#include <string.h>

/* Waking a thread takes a tenth of a millisecond, so a wait polls until that is small beside it. */
enum { POLL_NANOSECONDS = 4000000 };
/* Raising a timeline holds up the next job for some microseconds, so most jobs leave it to a later one. */
enum { SIGNAL_PERIOD = LANE_DEPTH / 2 };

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
    VULKAN_CREATE(vkCreateCommandPool(device->handle, &pool, NULL, &lane->pool), lane->pool, "create a command pool");
    VULKAN_CREATE(vkCreateSemaphore(device->handle, &semaphore, NULL, &lane->finished), lane->finished,
                  "create a semaphore");
    for (int i = 0; i < LANE_DEPTH; i++) FV_TRY(vulkan_allocate_commands(device, lane, &lane->jobs[i].commands));
    return FV_OK;
}

fv_status vulkan_open_lanes(vulkan_device *device) {
    for (int i = 0; i < GPU_LANES; i++) FV_TRY(open_lane(device, &device->lanes[i]));
    return FV_OK;
}

void vulkan_close_lanes(vulkan_device *device) {
    vulkan_drain(device);
    vkDeviceWaitIdle(device->handle);
    for (vulkan_lane *lane = device->lanes; lane < device->lanes + GPU_LANES; lane++) {
        vkDestroySemaphore(device->handle, lane->finished, NULL);
        vkDestroyCommandPool(device->handle, lane->pool, NULL);
    }
}

/* With no `commands`, it only raises the timeline. */
static VkResult submit_to(const vulkan_device *device, vulkan_lane *lane, const VkCommandBuffer *commands,
                          bool signals) {
    const uint64_t number = lane->submitted + (commands != NULL);
    VkSemaphore others[GPU_LANES];
    VkPipelineStageFlags stages[GPU_LANES];
    uint64_t points[GPU_LANES];
    uint32_t waits = 0;
    for (int i = 0; commands && i < GPU_LANES; i++) {
        others[waits] = device->lanes[i].finished;
        stages[waits] = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
        points[waits] = lane->awaited[i];
        waits += lane->awaited[i] > 0;
    }
    const VkTimelineSemaphoreSubmitInfo values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                  .waitSemaphoreValueCount = waits, points,
                                                  .signalSemaphoreValueCount = signals, &number};
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO,       &values,
                               .waitSemaphoreCount = waits,         .pWaitSemaphores = others,
                               .pWaitDstStageMask = stages,         .commandBufferCount = commands != NULL,
                               .pCommandBuffers = commands,         .signalSemaphoreCount = signals,
                               .pSignalSemaphores = &lane->finished};
    const VkResult result = vkQueueSubmit(lane->queue, 1, &info, VK_NULL_HANDLE);
    if (result != VK_SUCCESS) return result;
    if (commands) memset(lane->awaited, 0, sizeof lane->awaited);
    if (commands) lane->jobs[lane->submitted++ % LANE_DEPTH].number = 0;
    for (; signals && lane->signalled < number; lane->signalled++)
        lane->jobs[lane->signalled % LANE_DEPTH].number = number;
    return result;
}

/* On a lost device a wait may return as if all were well, so the semaphore's value has the last word. */
static bool await_job(const vulkan_device *device, vulkan_lane *lane, const vulkan_job *job) {
    if (!job->number && submit_to(device, lane, NULL, true) != VK_SUCCESS) return false;
    const VkSemaphoreWaitInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1, &lane->finished,
                                      &job->number};
    const int64_t end = fv_nanoseconds() + (device->gpu.software ? 0 : POLL_NANOSECONDS);
    uint64_t reached = 0;
    bool slept = false;
    while (reached < job->number && !slept) {
        slept = fv_nanoseconds() >= end;
        if (slept && vkWaitSemaphores(device->handle, &info, UINT64_MAX) != VK_SUCCESS) return false;
        if (vkGetSemaphoreCounterValue(device->handle, lane->finished, &reached) != VK_SUCCESS) return false;
    }
    return reached >= job->number;
}

/* A wait can also fail for want of memory, with the work still going on. */
static void lose(vulkan_device *device) {
    device->lost = true;
    vkDeviceWaitIdle(device->handle);
}

static fv_status check_lost(const vulkan_device *device) {
    return vulkan_check(device->lost ? VK_ERROR_DEVICE_LOST : VK_SUCCESS, "finish a run");
}

/* The oldest of the jobs in flight with tickets from `first` to `last`; NULL if there is none. */
static vulkan_job *find_job(vulkan_device *device, uint64_t first, uint64_t last, vulkan_lane **its_lane) {
    vulkan_job *found = NULL;
    for (vulkan_lane *lane = device->lanes; lane < device->lanes + GPU_LANES; lane++)
        for (vulkan_job *job = lane->jobs; job < lane->jobs + LANE_DEPTH; job++)
            if (job->ticket && job->ticket >= first && job->ticket <= last && (!found || job->ticket < found->ticket)) {
                found = job;
                *its_lane = lane;
            }
    return found;
}

static void finish(vulkan_device *device, vulkan_lane *lane, vulkan_job *job) {
    if (!device->lost && !await_job(device, lane, job)) lose(device);
    if (!device->lost && job->target)
        gpu_copy_on_host(&device->gpu, job->target, job->staging->mapped, job->target_bytes);
    vulkan_release_block(device, job->imported);
    job->imported = NULL;
    job->ticket = 0;
}

/* In order, since downloads may share their targets. */
void vulkan_finish_jobs(vulkan_device *device, uint64_t last) {
    vulkan_lane *lane = NULL;
    for (vulkan_job *job = find_job(device, 0, last, &lane); job; job = find_job(device, 0, last, &lane))
        finish(device, lane, job);
}

/* An upload that waited for all before it would wait for the very run that it is to overlap. */
void vulkan_finish_job(vulkan_device *device, uint64_t ticket) {
    vulkan_lane *lane = NULL;
    vulkan_job *job = find_job(device, ticket, ticket, &lane);
    if (job && lane == &device->lanes[GPU_UPLOAD_LANE])
        finish(device, lane, job);
    else if (job)
        vulkan_finish_jobs(device, ticket);
}

void vulkan_deliver_to(vulkan_device *device, const void *host, uint64_t bytes) {
    for (vulkan_lane *lane = device->lanes; lane < device->lanes + GPU_LANES; lane++)
        for (vulkan_job *job = lane->jobs; job < lane->jobs + LANE_DEPTH; job++)
            if (gpu_overlap_on_host(job->target, job->target_bytes, host, bytes))
                vulkan_finish_jobs(device, job->ticket);
}

void vulkan_drain(vulkan_device *device) { vulkan_finish_jobs(device, device->ticket); }

fv_status vulkan_mark(void *context, uint64_t *ticket) {
    *ticket = ((vulkan_device *)context)->ticket;
    return FV_OK;
}

fv_status vulkan_wait(void *context, uint64_t ticket) {
    vulkan_device *device = context;
    vulkan_finish_jobs(device, ticket);
    if (ticket == device->ticket) device->gpu.running = false;
    FV_TRY(check_lost(device));
    volatile int32_t *fault = (volatile int32_t *)device->fault.block->mapped;
    const int32_t code = *fault;
    if (code == 0) return FV_OK;
    vulkan_drain(device); /* later runs could raise it again */
    *fault = 0;
    return gpu_fault(code);
}

static vulkan_job *next_job(vulkan_lane *lane) { return &lane->jobs[lane->submitted % LANE_DEPTH]; }

fv_status vulkan_take_job(vulkan_device *device, vulkan_lane *lane, vulkan_job **job) {
    *job = next_job(lane);
    vulkan_finish_job(device, (*job)->ticket);
    (*job)->target = NULL;
    return check_lost(device);
}

static fv_status check_submission(vulkan_device *device, VkResult result) {
    if (result == VK_ERROR_DEVICE_LOST) lose(device);
    return vulkan_check(result, "submit work");
}

fv_status vulkan_follow(gpu_device *gpu, gpu_lane lane, gpu_lane other) {
    vulkan_device *device = (vulkan_device *)gpu;
    vulkan_lane *leader = &device->lanes[other];
    FV_TRY(check_lost(device));
    if (leader->signalled < leader->submitted) FV_TRY(check_submission(device, submit_to(device, leader, NULL, true)));
    device->lanes[lane].awaited[other] = leader->submitted;
    return FV_OK;
}

fv_status vulkan_submit(vulkan_device *device, vulkan_lane *lane, VkCommandBuffer commands, gpu_relay *relay,
                        bool awaited) {
    vulkan_lane *other = lane;
    const vulkan_job *earlier = relay ? find_job(device, relay->last_use.ticket, relay->last_use.ticket, &other) : NULL;
    vulkan_job *job = next_job(lane);
    const bool signals = awaited || relay || device->gpu.streaming || lane != &device->lanes[GPU_COMPUTE_LANE] ||
                         lane->submitted + 1 - lane->signalled >= SIGNAL_PERIOD;
    uint64_t *point = &lane->awaited[other - device->lanes];
    if (earlier && other != lane && earlier->number > *point) *point = earlier->number;
    FV_TRY(check_submission(device, submit_to(device, lane, &commands, signals)));
    job->ticket = ++device->ticket;
    if (relay) relay->last_use.ticket = job->ticket;
    return FV_OK;
}
