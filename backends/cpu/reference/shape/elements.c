#include "elements.h"

#include <math.h>

void reference_walk_add(strided_walk *walk, int64_t count, int64_t stride) {
    if (count == 1) return;
    if (walk->rank && walk->strides[walk->rank - 1] == count * stride) count *= walk->counts[--walk->rank];
    walk->counts[walk->rank] = count;
    walk->strides[walk->rank++] = stride;
}

static void copy_line(char *target, const char *source, int64_t count, int64_t stride, size_t size) {
    if (stride == 1) {
        memcpy(target, source, (size_t)count * size);
        return;
    }
    for (int64_t i = 0; i < count; i++) copy_element(target + i * size, source + i * stride * (int64_t)size, size);
}

void reference_walk_copy(const strided_walk *walk, size_t size, const void *source, void *target) {
    for (int64_t i = 0; i < walk->rank; i++)
        if (!walk->counts[i]) return;
    const int64_t outer = fv_max(walk->rank - 1, 0);
    const int64_t count = walk->rank ? walk->counts[outer] : 1, stride = walk->rank ? walk->strides[outer] : 1;
    int64_t position[FV_COUNT(walk->counts)] = {0};
    char *line = target;
    do {
        int64_t offset = 0;
        for (int64_t i = 0; i < outer; i++) offset += position[i] * walk->strides[i];
        copy_line(line, (const char *)source + offset * (int64_t)size, count, stride, size);
        line += count * size;
    } while (next_position(position, walk->counts, outer));
}

int reference_compare(element_ref a, element_ref b) {
    if (a.dtype == FV_STRING) return strcmp(read_text(a.data, a.index), read_text(b.data, b.index));
    if (FV_TYPE(a.dtype) & (FV_FLOAT_TYPES | FV_SMALL_FLOAT_TYPES)) {
        const double x = read_real(a.data, a.dtype, a.index), y = read_real(b.data, b.dtype, b.index);
        return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
    }
    const int64_t x = fv_load_integer(a.data, a.dtype, a.index), y = fv_load_integer(b.data, b.dtype, b.index);
    return a.dtype == FV_U64 ? ((uint64_t)x > (uint64_t)y) - ((uint64_t)x < (uint64_t)y) : (x > y) - (x < y);
}

void reference_fill(void *target, int64_t count, size_t size, const void *value) {
    if (value) {
        copy_line(target, value, count, 0, size);
    } else if (count) {
        memset(target, 0, (size_t)count * size);
    }
}
