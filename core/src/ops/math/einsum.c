/* Einsum. Operands are reduced to the labels that matter and then contracted in pairs, each pair by one MatMul. */
#include "common.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Labels are A to Z, a to z, and then the axes of an ellipsis, aligned at their end. A set of them fits 64 bits. */
enum { CAPITALS = 26, LETTERS = 2 * CAPITALS, LABELS = LETTERS + FV_MAX_RANK, ANY_RANK = -1 };
enum { MOST_OPERANDS = 256 }; /* choosing the pairs is quadratic in them */

typedef uint64_t label_set;

typedef struct term {
    int64_t rank;
    int labels[FV_MAX_RANK];
    fv_tensor *tensor;
} term;

typedef struct equation {
    int64_t extents[LABELS], uses[LABELS];
    term output;
} equation;

static const fv_attr attributes[] = {
    FV_ATTR(fv_einsum_attrs, equation, .required = true, .doc = "Labels of the axes, such as \"ij,jk->ik\""),
};

static label_set just(int label) { return (label_set)1 << (unsigned)label; }

static label_set labels_of(const term *operand) {
    label_set set = 0;
    for (int64_t axis = 0; axis < operand->rank; axis++) set |= just(operand->labels[axis]);
    return set;
}

static fv_status append(term *operand, int label) {
    FV_REQUIRE(operand->rank < FV_MAX_RANK, "a term needs more than %d axes", FV_MAX_RANK);
    operand->labels[operand->rank++] = label;
    return FV_OK;
}

/* ---- Reading the equation ---- */

static const char *text_of(const fv_node *node) { return ((const fv_einsum_attrs *)fv_node_attrs(node))->equation; }

static int label_of(char letter) {
    if (letter >= 'A' && letter <= 'Z') return letter - 'A';
    return letter >= 'a' && letter <= 'z' ? CAPITALS + letter - 'a' : -1;
}

static fv_text label_text(int label) {
    if (label >= LETTERS) return (fv_text){"..."};
    return (fv_text){{(char)(label < CAPITALS ? 'A' + label : 'a' + label - CAPITALS)}};
}

/* Takes `token` if it comes next. Spaces count for nothing. */
static bool take(const char **cursor, const char *token) {
    const char *at = *cursor;
    for (; *token; token++, at++) {
        at += strspn(at, " ");
        if (*at != *token) return false;
    }
    *cursor = at;
    return true;
}

static fv_status read_letters(const char **cursor, term *operand) {
    for (*cursor += strspn(*cursor, " "); label_of(**cursor) >= 0; *cursor += 1 + strspn(*cursor + 1, " "))
        FV_TRY(append(operand, label_of(**cursor)));
    return FV_OK;
}

/* An ellipsis stands for whatever is left of `rank`, or with ANY_RANK for `widest` axes. */
static fv_status read_term(const char **cursor, int64_t rank, int64_t widest, term *operand) {
    term tail = {0};
    *operand = tail;
    FV_TRY(read_letters(cursor, operand));
    if (take(cursor, "...")) {
        FV_TRY(read_letters(cursor, &tail));
        for (int64_t left = rank == ANY_RANK ? widest : rank - operand->rank - tail.rank; left > 0; left--)
            FV_TRY(append(operand, LABELS - (int)left));
        for (int64_t axis = 0; axis < tail.rank; axis++) FV_TRY(append(operand, tail.labels[axis]));
    }
    FV_REQUIRE(!**cursor || **cursor == ',' || **cursor == '-', "'%c' is not a letter, nor part of one ellipsis",
               **cursor);
    return FV_OK;
}

static fv_status read_operand(const fv_node *node, int index, const char **cursor, term *operand) {
    const fv_shape *shape = fv_input_shape(node, index);
    FV_REQUIRE(shape, "input %d is not connected", index);
    FV_REQUIRE(index == 0 || take(cursor, ","), "it has %d terms, but there are %d inputs", index,
               fv_node_input_count(node));
    FV_TRY(read_term(cursor, shape->rank, 0, operand));
    FV_REQUIRE(operand->rank == shape->rank, "term %d has %" PRId64 " labels, but its input has shape %s", index,
               operand->rank, fv_shape_text(shape).text);
    return FV_OK;
}

