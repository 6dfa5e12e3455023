/* The inner loops that exist once for each instruction set. They run on the calling thread and know nothing of
 * tensors. Strides count elements. */
#pragma once

#include <fovea/activation_table.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CPU_TILE_ROWS = 6,        /* rows of a product that are in registers at once */
    CPU_WIDEST_PANEL = 64,    /* the largest `panel` of any instruction set */
    CPU_DEPTHWISE_PIXELS = 8, /* outputs of one call of `depthwise` */
    CPU_LINE_FLOATS = 16,     /* floats in a cache line */
    CPU_POINTER_FLOATS = sizeof(uintptr_t) / sizeof(float),
};

/* The functions of one number: the activations, under their own numbers, and then some others. */
#define CPU_OTHER_FUNCTIONS(ROW)                                                                                       \
    ROW(ERF) ROW(EXP) ROW(SQRT) ROW(RECIPROCAL) ROW(ABS) ROW(NEGATE) ROW(LOG) ROW(SINE) ROW(COSINE)
#define CPU_ACTIVATION(number, KIND, ...) CPU_##KIND = (number),
#define CPU_OTHER(KIND) CPU_##KIND,
typedef enum { CPU_IDENTITY, FV_ACTIVATIONS(CPU_ACTIVATION) CPU_OTHER_FUNCTIONS(CPU_OTHER) } cpu_function;

/* How bytes stand for real numbers: (byte - zero) * scale. */
typedef struct {
    float scale;
    int32_t zero;
    bool is_signed;
} cpu_encoding;

/* The sum of two bytes, or one in another encoding: round((a - its zero) * first + (b * second + constant)) + zero,
 * where `b` is the value of a byte. */
typedef struct {
    float first, second, constant;
    bool b_is_signed;
    int32_t zero, low, high; /* of the result */
} cpu_byte_sum;

/* What becomes of a sum of integers, once `input_zero` times its filter's sum is taken from it. With `scales` it is the
 * byte round((sum + bias) * (input_scale * scale / output_scale)) + zero; with `fixed_point` it is the byte
 * round((sum * multiplier + bias) / 2^shift) + zero; otherwise it stays an int32. */
typedef struct {
    const int32_t *filter_sums, *bias; /* one for each column, or NULL */
    int32_t input_zero;
    const float *scales; /* one for each column, unless `one_scale` */
    bool one_scale;
    float input_scale, output_scale;
    bool fixed_point;
    int64_t multiplier, shift;
    int64_t zero;
    int32_t low, high;        /* bounds of the byte */
    const cpu_byte_sum *then; /* with `scales`: takes the byte as its `a`. Or NULL */
    const uint8_t *addend;    /* its `b`, laid out as the output; NULL for none */
} cpu_requantization;

/* What happens to a sum on its way to memory: function(sum + bias + residual). Any pointer may be NULL. */
typedef struct {
    const float *bias;     /* one for each column */
    const float *residual; /* laid out as the output */
    const float *slopes;   /* one for each column */
    cpu_function function;
    float alpha, beta;
    bool residual_last;                 /* added after the function instead */
    const cpu_requantization *integers; /* where the sums are integers, in place of all the above */
} cpu_epilogue;

/* A place in a matrix of results. The epilogue's arrays are indexed from `base` and from column 0. */
typedef struct {
    float *base;
    int64_t offset; /* of the first element to write */
    int64_t column; /* of that element */
    int64_t stride; /* between rows */
    const cpu_epilogue *epilogue;
} cpu_target;

/* Memory that will be wanted soon, and is fetched a line at a time behind the arithmetic. */
typedef struct {
    const float *next, *end;
} cpu_lookahead;

/* A block of a matrix product. A row of the left matrix is `taps` runs of `depth` floats. The right matrix is packed
 * in panels of `panel` columns, each [taps * depth][panel], of which the last is only as many vectors wide as needed.
 */
typedef struct {
    int64_t rows, columns, depth, taps;
    const float *left; /* where there is one tap and the rows are evenly spaced */
    int64_t left_stride;
    const float *const *runs; /* otherwise: [rows][taps] */
    int64_t run_offset;       /* added to each of those */
    const float *zeros;       /* what they then are in the padding, which is skipped */
    const float *panels;
    cpu_target target;
    const float *scales;                  /* of the columns of panels that are balanced (factored.h), or NULL */
    cpu_lookahead next_panels, next_data; /* advanced by the call */
    const cpu_lookahead *later_data;      /* NULL, or more for `next_data`, up to an empty one; likewise */
    int64_t pace;                         /* set by the call: floats of `next_panels` to ask for at a time */
} cpu_product;

