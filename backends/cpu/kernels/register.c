#include "kernels/kernels.h"

/* Above the reference kernels. Another plugin's kernel of the same priority is newer, and so wins. */
enum { TUNED_PRIORITY = 1 };

#define FAMILY(name) extern const fv_kernel cpu_##name##_kernels[];
#include "kernels/list.h"
#undef FAMILY

static const fv_kernel *const families[] = {
#define FAMILY(name) cpu_##name##_kernels,
#include "kernels/list.h"
    NULL,
};

fv_status cpu_register_kernels(fv_registrar *registrar) {
    for (const fv_kernel *const *family = families; *family; family++) {
        for (const fv_kernel *entry = *family; entry->op; entry++) {
            fv_kernel kernel = *entry;
            kernel.struct_size = sizeof kernel;
            kernel.revision = FV_REVISION;
            kernel.priority = TUNED_PRIORITY;
            kernel.backend = "cpu";
            kernel.name = "tuned";
            FV_TRY(fv_register_kernel(registrar, &kernel));
        }
    }
    return FV_OK;
}