/* An extent of 1 broadcasts between operands, but not along a diagonal. */
static fv_status note_extents(equation *whole, const term *operand, const fv_shape *shape) {
    int64_t own[LABELS];
    for (int64_t axis = 0; axis < shape->rank; axis++) own[operand->labels[axis]] = shape->dims[axis];
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        const int label = operand->labels[axis];
        const int64_t extent = shape->dims[axis];
        const int64_t other = extent != own[label] ? own[label] : whole->extents[label];
        FV_REQUIRE(extent == own[label] && (extent == other || extent == 1 || other == 1),
                   "label '%s' has the conflicting extents %" PRId64 " and %" PRId64, label_text(label).text, other,
                   extent);
        if (extent != 1) whole->extents[label] = extent;
        whole->uses[label]++;
    }
    return FV_OK;
}

static fv_status read_output(const char *cursor, equation *whole) {
    term *output = &whole->output;
    int64_t widest = 0;
    while (widest < FV_MAX_RANK && whole->uses[LABELS - 1 - widest]) widest++;
    if (take(&cursor, "->")) {
        FV_TRY(read_term(&cursor, ANY_RANK, widest, output));
    } else {
        for (int label = LABELS - (int)widest; label < LABELS; label++) FV_TRY(append(output, label));
        for (int label = 0; label < LETTERS; label++)
            if (whole->uses[label] == 1) FV_TRY(append(output, label));
    }
    FV_REQUIRE(!*cursor, "'%s' is left over after a term for each input", cursor);
    label_set seen = 0;
    for (int64_t axis = 0; axis < output->rank; axis++) {
        const int label = output->labels[axis];
        FV_REQUIRE(whole->uses[label], "the output has label '%s', which no input has", label_text(label).text);
        FV_REQUIRE(!(seen & just(label)), "the output has label '%s' twice", label_text(label).text);
        seen |= just(label);
    }
    return FV_OK;
}

static fv_status read_equation(const fv_node *node, equation *whole) {
    *whole = (equation){0};
    for (int label = 0; label < LABELS; label++) whole->extents[label] = 1;
    const char *cursor = text_of(node);
    for (int i = 0; i < fv_node_input_count(node); i++) {
        term operand;
        FV_TRY(read_operand(node, i, &cursor, &operand));
        FV_TRY(note_extents(whole, &operand, fv_input_shape(node, i)));
    }
    return read_output(cursor, whole);
}

static fv_shape shape_of(const equation *whole, const term *operand) {
    fv_shape shape = {.rank = operand->rank};
    for (int64_t axis = 0; axis < shape.rank; axis++) shape.dims[axis] = whole->extents[operand->labels[axis]];
    return shape;
}

static double volume(const equation *whole, label_set set) {
    double count = 1;
    for (int label = 0; label < LABELS; label++)
        if (set & just(label)) count = fmin(count * (double)whole->extents[label], FLT_MAX);
    return count;
}

/* The last axis with that label, or -1. */
static int64_t axis_of(const term *operand, int label) {
    int64_t axis = operand->rank - 1;
    while (axis >= 0 && operand->labels[axis] != label) axis--;
    return axis;
}

static fv_status infer(fv_node *node) {
    equation whole;
    FV_REQUIRE(fv_node_input_count(node) <= MOST_OPERANDS, "it has %d operands, but the limit is %d",
               fv_node_input_count(node), MOST_OPERANDS);
    if (read_equation(node, &whole) != FV_OK)
        return fv_fail(FV_ERROR_INVALID, "equation '%.200s': %s", text_of(node), fv_last_error());
    const fv_shape shape = shape_of(&whole, &whole.output);
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    equation whole;
    term operand;
    const char *cursor = text_of(node);
    if (read_equation(node, &whole) != FV_OK) return;
    for (int i = 0; i < fv_node_input_count(node) && read_operand(node, i, &cursor, &operand) == FV_OK; i++) {
        for (int64_t axis = 0; axis < operand.rank; axis++) {
            const int64_t outer = axis_of(&whole.output, operand.labels[axis]);
            if (outer >= 0 && fv_input_shape(node, i)->dims[axis] == whole.extents[operand.labels[axis]])
                inputs[i].spans[axis] = output->spans[outer];
        }
    }
}

