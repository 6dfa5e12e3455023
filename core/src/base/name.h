/* Strings that copies share. All functions take NULL, which is no name. Thread-safe. */
#ifndef FOVEA_NAME_H
#define FOVEA_NAME_H

#include <fovea/base.h>

/* Replaces `*name` by a new one with that text; and by one with `_number` added to the stem. */
fv_status fv_name_set(const char **name, const char *text);
fv_status fv_name_number(const char **name, const char *stem, int64_t number);
const char *fv_name_retain(const char *name);
void fv_name_release(const char *name);

#endif
