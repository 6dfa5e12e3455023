/* Cross-layer equalisation. All channels of a tensor share an encoding, so a narrow one gets few of its steps. But a
 * channel can be multiplied by a gain in the layers that make it and divided again in those that read it, if all
 * between commutes with that. The tensors that such nodes connect are a bundle, with one gain for each channel. */
#include "model.h"

static const double MOST_GAIN = 8, HEADROOM = 2;

/* ---- Channels ---- */

static bool keeps_channels(const model *m, const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, X), *y = fv_output_shape(node, 0);
    if (!x || !y || input_site(m, node)->axis == WHOLE) return false;
    const int64_t axis = input_site(m, node)->axis;
    if (y->rank <= axis || y->dims[axis] != x->dims[axis]) return false;
    if (role_of(m, node) == SUM) {
        const fv_shape *other = fv_input_shape(node, 1);
        return site_of(m, fv_node_input(node, 1))->axis == axis && other->rank == x->rank &&
               other->dims[axis] == x->dims[axis];
    }
    if (fv_node_has(node, FV_OP_ACTIVATION)) return x->rank == y->rank;
    if (fv_node_has(node, FV_OP_REDUCTION) && fv_node_reduced_axis(node) <= 1) return false;
    return axis == 1 && y->dims[0] == x->dims[0];
}

static bool has_role(const fv_node *node, void *m) { return role_of(m, node) != OTHER; }

static bool is_view(const fv_node *node, void *user) {
    (void)user;
    return fv_node_has(node, FV_OP_VIEW);
}

static fv_status mark_commuting(const fv_match *match, void *m) {
    output_site(m, fv_match_last(match))->inherits = true;
    return FV_OK;
}

fv_status quantize_trace_channels(model *m) {
    static const fv_predicate predicates[] = {{"role", has_role}, {"view", is_view}, {NULL, NULL}};
    static const char *const queries[] = {
        "Relu|Clip|Add|MaxPool|GlobalMaxPool|AveragePool|GlobalAveragePool|ReduceMean|Resize[role]",
        "LeakyRelu|PRelu",
        ".[view]",
    };
    for (size_t i = 0; i < FV_COUNT(queries); i++)
        FV_TRY(fv_graph_match(m->graph, queries[i], predicates, mark_commuting, m));
    FV_EACH_NODE (node, m->graph) {
        site *y = output_site(m, node);
        y->inherits = y->inherits && keeps_channels(m, node);
        if (y->inherits) y->axis = input_site(m, node)->axis;
        if (role_of(m, node) == LAYER) y->axis = channel_axis_in(node, y->tensor);
    }
    return FV_OK;
}

/* ---- Bundles ---- */

/* Each of the ranges is relative to the widest that it shares a scale with. */
typedef struct strand {
    double gain;
    double values; /* the widest range of the channel in an encoded tensor */
    double reach;  /* the range that other data could give it */
    double makers; /* of its filters, where all filters share a scale */
    double takers; /* of the weights that read it */
    bool pinned;   /* a Clip cuts it off */
} strand;

typedef struct bundle {
    struct bundle *parent;
    bool fixed; /* something else than a layer sees its channels */
    int64_t count;
    strand *strands;
} bundle;

typedef struct equalizer {
    model *model;
    bundle *bundles; /* by the id of the tensor */
} equalizer;

static bundle *bundle_of(const equalizer *e, const fv_tensor *tensor) {
    bundle *own = &e->bundles[fv_tensor_id(tensor)], *root = own;
    while (root->parent) root = root->parent;
    if (own != root) own->parent = root;
    return root;
}

static double gain_of(const bundle *b, int64_t index) { return b->strands ? b->strands[index].gain : 1; }

static bool cuts_off(const model *m, const fv_node *node) {
    if (role_of(m, node) != BOUND) return false;
    const fv_activation clip = fv_node_activation(node);
    return (clip.alpha != 0 && isfinite(clip.alpha)) || (clip.beta != 0 && isfinite(clip.beta));
}

/* A bound that a channel never reached does to it, after a gain, no more than its encoding would. */
static bool can_scale(const model *m, const site *s) {
    if (s->axis == WHOLE || fv_tensor_is_output(s->tensor)) return false;
    if (cuts_off(m, fv_tensor_node(s->tensor)) && !s->born) return false;
    for (int i = 0, port = 0; i < fv_tensor_consumer_count(s->tensor); i++) {
        const fv_node *reader = fv_tensor_consumer(s->tensor, i, &port);
        if (fv_operator_type_input(fv_node_type(reader), port)->flags & FV_PORT_SHAPE_ONLY) continue;
        const bool absorbs = role_of(m, reader) == LAYER && channel_axis_in(reader, s->tensor) == s->axis;
        if (port >= data_inputs(m, reader) || !(absorbs || output_site(m, reader)->inherits)) return false;
    }
    return true;
}

