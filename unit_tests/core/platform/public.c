/* <fovea/platform.h>, which must be the same on every system. */
#include "core/formats/support/files.h"

#include <fcntl.h>
#include <fovea/draft.h>
#include <stdatomic.h>

SUITE_IN_FOLDER(platform);

#define FOLDER "снимки 写真 🌄"

static void put(const char *path, const char *text) { write_file(path, text, strlen(text)); }

static void assert_holds(const char *path, const char *text) {
    char found[64] = "";
    read_file(path, found, sizeof found - 1);
    cr_assert_str_eq(found, text);
}

static fv_status append_name(void *names, const char *name) {
    sprintf((char *)names + strlen(names), "%s;", name);
    return FV_OK;
}

Test(platform, paths_are_unicode) {
    assert_ok(fv_make_folders(FOLDER "/a/b", false));
    assert_ok(fv_make_folders(FOLDER "/a/", false));
    put(FOLDER "/é", "one\r\n\x1a two");
    put(FOLDER "/Z", "old");
    assert_ok(fv_rename_path(FOLDER "/é", FOLDER "/Z"));
    assert_holds(FOLDER "/Z", "one\r\n\x1a two");
    put(FOLDER "/ü", "");
    char names[64] = "", real[FV_PATH_SIZE];
    assert_ok(fv_list_folder(FOLDER, append_name, names));
    cr_assert_str_eq(names, "Z;a;ü;");
    assert_ok(fv_real_path(FOLDER "/a/../ü", real));
    cr_assert(fv_path_is_absolute(real) && strstr(real, "/" FOLDER "/ü"), "%s", real);
    cr_assert_str_eq(real + fv_folder_length(real), "ü");
    assert_ok(fv_remove_path(FOLDER "/a/b"));
    assert_ok(fv_remove_path(FOLDER "/a/b"));
    cr_assert(fv_path_facts(FOLDER "/a/b").kind == FV_PATH_ABSENT && errno == ENOENT);
    cr_assert_eq(fv_path_facts(FOLDER "/a").kind, FV_PATH_FOLDER);
}

Test(platform, paths_may_be_long) {
    char path[512] = "";
    for (int i = 0; i < 30; i++) sprintf(path + strlen(path), "folder-%02d/", i);
    assert_ok(fv_make_folders(path, true));
    sprintf(path + strlen(path), "file");
    put(path, "deep");
    assert_holds(path, "deep");
}

Test(platform, failures_name_the_path) {
    int descriptor = -1;
    uint64_t size = 0;
    put("file", "");
    assert_ok(fv_make_folders("folder", false));
    cr_assert(fv_open_regular("nöne", &descriptor, &size) == FV_ERROR_IO && strstr(fv_last_error(), "'nöne': No such"));
    cr_assert(fv_open_regular("folder", &descriptor, &size) && strstr(fv_last_error(), "not a regular file"));
    cr_assert(fv_open_descriptor("file", O_WRONLY | O_CREAT | O_EXCL, &descriptor) && errno == EEXIST);
    cr_assert(fv_make_folders("file/inner", false) && strstr(fv_last_error(), "file/inner"));
    cr_assert(fv_list_folder("nöne", append_name, NULL) == FV_ERROR_IO);
}

Test(platform, offsets_pass_four_gibibytes) {
    const uint64_t offset = (1ULL << 32) + 1;
    int descriptor = -1;
    char back[4] = "";
    assert_ok(fv_open_descriptor("large", O_RDWR | O_CREAT, &descriptor));
    assert_ok(fv_write_at(descriptor, "large", "end", 3, offset));
    assert_ok(fv_read_at(descriptor, "large", back, 3, offset));
    cr_assert_str_eq(back, "end");
    cr_assert_eq(fv_descriptor_facts(descriptor).bytes, offset + 3);
    cr_assert_eq(fv_descriptor_facts(descriptor).number, fv_path_facts("large").number);
    assert_ok(fv_resize_file(descriptor, "large", 2));
    cr_assert(fv_read_at(descriptor, "large", back, 3, 0) && strstr(fv_last_error(), "truncated"));
    fv_close_descriptor(descriptor);
}

Test(platform, a_mapping_outlasts_its_descriptor_and_its_pages) {
    put("file", "mapped");
    int descriptor = -1;
    uint64_t size = 0;
    const void *data = NULL;
    assert_ok(fv_open_regular("file", &descriptor, &size));
    assert_ok(fv_map_file(descriptor, "file", size, &data));
    fv_close_descriptor(descriptor);
    fv_drop_pages((const char *)data + 1, 3);
    fv_prefetch_pages((const char *)data + 1, 3);
    cr_assert_arr_eq(data, "mapped", 6);
    fv_unmap_file(data, size);
}

Test(platform, a_draft_replaces_its_file_or_leaves_no_trace) {
    put("é", "old");
    for (int commits = 0; commits < 2; commits++) {
        fv_draft *draft = NULL;
        assert_ok(fv_draft_create("é", &draft));
        assert_ok(fv_write_at(fv_draft_descriptor(draft), "é", "new\n", 4, 0));
        if (commits) assert_ok(fv_draft_commit(draft));
        fv_draft_destroy(draft);
        assert_holds("é", commits ? "new\n" : "old");
        cr_assert_eq(count_files(), 1);
    }
}

Test(platform, a_draft_opens_by_a_path_and_is_claimed_once) {
    fv_draft *draft = NULL;
    char path[FV_PATH_SIZE];
    int again = -1;
    assert_ok(fv_draft_create("file", &draft));
    assert_ok(fv_write_at(fv_draft_descriptor(draft), "file", "same", 4, 0));
    assert_ok(fv_descriptor_path(fv_draft_descriptor(draft), path));
    assert_ok(fv_open_descriptor(path, O_RDWR, &again));
    cr_assert(fv_lock_file(again) && !fv_lock_file(fv_draft_descriptor(draft)));
    assert_holds(path, "same");
    fv_close_descriptor(again);
    cr_assert(fv_lock_file(fv_draft_descriptor(draft)));
    fv_draft_destroy(draft);
}

static void count_with_a_deep_stack(void *counter) {
    volatile char frame[1 << 20];
    for (size_t i = sizeof frame; i > 0; i -= 4096) frame[i - 1] = 1;
    atomic_fetch_add((atomic_int *)counter, frame[4095]);
}

Test(platform, threads_run_and_time_passes) {
    atomic_int counter = 0;
    fv_thread *threads[3];
    const int64_t start = fv_nanoseconds();
    for (size_t i = 0; i < FV_COUNT(threads); i++)
        assert_ok(fv_thread_start(count_with_a_deep_stack, &counter, &threads[i]));
    for (size_t i = 0; i < FV_COUNT(threads); i++) fv_thread_join(threads[i]);
    cr_assert(counter == 3 && fv_nanoseconds() > start && fv_processor_count() >= 1);
}
