/* Shortens runs of views and Transposes. Two Transposes with a Reshape between them are one, whenever the shapes on the
 * two sides of the Reshape can both be cut into the same pieces. */
#include "layout.h"
#include "recipes.h"

enum { MOST_PIECES = 2 * FV_MAX_RANK };

/* A factor of an axis, and keys that give its place before the first Transpose and after the second. */
typedef struct piece {
    int64_t extent, source, target;
} piece;

typedef struct pieces {
    int64_t count;
    piece items[MOST_PIECES];
} pieces;

/* Of the Transpose `first`, reshaped to `after`, whose axes then go to `target`. */
static bool cut_into_pieces(const fv_node *first, const fv_shape *after, const int64_t target[], pieces *cut) {
    const fv_shape *before = fv_output_shape(first, 0);
    int64_t source[FV_MAX_RANK];
    fv_node_permutation(first, source);
    for (int64_t a = -1, b = -1, left_of_a = 1, left_of_b = 1, left = fv_shape_count(before); left > 1;) {
        while (left_of_a == 1) left_of_a = before->dims[++a];
        while (left_of_b == 1) left_of_b = after->dims[++b];
        const int64_t extent = fv_min(left_of_a, left_of_b), index = cut->count++;
        if (left_of_a % extent || left_of_b % extent) return false;
        cut->items[index] = (piece){extent, source[a] * MOST_PIECES + index, target[b] * MOST_PIECES + index};
        left_of_a /= extent;
        left_of_b /= extent;
        left /= extent;
    }
    return true;
}

/* Turns the keys into places 0, 1, ... */
static void rank_pieces(pieces *cut) {
    const pieces keyed = *cut;
    for (int64_t i = 0; i < cut->count; i++) {
        cut->items[i].source = cut->items[i].target = 0;
        for (int64_t k = 0; k < cut->count; k++) {
            cut->items[i].source += keyed.items[k].source < keyed.items[i].source;
            cut->items[i].target += keyed.items[k].target < keyed.items[i].target;
        }
    }
}

/* Joins one pair of pieces that are neighbours on both sides; returns whether there was one. */
static bool join_pieces(pieces *cut) {
    for (int64_t i = 0; i < cut->count; i++)
        for (int64_t k = 0; k < cut->count; k++) {
            piece *outer = &cut->items[i], *inner = &cut->items[k];
            if (inner->source != outer->source + 1 || inner->target != outer->target + 1) continue;
            outer->extent *= inner->extent;
            *inner = cut->items[--cut->count];
            return true;
        }
    return false;
}

static fv_tensor *merge_across_reshape(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *first = fv_match_node(match, "first"), *second = fv_match_last(match);
    pieces cut = {0};
    if (!fv_output_shape(second, 0) || !fv_output_shape(first, 0) || !fv_shape_count(fv_output_shape(first, 0)))
        return NULL;
    int64_t order[FV_MAX_RANK], target[FV_MAX_RANK];
    fv_node_permutation(second, order);
    for (int64_t i = 0; i < fv_output_shape(second, 0)->rank; i++) target[order[i]] = i;
    if (!cut_into_pieces(first, fv_input_shape(second, 0), target, &cut)) return NULL;
    do rank_pieces(&cut);
    while (join_pieces(&cut));
    if (cut.count > FV_MAX_RANK) return NULL;

    fv_shape source = {.rank = cut.count};
    for (int64_t i = 0; i < cut.count; i++) {
        source.dims[cut.items[i].source] = cut.items[i].extent;
        order[cut.items[i].target] = cut.items[i].source;
    }
    fv_tensor *x = fv_node_input(first, 0);
    if (cut.count > 1) x = fv_transposed(graph, fv_reshaped(graph, x, &source), cut.count, order);
    return fv_reshaped(graph, x, fv_output_shape(second, 0));
}

