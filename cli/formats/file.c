#include "file.h"
#include "text/progress.h"
#include "text/text.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* What an image's store, or a decoder, may hold in memory outside the budget. */
enum { SMALL_BYTES = 4 << 20 };
/* Photographs compress less than this. */
enum { DENSE_RATIO = 32, LEAST_DENSE_BYTES = 1 << 20 };

#ifdef FOVEA_PNG
#define PNG_FORMAT (&png_format)
#else
#define PNG_FORMAT NULL
#endif
#ifdef FOVEA_JPEG
#define JPEG_FORMAT (&jpeg_format)
#else
#define JPEG_FORMAT NULL
#endif
#ifdef FOVEA_TIFF
#define TIFF_FORMAT (&tiff_format)
#else
#define TIFF_FORMAT NULL
#endif

typedef struct known_format {
    const char *name;
    const file_format *format; /* NULL if this build lacks it */
    const char *extensions[3];
    char signatures[4][4]; /* how a file can start; none if only its extension tells */
    size_t signature_length;
} known_format;

static const known_format known_formats[] = {
    {"NumPy", &npy_format, {".npy"}, {{'\x93', 'N', 'U', 'M'}}, 4},
    {"PNG", PNG_FORMAT, {".png"}, {{'\x89', 'P', 'N', 'G'}}, 4},
    {"JPEG", JPEG_FORMAT, {".jpg", ".jpeg"}, {"\xFF\xD8\xFF"}, 3},
    {"TIFF", TIFF_FORMAT, {".tif", ".tiff", ".btf"}, {"II*", "II+", {'M', 'M', 0, '*'}, {'M', 'M', 0, '+'}}, 4},
    {"ONNX tensor", &pb_format, {".pb"}, {""}, 0},
};

static const known_format *find_by_extension(const char *path) {
    const char *extension = strrchr(path, '.');
    for (const known_format *known = known_formats; known < known_formats + FV_COUNT(known_formats); known++)
        for (size_t i = 0; extension && i < FV_COUNT(known->extensions) && known->extensions[i]; i++)
            if (strcasecmp(extension, known->extensions[i]) == 0) return known;
    return NULL;
}

static const known_format *find_by_signature(const char start[4]) {
    for (const known_format *known = known_formats; known < known_formats + FV_COUNT(known_formats); known++)
        for (size_t i = 0; i < FV_COUNT(known->signatures) && known->signatures[i][0]; i++)
            if (memcmp(start, known->signatures[i], known->signature_length) == 0) return known;
    return NULL;
}

static fv_status adopt_format(data_file *file, const known_format *known) {
    file->format = known->format;
    if (known->format) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "%s: Fovea was built without the %s library", file->path, known->name);
}

/* Tiles read their boxes in any order, so a pipe is first emptied into a file that has no name. */
static fv_status copy_pipe(data_file *file, const store_policy *policy) {
    FV_REQUIRE(policy->folder, "%s is a pipe, and --no-spill forbids a copy of it", file->path);
    char *nameless = format_text("%s/pipe", policy->folder);
    const fv_status status = fv_draft_create(nameless, &file->draft);
    free(nameless);
    FV_TRY(status);
    const int copy = fv_draft_descriptor(file->draft), pipe = open(file->path, O_RDONLY | O_CLOEXEC);
    if (pipe < 0) return fv_fail_io("open", file->path);
    char bytes[1 << 16];
    ssize_t count = 0, written = 0;
    while (written >= 0 && (count = read(pipe, bytes, sizeof bytes)) > 0)
        for (ssize_t done = 0; done < count && written >= 0; done += written)
            written = write(copy, bytes + done, (size_t)(count - done));
    const fv_status copied = count < 0 || written < 0 ? fv_fail_io("copy the pipe", file->path) : FV_OK;
    close(pipe);
    file->source = format_text("/proc/self/fd/%d", copy);
    return copied;
}

static fv_status find_source(data_file *file, const store_policy *policy) {
    struct stat facts;
    if (stat(file->path, &facts) != 0) return fv_fail_io("open", file->path);
    if (S_ISFIFO(facts.st_mode)) return copy_pipe(file, policy);
    FV_REQUIRE(S_ISREG(facts.st_mode), "%s is not a regular file", file->path);
    file->source = format_text("%s", file->path);
    return FV_OK;
}

static fv_status read_signature(data_file *file, char start[4]) {
    FILE *stream = fopen(file->source, "rb");
    if (!stream) return fv_fail_io("open", file->path);
    struct stat facts;
    if (fread(start, 1, 4, stream) && fstat(fileno(stream), &facts) == 0) file->source_bytes = (uint64_t)facts.st_size;
    fclose(stream);
    FV_REQUIRE(file->source_bytes, "%s is empty", file->path);
    return FV_OK;
}

