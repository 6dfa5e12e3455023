/* Files that appear whole or not at all, for those who write a format of their own.
 * Threads: one uses a draft at a time. */
#ifndef FOVEA_DRAFT_H
#define FOVEA_DRAFT_H

#include <fovea/platform.h>

FV_BEGIN_DECLS

/* A file under construction. It takes its name when it is committed, and a killed process leaves nothing. */
typedef struct fv_draft fv_draft;

/* The draft is of the file that `path` leads to, through any symbolic links. FV_ERROR_IO if its folder cannot be
 * written, or if something other than a regular file is there. */
FV_API fv_status fv_draft_create(const char *path, fv_draft **draft);
/* Open for reading and writing, and the draft's to close. */
FV_API int fv_draft_descriptor(const fv_draft *draft);
/* Claims disk space now, so that too little is found before the work. The file is then at least that long. */
FV_API fv_status fv_draft_reserve(fv_draft *draft, uint64_t bytes);
/* Replaces the file in one step, and returns once that is on the disk. The new file gets the old one's owner, group and
 * permissions, as far as this process may give them. The draft must still be destroyed. */
FV_API fv_status fv_draft_commit(fv_draft *draft);
/* Without a commit, no trace is left. */
FV_API void fv_draft_destroy(fv_draft *draft);

FV_END_DECLS
#endif
