/* Memory that comes from the system page by page, for large buffers. Threads: all of it is thread-safe. */
#ifndef FOVEA_PAGES_H
#define FOVEA_PAGES_H

#include <fovea/base.h>

FV_BEGIN_DECLS

/* Aligned to FV_ALIGNMENT, or NULL. Unlike the heap's, it has huge pages where it can, and stops being resident when it
 * is freed. */
FV_API void *fv_pages_allocate(size_t bytes);
FV_API void fv_pages_free(void *data, size_t bytes);

/* As fv_write_at(), for what will not be read soon. On Linux, pages that are whole in memory and in the file go
 * straight to the disk: that takes a fraction of the processor time of the system's cache, but waits for the disk. No
 * other thread may read or write through the descriptor meanwhile. */
FV_API fv_status fv_pages_write(int descriptor, const char *path, const void *data, size_t bytes, uint64_t offset);

FV_END_DECLS
#endif
