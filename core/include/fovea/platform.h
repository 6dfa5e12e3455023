/* Threads, clocks, files, mapping and signals, alike on every system: for backends, formats and commands.
 *
 * Paths are UTF-8, and '/' separates their parts everywhere. A function that fails on a path gives FV_ERROR_IO with the
 * path and the reason, which it also leaves in errno. Where there is no operating system, every such function fails.
 * Descriptors and streams are binary, are not inherited by other programs, and belong to the library's C runtime.
 * Threads: all of it is thread-safe. */
#ifndef FOVEA_PLATFORM_H
#define FOVEA_PLATFORM_H

#include <errno.h>
#include <fovea/base.h>
#include <stdio.h>
#include <string.h>

FV_BEGIN_DECLS

/* Fails with the reason in errno, as "cannot ACTION 'PATH': REASON". */
#define fv_fail_io(action, path) fv_fail(FV_ERROR_IO, "cannot %s '%s': %s", action, path, strerror(errno))

/* ---- Threads ---- */

typedef struct fv_thread fv_thread;

/* The thread gets no signals but its own faults and a profiler's. FV_ERROR_UNSUPPORTED in a build without threads. */
FV_API fv_status fv_thread_start(void (*body)(void *user), void *user, fv_thread **thread);
/* Waits for the body to return, and frees the thread. Takes NULL. */
FV_API void fv_thread_join(fv_thread *thread);
/* Only frees it: for the child of a fork, in which the thread does not exist. Takes NULL. */
FV_API void fv_thread_forget(fv_thread *thread);
/* How many processors this thread may run on. */
FV_API int fv_processor_count(void);
/* The one that it runs on now, or -1 where threads cannot be moved. */
FV_API int fv_processor_number(void);
/* Moves it to another of them, if there is one. It may come back later. */
FV_API void fv_leave_processor(void);
/* Whether they are 64-bit Arm with the dot product of bytes, which only the system can tell. */
FV_API bool fv_has_arm_dot_product(void);
/* On a processor with AMX, asks the system to let the whole process use its tiles. False if it will not. */
FV_API bool fv_permit_amx(void);

/* Never 0, and greater in the child of a fork, which has none of its parent's threads or devices. */
FV_API uint32_t fv_process_generation(void);

/* A clock that never goes back. It stands still where there is no operating system. */
FV_API int64_t fv_nanoseconds(void);

/* ---- Paths ---- */

enum { FV_PATH_SIZE = 4096 };

/* Of the part of a path before its last name, with the final separator. */
FV_API size_t fv_folder_length(const char *path);
/* Whether it starts from a root or a drive. */
FV_API bool fv_path_is_absolute(const char *path);
/* The absolute path of something that exists, with no links. */
FV_API fv_status fv_real_path(const char *path, char real[FV_PATH_SIZE]);
/* The user's folder for caches, which may not exist yet. False if there is none. */
FV_API bool fv_cache_folder(char path[FV_PATH_SIZE]);
/* TMPDIR if that is set, or else the system's folder for large temporary files. It lives for ever. */
FV_API const char *fv_temporary_folder(void);

typedef enum fv_path_kind {
    FV_PATH_ABSENT,
    FV_PATH_FILE,
    FV_PATH_FOLDER,
    FV_PATH_PIPE, /* or a socket */
    FV_PATH_OTHER,
} fv_path_kind;

typedef struct fv_facts {
    fv_path_kind kind;
    uint64_t bytes;
    uint64_t volume, number; /* together, what tells one file from another */
    int64_t modified;        /* nanoseconds since 1970 */
} fv_facts;

/* They follow links. With FV_PATH_ABSENT, errno says why. */
FV_API fv_facts fv_path_facts(const char *path);
FV_API fv_facts fv_descriptor_facts(int descriptor);

/* Visits each name but "." and "..", in the order of strcmp(), until a visit fails. */
FV_API fv_status fv_list_folder(const char *folder, fv_status (*visit)(void *user, const char *name), void *user);
/* Makes a folder and those above it, where they are missing. Only its owner may enter a private one. */
FV_API fv_status fv_make_folders(const char *path, bool is_private);
/* Replaces any file at `to` in one step. */
FV_API fv_status fv_rename_path(const char *from, const char *to);
/* A file, a link or an empty folder. It succeeds if nothing is there. */
FV_API fv_status fv_remove_path(const char *path);
/* Returns once all that is under the folder is on the disk. */
FV_API fv_status fv_sync_folder(const char *folder);

/* ---- Files ---- In what takes a descriptor, `path` is for messages. */

/* As open(), with <fcntl.h>'s O_RDONLY, O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC and O_APPEND. */
FV_API fv_status fv_open_descriptor(const char *path, int flags, int *descriptor);
/* For reading. Fails on anything but a regular file, without waiting on a pipe. */
FV_API fv_status fv_open_regular(const char *path, int *descriptor, uint64_t *size);
FV_API void fv_close_descriptor(int descriptor);
/* As fopen(), with the modes "r", "w", "a", "r+" and "w+": NULL on failure, with the reason in errno. */
FV_API FILE *fv_open_stream(const char *path, const char *mode);
/* A path that opens the same file while the descriptor is open, even a draft: for libraries that take only paths. */
FV_API fv_status fv_descriptor_path(int descriptor, char path[FV_PATH_SIZE]);
/* Claims the file until the descriptor is closed. False only if another has claimed it. */
FV_API bool fv_lock_file(int descriptor);

/* All the bytes, or a failure. They may move the descriptor's position. */
FV_API fv_status fv_read_at(int descriptor, const char *path, void *data, size_t bytes, uint64_t offset);
FV_API fv_status fv_write_at(int descriptor, const char *path, const void *data, size_t bytes, uint64_t offset);
/* Cuts the file, or extends it with zeros. */
FV_API fv_status fv_resize_file(int descriptor, const char *path, uint64_t bytes);
/* Advice that a file will not be read soon: what was written starts for the disk, and what is there leaves the cache.
 */
FV_API void fv_write_behind(int descriptor);
/* Returns once what was written is on the disk. */
FV_API fv_status fv_sync_file(int descriptor, const char *path);

/* The first `bytes` of a file, at least one, for reading. The mapping outlasts the descriptor. */
FV_API fv_status fv_map_file(int descriptor, const char *path, size_t bytes, const void **data);
FV_API void fv_unmap_file(const void *data, size_t bytes);
/* Takes the pages that a range of a mapping touches out of resident memory. They come back when they are read. */
FV_API void fv_drop_pages(const void *data, size_t bytes);
/* Asks for a range of a mapping to be read from the disk, and does not wait. */
FV_API void fv_prefetch_pages(const void *data, size_t bytes);

/* ---- Commands ---- */

/* As strtod(), with a point for the decimal mark whatever the locale. */
FV_API double fv_read_real(const char *text, char **end);

/* For the start of main(). The standard streams carry bytes as they are, a console shows UTF-8, and a limit on the size
 * of files is an error like a full disk. */
FV_API void fv_prepare_command(void);
/* As signal(), for all the ways of asking a command to stop: Ctrl-C, termination and a terminal that closes. */
FV_API void fv_handle_interruptions(void (*handler)(int signal));
FV_API bool fv_is_terminal(FILE *stream);

FV_END_DECLS
#endif
