/* Items by name. The table is one array that holds each name's hash, so a search touches no item but the one that it
 * finds: in a large graph, following uthash's chains cost a cache miss a link. */
#ifndef FOVEA_NAMES_H
#define FOVEA_NAMES_H

#include <fovea/base.h>

typedef struct fv_names {
    struct fv_name_slot *slots;
    size_t count, capacity;
} fv_names;

/* A name is given by the address of the item's field that points to it. Gives that address, or NULL. */
char **fv_names_find(const fv_names *names, const char *name);
/* The name must be free, and stay as it is until it is removed. */
fv_status fv_names_add(fv_names *names, char **name);
/* Does nothing for an item that is not in the table. */
void fv_names_remove(fv_names *names, char *const *name);
/* Leaves it empty. */
void fv_names_free(fv_names *names);

/* The item of `type` whose field `name` that is, or NULL. */
#define FV_NAMED(type, field) ((field) ? (type *)((char *)(field)-offsetof(type, name)) : NULL)

#endif
