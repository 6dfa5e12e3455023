/* A head holds its version, one letter, and the name of its data. The data holds its version. */
#include "platform/pair.h"
#include "system.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE_IN_FOLDER(pair);

static fv_status write_data(void *version, fv_draft *draft) {
    return dprintf(fv_draft_descriptor(draft), "%s", (char *)version) > 0 ? FV_OK : fv_fail_io("write", "data");
}

static fv_status write_head(void *version, fv_draft *draft, const char *data_name) {
    return dprintf(fv_draft_descriptor(draft), "%s%s", (char *)version, data_name) > 0 ? FV_OK
                                                                                       : fv_fail_io("write", "head");
}

static fv_status save(const char *path, char *version) {
    return fv_save_pair(&(fv_pair){path, write_data, write_head, version});
}

/* As a reader finds it: the data is looked for beside the path that was opened. */
static char version_in(const char *folder, const char *name) {
    char path[256], head[64] = "", data = 0;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    read_file(path, head, sizeof head - 1);
    snprintf(path, sizeof path, "%s/%s", folder, head + 1);
    read_file(path, &data, 1);
    cr_assert(data == *head, "'%s' of version %c has data of version %c", name, *head, data);
    return data;
}

static bool crashes(const char *path, char *version, int step) {
    const pid_t child = fork();
    if (child == 0) {
        mock = (file_system){.crash_at = step, .lacks_nameless_files = mock.lacks_nameless_files};
        _exit(save(path, version));
    }
    int outcome = 0;
    cr_assert(waitpid(child, &outcome, 0) == child && WIFEXITED(outcome));
    cr_assert(WEXITSTATUS(outcome) == CRASHED || WEXITSTATUS(outcome) == FV_OK);
    return WEXITSTATUS(outcome) == CRASHED;
}

static void assert_whole_after_two_crashes(void) {
    int first = 0;
    do {
        first++;
        for (int second = 1; second <= 12; second++) {
            assert_ok(save("m", "a"));
            crashes("m", "b", first);
            const char survivor = version_in(".", "m");
            crashes("m", "c", second);
            cr_assert(version_in(".", "m") == survivor || version_in(".", "m") == 'c');
        }
    } while (crashes("m", "d", first));
    cr_assert(first > 12 && version_in(".", "m") == 'd');
    cr_assert(access("m.data", F_OK) == 0 && access("m.data.interim0", F_OK) != 0);
}

Test(pair, is_whole_after_a_crash_at_any_step_and_another_in_the_next_save) { assert_whole_after_two_crashes(); }

Test(pair, is_so_without_nameless_files) {
    mock.lacks_nameless_files = true;
    assert_whole_after_two_crashes();
}

Test(pair, is_whole_after_a_failure_at_any_step) {
    for (int step = 1; step <= 12; step++) {
        mock = (file_system){0};
        assert_ok(save("m", "a"));
        cr_assert(count_files() == 2);
        mock = (file_system){.fail_at = step};
        assert_refused(save("m", "b"), strerror(EIO));
        cr_assert(version_in(".", "m") == 'b' || count_files() == 2);
    }
}

Test(pair, opens_by_a_link_and_by_its_own_path) {
    cr_assert(mkdir("store", 0700) == 0 && symlink("store/real", "link") == 0);
    int step = 0;
    for (bool crashed = true; crashed;) {
        assert_ok(save("link", "a"));
        crashed = crashes("link", "b", ++step);
        cr_assert(version_in(".", "link") == version_in("store", "real"));
    }
    cr_assert(version_in("store", "real") == 'b');
}

Test(pair, gives_new_data_the_permissions_of_its_head) {
    struct stat info;
    write_file("m", "old", 3);
    cr_assert(chmod("m", 0600) == 0);
    assert_ok(save("m", "a"));
    cr_assert(stat("m.data", &info) == 0 && (info.st_mode & 0777) == 0600 && info.st_nlink == 1);
}
