#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It stands on both sides of a label, until the prefix has been put in. */
#define LABEL_MARK '\1'

enum { LINE_WIDTH = 100, LONGEST_LABEL = 100 };

void text_free(text *t) {
    free(t->data);
    *t = (text){0};
}

static bool make_room(text *t, size_t count) {
    if (t->failed || t->length + count < t->capacity) return !t->failed;
    const size_t capacity = 2 * (t->length + count) + 64;
    char *data = realloc(t->data, capacity);
    t->failed = !data;
    if (data) *t = (text){data, t->length, capacity, false};
    return data;
}

void put_bytes(text *t, const void *bytes, size_t count) {
    if (!count || !make_room(t, count)) return;
    memcpy(t->data + t->length, bytes, count);
    t->data[t->length += count] = '\0';
}

void put_list(text *t, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    const size_t room = t->failed ? 0 : t->capacity - t->length;
    const size_t count = (size_t)vsnprintf(room ? t->data + t->length : NULL, room, format, arguments);
    if (count >= room && make_room(t, count)) vsnprintf(t->data + t->length, count + 1, format, again);
    if (!t->failed) t->length += count;
    va_end(again);
}

void put(text *t, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_list(t, format, arguments);
    va_end(arguments);
}

void put_text(text *t, const text *other) {
    put_bytes(t, other->data, other->length);
    t->failed |= other->failed;
}

/* ---- Values ---- */

const char *c_type(fv_dtype dtype) {
    static const char *const names[] = {
        [FV_F32] = "float",    [FV_F64] = "double",  [FV_U8] = "uint8_t",   [FV_I8] = "int8_t",
        [FV_U16] = "uint16_t", [FV_I16] = "int16_t", [FV_U32] = "uint32_t", [FV_I32] = "int32_t",
        [FV_U64] = "uint64_t", [FV_I64] = "int64_t", [FV_BOOL] = "uint8_t"};
    return (size_t)dtype < FV_COUNT(names) ? names[dtype] : NULL;
}

static void put_real(text *t, double value, int digits, const char *suffix) {
    if (!isfinite(value)) {
        put(t, "%s", isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY");
        return;
    }
    char local[64];
    snprintf(local, sizeof local, "%.*g", digits, value);
    const size_t whole = strspn(local, "-0123456789"); /* the locale's point follows, if there is a fraction */
    const char *rest = local + whole + strcspn(local + whole, "0123456789e");
    put(t, "%.*s%s%s%s", (int)whole, local, *rest == 'e' ? "" : ".", *rest ? rest : "0", suffix);
}

void put_float(text *t, float value) { put_real(t, value, 9, "f"); }

static void put_element(text *t, fv_dtype dtype, const void *values, int64_t index) {
    if (dtype == FV_F32) {
        put_float(t, ((const float *)values)[index]);
    } else if (dtype == FV_F64) {
        put_real(t, ((const double *)values)[index], 17, "");
    } else if (dtype == FV_U64) {
        put(t, "%" PRIu64 "u", ((const uint64_t *)values)[index]);
    } else if (fv_load_integer(values, dtype, index) == INT64_MIN) {
        put(t, "INT64_MIN");
    } else {
        put(t, "%" PRId64, fv_load_integer(values, dtype, index));
    }
}

/* C has no empty arrays. */
void put_array(text *t, const char *name, fv_dtype dtype, int64_t count, const void *values) {
    put(t, "static const %s %s[%" PRId64 "] = {%s", c_type(dtype), name, fv_max(count, 1), count ? "" : "0");
    size_t line = t->length;
    for (int64_t i = 0; i < count; i++) {
        const bool breaks = i ? t->length - line > LINE_WIDTH : count > 4;
        put(t, "%s%s", i ? "," : "", breaks ? "\n    " : i ? " " : "");
        if (breaks) line = t->length;
        put_element(t, dtype, values, i);
    }
    put(t, "};\n");
}

/* ---- Names ---- */

/* A star could end the comment, and a backslash or a trigraph could join lines. */
void put_label(text *t, const char *name) {
    size_t count = 0;
    put(t, "%c'", LABEL_MARK);
    for (; name[count] && count < LONGEST_LABEL; count++) {
        const unsigned char byte = (unsigned char)name[count];
        put(t, byte < ' ' || byte > '~' || strchr("*\\?", byte) ? "\\x%02x" : "%c", byte);
    }
    put(t, "%s'%c", name[count] ? "..." : "", LABEL_MARK);
}

static bool starts_with(const char *string, const char *start) { return strncmp(string, start, strlen(start)) == 0; }

static bool is_in_name(char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

void put_with_prefix(text *t, const text *source, const char *prefix) {
    const char *const start = string_of(source), *done = start;
    bool in_label = false;
    for (const char *at = start; (at = strpbrk(at, "mM\1")); at++) {
        const bool starts_name = !in_label && (at == start || !is_in_name(at[-1]));
        const bool is_lower = starts_with(at, "model_") || starts_with(at, "model.h") || starts_with(at, "model.c");
        if (*at != LABEL_MARK && !(starts_name && (is_lower || starts_with(at, "MODEL_")))) continue;
        put_bytes(t, done, (size_t)(at - done));
        in_label ^= *at == LABEL_MARK;
        done = at + (*at == LABEL_MARK ? 1 : strlen("model"));
        for (const char *c = prefix; *at != LABEL_MARK && *c; c++)
            put(t, "%c", !is_lower && *c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
    }
    put_bytes(t, done, strlen(done));
    t->failed |= source->failed;
}