/* Exact for a pair, and an upper bound for more. */
static double arithmetic(const fv_node *node) {
    equation whole;
    return read_equation(node, &whole) == FV_OK ? fv_node_input_count(node) * volume(&whole, ~(label_set)0) : 0;
}

/* ---- Expanding ---- */

typedef struct contraction {
    fv_graph *graph;
    equation whole;
    int count;
    term *operands; /* those still to be contracted */
} contraction;

/* The labels of `operand` that are in `set`, in its order. */
static term part_of(const term *operand, label_set set) {
    term part = {0};
    for (int64_t axis = 0; axis < operand->rank; axis++)
        if (set & just(operand->labels[axis])) part.labels[part.rank++] = operand->labels[axis];
    return part;
}

static fv_status join(term *head, const term *tail) {
    for (int64_t axis = 0; axis < tail->rank; axis++) FV_TRY(append(head, tail->labels[axis]));
    return FV_OK;
}

static fv_tensor *transposed(fv_graph *graph, fv_tensor *x, const fv_ints *order) {
    for (int64_t axis = 0; axis < order->count; axis++)
        if (order->values[axis] != axis) return fv_transpose(graph, x, order);
    return x;
}

/* The operand with its axes in the order of the labels of `parts`, which together hold just its own. */
static fv_tensor *arranged(const contraction *work, const term *operand, int count, const term parts[]) {
    int64_t order[FV_MAX_RANK];
    int64_t rank = 0;
    for (int i = 0; i < count; i++)
        for (int64_t axis = 0; axis < parts[i].rank; axis++) order[rank++] = axis_of(operand, parts[i].labels[axis]);
    const fv_shape shape = shape_of(&work->whole, operand);
    return transposed(work->graph, fv_shaped(work->graph, operand->tensor, &shape), &(fv_ints){rank, order});
}

/* Moves two axes to the end, and takes every (n + 1)th element of their n * n. */
static void take_diagonal(const contraction *work, term *operand, int64_t first, int64_t second) {
    const int label = operand->labels[first];
    const int64_t extent = work->whole.extents[label];
    int64_t order[FV_MAX_RANK];
    term rest = {0};
    for (int64_t axis = 0; axis < operand->rank; axis++) {
        if (axis == first || axis == second) continue;
        order[rest.rank] = axis;
        rest.labels[rest.rank++] = operand->labels[axis];
    }
    order[rest.rank] = first;
    order[rest.rank + 1] = second;
    rest.labels[rest.rank++] = label;
    fv_shape flat = shape_of(&work->whole, &rest);
    flat.dims[flat.rank - 1] = extent * extent;
    fv_tensor *square = transposed(work->graph, operand->tensor, &(fv_ints){operand->rank, order});
    rest.tensor = fv_slice(work->graph, fv_reshape(work->graph, square, &flat), -1, 0, INT64_MAX, extent + 1);
    *operand = rest;
}

/* Drops axes of extent 1, which settles broadcasting, and takes diagonals, so that no label is left twice. */
static void simplify(const contraction *work, term *operand, fv_tensor *input, const fv_shape *shape) {
    term kept = {0};
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1) kept.labels[kept.rank++] = operand->labels[axis];
    const fv_shape squeezed = shape_of(&work->whole, &kept);
    kept.tensor = fv_shaped(work->graph, input, &squeezed);
    for (int64_t axis = 0; axis < kept.rank;) {
        const int64_t twin = axis_of(&kept, kept.labels[axis]);
        if (twin == axis)
            axis++;
        else
            take_diagonal(work, &kept, axis, twin);
    }
    *operand = kept;
}

/* Labels that the output or an operand other than `one` and `two` has. */
static label_set needed_beyond(const contraction *work, int one, int two) {
    label_set set = labels_of(&work->whole.output);
    for (int i = 0; i < work->count; i++)
        if (i != one && i != two) set |= labels_of(&work->operands[i]);
    return set;
}

static void sum_lone_labels(const contraction *work, int index) {
    term *operand = &work->operands[index];
    const label_set needed = needed_beyond(work, index, index);
    uint32_t axes = 0;
    for (int64_t axis = 0; axis < operand->rank; axis++)
        if (!(needed & just(operand->labels[axis]))) axes |= AXIS_BIT(axis);
    if (!axes) return;
    fv_tensor *sum = fv_reduce_over(work->graph, "ReduceSum", operand->tensor, axes, false);
    *operand = part_of(operand, needed);
    operand->tensor = sum;
}

