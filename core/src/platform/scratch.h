/* Temporary files. They have no name, so they cannot outlive the process. */
#ifndef FOVEA_PLATFORM_SCRATCH_H
#define FOVEA_PLATFORM_SCRATCH_H

#include <fovea/base.h>

/* Refuses a folder that is missing or has too little space. */
fv_status fv_check_room(const char *folder, uint64_t bytes);
/* Claims the space too. The caller closes the descriptor unless it is negative, also on failure. */
fv_status fv_open_scratch_file(const char *folder, uint64_t bytes, int *descriptor);

#endif
