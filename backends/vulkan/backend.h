/* The Vulkan runtime under the shared GPU operators. Each plan opens a logical device of its own. */
#ifndef FOVEA_VULKAN_BACKEND_H
#define FOVEA_VULKAN_BACKEND_H

#include "gpu.h"

#include <vulkan/vulkan.h>

GPU_DECLARE_HOOKS(vulkan);

/* ---- instance.c ---- */

/* Turns a result into a status, with a message that completes "could not ...". */
fv_status vulkan_check(VkResult result, const char *action);
#define VULKAN_TRY(call, action) FV_TRY(vulkan_check((call), (action)))
/* For a call that makes a handle, of which it may leave anything if it fails. */
#define VULKAN_CREATE(call, handle, action)                                                                            \
    do {                                                                                                               \
        const VkResult outcome = (call);                                                                               \
        if (outcome != VK_SUCCESS) (handle) = VK_NULL_HANDLE;                                                          \
        VULKAN_TRY(outcome, action);                                                                                   \
    } while (0)

/* `index` is below what vulkan_device_count() gave. */
VkPhysicalDevice vulkan_physical_device(int index);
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

enum { LANE_DEPTH = 8 };

/* A submission, which is in flight while its ticket is not 0. */
typedef struct vulkan_job {
    uint64_t ticket;
    uint64_t number;          /* to which it, or a later job, raises the lane's timeline; 0 until one is sent to */
    VkCommandBuffer commands; /* of a copy */
    const vulkan_block *staging;
    vulkan_block *imported; /* which it holds */
    void *target;           /* of a download that waits in `staging` */
    uint64_t target_bytes;
} vulkan_job;

enum { STAGING_DEPTH = 8 };

/* Host memory through which the transfers of one direction pass in turn, a piece to a block. */
typedef struct vulkan_staging {
    vulkan_block *blocks[STAGING_DEPTH];
    uint64_t tickets[STAGING_DEPTH]; /* of their last jobs */
    unsigned used;
} vulkan_staging;

/* Lanes share a queue where the device has none that only copies. */
typedef struct vulkan_lane {
    uint32_t family, index;
    VkQueue queue;
    VkCommandPool pool;
    VkSemaphore finished; /* a timeline of how many jobs are over */
    vulkan_job jobs[LANE_DEPTH];
    uint64_t submitted, signalled; /* how many jobs there have been, and how many of them have a number */
    uint64_t awaited[GPU_LANES];   /* the points on the other timelines for which its next job waits, or 0 */
} vulkan_lane;

typedef struct vulkan_device {
    gpu_device gpu;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    VkDevice handle;
    uint32_t timestamp_bits;
    uint32_t slots;       /* of every kernel */
    uint32_t most_groups; /* on each axis of a grid; at least 65535 */

    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout;

    vulkan_block *open_block; /* from which small buffers are cut */
    vulkan_block *pinned;
    vulkan_buffer fault;       /* in host memory */
    void *placeholder;         /* the buffer in empty slots */
    vulkan_staging staging[2]; /* for downloads and for uploads */
    uint64_t largest_block, staging_bytes;
    uint32_t blocks;
    bool imports; /* it copies straight from and to the caller's pages */

    vulkan_lane lanes[GPU_LANES];
    uint64_t ticket; /* of the latest job */
    bool is_subset;  /* it has PORTABILITY_EXTENSION */
    bool lost;       /* then no job is in flight, and none is taken */
} vulkan_device;

/* No system has smaller pages, so rounding an array to these reaches nothing that is not mapped. */
enum { IMPORT_ALIGNMENT = 4096 };

/* A device that has this must be opened with it. */
#define PORTABILITY_EXTENSION "VK_KHR_portability_subset"

/* ---- matrices.c ---- */

#define MATRIX_EXTENSION "VK_KHR_cooperative_matrix"
enum { MATRIX_FEATURES = 1000506000, MATRIX_SUBGROUP = 32 };

/* VkPhysicalDeviceCooperativeMatrixFeaturesKHR */
typedef struct matrix_features {
    VkStructureType type;
    void *next;
    VkBool32 enabled, robust;
} matrix_features;

#define BFLOAT_EXTENSION "VK_KHR_shader_bfloat16"
enum { BFLOAT_FEATURES = 1000141000 };

