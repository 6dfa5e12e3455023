#include "base/name.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct counted {
    atomic_size_t references;
    char text[];
} counted;

static counted *holder_of(const char *name) { return (counted *)(name - offsetof(counted, text)); }

static fv_status join(const char **name, const char *start, const char *end) {
    counted *made = malloc(sizeof *made + strlen(start) + strlen(end) + 1);
    if (!made) return fv_out_of_memory();
    atomic_init(&made->references, 1);
    stpcpy(stpcpy(made->text, start), end);
    fv_name_release(*name);
    *name = made->text;
    return FV_OK;
}

fv_status fv_name_set(const char **name, const char *text) {
    if (text) return join(name, text, "");
    fv_name_release(*name);
    *name = NULL;
    return FV_OK;
}

/* Most nodes that a rewrite makes come this way, and printf() would take as long as the rest of making one. */
fv_status fv_name_number(const char **name, const char *stem, int64_t number) {
    char suffix[24] = "", *first = suffix + sizeof suffix - 1;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    *--first = '_';
    return join(name, stem, first);
}

const char *fv_name_retain(const char *name) {
    if (name) atomic_fetch_add(&holder_of(name)->references, 1);
    return name;
}

void fv_name_release(const char *name) {
    if (name && atomic_fetch_sub(&holder_of(name)->references, 1) == 1) free(holder_of(name));
}
