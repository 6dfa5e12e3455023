/* Convolutions and products of bytes. Both operands are first brought to signed bytes, channels last, each group's
 * channels padded with zeros to whole words: the signal is [samples, spatial..., groups, words] and the filters are
 * [matrices, groups, filters, taps, words]. */
#include "sliding.h"
#include "walk.h"

#define INTEGER_TILE 64

/* The walk's operands are the source, the number of the word's first channel, and the target. */
STRUCT(byte_pack_params) {
    walk_params walk;
    int channels, channel_step;
    uint flip; /* 128 makes an unsigned byte signed */
};

/* The bias of an operand is `bias`, less its zero point. `zero` is the type of that, 0 for none, and ZERO_VARIES. */
STRUCT(byte_bias_params) { int bias, zero; };
#define ZERO_VARIES 256

#define INTEGER_PLANAR 1      /* the result is channels first */
#define INTEGER_FIXED_POINT 2 /* otherwise the result is the int32 sum */
#define INTEGER_HAS_BIAS 4

STRUCT(integer_params) {
    int launch; /* each takes half MOST_TURNS of the depth, in the direct kernel */
    sliding_params window;
    byte_bias_params signal, weights;
    int rows;              /* output positions that share a matrix of filters */
    int matrices, groups;  /* rows and filters count through the matrices too */
    int channels, filters; /* of a group */
    int flags;             /* and, from bit 8, the shift */
    int scale, output_bias;
};

/* Products of wider integers. The walk covers the result, and its operands are the starts of a row and of a column. */
STRUCT(wide_product_params) {
    walk_params walk;
    int begin, end; /* a launch takes a part of the depth, and adds to what the last wrote */
    int a_step, b_step;
};
