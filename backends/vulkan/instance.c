/* The process's one Vulkan instance, made at first use, and its devices with the best first. */
#include "backend.h"
#include "driver.h"

#include <pthread.h>
#include <string.h>

enum { MOST_DEVICES = 64 };

typedef struct listed_device {
    VkPhysicalDevice physical;
    char name[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE];
} listed_device;

static struct {
    _Atomic uint32_t owner;
    pthread_once_t once;
    VkResult result;
    VkInstance instance;
    int count;
    listed_device devices[MOST_DEVICES];
} loader = {.once = PTHREAD_ONCE_INIT};

fv_status vulkan_check(VkResult result, const char *action) {
    switch (result) {
    case VK_SUCCESS: return FV_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return fv_fail(FV_ERROR_MEMORY, "Vulkan could not %s: out of host memory", action);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return fv_fail(FV_ERROR_MEMORY, "Vulkan could not %s: out of device memory", action);
    case VK_ERROR_TOO_MANY_OBJECTS:
        return fv_fail(FV_ERROR_MEMORY, "Vulkan could not %s: the driver allows no more of them", action);
    case VK_ERROR_MEMORY_MAP_FAILED: return fv_fail(FV_ERROR_MEMORY, "Vulkan could not %s: out of addresses", action);
    case VK_ERROR_DEVICE_LOST:
        return fv_fail(FV_ERROR_DEVICE, "Vulkan could not %s: the device was lost; compile a new plan", action);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return fv_fail(FV_ERROR_DEVICE, "Vulkan could not %s: no driver is installed", action);
    case VK_ERROR_INITIALIZATION_FAILED:
        return fv_fail(FV_ERROR_DEVICE, "Vulkan could not %s: the driver failed to start", action);
    default: return fv_fail(FV_ERROR_DEVICE, "Vulkan could not %s: VkResult %d", action, (int)result);
    }
}

static void list_devices_of_type(VkPhysicalDeviceType type, const VkPhysicalDevice found[], uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(found[i], &properties);
        if (properties.deviceType != type) continue;
        listed_device *device = &loader.devices[loader.count++];
        device->physical = found[i];
        memcpy(device->name, properties.deviceName, sizeof device->name);
    }
}

static void start_loader(void) {
    static const VkPhysicalDeviceType best_first[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER, VK_PHYSICAL_DEVICE_TYPE_CPU};
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Fovea",
                                           .apiVersion = VK_API_VERSION_1_3};
    /* The loader shows a driver that is built on another interface, as MoltenVK is on Metal, only if asked. */
    static const char *const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    const VkInstanceCreateInfo plain = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    const VkInstanceCreateInfo portable = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR,
        .pApplicationInfo = &application, .enabledExtensionCount = 1, .ppEnabledExtensionNames = &portability};
    loader.result = vkCreateInstance(&portable, NULL, &loader.instance);
    if (loader.result == VK_ERROR_EXTENSION_NOT_PRESENT)
        loader.result = vkCreateInstance(&plain, NULL, &loader.instance);
    if (loader.result != VK_SUCCESS) return;

    VkPhysicalDevice found[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    loader.result = vkEnumeratePhysicalDevices(loader.instance, &count, found);
    if (loader.result == VK_INCOMPLETE) loader.result = VK_SUCCESS;
    if (loader.result != VK_SUCCESS) return;
    for (size_t i = 0; i < FV_COUNT(best_first); i++) list_devices_of_type(best_first[i], found, count);
}

fv_status vulkan_device_count(int *count) {
    *count = 0;
    FV_TRY(gpu_claim_driver(&loader.owner, "Vulkan"));
    pthread_once(&loader.once, start_loader);
    *count = loader.count;
    return vulkan_check(loader.result, "list its devices");
}

const char *vulkan_device_name(int index) {
    int count = 0;
    return vulkan_device_count(&count) == FV_OK && index >= 0 && index < count ? loader.devices[index].name : NULL;
}

VkPhysicalDevice vulkan_physical_device(int index) { return loader.devices[index].physical; }

PFN_vkVoidFunction vulkan_extension_function(const char *name) { return vkGetInstanceProcAddr(loader.instance, name); }
