/* Device and pinned memory. Drivers allow few allocations, so small buffers are cut from shared blocks. */
#include "backend.h"

#include <stdlib.h>

enum { SHARED_BLOCK_BYTES = 16 << 20, LARGEST_SHARER = SHARED_BLOCK_BYTES / 8 };

static fv_status cut_from_open_block(vulkan_device *device, uint64_t bytes, vulkan_buffer *buffer) {
    vulkan_block *block = device->open_block;
    if (!block || block->used + bytes > block->size) {
        FV_TRY(vulkan_create_block(device, SHARED_BLOCK_BYTES, false, &block));
        vulkan_release_block(device, device->open_block);
        device->open_block = block;
    }
    *buffer = (vulkan_buffer){block, block->used};
    block->used += bytes;
    block->holders++;
    return FV_OK;
}

fv_status vulkan_allocate(void *context, uint64_t bytes, void **buffer) {
    vulkan_device *device = context;
    vulkan_buffer *made = calloc(1, sizeof *made);
    if (!made) return fv_out_of_memory();
    const fv_status status = bytes > LARGEST_SHARER ? vulkan_create_block(device, bytes, false, &made->block)
                                                    : cut_from_open_block(device, vulkan_padded_size(bytes), made);
    if (status != FV_OK) free(made);
    *buffer = status == FV_OK ? made : NULL;
    return status;
}

void vulkan_deallocate(void *context, void *buffer) {
    if (!buffer) return;
    vulkan_drain(context);
    vulkan_release_block(context, ((vulkan_buffer *)buffer)->block);
    free(buffer);
}

fv_status vulkan_allocate_pinned(void *context, uint64_t bytes, void **data) {
    vulkan_device *device = context;
    vulkan_block *block = NULL;
    FV_TRY(vulkan_create_block(device, bytes, true, &block));
    block->next = device->pinned;
    device->pinned = block;
    *data = block->mapped;
    return FV_OK;
}

void vulkan_deallocate_pinned(void *context, void *data) {
    vulkan_device *device = context;
    vulkan_block **link = &device->pinned;
    while (*link && (*link)->mapped != data) link = &(*link)->next;
    vulkan_block *block = *link;
    if (!block) return;
    vulkan_drain(device);
    *link = block->next;
    vulkan_release_block(device, block);
}

const vulkan_block *vulkan_find_pinned(const vulkan_device *device, const void *data, uint64_t bytes) {
    for (const vulkan_block *block = device->pinned; block; block = block->next) {
        const uintptr_t offset = (uintptr_t)data - (uintptr_t)block->mapped;
        if (offset < block->size && bytes <= block->size - offset) return block;
    }
    return NULL;
}

VkDescriptorBufferInfo vulkan_locate(const fv_memory *memory) {
    const vulkan_buffer *buffer = memory->buffer;
    return (VkDescriptorBufferInfo){buffer->block->buffer, buffer->offset + memory->offset, memory->size};
}
