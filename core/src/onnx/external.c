#include "onnx/external.h"

#include "base/hash.h"
#include "base/memory.h"
#include "formats/io.h"
#include <inttypes.h>
#include <stdio.h>

/* Tied weights share their bytes in the file, but each may get a copy. */
enum { MOST_READINGS = 4, SPARE_BYTES = 256 << 20 };

struct fv_onnx_file {
    uint64_t key;
    fv_mapping *mapping; /* once a weight has been left in it */
    UT_hash_handle hh;
};

static const char *external_entry(const Onnx__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external; i++)
        if (strcmp(tensor->external[i]->key, key) == 0) return tensor->external[i]->value;
    return NULL;
}

/* Leaves `number` alone if there is no such entry. */
static fv_status external_number(const Onnx__Tensor *tensor, const char *key, uint64_t *number) {
    const char *text = external_entry(tensor, key);
    if (!text) return FV_OK;
    FV_REQUIRE(*text && strspn(text, "0123456789") == strlen(text), "its external %s '%s' is not a number", key, text);
    *number = strtoull(text, NULL, 10);
    return FV_OK;
}

static fv_status resolve_beside(const char *path, const char *name, char resolved[FV_PATH_SIZE]) {
    char joined[FV_PATH_SIZE];
    const int length = snprintf(joined, sizeof joined, "%.*s%s", (int)fv_folder_length(path), path, name);
    FV_REQUIRE(length >= 0 && length < FV_PATH_SIZE, "the path of its external data is too long");
    return fv_real_path(joined, resolved) ? fv_fail_io("open the external data", joined) : FV_OK;
}

static bool is_inside(const char *file, const char *folder, size_t length) {
    if (length > 0 && folder[length - 1] == '/') length--;
    return strncmp(file, folder, length) == 0 && file[length] == '/';
}

/* A model that is itself a link has two folders: download caches link a model and its data into one store. */
static fv_status locate_external(const char *path, const char *location, char file[FV_PATH_SIZE]) {
    FV_REQUIRE(location, "its external data has no location");
    FV_REQUIRE(!fv_path_is_absolute(location), "its external data '%s' lies outside the model's folder", location);
    char folder[FV_PATH_SIZE], model[FV_PATH_SIZE];
    FV_TRY(resolve_beside(path, location, file));
    FV_TRY(resolve_beside(path, ".", folder));
    FV_TRY(resolve_beside(path, path + fv_folder_length(path), model));
    FV_REQUIRE(is_inside(file, folder, strlen(folder)) || is_inside(file, model, fv_folder_length(model)),
               "its external data '%s' lies outside the model's folder", location);
    return FV_OK;
}

/* Adds the file's size to the total, unless it has been counted, under any name. */
static fv_status count_file(fv_onnx_files *files, int descriptor, const char *path, struct fv_onnx_file **file) {
    const fv_facts facts = fv_descriptor_facts(descriptor);
    if (facts.kind == FV_PATH_ABSENT) return fv_fail_io("read", path);
    const uint64_t key = fv_hash_word(fv_hash_word(0, facts.volume), facts.number);
    HASH_FIND(hh, files->seen, &key, sizeof key, *file);
    if (*file) return FV_OK;
    FV_TRY(fv_new(*file, 1));
    (*file)->key = key;
    files->stored += (double)facts.bytes;
    HASH_ADD(hh, files->seen, key, sizeof key, *file);
    if ((*file)->hh.tbl) return FV_OK;
    free(*file);
    return fv_out_of_memory();
}

static void forget_file(struct fv_onnx_file *file) {
    fv_mapping_release(file->mapping);
    free(file);
}

void fv_onnx_forget_files(fv_onnx_files *files) {
    HASH_FREE_ALL(files->seen, forget_file);
    fv_mapping_release(files->own);
}

/* Where the bytes of one weight are. */
typedef struct place {
    char path[FV_PATH_SIZE];
    int descriptor;
    uint64_t offset;
    struct fv_onnx_file *file;
} place;

/* The caller closes the descriptor if it is not -1, also on failure. */
static fv_status open_place(const Onnx__Tensor *tensor, fv_onnx_files *files, size_t bytes, place *at) {
    uint64_t length = bytes, size = 0;
    char start[32] = {0};
    *at = (place){.descriptor = -1};
    FV_TRY(external_number(tensor, "offset", &at->offset));
    FV_TRY(external_number(tensor, "length", &length));
    FV_REQUIRE(length == bytes, "its external data has %" PRIu64 " bytes, but its shape needs %zu", length, bytes);
    FV_REQUIRE(files->path, "its data is external, so the model must be loaded from its file");
    FV_TRY(locate_external(files->path, external_entry(tensor, "location"), at->path));
    FV_TRY(fv_open_regular(at->path, &at->descriptor, &size));
    if (at->offset > size || bytes > size - at->offset) {
        FV_TRY(fv_read_at(at->descriptor, at->path, start, (size_t)fv_min(sizeof start, (int64_t)size), 0));
        const char *kind = fv_recognize_file(start, sizeof start);
        return fv_fail(FV_ERROR_INVALID, "its external data '%s' is %s", at->path, kind ? kind : "truncated");
    }
    FV_TRY(count_file(files, at->descriptor, at->path, &at->file));
    files->read += (double)bytes;
    FV_REQUIRE(files->read <= MOST_READINGS * files->stored + SPARE_BYTES,
               "the weights repeat their external data more than the limit of %d times", MOST_READINGS);
    return FV_OK;
}

fv_status fv_onnx_read_external(const Onnx__Tensor *tensor, fv_onnx_files *files, size_t bytes, void **data) {
    place at;
    fv_status status = open_place(tensor, files, bytes, &at);
    if (!status) status = fv_allocate(bytes, data);
    if (!status) status = fv_read_at(at.descriptor, at.path, *data, bytes, at.offset);
    if (at.descriptor >= 0) fv_close_descriptor(at.descriptor);
    return status;
}

static fv_status map_or_read(const fv_onnx_files *files, place *at, size_t bytes, size_t element, fv_blob **value) {
    fv_mapping **mapping = &at->file->mapping;
    if (!*mapping && files->stored >= FV_ONNX_LEAST_MAPPED) {
        FV_TRY(fv_mapping_open(at->descriptor, at->path, mapping));
        if (*mapping) at->descriptor = -1;
    }
    if (*mapping) {
        FV_REQUIRE(at->offset + bytes <= (*mapping)->bytes, "its external data '%s' is being written", at->path);
        return fv_blob_map(*mapping, at->offset, bytes, element, value);
    }
    FV_TRY(fv_blob_allocate(bytes, value));
    (*value)->identity = fv_fresh_identity();
    return fv_read_at(at->descriptor, at->path, (*value)->data, bytes, at->offset);
}

fv_status fv_onnx_map_external(const Onnx__Tensor *tensor, fv_onnx_files *files, size_t bytes, size_t element,
                               fv_blob **value) {
    place at;
    fv_status status = open_place(tensor, files, bytes, &at);
    if (!status) status = map_or_read(files, &at, bytes, element, value);
    if (at.descriptor >= 0) fv_close_descriptor(at.descriptor);
    return status;
}
