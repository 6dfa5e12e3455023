/* What the library itself does with drafts, beyond <fovea/draft.h>. */
#ifndef FOVEA_PLATFORM_DRAFT_H
#define FOVEA_PLATFORM_DRAFT_H

#include <fovea/draft.h>

/* The file that the draft replaces, with the links in its last part followed. */
const char *fv_draft_path(const fv_draft *draft);
/* Whether a commit has replaced that file, even if it then failed to sync. */
bool fv_draft_is_placed(const fv_draft *draft);
/* Gives the draft the owner and the permissions of the file at `path`, if there is one. */
void fv_draft_imitate(const fv_draft *draft, const char *path);
/* Commits what the draft holds at another path. The draft can be committed again. */
fv_status fv_draft_commit_as(const fv_draft *draft, const char *path);

/* Makes `path` a symbolic link to `target`, in one step and on the disk, unless both lead to one file already. */
fv_status fv_commit_link(const char *path, const char *target);

#endif
