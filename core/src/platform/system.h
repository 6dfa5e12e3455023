/* What each system's folder supplies, beside the functions of <fovea/platform.h> that cannot fail. These leave no
 * message: a failure is false, -1 or NULL, with the reason in errno. */
#ifndef FOVEA_PLATFORM_SYSTEM_H
#define FOVEA_PLATFORM_SYSTEM_H

#include <fovea/platform.h>

/* ---- Files ---- */

/* With `waits` false, a pipe opens even if it has no writer. */
int fv_system_open(const char *path, int flags, bool waits);
FILE *fv_system_stream(int descriptor, const char *mode);
/* Some of the bytes; a read gives 0 at the end. */
int64_t fv_system_read(int descriptor, void *data, size_t bytes, uint64_t offset);
int64_t fv_system_write(int descriptor, const void *data, size_t bytes, uint64_t offset);
bool fv_system_resize(int descriptor, uint64_t bytes);
/* Makes the file at least that long, and claims the space where the file system can. */
bool fv_system_reserve(int descriptor, uint64_t bytes);
bool fv_system_sync(int descriptor);
bool fv_system_path_of(int descriptor, char path[FV_PATH_SIZE]);
/* Gives a file the owner and the permissions of the one at `model`, if there is one, as far as this process may. */
void fv_system_imitate(int descriptor, const char *model);
const void *fv_system_map(int descriptor, size_t bytes);

/* ---- Paths ---- */

/* Those that separate the parts of a path. */
extern const char fv_system_separators[];

bool fv_system_real_path(const char *path, char real[FV_PATH_SIZE]);
/* Follows the links in the last part of a path, even to a file that is yet to be made. */
bool fv_system_follow_links(char path[FV_PATH_SIZE]);
/* Visits each name in any order, until a visit fails. */
bool fv_system_list(const char *folder, bool (*visit)(void *user, const char *name), void *user);
bool fv_system_make_folder(const char *path, bool is_private);
bool fv_system_rename(const char *from, const char *to);
bool fv_system_remove(const char *path);
bool fv_system_sync_tree(const char *folder);
/* Fails for a folder that cannot be written. */
bool fv_system_free_space(const char *folder, uint64_t *bytes);

/* ---- A folder that stays the same when the working directory changes ---- */

typedef struct fv_folder fv_folder;

fv_folder *fv_folder_open(const char *path);
/* Takes NULL. */
void fv_folder_close(fv_folder *folder);
/* A new file, for reading and writing. */
int fv_folder_create(const fv_folder *folder, const char *name);
/* The same, but gone once it is closed, however the process ends. It may use the name meanwhile. */
int fv_folder_create_fleeting(const fv_folder *folder, const char *name, bool is_private);
/* Gives a fleeting file a lasting name, which not every file system can. */
bool fv_folder_adopt(const fv_folder *folder, const char *name, int descriptor);
bool fv_folder_link(const fv_folder *folder, const char *name, const char *target);
bool fv_folder_rename(const fv_folder *folder, const char *from, const char *to);
void fv_folder_remove(const fv_folder *folder, const char *name);
bool fv_folder_sync(const fv_folder *folder);
/* As fv_system_imitate(), of a file in the folder or, where `name` is NULL, of the open file `model`. */
void fv_folder_imitate(const fv_folder *folder, const char *name, int model, int descriptor);

/* ---- The process ---- */

uint64_t fv_system_process_number(void);
/* Aligned to FV_ALIGNMENT, and for free(). */
void *fv_system_allocate(size_t bytes);

#endif