enum { CPU_SLAB_DEPTH = 64 };

typedef struct {
    const float *data;
    int64_t count, stride, length;
} cpu_runs;

/* Up to CPU_SLAB_DEPTH terms of the sums of one whole panel. */
typedef struct {
    int64_t rows, depth;
    float *left;        /* [rows][CPU_SLAB_DEPTH] */
    cpu_runs new_left;  /* the rows to copy there first, if any */
    const float *right; /* `depth` rows, which lie in `copy` already or may be copied there */
    int64_t stride;
    float *copy, *sums; /* [CPU_SLAB_DEPTH][panel] and [rows][panel] */
    bool resumes;       /* the sums have earlier terms */
    cpu_runs next;      /* to fetch meanwhile */
} cpu_slab;

/* A right matrix in fewer bits than a float's, in panels that are all whole. With 16 bits each is [depth][panel] of
 * float16 or bfloat16. With 4 or 8 each block of its depth has a row of scales, a row of zero points plus CPU_RAISED,
 * and rows of words that hold unsigned neighbours in depth, the first lowest. */
typedef struct {
    int bits;
    int64_t block;
    bool is_bfloat;
} cpu_narrow_form;

#define CPU_RAISED 0x1p23F
enum { CPU_NARROW_ROWS = 4 };

/* Up to CPU_DEPTHWISE_PIXELS neighbouring outputs of a depthwise convolution. The filter is `lines` lines of `width`
 * taps, and a line reads (CPU_DEPTHWISE_PIXELS - 1) * `step` + `width` pixels. */
typedef struct {
    int64_t pixels, channels, lines;
    int64_t group;             /* channels that each output reads: 1, or as cpu_depthwise_mixes allows */
    int width, step;           /* as cpu_depthwise_slides allows, or both 1 */
    bool is_signed;            /* with an epilogue of integers, inputs are bytes, and a weight is an int16 in a word */
    const void *const *inputs; /* [lines][pixels that a line reads] */
    int64_t shift;             /* elements added to each of those */
    const float *weights;      /* [channels / lanes][group][lines][width][lanes] */
    cpu_target target;
} cpu_depthwise_run;

static inline bool cpu_depthwise_slides(int64_t width, int64_t step) {
    return (step <= 2 && (width == 3 || width == 5)) || (step == 1 && width == 7);
}

/* Narrow groups slide too, if they lie evenly in the vectors. */
static inline bool cpu_depthwise_mixes(int64_t width, int64_t group, int64_t lanes) {
    return width == 3 && group >= 4 && lanes % group == 0;
}

/* Rows of outputs, which follow one another in the target, with at most `lanes` channels. */
typedef struct {
    int64_t rows, columns, outputs;
    const float *input; /* of the first pixel */
    int64_t row_step, column_step, terms;
    const int32_t *offsets; /* of each term, from a pixel's input */
    const float *weights;   /* [terms][lanes] */
    bool paired;            /* a term is two floats, and a filter two lanes */
    cpu_target target;
} cpu_thin_block;

#define CPU_INTEGER_FORMS(X) X(4, 4) X(2, 4) X(2, 2)
#define CPU_WINOGRAD_FORMS(X) CPU_INTEGER_FORMS(X) X(1, 4)

enum { CPU_WIDEST_EDGE = 4, CPU_LONG_SPAN = 4, CPU_PROBES = 4 };

/* One tile of Winograd's F(height x width, 3 x 3) in the transformed domain. With a height of 1 it is F(width, span),
 * and has one row of inputs and of taps. */
typedef struct {
    int height, width;
    int64_t channels;
    float *values;  /* [columns][rows][channels, rounded up to whole vectors] */
    int64_t stride; /* between those positions */
    float scale;    /* of the inputs before their transform, or of the outputs after theirs */
    int span;       /* 3, or CPU_LONG_SPAN in a tile of one row and as many outputs */
    int64_t shift;  /* added to the address of each input of floats */
    int64_t ahead;  /* from there to the next tile's */
} cpu_winograd_tile;

enum { CPU_MOST_RESAMPLED = 64 }; /* inputs of one output */

/* A row of outputs. Each is a weighted sum of `taps` pixels of each of some input rows. */
typedef struct {
    int64_t columns, channels;
    int64_t row_count;
    const float *const *rows;
    const float *row_weights;
    int64_t taps, tap_stride;
    const int32_t *indices; /* [taps][columns]; they never fall along either */
    const float *weights;   /* likewise */
} cpu_resampling;

typedef enum { CPU_ADD, CPU_SUBTRACT, CPU_TIMES, CPU_DIVIDE, CPU_LARGER, CPU_SMALLER, CPU_SLOPED } cpu_operation;

