#include "compute/row_map.h"

bool cpu_add_moved_axis(cpu_row_map *map, cpu_moved_axis axis) {
    int32_t *rank = &map->ranks[map->moves];
    cpu_moved_axis *axes = map->axes[map->moves];
    if (axis.period == 1) return true;
    const cpu_moved_axis inner = *rank ? axes[*rank - 1] : (cpu_moved_axis){0};
    if (!inner.first && inner.extent == inner.period && inner.stride * inner.extent == axis.stride) {
        axes[*rank - 1] = (cpu_moved_axis){axis.extent * inner.extent, inner.stride, axis.first * inner.extent,
                                           axis.period * inner.extent};
        return true;
    }
    if (*rank == CPU_MOST_MOVED_AXES) return false;
    axes[(*rank)++] = axis;
    return true;
}

/* Lowers `together` to the rows that stay neighbours. */
static uint32_t undo_move(const cpu_moved_axis *axes, int32_t rank, uint32_t row, int64_t *together) {
    uint32_t source = 0;
    for (int32_t i = 0; i < rank; i++) {
        const uint32_t outer = i + 1 < rank ? row / axes[i].extent : 0, place = row - outer * axes[i].extent;
        const uint32_t at = place + axes[i].first - (place + axes[i].first < axes[i].period ? 0 : axes[i].period);
        if (!i)
            *together =
                axes[i].stride > 1 ? 1 : cpu_min(*together, cpu_min(axes[i].extent - place, axes[i].period - at));
        source += at * axes[i].stride;
        row = outer;
    }
    return source;
}

void cpu_map_rows(const cpu_row_map *map, const float *source, int64_t width, int64_t first, int64_t count,
                  const float **rows) {
    for (int64_t done = 0; done < count;) {
        int64_t together = count - done;
        uint32_t row = (uint32_t)(first + done);
        for (int32_t move = 0; move < map->moves; move++)
            row = undo_move(map->axes[move], map->ranks[move], row, &together);
        for (int64_t i = 0; i < together; i++) rows[done++] = source + (row + i) * width;
    }
}