static fv_tensor *as_matrices(const contraction *work, const term *operand, const term parts[3]) {
    fv_shape shape = {0};
    for (int i = parts[0].rank ? 0 : 1; i < 3; i++) {
        const fv_shape part = shape_of(&work->whole, &parts[i]);
        shape.dims[shape.rank++] = fv_shape_count(&part);
    }
    return fv_shaped(work->graph, arranged(work, operand, 3, parts), &shape);
}

/* Contracts operand `index` into operand 0, as [batch, rows, depth] by [batch, depth, columns]. */
static fv_status contract(contraction *work, int index) {
    term *a = &work->operands[0];
    const term *b = &work->operands[index];
    const label_set shared = labels_of(a) & labels_of(b);
    const label_set needed = needed_beyond(work, 0, index);
    const term batch = part_of(a, shared & needed);
    const term depth = part_of(a, shared & ~needed);
    const term rows = part_of(a, ~shared);
    const term columns = part_of(b, ~shared);
    term result = batch;
    FV_TRY(join(&result, &rows));
    FV_TRY(join(&result, &columns));
    fv_tensor *left = as_matrices(work, a, (const term[]){batch, rows, depth});
    fv_tensor *right = as_matrices(work, b, (const term[]){batch, depth, columns});
    result.tensor = depth.rank ? fv_matmul(work->graph, left, right) : fv_mul(work->graph, left, right);
    *a = result;
    work->operands[index] = work->operands[--work->count];
    return fv_graph_status(work->graph);
}

/* The operand that adds the fewest elements to operand 0, taking shared labels as summed. */
static int best_partner(const contraction *work) {
    int best = 1;
    double least = 0;
    for (int i = 1; i < work->count; i++) {
        const double size = volume(&work->whole, labels_of(&work->operands[0]) ^ labels_of(&work->operands[i]));
        if (i > 1 && size >= least) continue;
        best = i;
        least = size;
    }
    return best;
}

static fv_status contract_all(contraction *work, const fv_node *node, fv_tensor *const inputs[], fv_tensor **output) {
    const char *cursor = text_of(node);
    FV_TRY(read_equation(node, &work->whole));
    /* A sum of nothing, whose partial results could still have any size. */
    if (volume(&work->whole, ~(label_set)0) == 0) {
        fv_tensor *zero = fv_constant_scalar(work->graph, fv_input_dtype(node, 0), 0);
        *output = fv_expand(work->graph, zero, fv_output_shape(node, 0));
        return fv_graph_status(work->graph);
    }
    for (int i = 0; i < work->count; i++) {
        FV_TRY(read_operand(node, i, &cursor, &work->operands[i]));
        simplify(work, &work->operands[i], inputs[i], fv_input_shape(node, i));
    }
    for (int i = 0; i < work->count; i++) sum_lone_labels(work, i);
    while (work->count > 1) FV_TRY(contract(work, best_partner(work)));
    const term order = part_of(&work->whole.output, labels_of(&work->operands[0]));
    *output = fv_reshape(work->graph, arranged(work, &work->operands[0], 1, &order), fv_output_shape(node, 0));
    return fv_graph_status(work->graph);
}

static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    contraction work = {graph, .count = fv_node_input_count(node)};
    work.operands = calloc((size_t)work.count, sizeof *work.operands);
    if (!work.operands) return fv_out_of_memory();
    const fv_status status = contract_all(&work, node, inputs, &outputs[0]);
    free(work.operands);
    return status;
}

OPERATORS(einsum, {.name = "Einsum",
                   .doc = "Sums of products, in Einstein's notation",
                   FV_ATTR_TABLE(attributes, einsum),
                   .inputs = FV_PORTS({"Inputs", FV_PORT_VARIADIC | FV_PORT_LIKE_FIRST, FV_NUMBER_TYPES}),
                   .outputs = FV_PORTS({"Output"}),
                   .infer = infer,
                   .expand = expand,
                   .field = field,
                   .crop = fv_crop_aligned,
                   .arithmetic = arithmetic});
