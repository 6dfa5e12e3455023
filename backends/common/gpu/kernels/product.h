/* Convolutions and matrix products as one problem: for each batch, Y[rows, columns] = X[rows, depth] W[depth, columns].
 * A row is an output position, and the depth is taps by channels, gathered from X as the product goes. */
#ifndef FOVEA_GPU_PRODUCT_H
#define FOVEA_GPU_PRODUCT_H

/* Each row is one pixel of X. Here and in the windows, the batches are a convolution's groups. */
#define FORM_POINT 0
/* X, W and Y are stacks of matrices, whose extents are the `inputs`, `taps` and `outputs` of the axes. */
#define FORM_STACK 1
#define FORM_WINDOW 2
/* A window of stride 1, whose columns are some phases by filters: row q of phase r is output q * stride + r - crop. */
#define FORM_SCATTER 3

#define PRODUCT_BIAS 1
#define PRODUCT_HALF_BIAS 2
#define PRODUCT_HALF_SLOPE 4
/* On bytes the flags are the type of X's zero point, or 0, plus so many times the rest of its bias. */
#define PRODUCT_SIGNAL_BIAS 256

#define NORM_CENTERED 1
#define NORM_OF_SQUARES 2

#define NO_RESIDUAL 0
#define RESIDUAL_FIRST 1
#define RESIDUAL_LAST 2

/* How X passes through shared memory on its way to matrices. With two fields, a step has one barrier; and may stage
 * the next one's X between its own products, which hides the splitting of float32. */
#define STAGING_ONE 0
#define STAGING_TWO 1
#define STAGING_EARLY 2

/* The edge of a cooperative matrix, and the width of a patch of outputs. */
#define PRODUCT_EDGE 16

/* W is [batch, depth, column], the depth being taps by channels and the columns phases by filters. For cooperative
 * matrices it is in blocks, [batch, column block, depth block, piece], the last depth block all zeros. */
#define WEIGHT_BLOCKS(depth) (((depth) + 2 * PRODUCT_EDGE - 1) / PRODUCT_EDGE)

STRUCT(product_axis) {
    int inputs;
    int outputs;
    int taps;
    int stride;
    int dilation;
    int pad;
    int crop;
};

STRUCT(product_params) {
    int batches;
    int rows;
    int depth;
    int share; /* of the depth, for each of the workgroups that split it */
    int channels;
    int channel_pitch; /* padded to whole vectors, as in W */
    int filters;
    int filter_pitch;
    int flags;
    float alpha;
    float beta;
    product_axis z;
    product_axis y;
    product_axis x;
};

/* How the packing kernel finds weights. Tap t of phase r is the source's tap first + r + t * step. */
STRUCT(weights_axis) {
    int taps; /* after packing */
    int phases;
    int source_taps;
    int first; /* negative where the phases have no taps */
    int step;
};

STRUCT(weights_params) {
    int batches;
    int channels;
    int channel_pitch;
    int filters;
    int filter_pitch;
    int batch_stride;
    int channel_stride;
    int filter_stride;
    weights_axis z;
    weights_axis y;
    weights_axis x;
};

/* Of the first piece; each other is a block further. A block is 32 lanes of four words, each a pair along the depth. */
SHARED_FUNCTION int blocked_index(int depths, int pieces, int k, int column) {
    int block = column / PRODUCT_EDGE * (depths / PRODUCT_EDGE) + k / PRODUCT_EDGE;
    int lane = column % 8 * 4 + k % 8 / 2, word = column / 8 % 2 * 2 + k / 8 % 2;
    return ((block * pieces * 32 + lane) * 4 + word) * 2 + k % 2;
}

SHARED_FUNCTION int weights_axis_tap(weights_axis axis, int tap, int phase) {
    return axis.first < 0 ? -1 : axis.first + phase + tap * axis.step;
}

/* Which of the source's taps a packed tap of a phase holds, or -1 for none. */
SHARED_FUNCTION int weights_tap(weights_params w, int tap, int phase) {
    int z = weights_axis_tap(w.z, tap / w.x.taps / w.y.taps, phase / w.x.phases / w.y.phases);
    int y = weights_axis_tap(w.y, tap / w.x.taps % w.y.taps, phase / w.x.phases % w.y.phases);
    int x = weights_axis_tap(w.x, tap % w.x.taps, phase % w.x.phases);
    return z < 0 || y < 0 || x < 0 ? -1 : (z * w.y.source_taps + y) * w.x.source_taps + x;
}

#endif
