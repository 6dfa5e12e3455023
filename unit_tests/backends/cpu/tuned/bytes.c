/* What lies between 8-bit layers. The scales are not round numbers, so every rounding shows. */
#include "tuned.h"

TUNED_SUITE(tuned_bytes);

typedef struct {
    fv_tensor *scale, *zero;
} encoding;

static encoding any_encoding(fv_dtype dtype, double range) {
    return (encoding){scalar(range / 255 * (1 + (double)between(0, 1 << 20) / 0x1p20)),
                      fv_constant_scalar(g, dtype, (double)between(60, 190) - (dtype == FV_I8 ? 128 : 0))};
}

static fv_tensor *decoded(fv_tensor *x, encoding e) { return fv_dequantize_linear(g, x, e.scale, e.zero, NULL); }
static fv_tensor *encoded(fv_tensor *x, encoding e) { return fv_quantize_linear(g, x, e.scale, e.zero, NULL); }

/* A convolution that keeps the extents, and whose results span the range of `e`. */
static fv_tensor *layer(fv_tensor *x, int64_t filters, int64_t edge, int64_t groups, encoding e) {
    const int64_t depth = fv_tensor_declared_shape(x)->dims[1] / groups, pad = edge / 2;
    const encoding own = any_encoding(fv_tensor_declared_dtype(x), 2);
    return fv_apply(g, "QLinearConv", FV_ATTRS(conv, .group = groups, .pads = FV_INTS(pad, pad, pad, pad)),
                    FV_INPUTS(x, own.scale, own.zero, bytes(FV_I8, FV_SHAPE(filters, depth, edge, edge)),
                              scalar(0.002 / (double)edge), fv_constant_scalar(g, FV_I8, 0), e.scale, e.zero));
}

Test(tuned_bytes, layers_take_the_sum_after_them) {
    static const int64_t filters[] = {64, 24, 70, 40};
    for (int round = 0; round < 8; round++) {
        const int64_t channels = filters[round % 4], groups = round == 3 ? channels : 1, edge = round % 3 ? 1 : 3;
        const encoding own = any_encoding(byte_type(round / 2), 2), sum = any_encoding(byte_type(round / 4), 3);
        fv_tensor *x = input_of(FV_U8, FV_SHAPE(1, groups > 1 ? groups : 8, 13, 14));
        fv_tensor *y = decoded(layer(x, channels, edge, groups, own), own);
        const encoding other = any_encoding(byte_type(round), 1.5);
        if (round < 7) y = fv_add(g, decoded(layer(x, channels, 1, 1, other), other), y);
        check(encoded(round % 2 ? y : fv_relu(g, y), sum), "IntegerSum");
    }
}

/* With the last scales a sixth of all sums are ties but for their rounding, which no shorter formula repeats. */
Test(tuned_bytes, every_pair_has_the_exact_sum) {
    for (int round = 0; round < 5; round++) {
        encoding e[3];
        for (int i = 0; i < 3; i++) e[i] = any_encoding(byte_type(round >> i), i < 2 ? 1 : 1.5);
        for (int i = 0; round == 4 && i < 3; i++) e[i].scale = scalar((double[]){0.01, 0.03, 0.06}[i]);
        fv_tensor *a = decoded(input_of(byte_type(round), FV_SHAPE(40001)), e[0]);
        check(encoded(fv_add(g, a, decoded(input_of(byte_type(round / 2), FV_SHAPE(40001)), e[1])), e[2]),
              "IntegerAdd");
    }
}

Test(tuned_bytes, activations_are_tables) {
    static const char *const functions[] = {"Sigmoid", "HardSwish", "LeakyRelu", "Tanh"};
    for (int round = 0; round < 4; round++) {
        const encoding in = any_encoding(byte_type(round), 8), out = any_encoding(byte_type(round / 2), 2);
        fv_tensor *x = decoded(input_of(byte_type(round), FV_SHAPE(3, 701)), in);
        fv_tensor *y = encoded(fv_apply(g, functions[round], NULL, FV_INPUTS(x)), out);
        check(round ? y : encoded(fv_mul(g, x, decoded(y, out)), in), "!Linear");
    }
}

Test(tuned_bytes, products) {
    for (int round = 0; round < 4; round++) {
        const fv_shape *shape = FV_SHAPE(2, 3, 5, round == 3 ? 1100 : 37);
        fv_tensor *x = input_of(byte_type(round), shape);
        fv_tensor *factors = input_of(byte_type(round / 2), round % 2 ? FV_SHAPE(2, 1, 1, shape->dims[3]) : shape);
        fv_tensor *y = fv_mul(g, decoded(factors, any_encoding(byte_type(round / 2), 2)),
                              decoded(x, any_encoding(byte_type(round), 2)));
        check(encoded(y, any_encoding(FV_U8, 2)), "ByteProduct");
    }
}

Test(tuned_bytes, joins_change_encodings) {
    for (int round = 0; round < 2; round++) {
        const encoding e = any_encoding(byte_type(round), 2);
        fv_tensor *parts[3];
        for (int i = 0; i < 3; i++) {
            const fv_dtype dtype = byte_type(round + i % 2);
            parts[i] = decoded(input_of(dtype, FV_SHAPE(3, 50, between(9, 70))), i < 2 ? any_encoding(dtype, 2) : e);
        }
        check(encoded(fv_concat(g, 2, 3, parts), e), "ByteJoin");
    }
}

Test(tuned_bytes, joins_turn_depth_into_space) {
    for (int round = 0; round < 2; round++) {
        const int64_t lines = 2 + round, blocks = between(20, 30), width = between(9, 40);
        const fv_shape *shape = FV_SHAPE(2, 3 * lines, blocks * lines, width);
        const encoding e = any_encoding(FV_U8, 2);
        fv_tensor *deep = input_of(FV_U8, FV_SHAPE(6, blocks, lines, lines * width));
        fv_tensor *parts[] = {decoded(fv_reshape(g, fv_transpose(g, deep, FV_AXES(0, 2, 1, 3)), shape),
                                      round ? e : any_encoding(FV_U8, 2)),
                              decoded(input_of(FV_U8, shape), any_encoding(FV_U8, 2))};
        check(encoded(fv_concat(g, 3, 2, parts), e), "!Transpose");
    }
}

Test(tuned_bytes, means) {
    int64_t axes[] = {1, 2};
    for (int round = 0; round < 4; round++) {
        fv_tensor *x = decoded(input_of(byte_type(round), FV_SHAPE(2, 5, 7, 83)), any_encoding(byte_type(round), 2));
        fv_tensor *y =
            fv_apply(g, "ReduceMean", NULL, FV_INPUTS(x, fv_constant(g, NULL, FV_ARRAY(FV_I64, FV_SHAPE(2), axes))));
        if (round < 2) check(y, "ByteTotal");
        if (round >= 2) check(encoded(y, any_encoding(byte_type(round), 1)), "!Mul");
    }
}

Test(tuned_bytes, few_channels_move_last) {
    for (int64_t channels = 2; channels <= 5; channels++)
        check(fv_transpose(g, input_of(FV_U8, FV_SHAPE(2, channels, 7, 9)), FV_AXES(0, 2, 3, 1)), "Transpose");
}
