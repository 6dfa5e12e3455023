/* Finds the layers, and decides which tensors go into 8 bits and which of them share an encoding. */
#include "model.h"

/* ---- Roles ---- */

static bool is_real(const fv_tensor *tensor) { return fv_tensor_dtype(tensor) == FV_F32 && fv_tensor_shape(tensor); }
static bool is_computed(const fv_tensor *tensor) { return is_real(tensor) && !fv_tensor_is_constant(tensor); }

static bool is_weights(const fv_tensor *tensor) {
    return is_real(tensor) && fv_node_has(fv_tensor_node(tensor), FV_OP_PRODUCER) && fv_tensor_has_data(tensor) &&
           fv_shape_count(fv_tensor_shape(tensor));
}

static bool is_clip(const fv_node *node, void *user) {
    (void)user;
    return is_real(fv_node_output(node, 0)) && fv_node_activation(node).kind == FV_ACTIVATION_CLIP;
}

static bool picks(const fv_node *node, void *user) {
    (void)user;
    return fv_node_has(node, FV_OP_VIEW | FV_OP_TRANSPOSITION | FV_OP_SELECTION);
}

static bool joins(const fv_node *node, void *user) {
    (void)user;
    return fv_node_has(node, FV_OP_JOIN);
}

static bool is_nearest(const fv_node *node, void *user) {
    (void)user;
    const fv_resize_attrs *attrs = fv_node_attrs(node);
    return attrs->mode == FV_NEAREST && attrs->extrapolation_value == 0;
}

static bool pads_with_zeros(const fv_node *node, void *user) {
    (void)user;
    double value = 0;
    return !fv_node_input(node, 2) || (fv_tensor_scalar(fv_node_input(node, 2), &value) && value == 0);
}

static bool is_plain_gemm(const fv_node *node, void *user) {
    (void)user;
    const fv_gemm_attrs *attrs = fv_node_attrs(node);
    return attrs->alpha == 1 && attrs->beta == 1 && !attrs->transA;
}

typedef struct marking {
    model *model;
    role role;
} marking;

static fv_status mark(const fv_match *match, void *user) {
    const marking *how = user;
    const fv_node *node = fv_match_last(match);
    uint8_t *own = &how->model->roles[fv_node_id(node)];
    *own = (uint8_t)how->role;
    bool fits = is_real(fv_node_output(node, 0));
    for (int i = 0; i < data_inputs(how->model, node); i++) fits &= is_computed(fv_node_input(node, i));
    if (!fits) *own = OTHER;
    return FV_OK;
}

static fv_status mark_roles(model *m) {
    static const fv_predicate predicates[] = {
        {"clip", is_clip},          {"picks", picks},         {"joins", joins}, {"nearest", is_nearest},
        {"zeros", pads_with_zeros}, {"plain", is_plain_gemm}, {NULL, NULL}};
    static const struct {
        const char *query;
        role role;
    } queries[] = {
        {"Conv|ConvTranspose|MatMul", LAYER},
        {"Gemm[plain]", LAYER},
        {"Relu|Clip[clip]", BOUND},
        {".[picks]", MOVE},
        {"MaxPool|GlobalMaxPool|DepthToSpace|SpaceToDepth", MOVE},
        {"Resize[nearest]", MOVE},
        {"Pad[zeros]", MOVE},
        {".[joins]", JOIN},
        {"Add", SUM},
        {"AveragePool|GlobalAveragePool|ReduceMean", AVERAGE},
    };
    for (size_t i = 0; i < FV_COUNT(queries); i++)
        FV_TRY(fv_graph_match(m->graph, queries[i].query, predicates, mark, &(marking){m, queries[i].role}));
    return FV_OK;
}

static const fv_node *sole_reader(const fv_tensor *tensor) {
    return fv_tensor_consumer_count(tensor) == 1 && !fv_tensor_is_output(tensor) ? fv_tensor_consumer(tensor, 0, NULL)
                                                                                 : NULL;
}

static site *result_of(const model *m, const fv_node *node) {
    const fv_node *reader = sole_reader(fv_node_output(node, 0));
    return output_site(m, reader && role_of(m, reader) == BOUND ? reader : node);
}

