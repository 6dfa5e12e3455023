#include "fitting/grid.h"

#include <math.h>

fv_slide fv_slide_over(int64_t extent, int64_t window, double overlap) {
    const int64_t step = fv_max((int64_t)((double)window * (1 - overlap)), 1);
    const int64_t count = 1 + fv_ceil_div(fv_max(extent - window, 0), step);
    return (fv_slide){extent, window, step, count, count, {0, count}};
}

/* One of the window and `size` is a multiple of the other. */
static int64_t scaled(const fv_slide *slide, int64_t position, int64_t size) {
    return size >= slide->window ? position * (size / slide->window) : position / (slide->window / size);
}

static int64_t rounded(const fv_slide *slide, int64_t position, int64_t size) {
    return llrint((double)position * (double)size / (double)slide->window);
}

static int64_t zeros_before(const fv_slide *slide) { return (slide->window - slide->extent) / 2; }

int64_t fv_slide_start(const fv_slide *slide, int64_t index, int64_t size) {
    if (slide->extent < slide->window) return -rounded(slide, zeros_before(slide), size);
    return scaled(slide, fv_min(index * slide->step, slide->extent - slide->window), size);
}

int64_t fv_slide_extent(const fv_slide *slide, int64_t size) {
    if (slide->extent >= slide->window) return scaled(slide, slide->extent, size);
    return fv_max(rounded(slide, zeros_before(slide) + slide->extent, size) + fv_slide_start(slide, 0, size), 1);
}

int64_t fv_slide_longest_cell(const fv_slide *slide, int64_t size) {
    return fv_min(scaled(slide, (slide->group - 1) * slide->step, size) + 1 + size, fv_slide_extent(slide, size));
}

void fv_slide_select(fv_slide *slide, fv_span wanted, int64_t size) {
    fv_span *own = &slide->own;
    while (own->begin + 1 < own->end && fv_slide_start(slide, own->begin + 1, size) <= wanted.begin) own->begin++;
    while (fv_slide_start(slide, own->end - 1, size) >= wanted.end) own->end--;
}

static int64_t cells_on(const fv_slide *slide) { return fv_ceil_div(fv_span_length(slide->own), slide->group); }

static fv_span own_windows(const fv_slide *slide, int64_t cell) {
    const int64_t first = slide->own.begin + cell * slide->group;
    return (fv_span){first, fv_min(first + slide->group, slide->own.end)};
}

static fv_span touching_windows(const fv_slide *slide, fv_span own) {
    const int64_t ended = fv_floor_div(fv_slide_start(slide, own.begin, slide->window) - slide->window, slide->step);
    return (fv_span){fv_max(ended + 1, 0), own.end};
}

int64_t fv_grid_cells(const fv_grid *grid) {
    int64_t cells = grid->items;
    for (int64_t axis = 0; axis < grid->rank; axis++) cells *= cells_on(&grid->axes[axis]);
    return cells;
}

int64_t fv_grid_windows(const fv_grid *grid) {
    int64_t windows = grid->items;
    for (int64_t axis = 0; axis < grid->rank; axis++)
        windows *= fv_span_length(touching_windows(&grid->axes[axis], grid->axes[axis].own));
    return windows;
}

int64_t fv_grid_runs(const fv_grid *grid) {
    int64_t runs = grid->items;
    for (const fv_slide *slide = grid->axes; slide < grid->axes + grid->rank; slide++) {
        int64_t along = 0;
        for (int64_t cell = 0; cell < cells_on(slide); cell++)
            along += fv_span_length(touching_windows(slide, own_windows(slide, cell)));
        if (__builtin_mul_overflow(runs, along, &runs)) return INT64_MAX;
    }
    return runs;
}

fv_cursor fv_cursor_at(const fv_grid *grid, int64_t cell) {
    fv_cursor cursor = {.cell = cell, .own.rank = grid->rank, .touching.rank = grid->rank};
    for (int64_t axis = grid->rank; axis-- > 0;) {
        const fv_slide *slide = &grid->axes[axis];
        cursor.own.spans[axis] = own_windows(slide, cell % cells_on(slide));
        cursor.touching.spans[axis] = touching_windows(slide, cursor.own.spans[axis]);
        cursor.index[axis] = cursor.touching.spans[axis].begin;
        cell /= cells_on(slide);
    }
    cursor.item = cell;
    return cursor;
}

bool fv_cursor_advance(const fv_grid *grid, fv_cursor *cursor) {
    for (int64_t axis = grid->rank; axis-- > 0;) {
        if (++cursor->index[axis] < cursor->touching.spans[axis].end) return true;
        cursor->index[axis] = cursor->touching.spans[axis].begin;
    }
    *cursor = fv_cursor_at(grid, cursor->cell + 1);
    return false;
}

fv_region fv_cursor_window(const fv_grid *grid, const fv_cursor *cursor, const fv_shape *size) {
    fv_region window = {.rank = grid->rank};
    for (int64_t axis = 0; axis < grid->rank; axis++) {
        const int64_t start = fv_slide_start(&grid->axes[axis], cursor->index[axis], size->dims[axis]);
        window.spans[axis] = (fv_span){start, start + size->dims[axis]};
    }
    return window;
}

fv_region fv_cursor_cell(const fv_grid *grid, const fv_cursor *cursor, const fv_shape *size) {
    fv_region cell = {.rank = grid->rank};
    for (int64_t axis = 0; axis < grid->rank; axis++) {
        const fv_slide *slide = &grid->axes[axis];
        const fv_span own = cursor->own.spans[axis];
        const int64_t length = size->dims[axis];
        cell.spans[axis].begin = own.begin ? fv_slide_start(slide, own.begin, length) : 0;
        cell.spans[axis].end =
            own.end < slide->count ? fv_slide_start(slide, own.end, length) : fv_slide_extent(slide, length);
    }
    return cell;
}

fv_region fv_cursor_reach(const fv_grid *grid, const fv_cursor *cursor) {
    fv_region reach = {.rank = grid->rank};
    for (int64_t axis = 0; axis < grid->rank; axis++) {
        const fv_slide *slide = &grid->axes[axis];
        const fv_span indices = cursor->touching.spans[axis];
        const int64_t begin = fv_slide_start(slide, indices.begin, slide->window);
        const int64_t end = fv_slide_start(slide, indices.end - 1, slide->window) + slide->window;
        reach.spans[axis] = (fv_span){fv_max(begin, 0), fv_min(end, slide->extent)};
    }
    return reach;
}

fv_region fv_cursor_box(const fv_grid *grid, const fv_cursor *cursor, const fv_shape *shape, int64_t first,
                        const fv_region *part) {
    fv_region box = fv_region_whole(shape);
    if (grid->items > 1) box.spans[0] = (fv_span){cursor->item, cursor->item + 1};
    for (int64_t axis = 0; axis < grid->rank; axis++) box.spans[first + axis] = part->spans[axis];
    return box;
}
