/* The Vulkan runtime under the shared GPU operators. Each plan opens a logical device of its own. */
#ifndef FOVEA_VULKAN_BACKEND_H
#define FOVEA_VULKAN_BACKEND_H

#include "gpu.h"

#include <vulkan/vulkan.h>

/* ---- instance.c ---- */

/* Turns a result into a status, with a message that completes "could not ...". */
fv_status vulkan_check(VkResult result, const char *action);
#define VULKAN_TRY(call, action) FV_TRY(vulkan_check((call), (action)))

fv_status vulkan_device_count(int *count);
const char *vulkan_device_name(int device);
fv_status vulkan_physical_device(int device, VkPhysicalDevice *physical);
PFN_vkVoidFunction vulkan_extension_function(const char *name);

/* ---- The device ---- */

/* One allocation, with a Vulkan buffer over all of it. */
typedef struct vulkan_block {
    VkDeviceMemory memory;
    VkBuffer buffer;
    uint64_t size, used;
    int64_t holders;
    char *mapped;              /* NULL in device memory */
    struct vulkan_block *next; /* in the list of pinned blocks */
} vulkan_block;

/* What `allocate` gives the core: a part of a block. */
typedef struct vulkan_buffer {
    vulkan_block *block;
    uint64_t offset;
} vulkan_buffer;

typedef struct vulkan_access {
    fv_memory memory;
    bool written;
} vulkan_access;

/* Large copies have queues of their own, where the device has them, so that they overlap the runs. */
enum { LANE_COMPUTE, LANE_UPLOAD, LANE_DOWNLOAD, LANES };
enum { LANE_DEPTH = 8 };

/* A submission, which is in flight while its ticket is not 0. */
typedef struct vulkan_job {
    uint64_t ticket;
    const vulkan_access *accesses;
    size_t access_count;
    VkCommandBuffer commands; /* of a copy */
    vulkan_access copied;
    vulkan_block *staging;
    void *target; /* of a download that waits in `staging` */
} vulkan_job;

typedef struct vulkan_lane {
    uint32_t family, index;
    VkQueue queue;
    VkCommandPool pool;
    VkSemaphore finished; /* a timeline of tickets */
    vulkan_job jobs[LANE_DEPTH];
    uint64_t submitted;
} vulkan_lane;

typedef struct vulkan_device {
    gpu_device gpu;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkDevice handle;
    bool profile;
    uint32_t timestamp_bits;

    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout;

    vulkan_block *open_block; /* from which small buffers are cut */
    vulkan_block *pinned;
    vulkan_buffer fault; /* in host memory */
    void *placeholder;   /* the buffer in empty slots */
    uint64_t alignment, largest_block, staging_bytes;

    vulkan_lane lanes[LANES];
    uint64_t ticket; /* of the latest job */
} vulkan_device;

/* ---- device.c ---- */

fv_status vulkan_open(const fv_device_request *request, fv_device_limits *limits, void **context);
void vulkan_close(void *context);

/* ---- memory.c ---- */

fv_status vulkan_create_block(vulkan_device *device, uint64_t bytes, bool on_host, vulkan_block **block);
void vulkan_release_block(vulkan_device *device, vulkan_block *block);
/* The pinned block that holds all those bytes, or NULL. */
const vulkan_block *vulkan_find_pinned(const vulkan_device *device, const void *data, uint64_t bytes);
VkDescriptorBufferInfo vulkan_locate(const fv_memory *memory);
/* Whether `access` must be ordered against any of `others`. */
bool vulkan_conflicts(const vulkan_access *access, const vulkan_access others[], size_t count);

fv_status vulkan_allocate(void *context, uint64_t bytes, void **buffer);
void vulkan_deallocate(void *context, void *buffer);
fv_status vulkan_allocate_pinned(void *context, uint64_t bytes, void **data);
void vulkan_deallocate_pinned(void *context, void *data);

/* ---- queue.c ---- */

fv_status vulkan_open_lanes(vulkan_device *device);
void vulkan_close_lanes(vulkan_device *device);
fv_status vulkan_allocate_commands(const vulkan_device *device, const vulkan_lane *lane, VkCommandBuffer *commands);
/* Queues commands, which start with a barrier, on the compute lane. `accesses` is borrowed until they are waited for.
 */
fv_status vulkan_submit(vulkan_device *device, VkCommandBuffer commands, const vulkan_access accesses[], size_t count);
/* Before freeing what jobs may use. A failure means a lost device, which uses nothing any more. */
void vulkan_drain(vulkan_device *device);

fv_status vulkan_upload(void *context, const fv_memory *target, const void *source);
fv_status vulkan_download(void *context, const fv_memory *source, void *target);
fv_status vulkan_mark(void *context, uint64_t *ticket);
fv_status vulkan_wait(void *context, uint64_t ticket);

/* ---- pipeline.c ---- */

/* The SPIR-V that the build embeds; the list ends with a NULL name. */
typedef struct vulkan_shader {
    const char *name;
    const uint32_t *code;
    size_t bytes;
} vulkan_shader;
extern const vulkan_shader vulkan_shaders[];

fv_status vulkan_create_layouts(vulkan_device *device);
fv_status vulkan_build(gpu_device *gpu, const gpu_program *program, void **pipeline);
void vulkan_destroy_pipeline(gpu_device *gpu, void *pipeline);

/* ---- record.c ---- */

fv_status vulkan_launch(gpu_device *gpu, void *recording, const gpu_launch *launch);
fv_status vulkan_record(void *context, fv_call *const calls[], size_t count, void **recording);
fv_status vulkan_replay(void *context, void *recording);
void vulkan_discard(void *context, void *recording);
fv_status vulkan_timings(void *context, void *recording, double milliseconds[]);

#endif
