#include "catalogue.h"
#include "builtin.h"

#include <fovea/extension.h>
#include <strings.h>

enum { MOST_FORMATS = 128 };

/* Enough about each of Fovea's plugins to tell when to load it, and what to say if it was not built. */
typedef struct plugin_row {
    const char *name, *needs;
    const char *formats, *extensions;
    struct {
        size_t size;
        const char *bytes;
    } signatures[5];
    const char *markers[3]; /* files of which one is in each folder that it reads */
} plugin_row;

/* clang-format off */
#define TIFF_SIGNATURES {{4, "II*\0"}, {4, "II+\0"}, {4, "MM\0*"}, {4, "MM\0+"}}
static const plugin_row plugin_rows[] = {
    {"png", "libpng and libdeflate", "png", ".png", {{4, "\x89PNG"}}},
    {"jpeg", "libjpeg", "jpeg", ".jpg .jpeg", {{3, "\xFF\xD8\xFF"}}},
    {"webp", "libwebp", "webp", ".webp", {{4, "RIFF"}}},
    {"tiff", "libtiff 4.5, Expat and Jansson", "tiff cog ome-tiff imagej", ".tif .tiff .btf .ome.tif .ome.tiff .cog.tif .cog.tiff", TIFF_SIGNATURES},
    {"zarr", "Blosc and Jansson", "ome-zarr ome-zarr2 ome-zarr3 zarr zarr2 zarr3", ".zarr .ome.zarr", {{0}},
     {"zarr.json", ".zarray", ".zgroup"}},
    {"nifti", "nifticlib", "nifti", ".nii .nii.gz",
     {{4, "\x5C\1\0\0"}, {4, "\0\0\1\x5C"}, {4, "\x1C\2\0\0"}, {4, "\0\0\2\x1C"}, {2, "\x1F\x8B"}}},
    {"sound", "libsndfile", "wav flac", ".wav .flac", {{4, "RIFF"}, {4, "RIFX"}, {4, "RF64"}, {4, "fLaC"}, {3, "ID3"}}},
    {"slide", "OpenSlide", "", ".svs .ndpi .mrxs .scn .vms .vmu .bif .svslide", TIFF_SIGNATURES},
};
/* clang-format on */

/* Strangers' formats and Fovea's own are two lists of the registrar. */
static const char *const kinds[] = {"format", "own format"};
static _Thread_local bool is_loading_own;

fv_status fv_register_format(fv_registrar *registrar, const fv_format *format) {
    fv_format copy = {0};
    FV_TRY(io_copy_sized(&copy, sizeof copy, format));
    FV_REQUIRE(copy.name && copy.extensions && copy.close, "a format needs a name, extensions and a close function");
    FV_REQUIRE(!copy.open || copy.read, "the format '%s' opens files, but cannot read them", copy.name);
    FV_REQUIRE(!copy.create || (copy.write && copy.types), "the format '%s' creates files, but cannot write them",
               copy.name);
    return fv_register_extension(registrar, kinds[is_loading_own], &copy, sizeof copy);
}

typedef struct format_list {
    int count;
    const fv_format *items[MOST_FORMATS];
} format_list;

static format_list list_formats(void) {
    format_list list = {0};
    const fv_format *format;
    for (size_t kind = 0; kind < FV_COUNT(kinds); kind++)
        for (int i = 0; list.count < MOST_FORMATS - BUILTIN_FORMATS && (format = fv_extension_at(kinds[kind], i)); i++)
            list.items[list.count++] = format;
    for (int i = 0; i < BUILTIN_FORMATS; i++) list.items[list.count++] = &builtin_formats[i];
    return list;
}

