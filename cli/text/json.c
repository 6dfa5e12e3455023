#include "json.h"

#include <math.h>

static void *allocate_bytes(size_t size) { return allocate(size, 1); }

void start_json(void) { json_set_alloc_funcs(allocate_bytes, free); }

void print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_REAL_PRECISION(15));
    putchar('\n');
}

json_t *json_of_text(const char *text) {
    if (!text) return json_null();
    json_t *string = json_string(text);
    if (string) return string;
    char *converted = allocate(strlen(text) + 1, 2), *end = converted;
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte >= 0x80) *end++ = (char)(0xC0 | *byte >> 6);
        *end++ = (char)(*byte >= 0x80 ? *byte & 0xBF : *byte);
    }
    string = json_string(converted);
    free(converted);
    return string;
}

json_t *json_of_shape(const fv_shape *shape) {
    if (!shape) return json_null();
    json_t *extents = json_array();
    for (int64_t axis = 0; axis < shape->rank; axis++)
        append(extents, shape->dims[axis] < 0 ? json_null() : json_integer(shape->dims[axis]));
    return extents;
}

json_t *json_of_region(const fv_region *region) {
    if (fv_region_empty(region)) return json_null();
    json_t *spans = json_array();
    for (const fv_span *span = region->spans; span < region->spans + region->rank; span++)
        append(spans, json_pack("[I,I]", (json_int_t)span->begin, (json_int_t)span->end));
    return spans;
}

json_t *json_of_real(double value) { return isfinite(value) ? json_real(value) : json_null(); }

void put(json_t *object, const char *key, json_t *value) {
    json_t *valid_key = json_of_text(key);
    json_object_set_new(object, json_string_value(valid_key), value);
    json_decref(valid_key);
}

void append(json_t *array, json_t *value) { json_array_append_new(array, value); }

json_t *put_object(json_t *object, const char *key) {
    json_t *member = json_object();
    put(object, key, member);
    return member;
}

json_t *put_array(json_t *object, const char *key) {
    json_t *member = json_array();
    put(object, key, member);
    return member;
}
