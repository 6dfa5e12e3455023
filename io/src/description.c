#include <fovea/description.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* By fv_axis_kind. */
static const char axis_letters[] = "?XYZCTP";

int fv_find_axis(const fv_description *description, fv_axis_kind kind) {
    for (int axis = 0; axis < description->shape.rank; axis++)
        if (description->axes[axis].kind == kind) return axis;
    return -1;
}

int64_t fv_axis_extent(const fv_description *description, fv_axis_kind kind) {
    const int axis = fv_find_axis(description, kind);
    return axis < 0 ? 1 : description->shape.dims[axis];
}

void fv_describe_axes(fv_description *description, const char *letters, const fv_shape *shape) {
    description->shape = *shape;
    for (int axis = 0; axis < shape->rank && letters[axis]; axis++) {
        const char *found = strchr(axis_letters, letters[axis]);
        description->axes[axis].kind = found ? (fv_axis_kind)(found - axis_letters) : FV_AXIS_UNKNOWN;
    }
}

fv_text fv_axes_text(const fv_description *description) {
    const fv_text extents = fv_shape_text(&description->shape);
    if (!description->axes[0].kind) return extents;
    fv_text result;
    int length = 0;
    for (; length < description->shape.rank; length++)
        result.text[length] = axis_letters[description->axes[length].kind];
    snprintf(result.text + length, sizeof result.text - (size_t)length, " %.400s", extents.text);
    return result;
}

/* The link that leads to the item of that key, or that ends the list. */
static const fv_metadata **find_link(const fv_metadata **link, const char *key) {
    while (*link && strcmp((*link)->key, key) != 0) link = (const fv_metadata **)&(*link)->next;
    return link;
}

const fv_metadata *fv_metadata_find(const fv_description *description, const char *key) {
    const fv_metadata *first = description->metadata;
    return *find_link(&first, key);
}

/* An item, its bytes and its key are one allocation. */
static fv_metadata *create_item(const char *key, const void *data, size_t size) {
    const size_t key_size = strlen(key) + 1;
    fv_metadata *item = size < SIZE_MAX / 2 ? calloc(1, sizeof *item + size + 1 + key_size) : NULL;
    if (!item) return NULL;
    char *bytes = (char *)(item + 1);
    *item = (fv_metadata){NULL, memcpy(bytes + size + 1, key, key_size), memcpy(bytes, data, size), size};
    return item;
}

fv_status fv_metadata_set(fv_description *description, const char *key, const void *data, size_t size) {
    const fv_metadata **link = find_link(&description->metadata, key), *old = *link, *rest = old ? old->next : NULL;
    fv_metadata *item = data ? create_item(key, data, size) : NULL;
    if (data && !item) return fv_out_of_memory();
    if (item) item->next = rest;
    *link = item ? item : rest;
    free((void *)old);
    return FV_OK;
}

fv_status fv_description_copy(fv_description *copy, const fv_description *original) {
    *copy = *original;
    copy->metadata = NULL;
    for (const fv_metadata *item = original->metadata; item; item = item->next)
        FV_TRY(fv_metadata_set(copy, item->key, item->data, item->size));
    return FV_OK;
}

void fv_description_clear(fv_description *description) {
    for (const fv_metadata *item = description->metadata, *next; item; item = next) {
        next = item->next;
        free((void *)item);
    }
    *description = (fv_description){0};
}
