#include "tiling/stage.h"

/* ---- The tiler ---- */

static bool is_croppable(const fv_node *node) {
    const fv_operator_type *type = node->type;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && !fv_input_has(node, i, FV_PORT_STATIC | FV_PORT_VARIADIC) &&
            !fv_shape_count(fv_input_shape(node, i)))
            return false;
    for (int i = 1; i < fv_node_output_count(node); i++)
        if (fv_output_used(node, i) && fv_output_shape(node, i)->rank != fv_output_shape(node, 0)->rank) return false;
    return type->crop && (type->field || type->cover) && fv_shape_count(fv_output_shape(node, 0));
}

static fv_share describe(const fv_engine *engine, fv_node *node, fv_region inputs[]) {
    fv_share share = {.node = node, .croppable = is_croppable(node), .inputs = inputs};
    if (share.croppable && node->type->reduction && fv_reads_widely(engine, node))
        share.merge = node->type->reduction(node, &share.merged_axes);
    if (!share.merge) share.merged_axes = 0;
    const int64_t count = fv_shape_count(share.merge ? fv_input_shape(node, 0) : &fv_node_output(node, 0)->shape);
    share.arithmetic = fv_node_arithmetic(node) / (double)fv_max(count, 1);
    return share;
}

fv_status fv_tiler_init(fv_tiler *tiler, fv_engine *engine, fv_graph *graph) {
    size_t ports = 0;
    *tiler = (fv_tiler){.engine = engine, .graph = graph};
    FV_TRY(fv_prepare_for_tiling(engine, graph));
    FV_EACH_NODE (node, graph) ports += node->inputs.count;
    FV_TRY(vector_reserve(&tiler->shares, (size_t)graph->node_count));
    FV_TRY(fv_new(tiler->input_boxes, ports));
    FV_TRY(fv_new(tiler->share_of, graph->id_limit));
    FV_TRY(fv_new(tiler->visits, graph->id_limit));
    FV_TRY(fv_new_boxes(graph, &tiler->wanted));
    fv_region *boxes = tiler->input_boxes;
    FV_EACH_NODE (node, graph) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        VECTOR_EACH (link, &node->inputs)
            if (link->tensor && tiler->share_of[link->tensor->node->id])
                tiler->share_of[link->tensor->node->id]->last_use = tiler->shares.count;
        FV_TRY(vector_push(&tiler->shares, describe(engine, node, boxes)));
        tiler->share_of[node->id] = vector_last(&tiler->shares);
        boxes += node->inputs.count;
    }
    VECTOR_EACH (output, &graph->outputs) tiler->share_of[output->tensor->node->id]->last_use = tiler->shares.count;
    return FV_OK;
}

void fv_tiler_free(fv_tiler *tiler) {
    fv_graph_destroy(tiler->graph);
    free(tiler->shares.items);
    free(tiler->share_of);
    free(tiler->wanted);
    free(tiler->visits);
    free(tiler->input_boxes);
}

/* ---- Stages ---- */

static int by_position(const void *a, const void *b) {
    return (*(fv_share *const *)a > *(fv_share *const *)b) - (*(fv_share *const *)a < *(fv_share *const *)b);
}

static fv_status collect_input(fv_tiler *tiler, fv_stage *stage, fv_tensor *input) {
    if (!input || input->value || tiler->visits[input->id] == tiler->visit) return FV_OK;
    tiler->visits[input->id] = tiler->visit;
    fv_share *maker = tiler->share_of[input->node->id];
    if (!maker || maker->kept) return vector_push(&stage->sources, input);
    if (maker->visit == tiler->visit) return FV_OK;
    maker->visit = tiler->visit;
    return vector_push(&stage->shares, maker);
}

fv_status fv_stage_collect(fv_tiler *tiler, fv_share *root, fv_stage *stage) {
    stage->shares.count = stage->sources.count = 0;
    tiler->visit++;
    FV_TRY(vector_push(&stage->shares, root));
    for (size_t i = 0; i < stage->shares.count; i++)
        VECTOR_EACH (link, &stage->shares.items[i]->node->inputs) FV_TRY(collect_input(tiler, stage, link->tensor));
    qsort(stage->shares.items, stage->shares.count, sizeof(fv_share *), by_position);
    stage->domain = (root->merge ? fv_node_input(root->node, 0) : fv_node_output(root->node, 0))->shape;
    /* A node that cannot be cropped is one tile, whatever the shapes of its outputs. */
    if (!root->croppable) stage->domain = *FV_SCALAR;
    stage->tile = stage->domain;
    return FV_OK;
}

