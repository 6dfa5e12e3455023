/* Turns the tables of operators into a backend's kernels. */
#include "internal.h"
#include "ops/formula.h"
#include "ops/lines.h"
#include "ops/parts.h"
#include "ops/product/product.h"
#include "ops/recurrent.h"
#include "ops/sliding.h"

#include <fovea/lower.h>

static const gpu_operator *const tables[] = {
#define GPU_TABLE(name) gpu_##name##_operators,
#include "ops/list.h"
#undef GPU_TABLE
    NULL};

/* The entry that has a `supports` for the node, if any does. */
static const gpu_operator *find_operator(const fv_node *node) {
    for (size_t i = 0; tables[i]; i++)
        for (const gpu_operator *entry = tables[i]; entry->op; entry++)
            if (entry->supports && (!entry->types || entry->types & FV_TYPE(fv_input_dtype(node, 0))) &&
                fv_operator_type_find(entry->op) == fv_node_type(node))
                return entry;
    return NULL;
}

static fv_status check_type(fv_dtype dtype) {
    if (dtype == FV_NO_DTYPE || FV_TYPE(dtype) & GPU_TYPES) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "the GPU backends have no %s tensors", fv_dtype_name(dtype));
}

static fv_status supports(const fv_node *node) {
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (!(fv_operator_type_input(fv_node_type(node), i)->flags & (FV_PORT_STATIC | FV_PORT_SHAPE_ONLY)))
            FV_TRY(check_type(fv_input_dtype(node, i)));
    for (int i = 0; i < fv_node_output_count(node); i++) FV_TRY(check_type(fv_output_dtype(node, i)));
    const gpu_operator *entry = find_operator(node);
    return entry ? entry->supports(node) : FV_OK;
}

static fv_status rewrite_first(void *context, fv_graph *graph) {
    FV_TRY(gpu_simplify_layers(graph));
    return gpu_split_oversize(context, graph);
}

static fv_status rewrite(void *context, fv_graph *graph) {
    FV_TRY(gpu_shorten_statistics(graph));
    FV_TRY(gpu_improve_products(context, graph));
    FV_TRY(gpu_join_formulas(graph));
    FV_TRY(gpu_split_recurrent(graph));
    return gpu_place_parts(graph);
}

static void lower_for_gpu(void *context, fv_lowering *lowering) {
    const gpu_device *device = context;
    lowering->fusions = FV_FUSE_CONV | FV_FUSE_CONV_TRANSPOSE | FV_FUSE_POOLS | FV_FUSE_GEMM | FV_FUSE_RESIDUAL |
                        FV_FUSE_ACTIVATION | FV_FUSE_ATTENTION | FV_FUSE_INTEGER_CONV | FV_FUSE_INTEGER_GEMM |
                        FV_FUSE_INTEGER_ADD | FV_FUSE_INTEGER_MOVES;
    lowering->activations = FV_ALL_ACTIVATIONS;
    lowering->types = GPU_REAL_TYPES;
    lowering->layout = FV_NHWC;
    lowering->most_spatial_axes = SLIDING_AXES;
    lowering->most_sources =
        gpu_matrix_pieces(device, device->precision == FV_FP16 ? FV_F16 : FV_F32) ? GPU_MOST_SOURCES : 1;
    lowering->precision = device->precision;
    lowering->first = rewrite_first;
}

static fv_status register_table(fv_registrar *registrar, const char *backend, const gpu_operator *table) {
    for (const gpu_operator *entry = table; entry->op; entry++) {
        const fv_kernel *kernel =
            FV_KERNEL(.backend = backend, .op = entry->op, .types = entry->types ? entry->types : GPU_TYPES,
                      .data = entry, .supports = supports, .prepare = gpu_step_prepare, .run = gpu_step_record,
                      .release = gpu_step_release);
        FV_TRY(fv_register_kernel(registrar, kernel));
    }
    return FV_OK;
}

fv_status gpu_register(fv_registrar *registrar, const fv_backend *backend) {
    fv_backend whole = *backend;
    whole.lowering = lower_for_gpu;
    whole.rewrite = rewrite;
    whole.parallel = gpu_lend_threads;
    whole.record = gpu_record;
    whole.replay = gpu_replay;
    whole.upload = gpu_upload;
    whole.download = gpu_download;
    whole.upload_early = gpu_upload_early;
    whole.download_late = gpu_download_late;
    whole.copy = gpu_copy_memory;
    FV_TRY(fv_register_backend(registrar, &whole));
    const fv_operator_type *const types[] = {&gpu_formula_type,       &gpu_recurrence_type,     &gpu_group_moment_type,
                                             gpu_wide_moments_type(), &gpu_part_type,           &gpu_join_type,
                                             &gpu_copy_type,          &gpu_normalized_gemm_type};
    for (size_t i = 0; i < FV_COUNT(types); i++) /* the other GPU backend may have come first */
        if (!fv_operator_type_find(types[i]->name)) FV_TRY(fv_register_operator(registrar, types[i]));
    for (size_t i = 0; tables[i]; i++) FV_TRY(register_table(registrar, backend->name, tables[i]));
    return fv_register_kernel(registrar,
                              FV_KERNEL(.backend = backend->name, .op = "fused.Copy", .run = gpu_record_copy));
}
