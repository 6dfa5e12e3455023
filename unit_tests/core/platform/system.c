#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

file_system mock;

static int failure(int reason) {
    errno = reason;
    return -1;
}

static bool survives(char step) {
    const int number = (int)strlen(mock.steps) + 1;
    if (number < (int)sizeof mock.steps) mock.steps[number - 1] = step;
    if (number == mock.crash_at) _exit(CRASHED);
    return number != mock.fail_at;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library uses reserved names */
int openat(int folder, const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (!mock.lacks_nameless_files || (flags & O_TMPFILE) != O_TMPFILE)
        return (int)syscall(SYS_openat, folder, path, flags, mode);
    mock.refusals++;
    return failure(EOPNOTSUPP);
}

int fsync(int descriptor) {
    struct stat info;
    return fstat(descriptor, &info) == 0 && survives(S_ISDIR(info.st_mode) ? 'D' : 'F') ? 0 : failure(EIO);
}

int renameat(int old_folder, const char *old, int folder, const char *name) {
    return survives('R') ? (int)syscall(SYS_renameat2, old_folder, old, folder, name, 0) : failure(EIO);
}

int fchown(int descriptor, uid_t owner, gid_t group) {
    if (!mock.records_owners) return (int)syscall(SYS_fchown, descriptor, owner, group);
    if (owner != (uid_t)-1 && !mock.is_privileged) return failure(EPERM);
    if (owner != (uid_t)-1) mock.owner = owner;
    mock.group = group;
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
