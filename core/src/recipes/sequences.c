/* A sequence whose items are known is written as a SequenceConstruct of them, from which the next rule takes them. */
#include "recipes/sequences.h"

#include "graph/internal.h"
#include "recipes.h"

enum { MOST_ITEMS = 1024 };

/* The node whose inputs are the items of the matched node's sequence, or NULL. */
static const fv_node *items_of(const fv_match *match) {
    const fv_node *maker = fv_tensor_node(fv_node_input(fv_match_last(match), 0));
    while (fv_node_is(maker, "Identity")) maker = fv_tensor_node(fv_node_input(maker, 0));
    const bool known = fv_node_is(maker, "SequenceConstruct") || fv_node_is(maker, "SequenceEmpty");
    return known && fv_node_input_count(maker) < MOST_ITEMS ? maker : NULL;
}

/* One of `places`, which is the last if it is omitted. False if it is not known, or out of range: the kernel says so.
 */
static bool find_position(const fv_match *match, int port, int places, int *position) {
    const fv_tensor *given = fv_node_input(fv_match_last(match), port);
    double value = places - 1;
    if (given && !fv_tensor_scalar(given, &value)) return false;
    if (value < 0) value += fv_node_input_count(items_of(match));
    *position = value >= 0 && value < places ? (int)value : -1;
    return *position >= 0;
}

static fv_tensor *done(void *changed, fv_tensor *result) {
    *(bool *)changed = true;
    return result;
}

static fv_tensor *construct(fv_graph *graph, int count, fv_tensor *const items[]) {
    return fv_apply(graph, count ? "SequenceConstruct" : "SequenceEmpty", NULL, count, items);
}

static fv_tensor *insert(fv_graph *graph, const fv_match *match, void *changed) {
    const fv_node *maker = items_of(match);
    fv_tensor *items[MOST_ITEMS];
    int position = 0;
    if (!maker || !find_position(match, 2, fv_node_input_count(maker) + 1, &position)) return NULL;
    for (int i = 0; i < fv_node_input_count(maker); i++) items[i + (i >= position)] = fv_node_input(maker, i);
    items[position] = fv_node_input(fv_match_last(match), 1);
    return done(changed, construct(graph, fv_node_input_count(maker) + 1, items));
}

static fv_tensor *erase(fv_graph *graph, const fv_match *match, void *changed) {
    const fv_node *maker = items_of(match);
    fv_tensor *items[MOST_ITEMS];
    int position = 0;
    if (!maker || !find_position(match, 1, fv_node_input_count(maker), &position)) return NULL;
    for (int i = 0; i < fv_node_input_count(maker) - 1; i++) items[i] = fv_node_input(maker, i + (i >= position));
    return done(changed, construct(graph, fv_node_input_count(maker) - 1, items));
}

static fv_tensor *pick(fv_graph *graph, const fv_match *match, void *changed) {
    const fv_node *maker = items_of(match);
    int position = 0;
    if (!maker || !find_position(match, 1, fv_node_input_count(maker), &position)) return NULL;
    return done(changed, fv_identity(graph, fv_node_input(maker, position)));
}

static fv_tensor *length(fv_graph *graph, const fv_match *match, void *changed) {
    const fv_node *maker = items_of(match);
    return maker ? done(changed, fv_constant_scalar(graph, FV_I64, fv_node_input_count(maker))) : NULL;
}

static fv_tensor *join(fv_graph *graph, const fv_match *match, void *changed) {
    const fv_concat_from_sequence_attrs *attrs = fv_node_attrs(fv_match_last(match));
    const fv_node *maker = items_of(match);
    fv_tensor *items[MOST_ITEMS];
    if (!maker || !fv_node_input_count(maker)) return NULL;
    for (int i = 0; i < fv_node_input_count(maker); i++) {
        items[i] = fv_node_input(maker, i);
        if (attrs->new_axis) items[i] = fv_unsqueeze(graph, items[i], FV_AXES(attrs->axis));
    }
    return done(changed, fv_concat(graph, attrs->axis, fv_node_input_count(maker), items));
}

fv_status fv_resolve_sequences(fv_graph *graph, bool *changed) {
    bool any = false;
    EACH_NODE_BACKWARDS (node, graph) {
        if (fv_output_dtype(node, 0) != FV_SEQUENCE) continue;
        any = true;
        if (!node->inferred || !fv_node_is(node, "SplitToSequence")) continue;
        FV_TRY(fv_node_expand(node));
        *changed = true;
    }
    if (!any) return FV_OK;
    return REWRITE(graph, changed, {"SequenceInsert", insert}, {"SequenceErase", erase}, {"SequenceAt", pick},
                   {"SequenceLength", length}, {"ConcatFromSequence", join});
}

/* ---- Lists of maps ---- */

static fv_tensor *unzip(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match);
    fv_graph_fail(graph, fv_graph_add_notice(
                             graph, "'%s' is a matrix with a column for each label, in place of ZipMap's list of maps",
                             fv_tensor_name(fv_node_output(node, 0))));
    return fv_node_input(node, 0);
}

fv_status fv_remove_zip_maps(fv_graph *graph) { return REWRITE(graph, NULL, {"ZipMap", unzip}); }
