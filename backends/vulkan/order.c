/* Moves each launch up to the level after the last one with which it shares memory. */
#include "backend.h"

#include <stdlib.h>

/* A launch is compared with so many before it, and follows all others, which keeps the time linear. */
enum { REACH = 256 };

static bool overlap(const fv_memory *a, const fv_memory *b) {
    return a->buffer == b->buffer && a->offset < b->offset + b->size && b->offset < a->offset + a->size;
}

static bool writes_into(const gpu_launch *writer, const gpu_launch *other) {
    const bool together = writer->step == other->step || (writer->whole && writer->whole == other->whole);
    for (uint32_t slots = writer->written; slots; slots &= slots - 1) {
        const int slot = __builtin_ctz(slots);
        const uint32_t apart = together && (writer->in_part >> slot & 1) ? other->in_part : 0;
        for (int i = 0; i < GPU_BUFFERS; i++)
            if (!(apart >> i & 1) && overlap(&writer->buffers[slot], &other->buffers[i])) return true;
    }
    return false;
}

static int compare_places(const void *first, const void *second) {
    const vulkan_place *a = first, *b = second;
    if (a->level != b->level) return a->level < b->level ? -1 : 1;
    return a->launch < b->launch ? -1 : 1;
}

void vulkan_order_launches(const gpu_sequence *sequence, bool by_step, vulkan_place places[]) {
    const gpu_launch *launches = sequence->launches;
    uint32_t least = 0;
    for (uint32_t i = 0; i < sequence->count; i++) {
        const uint32_t first = i > REACH ? i - REACH : 0;
        if (first > 0) least = (uint32_t)fv_max(least, places[first - 1].level + 1);
        uint32_t level = least;
        for (uint32_t k = i; k-- > first;) {
            if (places[k].level < level) continue;
            const gpu_launch *earlier = &launches[k], *own = &launches[i];
            if ((by_step && earlier->step != own->step) || writes_into(earlier, own) || writes_into(own, earlier))
                level = places[k].level + 1;
        }
        places[i] = (vulkan_place){level, i};
    }
    qsort(places, sequence->count, sizeof *places, compare_places);
}
