#include "scribe.h"

#include <fovea/array.h>
#include <fovea/pages.h>
#include <pthread.h>
#include <stdlib.h>

enum { MOST_BUFFERS = 16, PAGE_BYTES = 4096 };
/* A disk has a cache too. Emptied in the pauses, it has little left when the finished file is synced. */
enum { SYNCED_BYTES = 16 << 20 };

struct scribe {
    const char *path;
    size_t buffer_bytes, buffer_count;
    uint8_t *memory;
    fv_thread *thread; /* NULL in a build without threads */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    dictation jobs[MOST_BUFFERS]; /* a ring */
    size_t given, done;
    uint64_t unsynced; /* bytes */
    uint32_t busy;     /* a bit for each buffer */
    bool is_stopping;
    int failure; /* as errno */
};

static uint32_t bit_of(const scribe *self, const uint8_t *buffer) {
    return 1U << (size_t)(buffer - self->memory) / self->buffer_bytes;
}

/* Releases the lock meanwhile. */
static void write_next(scribe *self) {
    const dictation job = self->jobs[self->done % MOST_BUFFERS];
    self->unsynced += job.size;
    const bool syncs = !job.closes && self->unsynced >= SYNCED_BYTES && self->given == self->done + 1;
    if (syncs) self->unsynced = 0;
    pthread_mutex_unlock(&self->lock);
    fv_status status = fv_pages_write(job.descriptor, self->path, job.buffer, job.size, job.offset);
    if (status == FV_OK && syncs) status = fv_sync_file(job.descriptor, self->path);
    const int failure = status == FV_OK ? 0 : errno;
    if (job.closes) fv_close_descriptor(job.descriptor);
    pthread_mutex_lock(&self->lock);
    if (failure) self->failure = failure;
    self->busy &= ~bit_of(self, job.buffer);
    self->done++;
    pthread_cond_broadcast(&self->changed);
}

static void work(void *user) {
    scribe *self = user;
    pthread_mutex_lock(&self->lock);
    while (self->busy || !self->is_stopping) {
        if (self->busy)
            write_next(self);
        else
            pthread_cond_wait(&self->changed, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
}

fv_status scribe_create(size_t buffer_bytes, uint64_t most_bytes, const char *path, scribe **created) {
    const int64_t bytes = fv_ceil_div((int64_t)buffer_bytes, PAGE_BYTES) * PAGE_BYTES;
    scribe *self = *created = malloc(sizeof *self);
    if (!self) return fv_out_of_memory();
    *self = (scribe){path, (size_t)bytes,
                     .buffer_count = (size_t)fv_min(fv_max((int64_t)most_bytes / bytes, 1), MOST_BUFFERS)};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    self->memory = fv_pages_allocate(self->buffer_count * self->buffer_bytes);
    const fv_status status = self->memory ? fv_thread_start(work, self, &self->thread) : fv_out_of_memory();
    if (status == FV_OK || status == FV_ERROR_UNSUPPORTED) return FV_OK;
    scribe_destroy(self);
    *created = NULL;
    return status;
}

/* Gives the first buffer that is free, once fewer than `count` are not. */
static fv_status await_fewer(scribe *self, size_t count, uint8_t **buffer) {
    pthread_mutex_lock(&self->lock);
    while (self->given - self->done >= count) pthread_cond_wait(&self->changed, &self->lock);
    *buffer = self->memory + (size_t)__builtin_ctz(~self->busy) * self->buffer_bytes;
    const int failure = self->failure;
    pthread_mutex_unlock(&self->lock);
    errno = failure;
    return failure ? fv_fail_io("write", self->path) : FV_OK;
}

fv_status scribe_take(scribe *self, uint8_t **buffer) { return await_fewer(self, self->buffer_count, buffer); }
fv_status scribe_wait(scribe *self) { return self ? await_fewer(self, 1, &(uint8_t *){NULL}) : FV_OK; }

void scribe_write(scribe *self, dictation job) {
    pthread_mutex_lock(&self->lock);
    self->jobs[self->given++ % MOST_BUFFERS] = job;
    self->busy |= bit_of(self, job.buffer);
    if (!self->thread) write_next(self);
    pthread_mutex_unlock(&self->lock);
    pthread_cond_broadcast(&self->changed);
}

void scribe_destroy(scribe *self) {
    if (!self) return;
    pthread_mutex_lock(&self->lock);
    self->is_stopping = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    fv_thread_join(self->thread);
    if (self->memory) fv_pages_free(self->memory, self->buffer_count * self->buffer_bytes);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