fv_status file_open(data_file *file, const char *path, const store_policy *policy) {
    *file = (data_file){.path = path};
    char start[4] = "";
    FV_TRY(find_source(file, policy));
    FV_TRY(read_signature(file, start));
    const known_format *known = find_by_signature(start), *named = find_by_extension(path);
    if (!known && named && !named->signature_length) known = named;
    if (!known) {
        (void)npy_format.open(file); /* the library's refusal says what the file is, where it can tell */
        return fv_fail(FV_ERROR_INVALID, "%s; an input is a .npy, .pb, PNG, JPEG or TIFF file", fv_last_error());
    }
    FV_TRY(adopt_format(file, known));
    if (!file->format->is_image) return file->format->open(file);
    FV_TRY(about(path, file->format->open(file)));
    size_t bytes;
    return about(path, fv_shape_bytes(&file->shape, file->dtype, &bytes));
}

fv_status file_name(data_file *file, const char *path) {
    *file = (data_file){.path = path};
    const known_format *known = find_by_extension(path);
    FV_REQUIRE(known, "%s: the name of an output must end in .npy, .pb, .png or .tif", path);
    FV_TRY(adopt_format(file, known));
    FV_REQUIRE(file->format->types, "%s: %s is read but not written; use .png or .tif", path, known->name);
    struct stat facts;
    FV_REQUIRE(stat(path, &facts) != 0 || S_ISREG(facts.st_mode), "%s is not a regular file", path);
    return FV_OK;
}

bool file_is_dense(const data_file *file) {
    const uint64_t bytes = file_bytes(file) + file->decoder_bytes;
    return file->format->is_image && bytes > LEAST_DENSE_BYTES && bytes / DENSE_RATIO > file->source_bytes;
}

static bool is_large_image(const data_file *file) { return file->format->is_image && file_bytes(file) > SMALL_BYTES; }

uint64_t file_disk_bytes(const data_file *file, const store_policy *policy) {
    return policy->folder && is_large_image(file) ? file_bytes(file) : 0;
}

fv_status file_check_policy(const data_file *file, const store_policy *policy) {
    if (!policy->budget) return FV_OK;
    if (!policy->folder && is_large_image(file))
        return fv_fail(FV_ERROR_MEMORY,
                       "%s: under --memory its %s of samples need a temporary file; allow one, or use .npy", file->path,
                       bytes_text(file_bytes(file)).text);
    if (file->format == &pb_format && !file->source && file_bytes(file) > policy->budget + SMALL_BYTES)
        return fv_fail(FV_ERROR_MEMORY, "%s would be held in memory, and its %s are over the budget; use .npy",
                       file->path, bytes_text(file_bytes(file)).text);
    if (file->decoder_bytes > policy->budget + SMALL_BYTES)
        return fv_fail(FV_ERROR_MEMORY, "%s needs --memory %" PRIu64 "M or more to be decoded", file->path,
                       (file->decoder_bytes >> 20) + 1);
    return FV_OK;
}

static fv_status create_image_store(data_file *file, const store_policy *policy) {
    if (!file_disk_bytes(file, policy)) {
        file->memory = allocate(file_bytes(file), 1);
        return FV_OK;
    }
    char *path = format_text("%s/samples.npy", policy->folder); /* never committed, so never named */
    const fv_status status = fv_npy_create(path, file->dtype, &file->shape, &file->npy);
    free(path);
    if (status == FV_OK) return FV_OK;
    return fv_fail(status, "no temporary file of %s in %s: %s", bytes_text(file_bytes(file)).text, policy->folder,
                   fv_last_error());
}

static fv_status run_codec(data_file *file, const char *activity, fv_status (*codec)(data_file *)) {
    progress_begin(activity);
    const fv_status status = codec(file);
    progress_end();
    return about(file->path, status);
}

fv_status file_load(data_file *file, const store_policy *policy) {
    if (!file->format->is_image) return FV_OK;
    FV_TRY(about(file->path, create_image_store(file, policy)));
    return run_codec(file, "Reading", file->format->decode);
}

fv_status file_create(data_file *file, const store_policy *policy) {
    if (!file->format->is_image) return file->format->create(file);
    FV_TRY(fv_draft_create(file->path, &file->draft));
    return about(file->path, create_image_store(file, policy));
}

fv_status file_encode(data_file *file) {
    return file->format->is_image ? run_codec(file, "Writing", file->format->encode) : FV_OK;
}

fv_status file_commit(data_file *file) {
    return file->format->is_image ? fv_draft_commit(file->draft) : file->format->commit(file);
}

void file_close(data_file *file) {
    free(file->memory);
    free(file->source);
    fv_npy_close(file->npy);
    fv_draft_destroy(file->draft);
    file->memory = file->source = NULL;
    file->npy = NULL;
    file->draft = NULL;
}
