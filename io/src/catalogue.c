#include <fovea/extension.h>
#include <fovea/file_format.h>

fv_status fv_register_format(fv_registrar *registrar, const fv_format *format) {
    return fv_register_extension(registrar, "format", format, sizeof *format);
}
