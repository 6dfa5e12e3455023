/* What the machine offers this process. */
#ifndef FOVEA_PLATFORM_MACHINE_H
#define FOVEA_PLATFORM_MACHINE_H

#include <stdint.h>

/* The bytes that it may use: the least of the machine's memory, the limit of its container or job, and half its address
 * space. */
uint64_t fv_machine_memory(void);

#endif
