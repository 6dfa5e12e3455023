/* Computes constant tensors with the reference kernels, and remembers them by how they were made. */
#include "graph/effort.h"
#include "plan/engine.h"

typedef struct fv_folded {
    uint64_t origin;
    fv_blob *value;
    UT_hash_handle hh;
} fv_folded;

void fv_sweep_folded(fv_engine *engine) {
    for (fv_folded *entry = engine->folded, *next = NULL; entry; entry = next) {
        next = entry->hh.next;
        if (entry->value->references > 1) continue;
        HASH_DEL(engine->folded, entry); /* NOLINT(clang-analyzer-unix.Malloc): it loses track of the list's head */
        fv_blob_release(entry->value);
        free(entry);
    }
}

static fv_blob *recall(const fv_engine *engine, uint64_t origin) {
    fv_folded *entry = NULL;
    if (engine) HASH_FIND(hh, engine->folded, &origin, sizeof origin, entry);
    return entry ? entry->value : NULL;
}

/* Only values worth the trouble. A view shares its input's value, and so is never entered twice. */
static fv_status remember(fv_engine *engine, uint64_t origin, fv_blob *value) {
    if (!engine || value->identity != origin || recall(engine, origin)) return FV_OK;
    fv_folded *entry = NULL;
    FV_TRY(fv_new(entry, 1));
    *entry = (fv_folded){.origin = origin, .value = value};
    HASH_ADD(hh, engine->folded, origin, sizeof origin, entry);
    if (entry->hh.tbl) {
        fv_blob_retain(value);
        return FV_OK;
    }
    free(entry);
    return fv_out_of_memory();
}

static uint64_t origin_of(const fv_tensor *tensor) {
    uint64_t hash = fv_hash_word(fv_operator_hash(tensor->node->op), (uint64_t)tensor->port);
    VECTOR_EACH (link, &tensor->node->inputs) hash = fv_hash_tensor(hash, link->tensor);
    return fv_hash_type(hash, tensor->dtype, &tensor->shape);
}

static fv_status call_kernel(fv_call *call, fv_blob *values[]) {
    const fv_node *node = call->node;
    const bool idle = fv_node_writes_nothing(node);
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (fv_node_writes(node, i))
            FV_TRY(fv_effort_spend(FV_FOLDED_BYTES, (double)fv_tensor_bytes(fv_node_output(node, i))));
    if (!idle) {
        FV_TRY(fv_effort_spend(FV_FOLDED_OPERATIONS, fv_node_arithmetic(node)));
        FV_TRY(fv_call_prepare(call));
        FV_TRY(fv_effort_spend(FV_FOLDED_BYTES, (double)call->scratch.size));
    }
    for (int i = 0; i < fv_node_output_count(node); i++) {
        if (!fv_node_writes(node, i)) continue;
        FV_TRY(fv_blob_allocate(fv_tensor_bytes(fv_node_output(node, i)), &values[i]));
        if (!idle) call->outputs[i] = (fv_memory){values[i]->data, 0, values[i]->bytes};
    }
    FV_TRY(fv_allocate(call->scratch.size, &call->scratch.buffer));
    return idle ? FV_OK : call->kernel->run(call);
}

static fv_status compute_by_kernel(fv_engine *engine, fv_node *node, const fv_kernel *kernel) {
    fv_engine alone = {.host.home = &alone.host};
    fv_call call = {
        .node = node, .kernel = kernel, .engine = &alone, .device = &alone.host, .scratch_limit = UINT64_MAX};
    fv_blob **values = NULL;
    FV_TRY(fv_new(values, node->outputs.count));
    fv_status status = fv_node_blame(node, call_kernel(&call, values));
    VECTOR_EACH (output, &node->outputs) {
        fv_blob *value = values[(*output)->port];
        if (value && !status && !(*output)->value) {
            const uint64_t origin = origin_of(*output);
            fv_blob_identify(value, origin);
            value->computed = true;
            (*output)->value = fv_blob_retain(value);
            status = remember(engine, origin, value);
        }
        fv_blob_release(value);
    }
    free(values);
    free(call.scratch.buffer);
    fv_call_release(&call);
    fv_sweep_weights(&alone.host);
    return status;
}

static fv_status compute_by_expansion(fv_engine *engine, fv_tensor *tensor) {
    fv_expansion expansion = {0};
    fv_status status = fv_expansion_create(tensor->node, &expansion);
    fv_tensor *result = status ? NULL : expansion.outputs[tensor->port];
    if (!status && !fv_tensor_shape(result)) status = fv_fail(FV_ERROR_UNSUPPORTED, "its shape is not a constant");
    if (!status) status = fv_evaluate(engine, result);
    if (!status) tensor->value = fv_blob_retain(result->value);
    fv_expansion_free(&expansion);
    return fv_node_blame(tensor->node, status);
}

static fv_status compute(fv_engine *engine, fv_tensor *tensor) {
    fv_node *node = tensor->node;
    const fv_kernel *kernel = NULL;
    const bool view = fv_node_has(node, FV_OP_VIEW);
    tensor->value = fv_blob_retain(view ? fv_node_input(node, 0)->value : recall(engine, origin_of(tensor)));
    if (tensor->value) return FV_OK;
    const fv_status status = fv_select_kernel("reference", node, &kernel);
    if (status) return node->type->expand ? compute_by_expansion(engine, tensor) : fv_node_blame(node, status);
    return compute_by_kernel(engine, node, kernel);
}

static fv_tensor *missing_input(const fv_node *node) {
    for (int i = 0; i < fv_node_input_count(node); i++) {
        fv_tensor *input = fv_node_input(node, i);
        if (input && !input->value && !fv_input_has(node, i, FV_PORT_SHAPE_ONLY)) return input;
    }
    return NULL;
}

fv_status fv_evaluate(fv_engine *engine, fv_tensor *tensor) {
    fv_tensor_list stack = {0};
    fv_status status = tensor->value ? FV_OK : vector_push(&stack, tensor);
    while (!status && stack.count) {
        fv_tensor *missing = missing_input((*vector_last(&stack))->node);
        status = missing ? vector_push(&stack, missing) : compute(engine, stack.items[--stack.count]);
    }
    free(stack.items);
    return status;
}
