#define QUANTIZE 0
#define DEQUANTIZE 1
/* Sums become quantised: the scale is that of the filters, and the other inputs of QLinearConv join it. */
#define REQUANTIZE 2

/* Of two tensors of bytes and their sum. */
STRUCT(byte_sum_params) {
    int count, bounds;
    int types[3], zeros[3];
    float scales[3];
};

/* The geometry is that of fv_quantization. A type of 0 is an absent input. */
STRUCT(quantize_params) {
    int count;
    int extent, inner, block;
    int outer_step, block_step, inner_step;
    int direction;
    int source_type, scale_type, zero_type, target_type;
    int has_bias, in_half;
};
