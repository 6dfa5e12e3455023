/* For the 3x3 kernels, whose row tile is a patch of one image: PRODUCT_EDGE pixels wide and PATCH_HEIGHT high. Their
 * depth is the channels alone. */

#define PATCHES_ACROSS CEIL_DIVIDE(p.x.outputs, PRODUCT_EDGE)
#define PATCHES_DOWN CEIL_DIVIDE(p.y.outputs, PATCH_HEIGHT)
#define PATCHES (QUOTIENT(p.rows, p.y.outputs * p.x.outputs) * PATCHES_DOWN * PATCHES_ACROSS)

FUNCTION position patch_corner(CONTEXT, int row_tile) {
    position corner = unravel(row_tile, 1, PATCHES_DOWN, PATCHES_ACROSS);
    corner.y *= PATCH_HEIGHT;
    corner.x *= PRODUCT_EDGE;
    return corner;
}

/* The product's row for a pixel of the patch; past the last for one outside the image. */
FUNCTION int patch_row(CONTEXT, position corner, int down, int across) {
    int y = corner.y + down;
    int x = corner.x + across;
    return y < p.y.outputs && x < p.x.outputs ? (corner.image * p.y.outputs + y) * p.x.outputs + x : p.rows;
}

/* The index in X of a pixel of the patch's field, or -1 in the padding. */
FUNCTION int field_index(CONTEXT, position corner, int down, int across) {
    int y = corner.y + down - p.y.pad;
    int x = corner.x + across - p.x.pad;
    int index = ((corner.image * p.y.inputs + y) * p.x.inputs + x) * p.channels;
    return WITHIN(x, p.x.inputs) ? (WITHIN(y, p.y.inputs) ? index : -1) : -1;
}
