#include "store.h"

/* A part of a chunk on disk is moved in one call, with all that lies between its elements, unless that is much more. */
enum { CHEAP_BYTES = 8192 };

static chunk **table_of(store *chunks, const chunk *item) { return item->data ? &chunks->in_memory : &chunks->on_disk; }

static fv_status enter(store *chunks, chunk *item) {
    HASH_ADD(hh, *table_of(chunks, item), number, sizeof item->number, item);
    if (item->hh.tbl) return FV_OK;
    shelf_return(chunks->spare, item->data);
    free(item);
    return fv_out_of_memory();
}

static void leave(store *chunks, chunk *item) {
    HASH_DEL(*table_of(chunks, item), item); /* NOLINT(clang-analyzer-core.NullDereference): it is in the table */
}

/* The order of a table is a list through its handles. */
static void move_to_end(chunk **table, chunk *item) {
    UT_hash_table *shared = item->hh.tbl;
    chunk *before = item->hh.prev, *after = item->hh.next, *last = ELMT_FROM_HH(shared, shared->tail);
    if (!after) return;
    if (before)
        before->hh.next = after;
    else
        *table = after;
    after->hh.prev = before;
    last->hh.next = item;
    item->hh.prev = last;
    item->hh.next = NULL;
    shared->tail = &item->hh;
}

chunk *store_find(store *chunks, int64_t number) {
    chunk *item = NULL;
    HASH_FIND(hh, chunks->in_memory, &number, sizeof number, item);
    if (!item) HASH_FIND(hh, chunks->on_disk, &number, sizeof number, item);
    if (item) move_to_end(table_of(chunks, item), item);
    return item;
}

bool store_is_full(const store *chunks) {
    const uint64_t count = HASH_COUNT(chunks->in_memory);
    return count && (count + 1) * chunks->chunk_bytes > chunks->limit;
}

fv_status store_add(store *chunks, int64_t number, const fv_region *box, chunk **added) {
    FV_TRY(io_new(*added, 1));
    **added = (chunk){.number = number, .box = *box, .data = shelf_take(chunks->spare)};
    if ((*added)->data) return enter(chunks, *added);
    free(*added);
    return fv_out_of_memory();
}

static fv_status about_file(const store *chunks, fv_status status) {
    return status == FV_OK ? FV_OK : fv_fail_io("use a temporary file in", chunks->folder);
}

static fv_status move_bytes(const store *chunks, bool writes, char *data, size_t bytes, uint64_t offset) {
    const int descriptor = fv_draft_descriptor(chunks->file);
    return about_file(chunks, writes ? fv_write_at(descriptor, chunks->folder, data, bytes, offset)
                                     : fv_read_at(descriptor, chunks->folder, data, bytes, offset));
}

static fv_status move_whole(const store *chunks, bool writes, const chunk *item, void *data) {
    return move_bytes(chunks, writes, data, (size_t)box_count(&item->box) * fv_dtype_size(chunks->dtype),
                      (uint64_t)item->slot * chunks->chunk_bytes);
}

static fv_status open_file(store *chunks) {
    if (!chunks->folder)
        return fv_fail(FV_ERROR_MEMORY, "under --memory its chunks need a temporary file; allow one, or use .npy");
    if (!chunks->scratch && !(chunks->scratch = malloc(chunks->chunk_bytes))) return fv_out_of_memory();
    return io_create_scratch(chunks->folder, &chunks->file);
}

/* The list of free slots always has room for all. */
static fv_status add_slot(store *chunks) {
    if ((chunks->slots & (chunks->slots - 1)) == 0) {
        int64_t *list = realloc(chunks->free_slots, (size_t)(2 * chunks->slots + 1) * sizeof *list);
        if (!list) return fv_out_of_memory();
        chunks->free_slots = list;
    }
    const uint64_t length = (uint64_t)(chunks->slots + 1) * chunks->chunk_bytes;
    FV_TRY(about_file(chunks, fv_resize_file(fv_draft_descriptor(chunks->file), chunks->folder, length)));
    chunks->free_slots[chunks->free_count++] = chunks->slots++;
    return FV_OK;
}

static fv_status ensure_free_slot(store *chunks) {
    if (!chunks->file) FV_TRY(open_file(chunks));
    return chunks->free_count ? FV_OK : add_slot(chunks);
}

