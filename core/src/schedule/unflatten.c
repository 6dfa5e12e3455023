/* Takes flat axes apart. A node on such an axis is wrapped in an operator of its own, which shows the factors to the
 * scheduler. A box of those is flattened again for the node's kernel, to which it is just a shorter axis. */
#include "schedule/pipeline.h"

#include <fovea/ops/shape.h>
#include <fovea/recipes.h>

typedef struct fv_flat_node {
    fv_operator_type type;
    const fv_node *node;
    fv_shape shape;                 /* of output 0, taken apart */
    int64_t first[FV_MAX_RANK + 1]; /* for each axis of the node's output: where its factors start in that */
    fv_partners inputs[];           /* only on the axes that are taken apart */
} flat_node;

/* ---- Boxes, flat and taken apart ---- */

static int64_t factor_count(const flat_node *flat, int axis) {
    return axis == FV_NO_AXIS ? 1 : flat->first[axis + 1] - flat->first[axis];
}

/* Those of output 0 with itself. */
static fv_partners own_partners(const flat_node *flat) {
    fv_partners own = {0};
    for (int axis = 0; axis < fv_output_shape(flat->node, 0)->rank; axis++)
        own.of[axis] = (int8_t)(factor_count(flat, axis) > 1 ? axis : FV_NO_AXIS);
    return own;
}

/* A flat axis starts at 0, wherever its factors lie. */
static fv_region flattened(const flat_node *flat, const fv_partners *partners, const fv_region *box) {
    fv_region result = {0};
    if (fv_region_empty(box)) return fv_region_none(NULL);
    const fv_shape extents = fv_region_shape(box);
    for (int64_t at = 0, count = 0; at < box->rank; at += count) {
        count = factor_count(flat, partners->of[result.rank]);
        result.spans[result.rank++] =
            count > 1 ? (fv_span){0, fv_shape_product(&extents, at, at + count)} : box->spans[at];
    }
    return result;
}

/* The factors take their spans from `output`. */
static fv_region taken_apart(const flat_node *flat, const fv_partners *partners, const fv_region *box,
                             const fv_region *output) {
    fv_region result = {0};
    for (int64_t own = 0; own < box->rank; own++) {
        const int axis = (int)partners->of[own];
        for (int64_t i = 0; i < factor_count(flat, axis); i++)
            result.spans[result.rank++] = axis == FV_NO_AXIS ? box->spans[own] : output->spans[flat->first[axis] + i];
    }
    return result;
}

/* ---- The operator ---- */

static const flat_node *flat_of(const fv_node *node) { return node->type->family; }

static fv_status infer(fv_node *node) {
    const flat_node *flat = flat_of(node);
    return fv_set_output(node, 0, fv_output_dtype(flat->node, 0), &flat->shape);
}

/* A position on a flat axis does not matter, so its first element stands for any box. */
static fv_region for_hooks(const flat_node *flat, const fv_region *output, fv_region inputs[]) {
    fv_region box = {fv_output_shape(flat->node, 0)->rank};
    for (int axis = 0; axis < box.rank; axis++)
        box.spans[axis] = factor_count(flat, axis) > 1 ? (fv_span){0, 1} : output->spans[flat->first[axis]];
    fv_whole_inputs(flat->node, inputs);
    return box;
}

static void take_inputs_apart(const flat_node *flat, const fv_region *output, fv_region inputs[]) {
    for (size_t i = 0; i < flat->node->inputs.count; i++)
        inputs[i] = taken_apart(flat, &flat->inputs[i], &inputs[i], output);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const flat_node *flat = flat_of(node);
    const fv_region box = for_hooks(flat, output, inputs);
    flat->node->type->field(flat->node, &box, inputs);
    take_inputs_apart(flat, output, inputs);
}

static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    const flat_node *flat = flat_of(node);
    fv_region box = for_hooks(flat, output, inputs);
    int64_t own_phase[FV_MAX_RANK] = {0};
    flat->node->type->cover(flat->node, &box, inputs, own_phase);
    for (int axis = 0; axis < box.rank; axis++) {
        if (factor_count(flat, axis) > 1) continue;
        output->spans[flat->first[axis]] = box.spans[axis];
        phase[flat->first[axis]] = own_phase[axis];
    }
    take_inputs_apart(flat, output, inputs);
}

static fv_tensor *as_box(fv_graph *graph, fv_tensor *x, const fv_region *box) {
    const fv_shape shape = fv_region_shape(box);
    return x && x->shape.rank != shape.rank ? fv_reshape(graph, x, &shape) : x;
}