/* An axis of extent 1 stays where it is. */
bool can_reshape_first(const fv_node *transpose, const fv_shape *shape, fv_shape *reshaped, int64_t order[]) {
    int64_t own[FV_MAX_RANK], first[FV_MAX_RANK], places[FV_MAX_RANK], count = 0;
    pieces cut = {0};
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        own[axis] = order[axis] = axis;
        if (shape->dims[axis] > 1) places[count++] = axis;
    }
    if (!fv_shape_count(shape) || !cut_into_pieces(transpose, shape, own, &cut)) return false;
    rank_pieces(&cut);
    for (int64_t i = 0, at = 0; i < count; i++) {
        first[i] = cut.items[at].source;
        for (int64_t taken = 1, next = first[i]; taken < shape->dims[places[i]]; taken *= cut.items[at++].extent)
            if (cut.items[at].source != next++) return false;
    }
    *reshaped = *shape;
    for (int64_t i = 0; i < count; i++) {
        int64_t earlier = 0;
        for (int64_t k = 0; k < count; k++) earlier += first[k] < first[i];
        order[places[i]] = places[earlier];
        reshaped->dims[places[earlier]] = shape->dims[places[i]];
    }
    return true;
}

static fv_tensor *as_reshape(fv_graph *graph, const fv_node *node) {
    return fv_reshaped(graph, fv_node_input(node, 0), fv_output_shape(node, 0));
}

static fv_tensor *drop_idle_transpose(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match);
    const fv_shape *shape = fv_output_shape(node, 0);
    int64_t order[FV_MAX_RANK], last = -1;
    if (!shape) return NULL;
    fv_node_permutation(node, order);
    for (int64_t i = 0; i < shape->rank; i++) {
        if (shape->dims[i] == 1) continue;
        if (order[i] < last) return NULL;
        last = order[i];
    }
    return as_reshape(graph, node);
}

static bool is_view(const fv_node *node, void *user) {
    (void)user;
    return fv_node_type(node)->flags & FV_OP_VIEW && fv_output_shape(node, 0) && !fv_output_used(node, 1);
}

static fv_tensor *merge_views(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    return as_reshape(graph, fv_match_last(match));
}

static fv_tensor *drop_same_shape(fv_graph *graph, const fv_match *match, void *user) {
    (void)graph, (void)user;
    const fv_node *node = fv_match_last(match);
    const fv_shape *shape = fv_output_shape(node, 0);
    if (!shape || !fv_shape_equal(shape, fv_input_shape(node, 0))) return NULL;
    fv_slice_axis axes[FV_MAX_RANK] = {0};
    if (fv_node_has(node, FV_OP_SLICE)) fv_node_slice(node, axes);
    for (int64_t i = 0; i < shape->rank; i++)
        if (axes[i].start) return NULL;
    return fv_node_input(node, 0);
}

static fv_tensor *broadcast_instead(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match);
    const fv_shape *shape = fv_output_shape(node, 0);
    if (!shape || !fv_shape_equal(shape, fv_input_shape(node, 0))) return NULL;
    return fv_apply_like(graph, node, NULL, FV_INPUTS(fv_node_input(node, 0), fv_match_tensor(match, "small")));
}

fv_status fv_remove_idle_reshapes(fv_graph *graph) { return REWRITE(graph, NULL, {"Reshape", drop_same_shape}); }

fv_status fv_merge_reshapes(fv_graph *graph) {
    static const fv_predicate predicates[] = {{"view", is_view}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {"Transpose", drop_idle_transpose},
        {"Transpose(.[view](Transpose#first&)?&)", merge_across_reshape},
        {"Reshape|Slice|Expand|Tile", drop_same_shape},
        {"Add|Sub|Mul|Div($, Expand($small, $)&)", broadcast_instead},
        {".[view](.[view]&)", merge_views},
        {NULL, NULL},
    };
    return fv_graph_rewrite(graph, rules, predicates, NULL);
}
