/* The pages of mapped files. Thread-safe. */
#ifndef FOVEA_PLATFORM_PAGES_H
#define FOVEA_PLATFORM_PAGES_H

#include <fovea/pages.h>

/* For a mapped file that is read in long runs: where there are such pages, they are quicker to map, read and drop. */
void fv_prefer_huge_pages(const void *data, size_t bytes);

/* Reading a mapped file that has been cut short, or whose disk fails, ends the process. Under a guard, all of the
 * mapping reads as zeros from then on. */
typedef struct fv_guard fv_guard;

/* NULL if the process should keep no more files open, or if the system has no such guards. */
fv_guard *fv_guard_create(const void *data, size_t bytes);
bool fv_guard_tripped(const fv_guard *guard);
/* Before the mapping ends. */
void fv_guard_destroy(fv_guard *guard);

#endif
