/* Computes constant tensors with the reference kernels, and remembers them by how they were made. */
#include "graph/call.h"
#include "graph/constants.h"
#include "graph/effort.h"
#include "registrar/registrar.h"
#include "tensor/indirect.h"

typedef struct fv_folded {
    uint64_t origin;
    fv_blob *value;
    bool recent; /* it was made or recalled since the last sweep */
    UT_hash_handle hh;
} fv_folded;

static void release(fv_folded *entry) {
    fv_blob_release(entry->value);
    free(entry);
}

void fv_folding_free(fv_folding *folding) { HASH_FREE_ALL(folding->folded, release); }

void fv_sweep_folded(fv_folding *folding, bool sparing) {
    for (fv_folded *entry = folding->folded, *next = NULL; entry; entry = next) {
        next = entry->hh.next;
        const bool spared = sparing && entry->recent;
        entry->recent = false;
        if (spared || entry->value->references > 1) continue;
        HASH_DEL(folding->folded, entry); /* NOLINT(clang-analyzer-unix.Malloc): it loses track of the list's head */
        release(entry);
    }
}

uint64_t fv_folded_bytes(const fv_folding *folding) {
    uint64_t bytes = 0;
    for (const fv_folded *entry = folding->folded; entry; entry = entry->hh.next)
        if (!entry->value->file) bytes += entry->value->bytes;
    return bytes;
}

static fv_blob *recall(const fv_folding *folding, uint64_t origin) {
    fv_folded *entry = NULL;
    if (folding) HASH_FIND(hh, folding->folded, &origin, sizeof origin, entry);
    if (entry) entry->recent = true;
    return entry ? entry->value : NULL;
}

