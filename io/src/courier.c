#include "courier.h"

#include <pthread.h>

typedef struct parcel {
    struct parcel *next;
    int level;
    int64_t number;
    block whole;
} parcel;

struct courier {
    delivery *deliver;
    void *user;
    shelf *spare;
    uint64_t limit;
    fv_thread *thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    parcel *first, **end; /* the first stays until it has been delivered */
    uint64_t waiting;     /* bytes */
    int64_t allowed;      /* elements of the full level that may be coded */
    bool is_hurried, is_stopping;
    fv_status status;
    char message[4096];
};

static uint64_t parcel_bytes(const courier *self) { return sizeof(parcel) + self->spare->bytes; }

static void drop_first(courier *self) {
    parcel *done = self->first;
    if (!(self->first = done->next)) self->end = &self->first;
    self->waiting -= parcel_bytes(self);
    shelf_return(self->spare, done->whole.data);
    free(done);
}

static void work(void *user) {
    courier *self = user;
    pthread_mutex_lock(&self->lock);
    while (!self->is_stopping && self->status == FV_OK) {
        const parcel *next = self->first;
        if (!next || (self->allowed <= 0 && !self->is_hurried)) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        const fv_status status = self->deliver(self->user, next->level, next->number, &next->whole);
        pthread_mutex_lock(&self->lock);
        if ((self->status = status) != FV_OK) snprintf(self->message, sizeof self->message, "%s", fv_last_error());
        if (!next->level && self->allowed > 0) self->allowed -= box_count(&next->whole.box);
        drop_first(self);
        if (self->is_hurried) pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
}

fv_status courier_start(delivery *deliver, void *user, shelf *spare, uint64_t limit, courier **started) {
    courier *self;
    FV_TRY(io_new(self, 1));
    *self = (courier){deliver, user, spare, limit, .end = &self->first};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    const fv_status status = fv_thread_start(work, self, &self->thread);
    if (status != FV_OK) courier_stop(self);
    *started = status == FV_OK ? self : NULL;
    return status;
}

static fv_status wait_for_room(courier *self, uint64_t bytes) {
    pthread_mutex_lock(&self->lock);
    while (self->status == FV_OK && self->first && self->waiting + bytes > self->limit) {
        self->is_hurried = true;
        pthread_cond_broadcast(&self->changed);
        pthread_cond_wait(&self->changed, &self->lock);
    }
    self->is_hurried = false;
    const fv_status status = self->status;
    pthread_mutex_unlock(&self->lock);
    return status == FV_OK ? FV_OK : fv_fail(status, "%s", self->message);
}

fv_status courier_send(courier *self, int level, int64_t number, const block *whole) {
    const fv_status status = wait_for_room(self, parcel_bytes(self));
    parcel *item = status == FV_OK ? malloc(sizeof *item) : NULL;
    if (!item) {
        shelf_return(self->spare, whole->data);
        return status == FV_OK ? fv_out_of_memory() : status;
    }
    *item = (parcel){NULL, level, number, *whole};
    pthread_mutex_lock(&self->lock);
    *self->end = item;
    self->end = &item->next;
    self->waiting += parcel_bytes(self);
    if (self->allowed > 0) pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return FV_OK;
}

/* A third more, so that a row of chunks has left before the next is complete. */
void courier_allow(courier *self, int64_t elements) {
    pthread_mutex_lock(&self->lock);
    self->allowed = elements + elements / 3 + (self->first ? self->allowed : 0);
    if (self->first && self->allowed > 0) pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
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