void fv_stage_free(fv_stage *stage) {
    free(stage->shares.items);
    free(stage->sources.items);
}

void fv_stage_list_clear(fv_stage_list *stages) {
    VECTOR_EACH (stage, stages) fv_stage_free(stage);
    free(stages->items);
    *stages = (fv_stage_list){0};
}

/* ---- The grid of tiles ---- */

int64_t fv_tile_count(const fv_stage *stage) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < stage->domain.rank; axis++) count *= fv_tiles_on(stage, axis);
    return count;
}

fv_region fv_tile_box(const fv_stage *stage, const int64_t index[]) {
    fv_region box = {.rank = stage->domain.rank};
    for (int64_t axis = 0; axis < box.rank; axis++) {
        const int64_t begin = index[axis] * stage->tile.dims[axis];
        box.spans[axis] = (fv_span){begin, fv_min(begin + stage->tile.dims[axis], stage->domain.dims[axis])};
    }
    return box;
}

void fv_middle_tile(const fv_stage *stage, int64_t index[]) {
    for (int64_t axis = 0; axis < stage->domain.rank; axis++) index[axis] = (fv_tiles_on(stage, axis) - 1) / 2;
}

bool fv_next_tile(const fv_stage *stage, int64_t index[]) {
    for (uint32_t merged = 2; merged-- > 0;) {
        for (int64_t axis = stage->domain.rank - 1; axis >= 0; axis--) {
            if ((fv_stage_root(stage)->merged_axes >> axis & 1) != merged) continue;
            if (++index[axis] < fv_tiles_on(stage, axis)) return true;
            index[axis] = 0;
        }
    }
    return false;
}

/* ---- One tile ---- */

/* A box of one of a node's outputs as a box of another: whole where their extents differ. */
static fv_region across_outputs(const fv_region *box, const fv_tensor *from, const fv_tensor *to) {
    if (from == to) return *box;
    fv_region other = fv_region_whole(&to->shape);
    for (int64_t axis = 0; from->shape.rank == other.rank && axis < other.rank; axis++)
        if (from->shape.dims[axis] == to->shape.dims[axis]) other.spans[axis] = box->spans[axis];
    return other;
}

fv_region fv_result_box(const fv_stage *stage, const fv_tensor *result, const fv_region *tile) {
    const fv_share *root = fv_stage_root(stage);
    if (!root->croppable) return fv_region_whole(&result->shape);
    if (!root->merge) return across_outputs(tile, fv_node_output(root->node, 0), result);
    fv_region box = {0};
    for (int64_t axis = 0; axis < tile->rank; axis++) {
        const bool merged = root->merged_axes >> axis & 1;
        if (!merged || result->shape.rank == tile->rank)
            box.spans[box.rank++] = merged ? (fv_span){0, 1} : tile->spans[axis];
    }
    return box;
}

double fv_merged_fraction(const fv_stage *stage, const fv_region *tile) {
    double fraction = 1;
    for (int64_t axis = 0; axis < tile->rank; axis++)
        if (fv_stage_root(stage)->merged_axes >> axis & 1)
            fraction *= (double)fv_span_length(tile->spans[axis]) / (double)stage->domain.dims[axis];
    return fraction;
}

/* Sets the share's output to the box of it that later nodes want, and says whether they want any. */
static bool gather_demand(const fv_tiler *tiler, fv_share *share) {
    const fv_tensor *first = share->node->outputs.items[0];
    bool wanted = false;
    VECTOR_EACH (output, &share->node->outputs) {
        if (fv_region_empty(&tiler->wanted[(*output)->id])) continue;
        const fv_region box = across_outputs(&tiler->wanted[(*output)->id], *output, first);
        if (wanted) fv_region_include(&share->output, &box);
        if (!wanted) share->output = box;
        wanted = true;
    }
    return wanted;
}

