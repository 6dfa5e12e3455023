/* Where a patch lies, for windows whose strides in y and x are 1.
 *
 * The outputs are cut into strips, LINES high and as wide as the image, and the strips are laid side by side with
 * their margins. A patch is the next sixteen columns of that, so narrow images share patches, and a signal along y is
 * strips of one column. A strip takes every dilation-th output of both axes, which makes its window dense. */

/* For each column of the field: the index in X of its first line, or INSIDE_NOTHING; the output y and the input z of
 * that line; and the product's row for it, or -1. */
shared ivec4 field_columns[FIELD_WIDTH];
#define INSIDE_NOTHING (1 << 31)

int strips_down() { return CEIL_DIVIDE(rows_along(p.y), p.y.dilation * LINES); }

int count_planes() { return QUOTIENT(p.rows, rows_along(p.y) * rows_along(p.x)); }

/* A strip of whole patches needs no margin of its own. */
int strip_width() {
    int width = CEIL_DIVIDE(rows_along(p.x), p.x.dilation);
    return min(width + TAPS_X - 1, (width + 15) & -16);
}

int count_patches() { return (count_planes() * strips_down() * p.y.dilation * p.x.dilation * strip_width() + 15) >> 4; }

void place_patch() {
    int width = strip_width(), column = part.row_tile * 16 + THREAD;
    int strip = QUOTIENT((width & 15) == 0 ? part.row_tile * 16 : column, width);
    position phase = unravel(strip, 1, p.y.dilation, p.x.dilation);
    int plane = QUOTIENT(phase.image, strips_down());
    int image = VOLUME != 0 ? QUOTIENT(plane, rows_along(p.z)) : plane;
    int z = VOLUME != 0 ? window_start(p.z, plane - image * rows_along(p.z)) : 0;
    int y = (phase.image - plane * strips_down()) * LINES * p.y.dilation + phase.y;
    int x = (column - strip * width) * p.x.dilation + phase.x;

    int pixel = ((image * p.z.inputs + z) * p.y.inputs + y - p.y.pad) * p.x.inputs + x - p.x.pad;
    bool exists = plane < count_planes();
    int index = exists && WITHIN(x - p.x.pad, p.x.inputs) ? (pixel * p.batches + part.batch) * X_STEP : INSIDE_NOTHING;
    int row = exists && x < rows_along(p.x) ? (plane * rows_along(p.y) + y) * rows_along(p.x) + x : -1;
    if (THREAD < FIELD_WIDTH) field_columns[THREAD] = ivec4(index, y, z, row);
    BARRIER();
}

gather field_origin(int pixel) {
    ivec4 column = field_columns[pixel % FIELD_WIDTH];
    int down = pixel / FIELD_WIDTH * p.y.dilation;
    bool inside = column.x != INSIDE_NOTHING && WITHIN(column.y + down - p.y.pad, p.y.inputs);
    return gather(column.x + down * p.x.inputs * p.batches * X_STEP, column.z, inside ? 0 : -1, 0, 0);
}

/* A patch's depth is the taps along z by the channels. */
gather plane_tap(int k) {
    int plane = VOLUME != 0 ? QUOTIENT(k, p.channel_pitch) : 0;
    int channel = k - plane * p.channel_pitch, z = plane * p.z.dilation;
    return gather(z * p.y.inputs * p.x.inputs * p.batches * X_STEP + (JOINED ? 0 : channel), z, 0, 0,
                  k < part.end ? p.channels - channel : 0);
}

/* The block of W, whose depth is all the taps by the channels, for a block of the patch's depth and a tap. */
int tap_block(int block, int tap) {
    int blocks = p.channel_pitch >> 4;
    return block + ((VOLUME != 0 ? QUOTIENT(block, blocks) * (TAPS - 1) : 0) + tap) * blocks;
}

/* The product's row for one of the tile's; past the last where there is none. */
int product_row(int row) {
    if (!IN_PATCHES) return part.row_tile * TILE_ROWS + row;
    ivec4 column = field_columns[row % 16];
    int down = row / 16 * p.y.dilation;
    return column.w >= 0 && column.y + down < rows_along(p.y) ? column.w + down * rows_along(p.x) : p.rows;
}
