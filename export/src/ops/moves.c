/* Operators that move, pick or blend elements by their places. */
#include "ops/built_in.h"

static int64_t element_size(const fv_node *node) { return (int64_t)fv_dtype_size(fv_input_dtype(node, 0)); }

/* ---- Strided copies ---- */

/* The walk steps through an input and an output, from their starts. All are in elements. */
typedef struct move {
    walk walk;
    int input, output;
    int64_t from, to;
} move;

static fv_status emit_move(fv_emitter *out, const fv_node *node, move m) {
    const int64_t size = element_size(node);
    const struct walk_axis *inner = &m.walk.axes[fv_max(m.walk.rank - 1, 0)];
    const int64_t block = m.walk.rank && inner->steps[0] == 1 && inner->steps[1] == 1 ? inner->extent : 1;
    m.walk.rank -= block > 1;
    for (struct walk_axis *axis = m.walk.axes; axis < m.walk.axes + m.walk.rank; axis++)
        *axis = (struct walk_axis){axis->extent, {axis->steps[0] * size, axis->steps[1] * size}};
    use_file(out, "move.c");
    fv_emit_statement(out, "model_move(%s, %d, $x%d, %d, $y%d, %d);", emit_walk(out, &m.walk), (int)(block * size),
                      m.input, (int)(m.from * size), m.output, (int)(m.to * size));
    return FV_OK;
}

/* Fills all of output 0, with those steps through input 0. */
static fv_status emit_strided(fv_emitter *out, const fv_node *node, const int64_t steps[], int64_t start) {
    const fv_shape *y = fv_output_shape(node, 0);
    move m = {.from = start};
    for (int64_t axis = 0; axis < y->rank; axis++) add_axis(&m.walk, y->dims[axis], steps[axis], stride_of(y, axis), 0);
    return emit_move(out, node, m);
}

static fv_status emit_transpose(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_shape *x = fv_input_shape(node, 0);
    int64_t steps[FV_MAX_RANK];
    fv_node_permutation(node, steps);
    for (int64_t axis = 0; axis < x->rank; axis++) steps[axis] = stride_of(x, steps[axis]);
    return emit_strided(out, node, steps, 0);
}

static fv_status emit_slice(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_shape *x = fv_input_shape(node, 0);
    fv_slice_axis axes[FV_MAX_RANK];
    int64_t steps[FV_MAX_RANK], start = 0;
    fv_node_slice(node, axes);
    for (int64_t axis = 0; axis < x->rank; axis++) {
        steps[axis] = axes[axis].count > 1 ? axes[axis].step * stride_of(x, axis) : 0;
        start += axes[axis].start * stride_of(x, axis);
    }
    return emit_strided(out, node, steps, start);
}

static fv_status emit_expand(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    int64_t steps[FV_MAX_RANK];
    fv_broadcast_strides(fv_input_shape(node, 0), fv_output_shape(node, 0), steps);
    return emit_strided(out, node, steps, 0);
}

static fv_status emit_tile(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_shape *x = fv_input_shape(node, 0), *y = fv_output_shape(node, 0);
    move m = {0};
    for (int64_t axis = 0; axis < x->rank; axis++) {
        add_axis(&m.walk, y->dims[axis] / x->dims[axis], 0, x->dims[axis] * stride_of(y, axis), 0);
        add_axis(&m.walk, x->dims[axis], stride_of(x, axis), stride_of(y, axis), 0);
    }
    return emit_move(out, node, m);
}

/* Concat and Split: a copy for each part of the whole. */
static fv_status emit_parts(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const bool joins = fv_node_has(node, FV_OP_JOIN);
    const fv_shape *whole = joins ? fv_output_shape(node, 0) : fv_input_shape(node, 0);
    fv_value attribute;
    int64_t axis = 0, start = 0;
    FV_TRY(fv_operator_get(fv_node_operator(node), "axis", &attribute));
    FV_TRY(fv_resolve_axis(attribute.integer, whole->rank, &axis));
    for (int i = 0; i < (joins ? fv_node_input_count(node) : fv_node_output_count(node)); i++) {
        const fv_shape *part = joins ? fv_input_shape(node, i) : fv_output_shape(node, i);
        const int64_t run = stride_of(part, axis - 1), all = stride_of(whole, axis - 1);
        move m = joins ? (move){.input = i, .to = start} : (move){.output = i, .from = start};
        add_axis(&m.walk, fv_shape_product(whole, 0, axis), joins ? run : all, joins ? all : run, 0);
        add_axis(&m.walk, run, 1, 1, 0);
        if (run) FV_TRY(emit_move(out, node, m));
        start += run;
    }
    return FV_OK;
}

static fv_status emit_gather(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_shape *x = fv_input_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(((const fv_gather_attrs *)fv_node_attrs(node))->axis, x->rank, &axis));
    use_file(out, "gather.c");
    fv_emit_statement(out, "if (model_gather(&%s, $x0, $x1, $y0)) return 1;",
                      fv_emit_constant(out, "model_gathering", "gathering",
                                       ".outer = %d, .extent = %d, .count = %d, .bytes = %d, .index_size = %d",
                                       (int)fv_shape_product(x, 0, axis), (int)x->dims[axis],
                                       (int)fv_shape_count(fv_input_shape(node, 1)),
                                       (int)(stride_of(x, axis) * element_size(node)),
                                       (int)fv_dtype_size(fv_input_dtype(node, 1))));
    return FV_OK;
}

/* ---- Tables of places ---- */

/* As a model_sampling. */
typedef struct sampling {
    int64_t taps;
    int32_t *sources;
    float *weights;
} sampling;