static layer layer_of(const model *m, fv_node *node) {
    const layer left = {.node = node, .op = fv_node_type(node)->name, .error = NAN};
    const fv_shape *w = fv_input_shape(node, WEIGHTS), *bias = fv_input_shape(node, BIAS);
    const bool convolves = fv_node_has(node, FV_OP_CONVOLUTION);
    if (role_of(m, node) != LAYER || !is_weights(fv_node_input(node, WEIGHTS)) || (!convolves && w->rank != 2))
        return left;
    layer l = left;
    l.input = input_site(m, node), l.result = result_of(m, node);
    l.filter_axis = fv_node_type(node)->filter_axis && fv_node_type(node)->filter_axis(node);
    l.rows = w->dims[0], l.columns = w->dims[1], l.taps = fv_shape_product(w, 2, w->rank);
    l.groups = convolves ? fv_node_window(node).groups : 1;
    l.inputs = l.filter_axis ? l.rows : l.columns * l.groups;
    l.outputs = l.filter_axis ? l.columns * l.groups : l.rows;
    l.has_weights = l.quantized = true;
    if (!fv_node_input(node, BIAS)) return l;
    const bool by_channel = is_weights(fv_node_input(node, BIAS)) && fv_shape_count(bias) == l.outputs &&
                            (!bias->rank || bias->dims[bias->rank - 1] == l.outputs);
    return by_channel ? l : left;
}

fv_status quantize_find_layers(model *m) {
    const int64_t ids = fv_graph_id_limit(m->graph);
    FV_TRY(fv_new(m->sites, ids));
    m->id_limit = ids;
    FV_TRY(fv_new(m->roles, ids));
    FV_TRY(fv_new(m->on_bytes, ids));
    FV_TRY(mark_roles(m));
    FV_EACH_NODE (node, m->graph) {
        for (int i = 0; i < fv_node_output_count(node); i++)
            *site_of(m, fv_node_output(node, i)) = (site){.tensor = fv_node_output(node, i), .axis = WHOLE};
        if (!fv_node_has(node, FV_OP_CONVOLUTION | FV_OP_PRODUCT | FV_OP_RECURRENT)) continue;
        FV_TRY(vector_push(&m->layers, layer_of(m, node)));
        FV_TRY(fv_set_string(&vector_last(&m->layers)->name, fv_node_name(node)));
        if (!vector_last(&m->layers)->has_weights) m->roles[fv_node_id(node)] = OTHER;
    }
    return FV_OK;
}

/* ---- Encoded tensors ---- */

static void pass_demands_back(model *m, const fv_node *node) {
    const role own = role_of(m, node);
    bool inner = own == LAYER;
    for (int k = 0; k < fv_node_output_count(node); k++) inner |= site_of(m, fv_node_output(node, k))->inner;
    for (int i = 0; inner && i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i)) site_of(m, fv_node_input(node, i))->inner = true;
    for (int i = 0; own != OTHER && own != LAYER && i < data_inputs(m, node); i++) {
        site *x = site_of(m, fv_node_input(node, i));
        for (int k = 0; k < fv_node_output_count(node); k++) {
            const site *y = site_of(m, fv_node_output(node, k));
            x->wanted |= y->wanted;
            x->exact |= y->exact && own != SUM;
        }
    }
}

static void bear(site *y) {
    if (y->exact || !is_real(y->tensor) || !fv_tensor_is_used(y->tensor)) return;
    y->born = y->encoded = true;
}

/* Between layers a node works on bytes if it gets some. After the last layer it stays in float, and rounds no more. */
static bool works_on_bytes(const model *m, const fv_node *node) {
    bool wanted = false, gets_bytes = false;
    for (int i = 0; i < fv_node_output_count(node); i++) {
        const site *y = site_of(m, fv_node_output(node, i));
        wanted |= y->wanted && !y->exact;
    }
    for (int i = 0; i < data_inputs(m, node); i++) gets_bytes |= site_of(m, fv_node_input(node, i))->born;
    return wanted && gets_bytes;
}

static void place_around(model *m, const fv_node *node) {
    const role own = role_of(m, node);
    for (int i = 0; i < data_inputs(m, node); i++) {
        site *x = site_of(m, fv_node_input(node, i));
        x->encoded = true;
        if (own == JOIN && !x->owner && sole_reader(x->tensor)) x->owner = output_site(m, node);
    }
    if (own == LAYER || own == SUM) {
        bear(result_of(m, node));
        return;
    }
    for (int i = 0; i < fv_node_output_count(node); i++) {
        site *y = site_of(m, fv_node_output(node, i));
        bear(y);
        if (y->born && (own == MOVE || own == BOUND)) y->owner = input_site(m, node);
    }
}

void quantize_place(model *m) {
    VECTOR_EACH (l, &m->layers) {
        if (!l->has_weights) continue;
        l->input->wanted |= l->quantized;
        l->input->exact |= !l->quantized;
        m->on_bytes[fv_node_id(l->node)] = l->quantized;
    }
    for (const fv_node *node = fv_graph_last(m->graph); node; node = fv_node_previous(node)) pass_demands_back(m, node);
    FV_EACH_NODE (node, m->graph) {
        bool *on_bytes = &m->on_bytes[fv_node_id(node)];
        if (role_of(m, node) != OTHER && role_of(m, node) != LAYER) *on_bytes = works_on_bytes(m, node);
        if (*on_bytes) place_around(m, node);
    }
}
