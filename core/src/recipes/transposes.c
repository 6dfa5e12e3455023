/* Cancels Transposes by carrying each forward, past the nodes that can work in any order of axes, until it meets
 * another. A backward pass first finds where that leads, so that a Transpose is not carried to where it costs more. */
#include "base/error.h"
#include "layout.h"
#include "recipes.h"

#include <stdlib.h>

enum { MOST_READERS = 8 };

/* What becomes of an order of axes that is carried past a node. */
typedef struct outlook {
    const fv_tensor *exit; /* where it must be undone, if at just one place */
    double elements;       /* transposed at all such places */
    bool meets;            /* it reaches another Transpose */
    bool welcome;          /* it is worth carrying into this node */
} outlook;

static double size_of(const fv_tensor *tensor) {
    return fv_tensor_shape(tensor) ? (double)fv_shape_count(fv_tensor_shape(tensor)) : 0;
}

static bool is_elementwise(const fv_node *node) { return fv_node_type(node)->flags & FV_OP_ELEMENTWISE; }

static bool takes_any_order(const fv_node *node) {
    return fv_output_shape(node, 0) && (is_elementwise(node) || fv_node_type(node)->permute);
}

static void join(outlook *all, const outlook *one) {
    all->meets |= one->meets;
    if (one->elements == 0 || (one->exit && one->exit == all->exit)) return;
    all->exit = all->elements == 0 ? one->exit : NULL;
    all->elements += one->elements;
}

static outlook look_past(const fv_tensor *tensor, outlook outlooks[]) {
    const outlook here = {tensor, size_of(tensor), false, false}, transpose = {.meets = true};
    outlook all = fv_tensor_is_output(tensor) ? here : (outlook){0};
    for (int i = 0; i < fv_tensor_consumer_count(tensor); i++) {
        const fv_node *reader = fv_tensor_consumer(tensor, i, NULL);
        const outlook *ahead = takes_any_order(reader) ? &outlooks[fv_node_id(reader)] : &here;
        join(&all, fv_node_has(reader, FV_OP_TRANSPOSITION) ? &transpose : ahead);
    }
    if (!all.meets && all.elements > here.elements) return here;
    for (int i = 0; i < fv_tensor_consumer_count(tensor); i++)
        outlooks[fv_node_id(fv_tensor_consumer(tensor, i, NULL))].welcome = true;
    return all;
}

static void look_ahead(const fv_graph *graph, outlook outlooks[]) {
    for (const fv_node *node = fv_graph_last(graph); node; node = fv_node_previous(node))
        for (int i = 0; i < fv_node_output_count(node) && !fv_node_has(node, FV_OP_PRODUCER); i++) {
            const outlook ahead = look_past(fv_node_output(node, i), outlooks);
            join(&outlooks[fv_node_id(node)], &ahead);
        }
}

/* One node's move to the order of axes that the input of a Transpose has. */
typedef struct move {
    const fv_node *node;
    int64_t rank;
    int64_t order[FV_MAX_RANK]; /* from the node's order to the new one */
    int64_t back[FV_MAX_RANK];
} move;

/* A single element is the same in any order. */
static bool follows_order(const fv_node *node, int port) {
    const uint32_t fixed = FV_PORT_STATIC | FV_PORT_SHAPE_ONLY | (is_elementwise(node) ? 0 : FV_PORT_PARAMETER);
    const fv_tensor *input = fv_node_input(node, port);
    return input && !(fv_operator_type_input(fv_node_type(node), port)->flags & fixed) && size_of(input) != 1;
}

static bool is_transposed(const fv_tensor *tensor) { return fv_node_has(fv_tensor_node(tensor), FV_OP_TRANSPOSITION); }

/* Takes the order of the largest input that a Transpose makes. */
static bool choose_order(move *m) {
    const fv_tensor *lead = NULL;
    for (int i = 0; i < fv_node_input_count(m->node); i++) {
        const fv_tensor *input = fv_node_input(m->node, i);
        if (!follows_order(m->node, i)) continue;
        m->rank = fv_max(m->rank, rank_of(input));
        if (is_transposed(input) && size_of(input) > size_of(lead) && !fv_tensor_is_constant(input)) lead = input;
    }
    if (!lead || rank_of(lead) != m->rank) return false;
    fv_node_permutation(fv_tensor_node(lead), m->back);
    for (int64_t i = 0; i < m->rank; i++) m->order[m->back[i]] = i;
    return true;
}

