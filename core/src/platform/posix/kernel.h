/* Where Linux and macOS differ. Failures are as in "platform/system.h". */
#ifndef FOVEA_PLATFORM_KERNEL_H
#define FOVEA_PLATFORM_KERNEL_H

#include "platform/system.h"

/* The flag for opening a folder only to work in it. */
extern const int fv_kernel_folder_access;
/* Where users' caches are, in their home. */
extern const char fv_kernel_cache_folder[];

/* A file that never has a name. EOPNOTSUPP where the file system has none. */
int fv_kernel_create_nameless(int folder, unsigned mode);
bool fv_kernel_adopt(int folder, const char *name, int descriptor);
/* EOPNOTSUPP where space cannot be claimed. */
bool fv_kernel_claim(int descriptor, uint64_t bytes);
bool fv_kernel_sync(int descriptor);
/* The whole file system that it is on. */
bool fv_kernel_sync_volume(int descriptor);
/* Whether reads and writes go straight to the disk. Not every file system can. */
bool fv_kernel_pass_cache(int descriptor, bool passes);
/* Only advice. */
void fv_kernel_use_huge_pages(void *data, size_t bytes);
/* UINT64_MAX if there is none. */
uint64_t fv_kernel_memory_limit(void);

#endif