/* One side of an elementwise operation. */
typedef struct {
    const float *data;
    int64_t row_stride;
    bool repeats; /* one value serves a whole row */
} cpu_operand;

enum { CPU_ATTENDED_KEYS = 64 }; /* at a time */

/* softmax(scale * queries keys' + masks) values, for one head. A step gives for each query the weighted sums of the
 * values, the sum of the weights, and the largest score, to which those are relative. */
typedef struct {
    int64_t rows, count, depth; /* queries, keys, and the floats of each */
    int64_t stride, output_stride;
    const float *queries, *keys, *values;
    float scale;
    cpu_operand masks[2]; /* without data for none */
    const float *state;   /* what an earlier step gave, or NULL */
    float *output;
    bool is_step;
    int64_t ahead; /* 0, or from all these to those of a later sample, of as many queries as keys, to be fetched */
} cpu_attention;

/* Of each of some rows: y = (x - its mean) / sqrt(its variance + epsilon) * weights + biases. */
typedef struct {
    int64_t length;
    const float *weights, *biases; /* either may be NULL */
    float epsilon;
    bool centres; /* otherwise the mean is taken as 0 */
} cpu_normalization;

typedef enum { CPU_SUM, CPU_SUM_OF_SQUARES, CPU_SUM_OF_MAGNITUDES, CPU_MAXIMUM, CPU_MINIMUM } cpu_fold;

static inline double cpu_fold_start(cpu_fold fold) {
    return fold == CPU_MAXIMUM ? -__builtin_inf() : fold == CPU_MINIMUM ? __builtin_inf() : 0;
}

/* Joins two partial results, keeping a NaN. */
static inline double cpu_fold_join(cpu_fold fold, double a, double b) {
    if (fold < CPU_MAXIMUM || __builtin_isunordered(a, b)) return a + b;
    return (a > b) == (fold == CPU_MAXIMUM) ? a : b;
}

typedef enum {
    CPU_RNN_CELL,
    CPU_LSTM_CELL,
    CPU_GRU_CELL,  /* the reset gate applies after the recurrent product */
    CPU_GRU_RESET, /* otherwise a step has two halves: this keeps the update gate in `memory`, and gives reset * state
                    */
    CPU_GRU_UPDATE,
} cpu_cell_kind;

/* One step of `panel` hidden units of one sample. The gates are [gates][panel], in ONNX's order. */
typedef struct {
    cpu_cell_kind kind;
    const float *from_input, *from_state; /* the two products, with their biases */
    const float *state;
    float *memory; /* updated in place */
    float *next;
} cpu_cell;

typedef struct {
    float low[2], high[2], area;
} cpu_rectangle;

/* Some boxes side by side. Those that are not in use are all zero. */
typedef struct {
    float low[2][CPU_LINE_FLOATS], high[2][CPU_LINE_FLOATS], area[CPU_LINE_FLOATS];
} cpu_rectangles;

typedef void cpu_multiply_routine(cpu_product *product);
/* For at most `lanes` columns. The right matrix is [taps][columns][depth]. */
typedef cpu_multiply_routine cpu_dot_routine;
/* Sends `rows` by `columns` sums through the target's epilogue. They may already lie in the target. */
typedef void cpu_finish_routine(const float *sums, int64_t stride, int64_t rows, int64_t columns,
                                const cpu_target *target);
typedef void cpu_depthwise_routine(const cpu_depthwise_run *run);
typedef void cpu_multiply_slab_routine(const cpu_slab *slab);
typedef void cpu_convolve_thin_routine(const cpu_thin_block *block);
/* `pixels` are the inputs, row by row, of each of `slices` tiles whose values are `step` apart. Returns the sum of
 * their squares. */
typedef float cpu_winograd_input_routine(const cpu_winograd_tile *tile, const float *const *pixels, int64_t slices,
                                         int64_t step);
/* Adds to each of `sums` the squares of one pixel's scaled values. */
typedef void cpu_add_energies_routine(const float *const pixels[CPU_PROBES], int64_t channels, float scale,
                                      float sums[CPU_PROBES]);
/* Writes the first `height` by `width` outputs. The target's rows are pixels, and image rows are `line` floats apart.
 */
typedef void cpu_winograd_output_routine(const cpu_winograd_tile *tile, int64_t height, int64_t width, int64_t line,
                                         const cpu_target *target);
/* `taps` are row by row. */
typedef void cpu_winograd_filter_routine(const cpu_winograd_tile *tile, const float *const *taps);
/* Of `rows` by `columns` elements of any 4-byte type. */
typedef void cpu_transpose_routine(const float *from, int64_t from_stride, float *to, int64_t to_stride, int64_t rows,
                                   int64_t columns);

