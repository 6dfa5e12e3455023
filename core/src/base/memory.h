/* Checked allocation and growable arrays. Each failure sets the error message. */
#ifndef FOVEA_MEMORY_H
#define FOVEA_MEMORY_H

#include <fovea/base.h>
#include <stdlib.h>
#include <string.h>

enum { FV_ALIGNMENT = 64 };

static inline uint64_t fv_align(uint64_t bytes, uint64_t alignment) {
    return (bytes + alignment - 1) / alignment * alignment;
}

/* Points `pointer` at `count` zeroed elements, and evaluates to a status. */
#define fv_new(pointer, count)                                                                                         \
    (((pointer) = calloc((size_t)(count) + ((count) == 0), sizeof *(pointer))) ? FV_OK : fv_out_of_memory())

/* Uninitialised, aligned to FV_ALIGNMENT, and for free(). */
fv_status fv_allocate(size_t bytes, void **data);
/* Makes a block one that the library's caller can free(). It may move, and after a failure it is gone. */
fv_status fv_hand_over(void **data, size_t bytes);

/* Replaces `*string` by a copy of `text`, which may be NULL. */
fv_status fv_set_string(char **string, const char *text);
fv_status fv_format(char **string, const char *format, ...) FV_PRINTF(2, 3);

/* Copies a struct that starts with struct_size over the defaults in `target`; refuses one from a newer release. */
fv_status fv_copy_sized(void *target, size_t size, const void *source, const char *what);

/* Grow-only memory whose contents do not survive growth. */
typedef struct fv_block {
    void *data;
    size_t capacity;
} fv_block;

fv_status fv_block_reserve(fv_block *block, size_t bytes);

#define VECTOR(type)                                                                                                   \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

fv_status fv_vector_grow(void *items, size_t *capacity, size_t needed, size_t size);
fv_status fv_vector_outgrow(void *items, size_t *capacity, size_t needed, size_t size, const void *few);

/* New room is zeroed. */
#define vector_reserve(v, needed) fv_vector_grow(&(v)->items, &(v)->capacity, needed, sizeof *(v)->items)
/* The same for a vector that starts in the array `few` of its owner, and its end. */
#define vector_start_in(v, few) ((v)->items = (few), (v)->capacity = FV_COUNT(few))
#define vector_reserve_beyond(v, few, needed)                                                                          \
    ((needed) <= (v)->capacity ? FV_OK                                                                                 \
                               : fv_vector_outgrow(&(v)->items, &(v)->capacity, needed, sizeof *(v)->items, few))
#define vector_free_beyond(v, few) ((v)->items == (few) ? (void)0 : free((v)->items))
#define vector_push(v, ...)                                                                                            \
    (vector_reserve(v, (v)->count + 1) ? FV_ERROR_MEMORY : ((v)->items[(v)->count++] = (__VA_ARGS__), FV_OK))
#define vector_remove(v, index)                                                                                        \
    memmove(&(v)->items[index], &(v)->items[(index) + 1], (--(v)->count - (size_t)(index)) * sizeof *(v)->items)
#define vector_last(v) (&(v)->items[(v)->count - 1])
#define VECTOR_EACH(item, v)                                                                                           \
    for (__typeof__(*(v)->items) *item = (v)->items; (item) && (item) < (v)->items + (v)->count; (item)++)

#endif