fv_status store_add_on_disk(store *chunks, int64_t number, const fv_region *box, chunk **added) {
    FV_TRY(ensure_free_slot(chunks));
    FV_TRY(io_new(*added, 1));
    **added = (chunk){.number = number, .box = *box, .slot = chunks->free_slots[--chunks->free_count]};
    return enter(chunks, *added);
}

fv_status store_spill(store *chunks, chunk *item) {
    FV_TRY(ensure_free_slot(chunks));
    item->slot = chunks->free_slots[chunks->free_count - 1];
    FV_TRY(move_whole(chunks, true, item, item->data));
    chunks->free_count--;
    leave(chunks, item);
    shelf_return(chunks->spare, item->data);
    item->data = NULL;
    return enter(chunks, item);
}

void store_remove(store *chunks, chunk *item) {
    leave(chunks, item);
    if (!item->data) chunks->free_slots[chunks->free_count++] = item->slot;
    shelf_return(chunks->spare, item->data);
    free(item);
}

fv_status store_take(store *chunks, chunk *item, block *whole) {
    *whole = block_dense(item->data ? item->data : shelf_take(chunks->spare), chunks->dtype, &item->box);
    if (!whole->data) return fv_out_of_memory();
    if (item->data) {
        leave(chunks, item);
        free(item);
        return FV_OK;
    }
    const fv_status status = move_whole(chunks, false, item, whole->data);
    if (status != FV_OK) shelf_return(chunks->spare, whole->data);
    store_remove(chunks, item);
    return status;
}

static fv_status move_on_disk(store *chunks, const chunk *item, const fv_region *part, const block *other,
                              bool writes) {
    const block held = block_dense(chunks->scratch, chunks->dtype, &item->box);
    const size_t size = fv_dtype_size(chunks->dtype);
    int64_t first[FV_MAX_RANK], last[FV_MAX_RANK], outer = 0;
    for (int64_t axis = part->rank - 1; axis >= 0; axis--) {
        first[axis] = part->spans[axis].begin;
        last[axis] = part->spans[axis].end - 1;
        if (last[axis] > first[axis]) outer = axis;
    }
    const size_t start = (size_t)block_offset(&held, first) * size, wanted = (size_t)box_count(part) * size;
    const size_t spanned = (size_t)(block_offset(&held, last) + 1) * size - start;
    if (spanned > 2 * wanted + CHEAP_BYTES) {
        fv_region low = *part, high = *part;
        low.spans[outer].end = high.spans[outer].begin = first[outer] + length_of(part->spans[outer]) / 2;
        FV_TRY(move_on_disk(chunks, item, &low, other, writes));
        return move_on_disk(chunks, item, &high, other, writes);
    }
    char *bytes = (char *)chunks->scratch + start;
    const uint64_t offset = (uint64_t)item->slot * chunks->chunk_bytes + start;
    if (!writes || spanned > wanted) FV_TRY(move_bytes(chunks, false, bytes, spanned, offset));
    block_copy(writes ? &held : other, writes ? other : &held, part);
    return writes ? move_bytes(chunks, true, bytes, spanned, offset) : FV_OK;
}

static fv_status move_part(store *chunks, chunk *item, const fv_region *part, const block *other, bool writes) {
    item->moved += box_count(part);
    if (!item->data) return move_on_disk(chunks, item, part, other, writes);
    const block held = block_dense(item->data, chunks->dtype, &item->box);
    block_copy(writes ? &held : other, writes ? other : &held, part);
    return FV_OK;
}

fv_status store_read(store *chunks, chunk *item, const fv_region *part, const block *target) {
    return move_part(chunks, item, part, target, false);
}

fv_status store_write(store *chunks, chunk *item, const fv_region *part, const block *source) {
    return move_part(chunks, item, part, source, true);
}

static void free_table(chunk **table) {
    chunk *item = *table;
    HASH_CLEAR(hh, *table);
    for (chunk *next; item; item = next) {
        next = item->hh.next;
        free(item);
    }
}

void store_free(store *chunks) {
    free_table(&chunks->in_memory);
    free_table(&chunks->on_disk);
    fv_draft_destroy(chunks->file);
    free(chunks->free_slots);
    free(chunks->scratch);
    *chunks = (store){0};
}