static void find_inputs(fv_share *share, const fv_region *tile) {
    const fv_node *node = share->node;
    const fv_operator_type *type = node->type;
    const fv_shape *shape = &node->outputs.items[0]->shape;
    memset(share->phase, 0, sizeof share->phase);
    fv_whole_inputs(node, share->inputs);
    if (share->merge) {
        share->inputs[0] = *tile;
    } else if (!share->croppable) {
        share->output = fv_region_whole(shape);
    } else {
        if (type->cover) type->cover(node, &share->output, share->inputs, share->phase);
        if (!type->cover) type->field(node, &share->output, share->inputs);
        fv_region_clip(&share->output, shape);
        fv_clip_inputs(node, share->inputs);
    }
}

void fv_walk_tile(fv_tiler *tiler, const fv_stage *stage, const fv_region *tile) {
    static const fv_region none = {.rank = 1};
    fv_share *root = fv_stage_root(stage);
    tiler->work += stage->shares.count;
    VECTOR_EACH (source, &stage->sources) tiler->wanted[(*source)->id] = none;
    VECTOR_EACH (share, &stage->shares)
        VECTOR_EACH (output, &(*share)->node->outputs) tiler->wanted[(*output)->id] = none;
    root->output = fv_result_box(stage, fv_node_output(root->node, 0), tile);
    for (size_t position = stage->shares.count; position-- > 0;) {
        fv_share *share = stage->shares.items[position];
        share->active = share == root || gather_demand(tiler, share);
        if (!share->active) continue;
        find_inputs(share, tile);
        for (size_t i = 0; i < share->node->inputs.count; i++) {
            const fv_tensor *input = share->node->inputs.items[i].tensor;
            if (input && !input->value) fv_region_include(&tiler->wanted[input->id], &share->inputs[i]);
        }
    }
}

fv_region fv_held_box(const fv_tiler *tiler, const fv_stage *stage, const fv_tensor *tensor) {
    const fv_share *maker = tiler->share_of[tensor->node->id];
    if (!maker || (maker->kept && maker != fv_stage_root(stage))) return tiler->wanted[tensor->id];
    return across_outputs(&maker->output, tensor->node->outputs.items[0], tensor);
}

bool fv_slices_weights(const fv_share *share, int port) {
    const fv_tensor *input = fv_node_input(share->node, port);
    return input && input->value && fv_input_has(share->node, port, FV_PORT_PARAMETER) &&
           !fv_region_empty(&share->inputs[port]) && !fv_region_is_whole(&share->inputs[port], &input->shape);
}

static uint64_t hash_box(uint64_t key, const fv_region *box) {
    return fv_hash_bytes(key, box->spans, (size_t)box->rank * sizeof(fv_span));
}

static uint64_t hash_input(uint64_t key, const fv_tiler *tiler, const fv_stage *stage, const fv_share *share,
                           int port) {
    const fv_tensor *input = fv_node_input(share->node, port);
    const fv_region *box = &share->inputs[port];
    if (fv_region_empty(box) || fv_input_has(share->node, port, FV_PORT_STATIC)) return fv_hash_word(key, 0);
    if (fv_slices_weights(share, port)) return hash_box(key, box);
    const fv_region held = input->value ? *box : fv_held_box(tiler, stage, input), cut = fv_region_within(box, &held);
    return hash_box(key, &cut);
}

uint64_t fv_tile_key(const fv_tiler *tiler, const fv_stage *stage, const fv_region *tile) {
    const fv_share *root = fv_stage_root(stage);
    const fv_region result = fv_result_box(stage, fv_node_output(root->node, 0), tile);
    const fv_region cut = fv_region_within(&result, &root->output);
    uint64_t key = hash_box(0, &cut);
    VECTOR_EACH (entry, &stage->shares) {
        const fv_share *share = *entry;
        key = fv_hash_word(key, share->active);
        if (!share->active) continue;
        for (int64_t axis = 0; axis < share->output.rank; axis++)
            key = fv_hash_word(fv_hash_word(key, (uint64_t)fv_span_length(share->output.spans[axis])),
                               (uint64_t)share->phase[axis]);
        for (int i = 0; i < fv_node_input_count(share->node); i++) key = hash_input(key, tiler, stage, share, i);
    }
    return key;
}

double fv_tile_arithmetic(const fv_stage *stage) {
    double total = 0;
    VECTOR_EACH (share, &stage->shares)
        if ((*share)->active)
            total +=
                (*share)->arithmetic * (double)fv_region_count((*share)->merge ? (*share)->inputs : &(*share)->output);
    return total;
}
