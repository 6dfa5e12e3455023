#include "sequel.h"

#include "ops/shape/common.h"

typedef struct fv_sequel_attrs {
    size_t struct_size;
    int64_t number;
} fv_sequel_attrs;
#define fv_sequel_defaults

static const fv_attr attributes[] = {FV_ATTR(fv_sequel_attrs, number, .doc = "Among those of its plan")};

static fv_status infer(fv_node *node) {
    (void)node;
    return FV_OK;
}

OPERATORS(sequel, {.name = "part.Sequel",
                   .doc = "Nodes that wait for a shape which depends on values",
                   FV_ATTR_TABLE(attributes, sequel),
                   .inputs = FV_PORTS({"inputs", FV_PORT_VARIADIC, FV_VALUE_TYPES}),
                   .outputs = FV_PORTS({"outputs", FV_PORT_VARIADIC}),
                   .flags = FV_OP_PRIVATE,
                   .infer = infer});

fv_tensor *fv_sequel(fv_graph *graph, int64_t number, int count, fv_tensor *const inputs[], int output_count,
                     fv_tensor *outputs[]) {
    return fv_apply_many(graph, fv_ops_sequel->name, FV_ATTRS(sequel, .number = number), count, inputs, output_count,
                         outputs);
}

int64_t fv_sequel_number(const fv_node *node) {
    return fv_node_type(node)->attrs == attributes ? ((const fv_sequel_attrs *)fv_node_attrs(node))->number : -1;
}
