#include "core/formats/support/files.h"
#include <fovea/draft.h>

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

SUITE_IN_FOLDER(draft);

static bool lacks_nameless_files;
static int refusals;

/* Takes the place of the C library's, to act as a file system without O_TMPFILE. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the library uses reserved names */
FV_API int openat(int folder, const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (!lacks_nameless_files || (flags & O_TMPFILE) != O_TMPFILE)
        return (int)syscall(SYS_openat, folder, path, flags, mode);
    refusals++;
    errno = EOPNOTSUPP;
    return -1;
}

static fv_draft *draft_of(const char *path, const char *text) {
    fv_draft *draft = NULL;
    assert_ok(fv_draft_create(path, &draft));
    cr_assert(write(fv_draft_descriptor(draft), text, strlen(text)) == (ssize_t)strlen(text));
    return draft;
}

static void assert_holds(const char *path, const char *text) {
    char found[64] = "";
    read_file(path, found, sizeof found - 1);
    cr_assert_str_eq(found, text);
}

static void assert_whole_or_nothing(void) {
    write_file("résumé 1", "old", 3);
    cr_assert(chmod("résumé 1", 0640) == 0);
    fv_draft_destroy(draft_of("résumé 1", "abandoned"));
    fv_draft *draft = draft_of("résumé 1", "new");
    cr_assert(count_files() == 1);
    assert_holds("résumé 1", "old");
    assert_ok(fv_draft_commit(draft));
    fv_draft_destroy(draft);
    cr_assert(count_files() == 1);
    assert_holds("résumé 1", "new");
    struct stat info;
    cr_assert(stat("résumé 1", &info) == 0 && (info.st_mode & 0777) == 0640);
}

Test(draft, replaces_a_file_whole_or_not_at_all) { assert_whole_or_nothing(); }

Test(draft, works_without_nameless_files) {
    lacks_nameless_files = true;
    assert_whole_or_nothing();
    cr_assert(refusals == 2);
}

Test(draft, writes_through_a_link) {
    write_file("target", "old", 3);
    cr_assert(symlink("target", "link") == 0);
    fv_draft *draft = draft_of("link", "new");
    assert_ok(fv_draft_commit(draft));
    fv_draft_destroy(draft);
    assert_holds("target", "new");
}

Test(draft, refuses_at_the_start_what_would_fail_at_the_end) {
    fv_draft *draft = NULL;
    cr_assert(mkfifo("pipe", 0600) == 0);
    assert_refused(fv_draft_create("missing/file", &draft), "missing/file");
    assert_refused(fv_draft_create(".", &draft), "not a regular file");
    assert_refused(fv_draft_create("pipe", &draft), "not a regular file");
    assert_refused(fv_draft_create("", &draft), "names no file");
    assert_ok(fv_draft_create("huge", &draft));
    assert_refused(fv_draft_reserve(draft, UINT64_MAX), "cannot reserve");
    fv_draft_destroy(draft);
}
