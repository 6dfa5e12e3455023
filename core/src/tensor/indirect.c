#include "tensor/indirect.h"

#include <inttypes.h>

enum { FIRST_CHUNK = 4096, POOL_ALIGNMENT = 16, MOST_NESTING = 4 };

static const char *text_at(const fv_array *array, int64_t index) {
    const char *text = ((const char *const *)array->data)[index];
    return text ? text : "";
}

static size_t element_bytes(const fv_array *array) {
    return (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
}

static int64_t string_count(const fv_array *array) {
    return array->dtype == FV_STRING ? fv_shape_count(&array->shape) : 0;
}

size_t fv_flat_bytes(const fv_array *array) {
    size_t bytes = element_bytes(array);
    for (int64_t i = 0, count = string_count(array); i < count; i++) bytes += strlen(text_at(array, i)) + 1;
    return bytes;
}

void fv_flatten_into(const fv_array *array, void *target) {
    const size_t bytes = element_bytes(array);
    if (!bytes) return;
    memcpy(target, array->data, bytes);
    char *text = (char *)target + bytes;
    for (int64_t i = 0, count = string_count(array); i < count; i++) {
        const size_t size = strlen(text_at(array, i)) + 1;
        ((char **)target)[i] = memcpy(text, text_at(array, i), size);
        text += size;
    }
}

/* ---- Checks ---- */

/* NOLINTBEGIN(misc-no-recursion): MOST_NESTING bounds it */

static fv_status check_map(const fv_arrays *map) {
    FV_REQUIRE(map->count == 2 && map->values[0].shape.rank == 1 &&
                   fv_shape_equal(&map->values[0].shape, &map->values[1].shape),
               "a map is two arrays of one axis and one length, its keys and its values");
    FV_REQUIRE(map->values[0].dtype == FV_I64 || map->values[0].dtype == FV_STRING,
               "the keys of a map are int64 or strings, not %s", fv_dtype_name(map->values[0].dtype));
    return FV_OK;
}

static fv_status check_array(const fv_array *array, const fv_dtype contents[], int depth) {
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &bytes));
    FV_REQUIRE(array->data || (!bytes && !fv_is_container(array->dtype)), "an array has no data");
    if (!fv_is_container(array->dtype)) return FV_OK;
    const fv_arrays *held = array->data;
    const char *kind = fv_dtype_name(array->dtype);
    FV_REQUIRE(!array->shape.rank, "a %s is a scalar, not %s", kind, fv_shape_text(&array->shape).text);
    FV_REQUIRE(depth < MOST_NESTING, "containers are nested more than %d deep", MOST_NESTING);
    FV_REQUIRE(held->count >= 0 && (held->values || !held->count), "a %s of %" PRId64 " arrays has no data", kind,
               held->count);
    FV_REQUIRE(array->dtype != FV_OPTIONAL || !held->count, "an optional that has a value is given as that value");
    if (array->dtype == FV_MAP) FV_TRY(check_map(held));
    for (int64_t i = 0; i < held->count; i++) {
        const fv_dtype *declared = contents + (array->dtype == FV_MAP && i && *contents);
        const fv_dtype wanted = *declared ? *declared : held->values[array->dtype == FV_MAP ? i : 0].dtype;
        FV_REQUIRE(held->values[i].dtype == wanted, "array %" PRId64 " of the %s is %s, not %s", i, kind,
                   fv_dtype_name(held->values[i].dtype), fv_dtype_name(wanted));
        FV_TRY(check_array(&held->values[i], declared + !!*declared, depth + 1));
    }
    return FV_OK;
}

fv_status fv_check_container(const fv_array *array, const fv_dtype contents[]) {
    return check_array(array, contents, 0);
}

/* ---- Pools ---- */

static fv_status add_chunk(fv_pool *pool, size_t bytes) {
    const size_t usual = pool->chunks.count ? 2 * vector_last(&pool->chunks)->capacity : FIRST_CHUNK;
    FV_TRY(vector_reserve(&pool->chunks, pool->chunks.count + 1));
    FV_TRY(fv_block_reserve(&pool->chunks.items[pool->chunks.count], bytes > usual ? bytes : usual));
    pool->chunks.count++;
    return FV_OK;
}

fv_status fv_pool_take(fv_pool *pool, size_t bytes, void **data) {
    if (bytes > SIZE_MAX / 4) return fv_out_of_memory();
    bytes = fv_align(bytes + !bytes, POOL_ALIGNMENT);
    if (pool->bytes + bytes > pool->limit)
        return fv_fail(FV_ERROR_MEMORY,
                       "the memory budget is too small: strings and sequences need at least %" PRIu64 " bytes",
                       pool->bytes + bytes);
    for (; pool->current < pool->chunks.count; pool->current++, pool->used = 0)
        if (bytes <= pool->chunks.items[pool->current].capacity - pool->used) break;
    if (pool->current == pool->chunks.count) FV_TRY(add_chunk(pool, bytes));
    *data = (char *)pool->chunks.items[pool->current].data + pool->used;
    pool->used += bytes;
    pool->bytes += bytes;
    return FV_OK;
}

static bool lies_in(const fv_pool *pool, const void *data) {
    VECTOR_EACH (chunk, &pool->chunks)
        if ((uintptr_t)data - (uintptr_t)chunk->data < chunk->capacity) return true;
    return false;
}

static fv_status duplicate(fv_pool *pool, const void *source, size_t bytes, void **copy) {
    FV_TRY(fv_pool_take(pool, bytes, copy));
    if (bytes) memcpy(*copy, source, bytes);
    return FV_OK;
}

fv_status fv_pool_copy_contents(fv_pool *pool, const fv_array *array) {
    void *copy = NULL;
    for (int64_t i = 0, count = string_count(array); i < count; i++) {
        const char *text = text_at(array, i);
        if (lies_in(pool, text)) continue;
        FV_TRY(duplicate(pool, text, strlen(text) + 1, &copy));
        ((char **)array->data)[i] = copy;
    }
    fv_arrays *held = array->data;
    if (!fv_is_container(array->dtype) || !held->count || lies_in(pool, held->values)) return FV_OK;
    FV_TRY(duplicate(pool, held->values, (size_t)held->count * sizeof *held->values, &copy));
    held->values = copy;
    for (int64_t i = 0; i < held->count; i++) FV_TRY(fv_pool_copy(pool, (fv_array *)copy + i));
    return FV_OK;
}

fv_status fv_pool_copy(fv_pool *pool, fv_array *array) {
    if (!lies_in(pool, array->data)) FV_TRY(duplicate(pool, array->data, element_bytes(array), &array->data));
    return fv_pool_copy_contents(pool, array);
}

/* NOLINTEND(misc-no-recursion) */

void fv_pool_clear(fv_pool *pool) { pool->bytes = pool->current = pool->used = 0; }

void fv_pool_free(fv_pool *pool) {
    VECTOR_EACH (chunk, &pool->chunks) free(chunk->data);
    free(pool->chunks.items);
}
