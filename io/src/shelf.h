/* Memory for chunks that is used again, since the system takes about as long to give fresh pages as to code them. */
#ifndef IO_SHELF_H
#define IO_SHELF_H

#include <pthread.h>
#include <stddef.h>

/* Any thread may use it. Its pieces have one size. */
typedef struct shelf {
    pthread_mutex_t lock;
    size_t bytes;
    void **first; /* each free piece starts with the address of the next */
    struct slab *slabs;
    size_t total; /* of their bytes */
} shelf;

void shelf_start(shelf *self, size_t bytes);
/* NULL if there is no memory. */
void *shelf_take(shelf *self);
/* Takes NULL. */
void shelf_return(shelf *self, void *piece);
/* Frees all pieces, returned or not. Takes one that is all zeros. */
void shelf_free(shelf *self);

#endif
