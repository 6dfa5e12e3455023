/* Attribute values, whatever their type. */
#ifndef FOVEA_VALUE_H
#define FOVEA_VALUE_H

#include <fovea/operator_type.h>

/* Between a value and its field in a struct of attributes; both are shallow. */
fv_value fv_value_load(const fv_attr *attr, const void *attrs);
void fv_value_store(const fv_attr *attr, void *attrs, const fv_value *value);

/* Replaces what the value points to by copies; on failure, by nothing. */
fv_status fv_value_own(fv_value *value);
void fv_value_free(const fv_value *value);

/* Equal for equal values. No two graphs count as equal. */
uint64_t fv_value_hash(const fv_value *value);

const char *fv_value_type_name(fv_value_type type);

/* Text that grows as by snprintf: `length` counts on past `size`. */
typedef struct fv_printer {
    char *buffer;
    size_t size, length;
} fv_printer;

void fv_print(fv_printer *printer, const char *format, ...) FV_PRINTF(2, 3);
void fv_value_print(const fv_value *value, fv_printer *printer);

#endif