static fv_status crop_flat(const fv_crop *given, fv_region boxes[], fv_tensor *inputs[], fv_tensor *outputs[]) {
    const flat_node *flat = flat_of(given->node);
    const fv_partners own = own_partners(flat);
    const fv_region output = flattened(flat, &own, given->output);
    for (size_t i = 0; i < flat->node->inputs.count; i++) {
        boxes[i] = flattened(flat, &flat->inputs[i], &given->boxes[i]);
        inputs[i] = fv_region_empty(&boxes[i]) ? given->inputs[i] : as_box(given->graph, given->inputs[i], &boxes[i]);
    }
    const fv_crop_request request = {{flat->node, &output, boxes, given->graph, inputs, outputs}, fv_refuse_position};
    FV_TRY(flat->node->type->crop(&request.crop));
    given->outputs[0] = as_box(given->graph, outputs[0], given->output);
    return fv_graph_status(given->graph);
}

static fv_status crop(const fv_crop *given) {
    const fv_node *node = flat_of(given->node)->node;
    const int inputs = fv_port_count(node);
    fv_region *boxes = NULL;
    fv_tensor **ports = NULL;
    fv_status status = fv_new(boxes, inputs);
    if (!status) status = fv_new(ports, inputs + fv_node_output_count(node));
    if (!status) status = crop_flat(given, boxes, ports, ports + inputs);
    free(boxes);
    free(ports);
    return status;
}

static double arithmetic(const fv_node *node) { return fv_node_arithmetic(flat_of(node)->node); }

/* It keeps the traits by which nodes are grouped. */
static void describe(flat_node *flat) {
    static const fv_port outputs[] = {{"output"}, {0}};
    const fv_operator_type *own = flat->node->type;
    flat->type = (fv_operator_type){sizeof flat->type,
                                    own->name,
                                    .inputs = own->inputs,
                                    .outputs = outputs,
                                    .flags = FV_OP_PRIVATE | (own->flags & (FV_OP_ELEMENTWISE | FV_OP_TRANSPOSITION)),
                                    .family = flat,
                                    .infer = infer,
                                    .field = field,
                                    .cover = own->cover ? cover : NULL,
                                    .crop = crop,
                                    .arithmetic = arithmetic};
}

/* ---- Which nodes are wrapped ---- */

static bool fits_in_rank(const flat_node *flat) {
    for (int port = 0; port < fv_node_input_count(flat->node); port++) {
        int64_t rank = 0;
        for (int64_t own = 0; fv_node_input(flat->node, port) && own < fv_input_shape(flat->node, port)->rank; own++)
            rank += factor_count(flat, flat->inputs[port].of[own]);
        if (rank > FV_MAX_RANK) return false;
    }
    return true;
}

/* Says whether any axis comes apart. */
static bool take_apart(flat_node *flat, const fv_image_axes *axes, uint32_t alike) {
    const fv_shape *shape = fv_output_shape(flat->node, 0);
    for (int axis = 0; axis < shape->rank; axis++) {
        const fv_shape factors = alike >> axis & 1 ? fv_factors_of(axes, shape, axis) : *FV_SHAPE(shape->dims[axis]);
        if (flat->shape.rank + factors.rank > FV_MAX_RANK) return false;
        for (int64_t i = 0; i < factors.rank; i++) flat->shape.dims[flat->shape.rank++] = factors.dims[i];
        flat->first[axis + 1] = flat->shape.rank;
    }
    for (size_t port = 0; port < flat->node->inputs.count; port++)
        for (int8_t *axis = flat->inputs[port].of; axis < flat->inputs[port].of + FV_MAX_RANK; axis++)
            if (factor_count(flat, *axis) == 1) *axis = FV_NO_AXIS;
    return flat->shape.rank > shape->rank && fits_in_rank(flat);
}

static fv_status consider(fv_unflattened *result, const fv_node *node, const fv_image_axes *axes) {
    if (fv_node_has(node, FV_OP_SOURCE | FV_OP_VIEW) || !fv_has_flat_axis(fv_node_output(node, 0), axes)) return FV_OK;
    if (fv_node_has(node, FV_OP_REDUCTION) && fv_reads_widely(node, FV_SCALAR))
        return FV_OK; /* it is merged in parts */
    flat_node *flat = calloc(1, sizeof *flat + node->inputs.count * sizeof *flat->inputs);
    if (!flat) return fv_out_of_memory();
    uint32_t alike = 0;
    flat->node = node;
    describe(flat);
    fv_status status = fv_find_partners(node, flat->inputs, &alike);
    const bool wrapped = !status && take_apart(flat, axes, alike);
    if (wrapped) status = vector_push(&result->nodes, flat);
    if (status || !wrapped) free(flat);
    return status;
}

