/* The JSON of a group or an array, in either version. */
#ifndef ZARR_NODE_H
#define ZARR_NODE_H

#include "common/text.h"

#include <fovea/platform.h>
#include <jansson.h>

/* Starts zeroed. */
typedef struct zarr_node {
    char folder[FV_PATH_SIZE];
    int version; /* 2 or 3; 0 if the folder is no node */
    bool is_array;
    json_t *metadata, *attributes;
} zarr_node;

fv_status join_path(char path[FV_PATH_SIZE], const char *folder, const char *name);

/* The node at `name` below `folder`, which it may not lead out of. Clear it even after a failure. */
fv_status node_load(zarr_node *self, const char *folder, const char *name);
/* Makes its folder. The metadata lacks what says which kind of node it is. */
fv_status node_save(const zarr_node *self);
void node_clear(zarr_node *self);

/* Makes the folders above it. */
fv_status create_file(const char *path, int *descriptor);
fv_status write_file(const char *path, const void *bytes, size_t size);
/* The same, in one step. */
fv_status replace_file(const char *path, const void *bytes, size_t size);

/* NULL unless the object has a string there. */
static inline const char *string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

bool has_string(const json_t *object, const char *key, const char *wanted);

/* Free the document even after a failure. */
fv_status json_to_text(const json_t *json, text *document);

/* JSON has no NaN or infinity, so Zarr gives them as strings. */
json_t *json_of_real(double value);
bool real_of_json(const json_t *json, double *value);

#endif
