/* Lays out memory by liveness, and holds the arenas. */
#include "base/error.h"
#include "program/engine.h"

#include <inttypes.h>

/* Placing the largest first packs well but is quadratic, so it is done for a batch of consecutive lifetimes at a time,
 * and a crowd of survivors is treated as one. */
enum { BATCH = 256, MOST_SURVIVORS = 1024 };

#define MOST_PINNED ((uint64_t)1 << 30)

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_start(const void *left, const void *right) {
    const fv_lifetime *a = *(fv_lifetime *const *)left, *b = *(fv_lifetime *const *)right;
    return a->first != b->first ? compare(a->first, b->first) : compare(a->last, b->last);
}

static int largest_first(const void *left, const void *right) {
    const fv_lifetime *a = *(fv_lifetime *const *)left, *b = *(fv_lifetime *const *)right;
    return a->bytes != b->bytes ? compare((int64_t)b->bytes, (int64_t)a->bytes) : by_start(left, right);
}

/* The first aligned offset from `offset` on at which `bytes` stay within one buffer. */
static uint64_t next_fit(const fv_device_limits *limits, uint64_t offset, uint64_t bytes) {
    const uint64_t piece = limits->largest_buffer;
    offset = fv_align(offset, limits->alignment);
    return piece && offset % piece + bytes > piece ? fv_align(offset, piece) : offset;
}

/* `placed` is sorted by offset, and has room for one more. */
static void place(const fv_device_limits *limits, fv_lifetime *new, fv_lifetime placed[], size_t count) {
    new->offset = 0;
    for (const fv_lifetime *old = placed; old < placed + count; old++) {
        if (old->last < new->first || old->first > new->last || old->offset + old->bytes <= new->offset) continue;
        if (new->offset + new->bytes <= old->offset) break;
        new->offset = next_fit(limits, old->offset + old->bytes, new->bytes);
    }
    for (; count && placed[count - 1].offset > new->offset; count--) placed[count] = placed[count - 1];
    placed[count] = *new;
}

static size_t keep_survivors(fv_lifetime placed[], size_t count, int64_t now) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (placed[i].last >= now) placed[kept++] = placed[i];
    if (kept <= MOST_SURVIVORS) return kept;
    for (size_t i = 1; i < kept; i++) {
        const uint64_t reach = placed[i].offset + placed[i].bytes - placed->offset;
        placed->bytes = reach > placed->bytes ? reach : placed->bytes;
        placed->first = fv_min(placed->first, placed[i].first);
        placed->last = fv_max(placed->last, placed[i].last);
    }
    return 1;
}

fv_status fv_lay_out(const fv_device *home, fv_lifetime *lifetimes[], size_t count, uint64_t *total) {
    fv_lifetime *placed = NULL;
    *total = 0;
    if (!count) return FV_OK;
    FV_TRY(fv_new(placed, fv_min((int64_t)count, BATCH + MOST_SURVIVORS)));
    qsort(lifetimes, count, sizeof(fv_lifetime *), by_start);
    for (size_t start = 0, held = 0; start < count; start += BATCH) {
        const size_t end = start + BATCH < count ? start + BATCH : count;
        held = keep_survivors(placed, held, lifetimes[start]->first);
        qsort(lifetimes + start, end - start, sizeof(fv_lifetime *), largest_first);
        for (size_t i = start; i < end; i++) {
            place(&home->limits, lifetimes[i], placed, held++);
            const uint64_t reach = fv_align(lifetimes[i]->offset + lifetimes[i]->bytes, FV_ALIGNMENT);
            *total = reach > *total ? reach : *total;
        }
    }
    free(placed);
    return FV_OK;
}

void fv_arena_free(fv_engine *engine, fv_device *home) {
    VECTOR_EACH (piece, &home->arena) {
        const fv_device *first = fv_engine_first(engine);
        if (!fv_is_host(home))
            home->backend->deallocate(home->context, *piece);
        else if (engine->arena_pinned)
            first->backend->deallocate_pinned(first->context, *piece);
        else if (!engine->options.arena)
            free(*piece);
    }
    home->arena.count = 0;
    home->arena_bytes = 0;
}

static fv_status allocate_host(fv_engine *engine, uint64_t bytes, void **piece) {
    const fv_device *first = fv_engine_first(engine);
    *piece = engine->options.arena;
    if (*piece && bytes > engine->options.arena_size)
        return fv_fail(FV_ERROR_MEMORY, "the caller's arena has %zu bytes, and %" PRIu64 " are needed",
                       engine->options.arena_size, bytes);
    if (*piece) return FV_OK;
    engine->arena_pinned = first->backend->allocate_pinned && bytes <= MOST_PINNED &&
                           (!first->limits.largest_buffer || bytes <= first->limits.largest_buffer);
    return engine->arena_pinned
               ? FV_CALL_OUT("the device", first->backend->allocate_pinned(first->context, bytes, piece))
               : fv_allocate(bytes, piece);
}

/* Where inputs vary in size, an arena that grew once will grow again, and fresh pages are slow. Those that are never
 * touched cost nothing, but a budget counts them. */
static uint64_t with_room_to_grow(const fv_engine *engine, const fv_device *home, uint64_t bytes) {
    const fv_options *options = &engine->options;
    const bool plain = fv_is_host(home) && !options->memory && !options->arena && engine->devices.count == 1 &&
                       !fv_engine_first(engine)->backend->allocate_pinned;
    return plain && home->arena_bytes && bytes <= engine->host_limit / 2 ? 2 * bytes : bytes;
}

fv_status fv_arena_reserve(fv_engine *engine, fv_device *home, uint64_t bytes) {
    bytes = bytes ? bytes : 1; /* an empty tensor still has an address */
    if (bytes <= home->arena_bytes) return FV_OK;
    bytes = with_room_to_grow(engine, home, bytes);
    FV_TRY(fv_engine_wait(engine));
    fv_discard_recordings(engine);
    fv_arena_free(engine, home);
    const uint64_t most = home->limits.largest_buffer ? home->limits.largest_buffer : bytes;
    for (uint64_t done = 0; done < bytes; done += most) {
        const uint64_t size = bytes - done < most ? bytes - done : most;
        FV_TRY(vector_reserve(&home->arena, home->arena.count + 1));
        void **piece = &home->arena.items[home->arena.count];
        FV_TRY(fv_is_host(home) ? allocate_host(engine, size, piece)
                                : FV_CALL_OUT("the device", home->backend->allocate(home->context, size, piece)));
        home->arena.count++;
    }
    home->arena_bytes = bytes;
    return FV_OK;
}

fv_memory fv_arena_memory(const fv_device *home, uint64_t offset, uint64_t bytes) {
    const uint64_t piece = home->limits.largest_buffer;
    if (fv_is_host(home)) return (fv_memory){(char *)home->arena.items[0] + offset, 0, bytes};
    return (fv_memory){home->arena.items[piece ? offset / piece : 0], piece ? offset % piece : offset, bytes};
}
