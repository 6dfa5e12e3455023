/* Transfers that overlap runs. One tile's input and output lie where the next one's run works, so they cannot travel
 * meanwhile. They therefore pass through relays, which cost the compute lane only a copy within the device. */
#include "internal.h"

/* Below this, a hand-over between lanes costs more than the transfer. */
enum { LEAST_RELAYED = 256 << 10, MOST_RELAYED = 128 << 20 };
/* Of the budget for one relay, so that all take at most an eighth. */
enum { BUDGET_SHARE = 8 * GPU_RELAYS };

uint64_t gpu_size_relays(gpu_device *device, const fv_device_request *request) {
    device->largest_relay = (uint64_t)fv_min((int64_t)(device->room / BUDGET_SHARE), MOST_RELAYED);
    return request->memory && device->largest_relay >= LEAST_RELAYED ? GPU_RELAYS * device->largest_relay : 0;
}

/* Gives the transfer the next relay of its direction, if that can help. */
static fv_status take_relay(gpu_device *device, gpu_transfer *transfer) {
    const uint64_t bytes = transfer->memory.size;
    if (!device->streaming || bytes < LEAST_RELAYED || bytes > device->largest_relay) return FV_OK;
    gpu_relay *relay = &device->relays[(2 * device->relayed[transfer->upload]++ + transfer->upload) % GPU_RELAYS];
    if (relay->size < bytes) {
        if (relay->buffer) device->driver->deallocate(device, relay->buffer);
        relay->buffer = NULL;
        relay->size = 0;
        FV_TRY(device->driver->allocate(device, bytes, &relay->buffer));
        relay->size = bytes;
    }
    transfer->lane = transfer->upload ? GPU_UPLOAD_LANE : GPU_DOWNLOAD_LANE;
    transfer->memory = (fv_memory){relay->buffer, 0, bytes};
    transfer->relay = relay;
    return FV_OK;
}

fv_status gpu_upload(void *context, const fv_memory *target, const void *source) {
    gpu_device *device = context;
    gpu_transfer transfer = {GPU_COMPUTE_LANE, *target, (void *)source, .upload = true};
    if (!target->size) return FV_OK;
    device->streaming = device->running;
    FV_TRY(take_relay(device, &transfer));
    FV_TRY(device->driver->transfer(device, &transfer));
    return transfer.relay ? device->driver->copy(device, target, &transfer.memory, transfer.relay) : FV_OK;
}

fv_status gpu_download(void *context, const fv_memory *source, void *target) {
    gpu_device *device = context;
    gpu_transfer transfer = {GPU_COMPUTE_LANE, *source, target};
    if (!source->size) return FV_OK;
    FV_TRY(take_relay(device, &transfer));
    if (transfer.relay) FV_TRY(device->driver->copy(device, &transfer.memory, source, transfer.relay));
    return device->driver->transfer(device, &transfer);
}

fv_status gpu_copy_memory(void *context, const fv_memory *target, const fv_memory *source) {
    gpu_device *device = context;
    return source->size ? device->driver->copy(device, target, source, NULL) : FV_OK;
}

void gpu_release_relays(gpu_device *device) {
    for (int i = 0; i < GPU_RELAYS; i++)
        if (device->relays[i].buffer) device->driver->deallocate(device, device->relays[i].buffer);
}
