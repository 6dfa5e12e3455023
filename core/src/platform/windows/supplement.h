/* Windows's part of ../supplement.h. Each is renamed, since some releases of MinGW-w64 declare it. */
#ifndef FOVEA_PLATFORM_WINDOWS_SUPPLEMENT_H
#define FOVEA_PLATFORM_WINDOWS_SUPPLEMENT_H

#include <malloc.h>

/* free() cannot take an aligned block here. So all of the core's blocks are of that kind, and fv_hand_over() copies the
 * rare one that its caller frees. */
#ifdef FOVEA_CORE
static inline void *fv_heap_malloc(size_t bytes) { return _aligned_malloc(bytes + !bytes, 16); }
static inline void *fv_heap_calloc(size_t count, size_t size) {
    void *data = size && count > SIZE_MAX / size ? NULL : fv_heap_malloc(count * size);
    return data ? memset(data, 0, count * size) : NULL;
}
static inline void *fv_heap_realloc(void *data, size_t bytes) { return _aligned_realloc(data, bytes + !bytes, 16); }
static inline void fv_heap_free(void *data) { _aligned_free(data); }
#define malloc fv_heap_malloc
#define calloc fv_heap_calloc
#define realloc fv_heap_realloc
#define free fv_heap_free
#endif

#define secure_getenv getenv

#define strndup fv_strndup
static inline char *strndup(const char *text, size_t most) {
    const size_t length = strnlen(text, most);
    char *copy = calloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

#define strdup fv_strdup
static inline char *strdup(const char *text) { return strndup(text, strlen(text)); }

#define vasprintf fv_vasprintf
__attribute__((format(gnu_printf, 2, 0))) static inline int vasprintf(char **text, const char *format,
                                                                      va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    const int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    *text = length < 0 ? NULL : malloc((size_t)length + 1);
    return *text ? vsnprintf(*text, (size_t)length + 1, format, arguments) : -1;
}

#define asprintf fv_asprintf
__attribute__((format(gnu_printf, 2, 3))) static inline int asprintf(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

#define stpcpy fv_stpcpy
static inline char *stpcpy(char *target, const char *text) {
    const size_t length = strlen(text);
    return (char *)memcpy(target, text, length + 1) + length;
}

#define strsep fv_strsep
static inline char *strsep(char **rest, const char *separators) {
    char *part = *rest;
    *rest = part ? strpbrk(part, separators) : NULL;
    if (*rest) *(*rest)++ = '\0';
    return part;
}

#define memmem fv_memmem
static inline void *memmem(const void *data, size_t bytes, const void *wanted, size_t length) {
    for (size_t at = 0; at + length <= bytes; at++)
        if (!memcmp((const char *)data + at, wanted, length)) return (char *)data + at;
    return NULL;
}

#endif