/* Only values worth the trouble. A view shares its input's value, and so is never entered twice. */
static fv_status remember(fv_folding *folding, uint64_t origin, fv_blob *value) {
    if (!folding || value->identity != origin || recall(folding, origin)) return FV_OK;
    fv_folded *entry = NULL;
    FV_TRY(fv_new(entry, 1));
    *entry = (fv_folded){.origin = origin, .value = value, .recent = true};
    HASH_ADD(hh, folding->folded, origin, sizeof origin, entry);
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

/* A call that runs once, and so keeps its packs to itself. */
typedef struct lone_call {
    fv_call call;
    VECTOR(void *) packs; /* and copies of misaligned inputs */
} lone_call;

static fv_status take_memory(lone_call *lone, size_t bytes, fv_memory *memory) {
    FV_TRY(vector_push(&lone->packs, NULL));
    FV_TRY(fv_allocate(bytes, vector_last(&lone->packs)));
    *memory = (fv_memory){*vector_last(&lone->packs), 0, bytes};
    return FV_OK;
}

static fv_status keep_pack(fv_call *call, uint64_t key, const fv_pack *pack, fv_memory *memory) {
    (void)key;
    FV_TRY(take_memory((lone_call *)call, pack->bytes, memory));
    pack->fill(call, pack->user, memory->buffer);
    return FV_OK;
}

/* Our own kernels select bytes wherever they lie, so that some rows of a table do not cost a copy of it all. */
static fv_status give_input(lone_call *lone, int port, const fv_blob *value) {
    const bool selects =
        !port && fv_node_has(lone->call.node, FV_OP_SELECTION) && !fv_kernel_is_foreign(lone->call.kernel);
    fv_memory *memory = &lone->call.inputs[port];
    *memory = (fv_memory){value->data, 0, value->bytes};
    if (!value->misaligned || selects) return FV_OK;
    FV_TRY(take_memory(lone, value->bytes, memory));
    return fv_blob_read(value, memory->buffer);
}

static fv_status call_kernel(fv_call *call, fv_blob *values[]) {
    const fv_node *node = call->node;
    const bool idle = fv_node_writes_nothing(node);
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (fv_node_writes(node, i))
            FV_TRY(fv_effort_spend(FV_FOLDED_BYTES, (double)fv_tensor_bytes(fv_node_output(node, i))));
    if (!idle) {
        FV_TRY(fv_effort_spend(FV_FOLDED_OPERATIONS, fv_node_arithmetic(node)));
        FV_TRY(fv_call_open(call));
        FV_TRY(fv_effort_spend(FV_FOLDED_BYTES, (double)call->scratch.size));
    }
    for (int i = 0; i < fv_node_output_count(node); i++) {
        if (!fv_node_writes(node, i)) continue;
        FV_TRY(fv_blob_allocate(fv_tensor_bytes(fv_node_output(node, i)), &values[i]));
        if (!idle) call->outputs[i] = (fv_memory){values[i]->data, 0, values[i]->bytes};
    }
    for (int i = 0; !idle && i < fv_node_input_count(node); i++) {
        const fv_blob *value = fv_call_needs(call, i) ? fv_node_input(node, i)->value : NULL;
        if (value) FV_TRY(give_input((lone_call *)call, i, value));
    }
    FV_TRY(fv_allocate(call->scratch.size, &call->scratch.buffer));
    if (!idle) FV_TRY(fv_call_run(call));
    VECTOR_EACH (link, &node->inputs)
        if (link->tensor) FV_TRY(fv_blob_put_down(link->tensor->value));
    return FV_OK;
}

/* Large values serve all plans. */
static fv_status keep_value(fv_folding *folding, fv_tensor *tensor, fv_blob **value) {
    const uint64_t origin = origin_of(tensor);
    fv_blob_identify(*value, origin);
    (*value)->computed = true;
    if (folding && (*value)->bytes >= FV_LEAST_MAPPED && !fv_is_indirect(tensor->dtype)) {
        if (folding->stow_folder) FV_TRY(fv_blob_stow(folding->stow_folder, value));
        FV_TRY(fv_blob_publish(value));
    }
    tensor->value = fv_blob_retain(*value);
    return remember(folding, origin, *value);
}

static fv_status compute_by_kernel(fv_folding *folding, fv_node *node, const fv_kernel *kernel) {
    lone_call lone = {{node, kernel, .options = FV_OPTIONS(.backend = kernel->backend), .scratch_limit = UINT64_MAX,
                       .keep = keep_pack}};
    fv_blob **values = NULL;
    FV_TRY(fv_new(values, node->outputs.count));
    fv_status status = fv_node_blame(node, call_kernel(&lone.call, values));
    VECTOR_EACH (output, &node->outputs) {
        fv_blob **value = &values[(*output)->port];
        if (*value && !status && !(*output)->value) status = keep_value(folding, *output, value);
        fv_blob_release(*value);
    }
    free(values);
    free(lone.call.scratch.buffer);
    fv_call_close(&lone.call);
    VECTOR_EACH (pack, &lone.packs) free(*pack);
    free(lone.packs.items);
    return status;
}

static fv_status compute_by_expansion(fv_folding *folding, fv_tensor *tensor) {
    fv_expansion expansion = {0};
    fv_status status = fv_expansion_create(tensor->node, &expansion);
    fv_tensor *result = status ? NULL : expansion.outputs[tensor->port];
    if (!status && !fv_tensor_shape(result)) status = fv_fail(FV_ERROR_UNSUPPORTED, "its shape is not a constant");
    if (!status) status = fv_evaluate(folding, result);
    if (!status) tensor->value = fv_blob_retain(result->value);
    fv_expansion_free(&expansion);
    return fv_node_blame(tensor->node, status);
}

static fv_status compute(fv_folding *folding, fv_tensor *tensor) {
    fv_node *node = tensor->node;
    const fv_kernel *kernel = NULL;
    const bool view = fv_node_has(node, FV_OP_VIEW);
    tensor->value = fv_blob_retain(view ? fv_node_input(node, 0)->value : recall(folding, origin_of(tensor)));
    if (tensor->value) return FV_OK;
    if (folding && fv_tensor_bytes(tensor) >= FV_LEAST_MAPPED) tensor->value = fv_blob_find(origin_of(tensor));
    if (tensor->value) return remember(folding, tensor->value->identity, tensor->value);
    const fv_status status = fv_select_kernel(fv_backend_with(FV_BACKEND_REFERENCE), node, &kernel);
    if (status) return node->type->expand ? compute_by_expansion(folding, tensor) : fv_node_blame(node, status);
    return compute_by_kernel(folding, node, kernel);
}

static fv_tensor *missing_input(const fv_node *node) {
    for (int i = 0; i < fv_node_input_count(node); i++) {
        fv_tensor *input = fv_node_input(node, i);
        if (input && !input->value && !fv_input_has(node, i, FV_PORT_SHAPE_ONLY)) return input;
    }
    return NULL;
}

fv_status fv_evaluate(fv_folding *folding, fv_tensor *tensor) {
    fv_tensor_list stack = {0};
    fv_status status = tensor->value ? FV_OK : vector_push(&stack, tensor);
    while (!status && stack.count) {
        fv_tensor *missing = missing_input((*vector_last(&stack))->node);
        status = missing ? vector_push(&stack, missing) : compute(folding, stack.items[--stack.count]);
    }
    free(stack.items);
    return status;
}
