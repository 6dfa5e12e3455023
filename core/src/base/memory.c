#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

fv_status fv_set_string(char **string, const char *text) {
    char *copy = text ? strdup(text) : NULL;
    if (text && !copy) return fv_out_of_memory();
    free(*string);
    *string = copy;
    return FV_OK;
}

fv_status fv_format(char **string, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(string, format, arguments);
    va_end(arguments);
    if (length >= 0) return FV_OK;
    *string = NULL;
    return fv_out_of_memory();
}

fv_status fv_copy_sized(void *target, size_t size, const void *source, const char *what) {
    if (!source) return FV_OK;
    const size_t given = *(const size_t *)source;
    FV_REQUIRE(given >= sizeof given, "the struct_size of %s is not set: make the struct with its macro", what);
    FV_REQUIRE(given <= size, "the struct of %s has %zu bytes, not %zu: it is of another kind or a newer release", what,
               given, size);
    memcpy(target, source, given);
    memcpy(target, &size, sizeof size);
    return FV_OK;
}

fv_status fv_vector_grow(void *items, size_t *capacity, size_t needed, size_t size) {
    if (needed <= *capacity) return FV_OK;
    const size_t grown = needed > 2 * *capacity ? needed : 2 * *capacity;
    char *data = NULL;
    memcpy(&data, items, sizeof data);
    data = reallocarray(data, grown, size);
    if (!data) return fv_out_of_memory();
    memset(data + *capacity * size, 0, (grown - *capacity) * size);
    memcpy(items, &data, sizeof data);
    *capacity = grown;
    return FV_OK;
}

fv_status fv_vector_outgrow(void *items, size_t *capacity, size_t needed, size_t size, const void *few) {
    if (memcmp(items, &few, sizeof few) != 0) return fv_vector_grow(items, capacity, needed, size);
    const size_t grown = needed + *capacity;
    void *data = calloc(grown, size);
    if (!data) return fv_out_of_memory();
    memcpy(data, few, *capacity * size);
    memcpy(items, &data, sizeof data);
    *capacity = grown;
    return FV_OK;
}
