#include "json.h"
#include "text.h"

#include <math.h>

static void *allocate_bytes(size_t size) { return allocate(size, 1); }

void start_json(void) { json_set_alloc_funcs(allocate_bytes, free); }

void print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_REAL_PRECISION(15));
    putchar('\n');
}

json_t *json_of_text(const char *text) {
    if (!text) return json_null();
    char *spelt = spell(text, KEEP_CONTROLS);
    json_t *string = json_string(spelt);
    free(spelt);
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

static json_t *json_of_value(const fv_value *value) {
    json_t *list = NULL;
    switch (value->type) {
    case FV_VALUE_INT: return value->integer == FV_ABSENT ? json_null() : json_integer(value->integer);
    case FV_VALUE_FLOAT: return json_of_real(value->real);
    case FV_VALUE_STRING: return json_of_text(value->string);
    case FV_VALUE_INTS:
        list = json_array();
        for (int64_t i = 0; i < value->ints.count; i++) append(list, json_integer(value->ints.values[i]));
        return list;
    case FV_VALUE_FLOATS:
        list = json_array();
        for (int64_t i = 0; i < value->floats.count; i++) append(list, json_of_real(value->floats.values[i]));
        return list;
    case FV_VALUE_STRINGS:
        list = json_array();
        for (int64_t i = 0; i < value->strings.count; i++) append(list, json_of_text(value->strings.values[i]));
        return list;
    case FV_VALUE_ARRAY:
        if (!value->array) break;
        return json_pack("{ss,so}", "dtype", fv_dtype_name(value->array->dtype), "shape",
                         json_of_shape(&value->array->shape));
    case FV_VALUE_GRAPH:
        if (!value->graph) break;
        return json_pack("{sI}", "nodes", (json_int_t)fv_graph_node_count(value->graph));
    }
    return json_null();
}

json_t *json_of_attributes(const fv_operator *op) {
    json_t *attributes = json_object();
    for (int i = 0; i < fv_operator_attr_count(op); i++) {
        const char *name = fv_operator_attr_name(op, i);
        fv_value value;
        put(attributes, name, fv_operator_get(op, name, &value) == FV_OK ? json_of_value(&value) : json_null());
    }
    return attributes;
}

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
