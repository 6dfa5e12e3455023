#include "text.h"

#include <errno.h>
#include <fovea/platform.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_TEXT_BYTES = 64 << 20 };

/* Lengthens the text, and returns where the new bytes go. */
static char *extend(text *self, size_t size) {
    if (!self->failed && self->size + size >= self->capacity) {
        const size_t capacity = 2 * (self->size + size) + 1;
        char *data = realloc(self->data, capacity);
        self->failed = !data;
        if (data) *self = (text){data, self->size, capacity, false};
    }
    if (self->failed) return NULL;
    self->size += size;
    self->data[self->size] = 0;
    return self->data + self->size - size;
}

void text_append(text *self, const void *bytes, size_t size) {
    char *place = size ? extend(self, size) : NULL;
    if (place) memcpy(place, bytes, size);
}

void text_print(text *self, const char *format, ...) {
    va_list values, again;
    va_start(values, format);
    va_copy(again, values);
    const int size = vsnprintf(NULL, 0, format, values);
    char *place = size > 0 ? extend(self, (size_t)size) : NULL;
    if (place) vsnprintf(place, (size_t)size + 1, format, again);
    va_end(again);
    va_end(values);
}

fv_status text_status(const text *self) { return self->failed ? fv_out_of_memory() : FV_OK; }

fv_status text_store(text *self, fv_description *description, const char *key) {
    fv_status status = text_status(self);
    if (status == FV_OK && self->size) status = fv_metadata_set(description, key, self->data, self->size);
    free(self->data);
    *self = (text){0};
    return status;
}

fv_status read_text_file(const char *path, char **content) {
    if (fv_path_facts(path).kind == FV_PATH_ABSENT && errno != EACCES) return FV_OK;
    int descriptor;
    uint64_t size;
    FV_TRY(fv_open_regular(path, &descriptor, &size));
    fv_status status =
        size > MOST_TEXT_BYTES ? fv_fail(FV_ERROR_INVALID, "'%s' is too large for metadata", path) : FV_OK;
    if (status == FV_OK) *content = calloc(size + 1, 1);
    if (status == FV_OK) status = *content ? fv_read_at(descriptor, path, *content, size, 0) : fv_out_of_memory();
    fv_close_descriptor(descriptor);
    return status;
}

fv_text real_text(double value) {
    fv_text result;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(result.text, sizeof result.text, "%.*g", digits, value);
        char *comma = strchr(result.text, ',');
        if (comma) *comma = '.';
        if (real_of(result.text, 0) == value) break;
    }
    return result;
}

bool reals_of(const char *digits, double values[], int count) {
    for (int i = 0; digits && i < count; i++) {
        char *end;
        digits += strspn(digits, ", \t\r\n");
        values[i] = fv_read_real(digits, &end);
        digits = end == digits ? NULL : end;
    }
    return digits != NULL;
}

double real_of(const char *digits, double absent) {
    double value;
    return reals_of(digits, &value, 1) ? value : absent;
}

bool starts_with(const char *string, const char *start) { return string && strncmp(string, start, strlen(start)) == 0; }

bool ends_with(const char *string, const char *end) {
    return strlen(string) >= strlen(end) && strcasecmp(string + strlen(string) - strlen(end), end) == 0;
}

const char *metadata_text(const fv_description *description, const char *key) {
    const fv_metadata *item = fv_metadata_find(description, key);
    return item ? item->data : NULL;
}

fv_status set_metadata_text(fv_description *description, const char *key, const char *string) {
    return fv_metadata_set(description, key, string, string ? strlen(string) : 0);
}

void add_channel_name(text *names, const char *name) {
    if (name) text_append(names, name, strcspn(name, "\n"));
    text_append(names, "\n", 1);
}

fv_status store_channel_names(text *names, fv_description *description) {
    if (names->size && strspn(names->data, "\n") == names->size) names->size = 0;
    return text_store(names, description, "channels");
}

fv_text next_channel_name(const char **names) {
    fv_text name = {""};
    if (!*names) return name;
    const size_t length = strcspn(*names, "\n");
    size_t kept = length < sizeof name.text ? length : sizeof name.text - 1;
    while (kept && ((*names)[kept] & 0xC0) == 0x80) kept--; /* a long one is cut between characters */
    memcpy(name.text, *names, kept);
    *names += length + ((*names)[length] != 0);
    return name;
}
