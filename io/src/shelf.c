#include "shelf.h"

#include <fovea/pages.h>
#include <stdlib.h>

/* A small file's pieces come one by one from the heap. The rest are cut from slabs, which can have huge pages. */
enum { HEAP_BYTES = 1 << 20, SLAB_BYTES = 4 << 20, PIECE_ALIGNMENT = 64 };

typedef struct slab {
    struct slab *next;
    char *data;
    size_t size, used;
    bool is_on_heap;
} slab;

void shelf_start(shelf *self, size_t bytes) {
    *self = (shelf){.bytes = bytes > sizeof *self->first ? bytes : sizeof *self->first};
    pthread_mutex_init(&self->lock, NULL);
}

static bool add_slab(shelf *self, size_t step) {
    const bool is_on_heap = self->total + step <= HEAP_BYTES;
    const size_t size = is_on_heap ? self->bytes : (SLAB_BYTES + step - 1) / step * step;
    slab *added = malloc(sizeof *added);
    char *data = !added ? NULL : is_on_heap ? malloc(size) : fv_pages_allocate(size);
    if (!data) {
        free(added);
        return false;
    }
    *added = (slab){self->slabs, data, size, 0, is_on_heap};
    self->slabs = added;
    self->total += size;
    return true;
}

static void *cut_piece(shelf *self) {
    const size_t step = (self->bytes + PIECE_ALIGNMENT - 1) / PIECE_ALIGNMENT * PIECE_ALIGNMENT;
    if ((!self->slabs || self->slabs->used >= self->slabs->size) && !add_slab(self, step)) return NULL;
    self->slabs->used += step;
    return self->slabs->data + self->slabs->used - step;
}

void *shelf_take(shelf *self) {
    pthread_mutex_lock(&self->lock);
    void **piece = self->first;
    if (piece)
        self->first = *piece;
    else
        piece = cut_piece(self);
    pthread_mutex_unlock(&self->lock);
    return piece;
}

void shelf_return(shelf *self, void *piece) {
    if (!piece) return;
    pthread_mutex_lock(&self->lock);
    *(void **)piece = self->first;
    self->first = piece;
    pthread_mutex_unlock(&self->lock);
}

void shelf_free(shelf *self) {
    for (slab *each = self->slabs, *next; each; each = next) {
        next = each->next;
        if (each->is_on_heap)
            free(each->data);
        else
            fv_pages_free(each->data, each->size);
        free(each);
    }
    if (self->bytes) pthread_mutex_destroy(&self->lock);
    *self = (shelf){0};
}
