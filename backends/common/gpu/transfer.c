/* Transfers that overlap runs. A double-buffered sweep has memory to spare for that. Otherwise a run's input and output
 * lie where the one before or after works, so they pass through relays, which cost the compute lane only a copy within
 * the device. So do the late inputs and early outputs of one run. A round is the time from one replay to the next. */
#include "internal.h"

/* Below this, a hand-over between lanes costs more than the transfer. */
enum { LEAST_RELAYED = 256 << 10, MOST_RELAYED = 128 << 20 };
/* So do relays that take less than this part of it each. */
enum { LEAST_PART = 16 };
/* Of the budget for one relay, so that all take at most a 32nd. */
enum { BUDGET_SHARE = 32 * GPU_RELAYS };

uint64_t gpu_size_relays(gpu_device *device, const fv_device_request *request) {
    device->largest_relay =
        (uint64_t)fv_min((int64_t)(device->room / BUDGET_SHARE), MOST_RELAYED) & -(uint64_t)GPU_ALIGNMENT;
    return request->memory && device->largest_relay >= LEAST_RELAYED ? GPU_RELAYS * device->largest_relay : 0;
}

/* ---- Relays ---- */

/* The longest unused of those that the lane has or may claim, which is all but one; NULL if this round has had all. */
static gpu_relay *next_relay(gpu_device *device, gpu_lane lane) {
    gpu_relay *next = NULL;
    int claimed = 0;
    for (int i = 0; i < GPU_RELAYS; i++) claimed += device->relays[i].lane == lane;
    for (gpu_relay *relay = device->relays; relay < device->relays + GPU_RELAYS; relay++) {
        const bool may_take = relay->lane == lane || (relay->lane == GPU_COMPUTE_LANE && claimed < GPU_RELAYS - 1);
        if (may_take && relay->round < (next ? next->round : device->round)) next = relay;
    }
    return next;
}

static fv_status grow_relay(gpu_device *device, gpu_relay *relay, uint64_t bytes) {
    if (relay->size >= bytes) return FV_OK;
    if (relay->buffer) device->driver->deallocate(device, relay->buffer);
    relay->buffer = NULL;
    relay->size = 0;
    FV_TRY(device->driver->allocate(device, bytes, &relay->buffer));
    relay->size = bytes;
    return FV_OK;
}

/* The parts of a transfer that have a relay each. `memory` is where they lie outside it. */
typedef struct relayed_parts {
    gpu_transfer items[GPU_RELAYS];
    int count;
} relayed_parts;

/* Takes them from the start of `rest`, for as long as there are relays. */
static fv_status take_relays(gpu_device *device, gpu_transfer *rest, relayed_parts *parts) {
    const gpu_lane lane = rest->upload ? GPU_UPLOAD_LANE : GPU_DOWNLOAD_LANE;
    if (rest->memory.size / LEAST_PART > device->largest_relay) return FV_OK;
    for (gpu_relay *relay = next_relay(device, lane); relay; relay = next_relay(device, lane)) {
        const uint64_t bytes = (uint64_t)fv_min((int64_t)rest->memory.size, (int64_t)device->largest_relay);
        if (bytes < LEAST_RELAYED) break;
        FV_TRY(grow_relay(device, relay, bytes));
        relay->lane = lane;
        relay->round = device->round;
        parts->items[parts->count++] =
            (gpu_transfer){lane, {rest->memory.buffer, rest->memory.offset, bytes}, rest->host, rest->upload, relay};
        rest->memory = (fv_memory){rest->memory.buffer, rest->memory.offset + bytes, rest->memory.size - bytes};
        rest->host = (char *)rest->host + bytes;
    }
    return FV_OK;
}

