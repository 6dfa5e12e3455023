/* Blocks: allocations on the device or the host, and imports of the caller's pages. */
#include "backend.h"

#include <inttypes.h>
#include <stdlib.h>

/* The first of the `allowed` types with those properties, or -1. */
static int find_memory_type(const vulkan_device *device, uint32_t allowed, VkMemoryPropertyFlags wanted) {
    for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (device->memory.memoryTypes[i].propertyFlags & wanted) == wanted) return (int)i;
    return -1;
}

static int find_host_type(const vulkan_device *device, uint32_t allowed) {
    const VkMemoryPropertyFlags coherent = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const int cached = find_memory_type(device, allowed, coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    return cached >= 0 ? cached : find_memory_type(device, allowed, coherent); /* which is slow to read */
}

/* Vulkan promises every buffer a device-local type and a coherent one. */
uint32_t vulkan_memory_type(const vulkan_device *device, uint32_t allowed, bool on_host) {
    return (uint32_t)(on_host ? find_host_type(device, allowed)
                              : find_memory_type(device, allowed, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT));
}

/* `external` continues the chain of its description. */
static fv_status create_buffer(const vulkan_device *device, const void *external, VkBufferUsageFlags usage,
                               vulkan_block *block, VkMemoryRequirements *needs) {
    const uint32_t families[] = {device->lanes[GPU_COMPUTE_LANE].family, device->lanes[GPU_UPLOAD_LANE].family};
    const VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        external,
        .size = block->size,
        .usage = usage | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
        .sharingMode = families[0] == families[1] ? VK_SHARING_MODE_EXCLUSIVE : VK_SHARING_MODE_CONCURRENT,
        .queueFamilyIndexCount = FV_COUNT(families),
        .pQueueFamilyIndices = families,
    };
    VULKAN_CREATE(vkCreateBuffer(device->handle, &info, NULL, &block->buffer), block->buffer, "create a buffer");
    vkGetBufferMemoryRequirements(device->handle, block->buffer, needs);
    return FV_OK;
}

/* A driver need not refuse what is past its limits. */
static fv_status give_memory(vulkan_device *device, const void *external, uint64_t bytes, uint32_t type,
                             vulkan_block *block) {
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, external, bytes, type};
    if (bytes > device->memory.memoryHeaps[device->memory.memoryTypes[type].heapIndex].size)
        return vulkan_check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocate a buffer");
    if (device->blocks == device->properties.limits.maxMemoryAllocationCount)
        return vulkan_check(VK_ERROR_TOO_MANY_OBJECTS, "allocate a buffer");
    VULKAN_CREATE(vkAllocateMemory(device->handle, &info, NULL, &block->memory), block->memory, "allocate a buffer");
    device->blocks++;
    return vulkan_check(vkBindBufferMemory(device->handle, block->buffer, block->memory, 0), "bind a buffer");
}

static fv_status fill_block(vulkan_device *device, bool on_host, vulkan_block *block) {
    VkMemoryRequirements needs;
    FV_TRY(create_buffer(device, NULL, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, block, &needs));
    FV_TRY(give_memory(device, NULL, needs.size, vulkan_memory_type(device, needs.memoryTypeBits, on_host), block));
    if (!on_host) return FV_OK;
    return vulkan_check(vkMapMemory(device->handle, block->memory, 0, VK_WHOLE_SIZE, 0, (void **)&block->mapped),
                        "map a buffer");
}

/* Some drivers refuse the pages of a file, or those that cannot be written. */
static bool take_pages(vulkan_device *device, vulkan_block *block) {
    const VkExternalMemoryHandleTypeFlagBits kind = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
    const VkExternalMemoryBufferCreateInfo external = {VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
                                                       .handleTypes = kind};
    const VkImportMemoryHostPointerInfoEXT pages = {VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
                                                    .handleType = kind, block->mapped};
    const PFN_vkGetMemoryHostPointerPropertiesEXT describe =
        (PFN_vkGetMemoryHostPointerPropertiesEXT)vkGetDeviceProcAddr(device->handle,
                                                                     "vkGetMemoryHostPointerPropertiesEXT");
    VkMemoryHostPointerPropertiesEXT offered = {VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    VkMemoryRequirements needs;
    if (describe(device->handle, kind, block->mapped, &offered) != VK_SUCCESS) return false;
    if (create_buffer(device, &external, 0, block, &needs) != FV_OK || needs.size > block->size) return false;
    const int type = find_host_type(device, needs.memoryTypeBits & offered.memoryTypeBits);
    return type >= 0 && give_memory(device, &pages, block->size, (uint32_t)type, block) == FV_OK;
}

vulkan_block *vulkan_import(vulkan_device *device, void *data, uint64_t bytes) {
    const uint64_t lead = (uintptr_t)data % IMPORT_ALIGNMENT;
    const uint64_t size = (lead + bytes + IMPORT_ALIGNMENT - 1) & -(uint64_t)IMPORT_ALIGNMENT;
    vulkan_block *block = size <= device->largest_block ? calloc(1, sizeof *block) : NULL;
    if (!block) return NULL;
    *block = (vulkan_block){.size = size, .holders = 1, .mapped = (char *)data - lead};
    if (take_pages(device, block)) return block;
    vulkan_release_block(device, block);
    return NULL;
}

fv_status vulkan_create_block(vulkan_device *device, uint64_t bytes, bool on_host, vulkan_block **block) {
    vulkan_block *made = calloc(1, sizeof *made);
    if (!made) return fv_out_of_memory();
    *made = (vulkan_block){.size = vulkan_padded_size(bytes), .holders = 1};
    const fv_status status = bytes > device->largest_block
                                 ? vulkan_check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocate so large a buffer")
                                 : fill_block(device, on_host, made);
    if (status != FV_OK) {
        vulkan_release_block(device, made);
        return fv_fail(status, "%s (%" PRIu64 " bytes were asked for)", fv_last_error(), bytes);
    }
    *block = made;
    return FV_OK;
}

void vulkan_release_block(vulkan_device *device, vulkan_block *block) {
    if (!block || --block->holders > 0) return;
    vkDestroyBuffer(device->handle, block->buffer, NULL);
    device->blocks -= block->memory != VK_NULL_HANDLE;
    vkFreeMemory(device->handle, block->memory, NULL);
    free(block);
}
