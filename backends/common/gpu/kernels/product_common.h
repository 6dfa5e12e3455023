/* The slots, constants and geometry of every product kernel. Constants 9 to 13, and from 18, are each kernel's own. */
#include "activation.h"
#include "parts.h"
#include "product.h"
#include "quad.h"

#define X 0
#define W 1
#define BIAS 2
#define RESIDUAL 3
#define SLOPE 4
#define INPUT_SLOTS 5
#define Y 5
#define PARTIAL 6 /* float32 [split, batch, row, column] */

CONSTANT(0, X_TYPE);
CONSTANT(1, TYPE); /* of W and the residual */
CONSTANT(2, Y_TYPE);
CONSTANT(3, ACTIVATION);
CONSTANT(4, FORM);
CONSTANT(5, VOLUME);      /* whether the window has a third axis */
CONSTANT(6, ALIGNED_IN);  /* whether the channels fill whole vectors */
CONSTANT(7, ALIGNED_OUT); /* whether the filters do */
CONSTANT(8, SPLIT);       /* whether sums go to PARTIAL, for product_sum to finish */
CONSTANT(14, RESIDUAL_ORDER);
CONSTANT(15, PHASES_Z);
CONSTANT(16, PHASES_Y);
CONSTANT(17, PHASES_X);

/* The step from one pixel of X to the next. A kernel with several sources defines JOINED, and counts whole pixels. */
#ifndef JOINED
#define JOINED false
#endif
#define X_STEP (JOINED ? 1 : p.channels)

#define WINDOWED (FORM >= FORM_WINDOW)
#define COLUMNS (p.filter_pitch * PHASES_Z * PHASES_Y * PHASES_X)

STRUCT(position) {
    int image;
    int z;
    int y;
    int x;
};

FUNCTION position unravel(int index, int planes, int height, int width) {
    position at;
    int line = QUOTIENT(index, width);
    int plane = QUOTIENT(line, height);
    at.image = VOLUME != 0 ? QUOTIENT(plane, planes) : plane;
    at.z = plane - at.image * (VOLUME != 0 ? planes : 1);
    at.y = line - plane * height;
    at.x = index - line * width;
    return at;
}

FUNCTION int rows_along(product_axis axis) {
    return FORM == FORM_SCATTER ? QUOTIENT(axis.outputs + axis.crop + axis.stride - 1, axis.stride) : axis.outputs;
}

#define ROW_POSITION(row) unravel(row, rows_along(p.z), rows_along(p.y), rows_along(p.x))

/* A workgroup's part of the problem. */
STRUCT(assignment) {
    int split;
    int batch;
    int row_tile;
    int column_tile;
    int begin; /* in the depth */
    int end;
    bool idle;
};

FUNCTION assignment assign(product_params whole, int group, int row_tiles, int column_tiles) {
    assignment part;
    int strip = QUOTIENT(group, column_tiles);
    int layer = QUOTIENT(strip, row_tiles);
    part.split = SPLIT != 0 ? QUOTIENT(layer, whole.batches) : 0;
    part.batch = layer - part.split * whole.batches;
    part.row_tile = strip - layer * row_tiles;
    part.column_tile = group - strip * column_tiles;
    part.begin = part.split * whole.share;
    part.end = min(part.begin + whole.share, whole.depth);
    part.idle = IS_EXCESS_GROUP(SPLIT != 0 ? part.begin >= whole.depth : part.batch >= whole.batches);
    if (SPLIT != 0 && !part.idle) LOOP_IS_ENTERED(part.begin < part.end);
    return part;
}
