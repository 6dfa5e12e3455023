#include "core/formats/support/files.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[] = P_tmpdir "/fovea-test-XXXXXX";

void enter_folder(void) { cr_assert(mkdtemp(folder) && chdir(folder) == 0); }

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *position) {
    (void)info;
    (void)kind;
    (void)position;
    return remove(path);
}

void leave_folder(void) { nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

size_t read_file(const char *path, void *data, size_t size) {
    FILE *file = fopen(path, "rb");
    cr_assert(file, "there is no %s", path);
    const size_t count = fread(data, 1, size, file);
    fclose(file);
    return count;
}

int count_files(void) {
    DIR *listing = opendir(".");
    cr_assert(listing);
    int count = 0;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(listing);
    return count;
}