static bool has_order(const fv_node *node, const int64_t order[], int64_t rank) {
    int64_t its[FV_MAX_RANK];
    if (!fv_node_has(node, FV_OP_TRANSPOSITION) || rank_of(fv_node_output(node, 0)) != rank) return false;
    fv_node_permutation(node, its);
    for (int64_t i = 0; i < rank; i++)
        if (its[i] != order[i]) return false;
    return true;
}

/* `x` in the new order, if the graph has that already. */
static fv_tensor *find_moved(const move *m, const fv_tensor *x) {
    if (has_order(fv_tensor_node(x), m->back, m->rank)) return fv_node_input(fv_tensor_node(x), 0);
    for (int i = 0; i < fv_min(fv_tensor_consumer_count(x), MOST_READERS); i++) {
        const fv_node *reader = fv_tensor_consumer(x, i, NULL);
        if (has_order(reader, m->order, m->rank) && fv_output_used(reader, 0)) return fv_node_output(reader, 0);
    }
    return NULL;
}

/* Whether at most one axis is longer than 1, so that a Transpose moves nothing. */
static bool is_line(const fv_shape *shape) {
    int long_axes = 0;
    for (int64_t i = 0; i < shape->rank; i++) long_axes += shape->dims[i] != 1;
    return long_axes <= 1;
}

static bool pays(const move *m, const outlook *ahead) {
    double saved = 0, added = 0;
    for (int i = 0; i < fv_node_input_count(m->node); i++) {
        const fv_tensor *input = fv_node_input(m->node, i);
        if (!follows_order(m->node, i)) continue;
        if (has_order(fv_tensor_node(input), m->back, m->rank))
            saved += size_of(input);
        else if (!is_transposed(input) && !find_moved(m, input) && !is_line(fv_tensor_shape(input)))
            added += fv_tensor_is_constant(input) ? 0 : size_of(input);
    }
    const double result = size_of(fv_node_output(m->node, 0));
    const bool spreads = is_elementwise(m->node) && result > saved; /* what is transposed is broadcast */
    if (ahead->meets) saved += result;
    return (added == 0 && !spreads) || added + ahead->elements <= saved;
}

static fv_tensor *moved_input(fv_graph *graph, const move *m, int port) {
    fv_tensor *x = fv_node_input(m->node, port);
    if (!follows_order(m->node, port)) return x;
    fv_tensor *found = find_moved(m, x);
    if (found) return found;
    int64_t leading[FV_MAX_RANK];
    const fv_ints missing = {m->rank - rank_of(x), leading};
    for (int64_t i = 0; i < missing.count; i++) leading[i] = i;
    return fv_transposed(graph, missing.count ? fv_unsqueeze(graph, x, &missing) : x, m->rank, m->order);
}

/* A reduction that drops its axes leaves the others in an order of their own. */
static fv_tensor *move_reduction(fv_graph *graph, const move *m) {
    const uint32_t reduced = fv_node_reduced_axes(m->node);
    int64_t axes[FV_MAX_RANK], place[FV_MAX_RANK], back[FV_MAX_RANK], count = 0, kept = 0;
    for (int64_t i = 0; i < m->rank; i++) {
        place[i] = i - count;
        if (reduced >> (unsigned)m->order[i] & 1U) axes[count++] = i;
    }
    for (int64_t i = 0; i < m->rank; i++)
        if (!(reduced >> (unsigned)i & 1U)) back[kept++] = place[m->back[i]];
    fv_tensor *x = moved_input(graph, m, 0), *list = fv_constant_ints(graph, count, axes);
    return fv_transposed(graph, fv_apply_like(graph, m->node, NULL, FV_INPUTS(x, list)), kept, back);
}

static fv_status build_moved(fv_graph *graph, const move *m, fv_tensor *inputs[], fv_tensor *outputs[]) {
    const int input_count = fv_node_input_count(m->node), output_count = fv_node_output_count(m->node);
    for (int i = 0; i < input_count; i++) inputs[i] = moved_input(graph, m, i);
    FV_TRY(fv_graph_status(graph));
    if (is_elementwise(m->node))
        FV_TRY(fv_take_outputs(graph, fv_apply_like(graph, m->node, NULL, input_count, inputs), output_count, outputs));
    else
        FV_TRY(FV_CALL_OUT("`permute`", fv_node_type(m->node)->permute(m->node, m->order, graph, inputs, outputs)));
    for (int i = 0; i < output_count; i++)
        if (outputs[i]) outputs[i] = fv_transposed(graph, outputs[i], m->rank, m->back);
    return fv_graph_status(graph);
}

