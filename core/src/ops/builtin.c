/* Registers the built-in operators, and defines the two that start every graph. */
#include "ops/ops.h"
#include "registrar/registrar.h"

/* A source has the type and shape that it was given. */
static fv_status infer_source(fv_node *node) {
    (void)node;
    return FV_OK;
}

#define SOURCE(trait) .outputs = FV_PORTS({"output"}), .flags = FV_OP_SOURCE | (trait), .infer = infer_source
OPERATORS(source, {.name = "Input", .doc = "An input of the graph", SOURCE(FV_OP_INPUT)},
          {.name = "Producer", .doc = "Weights or another constant", SOURCE(FV_OP_PRODUCER)});

#define FAMILY(name) extern const fv_operator_type fv_ops_##name[];
#include "ops/list.h"
#undef FAMILY

static const fv_operator_type *const families[] = {
    fv_ops_source,
#define FAMILY(name) fv_ops_##name,
#include "ops/list.h"
};

static fv_status load(fv_registrar *registrar) {
    for (size_t i = 0; i < FV_COUNT(families); i++) {
        for (const fv_operator_type *entry = families[i]; entry->name; entry++) {
            fv_operator_type type = *entry;
            type.struct_size = sizeof type;
            FV_TRY(fv_register_operator(registrar, &type));
        }
    }
    return FV_OK;
}

const fv_plugin fv_builtin_operators = {FV_REVISION, load};