/* Short rows, which may overlap in the source. */
typedef cpu_transpose_routine cpu_copy_rows_routine;
/* Dense rows of the first `columns` of `a` and of `b` in turn. */
typedef void cpu_interleave_routine(const float *a, const float *b, int64_t stride, int64_t rows, int64_t columns,
                                    float *to);

/* `output` has rows `stride` apart, and may be either operand. */
typedef void cpu_combine_routine(cpu_operation operation, cpu_operand a, cpu_operand b, int64_t rows, int64_t columns,
                                 float *output, int64_t stride);
/* The weighted sum of `count` pixels, or their maximum where `weights` is NULL. */
typedef void cpu_blend_routine(const float *const *pixels, const float *weights, int64_t count, int64_t channels,
                               float *output);
/* The same for `length` neighbouring outputs, whose pixels are `step` floats further on for each. */
typedef void cpu_blend_along_routine(const float *const *pixels, const float *weights, int64_t count, int64_t channels,
                                     int64_t length, int64_t step, float *output);
typedef void cpu_resample_routine(const cpu_resampling *resampling, float *output);
/* Folds `x` - `centre`. Sums move to double precision every few dozen terms. */
typedef double cpu_fold_row_routine(cpu_fold fold, const float *x, int64_t count, float centre);
/* The same down each column, joined to `totals`. `centres` may be NULL. */
typedef void cpu_fold_columns_routine(cpu_fold fold, const float *x, int64_t stride, int64_t rows, int64_t columns,
                                      const float *centres, double *totals);
/* y = e^(scale * (x - shift)); returns the sum. */
typedef float cpu_exponentiate_routine(const float *x, int64_t count, float scale, float shift, float *y);
/* For up to `panel` queries, with 2 * depth + CPU_ATTENDED_KEYS of scratch for each lane that they need; and for one.
 */
typedef void cpu_attend_routine(const cpu_attention *attention, float *scratch);
typedef void cpu_attend_alone_routine(const cpu_attention *attention);
typedef void cpu_normalize_routine(const cpu_normalization *how, const float *x, int64_t rows, float *y);
/* y = (x - centre) * factor + term, with those three for each column. */
typedef void cpu_rescale_columns_routine(const float *x, int64_t rows, int64_t columns, const float *const by_column[3],
                                         float *y);
/* Softmax, or its logarithm, down each column. */
typedef void cpu_softmax_columns_routine(const float *x, int64_t stride, int64_t rows, int64_t columns,
                                         bool logarithmic, float *y);
/* y = (x - centre) * factor * weights + biases, either of which may be NULL. */
typedef void cpu_rescale_routine(const float *x, int64_t count, float centre, float factor, const float *weights,
                                 const float *biases, float *y);
typedef void cpu_step_cell_routine(const cpu_cell *cell);
/* Whether the box's intersection over union with any of `count` others exceeds a threshold that is not negative. */
typedef bool cpu_overlaps_routine(const cpu_rectangles *blocks, int64_t count, const cpu_rectangle *box,
                                  float threshold);

/* From a narrow form to the panels of `multiply`; and a product of up to CPU_NARROW_ROWS dense rows by that form. */
typedef void cpu_widen_panels_routine(const cpu_narrow_form *form, const float *panels, int64_t depth, int64_t columns,
                                      float *wide);
typedef void cpu_multiply_narrow_routine(const cpu_narrow_form *form, const cpu_product *product);
/* Two neighbours in each word, the last perhaps a zero; and `multiply` for such words, with one tap and whole panels.
 */
typedef void cpu_round_to_bfloats_routine(const float *x, int64_t count, float *pairs);
typedef cpu_multiply_routine cpu_multiply_bfloats_routine;

/* `multiply` for integers, which does not advance its lookaheads. What they take as a float is an int32 sum, or
 * neighbours in depth: two int16, or four bytes, signed on the right. */
typedef cpu_multiply_routine cpu_multiply_pairs_routine;
typedef cpu_multiply_routine cpu_multiply_quads_routine;
/* From bytes, less the middle of their type, to pairs, and from int32, in the CPU_INTEGER_FORMS. */
typedef void cpu_winograd_input_integers_routine(const cpu_winograd_tile *tile, const uint8_t *const *pixels,
                                                 bool is_signed);
