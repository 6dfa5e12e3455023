/* Compiled programs on disk. An entry is its content followed by a checksum, and appears by a rename, so that a reader
 * never hands half of one, or a damaged one, to a driver. Nothing is synced, since the checksum tells after a crash. */
#include "gpu.h"

#include <fcntl.h>
#include <fovea/draft.h>
#include <inttypes.h>
#include <stdlib.h>

/* FNV-1a, shifted so that the empty key is 0. */
uint64_t gpu_hash(uint64_t key, const void *data, size_t bytes) {
    const uint64_t basis = 0xcbf29ce484222325U;
    uint64_t hash = key ^ basis;
    for (size_t i = 0; i < bytes; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3U;
    return hash ^ basis;
}

static bool entry_path(const char *backend, uint64_t key, char path[FV_PATH_SIZE]) {
    char cache[FV_PATH_SIZE];
    return fv_cache_folder(cache) &&
           snprintf(path, FV_PATH_SIZE, "%s/fovea/%s-%016" PRIx64, cache, backend, key) < FV_PATH_SIZE;
}

static void *read_entry(FILE *file, uint64_t key, size_t *bytes) {
    const uint64_t size = fv_descriptor_facts(fileno(file)).bytes;
    uint64_t checksum = 0;
    if (size <= sizeof checksum) return NULL;
    *bytes = (size_t)size - sizeof checksum;
    void *data = malloc(*bytes);
    if (data && fread(data, *bytes, 1, file) == 1 && fread(&checksum, sizeof checksum, 1, file) == 1 &&
        checksum == gpu_hash(key, data, *bytes))
        return data;
    free(data);
    return NULL;
}

void *gpu_cache_load(const char *backend, uint64_t key, size_t *bytes) {
    char path[FV_PATH_SIZE];
    FILE *file = entry_path(backend, key, path) ? fv_open_stream(path, "r") : NULL;
    if (!file) return NULL;
    void *data = read_entry(file, key, bytes);
    (void)fclose(file);
    return data;
}

bool gpu_cache_writable(void) {
    char path[FV_PATH_SIZE], folder[FV_PATH_SIZE];
    if (!entry_path("", 0, path)) return false;
    snprintf(folder, sizeof folder, "%.*s", (int)fv_folder_length(path), path);
    fv_draft *trial = NULL;
    const bool writable = !fv_make_folders(folder, true) && !fv_draft_create(path, &trial);
    fv_draft_destroy(trial);
    return writable;
}

void gpu_cache_store(const char *backend, uint64_t key, const void *data, size_t bytes) {
    char path[FV_PATH_SIZE], temporary[FV_PATH_SIZE + 32];
    if (!entry_path(backend, key, path) || !gpu_cache_writable()) return;
    snprintf(temporary, sizeof temporary, "%s.%" PRIx64, path, (uint64_t)fv_nanoseconds());
    int file = -1;
    if (fv_open_descriptor(temporary, O_WRONLY | O_CREAT | O_EXCL, &file)) return;
    const uint64_t checksum = gpu_hash(key, data, bytes);
    const bool written = !fv_write_at(file, temporary, data, bytes, 0) &&
                         !fv_write_at(file, temporary, &checksum, sizeof checksum, bytes);
    fv_close_descriptor(file);
    if (!written || fv_rename_path(temporary, path)) (void)fv_remove_path(temporary);
}
