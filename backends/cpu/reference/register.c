#include "reference.h"

#define FAMILY(name) extern const fv_kernel reference_##name[];
#include "list.h"
#undef FAMILY

static const fv_kernel *const families[] = {
#define FAMILY(name) reference_##name,
#include "list.h"
    NULL,
};

fv_status reference_register(fv_registrar *registrar, const char *backend) {
    for (const fv_kernel *const *family = families; *family; family++) {
        for (const fv_kernel *entry = *family; entry->op; entry++) {
            fv_kernel kernel = *entry;
            kernel.struct_size = sizeof kernel;
            kernel.revision = FV_REVISION;
            kernel.backend = backend;
            kernel.name = "reference";
            if (!kernel.types) kernel.types = UINT64_MAX; /* whatever the operator takes */
            FV_TRY(fv_register_kernel(registrar, &kernel));
        }
    }
    return FV_OK;
}
