/* An input that is given as text in place of a file: "0.5", "480,640" or "true". */
#ifndef IO_NUMBERS_H
#define IO_NUMBERS_H

#include "support.h"

/* Whether it is such a list, and no file has that name. */
bool are_numbers(const char *text);
/* One number fills the declared shape, which may be NULL. Free the data even after a failure. */
fv_status parse_numbers(const char *text, fv_dtype dtype, const fv_shape *declared, fv_array *array);

#endif
