/* Values that beat the worst of the best so far gather in a list, which is sorted and cut whenever it is full. */
#include "compute/rank.h"

#include <string.h>

enum { LEAST_SPARE = 16, MOST_INSERTED = 64, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static int64_t capacity_of(const cpu_ranking *ranking) {
    return cpu_min(ranking->wanted + cpu_max(ranking->wanted, LEAST_SPARE), ranking->count);
}

int64_t cpu_rank_room(const cpu_ranking *ranking) { return 2 * capacity_of(ranking); }

static uint32_t ascending_key(float value) {
    const uint32_t sign = 1U << 31;
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? UINT32_MAX : bits & sign ? 0 - bits : bits + sign;
}

static void sort_by_insertion(cpu_ranked list[], int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        const cpu_ranked entry = list[i];
        int64_t place = i;
        for (; place > 0 && list[place - 1].key > entry.key; place--) list[place] = list[place - 1];
        list[place] = entry;
    }
}

static void sort_by_digit(const cpu_ranked from[], int64_t count, unsigned shift, cpu_ranked to[]) {
    uint32_t starts[DIGITS + 1] = {0};
    for (int64_t i = 0; i < count; i++) starts[(from[i].key >> shift) % DIGITS + 1]++;
    for (int digit = 0; digit < DIGITS; digit++) starts[digit + 1] += starts[digit];
    for (int64_t i = 0; i < count; i++) to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
}

/* Equals keep their order. The list has room for as many again. */
static void sort(cpu_ranked list[], int64_t count) {
    if (count <= MOST_INSERTED) sort_by_insertion(list, count);
    for (unsigned shift = 0; count > MOST_INSERTED && shift < 32; shift += 2 * DIGIT_BITS) {
        sort_by_digit(list, count, shift, list + count);
        sort_by_digit(list + count, count, shift + DIGIT_BITS, list);
    }
}

int64_t cpu_rank(const cpu_ranking *ranking, const float *values, cpu_ranked *scratch) {
    const cpu_ranking how = *ranking;
    const uint32_t flip = how.largest ? UINT32_MAX : 0;
    const int64_t capacity = capacity_of(&how);
    int64_t held = 0, worst = INT64_MAX;
    for (int64_t i = 0; how.wanted > 0 && i < how.count; i++) {
        const float value = values[i * how.stride];
        const uint32_t key = ascending_key(value) ^ flip;
        if (key >= worst || (how.floor && !(value > *how.floor))) continue;
        if (held == capacity) {
            sort(scratch, held);
            held = how.wanted;
            worst = scratch[held - 1].key;
        }
        scratch[held++] = (cpu_ranked){key, (uint32_t)i};
    }
    sort(scratch, held);
    return cpu_min(held, how.wanted);
}
