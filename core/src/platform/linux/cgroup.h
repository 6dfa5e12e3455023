/* The limits that containers and service managers set. */
#ifndef FOVEA_PLATFORM_CGROUP_H
#define FOVEA_PLATFORM_CGROUP_H

#include <stdint.h>

/* The least memory limit, of version 1 or 2, on the process's cgroup and those above it; UINT64_MAX if there is none.
 * `root` goes before every path that is read, and is "" for the real files. */
uint64_t fv_cgroup_memory(const char *root);

#endif