static fv_status send_part(gpu_device *device, gpu_transfer part) {
    const fv_memory far = part.memory;
    part.memory = (fv_memory){part.relay->buffer, 0, far.size};
    if (!part.upload) FV_TRY(device->driver->copy(device, &part.memory, &far, part.relay));
    FV_TRY(device->driver->transfer(device, &part));
    if (part.upload) return device->driver->copy(device, &far, &part.memory, part.relay);
    part.relay->target = part.host;
    part.relay->target_bytes = far.size;
    device->last_download = part.relay;
    return FV_OK;
}

/* Of two downloads to one place the later must stay, so it follows any relay that is on its way there. Their lane keeps
 * its own order, so the last of them will do. */
static fv_status download_directly(gpu_device *device, gpu_transfer transfer) {
    for (const gpu_relay *relay = device->relays; relay < device->relays + GPU_RELAYS; relay++)
        if (gpu_overlap_on_host(relay->target, relay->target_bytes, transfer.host, transfer.memory.size))
            transfer.relay = device->last_download;
    return device->driver->transfer(device, &transfer);
}

/* ---- Hooks ---- */

fv_status gpu_upload(void *context, const fv_memory *target, const void *source) {
    gpu_device *device = context;
    gpu_transfer rest = {GPU_COMPUTE_LANE, *target, (void *)source, .upload = true};
    relayed_parts parts = {0};
    if (!target->size) return FV_OK;
    device->streaming = device->running;
    if (device->streaming) FV_TRY(take_relays(device, &rest, &parts));
    for (int i = 0; i < parts.count; i++) FV_TRY(send_part(device, parts.items[i]));
    return rest.memory.size ? device->driver->transfer(device, &rest) : FV_OK;
}

/* The next run waits for what has no relay, so that goes first. */
fv_status gpu_download(void *context, const fv_memory *source, void *target) {
    gpu_device *device = context;
    gpu_transfer rest = {GPU_COMPUTE_LANE, *source, target};
    relayed_parts parts = {0};
    if (!source->size) return FV_OK;
    const bool is_early = device->downloads++ < device->expected_early;
    if (device->streaming || (is_early && device->running)) FV_TRY(take_relays(device, &rest, &parts));
    if (rest.memory.size) FV_TRY(download_directly(device, rest));
    for (int i = 0; i < parts.count; i++) FV_TRY(send_part(device, parts.items[i]));
    return FV_OK;
}

fv_status gpu_upload_early(void *context, const fv_memory *target, const void *source) {
    gpu_device *device = context;
    if (!target->size) return FV_OK;
    FV_TRY(device->driver->transfer(device, &(gpu_transfer){GPU_UPLOAD_LANE, *target, (void *)source, .upload = true}));
    return device->driver->follow(device, GPU_COMPUTE_LANE, GPU_UPLOAD_LANE);
}

fv_status gpu_download_late(void *context, const fv_memory *source, void *target) {
    gpu_device *device = context;
    if (!source->size) return FV_OK;
    device->streaming = true;
    FV_TRY(device->driver->follow(device, GPU_DOWNLOAD_LANE, GPU_COMPUTE_LANE));
    return device->driver->transfer(device, &(gpu_transfer){GPU_DOWNLOAD_LANE, *source, .host = target});
}

/* A download cannot know whether a replay will follow it, so it goes by the last time that the device was busy. */
fv_status gpu_replay(void *context, void *recording) {
    gpu_device *device = context;
    if (!device->running) {
        device->expected_early = device->early;
        device->downloads = 0;
        for (gpu_relay *relay = device->relays; relay < device->relays + GPU_RELAYS; relay++)
            *relay = (gpu_relay){relay->buffer, relay->size, relay->last_use};
    }
    device->early = device->downloads;
    device->round++;
    return device->driver->replay(device, recording);
}

fv_status gpu_copy_memory(void *context, const fv_memory *target, const fv_memory *source) {
    gpu_device *device = context;
    return source->size ? device->driver->copy(device, target, source, NULL) : FV_OK;
}

void gpu_release_relays(gpu_device *device) {
    for (int i = 0; i < GPU_RELAYS; i++)
        if (device->relays[i].buffer) device->driver->deallocate(device, device->relays[i].buffer);
}