/* VkPhysicalDeviceShaderBfloat16FeaturesKHR */
typedef struct bfloat_features {
    VkStructureType type;
    void *next;
    VkBool32 enabled, dot_products, matrices;
} bfloat_features;

/* For a device that has the first extension, what gpu_device.matrices may hold. */
fv_status vulkan_list_matrices(VkPhysicalDevice physical, uint32_t *types);
/* Completes the types of a shader's matrices, and says whether it has any. The code may grow by LINKED_WORDS. */
bool vulkan_link_matrices(uint32_t code[], size_t *words);
enum { LINKED_WORDS = 4 };

/* ---- inspect.c ---- */

typedef struct vulkan_features {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    matrix_features matrices;
    bfloat_features bfloat;
} vulkan_features;

/* All off, in a chain from `core`, which holds the last three only as those types of matrices need them. */
void vulkan_chain_features(vulkan_features *features, uint32_t matrices);
/* Describes `physical` in the rest of the device and in `limits`, or refuses it. */
fv_status vulkan_inspect(vulkan_device *device, fv_device_limits *limits);

/* ---- block.c ---- */

static inline uint64_t vulkan_padded_size(uint64_t bytes) {
    return bytes ? (bytes + GPU_ALIGNMENT - 1) & -(uint64_t)GPU_ALIGNMENT : GPU_ALIGNMENT;
}

/* The best of the `allowed` types, which are a buffer's. */
uint32_t vulkan_memory_type(const vulkan_device *device, uint32_t allowed, bool on_host);
fv_status vulkan_create_block(vulkan_device *device, uint64_t bytes, bool on_host, vulkan_block **block);
void vulkan_release_block(vulkan_device *device, vulkan_block *block);
/* A block over the caller's pages that hold those bytes, or NULL if the driver will not take them. The caller may free
 * or remap them after any wait, so it is released with the last job of its transfer, and never used again. */
vulkan_block *vulkan_import(vulkan_device *device, void *data, uint64_t bytes);

/* ---- memory.c ---- */

/* The pinned block that holds all those bytes, or NULL. */
const vulkan_block *vulkan_find_pinned(const vulkan_device *device, const void *data, uint64_t bytes);
VkDescriptorBufferInfo vulkan_locate(const fv_memory *memory);

/* ---- queue.c ---- */

fv_status vulkan_open_lanes(vulkan_device *device);
void vulkan_close_lanes(vulkan_device *device);
fv_status vulkan_allocate_commands(const vulkan_device *device, const vulkan_lane *lane, VkCommandBuffer *commands);
/* The job that the lane will submit next, once the last that had its place is over. */
fv_status vulkan_take_job(vulkan_device *device, vulkan_lane *lane, vulkan_job **job);
/* Submits that job, with commands that start with a barrier. `relay` may be NULL. `awaited` says that someone will soon
 * wait for it. */
fv_status vulkan_submit(vulkan_device *device, vulkan_lane *lane, VkCommandBuffer commands, gpu_relay *relay,
                        bool awaited);
/* Waits for the jobs up to that ticket, and delivers their downloads. The next wait reports a failure. */
void vulkan_finish_jobs(vulkan_device *device, uint64_t last);
/* The same for that job, which may be over, and for no more of the earlier ones than it needs. */
void vulkan_finish_job(vulkan_device *device, uint64_t ticket);
/* The same for every download that waits in staging on its way to those bytes. */
void vulkan_deliver_to(vulkan_device *device, const void *host, uint64_t bytes);
/* Before freeing what jobs may use. */
void vulkan_drain(vulkan_device *device);

/* ---- order.c ---- */

/* A launch's place in a recording. Those of one level share no memory that any of them writes. */
typedef struct vulkan_place {
    uint32_t level, launch;
} vulkan_place;

/* Gives the launches an order with few levels, and so few barriers. With `by_step`, no level mixes steps. */
void vulkan_order_launches(const gpu_sequence *sequence, bool by_step, vulkan_place places[]);

/* ---- pipeline.c ---- */

/* The SPIR-V that the build embeds; the list ends with a NULL name. */
typedef struct vulkan_shader {
    const char *name;
    const uint32_t *code;
    size_t bytes;
} vulkan_shader;
extern const vulkan_shader vulkan_shaders[];

fv_status vulkan_create_layouts(vulkan_device *device);

#endif
