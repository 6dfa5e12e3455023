/* Growing text, and the spelling of values and names in C. */
#ifndef FOVEA_EXPORT_TEXT_H
#define FOVEA_EXPORT_TEXT_H

#include <fovea/array.h>
#include <stdarg.h>

/* Starts zeroed. Once memory has run out it takes no more, so it is checked just once, at the end. */
typedef struct text {
    char *data;
    size_t length, capacity;
    bool failed;
} text;

void text_free(text *t);
static inline const char *string_of(const text *t) { return t->data ? t->data : ""; }
static inline fv_status text_status(const text *t) { return t->failed ? fv_out_of_memory() : FV_OK; }

void put_bytes(text *t, const void *bytes, size_t count);
void put(text *t, const char *format, ...) FV_PRINTF(2, 3);
void put_list(text *t, const char *format, va_list arguments) FV_PRINTF(2, 0);
void put_text(text *t, const text *other);

/* The name of the type in C; NULL if it has none. */
const char *c_type(fv_dtype dtype);
void put_float(text *t, float value);
/* "static const TYPE NAME[COUNT] = {...};" */
void put_array(text *t, const char *name, fv_dtype dtype, int64_t count, const void *values);

/* A name from the model, in quotes, spelt so that it can stand in a comment whatever it holds. */
void put_label(text *t, const char *name);
/* `source` with `prefix` for "model" in the names of C and of files, but not in labels. */
void put_with_prefix(text *t, const text *source, const char *prefix);

#endif
