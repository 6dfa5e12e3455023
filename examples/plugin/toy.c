/* A plugin with a backend, "toy", and an operator, BoxBlur, which it also teaches the cpu backend to run. */
#include "box_blur.h"

static fv_status relu(const fv_call *call) {
    const float *x = (const float *)fv_call_input(call, 0);
    float *y = (float *)fv_call_output(call, 0);
    for (int64_t i = 0, count = fv_call_output_elements(call, 0); i < count; i++) y[i] = x[i] < 0 ? 0 : x[i];
    return FV_OK;
}

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "toy")));
    FV_TRY(fv_register_kernel(registrar,
                              FV_KERNEL(.backend = "toy", .op = "Relu", .types = FV_TYPE(FV_F32), .run = relu)));
    FV_TRY(fv_register_operator(registrar, box_blur_type));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "toy", .op = "BoxBlur", .run = box_blur_run)));
    return fv_register_kernel(registrar, FV_KERNEL(.backend = "cpu", .op = "BoxBlur", .run = box_blur_run));
}