static fv_status load(const plugin_row *row) {
    (void)fv_extension_at(kinds[0], 0); /* strangers' plugins load at the registrar's first use */
    is_loading_own = true;
    const fv_status status = fv_plugin_require(row->name);
    is_loading_own = false;
    if (status != FV_ERROR_IO) return status;
    if (!strcmp(row->name, FOVEA_EXTRA))
        return fv_fail(FV_ERROR_UNSUPPORTED, "%s is an extra: pip install \"fovea[%s]\"", row->needs, row->name);
    return fv_fail(FV_ERROR_UNSUPPORTED, "Fovea was built without its %s plugin, which needs %s", row->name,
                   row->needs);
}

const char *fv_format_plugin_name(int index) {
    return (size_t)index < FV_COUNT(plugin_rows) ? plugin_rows[index].name : NULL;
}

fv_status fv_format_plugin_load(const char *name) {
    for (size_t i = 0; i < FV_COUNT(plugin_rows); i++)
        if (!strcmp(plugin_rows[i].name, name)) return load(&plugin_rows[i]);
    return fv_fail(FV_ERROR_NOT_FOUND, "Fovea has no plugin for formats called '%s'", name);
}

/* The length of the longest of the words that ends the name, or with `whole` that is all of it. */
static size_t match(const char *words, const char *name, bool whole) {
    const size_t name_length = strlen(name);
    size_t best = 0;
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length > best && (whole ? length == name_length : length <= name_length) &&
            strncasecmp(name + name_length - length, words, length) == 0)
            best = length;
    }
    return best;
}

size_t catalogue_extension_length(const char *name) {
    const format_list list = list_formats();
    int64_t best = 0;
    for (int i = 0; i < list.count; i++) best = fv_max(best, (int64_t)match(list.items[i]->extensions, name, false));
    for (size_t i = 0; i < FV_COUNT(plugin_rows); i++)
        best = fv_max(best, (int64_t)match(plugin_rows[i].extensions, name, false));
    return (size_t)best;
}

bool has_video_extension(const char *path) {
    return match(builtin_formats[RAW_FORMAT].extensions, path, false) ||
           match(builtin_formats[Y4M_FORMAT].extensions, path, false);
}

bool may_hold_pictures(const char *path) {
    return match(".png .jpg .jpeg .webp", path, false) || !catalogue_extension_length(io_name_of(path).text);
}

bool is_raw_frames(const char *path) {
    return match(builtin_formats[RAW_FORMAT].extensions, path, false) ||
           !catalogue_extension_length(io_name_of(path).text);
}

bool catalogue_reads_folder(const char *path) {
    char marker[FV_PATH_SIZE];
    for (const plugin_row *row = plugin_rows; row < plugin_rows + FV_COUNT(plugin_rows); row++) {
        for (size_t i = 0; i < FV_COUNT(row->markers) && row->markers[i]; i++) {
            snprintf(marker, sizeof marker, "%s/%s", path, row->markers[i]);
            if (fv_path_facts(marker).kind == FV_PATH_FILE) return true;
        }
    }
    const format_list list = list_formats();
    for (int i = 0; i < list.count; i++)
        if (list.items[i]->flags & FV_FORMAT_FOLDER && match(list.items[i]->extensions, io_name_of(path).text, false))
            return true;
    return false;
}

typedef struct search {
    fv_text name;
    const uint8_t *start;
    size_t size;
    format_trial *trial;
    void *user;
    format_list tried;
    fv_status status; /* to fail with if no format takes the file */
    fv_text message;
} search;

static bool has_signature(const plugin_row *row, const search *file) {
    if (!file->size) return *row->markers;
    for (size_t i = 0; i < FV_COUNT(row->signatures) && row->signatures[i].size; i++)
        if (file->size >= row->signatures[i].size &&
            memcmp(file->start, row->signatures[i].bytes, row->signatures[i].size) == 0)
            return true;
    return false;
}

static bool is_candidate(const search *file, const fv_format *format, bool by_name) {
    for (int i = 0; i < file->tried.count; i++)
        if (file->tried.items[i] == format) return false;
    const bool named = match(format->extensions, file->name.text, false);
    if (!format->open || (by_name && !named)) return false;
    if (!file->size) return named || format->flags & FV_FORMAT_FOLDER;
    return format->recognises ? format->recognises(file->start, file->size) : named;
}

