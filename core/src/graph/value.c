#include "graph/value.h"

#include "graph/internal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [FV_VALUE_INT] = {"an integer", sizeof(int64_t)},
    [FV_VALUE_FLOAT] = {"a float", sizeof(float)},
    [FV_VALUE_STRING] = {"a string", sizeof(char *)},
    [FV_VALUE_INTS] = {"a list of integers", sizeof(fv_ints)},
    [FV_VALUE_FLOATS] = {"a list of floats", sizeof(fv_floats)},
    [FV_VALUE_STRINGS] = {"a list of strings", sizeof(fv_strings)},
    [FV_VALUE_ARRAY] = {"an array", sizeof(void *)},
    [FV_VALUE_GRAPH] = {"a graph", sizeof(void *)},
};

const char *fv_value_type_name(fv_value_type type) { return (size_t)type < FV_COUNT(types) ? types[type].name : NULL; }

fv_value fv_value_load(const fv_attr *attr, const void *attrs) {
    fv_value value = {.type = attr->type, .ints = {0}};
    memcpy(&value.ints, (const char *)attrs + attr->offset, types[attr->type].size);
    return value;
}

void fv_value_store(const fv_attr *attr, void *attrs, const fv_value *value) {
    memcpy((char *)attrs + attr->offset, &value->ints, types[attr->type].size);
}

static fv_status copy_list(int64_t count, const void *values, size_t size, void **copy) {
    FV_REQUIRE(count >= 0 && (values || !count), "a list of %" PRId64 " values has no data", count);
    if (!count) return FV_OK;
    *copy = calloc((size_t)count, size);
    if (!*copy) return fv_out_of_memory();
    memcpy(*copy, values, (size_t)count * size);
    return FV_OK;
}

/* The pointers and their text, in one allocation. */
static fv_status copy_strings(fv_strings strings, void **copy) {
    FV_REQUIRE(strings.count >= 0 && (strings.values || !strings.count), "a list of strings has no data");
    size_t bytes = 1;
    for (int64_t i = 0; i < strings.count; i++) {
        FV_REQUIRE(strings.values[i], "string %" PRId64 " of a list is NULL", i);
        bytes += sizeof(char *) + strlen(strings.values[i]) + 1;
    }
    char **list = *copy = malloc(bytes);
    if (!list) return fv_out_of_memory();
    char *text = (char *)(list + strings.count);
    for (int64_t i = 0; i < strings.count; i++) {
        list[i] = text;
        text = stpcpy(text, strings.values[i]) + 1;
    }
    return FV_OK;
}

/* The header and its data, in one allocation. */
static fv_status copy_array(const fv_array *array, void **copy) {
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &bytes));
    FV_REQUIRE(array->data || !bytes, "an array has no data");
    FV_REQUIRE(!fv_is_container(array->dtype), "an attribute cannot be a %s", fv_dtype_name(array->dtype));
    fv_array *result = *copy = malloc(sizeof *result + fv_flat_bytes(array));
    if (!result) return fv_out_of_memory();
    *result = (fv_array){array->dtype, array->shape, result + 1};
    fv_flatten_into(array, result->data);
    return FV_OK;
}

fv_status fv_value_own(fv_value *value) {
    fv_status status = FV_OK;
    void *copy = NULL;
    fv_graph *graph = NULL;
    switch (value->type) {
    case FV_VALUE_STRING:
        if (value->string) status = copy_list((int64_t)strlen(value->string) + 1, value->string, 1, &copy);
        value->string = copy;
        break;
    case FV_VALUE_INTS:
        status = copy_list(value->ints.count, value->ints.values, sizeof(int64_t), &copy);
        value->ints.values = copy;
        break;
    case FV_VALUE_FLOATS:
        status = copy_list(value->floats.count, value->floats.values, sizeof(float), &copy);
        value->floats.values = copy;
        break;
    case FV_VALUE_STRINGS:
        status = copy_strings(value->strings, &copy);
        value->strings.values = copy;
        break;
    case FV_VALUE_ARRAY:
        if (value->array) status = copy_array(value->array, &copy);
        value->array = copy;
        break;
    case FV_VALUE_GRAPH:
        if (value->graph) status = fv_graph_clone(value->graph, FV_SHARE_WEIGHTS, &graph);
        value->graph = graph;
        break;
    default: break;
    }
    return status;
}

