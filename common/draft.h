/* Files that appear whole or not at all. The library and the command each compile this in. */
#ifndef FOVEA_DRAFT_H
#define FOVEA_DRAFT_H

#include <errno.h>
#include <fovea/base.h>
#include <string.h>

/* Fails with the reason in errno, as "cannot ACTION 'PATH': REASON". */
#define fv_fail_io(action, path) fv_fail(FV_ERROR_IO, "cannot %s '%s': %s", action, path, strerror(errno))

/* A file under construction, without a name until it replaces `path` in one step. */
typedef struct fv_draft fv_draft;
fv_status fv_draft_create(const char *path, fv_draft **draft);
/* Open for reading and writing. */
int fv_draft_descriptor(const fv_draft *draft);
/* Claims disk space now, so that too little is found before the work. */
fv_status fv_draft_reserve(fv_draft *draft, uint64_t bytes);
fv_status fv_draft_commit(fv_draft *draft);
/* Without a commit, no trace is left. */
void fv_draft_destroy(fv_draft *draft);

#endif
