#include "shelf.h"

#include <stdlib.h>

void shelf_start(shelf *self, size_t bytes) {
    *self = (shelf){.bytes = bytes > sizeof *self->first ? bytes : sizeof *self->first};
    pthread_mutex_init(&self->lock, NULL);
}

void *shelf_take(shelf *self) {
    pthread_mutex_lock(&self->lock);
    void **piece = self->first;
    if (piece) self->first = *piece;
    pthread_mutex_unlock(&self->lock);
    return piece ? piece : malloc(self->bytes);
}

void shelf_return(shelf *self, void *piece) {
    if (!piece) return;
    pthread_mutex_lock(&self->lock);
    *(void **)piece = self->first;
    self->first = piece;
    pthread_mutex_unlock(&self->lock);
}

void shelf_free(shelf *self) {
    while (self->first) free(shelf_take(self));
    if (self->bytes) pthread_mutex_destroy(&self->lock);
    self->bytes = 0;
}
