/* Hash tables, and 64-bit fingerprints of values. */
#ifndef FOVEA_HASH_H
#define FOVEA_HASH_H

#include <stdint.h>
#include <string.h>

/* After a failed add, the item's `hh.tbl` is NULL. */
#define HASH_NONFATAL_OOM 1
#include <uthash.h>

static inline uint64_t fv_hash_word(uint64_t hash, uint64_t word) {
    hash = (hash * 0x9e3779b97f4a7c15U + word + 1) * 0xd6e8feb86659fd93U;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
    return hash ^ hash >> 32;
}

static inline uint64_t fv_hash_bytes(uint64_t hash, const void *data, size_t size) {
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + done, size - done < sizeof word ? size - done : sizeof word);
        hash = fv_hash_word(hash, word);
    }
    return fv_hash_word(hash, size);
}

static inline uint64_t fv_hash_string(uint64_t hash, const char *text) {
    return fv_hash_bytes(hash, text, text ? strlen(text) : 0);
}

/* Empties a table, and gives each of its entries to `release`. */
#define HASH_FREE_ALL(table, release)                                                                                  \
    do {                                                                                                               \
        __typeof__(table) entry = (table);                                                                             \
        HASH_CLEAR(hh, table);                                                                                         \
        for (__typeof__(table) next = NULL; entry; entry = next) {                                                     \
            next = entry->hh.next;                                                                                     \
            (release)(entry);                                                                                          \
        }                                                                                                              \
    } while (0)

#endif
