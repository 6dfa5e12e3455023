/* A backend with a right Neg and a wrong Relu, for fovea check-backend to judge. */
#include <fovea/plugin.h>

static fv_status negate(const fv_call *call) {
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0, count = fv_call_output_elements(call, 0); i < count; i++) y[i] = -x[i];
    return FV_OK;
}

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "faulty")));
    FV_TRY(fv_register_kernel(registrar,
                              FV_KERNEL(.backend = "faulty", .op = "Neg", .types = FV_TYPE(FV_F32), .run = negate)));
    return fv_register_kernel(registrar,
                              FV_KERNEL(.backend = "faulty", .op = "Relu", .types = FV_TYPE(FV_F32), .run = negate));
}
