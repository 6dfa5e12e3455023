#include "courier.h"

#include <fovea/extension.h>
#include <pthread.h>

typedef struct parcel {
    struct parcel *next;
    int level;
    int64_t number;
    block whole;
} parcel;

struct courier {
    fv_plan *plan;
    delivery *deliver;
    void *user;
    uint64_t limit;
    fv_thread *thread; /* of the last round, if the plan had none for it */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    parcel *first, **end; /* the first stays until it has been delivered */
    uint64_t waiting;     /* of the full level */
    int64_t allowed;      /* elements of the full level that may be coded */
    bool is_called;       /* a round has been asked for, and has not ended */
    bool is_delivering, is_stopping;
    fv_status status;
    char message[4096];
};

fv_status courier_create(fv_plan *plan, delivery *deliver, void *user, uint64_t limit, courier **created) {
    FV_TRY(io_new(*created, 1));
    courier *self = *created;
    *self = (courier){plan, deliver, user, limit, .end = &self->first};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    return FV_OK;
}

static void drop_first(courier *self) {
    parcel *done = self->first;
    if (!(self->first = done->next)) self->end = &self->first;
    self->waiting -= !done->level;
    free(done);
}

/* Releases the lock meanwhile. */
static void deliver_first(courier *self) {
    const parcel *next = self->first;
    self->is_delivering = true;
    pthread_mutex_unlock(&self->lock);
    const fv_status status = self->deliver(self->user, next->level, next->number, &next->whole);
    pthread_mutex_lock(&self->lock);
    self->is_delivering = false;
    if ((self->status = status) != FV_OK) snprintf(self->message, sizeof self->message, "%s", fv_last_error());
    if (!next->level && self->allowed > 0) self->allowed -= box_count(&next->whole.box);
    drop_first(self);
    pthread_cond_broadcast(&self->changed);
}

static bool has_work(const courier *self) {
    return self->first && self->allowed > 0 && self->status == FV_OK && !self->is_delivering && !self->is_stopping;
}

static void make_round(void *user) {
    courier *self = user;
    pthread_mutex_lock(&self->lock);
    while (has_work(self)) deliver_first(self);
    self->is_called = false;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

/* Releases the lock. */
static void call_if_due(courier *self) {
    const bool calls = !self->is_called && has_work(self);
    self->is_called |= calls;
    pthread_mutex_unlock(&self->lock);
    if (!calls || fv_plan_delegate(self->plan, make_round, self)) return;
    fv_thread_join(self->thread);
    self->thread = NULL;
    if (fv_thread_start(make_round, self, &self->thread) != FV_OK) make_round(self);
}

/* A third more, so that a row of chunks has left before the next is complete. */
void courier_allow(courier *self, int64_t elements) {
    pthread_mutex_lock(&self->lock);
    self->allowed = elements + elements / 3 + (self->first ? self->allowed : 0);
    call_if_due(self);
}

/* The caller delivers whatever no round does. */
static fv_status leave_fewer(courier *self, uint64_t count) {
    pthread_mutex_lock(&self->lock);
    while (self->status == FV_OK && self->first && self->waiting >= count) {
        if (self->is_delivering)
            pthread_cond_wait(&self->changed, &self->lock);
        else
            deliver_first(self);
    }
    const fv_status status = self->status;
    pthread_mutex_unlock(&self->lock);
    return status == FV_OK ? FV_OK : fv_fail(status, "%s", self->message);
}

fv_status courier_send(courier *self, int level, int64_t number, const block *whole) {
    parcel *item;
    FV_TRY(leave_fewer(self, level ? UINT64_MAX : self->limit));
    FV_TRY(io_new(item, 1));
    *item = (parcel){NULL, level, number, *whole};
    pthread_mutex_lock(&self->lock);
    *self->end = item;
    self->end = &item->next;
    self->waiting += !level;
    call_if_due(self);
    return FV_OK;
}

fv_status courier_wait(courier *self) { return leave_fewer(self, 0); }

void courier_destroy(courier *self) {
    if (!self) return;
    pthread_mutex_lock(&self->lock);
    self->is_stopping = true;
    while (self->is_called) pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    fv_thread_join(self->thread);
    while (self->first) drop_first(self);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
