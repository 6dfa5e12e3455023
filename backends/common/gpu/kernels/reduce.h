/* The kernels that work along lines: the middle axis of [outer, extent, inner]. */

/* Each line is cut into `parts` of `chunk` elements, and `count` is outer * parts * inner. Each part has `lanes`
 * threads of a workgroup, a power of two. */
STRUCT(line_params) {
    int count;
    int extent, inner;
    int parts, chunk;
    int lanes;
};

/* A thread of a reduction waits for so many loads together. */
#define LOADS_AT_ONCE 8

#define REDUCE_SUM 0
#define REDUCE_MAXIMUM 1
#define REDUCE_MINIMUM 2
#define REDUCE_PRODUCT 3
#define REDUCE_EXPONENTIALS 4 /* the logarithm of their sum */

/* What an element contributes. */
#define TERM_ITSELF 0
#define TERM_SQUARE 1
#define TERM_MAGNITUDE 2

STRUCT(reduce_params) {
    line_params lines;
    int operation;
    int source_type, target_type; /* a target of type 0 is not written */
    int term, root, divisor;      /* a sum is sqrt(sum(term) / divisor), or less of that */
    int has_indices;              /* the source is of an earlier pass, with its indices */
    int index_type, last_index;   /* the indices to write, 0 for none; and whether the last of equals wins */
};

STRUCT(softmax_params) {
    line_params lines;
    int type, logarithmic;
};

/* Element i of the tensor takes entry i / run % period of a scale or a bias; type 0 means that there is none. */
STRUCT(affine_params) { int type, run, period; };

STRUCT(normalize_params) {
    line_params lines;
    affine_params scale, bias;
    int source_type, target_type, mean_type, deviation_type;
    int centered;
    float epsilon;
};

/* `inner` counts fours in the wide form. Each position of a line stands for `span` of the `total` elements. */
STRUCT(moments_params) {
    line_params lines;
    int span, total;
};

STRUCT(group_moment_params) { int count, size, of_variances; };
