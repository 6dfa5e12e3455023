#include "system.h"

#include <fovea/draft.h>
#include <sys/stat.h>
#include <unistd.h>

SUITE_IN_FOLDER(draft);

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
    mock.lacks_nameless_files = true;
    assert_whole_or_nothing();
    cr_assert(mock.refusals == 2);
}

static fv_status save(const char *path, const char *text) {
    fv_draft *draft = draft_of(path, text);
    const fv_status status = fv_draft_commit(draft);
    fv_draft_destroy(draft);
    return status;
}

Test(draft, writes_through_links_even_to_a_file_yet_to_be_made) {
    cr_assert(mkdir("a", 0700) == 0 && symlink("a/inner", "link") == 0 && symlink("target", "a/inner") == 0);
    assert_ok(save("link", "first"));
    assert_holds("a/target", "first");
    assert_ok(save("link", "second"));
    assert_holds("a/target", "second");
    cr_assert(symlink("loop", "loop") == 0);
    assert_refused(fv_draft_create("loop", &(fv_draft *){NULL}), strerror(ELOOP));
}

Test(draft, syncs_the_file_before_the_rename_and_the_folder_after) {
    assert_ok(save("file", "text"));
    cr_assert_str_eq(mock.steps, "FRD");
    mock = (file_system){.lacks_nameless_files = true};
    assert_ok(save("file", "text"));
    cr_assert_str_eq(mock.steps, "FFRD");
}

Test(draft, reports_a_failed_sync_and_keeps_the_old_file) {
    write_file("file", "old", 3);
    mock.fail_at = 1;
    assert_refused(save("file", "new"), strerror(EIO));
    assert_holds("file", "old");
    cr_assert(count_files() == 1);
}

Test(draft, keeps_the_owner_or_at_least_the_group) {
    struct stat old;
    write_file("file", "old", 3);
    cr_assert(stat("file", &old) == 0);
    for (int privileged = 0; privileged < 2; privileged++) {
        mock = (file_system){.records_owners = true, .is_privileged = privileged, .owner = 12345, .group = 12345};
        assert_ok(save("file", "new"));
        cr_assert(mock.owner == (privileged ? old.st_uid : 12345) && mock.group == old.st_gid);
    }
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
