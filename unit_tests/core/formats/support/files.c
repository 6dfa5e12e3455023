#include "core/formats/support/files.h"

#include <fovea/platform.h>
#include <unistd.h>

static char folder[FV_PATH_SIZE];

void enter_folder(void) {
    snprintf(folder, sizeof folder, "%s/fovea-test-%d-%u", fv_temporary_folder(), (int)getpid(),
             (unsigned)fv_nanoseconds());
    assert_ok(fv_make_folders(folder, true));
    cr_assert(chdir(folder) == 0);
}

/* A link to a folder goes at the first try. */
static fv_status remove_tree(void *above, const char *name) {
    char path[2 * FV_PATH_SIZE];
    snprintf(path, sizeof path, "%s%s%s", (char *)above, *name ? "/" : "", name);
    return fv_remove_path(path) && !fv_list_folder(path, remove_tree, path) ? fv_remove_path(path) : FV_OK;
}

void leave_folder(void) {
    if (chdir("/") == 0) remove_tree(folder, "");
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fv_open_stream(path, "w");
    cr_assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

size_t read_file(const char *path, void *data, size_t size) {
    FILE *file = fv_open_stream(path, "r");
    cr_assert(file, "there is no %s", path);
    const size_t count = fread(data, 1, size, file);
    fclose(file);
    return count;
}

static fv_status count_file(void *count, const char *name) {
    (void)name;
    ++*(int *)count;
    return FV_OK;
}

int count_files(void) {
    int count = 0;
    assert_ok(fv_list_folder(".", count_file, &count));
    return count;
}
