/* A plugin that registers one of everything and then goes wrong, in the way that a definition chooses. */
#include <fovea/plugin.h>

static fv_status run(const fv_call *call) {
    (void)call;
    return fv_fail(FV_ERROR_DEVICE, "a kernel of a plugin that did not load was run");
}

#define LIKE_INPUT(title)                                                                                              \
    FV_OPERATOR_TYPE(.name = (title), .inputs = FV_PORTS({"X"}), .outputs = FV_PORTS({"Y"}),                           \
                     .infer = fv_infer_like_input)

static const fv_operator_type *const types[] = {LIKE_INPUT("Faulty"), LIKE_INPUT("Relu")};

static fv_status load(fv_registrar *registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "faulty")));
    FV_TRY(fv_register_operator(registrar, types[0]));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "faulty", .op = "Faulty", .run = run)));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "cpu", .op = "Exp", .priority = 1000, .run = run)));
#if defined(TAKEN_BACKEND)
    return fv_register_backend(registrar, FV_BACKEND(.name = "cpu"));
#elif defined(TAKEN_OPERATOR)
    return fv_register_operator(registrar, types[1]);
#elif defined(HALFWAY)
    return fv_fail(FV_ERROR_DEVICE, "the firmware is missing");
#else
    return FV_OK;
#endif
}

#if defined(NO_ENTRY)
FV_API const fv_plugin some_other_name = {FV_REVISION, load};
#elif defined(NEWER)
const fv_plugin fv_plugin_entry = {FV_REVISION + 1, load};
#else
const fv_plugin fv_plugin_entry = {FV_REVISION, load};
#endif
