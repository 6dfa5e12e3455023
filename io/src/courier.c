#include "courier.h"

#include <pthread.h>

typedef struct parcel {
    struct parcel *next;
    int level;
    int64_t number;
    block whole;
    uint64_t bytes;
} parcel;

struct courier {
    delivery *deliver;
    void *user;
    uint64_t limit;
    fv_thread *thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    parcel *first, **end; /* the first stays until it has been delivered */
    uint64_t waiting;     /* bytes */
    bool is_stopping;
    fv_status status;
    char message[4096];
};

static void drop_first(courier *self) {
    parcel *done = self->first;
    if (!(self->first = done->next)) self->end = &self->first;
    self->waiting -= done->bytes;
    free(done);
}

static void work(void *user) {
    courier *self = user;
    pthread_mutex_lock(&self->lock);
    while (!self->is_stopping && self->status == FV_OK) {
        const parcel *next = self->first;
        if (!next) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        const fv_status status = self->deliver(self->user, next->level, next->number, &next->whole);
        pthread_mutex_lock(&self->lock);
        if ((self->status = status) != FV_OK) snprintf(self->message, sizeof self->message, "%s", fv_last_error());
        drop_first(self);
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
}

fv_status courier_start(delivery *deliver, void *user, uint64_t limit, courier **started) {
    courier *self;
    FV_TRY(io_new(self, 1));
    *self = (courier){deliver, user, limit, .end = &self->first};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    const fv_status status = fv_thread_start(work, self, &self->thread);
    if (status != FV_OK) courier_stop(self);
    *started = status == FV_OK ? self : NULL;
    return status;
}

static fv_status wait_for_room(courier *self, uint64_t bytes) {
    pthread_mutex_lock(&self->lock);
    while (self->status == FV_OK && self->first && self->waiting + bytes > self->limit)
        pthread_cond_wait(&self->changed, &self->lock);
    const fv_status status = self->status;
    pthread_mutex_unlock(&self->lock);
    return status == FV_OK ? FV_OK : fv_fail(status, "%s", self->message);
}

fv_status courier_send(courier *self, int level, int64_t number, const block *whole) {
    const size_t size = (size_t)box_count(&whole->box) * fv_dtype_size(whole->dtype);
    FV_TRY(wait_for_room(self, sizeof(parcel) + size));
    parcel *item = malloc(sizeof *item + size);
    if (!item) return fv_out_of_memory();
    *item = (parcel){NULL, level, number, *whole, sizeof *item + size};
    item->whole.data = memcpy(item + 1, whole->data, size);
    pthread_mutex_lock(&self->lock);
    *self->end = item;
    self->end = &item->next;
    self->waiting += item->bytes;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return FV_OK;
}

fv_status courier_wait(courier *self) { return wait_for_room(self, self->limit); }

void courier_stop(courier *self) {
    if (!self) return;
    pthread_mutex_lock(&self->lock);
    self->is_stopping = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    fv_thread_join(self->thread);
    while (self->first) drop_first(self);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