/* ---- The new graph ----
 * The views of the original are left out, and each reader gets the one that it needs. */

static fv_tensor *shaped(const fv_unflattened *result, const fv_tensor *original, const fv_shape *shape,
                         const fv_node *reader) {
    fv_graph *graph = result->graph;
    fv_tensor *x = result->twins[original->id];
    if (fv_shape_equal(&x->shape, shape)) return x;
    if (x->value) return fv_shared_constant(graph, fv_tensor_name(x), x->dtype, shape, x->value);
    VECTOR_EACH (use, &x->uses)
        if (fv_node_has(use->node, FV_OP_VIEW) && fv_shape_equal(fv_output_shape(use->node, 0), shape))
            return fv_node_output(use->node, 0);
    fv_tensor *view = fv_reshape(graph, x, shape);
    if (view) view->node->device = x->node->device ? x->node->device : reader->device;
    return view;
}

static fv_status add_wrapper(fv_graph *graph, const flat_node *flat, fv_node **wrapper) {
    fv_operator *op = NULL;
    FV_TRY(fv_new(op, 1));
    op->type = &flat->type;
    FV_TRY(fv_graph_new_node(graph, op, flat->node->name, wrapper));
    return fv_node_set_backend(*wrapper, flat->node->op->backend);
}

static fv_status add_twin(const fv_unflattened *result, const fv_node *node, const flat_node *flat) {
    fv_graph *graph = result->graph;
    fv_node *twin = NULL;
    FV_TRY(flat ? add_wrapper(graph, flat, &twin) : fv_node_copy_into(graph, node, FV_SHARE_WEIGHTS, &twin));
    twin->device = node->device;
    for (int port = 0; port < fv_node_input_count(node); port++) {
        const fv_tensor *input = fv_node_input(node, port);
        if (!input) continue;
        const fv_region whole = fv_region_whole(&input->shape),
                        output = fv_region_whole(flat ? &flat->shape : FV_SCALAR);
        const fv_region box = flat ? taken_apart(flat, &flat->inputs[port], &whole, &output) : whole;
        const fv_shape shape = fv_region_shape(&box);
        fv_tensor *given = shaped(result, input, &shape, node);
        FV_TRY(fv_graph_status(graph));
        FV_TRY(fv_node_link(twin, port, given));
    }
    VECTOR_EACH (output, &twin->outputs) result->twins[fv_node_output(node, (*output)->port)->id] = *output;
    if (!flat) return fv_tensor_set_name(fv_node_output(twin, 0), fv_node_output(node, 0)->name);
    return fv_node_infer(twin);
}

static fv_status build(fv_unflattened *result, const fv_graph *original) {
    fv_graph *graph = result->graph = fv_graph_create();
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_new(result->twins, original->id_limit));
    graph->unlisted = graph->lowered = true;
    size_t next = 0;
    FV_EACH_NODE (node, original) {
        const bool wrapped = next < result->nodes.count && result->nodes.items[next]->node == node;
        if (fv_node_has(node, FV_OP_VIEW) && !fv_output_used(node, 1))
            result->twins[fv_node_output(node, 0)->id] = result->twins[fv_node_input(node, 0)->id];
        else
            FV_TRY(add_twin(result, node, wrapped ? result->nodes.items[next++] : NULL));
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        graph->inputs.items[i] = result->twins[original->inputs.items[i]->id];
    VECTOR_EACH (output, &original->outputs) {
        fv_tensor *twin = shaped(result, output->tensor, &output->tensor->shape, output->tensor->node);
        FV_TRY(fv_graph_status(graph));
        FV_TRY(fv_graph_add_output(graph, output->name, twin));
    }
    graph->sorted = false; /* a view is made after its first reader */
    return fv_graph_sort(graph);
}

fv_status fv_unflatten(const fv_graph *graph, fv_unflattened *result) {
    fv_image_axes *axes = NULL;
    bool has_views = false;
    *result = (fv_unflattened){0};
    FV_EACH_NODE (node, graph) has_views |= fv_node_has(node, FV_OP_VIEW);
    if (!has_views) return FV_OK;
    fv_status status = fv_find_image_axes(graph, &axes);
    for (const fv_node *node = graph->first; node && !status; node = node->next)
        status = consider(result, node, &axes[fv_node_output(node, 0)->id]);
    free(axes);
    return status || !result->nodes.count ? status : build(result, graph);
}

void fv_unflattened_free(fv_unflattened *unflattened) {
    fv_graph_destroy(unflattened->graph);
    VECTOR_EACH (flat, &unflattened->nodes) free(*flat);
    free(unflattened->nodes.items);
    free(unflattened->twins);
}
