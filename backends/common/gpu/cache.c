/* Compiled programs on disk. An entry is its content followed by a checksum, and appears by a rename, so that a reader
 * never hands half of one, or a damaged one, to a driver. */
#include "gpu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* FNV-1a, shifted so that the empty key is 0. */
uint64_t gpu_hash(uint64_t key, const void *data, size_t bytes) {
    const uint64_t basis = 0xcbf29ce484222325U;
    uint64_t hash = key ^ basis;
    for (size_t i = 0; i < bytes; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3U;
    return hash ^ basis;
}

static bool entry_path(const char *backend, uint64_t key, const char *suffix, char path[PATH_MAX]) {
    const char *cache = secure_getenv("XDG_CACHE_HOME");
    const bool given = cache && cache[0] == '/';
    const char *root = given ? cache : secure_getenv("HOME");
    if (!root || root[0] != '/') return false;
    return snprintf(path, PATH_MAX, "%s%s/fovea/%s-%016" PRIx64 "%s", root, given ? "" : "/.cache", backend, key,
                    suffix) < PATH_MAX;
}

static void *read_entry(FILE *file, uint64_t key, size_t *bytes) {
    struct stat status;
    uint64_t checksum = 0;
    if (fstat(fileno(file), &status) != 0 || status.st_size <= (off_t)sizeof checksum) return NULL;
    *bytes = (size_t)status.st_size - sizeof checksum;
    void *data = malloc(*bytes);
    if (data && fread(data, *bytes, 1, file) == 1 && fread(&checksum, sizeof checksum, 1, file) == 1 &&
        checksum == gpu_hash(key, data, *bytes))
        return data;
    free(data);
    return NULL;
}

void *gpu_cache_load(const char *backend, uint64_t key, size_t *bytes) {
    char path[PATH_MAX];
    FILE *file = entry_path(backend, key, "", path) ? fopen(path, "rbe") : NULL;
    if (!file) return NULL;
    void *data = read_entry(file, key, bytes);
    (void)fclose(file);
    return data;
}

bool gpu_cache_writable(void) {
    char path[PATH_MAX];
    if (!entry_path("", 0, "", path)) return false;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
    *strrchr(path, '/') = '\0';
    return access(path, W_OK) == 0;
}

void gpu_cache_store(const char *backend, uint64_t key, const void *data, size_t bytes) {
    char path[PATH_MAX];
    char temporary[PATH_MAX];
    if (!entry_path(backend, key, "", path) || !entry_path(backend, key, ".XXXXXX", temporary)) return;
    const int file = gpu_cache_writable() ? mkostemp(temporary, O_CLOEXEC) : -1;
    if (file < 0) return;
    const uint64_t checksum = gpu_hash(key, data, bytes);
    const bool written =
        write(file, data, bytes) == (ssize_t)bytes && write(file, &checksum, sizeof checksum) == sizeof checksum;
    if (close(file) != 0 || !written || rename(temporary, path) != 0) (void)unlink(temporary);
}