static fv_tensor *carry_past(fv_graph *graph, const fv_match *match, void *user) {
    move m = {.node = fv_match_last(match)};
    const outlook *ahead = (const outlook *)user + fv_node_id(m.node);
    if (!ahead->welcome || !takes_any_order(m.node) || !choose_order(&m) || !pays(&m, ahead)) return NULL;
    const fv_operator_type *type = fv_node_type(m.node);
    if (fv_output_shape(m.node, 0)->rank < m.rank && type->reduction && !type->domain &&
        fv_node_find_input(m.node, "axes") == 1)
        return move_reduction(graph, &m);
    for (int i = 0; i < fv_node_output_count(m.node); i++)
        if (fv_output_used(m.node, i) && rank_of(fv_node_output(m.node, i)) != m.rank) return NULL;

    const int inputs = (int)fv_max(fv_node_input_count(m.node), MOST_READERS);
    fv_tensor **ports = calloc((size_t)inputs + (size_t)fv_node_output_count(m.node), sizeof(fv_tensor *));
    const fv_status status = ports ? build_moved(graph, &m, ports, ports + inputs) : fv_out_of_memory();
    fv_tensor *first = status ? NULL : fv_match_replace_outputs(match, ports + inputs);
    free(ports);
    return status && status != FV_ERROR_UNSUPPORTED ? fv_graph_fail(graph, status) : first;
}

/* Whether each Transpose that reads `y` undoes that order. */
static bool is_undone(const fv_tensor *y, const int64_t order[]) {
    int64_t back[FV_MAX_RANK];
    for (int64_t i = 0; i < rank_of(y); i++) back[order[i]] = i;
    for (int i = 0; i < fv_tensor_consumer_count(y); i++) {
        const fv_node *reader = fv_tensor_consumer(y, i, NULL);
        if (fv_node_has(reader, FV_OP_TRANSPOSITION) && !has_order(reader, back, rank_of(y))) return false;
    }
    return true;
}

/* Only on the way to another Transpose. One that follows at once and does not cancel, as in a shuffle of channels, is
 * left to fv_merge_reshapes(). A view that changes nothing was put there to stop a Transpose. */
static fv_tensor *carry_past_view(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *view = fv_match_last(match), *transpose = fv_tensor_node(fv_node_input(view, 0));
    const outlook *ahead = (const outlook *)user + fv_node_id(view);
    const fv_tensor *y = fv_node_output(view, 0);
    if (!fv_node_has(view, FV_OP_VIEW) || fv_output_used(view, 1) || !fv_tensor_shape(y) || !fv_input_shape(view, 0))
        return NULL;
    if (fv_shape_equal(fv_tensor_shape(y), fv_input_shape(view, 0)) || fv_tensor_is_constant(y)) return NULL;
    if (!ahead->meets || ahead->elements >= size_of(y)) return NULL;
    fv_shape shape;
    int64_t order[FV_MAX_RANK];
    if (!can_reshape_first(transpose, fv_tensor_shape(y), &shape, order) || !is_undone(y, order)) return NULL;
    return fv_transposed(graph, fv_reshaped(graph, fv_node_input(transpose, 0), &shape), shape.rank, order);
}

static fv_tensor *merge_neighbours(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match);
    fv_tensor *x = fv_node_input(node, 0);
    int64_t order[FV_MAX_RANK];
    fv_ints perm = ((const fv_transpose_attrs *)fv_node_attrs(node))->perm;
    if (fv_output_shape(node, 0)) {
        fv_node_permutation(node, order);
        perm = (fv_ints){fv_output_shape(node, 0)->rank, order};
    }
    bool moves = false;
    for (int64_t i = 0; i < perm.count; i++) moves |= perm.values[i] != i;
    if (!x || !perm.count || (moves && !is_transposed(x))) return NULL;
    return fv_transposed(graph, x, perm.count, perm.values);
}

static fv_status cancel(fv_graph *graph, bool passes_views) {
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_graph_sort(graph));
    outlook *outlooks = calloc((size_t)fv_graph_id_limit(graph) + 1, sizeof *outlooks);
    if (!outlooks) return fv_out_of_memory();
    look_ahead(graph, outlooks);
    const fv_status status = REWRITE(graph, outlooks, {"Transpose", merge_neighbours}, {".", carry_past},
                                     {passes_views ? ".(Transpose)" : NULL, carry_past_view});
    free(outlooks);
    return status;
}

fv_status fv_cancel_transposes(fv_graph *graph) { return cancel(graph, false); }
fv_status fv_cancel_transposes_past_views(fv_graph *graph) { return cancel(graph, true); }