typedef cpu_winograd_output_routine cpu_winograd_output_integers_routine;
/* To byte - zero. */
typedef void cpu_widen_routine(const uint8_t *x, int64_t count, cpu_encoding encoding, int16_t *y);
/* Between signed bytes and unsigned ones that are 128 larger. `y` may be `x`. */
typedef void cpu_flip_signs_routine(const uint8_t *x, int64_t count, uint8_t *y);
/* `encodings` are those of `a`, `b` and `y`, whose bytes are held within `low` and `high`. */
typedef void cpu_add_bytes_routine(const uint8_t *a, const uint8_t *b, int64_t count, const cpu_encoding encodings[3],
                                   int32_t low, int32_t high, uint8_t *y);
/* `b` may be NULL. */
typedef void cpu_sum_bytes_routine(const uint8_t *a, cpu_encoding encoding, const uint8_t *b, int64_t count,
                                   const cpu_byte_sum *how, uint8_t *y);
/* y = table[x]. `y` may be `x`. */
typedef void cpu_look_up_bytes_routine(const uint8_t *x, int64_t count, const uint8_t table[256], uint8_t *y);
/* From `rows` rows of bytes, at most four, to `columns` rows of that many. */
typedef void cpu_interleave_bytes_routine(const uint8_t *from, int64_t stride, int64_t rows, int64_t columns,
                                          uint8_t *to);
/* The sums of byte - zero down each column, in floats. */
typedef void cpu_total_bytes_routine(const uint8_t *x, int64_t stride, int64_t rows, int64_t columns,
                                     cpu_encoding encoding, float *totals);
typedef void cpu_largest_bytes_routine(const void *const *pixels, int64_t count, int64_t channels, bool is_signed,
                                       uint8_t *result);
/* Of pixels that are `pairs` pairs of bfloat16. It keeps a NaN. */
typedef void cpu_largest_bfloats_routine(const float *const *pixels, int64_t count, int64_t pairs, float *result);
typedef void cpu_dequantize_routine(const uint8_t *x, int64_t count, cpu_encoding encoding, float *y);
typedef void cpu_cast_integers_routine(const int32_t *x, int64_t count, float *y);
typedef void cpu_widen_halves_routine(const uint16_t *x, int64_t count, float *y);
typedef void cpu_round_to_halves_routine(const float *x, int64_t count, uint16_t *y);
typedef void cpu_quantize_routine(const float *x, int64_t count, cpu_encoding encoding, uint8_t *y);

/* clang-format off */
#define CPU_ROUTINES(X) \
    X(multiply) X(dot) X(finish) X(depthwise) X(winograd_input) X(winograd_output) X(winograd_filter) \
    X(transpose) X(combine) X(blend) X(resample) X(rescale) X(step_cell) X(add_energies) \
    X(multiply_slab) X(convolve_thin) X(blend_along) \
    X(fold_row) X(fold_columns) X(exponentiate) X(softmax_columns) X(overlaps) \
    X(attend) X(attend_alone) X(normalize) X(rescale_columns) X(interleave) X(copy_rows) \
    X(widen_panels) X(multiply_narrow) X(multiply_pairs) X(winograd_input_integers) X(winograd_output_integers) \
    X(sum_bytes) X(look_up_bytes) X(interleave_bytes) X(total_bytes) X(largest_bfloats) X(widen_halves) X(round_to_halves) \
    X(widen) X(flip_signs) X(add_bytes) X(largest_bytes) X(dequantize) X(cast_integers) X(quantize)
/* clang-format on */

typedef struct {
    const char *name;
    int64_t lanes; /* floats in a vector */
    int64_t panel; /* columns in a packed panel */
#define CPU_ROUTINE_MEMBER(name) cpu_##name##_routine *name;
    CPU_ROUTINES(CPU_ROUTINE_MEMBER)
    cpu_multiply_quads_routine *multiply_quads; /* NULL where no instruction does that */
    bool signed_quads;                          /* whether those on the left are signed */
    /* NULL but with AVX-512, and then for cpu_has_bfloats() to allow. */
    cpu_round_to_bfloats_routine *round_to_bfloats;
    cpu_multiply_bfloats_routine *multiply_bfloats;
    const struct cpu_amx *amx;             /* see amx.h; NULL without */
    const struct cpu_factoring *factoring; /* see factored.h; NULL where that would not pay */
} cpu_isa;

static inline int64_t cpu_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t cpu_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t cpu_ceil_div(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
static inline int64_t cpu_round_up(int64_t count, int64_t unit) { return cpu_ceil_div(count, unit) * unit; }

/* The words of one column. */
static inline int64_t cpu_narrow_words(const cpu_narrow_form *form, int64_t depth) {
    if (form->bits == 16) return cpu_ceil_div(depth, 2);
    return cpu_ceil_div(depth, form->block) * (2 + cpu_ceil_div(form->block * form->bits, 32));
}