void fv_value_free(const fv_value *value) {
    switch (value->type) {
    case FV_VALUE_STRING: free((void *)value->string); break;
    case FV_VALUE_INTS: free((void *)value->ints.values); break;
    case FV_VALUE_FLOATS: free((void *)value->floats.values); break;
    case FV_VALUE_STRINGS: free((void *)value->strings.values); break;
    case FV_VALUE_ARRAY: free((void *)value->array); break;
    case FV_VALUE_GRAPH: fv_graph_destroy((fv_graph *)value->graph); break;
    default: break;
    }
}

static uint64_t hash_strings(uint64_t hash, fv_strings strings) {
    for (int64_t i = 0; i < strings.count; i++) hash = fv_hash_string(hash, strings.values[i]);
    return hash;
}

static uint64_t hash_array(const fv_array *array) {
    const uint64_t hash = fv_hash_type(0, array->dtype, &array->shape);
    if (array->dtype == FV_STRING) return hash_strings(hash, (fv_strings){fv_shape_count(&array->shape), array->data});
    return fv_hash_bytes(hash, array->data, fv_flat_bytes(array));
}

uint64_t fv_value_hash(const fv_value *value) {
    switch (value->type) {
    case FV_VALUE_INT: return (uint64_t)value->integer;
    case FV_VALUE_FLOAT: return fv_hash_bytes(0, &value->real, sizeof value->real);
    case FV_VALUE_STRING: return fv_hash_string(value->string != NULL, value->string);
    case FV_VALUE_INTS: return fv_hash_bytes(0, value->ints.values, (size_t)value->ints.count * sizeof(int64_t));
    case FV_VALUE_FLOATS: return fv_hash_bytes(0, value->floats.values, (size_t)value->floats.count * sizeof(float));
    case FV_VALUE_STRINGS: return hash_strings(0, value->strings);
    case FV_VALUE_ARRAY: return value->array ? hash_array(value->array) : 0;
    default: return value->graph ? fv_fresh_identity() : 0;
    }
}

void fv_print(fv_printer *printer, const char *format, ...) {
    const size_t room = printer->length < printer->size ? printer->size - printer->length : 0;
    va_list arguments;
    va_start(arguments, format);
    printer->length += (size_t)vsnprintf(room ? printer->buffer + printer->length : NULL, room, format, arguments);
    va_end(arguments);
}

static void print_list(const fv_value *value, fv_printer *printer) {
    fv_print(printer, "[");
    for (int64_t i = 0; i < value->ints.count; i++) {
        if (i) fv_print(printer, ",");
        if (value->type == FV_VALUE_INTS) fv_print(printer, "%" PRId64, value->ints.values[i]);
        if (value->type == FV_VALUE_FLOATS) fv_print(printer, "%g", value->floats.values[i]);
        if (value->type == FV_VALUE_STRINGS) fv_print(printer, "%s", value->strings.values[i]);
    }
    fv_print(printer, "]");
}

void fv_value_print(const fv_value *value, fv_printer *printer) {
    switch (value->type) {
    case FV_VALUE_INT: fv_print(printer, "%" PRId64, value->integer); break;
    case FV_VALUE_FLOAT: fv_print(printer, "%g", value->real); break;
    case FV_VALUE_STRING: fv_print(printer, "%s", value->string ? value->string : ""); break;
    case FV_VALUE_ARRAY:
        if (value->array)
            fv_print(printer, "%s(%s)", fv_dtype_name(value->array->dtype), fv_shape_text(&value->array->shape).text);
        break;
    case FV_VALUE_GRAPH:
        if (value->graph) fv_print(printer, "graph(%" PRId64 " nodes)", fv_graph_node_count(value->graph));
        break;
    default: print_list(value, printer);
    }
}