static fv_status find_bundles(equalizer *e) {
    const model *m = e->model;
    FV_TRY(fv_new(e->bundles, m->id_limit));
    FV_EACH_NODE (node, m->graph)
        for (int i = 0; output_site(m, node)->inherits && i < data_inputs(m, node); i++) {
            bundle *x = bundle_of(e, fv_node_input(node, i)), *y = bundle_of(e, fv_node_output(node, 0));
            if (x != y) y->parent = x;
        }
    EACH_SITE (s, m)
        if (s->tensor) bundle_of(e, s->tensor)->fixed |= !can_scale(m, s);
    EACH_SITE (s, m) {
        bundle *b = s->encoded ? bundle_of(e, s->tensor) : NULL;
        if (!b || b->fixed || b->strands) continue;
        b->count = s->values.channel_count;
        FV_TRY(fv_new(b->strands, b->count));
        for (int64_t i = 0; i < b->count; i++) b->strands[i].gain = 1;
    }
    return FV_OK;
}

/* ---- Gains ---- */

static void survey_values(const model *m, const site *s, bundle *b) {
    const channel total = statistics_total(&s->values);
    const fv_node *node = fv_tensor_node(s->tensor);
    const fv_activation clip = cuts_off(m, node) ? fv_node_activation(node) : (fv_activation){0};
    for (int64_t i = 0; i < b->count; i++) {
        const channel *own = &s->values.channels[i];
        strand *to = &b->strands[i];
        if (own->high > 0) to->values = fmax(to->values, own->high / total.high);
        if (own->low < 0) to->values = fmax(to->values, own->low / total.low);
        to->pinned |= (clip.alpha != 0 && own->low <= clip.alpha) || (clip.beta != 0 && own->high >= clip.beta);
    }
}

