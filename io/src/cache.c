#include "source.h"

/* Chunks that were read in part wait on disk, up to so many times their memory, since that is quicker than decoding. */
enum { DISK_SHARE = 32 };

/* A chunk that can be decoded again goes to disk only if more of it is likely to be read. */
static fv_status make_room(fv_source *source) {
    store *cache = &source->cache;
    while (store_is_full(cache)) {
        chunk *oldest = cache->in_memory;
        if (oldest->is_pending) FV_TRY(ahead_settle(source));
        if (source->access.in_order) {
            FV_TRY(store_spill(cache, oldest));
        } else if (is_spent(oldest) || !cache->folder) {
            store_remove(cache, oldest);
        } else {
            if (HASH_COUNT(cache->on_disk) * cache->chunk_bytes / DISK_SHARE > cache->limit)
                store_remove(cache, cache->on_disk);
            FV_TRY(store_spill(cache, oldest));
        }
    }
    return FV_OK;
}

fv_status cache_add(fv_source *source, int64_t number, chunk **item) {
    const fv_region box = grid_box(&source->chunks, number);
    FV_TRY(make_room(source));
    return store_add(&source->cache, number, &box, item);
}

/* ---- Looking ahead ---- */

static fv_status decode_pending(void *user, int level, int64_t number, const block *whole) {
    (void)level, (void)number;
    const fv_source *source = user;
    return source->format->read(source->file, &whole->box, whole->data);
}

fv_status ahead_start(fv_source *source, fv_plan *plan) {
    return source->chunks.chunk.rank ? courier_create(plan, decode_pending, source, UINT64_MAX, &source->ahead.courier)
                                     : FV_OK;
}

/* The only one along which the box has moved, if that was forward; or NO_AXIS. */
static int swept_axis(const fv_region *last, const fv_region *box) {
    int swept = NO_AXIS;
    for (int axis = 0; axis < last->rank; axis++) {
        const fv_span before = last->spans[axis], now = box->spans[axis];
        if (before.begin == now.begin && before.end == now.end) continue;
        if (swept != NO_AXIS || now.end < before.end) return NO_AXIS;
        swept = axis;
    }
    return swept;
}

static fv_status count_chunk(void *count, int64_t number, const fv_region *whole, const fv_region *part) {
    (void)number, (void)whole, (void)part;
    ++*(uint64_t *)count;
    return FV_OK;
}

static fv_status order_chunk(void *user, int64_t number, const fv_region *whole, const fv_region *part) {
    (void)part;
    fv_source *source = user;
    chunk *item = store_find(&source->cache, number);
    if (item || (source->access.in_order && number != source->next)) return FV_OK;
    FV_TRY(cache_add(source, number, &item));
    source->next += source->access.in_order;
    item->is_pending = true;
    if (!source->ahead.is_busy) source->ahead.is_busy = true; /* else the other thread may be reading it */
    const block empty = block_dense(item->data, source->cache.dtype, whole);
    return courier_send(source->ahead.courier, 0, number, &empty) == FV_OK ? FV_OK : ahead_settle(source);
}

/* Looks as far as the next box or the next layer of chunks, if the cache has room for that beside the box's own. */
fv_status ahead_follow(fv_source *source, const fv_region *box) {
    lookout *self = &source->ahead;
    if (!self->courier || source->broken) return FV_OK;
    const int axis = swept_axis(&self->last, box);
    self->last = *box;
    if (axis == NO_AXIS) return FV_OK;
    fv_region reach = *box;
    reach.spans[axis].end += fv_max(length_of(box->spans[axis]), source->chunks.chunk.dims[axis]);
    reach.spans[axis].end = fv_min(reach.spans[axis].end, source->chunks.shape.dims[axis]);
    uint64_t count = 0;
    FV_TRY(grid_visit(&source->chunks, &reach, count_chunk, &count));
    if (count <= source->cache.limit / source->cache.chunk_bytes)
        FV_TRY(grid_visit(&source->chunks, &reach, order_chunk, source));
    courier_allow(self->courier, box_count(box));
    return FV_OK;
}

fv_status ahead_settle(fv_source *source) {
    lookout *self = &source->ahead;
    if (!self->is_busy) return FV_OK;
    const fv_status status = courier_wait(self->courier);
    self->is_busy = false;
    for (chunk *item = source->cache.in_memory, *next; item; item = next) {
        next = item->hh.next;
        if (status != FV_OK && item->is_pending)
            store_remove(&source->cache, item);
        else
            item->is_pending = false;
    }
    if (self->notices && status == FV_OK) source->request.notice(&source->request, self->notices);
    free(self->notices);
    self->notices = NULL;
    if (status != FV_OK) source->broken = status;
    return status;
}

void ahead_stop(fv_source *source) {
    courier_destroy(source->ahead.courier);
    free(source->ahead.notices);
    source->ahead = (lookout){0};
}
