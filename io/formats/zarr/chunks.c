/* Chunks, in files of their own or in shards. */
#include "array.h"
#include "common/pixels.h"

#include <fcntl.h>
#include <fovea/draft.h>
#include <inttypes.h>
#include <stdlib.h>

/* Less than this is not worth waiting for the disk. */
enum { LARGE_FILE_BYTES = 1 << 17 };

/* Where a chunk is. */
typedef struct address {
    char path[FV_PATH_SIZE];
    size_t entry;   /* its offset in the index of a shard */
    fv_region part; /* of the chunk that is inside the array */
} address;

/* With room for what compression adds to noise. */
static size_t buffer_bytes(const zarr_layout *layout) { return layout->chunk_bytes + layout->chunk_bytes / 8 + 4096; }

uint64_t workspace_bytes(const zarr_layout *layout) { return 2 * (uint64_t)buffer_bytes(layout) + layout->index_bytes; }

fv_status workspace_hire(workspace *work, const zarr_layout *layout, uint64_t behind_bytes, const char *folder) {
    const bool is_needed = !work->scribe && !layout->is_sharded && layout->chunk_bytes >= LARGE_FILE_BYTES;
    return is_needed ? scribe_create(buffer_bytes(layout), behind_bytes, folder, &work->scribe) : FV_OK;
}

void workspace_clear(workspace *work) {
    scribe_destroy(work->scribe);
    free(work->buffers[0].data);
    free(work->buffers[1].data);
    free(work->index);
}

static fv_status reserve(const zarr_layout *layout, workspace *work) {
    for (buffer *each = work->buffers; each < work->buffers + FV_COUNT(work->buffers); each++) {
        if (!each->data) *each = (buffer){malloc(buffer_bytes(layout)), 0, buffer_bytes(layout)};
        if (!each->data) return fv_out_of_memory();
    }
    if (!work->index && layout->is_sharded) work->index = malloc(layout->index_bytes);
    return work->index || !layout->is_sharded ? FV_OK : fv_out_of_memory();
}

static fv_status locate(const zarr_layout *layout, const char *folder, const fv_region *box, address *place) {
    char key[FV_MAX_RANK * 21 + 2];
    int length = sprintf(key, "%s", layout->has_prefix ? "c" : layout->shape.rank ? "" : "0");
    const fv_shape extents = fv_region_shape(box);
    place->part = fv_region_whole(&extents);
    place->entry = 0;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        const int64_t chunk = box->spans[axis].begin / layout->chunk.dims[axis], count = layout->shard.dims[axis];
        if (length) key[length++] = layout->separator;
        length += sprintf(key + length, "%" PRId64, chunk / count);
        place->entry = place->entry * (size_t)count + (size_t)(chunk % count) * INDEX_ENTRY_BYTES;
    }
    return join_path(place->path, folder, key);
}

static void fill(const zarr_layout *layout, uint8_t *elements, size_t bytes) {
    const size_t size = fv_dtype_size(layout->dtype);
    if (!layout->fill) memset(elements, 0, bytes);
    for (size_t at = 0; at < bytes && layout->fill; at += size) memcpy(elements + at, &layout->fill, size);
}

static void exchange(workspace *work) {
    const buffer first = work->buffers[0];
    work->buffers[0] = work->buffers[1];
    work->buffers[1] = first;
}

static size_t entries_bytes(const zarr_layout *layout) {
    return layout->index_bytes - (layout->index_has_sum ? CHECKSUM_BYTES : 0);
}

static fv_status load_index(const zarr_layout *layout, const char *path, int descriptor, uint64_t size,
                            workspace *work) {
    if (!strcmp(work->shard, path)) return FV_OK;
    *work->shard = 0;
    const size_t bytes = entries_bytes(layout);
    FV_REQUIRE(size >= layout->index_bytes, "the shard '%s' is damaged: it is shorter than its index", path);
    FV_TRY(fv_read_at(descriptor, path, work->index, layout->index_bytes,
                      layout->index_is_first ? 0 : size - layout->index_bytes));
    FV_REQUIRE(!layout->index_has_sum || crc32c(work->index, bytes) == load_little(work->index + bytes, CHECKSUM_BYTES),
               "the shard '%s' is damaged: its index does not match its checksum", path);
    if (layout->index_is_big) swap_bytes(work->index, bytes, sizeof(uint64_t));
    snprintf(work->shard, sizeof work->shard, "%s", path);
    return FV_OK;
}

