/* Copies that only change the order of rows or of channels are left to what reads them. A product reads its rows
 * through rolls, crops and the partition into windows, and so takes the sum that follows their undoing too. The halves
 * of a shuffle of channels come straight from what was joined. */
#include "rewrite/rewrite.h"

#include "kernels/kernels.h"
#include "rewrite/steps.h"

#include <fovea/ops/shape.h>

static bool is_view(const fv_node *node) { return fv_node_has(node, FV_OP_VIEW) && !fv_node_has(node, FV_OP_JOIN); }

static bool is_own(const fv_node *node, const char *op) { return fv_node_is(node, op) && cpu_is_tuned(node); }

static int64_t last_extent(const fv_shape *shape) { return shape->rank ? shape->dims[shape->rank - 1] : 1; }

/* The one axis that a Slice cuts, without a step, or -1. */
static int64_t cut_axis(const fv_node *slice, int64_t *start) {
    const fv_shape *x = fv_input_shape(slice, 0);
    fv_slice_axis axes[FV_MAX_RANK];
    int64_t cut = -1;
    fv_node_slice(slice, axes);
    for (int64_t i = 0; i < x->rank; i++) {
        if (axes[i].step != 1 || (axes[i].count < x->dims[i] && cut >= 0)) return -1;
        if (axes[i].count < x->dims[i]) cut = i, *start = axes[i].start;
    }
    return cut;
}

static int64_t joined_axis(const fv_node *concat) {
    const int64_t axis = ((const fv_concat_attrs *)fv_node_attrs(concat))->axis;
    return axis < 0 ? axis + fv_output_shape(concat, 0)->rank : axis;
}

/* ---- Rows ---- */

/* Axis i of the result is axis `order[i]` of the source, from `firsts[i]` on and around. */
typedef struct {
    fv_tensor *source;
    int readers; /* of the source, that belong to the move */
    int64_t order[FV_MAX_RANK], firsts[FV_MAX_RANK];
} move;

/* A roll joins the end of an axis to its beginning. */
static bool read_roll(const fv_node *concat, move *found) {
    if (fv_node_input_count(concat) != 2) return false;
    const fv_node *end = fv_tensor_node(fv_node_input(concat, 0)),
                  *beginning = fv_tensor_node(fv_node_input(concat, 1));
    const int64_t axis = joined_axis(concat);
    int64_t start = 0;
    if (!is_own(end, "Slice") || !is_own(beginning, "Slice")) return false;
    found->source = fv_node_input(end, 0);
    found->readers = 2;
    return found->source == fv_node_input(beginning, 0) && cut_axis(end, &found->firsts[axis]) == axis &&
           cut_axis(beginning, &start) == axis && !start &&
           found->firsts[axis] + fv_output_shape(end, 0)->dims[axis] == fv_tensor_shape(found->source)->dims[axis];
}

static bool read_move(const fv_node *node, move *found) {
    *found = (move){fv_node_input(node, 0), 1, {0}, {0}};
    for (int64_t i = 0; i < FV_MAX_RANK; i++) found->order[i] = i;
    if (is_own(node, "Transpose")) return fv_node_permutation(node, found->order), true;
    if (!is_own(node, "Slice"))
        return is_own(node, "Concat") && read_roll(node, found) &&
               fv_output_shape(node, 0)->dims[joined_axis(node)] <=
                   fv_tensor_shape(found->source)->dims[joined_axis(node)];
    fv_slice_axis axes[FV_MAX_RANK];
    fv_node_slice(node, axes);
    for (int64_t i = 0; i < fv_input_shape(node, 0)->rank; i++) {
        if (axes[i].step != 1) return false;
        found->firsts[i] = axes[i].start;
    }
    return true;
}

/* False unless it keeps rows of `width` whole. */
static bool add_move(cpu_row_map *map, const move *m, fv_shape result, int64_t width) {
    fv_shape source = *fv_tensor_shape(m->source);
    const int64_t last = source.rank - 1, count = fv_shape_count(&source) / width;
    if (last < 0 || count > INT32_MAX || map->moves == CPU_MOST_MOVES || m->order[last] != last ||
        source.dims[last] % width || result.dims[last] % width || m->firsts[last] % width)
        return false;
    int64_t strides[FV_MAX_RANK];
    source.dims[last] /= width;
    result.dims[last] /= width;
    cpu_dense_strides(&source, strides);
    map->ranks[map->moves] = 0;
    for (int64_t i = last; i >= 0; i--) {
        const cpu_moved_axis axis = {(uint32_t)result.dims[i], (uint32_t)strides[m->order[i]],
                                     (uint32_t)(m->firsts[i] / (i == last ? width : 1)),
                                     (uint32_t)source.dims[m->order[i]]};
        if (!cpu_add_moved_axis(map, axis)) return false;
    }
    map->moves++;
    return true;
}

/* Adds the moves of rows that made `x`, and returns what they began from. `shared` is set if others read any part. */
static fv_tensor *undo_moves(fv_tensor *x, int64_t width, cpu_row_map *map, bool *shared) {
    for (int readers = 1;;) {
        const fv_node *node = fv_tensor_node(x);
        move found = {fv_node_input(node, 0), 1, {0}, {0}};
        *shared |= fv_tensor_consumer_count(x) > readers || fv_tensor_is_output(x);
        if (!is_view(node) && !(read_move(node, &found) && add_move(map, &found, *fv_tensor_shape(x), width))) return x;
        x = found.source;
        readers = found.readers;
    }
}

static bool is_plain_product(const fv_node *node) {
    return is_own(node, "fused.Gemm") && fv_input_dtype(node, FV_FUSED_WEIGHTS) == FV_F32 &&
           fv_input_has_data(node, FV_FUSED_WEIGHTS) && fv_shape_count(fv_input_shape(node, FV_FUSED_WEIGHTS)) &&
           fv_shape_count(fv_output_shape(node, 0));
}

