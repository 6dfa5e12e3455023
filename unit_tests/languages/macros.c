/* Each macro that makes a value, with what it must give. This file is both C and C++. */
#include <fovea/fovea.h>
#include <fovea/lower.h>
#include <fovea/plugin.h>
#include <stdio.h>

#define CHECK(condition) FV_REQUIRE(condition, "line %d: %s", __LINE__, #condition)

typedef struct fv_tint_attrs {
    size_t struct_size;
    int64_t mode;
    fv_floats gains;
    const char *label;
} fv_tint_attrs;
#define fv_tint_defaults .mode = 1, .label = "plain",

static const fv_attr attributes[] = {
    FV_ATTR(fv_tint_attrs, mode, FV_CHOICES("warm", "cold"), .doc = "Which way"),
    FV_ATTR(fv_tint_attrs, gains, .doc = "One for each channel"),
    FV_ATTR(fv_tint_attrs, label, .doc = "Its name"),
};

static const fv_operator_type *const tint =
    FV_OPERATOR_TYPE(.name = "Tint", .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}, {"B", FV_PORT_OPTIONAL}),
                     .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(attributes, tint, .mode = 0),
                     .infer = fv_infer_like_input);

FV_PLUGIN(registrar) { return fv_register_operator(registrar, tint); }

static fv_status boxes(void) {
    const size_t unsigned_extent = 5;
    int evaluations = 0;
    const fv_shape *first = FV_SHAPE(2, unsigned_extent, ++evaluations), *second = FV_SHAPE(FV_DYNAMIC);
    CHECK(first->rank == 3 && first->dims[1] == 5 && first->dims[2] == 1 && evaluations == 1);
    CHECK(second->rank == 1 && second->dims[0] == FV_DYNAMIC && FV_SCALAR->rank == 0);
    const fv_region *box = FV_REGION({0, 1}, {4, 9});
    CHECK(box->rank == 2 && box->spans[1].begin == 4 && box->spans[1].end == 9);
    static const float elements[] = {1, 2};
    const fv_array *array = FV_ARRAY(FV_F32, FV_SHAPE(2), elements);
    CHECK(array->dtype == FV_F32 && array->shape.dims[0] == 2 && array->data == elements);
    const fv_ints *axes = FV_AXES(0, 2, 1);
    CHECK(axes->count == 3 && axes->values[1] == 2);
    return FV_OK;
}

/* A literal outlasts its statement, and belongs to its own call. */
static int64_t sum_down_from(int64_t n) {
    const fv_shape *shape = FV_SHAPE(n);
    const int64_t below = n ? sum_down_from(n - 1) : 0;
    return below + shape->dims[0];
}

static fv_status structs(void) {
    const fv_options *options = FV_OPTIONS(.memory = 64 << 20, .backend = "cpu", FV_TILE(8, 16), FV_WINDOW(4));
    CHECK(options->struct_size == sizeof *options && options->memory == 64 << 20 && options->threads == 0);
    CHECK(options->tile.rank == 2 && options->tile.dims[1] == 16 && options->window.dims[0] == 4);
    CHECK(FV_DATA(.shape = FV_SHAPE(7), .dtype = FV_U8)->shape->dims[0] == 7);
    CHECK(FV_KERNEL(.op = "Relu")->revision == FV_REVISION && FV_PACK(.bytes = 3)->bytes == 3);
    CHECK(*FV_BACKEND(.name = "b")->name == 'b' && FV_LOWERING()->struct_size == sizeof(fv_lowering));
    CHECK(FV_VALUE(FLOAT, .real = 0.25)->real == 0.25F);
    CHECK(!strcmp(FV_VALUE(STRINGS, .strings = FV_STRINGS("a", "b"))->strings.values[1], "b"));
    CHECK(FV_ATTRS(gemm, .beta = 2)->alpha == 1 && FV_ATTRS(gemm, .beta = 2)->beta == 2 && FV_ATTRS(gemm)->beta == 1);
    CHECK(sum_down_from(4) == 10);
    return FV_OK;
}

static fv_status building(fv_graph *graph, fv_graph *block) {
    FV_TRY(fv_plugin_add(&fv_plugin_entry));
    const fv_tint_attrs *defaults = (const fv_tint_attrs *)tint->defaults;
    CHECK(defaults->mode == 0 && !strcmp(defaults->label, "plain") && !tint->inputs[2].name);
    CHECK(attributes[1].type == FV_VALUE_FLOATS && attributes[2].type == FV_VALUE_STRING && !attributes[0].choices[2]);

    fv_output(block, "out", fv_relu(block, fv_input(block, "in", FV_F32, NULL)));
    fv_tensor *x = fv_sequential(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(3)), FV_BLOCKS(block, block));
    fv_tensor *y = fv_apply(graph, "Tint", FV_ATTRS(tint, .gains = FV_FLOATS(0.5, 2, 3)), FV_INPUTS(x, NULL));
    FV_TRY(fv_graph_status(graph));
    const fv_tint_attrs *kept = (const fv_tint_attrs *)fv_node_attrs(fv_tensor_node(y));
    CHECK(kept->mode == 1 && kept->gains.count == 3 && kept->gains.values[0] == 0.5F);
    int64_t nodes = 0;
    FV_EACH_NODE (node, graph) nodes++;
    CHECK(nodes == fv_graph_node_count(graph));

    /* The library's tag for a kind is the same as this language's. */
    CHECK(fv_apply(graph, "Elu", FV_ATTRS(elu, .alpha = 2), FV_INPUTS(x)));
    CHECK(!fv_apply(graph, "Elu", FV_ATTRS(leaky_relu, .alpha = 2), FV_INPUTS(x)));
    return FV_OK;
}

int main(void) {
    fv_graph *graph = fv_graph_create(), *block = fv_graph_create();
    const bool failed = boxes() || structs() || building(graph, block);
    puts(failed ? fv_last_error() : "all hold");
    fv_graph_destroy(graph);
    fv_graph_destroy(block);
    return failed;
}
