/* Asks a device whether its matrices take weights straight from registers; see matrix_lanes.h. */
#include "product.h"

enum { LANES = 32 };

static const struct {
    fv_dtype type;
    gpu_program program;
} probes[] = {
    {FV_F16, {"matrix_probe", LANES}}, {FV_F32, {"matrix_split_probe", LANES}}, {FV_I8, {"matrix_byte_probe", LANES}}};

static fv_status run_probes(gpu_device *device, void *buffer, bool *in_lanes) {
    uint32_t agrees[FV_COUNT(probes)][GPU_ALIGNMENT / sizeof(uint32_t)];
    gpu_dispatch dispatches[FV_COUNT(probes)];
    const int32_t unused = 0;
    size_t count = 0;
    for (size_t i = 0; i < FV_COUNT(probes); i++) {
        if (!gpu_matrix_pieces(device, probes[i].type)) continue;
        const fv_memory own = {buffer, count * sizeof *agrees, sizeof *agrees};
        dispatches[count++] = (gpu_dispatch){
            probes[i].program, {{GPU_FROM_PACK, .memory = own, .written = true}}, {1, 1, 1}, GPU_PARAMS(unused)};
    }
    FV_TRY(gpu_run_dispatches(device, dispatches, count, (fv_memory){buffer, 0, count * sizeof *agrees}, agrees));
    *in_lanes = true;
    for (size_t i = 0; i < count * LANES; i++) *in_lanes &= agrees[i / LANES][i % LANES] == 1;
    return FV_OK;
}

fv_status product_probe_lanes(gpu_device *device) {
    void *buffer = NULL;
    if (!device->matrices) return FV_OK;
    FV_TRY(device->driver->allocate(device, FV_COUNT(probes) * GPU_ALIGNMENT, &buffer));
    const fv_status status = run_probes(device, buffer, &device->in_lanes);
    device->driver->deallocate(device, buffer);
    return status;
}