/* ---- Reading ---- */

/* Into the first buffer. */
static fv_status load_stored(const zarr_layout *layout, const address *place, int descriptor, uint64_t file_size,
                             workspace *work, bool *is_stored) {
    uint64_t offset = 0, size = file_size;
    if (layout->is_sharded) {
        FV_TRY(load_index(layout, place->path, descriptor, file_size, work));
        offset = load_little(work->index + place->entry, sizeof offset);
        size = load_little(work->index + place->entry + sizeof offset, sizeof size);
    }
    *is_stored = offset != UINT64_MAX || size != UINT64_MAX;
    if (!*is_stored) return FV_OK;
    FV_REQUIRE(size <= work->buffers[0].capacity && offset <= file_size && size <= file_size - offset,
               "the chunk in '%s' is damaged: its size is impossible", place->path);
    work->buffers[0].size = size;
    return fv_read_at(descriptor, place->path, work->buffers[0].data, size, offset);
}

static void undo_transposition(const zarr_layout *layout, workspace *work) {
    const int rank = (int)layout->shape.rank;
    const size_t size = fv_dtype_size(layout->dtype);
    size_t strides[FV_MAX_RANK] = {0}, stride = size, from = 0;
    int64_t position[FV_MAX_RANK] = {0};
    bool is_transposed = false;
    for (int place = rank; place--; stride *= (size_t)layout->chunk.dims[layout->order[place]]) {
        strides[layout->order[place]] = stride;
        is_transposed |= layout->order[place] != place;
    }
    if (!is_transposed) return;
    for (size_t to = 0; to < layout->chunk_bytes; to += size) {
        memcpy(work->buffers[1].data + to, work->buffers[0].data + from, size);
        for (int axis = rank; axis--; position[axis] = 0) {
            from += strides[axis];
            if (++position[axis] < layout->chunk.dims[axis]) break;
            from -= strides[axis] * (size_t)layout->chunk.dims[axis];
        }
    }
    exchange(work);
}

static fv_status decode(const zarr_layout *layout, const char *path, workspace *work) {
    for (int i = layout->codec_count; i--; exchange(work))
        FV_REQUIRE(layout->codecs[i]->decode(&work->buffers[0], &work->buffers[1]),
                   "the chunk in '%s' is damaged: %s cannot decode it", path, layout->codecs[i]->name);
    FV_REQUIRE(work->buffers[0].size == layout->chunk_bytes, "the chunk in '%s' is damaged: it has %zu bytes, not %zu",
               path, work->buffers[0].size, layout->chunk_bytes);
    uint8_t *elements = work->buffers[0].data;
    if (layout->swaps) swap_bytes(elements, layout->chunk_bytes, fv_dtype_size(layout->dtype));
    for (size_t i = 0; i < layout->chunk_bytes && layout->dtype == FV_BOOL; i++) elements[i] = elements[i] != 0;
    undo_transposition(layout, work);
    return FV_OK;
}

fv_status read_chunk(const zarr_layout *layout, const char *folder, workspace *work, const fv_region *box,
                     void *dense) {
    address place;
    FV_TRY(locate(layout, folder, box, &place));
    bool is_stored = fv_path_facts(place.path).kind != FV_PATH_ABSENT || errno != ENOENT;
    if (is_stored) {
        int descriptor;
        uint64_t size;
        FV_TRY(reserve(layout, work));
        FV_TRY(fv_open_regular(place.path, &descriptor, &size));
        const fv_status status = load_stored(layout, &place, descriptor, size, work, &is_stored);
        fv_close_descriptor(descriptor);
        FV_TRY(status);
    }
    const fv_shape extents = fv_region_shape(box);
    const size_t size = fv_dtype_size(layout->dtype);
    if (!is_stored) {
        fill(layout, dense, (size_t)fv_shape_count(&extents) * size);
        return FV_OK;
    }
    FV_TRY(decode(layout, place.path, work));
    fv_region_read(work->buffers[0].data, &layout->chunk, size, &place.part, dense);
    return FV_OK;
}