static fv_tensor *apply_mapped(const fv_node *product, cpu_mapped_gemm *how, fv_tensor *residual, const fv_node *last) {
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(product);
    const cpu_gemm gemm = cpu_gemm_of(product);
    bool shared = false;
    fv_tensor *x = undo_moves(fv_node_input(product, FV_FUSED_X), gemm.depth, &how->map, &shared);
    if (!how->map.moves) return NULL;
    how->rows = fv_shape_count(fv_output_shape(last, 0)) / gemm.columns;
    how->columns = gemm.columns;
    how->depth = gemm.depth;
    how->transposed = attrs->transposed;
    how->epilogue = attrs->epilogue;
    how->epilogue.residual_last |= last != product;
    const cpu_step step = {"cpu.MappedGemm", how,  sizeof *how,
                           FV_F32,           last, 2 * (double)how->rows * (double)gemm.columns * (double)gemm.depth};
    return cpu_apply_step(fv_node_graph(last), &step,
                          FV_INPUTS(x, fv_node_input(product, FV_FUSED_WEIGHTS), fv_node_input(product, FV_FUSED_BIAS),
                                    residual, fv_node_input(product, FV_FUSED_SLOPE)));
}

static fv_tensor *map_product(fv_graph *graph, const fv_match *match, void *user) {
    (void)graph, (void)user;
    const fv_node *product = fv_match_last(match);
    if (!is_plain_product(product)) return NULL;
    return apply_mapped(product, &(cpu_mapped_gemm){0}, fv_node_input(product, FV_FUSED_RESIDUAL), product);
}

/* A product treats all rows alike, so moves that follow it may as well precede it. */
static fv_tensor *map_sum(fv_graph *graph, const fv_match *match, void *user) {
    (void)graph, (void)user;
    const fv_node *sum = fv_match_last(match);
    const fv_shape *shape = fv_output_shape(sum, 0);
    if (!fv_shape_count(shape) || !fv_shape_equal(fv_input_shape(sum, 0), fv_input_shape(sum, 1))) return NULL;
    for (int port = 0; port < 2; port++) {
        cpu_mapped_gemm how = {0};
        bool shared = false;
        const fv_node *product =
            fv_tensor_node(undo_moves(fv_node_input(sum, port), last_extent(shape), &how.map, &shared));
        if (!shared && how.map.moves && is_plain_product(product) && !fv_node_input(product, FV_FUSED_RESIDUAL) &&
            last_extent(fv_output_shape(product, 0)) == last_extent(shape))
            return apply_mapped(product, &how, fv_node_input(sum, !port), sum);
    }
    return NULL;
}

/* ---- Channels ---- */

static fv_tensor *apply_shuffle(const fv_node *sources, const cpu_shuffle *how, const fv_node *last) {
    return cpu_apply_step(fv_node_graph(last), &(cpu_step){"cpu.Shuffle", how, sizeof *how, FV_F32, last, 0},
                          FV_INPUTS(fv_node_input(sources, 0), fv_node_input(sources, 1)));
}

static fv_tensor *shuffle(fv_graph *graph, const fv_match *match, void *user) {
    (void)graph, (void)user;
    const fv_node *transpose = fv_match_last(match), *concat = fv_match_node(match, "concat");
    const fv_shape *x = fv_input_shape(transpose, 0), *half = fv_input_shape(concat, 0);
    int64_t order[FV_MAX_RANK];
    fv_node_permutation(transpose, order);
    if (x->rank < 2 || fv_node_input_count(concat) != 2 || joined_axis(concat) != half->rank - 1 ||
        !fv_shape_count(x) || !fv_shape_equal(half, fv_input_shape(concat, 1)) || last_extent(x) != last_extent(half) ||
        x->dims[x->rank - 2] != 2)
        return NULL;
    for (int64_t i = 0; i < x->rank; i++)
        if (order[i] != (i < x->rank - 2 ? i : 2 * x->rank - 3 - i)) return NULL;
    return apply_shuffle(concat, &(cpu_shuffle){.channels = last_extent(x), .count = last_extent(x)}, transpose);
}

static fv_tensor *shuffle_part(fv_graph *graph, const fv_match *match, void *user) {
    (void)graph, (void)user;
    const fv_node *slice = fv_match_last(match), *whole = fv_match_node(match, "whole");
    const fv_shape *x = fv_input_shape(slice, 0);
    cpu_shuffle how = *(const cpu_shuffle *)cpu_step_details(whole);
    const int64_t count = last_extent(fv_output_shape(slice, 0));
    int64_t start = 0;
    if (last_extent(x) != 2 * how.count || cut_axis(slice, &start) != x->rank - 1 || !count || start % 2 || count % 2)
        return NULL;
    how.first += start / 2;
    how.count = count / 2;
    return apply_shuffle(whole, &how, slice);
}

fv_status cpu_fold_moves(const cpu_machine *machine, fv_graph *graph) {
    static const fv_rule shuffles[] = {{"Transpose[tuned](Reshape(Concat#concat[tuned]))", shuffle},
                                       {"Slice[tuned](Reshape(cpu.Shuffle#whole&)?&)", shuffle_part},
                                       {NULL, NULL}};
    static const fv_rule products[] = {{"Add[tuned]", map_sum}, {"fused.Gemm[tuned]", map_product}, {NULL, NULL}};
    FV_TRY(cpu_rewrite_around(graph, "Concat", shuffles));
    return machine->bfloats ? FV_OK : cpu_rewrite_around(graph, "fused.Gemm", products);
}
