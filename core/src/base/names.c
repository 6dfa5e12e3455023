/* Linear probing in a table of 2^n slots, at most half full. */
#include "base/names.h"

#include "base/hash.h"
#include "base/memory.h"

enum { FIRST_CAPACITY = 16 };

typedef struct fv_name_slot {
    uint64_t hash;
    char **name;
} slot;

static size_t wrap(const fv_names *names, uint64_t index) { return index & (names->capacity - 1); }

/* The slot that holds the name, or the empty one where it would go. */
static slot *probe(const fv_names *names, uint64_t hash, const char *name) {
    for (uint64_t i = hash;; i++) {
        slot *at = &names->slots[wrap(names, i)];
        if (!at->name || (at->hash == hash && !strcmp(*at->name, name))) return at;
    }
}

static void insert(fv_names *names, slot new) {
    uint64_t i = new.hash;
    while (names->slots[wrap(names, i)].name) i++;
    names->slots[wrap(names, i)] = new;
    names->count++;
}

static fv_status grow(fv_names *names) {
    fv_names grown = {.capacity = names->capacity ? 2 * names->capacity : FIRST_CAPACITY};
    FV_TRY(fv_new(grown.slots, grown.capacity));
    for (size_t i = 0; i < names->capacity; i++)
        if (names->slots[i].name) insert(&grown, names->slots[i]);
    free(names->slots);
    *names = grown;
    return FV_OK;
}

char **fv_names_find(const fv_names *names, const char *name) {
    return names->count && name ? probe(names, fv_hash_string(0, name), name)->name : NULL;
}

fv_status fv_names_add(fv_names *names, char **name) {
    if (2 * names->count >= names->capacity) FV_TRY(grow(names));
    insert(names, (slot){fv_hash_string(0, *name), name});
    return FV_OK;
}

void fv_names_remove(fv_names *names, char *const *name) {
    slot *hole = names->count && *name ? probe(names, fv_hash_string(0, *name), *name) : NULL;
    if (!hole || hole->name != name) return;
    hole->name = NULL;
    names->count--;
    /* Those behind the hole may have passed over it. */
    for (size_t i = wrap(names, (size_t)(hole - names->slots) + 1); names->slots[i].name; i = wrap(names, i + 1)) {
        const slot moved = names->slots[i];
        names->slots[i].name = NULL;
        names->count--;
        insert(names, moved);
    }
}

void fv_names_free(fv_names *names) {
    free(names->slots);
    *names = (fv_names){0};
}
