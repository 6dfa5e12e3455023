#include "support.h"

#include <stdarg.h>

/* Beside the budget, or without one. */
enum { LEAST_CHUNK_BYTES = 4 << 20, BUDGET_SHARE = 8, UNBUDGETED_CHUNK_BYTES = 256 << 20 };

fv_status io_print(char **text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (vasprintf(text, format, values) < 0) *text = NULL;
    va_end(values);
    return *text ? FV_OK : fv_out_of_memory();
}

void io_extend(fv_text *phrase, const char *format, ...) {
    const size_t length = strlen(phrase->text);
    va_list values;
    va_start(values, format);
    vsnprintf(phrase->text + length, sizeof phrase->text - length, format, values);
    va_end(values);
}

fv_text io_bytes_text(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    double amount = (double)bytes;
    size_t power = 0;
    for (; amount >= 1024 && power + 1 < FV_COUNT(units); power++) amount /= 1024;
    fv_text phrase = {""};
    io_extend(&phrase, "%.*f %s", power > 0, amount, units[power]);
    return phrase;
}

static bool starts_with_name(const char *message, const char *name) {
    const size_t length = strlen(name);
    return strncmp(message, name, length) == 0 && (message[length] == ':' || message[length] == ' ');
}

static bool quotes_name(const char *message, const char *name) {
    const char *quote = strchr(message, '\'');
    return quote && strncmp(quote + 1, name, strlen(name)) == 0 && quote[1 + strlen(name)] == '\'';
}

fv_status io_about(const char *subject, fv_status status) {
    if (status == FV_OK || starts_with_name(fv_last_error(), subject) || quotes_name(fv_last_error(), subject))
        return status;
    return fv_fail(status, "%s: %s", subject, fv_last_error());
}

void io_notice(const fv_file_options *options, const char *format, ...) {
    char text[4096];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (options->notice) options->notice(options->user, text);
}

fv_status io_copy_sized(void *copy, size_t size, const void *given) {
    const size_t given_size = given ? *(const size_t *)given : sizeof size;
    FV_REQUIRE(given_size >= sizeof size, "a struct has no struct_size: make it with its macro");
    if (given_size > size) return fv_fail(FV_ERROR_UNSUPPORTED, "a struct is from a later release of Fovea");
    if (given) memcpy(copy, given, given_size);
    memcpy(copy, &size, sizeof size);
    return FV_OK;
}

const char *io_spill_folder(const fv_file_options *options) {
    return options->flags & FV_NO_SPILL ? NULL : options->spill_folder ? options->spill_folder : ".";
}

uint64_t io_chunk_memory(const fv_file_options *options) {
    const uint64_t share = options->memory / BUDGET_SHARE;
    return !options->memory ? UNBUDGETED_CHUNK_BYTES : share > LEAST_CHUNK_BYTES ? share : LEAST_CHUNK_BYTES;
}

fv_status io_check_codec(const fv_file_options *options, uint64_t bytes, const char *activity) {
    if (!options->memory || bytes <= options->memory + LEAST_CHUNK_BYTES) return FV_OK;
    return fv_fail(FV_ERROR_MEMORY, "it needs --memory %" PRIu64 "M or more to be %s", (bytes >> 20) + 1, activity);
}

fv_status io_create_scratch(const char *folder, fv_draft **file) {
    char *path = NULL;
    FV_TRY(io_print(&path, "%s/temporary.fovea", folder));
    const fv_status status = fv_draft_create(path, file);
    free(path);
    return status;
}

fv_text io_name_of(const char *path) {
    char trimmed[FV_PATH_SIZE];
    snprintf(trimmed, sizeof trimmed, "%s", path);
    for (size_t length = strlen(trimmed); length > 1 && fv_folder_length(trimmed) == length;) trimmed[--length] = '\0';
    fv_text name = {""};
    io_extend(&name, "%s", trimmed + fv_folder_length(trimmed));
    return name;
}
