/* Moves bytes within a device, in order with its steps. */
#include "base/error.h"
#include "program/engine.h"

/* One step, prepared on a stand-in, that serves for every copy. */
typedef struct fv_copier {
    fv_graph *graph;
    fv_step step;
} fv_copier;

fv_status fv_open_copier(fv_engine *engine, fv_device *device) {
    const fv_kernel *kernel = fv_kernel_at(device->backend->name, "fused.Copy", 0);
    if (!kernel || fv_is_host(device->home)) return FV_OK;
    FV_TRY(fv_new(device->copier, 1));
    fv_copier *copier = device->copier;
    *copier = (fv_copier){fv_graph_create(), {.engine = engine, .device = device}};
    fv_tensor *x = fv_input(copier->graph, NULL, FV_U8, FV_SHAPE(1));
    const fv_tensor *y = fv_apply(copier->graph, kernel->op, NULL, FV_INPUTS(x));
    FV_TRY(fv_graph_status(copier->graph));
    return fv_step_prepare(&copier->step, y->node, kernel, 0, false);
}

void fv_close_copier(fv_device *device) {
    if (!device->copier) return;
    fv_step_release(&device->copier->step);
    fv_graph_destroy(device->copier->graph);
    free(device->copier);
}

static fv_status copy_by_kernel(const fv_device *device, const fv_memory *target, const fv_memory *source) {
    fv_step *step = &device->copier->step;
    *step->call.inputs = *source;
    *step->call.outputs = *target;
    return fv_submit(step);
}

fv_status fv_copy_within(fv_device *home, const fv_memory *target, const fv_memory *source) {
    if (fv_is_host(home)) {
        memmove(target->buffer, source->buffer, source->size);
        return FV_OK;
    }
    if (home->copier) return copy_by_kernel(home, target, source);
    FV_TRY(fv_device_flush(home));
    home->busy = true;
    return FV_CALL_OUT("the device", home->backend->copy(home->context, target, source));
}
