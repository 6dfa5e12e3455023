/* What the machine offers this process. */
#ifndef FOVEA_PLATFORM_MACHINE_H
#define FOVEA_PLATFORM_MACHINE_H

#include <stdint.h>

/* The bytes that it may use: the least of the machine's memory, its cgroups' limits and half its address space. */
uint64_t fv_machine_memory(void);

/* The least memory limit, of version 1 or 2, on the process's cgroup and those above it; UINT64_MAX if there is none.
 * `root` goes before every path that is read, and is "" for the real files. */
uint64_t fv_cgroup_memory(const char *root);

#endif
