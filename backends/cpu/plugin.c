#include "reference/reference.h"

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "cpu")));
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "reference")));
    FV_TRY(reference_register(registrar, "cpu"));
    return reference_register(registrar, "reference");
}
