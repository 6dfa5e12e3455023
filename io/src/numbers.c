#include "numbers.h"

#include <math.h>
#include <strings.h>

/* One number may fill a shape of so many elements. */
enum { MOST_FILLED = 1 << 24 };

/* Gives the end of the item, or NULL. */
static const char *take_number(const char *text, double *value) {
    static const char *const truths[] = {"false", "true"};
    for (size_t i = 0; i < FV_COUNT(truths); i++) {
        *value = (double)i;
        if (strncasecmp(text, truths[i], strlen(truths[i])) == 0) return text + strlen(truths[i]);
    }
    char *end;
    *value = fv_read_real(text, &end);
    return end == text ? NULL : end;
}

/* 0 if it is no list of numbers. */
static int64_t count_numbers(const char *text) {
    double value;
    for (int64_t count = 1; (text = take_number(text, &value)); count++) {
        if (!*text) return count;
        if (*text++ != ',') break;
    }
    return 0;
}

bool are_numbers(const char *text) { return count_numbers(text) && fv_path_facts(text).kind == FV_PATH_ABSENT; }

/* The last dynamic axis takes what the fixed ones leave. */
static fv_status choose_shape(int64_t count, const fv_shape *declared, fv_shape *shape) {
    *shape = declared ? *declared : (fv_shape){count > 1, {count}};
    double fixed = 1;
    int64_t *open = NULL;
    for (int64_t *extent = shape->dims; extent < shape->dims + shape->rank; extent++) {
        if (*extent == FV_DYNAMIC) *(open = extent) = 1;
        fixed *= (double)*extent;
    }
    const bool divides = open && fixed && fmod((double)count, fixed) == 0;
    FV_REQUIRE(divides || fixed == (double)count || (count == 1 && fixed <= MOST_FILLED),
               "%" PRId64 " number%s cannot fill the shape %s", count, count == 1 ? "" : "s",
               fv_shape_text(declared).text);
    if (divides) *open = count / (int64_t)fixed;
    return FV_OK;
}

/* Large integers are read as such, since a double would round them. */
static fv_status store_number(const char **text, const fv_array *array, int64_t index) {
    const char *start = *text;
    char *end;
    double value;
    *text = take_number(start, &value);
    errno = 0;
    const int64_t whole = strtoll(start, &end, 10);
    if (end == *text && !errno && !is_real(array->dtype))
        fv_store_integer(array->data, array->dtype, index, whole);
    else
        fv_store_real(array->data, array->dtype, index, value);
    const double stored = fv_load_real(array->data, array->dtype, index);
    FV_REQUIRE(is_real(array->dtype) ? !isinf(stored) || isinf(value) : stored == value, "%.*s does not fit %s",
               (int)(*text - start), start, fv_dtype_name(array->dtype));
    return FV_OK;
}

fv_status parse_numbers(const char *text, fv_dtype dtype, const fv_shape *declared, fv_array *array) {
    size_t bytes = 0;
    *array = (fv_array){.dtype = dtype ? dtype : FV_F32};
    FV_REQUIRE(FV_TYPE(array->dtype) & FV_ALL_TYPES, "it takes %s, not numbers", fv_dtype_name(dtype));
    FV_TRY(choose_shape(count_numbers(text), declared, &array->shape));
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &bytes));
    if (!(array->data = malloc(bytes + 1))) return fv_out_of_memory();
    const char *next = text;
    for (int64_t i = 0, count = fv_shape_count(&array->shape); i < count; i++) {
        FV_TRY(store_number(&next, array, i));
        next = *next ? next + 1 : text;
    }
    return FV_OK;
}