/* ---- Writing ---- */

static void seal_index(const zarr_layout *layout, uint8_t *index) {
    store_little(index + entries_bytes(layout), CHECKSUM_BYTES, crc32c(index, entries_bytes(layout)));
}

/* The index is first and of a fixed size, so the chunk goes at the end, and only then does the index point to it. */
static fv_status append(const zarr_layout *layout, const address *place, int descriptor, const buffer *chunk,
                        workspace *work) {
    const uint64_t offset = fv_descriptor_facts(descriptor).bytes;
    FV_TRY(load_index(layout, place->path, descriptor, offset, work));
    FV_TRY(fv_write_at(descriptor, place->path, chunk->data, chunk->size, offset));
    store_little(work->index + place->entry, sizeof offset, offset);
    store_little(work->index + place->entry + sizeof offset, sizeof offset, chunk->size);
    seal_index(layout, work->index);
    return fv_write_at(descriptor, place->path, work->index, layout->index_bytes, 0);
}

static fv_status add_to_shard(const zarr_layout *layout, const address *place, const buffer *chunk, workspace *work) {
    if (fv_path_facts(place->path).kind == FV_PATH_ABSENT) {
        *work->shard = 0;
        memset(work->index, 0xFF, layout->index_bytes);
        seal_index(layout, work->index);
        FV_TRY(replace_file(place->path, work->index, layout->index_bytes));
    }
    int descriptor;
    FV_TRY(fv_open_descriptor(place->path, O_RDWR, &descriptor));
    const fv_status status = append(layout, place, descriptor, chunk, work);
    fv_close_descriptor(descriptor);
    return status;
}

static void advise(const char *path) {
    int descriptor;
    if (!*path || fv_open_descriptor(path, O_RDONLY, &descriptor) != FV_OK) return;
    fv_write_behind(descriptor);
    fv_close_descriptor(descriptor);
}

/* The new file starts for the disk, and an older one, which will have arrived, leaves the system's cache. */
static void write_behind(workspace *work, const char *path) {
    char *oldest = work->recent[work->written++ % RECENT_FILES];
    advise(path);
    advise(oldest);
    snprintf(oldest, FV_PATH_SIZE, "%s", path);
}

static fv_status dictate(scribe *writer, const char *path, const buffer *stored) {
    int descriptor;
    FV_TRY(create_file(path, &descriptor));
    scribe_write(writer, (dictation){descriptor, stored->data, stored->size, .closes = true});
    return FV_OK;
}

fv_status write_chunk(const zarr_layout *layout, const char *folder, workspace *work, const fv_region *box,
                      const void *dense) {
    address place;
    FV_TRY(locate(layout, folder, box, &place));
    FV_TRY(reserve(layout, work));
    const size_t size = fv_dtype_size(layout->dtype);
    const fv_shape extents = fv_region_shape(box);
    buffer chunk = {(uint8_t *)dense, layout->chunk_bytes, 0};
    if (!fv_shape_equal(&extents, &layout->chunk)) {
        chunk.data = work->buffers[0].data;
        fill(layout, chunk.data, chunk.size);
        fv_region_write(chunk.data, &layout->chunk, size, &place.part, dense);
    }
    buffer stored = work->buffers[1];
    if (work->scribe) FV_TRY(scribe_take(work->scribe, &stored.data));
    if (!layout->codec_count)
        memcpy(stored.data, chunk.data, stored.size = chunk.size);
    else if (!layout->codecs[0]->encode(&chunk, size, &stored))
        return fv_out_of_memory();
    if (work->scribe && stored.size >= LARGE_FILE_BYTES) return dictate(work->scribe, place.path, &stored);
    FV_TRY(layout->is_sharded ? add_to_shard(layout, &place, &stored, work)
                              : write_file(place.path, stored.data, stored.size));
    write_behind(work, place.path);
    return FV_OK;
}
