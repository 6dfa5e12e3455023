/* Pipelines from the embedded SPIR-V, each with an entry of its own in the cache on disk. All share one layout. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

fv_status vulkan_create_layouts(vulkan_device *device) {
    VkDescriptorSetLayoutBinding slots[GPU_BUFFERS];
    for (uint32_t i = 0; i < GPU_BUFFERS; i++)
        slots[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                 .bindingCount = device->slots, slots};
    VULKAN_CREATE(vkCreateDescriptorSetLayout(device->handle, &set, NULL, &device->set_layout), device->set_layout,
                  "create a layout");
    const VkPushConstantRange params = {VK_SHADER_STAGE_COMPUTE_BIT, 0, GPU_PARAMS_BYTES};
    const VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
                                               &device->set_layout, .pushConstantRangeCount = 1, &params};
    VULKAN_CREATE(vkCreatePipelineLayout(device->handle, &layout, NULL, &device->pipeline_layout),
                  device->pipeline_layout, "create a layout");
    return FV_OK;
}

static uint64_t cache_key(const vulkan_device *device, const vulkan_shader *shader, const gpu_program *program) {
    uint64_t key = gpu_hash(device->gpu.identity, &program->threads, sizeof program->threads);
    key = gpu_hash(key, program->constants, sizeof program->constants);
    return gpu_hash(key, shader->code, shader->bytes);
}

/* VK_NULL_HANDLE, which serves as no cache, if the driver cannot make one. */
static VkPipelineCache load_cache(const vulkan_device *device, uint64_t key, bool *found) {
    size_t bytes = 0;
    void *data = gpu_cache_load("vulkan", key, &bytes);
    const VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                            .initialDataSize = data ? bytes : 0, data};
    VkPipelineCache cache = VK_NULL_HANDLE;
    const VkResult result = vkCreatePipelineCache(device->handle, &info, NULL, &cache);
    *found = data != NULL;
    free(data);
    return result == VK_SUCCESS ? cache : VK_NULL_HANDLE;
}

static void store_cache(const vulkan_device *device, uint64_t key, VkPipelineCache cache) {
    size_t bytes = 0;
    if (!cache || vkGetPipelineCacheData(device->handle, cache, &bytes, NULL) != VK_SUCCESS || !bytes) return;
    void *data = malloc(bytes);
    if (data && vkGetPipelineCacheData(device->handle, cache, &bytes, data) == VK_SUCCESS)
        gpu_cache_store("vulkan", key, data, bytes);
    free(data);
}

typedef struct loaded_shader {
    VkShaderModule module;
    bool has_matrices;
} loaded_shader;

static fv_status load_shader(const vulkan_device *device, const vulkan_shader *shader, loaded_shader *loaded) {
    size_t words = shader->bytes / sizeof(uint32_t);
    uint32_t *code = malloc((words + LINKED_WORDS) * sizeof *code);
    if (!code) return fv_out_of_memory();
    memcpy(code, shader->code, shader->bytes);
    loaded->has_matrices = vulkan_link_matrices(code, &words);
    const VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = words * sizeof *code, code};
    const VkResult result = vkCreateShaderModule(device->handle, &info, NULL, &loaded->module);
    free(code);
    return vulkan_check(result, "load a shader");
}

/* Constant i has the id i; prelude.glsl has this one for the number of threads. */
enum { THREADS_ID = 100 };

static VkResult specialise(const vulkan_device *device, const loaded_shader *shader, const gpu_program *program,
                           VkPipelineCache cache, VkPipeline *pipeline) {
    VkSpecializationMapEntry entries[GPU_CONSTANTS + 1];
    for (uint32_t i = 0; i < GPU_CONSTANTS; i++)
        entries[i] = (VkSpecializationMapEntry){i, offsetof(gpu_program, constants) + i * sizeof(int32_t), 4};
    entries[GPU_CONSTANTS] = (VkSpecializationMapEntry){THREADS_ID, offsetof(gpu_program, threads), 4};
    const VkSpecializationInfo constants = {FV_COUNT(entries), entries, sizeof *program, program};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = MATRIX_SUBGROUP};
    const VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, shader->has_matrices ? &subgroup : NULL,
                  shader->has_matrices ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, shader->module, "main", &constants},
        .layout = device->pipeline_layout,
    };
    return vkCreateComputePipelines(device->handle, cache, 1, &info, NULL, pipeline);
}

static fv_status compile(const vulkan_device *device, const vulkan_shader *shader, const gpu_program *program,
                         VkPipeline *pipeline) {
    loaded_shader loaded;
    FV_TRY(load_shader(device, shader, &loaded));
    const uint64_t key = cache_key(device, shader, program);
    bool found = false;
    VkPipelineCache cache = load_cache(device, key, &found);
    const VkResult result = specialise(device, &loaded, program, cache, pipeline);
    if (result == VK_SUCCESS && !found) store_cache(device, key, cache);
    vkDestroyPipelineCache(device->handle, cache, NULL);
    vkDestroyShaderModule(device->handle, loaded.module, NULL);
    return vulkan_check(result, "compile a kernel");
}

fv_status vulkan_build(gpu_device *gpu, const gpu_program *program, void **pipeline) {
    const vulkan_shader *shader = vulkan_shaders;
    while (shader->name && strcmp(shader->name, program->kernel) != 0) shader++;
    if (!shader->name) return fv_fail(FV_ERROR_NOT_FOUND, "the Vulkan backend has no kernel '%s'", program->kernel);
    /* A handle need not fit in a pointer. */
    VkPipeline *made = malloc(sizeof(VkPipeline));
    if (!made) return fv_out_of_memory();
    const fv_status status = compile((vulkan_device *)gpu, shader, program, made);
    if (status != FV_OK) free(made);
    *pipeline = status == FV_OK ? made : NULL;
    return status;
}

void vulkan_destroy_pipeline(gpu_device *gpu, void *pipeline) {
    vkDestroyPipeline(((vulkan_device *)gpu)->handle, *(VkPipeline *)pipeline, NULL);
    free(pipeline);
}
