#include "recipes/digest.h"

#include "folding/fold.h"
#include "recipes.h"

/* ---- Small constants ---- */

static bool is_small(const fv_tensor *tensor) { return fv_tensor_bytes(tensor) <= FV_SMALL_BYTES; }

/* What becomes of weights depends on the shapes of their readers. */
static bool is_left(void *plans, const fv_node *node) {
    const fv_folding *folding = plans;
    VECTOR_EACH (link, &node->inputs)
        if (link->tensor && !is_small(link->tensor)) return true;
    VECTOR_EACH (output, &node->outputs)
        if (!is_small(*output)) return true;
    return folding->defers && folding->defers(folding->user, node);
}

static fv_status fold_small(const fv_folding *plans, fv_graph *graph) {
    fv_folding folding = {.defers = is_left, .user = (void *)plans};
    const fv_status status = fv_fold(&folding, graph, true);
    fv_folding_free(&folding);
    return status;
}

/* ---- A Reshape that is given some extents of its own input can be told to keep them ---- */

static bool is_number(const fv_tensor *tensor, int64_t rank, double number) {
    double value = 0;
    return fv_tensor_scalar(tensor, &value) && tensor->shape.rank == rank && value == number;
}

static bool lists_extent(const fv_tensor *list, const fv_tensor *x, int64_t axis) {
    const fv_node *node = list->node;
    const bool unsqueezed = fv_node_is(node, "Unsqueeze") && is_number(fv_node_input(node, 1), 1, 0);
    if (unsqueezed) node = fv_tensor_node(fv_node_input(node, 0));
    const bool gathered = fv_node_is(node, "Gather") && is_number(fv_node_input(node, 1), !unsqueezed, (double)axis) &&
                          ((const fv_gather_attrs *)fv_node_attrs(node))->axis == 0;
    if (gathered) node = fv_tensor_node(fv_node_input(node, 0));
    if (!fv_node_is(node, "Shape") || fv_node_input(node, 0) != x) return false;
    const fv_shape_attrs *attrs = fv_node_attrs(node);
    return gathered && attrs->start == 0 && attrs->end == FV_ABSENT;
}

static fv_tensor *keep_extents(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *reshape = fv_match_last(match), *list = fv_match_node(match, "list");
    fv_tensor *x = fv_node_input(reshape, 0);
    int64_t extents[FV_MAX_RANK] = {0}, rank = 0;
    if (((const fv_reshape_attrs *)fv_node_attrs(reshape))->allowzero) return NULL;
    if (((const fv_concat_attrs *)fv_node_attrs(list))->axis != 0) return NULL;
    VECTOR_EACH (link, &list->inputs) {
        const fv_tensor *part = link->tensor;
        const bool given = fv_tensor_has_data(part) && part->dtype == FV_I64 && part->shape.rank == 1;
        const int64_t count = given ? part->shape.dims[0] : 1;
        if (count > FV_MAX_RANK - rank || !(given || (part && lists_extent(part, x, rank)))) return NULL;
        if (given) memcpy(extents + rank, fv_tensor_data(part), (size_t)count * sizeof *extents);
        rank += count;
    }
    return fv_apply_like(graph, reshape, NULL, FV_INPUTS(x, fv_constant_ints(graph, rank, extents)));
}

/* ---- Files repeat each axis, scalar and extent for each reader ---- */

typedef struct twin {
    uint64_t key; /* 0 for a node that is to stay apart */
    fv_tensor *tensor;
    UT_hash_handle hh;
} twin;

/* The key of a small constant, of a shape, or of what is computed from those alone and stays about as small. */
static uint64_t key_of(const fv_node *node, const twin twins[]) {
    const fv_tensor *output = fv_node_output(node, 0);
    if (output->output_uses || node->outputs.count > 1 || node->op->backend) return 0;
    if (fv_node_has(node, FV_OP_SOURCE)) return output->value && is_small(output) ? fv_hash_tensor(0, output) : 0;
    uint64_t key = fv_operator_hash(node->op);
    if (fv_node_is(node, "Shape") && node->inputs.count) return fv_hash_word(key, (uint64_t)fv_node_input(node, 0)->id);
    if (node->inferred || !fv_node_has(node, FV_OP_VIEW | FV_OP_SELECTION | FV_OP_JOIN | FV_OP_ELEMENTWISE)) return 0;
    VECTOR_EACH (link, &node->inputs) {
        if (!link->tensor || !twins[link->tensor->node->id].key) return 0;
        key = fv_hash_word(key, twins[link->tensor->node->id].key);
    }
    return key;
}

static fv_status merge_into(fv_graph *graph, twin twins[], twin **table) {
    FV_EACH_NODE (node, graph) {
        twin *own = &twins[node->id], *earlier = NULL;
        *own = (twin){key_of(node, twins), fv_node_output(node, 0)};
        if (!own->key) continue;
        HASH_FIND(hh, *table, &own->key, sizeof own->key, earlier);
        if (earlier) FV_TRY(fv_tensor_replace(own->tensor, earlier->tensor));
        if (!earlier) HASH_ADD(hh, *table, key, sizeof own->key, own);
        if (!earlier && !own->hh.tbl) return fv_out_of_memory();
    }
    return FV_OK;
}

static fv_status merge_twins(fv_graph *graph) {
    twin *twins = NULL, *table = NULL;
    FV_TRY(fv_remove_dead_nodes(graph));
    FV_TRY(fv_new(twins, graph->id_limit));
    const fv_status status = merge_into(graph, twins, &table);
    HASH_CLEAR(hh, table);
    free(twins);
    return status ? status : fv_remove_dead_nodes(graph);
}

fv_status fv_digest(const fv_folding *folding, fv_graph *graph) {
    VECTOR_EACH (input, &graph->inputs) FV_TRY(fv_tensor_declare(*input, (*input)->declared_dtype, NULL));
    FV_TRY(fold_small(folding, graph));
    FV_TRY(REWRITE(graph, NULL, {"Reshape($, Concat#list&)", keep_extents}));
    return merge_twins(graph);
}