static double largest_tap(const layer *l, int64_t row, int64_t column) {
    const float *taps = (const float *)fv_input_data(l->node, WEIGHTS) + (row * l->columns + column) * l->taps;
    float largest = 0;
    for (int64_t i = 0; i < l->taps; i++) largest = fmaxf(largest, fabsf(taps[i]));
    return largest;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A channel that the samples hardly excite may be wide on other data, and a gain would have it clipped. So it counts as
 * narrow only if its filter is small too: as wide as a filter of that size typically makes one, with headroom. */
static fv_status survey_reach(const double filters[], bundle *y) {
    double *yields = NULL;
    size_t count = 0;
    FV_TRY(fv_new(yields, y->count));
    for (int64_t i = 0; i < y->count; i++)
        if (filters[i] > 0 && y->strands[i].values > 0) yields[count++] = y->strands[i].values / filters[i];
    qsort(yields, count, sizeof *yields, by_size);
    for (int64_t i = 0; i < y->count; i++)
        y->strands[i].reach = fmax(y->strands[i].reach, fmin(HEADROOM * yields[count / 2] * filters[i], 1));
    free(yields);
    return FV_OK;
}

/* The weights count with the gains so far, of which there are none the `first` time. */
static fv_status survey_weights(const equalizer *e, const layer *l, bool first) {
    bundle *x = bundle_of(e, fv_node_input(l->node, X)), *y = bundle_of(e, fv_node_output(l->node, 0));
    const bool one_scale = is_fixed_point(e->model, l);
    double *filters = NULL, widest = 0;
    FV_TRY(fv_new(filters, l->outputs));
    for (int64_t row = 0; row < l->rows; row++)
        for (int64_t column = 0; column < l->columns; column++) {
            const connection at = connection_at(l, row, column);
            const double size = largest_tap(l, row, column) * gain_of(y, at.output) / gain_of(x, at.input);
            filters[at.output] = fmax(filters[at.output], size);
            widest = fmax(widest, size);
        }
    for (int64_t row = 0; x->strands && row < l->rows; row++)
        for (int64_t column = 0; column < l->columns; column++) {
            const connection at = connection_at(l, row, column);
            const double size = largest_tap(l, row, column) * gain_of(y, at.output) / gain_of(x, at.input);
            strand *to = &x->strands[at.input];
            if (size > 0) to->takers = fmax(to->takers, size / (one_scale ? widest : filters[at.output]));
        }
    for (int64_t i = 0; one_scale && y->strands && widest > 0 && i < l->outputs; i++)
        y->strands[i].makers = fmax(y->strands[i].makers, filters[i] / widest);
    const fv_status status = first && y->strands ? survey_reach(filters, y) : FV_OK;
    free(filters);
    return status;
}

/* A channel and the weights that read it meet at the geometric mean of their ranges, so neither leaves its own. */
static void balance(strand *s) {
    const double given = fmax(fmax(s->values, s->reach) * s->gain, s->makers);
    if (!s->pinned && s->takers > 0)
        s->gain = fmin(fmax(s->gain * sqrt(s->takers / fmax(given, 1e-12)), 1 / MOST_GAIN), MOST_GAIN);
    s->makers = s->takers = 0;
}

/* A layer's weights couple the gains on both its sides only if its filters share a scale. */
static fv_status find_gains(const equalizer *e) {
    enum { COUPLED_ROUNDS = 8 };
    const model *m = e->model;
    EACH_SITE (s, m)
        if (s->encoded && bundle_of(e, s->tensor)->strands) survey_values(m, s, bundle_of(e, s->tensor));
    for (int round = 0; round < (asks_for(m, FV_POWER_OF_TWO) ? COUPLED_ROUNDS : 1); round++) {
        VECTOR_EACH (l, &m->layers)
            if (l->quantized) FV_TRY(survey_weights(e, l, round == 0));
        for (const bundle *b = e->bundles; b < e->bundles + m->id_limit; b++)
            for (int64_t i = 0; b->strands && i < b->count; i++) balance(&b->strands[i]);
    }
    return FV_OK;
}

/* ---- Applying them ---- */

/* Another layer may read the same weights, so the scaled ones are a new constant. */
static fv_status replace_parameter(fv_node *node, int port, const float *values) {
    const fv_tensor *old = fv_node_input(node, port);
    fv_graph *graph = fv_node_graph(node);
    fv_tensor *scaled =
        quantize_constant(graph, fv_tensor_name(old), "equalized", FV_ARRAY(FV_F32, fv_tensor_shape(old), values));
    return scaled ? fv_node_set_input(node, port, scaled) : fv_graph_status(graph);
}

static fv_status scale_layer(const layer *l, const bundle *x, const bundle *y, float *scaled) {
    const float *weights = fv_input_data(l->node, WEIGHTS), *bias = fv_input_data(l->node, BIAS);
    for (int64_t row = 0, i = 0; row < l->rows; row++)
        for (int64_t column = 0; column < l->columns; column++) {
            const connection at = connection_at(l, row, column);
            const double factor = gain_of(y, at.output) / gain_of(x, at.input);
            for (int64_t tap = 0; tap < l->taps; tap++, i++) scaled[i] = (float)(weights[i] * factor);
        }
    FV_TRY(replace_parameter(l->node, WEIGHTS, scaled));
    for (int64_t i = 0; bias && i < l->outputs; i++) scaled[i] = (float)(bias[i] * gain_of(y, i));
    return bias ? replace_parameter(l->node, BIAS, scaled) : FV_OK;
}

static fv_status apply_gains(const equalizer *e) {
    const model *m = e->model;
    EACH_SITE (s, m)
        for (int64_t i = 0; s->encoded && i < s->values.channel_count; i++) {
            const float gain = (float)gain_of(bundle_of(e, s->tensor), i);
            s->values.channels[i].low *= gain;
            s->values.channels[i].high *= gain;
        }
    VECTOR_EACH (l, &m->layers) {
        if (!l->has_weights) continue;
        const bundle *x = bundle_of(e, fv_node_input(l->node, X)), *y = bundle_of(e, fv_node_output(l->node, 0));
        if (!x->strands && !y->strands) continue;
        float *scaled = NULL;
        FV_TRY(fv_new(scaled, l->rows * l->columns * l->taps));
        const fv_status status = scale_layer(l, x, y, scaled);
        free(scaled);
        FV_TRY(status);
    }
    return fv_graph_infer(m->graph);
}

fv_status quantize_equalize(model *m) {
    equalizer e = {.model = m};
    fv_status status = find_bundles(&e);
    if (!status) status = find_gains(&e);
    if (!status) status = apply_gains(&e);
    for (int64_t i = 0; e.bundles && i < m->id_limit; i++) free(e.bundles[i].strands);
    free(e.bundles);
    return status;
}
