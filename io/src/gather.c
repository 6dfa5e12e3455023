#include "gather.h"

void gatherer_start(gatherer *self, fv_dtype dtype, const fv_file_options *options, shelf *spare) {
    const char *folder = io_spill_folder(options);
    fv_shape *extents = &self->chunks.chunk;
    for (int64_t axis = 0; axis < extents->rank; axis++)
        extents->dims[axis] = fv_max(1, fv_min(extents->dims[axis], self->chunks.shape.dims[axis]));
    self->waiting = (store){dtype, bytes_of(extents, dtype),
                            folder || options->memory ? io_chunk_memory(options) : UINT64_MAX, folder, spare};
    if (!spare->bytes) shelf_start(spare, self->waiting.chunk_bytes);
}

static bool is_due(const gatherer *self, int64_t number) { return !self->in_order || number == self->passed; }

static fv_status pass_on(gatherer *self, int64_t number, const block *whole) {
    self->passed++;
    return self->receive(self->user, number, whole);
}

/* Passes the chunk on if it is complete and due, and then those that waited for it. */
static fv_status release(gatherer *self, chunk *item) {
    while (item && item->moved >= box_count(&item->box) && is_due(self, item->number)) {
        FV_REQUIRE(item->moved == box_count(&item->box), "boxes that were written to it overlap");
        const int64_t number = item->number;
        block whole;
        FV_TRY(store_take(&self->waiting, item, &whole));
        FV_TRY(pass_on(self, number, &whole));
        item = self->in_order ? store_find(&self->waiting, self->passed) : NULL;
    }
    return FV_OK;
}

typedef struct adding {
    gatherer *self;
    const block *boxed;
} adding;

/* A sweep comes back to its chunks in turn, so those in memory stay there, and the newcomer goes to disk. */
static fv_status add_part(void *user, int64_t number, const fv_region *whole, const fv_region *part) {
    const adding *job = user;
    gatherer *self = job->self;
    if (self->is_done && self->is_done[number]) return FV_OK;
    chunk *item = store_find(&self->waiting, number);
    if (!item && box_count(part) == box_count(whole) && is_due(self, number)) {
        const block copy = block_dense(shelf_take(self->waiting.spare), self->waiting.dtype, whole);
        if (!copy.data) return fv_out_of_memory();
        block_copy(&copy, job->boxed, whole);
        FV_TRY(pass_on(self, number, &copy));
        return self->in_order ? release(self, store_find(&self->waiting, self->passed)) : FV_OK;
    }
    if (!item)
        FV_TRY((store_is_full(&self->waiting) ? store_add_on_disk : store_add)(&self->waiting, number, whole, &item));
    FV_TRY(store_write(&self->waiting, item, part, job->boxed));
    return release(self, item);
}

fv_status gatherer_add(gatherer *self, const block *boxed) {
    return grid_visit(&self->chunks, &boxed->box, add_part, &(adding){self, boxed});
}

void gatherer_free(gatherer *self) { store_free(&self->waiting); }