static void remember_failure(search *file, fv_status status) {
    if (file->status == FV_ERROR_UNSUPPORTED) return; /* a missing library is the likelier cause */
    file->status = status;
    snprintf(file->message.text, sizeof file->message.text, "%s", fv_last_error());
}

static fv_status try_loaded(search *file, bool by_name) {
    const format_list list = list_formats();
    for (int i = 0; i < list.count; i++) {
        if (!is_candidate(file, list.items[i], by_name)) continue;
        file->tried.items[file->tried.count++] = list.items[i];
        const fv_status status = file->trial(file->user, list.items[i]);
        if (status != FV_ERROR_NOT_FOUND) return status;
        if (by_name) remember_failure(file, FV_ERROR_INVALID);
    }
    return FV_ERROR_NOT_FOUND;
}

static fv_status try_plugins(search *file, bool by_name) {
    fv_status status = by_name ? FV_ERROR_NOT_FOUND : try_loaded(file, false);
    for (const plugin_row *row = plugin_rows; row < plugin_rows + FV_COUNT(plugin_rows); row++) {
        if (status != FV_ERROR_NOT_FOUND) return status;
        if (by_name ? !match(row->extensions, file->name.text, false) : !has_signature(row, file)) continue;
        if (load(row) != FV_OK) remember_failure(file, FV_ERROR_UNSUPPORTED);
        status = try_loaded(file, by_name);
    }
    return status == FV_ERROR_NOT_FOUND ? try_loaded(file, by_name) : status;
}

fv_status catalogue_try(const char *path, const uint8_t *start, size_t size, format_trial *trial, void *user) {
    search file = {io_name_of(path), start, size, trial, user, .status = FV_ERROR_NOT_FOUND};
    fv_status status = try_plugins(&file, true);
    if (status == FV_ERROR_NOT_FOUND) status = try_plugins(&file, false);
    return status == FV_ERROR_NOT_FOUND ? fv_fail(file.status, "%s", file.message.text) : status;
}

/* Of equals, the first that writes. */
static const fv_format *find_loaded(const char *file_name, const char *name) {
    const format_list list = list_formats();
    const fv_format *found = NULL;
    size_t best = 0;
    for (int i = 0; i < list.count; i++) {
        const fv_format *format = list.items[i];
        const size_t length = name ? match(format->name, name, true) : match(format->extensions, file_name, false);
        const size_t score = length ? 2 * length + !!format->create : 0;
        if (score <= best) continue;
        best = score;
        found = format;
    }
    return found;
}

static fv_status refuse_output(const char *name) {
    fv_text choices = {""};
    for (int i = 0; i < BUILTIN_FORMATS; i++)
        io_extend(&choices, " %s", name ? builtin_formats[i].name : builtin_formats[i].extensions);
    for (const plugin_row *row = plugin_rows; row < plugin_rows + FV_COUNT(plugin_rows); row++)
        if (*row->formats) io_extend(&choices, " %s", name ? row->formats : row->extensions);
    FV_REQUIRE(!name, "there is no format '%s'; there are%s", name, choices.text);
    return fv_fail(FV_ERROR_INVALID, "give --output-format, or end the output's name in one of%s", choices.text);
}

fv_status catalogue_find_writer(const char *path, const char *name, const fv_format **format) {
    const fv_text file_name = io_name_of(path);
    fv_status loaded = FV_OK;
    for (const plugin_row *row = plugin_rows; row < plugin_rows + FV_COUNT(plugin_rows) && loaded == FV_OK; row++)
        if (name ? match(row->formats, name, true) : match(row->extensions, file_name.text, false)) loaded = load(row);
    *format = find_loaded(file_name.text, name);
    if (!*format) return loaded != FV_OK ? loaded : refuse_output(name);
    FV_REQUIRE((*format)->create, "the format '%s' is read but not written; use .tif", (*format)->name);
    return FV_OK;
}
