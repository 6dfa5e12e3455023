/* Temporary files. They cannot outlive the process. */
#ifndef FOVEA_PLATFORM_SCRATCH_H
#define FOVEA_PLATFORM_SCRATCH_H

#include <fovea/base.h>

/* Refuses a folder that is missing or has too little space. */
fv_status fv_check_room(const char *folder, uint64_t bytes);

/* It starts zeroed. */
typedef struct fv_scratch_file {
    int descriptor;
    uint64_t bytes;
    uint32_t owner; /* a forked child makes a file of its own */
} fv_scratch_file;

/* Claims that much space, in a new file if there is too little. The contents may be lost. */
fv_status fv_scratch_reserve(fv_scratch_file *file, const char *folder, uint64_t bytes);
void fv_scratch_close(fv_scratch_file *file);

#endif