/* Gives the elements of a block. */
static const char *emit_sampling(fv_emitter *out, const fv_node *node, const sampling axes[], int *block) {
    const fv_shape *x = fv_input_shape(node, 0), *y = fv_output_shape(node, 0);
    int64_t last = y->rank - 1;
    text list = {0};
    while (last >= 0 && !axes[last].sources) last--;
    *block = (int)stride_of(y, last);
    for (int64_t axis = last; axis >= 0; axis--) {
        const int64_t taps = axes[axis].sources ? axes[axis].taps : 1, entries = y->dims[axis] * taps;
        if (y->dims[axis] == 1 && !axes[axis].sources) continue;
        const char *sources = fv_emit_array(out, "sources", FV_I32, entries, axes[axis].sources);
        put(&list, "{%d, %d, %d, %s, %s}, ", (int)y->dims[axis], (int)stride_of(x, axis) / *block, (int)taps, sources,
            fv_emit_array(out, "shares", FV_F32, entries, axes[axis].weights));
    }
    return fv_emit_constant(out, "model_sampling[]", "sampling", "%s{0, 0, 0, NULL, NULL}", keep_text(out, &list));
}

static fv_status emit_pick(fv_emitter *out, const fv_node *node, const sampling axes[], const char *outside) {
    int block = 0;
    use_file(out, "pick.c");
    const char *list = emit_sampling(out, node, axes, &block);
    fv_emit_statement(out, "model_pick(%s, %d, %d, %s, $x0, $y0);", list, block, (int)element_size(node), outside);
    return FV_OK;
}

static fv_status emit_pad(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_shape *y = fv_output_shape(node, 0);
    fv_pad_axis pads[FV_MAX_RANK];
    sampling axes[FV_MAX_RANK] = {{0}};
    fv_node_pads(node, pads);
    for (int64_t axis = 0; axis < y->rank; axis++) {
        if (!pads[axis].before && !pads[axis].after) continue;
        axes[axis] = (sampling){1, fv_emit_allocate(out, (size_t)y->dims[axis] * sizeof(int32_t))};
        for (int64_t i = 0; axes[axis].sources && i < y->dims[axis]; i++)
            axes[axis].sources[i] = (int32_t)fv_pad_source(&pads[axis], i);
    }
    return emit_pick(out, node, axes, "$x2");
}

static bool blends(const fv_node *node) {
    for (int64_t axis = 0; axis < fv_input_shape(node, 0)->rank; axis++) {
        const fv_resize_axis resizing = fv_node_resize_axis(node, axis);
        if (!resizing.unchanged && resizing.taps > 1) return true;
    }
    return false;
}

static fv_status supports_resize(const fv_node *node) {
    REFUSE_UNLESS(fv_input_dtype(node, 0) == FV_F32 || !blends(node), "it blends other numbers than float32");
    return FV_OK;
}

static sampling sample_axis(fv_emitter *out, const fv_resize_axis *axis) {
    const size_t taps = (size_t)axis->taps, entries = (size_t)axis->output * taps;
    int64_t *indices = fv_emit_allocate(out, taps * sizeof *indices);
    double *weights = fv_emit_allocate(out, taps * sizeof *weights);
    sampling s = {axis->taps, fv_emit_allocate(out, entries * sizeof(int32_t)),
                  fv_emit_allocate(out, entries * sizeof(float))};
    for (size_t at = 0; indices && weights && s.sources && s.weights && at < entries; at += taps) {
        const bool inside = fv_resize_taps(axis, (int64_t)(at / taps), indices, weights);
        for (size_t tap = 0; tap < taps; tap++) {
            s.sources[at + tap] = inside ? (int32_t)indices[tap] : -1;
            s.weights[at + tap] = inside ? (float)weights[tap] : 0;
        }
    }
    if (taps == 1) s.weights = NULL;
    return s;
}

static fv_status emit_resize(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const float outside = ((const fv_resize_attrs *)fv_node_attrs(node))->extrapolation_value;
    sampling axes[FV_MAX_RANK] = {{0}};
    for (int64_t axis = 0; axis < fv_input_shape(node, 0)->rank; axis++) {
        const fv_resize_axis resizing = fv_node_resize_axis(node, axis);
        if (!resizing.unchanged) axes[axis] = sample_axis(out, &resizing);
    }
    if (!blends(node)) {
        uint64_t element = 0;
        fv_store_real(&element, fv_input_dtype(node, 0), 0, outside);
        return emit_pick(out, node, axes,
                         fv_emit_array(out, "outside", fv_input_dtype(node, 0), 1, element ? &element : NULL));
    }
    int block = 0;
    use_file(out, "blend.c");
    const char *list = emit_sampling(out, node, axes, &block);
    fv_emit_statement(out, "model_blend(%s, %d, %s, $x0, $y0);", list, block, fv_emit_float(out, outside));
    return FV_OK;
}

const fv_export_kernel move_kernels[] = {
    {.op = "Transpose", .types = C_TYPES, .emit = emit_transpose},
    {.op = "Slice", .types = C_TYPES, .emit = emit_slice},
    {.op = "Expand", .types = C_TYPES, .emit = emit_expand},
    {.op = "Tile", .types = C_TYPES, .emit = emit_tile},
    {.op = "Concat", .types = C_TYPES, .emit = emit_parts},
    {.op = "Split", .types = C_TYPES, .emit = emit_parts},
    {.op = "Gather", .types = C_TYPES, .emit = emit_gather},
    {.op = "Pad", .types = C_TYPES, .emit = emit_pad},
    {.op = "Resize", .types = C_TYPES, .supports = supports_resize, .emit = emit_resize},
    {0},
};
