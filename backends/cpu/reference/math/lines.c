/* Operators on whole lines along one axis. A line is loaded into scratch, and becomes a line of output 0 in place. */
#include "functions.h"
#include "lanes.h"

typedef struct line {
    const void *attrs;
    lane_kind kind;
    int64_t length, kept; /* of the input and of the outputs */
    lane *values, *indices;
} line;

typedef struct line_operator {
    void (*apply)(const line *work);
    int values_port, indices_port; /* the outputs that receive them, or -1 */
} line_operator;

/* Positive if a is larger, and 0 for equals. */
static int compare(lane a, lane b, lane_kind kind) {
    if (kind == INTEGER) return (a.integer > b.integer) - (a.integer < b.integer);
    if (kind == NATURAL) return (a.natural > b.natural) - (a.natural < b.natural);
    if (isnan(a.real) || isnan(b.real)) return !isnan(b.real) - !isnan(a.real);
    return (a.real > b.real) - (a.real < b.real);
}

/* The index of the largest value, or with a sign of -1 the smallest. A NaN wins either way, as in NumPy. */
static int64_t extreme(const line *work, int sign, bool last) {
    int64_t best = 0;
    for (int64_t i = 1; i < work->length; i++) {
        const bool unordered = work->kind == REAL && isunordered(work->values[i].real, work->values[best].real);
        const int order = (unordered ? 1 : sign) * compare(work->values[i], work->values[best], work->kind);
        if (order > 0 || (order == 0 && last)) best = i;
    }
    return best;
}

static void arg_max(const line *work) {
    work->indices[0].integer = extreme(work, 1, ((const fv_arg_attrs *)work->attrs)->select_last_index);
}

static void arg_min(const line *work) {
    work->indices[0].integer = extreme(work, -1, ((const fv_arg_attrs *)work->attrs)->select_last_index);
}

static void hardmax(const line *work) {
    const int64_t best = extreme(work, 1, false);
    for (int64_t i = 0; i < work->length; i++) work->values[i].real = i == best;
}

static void subtract_largest(const line *work) {
    double largest = -INFINITY;
    for (int64_t i = 0; i < work->length; i++) largest = larger(largest, work->values[i].real);
    for (int64_t i = 0; i < work->length; i++) work->values[i].real -= largest;
}

static void softmax(const line *work) {
    subtract_largest(work);
    double sum = 0;
    for (int64_t i = 0; i < work->length; i++) {
        work->values[i].real = exp(work->values[i].real);
        sum += work->values[i].real;
    }
    for (int64_t i = 0; i < work->length; i++) work->values[i].real /= sum;
}

static void log_softmax(const line *work) {
    subtract_largest(work);
    double sum = 0;
    for (int64_t i = 0; i < work->length; i++) sum += exp(work->values[i].real);
    const double logarithm = log(sum);
    for (int64_t i = 0; i < work->length; i++) work->values[i].real -= logarithm;
}

static void cum_sum(const line *work) {
    const fv_cum_sum_attrs *attrs = work->attrs;
    lane sum = {.natural = 0};
    for (int64_t i = 0; i < work->length; i++) {
        lane *value = &work->values[attrs->reverse ? work->length - 1 - i : i];
        const lane before = sum;
        if (work->kind == REAL)
            sum.real += value->real;
        else
            sum.natural += value->natural;
        *value = attrs->exclusive ? before : sum;
    }
}

/* Whether entry a belongs before entry b in TopK's result: the lower index first among equals. */
static bool precedes(const line *work, int64_t a, int64_t b) {
    const int sign = ((const fv_top_k_attrs *)work->attrs)->largest ? 1 : -1;
    const int order = sign * compare(work->values[a], work->values[b], work->kind);
    return order ? order > 0 : work->indices[a].integer < work->indices[b].integer;
}

static void swap_entries(const line *work, int64_t a, int64_t b) {
    const lane value = work->values[a];
    const lane index = work->indices[a];
    work->values[a] = work->values[b];
    work->indices[a] = work->indices[b];
    work->values[b] = value;
    work->indices[b] = index;
}

/* Restores a heap of the first `size` entries, whose root is the one that belongs last. */
static void sift_down(const line *work, int64_t parent, int64_t size) {
    for (int64_t child = 2 * parent + 1; child < size; parent = child, child = 2 * parent + 1) {
        if (child + 1 < size && precedes(work, child, child + 1)) child++;
        if (precedes(work, child, parent)) return;
        swap_entries(work, parent, child);
    }
}

static void top_k(const line *work) {
    for (int64_t i = 0; i < work->length; i++) work->indices[i].integer = i;
    for (int64_t i = work->kept / 2; i-- > 0;) sift_down(work, i, work->kept);
    for (int64_t i = work->kept; i < work->length; i++) {
        if (!precedes(work, i, 0)) continue;
        swap_entries(work, 0, i);
        sift_down(work, 0, work->kept);
    }
    for (int64_t size = work->kept - 1; size > 0; size--) {
        swap_entries(work, 0, size);
        sift_down(work, 0, size);
    }
}

static fv_status prepare(fv_call *call) {
    const line_operator *how = fv_call_kernel(call)->data;
    const fv_node *node = fv_call_node(call);
    const double length = (double)fv_input_shape(node, 0)->dims[fv_node_reduced_axis(node)];
    if (how->indices_port < 0) fv_call_allow_in_place(call, 0);
    return lanes_reserve(call, how->indices_port > 0 ? 2 * length : length + 1);
}

static fv_status run(const fv_call *call) {
    const line_operator *how = fv_call_kernel(call)->data;
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_input_shape(node, 0);
    const int64_t axis = fv_node_reduced_axis(node);
    const int64_t outer = fv_shape_product(shape, 0, axis);
    const int64_t inner = fv_shape_product(shape, axis + 1, shape->rank);
    lane *scratch = fv_call_scratch(call);
    const line work = {
        .attrs = fv_node_attrs(node),
        .kind = lane_kind_of(fv_input_dtype(node, 0)),
        .length = shape->dims[axis],
        .kept = fv_call_output_elements(call, 0) / (outer * inner),
        .values = scratch,
        .indices = scratch + shape->dims[axis],
    };
    strand source = strand_of_input(call, 0, 0, inner);
    strand values = how->values_port < 0 ? (strand){0} : strand_of_output(call, how->values_port, 0, inner);
    strand indices = how->indices_port < 0 ? (strand){0} : strand_of_output(call, how->indices_port, 0, inner);
    for (int64_t before = 0; before < outer; before++) {
        for (int64_t after = 0; after < inner; after++) {
            source.offset = before * work.length * inner + after;
            values.offset = indices.offset = before * work.kept * inner + after;
            lanes_load(work.values, work.kind, source, work.length);
            how->apply(&work);
            lanes_store(work.values, work.kind, values, work.kept);
            lanes_store(work.indices, INTEGER, indices, work.kept);
        }
    }
    return FV_OK;
}

#define LINES(...) .prepare = prepare, .run = run, .data = (&(const line_operator){__VA_ARGS__})

/* clang-format off */
KERNELS(lines,
    {.op = "Softmax", LINES(softmax, 0, -1)},
    {.op = "LogSoftmax", LINES(log_softmax, 0, -1)},
    {.op = "Hardmax", LINES(hardmax, 0, -1)},
    {.op = "CumSum", LINES(cum_sum, 0, -1)},
    {.op = "ArgMax", LINES(arg_max, -1, 0)},
    {.op = "ArgMin", LINES(arg_min, -1, 0)},
    {.op = "TopK", LINES(top_k, 0, 1)});
/* clang-format on */
