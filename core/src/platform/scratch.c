#include "platform/scratch.h"

#include "platform/path.h"
#include "platform/system.h"

#include <inttypes.h>

static fv_status refuse_folder(const char *folder) {
    if (errno == ENOMEM) return fv_out_of_memory();
    return fv_fail(FV_ERROR_IO, "cannot use '%s' for temporary files: %s", folder, strerror(errno));
}

fv_status fv_check_room(const char *folder, uint64_t bytes) {
    uint64_t room = 0;
    if (!fv_system_free_space(folder, &room)) return refuse_folder(folder);
    if (bytes <= room) return FV_OK;
    return fv_fail(FV_ERROR_IO, "temporary files need %" PRIu64 " bytes, and '%s' has space for %" PRIu64, bytes,
                   folder, room);
}

fv_status fv_scratch_reserve(fv_scratch_file *file, const char *folder, uint64_t bytes) {
    if (!bytes || (bytes <= file->bytes && file->owner == fv_process_generation())) return FV_OK;
    fv_scratch_close(file);
    fv_folder *opened = fv_folder_open(folder);
    const int descriptor = opened ? fv_folder_create_fleeting(opened, fv_next_passing_name().text, true) : -1;
    if (descriptor >= 0) *file = (fv_scratch_file){descriptor, bytes, fv_process_generation()};
    const fv_status status = descriptor >= 0 && fv_system_reserve(descriptor, bytes) ? FV_OK : refuse_folder(folder);
    if (status) fv_scratch_close(file);
    fv_folder_close(opened);
    return status;
}

void fv_scratch_close(fv_scratch_file *file) {
    if (file->bytes) fv_close_descriptor(file->descriptor);
    *file = (fv_scratch_file){0};
}
