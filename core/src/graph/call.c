/* Chooses a kernel for a node, and gives that kernel its view of the step. */
#include "graph/call.h"

#include <stdio.h>

enum { MASK_BITS = 64 };

static fv_status check_types(const fv_kernel *kernel, const fv_node *node) {
    const int inputs = fv_node_input_count(node), first = fv_node_input(node, 0) ? 0 : inputs;
    const uint64_t types = kernel->types ? kernel->types : FV_COMMON_TYPES | FV_TYPE(FV_NO_DTYPE);
    for (int i = 0; i < inputs + fv_node_output_count(node); i++) {
        const fv_dtype dtype = i < inputs ? fv_input_dtype(node, i) : fv_output_dtype(node, i - inputs);
        const uint64_t unasked = i == first ? 0 : FV_COMMON_TYPES | FV_TYPE(FV_NO_DTYPE);
        if (!((types | unasked) & FV_TYPE(dtype)))
            return fv_fail(FV_ERROR_UNSUPPORTED, "it does not take %s", fv_dtype_name(dtype));
    }
    return FV_OK;
}

fv_status fv_kernel_accepts(const fv_kernel *kernel, const fv_node *node) {
    const fv_operator_type *type = fv_node_type(node);
    FV_REQUIRE(fv_node_is(node, kernel->op), "it is for %s, not %s", kernel->op, type->name);
    FV_REQUIRE(node->inferred, "the node's shapes are not inferred");
    FV_TRY(check_types(kernel, node));
    for (int i = 0; i < fv_operator_attr_count(node->op); i++)
        if (type->attrs[i].since > kernel->revision && !fv_operator_attr_is_default(node->op, i))
            return fv_fail(FV_ERROR_UNSUPPORTED, "it is older than attribute '%s'", type->attrs[i].name);
    return kernel->supports ? FV_CALL_OUT("its test of the node", kernel->supports(node)) : FV_OK;
}

fv_status fv_select_kernel(const char *backend, const fv_node *node, const fv_kernel **kernel) {
    char reasons[1024];
    *reasons = '\0';
    for (int i = 0; (*kernel = fv_kernel_at(backend, fv_node_type(node)->name, i)); i++) {
        const fv_status status = fv_kernel_accepts(*kernel, node);
        if (status == FV_OK || status == FV_ERROR_MEMORY) return status;
        const size_t length = strlen(reasons);
        snprintf(reasons + length, sizeof reasons - length, " (%s: %s)", (*kernel)->name, fv_last_error());
    }
    return fv_fail(FV_ERROR_UNSUPPORTED, "backend '%s' has no kernel for it%s", backend, reasons);
}

bool fv_node_writes(const fv_node *node, int output) {
    const bool optional = fv_operator_type_output(node->type, output)->flags & FV_PORT_OPTIONAL;
    return fv_output_shape(node, output) && (!optional || fv_output_used(node, output));
}

bool fv_node_writes_nothing(const fv_node *node) {
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (fv_node_writes(node, i) && fv_shape_count(fv_output_shape(node, i))) return false;
    return !fv_node_has(node, FV_OP_DYNAMIC);
}

bool fv_call_needs(const fv_call *call, int input) {
    const bool packed = input < MASK_BITS && call->packed >> input & 1;
    return fv_node_input(call->node, input) && !packed && !fv_input_has(call->node, input, FV_PORT_SHAPE_ONLY);
}

fv_status fv_call_open(fv_call *call) {
    const fv_node *node = call->node;
    FV_TRY(fv_new(call->inputs, node->inputs.count + node->outputs.count));
    call->outputs = call->inputs + node->inputs.count;
    if (fv_node_has(node, FV_OP_DYNAMIC)) FV_TRY(fv_new(call->late, node->outputs.count));
    if (call->kernel->prepare) FV_TRY(FV_CALL_OUT("the kernel", call->kernel->prepare(call)));
    if (!call->kernel->run)
        return fv_fail(FV_ERROR_UNSUPPORTED, "backend '%s' took it but has no way to run it", call->kernel->backend);
    return FV_OK;
}

fv_status fv_call_run(const fv_call *call) { return FV_CALL_OUT("the kernel", call->kernel->run(call)); }

void fv_call_close(fv_call *call) {
    if (call->state && call->kernel->release) call->kernel->release(call->context, call->state);
    for (size_t i = 0; call->late && i < call->node->outputs.count; i++) free(call->late[i].block.data);
    free(call->late);
    free(call->state);
    free(call->inputs);
}

const fv_node *fv_call_node(const fv_call *call) { return call->node; }
const fv_kernel *fv_call_kernel(const fv_call *call) { return call->kernel; }
void *fv_call_context(const fv_call *call) { return call->context; }
void *fv_call_state(const fv_call *call) { return call->state; }
uint64_t fv_call_scratch_limit(const fv_call *call) { return call->scratch_limit; }
void *fv_call_recording(const fv_call *call) { return call->recording; }
const fv_options *fv_call_options(const fv_call *call) { return call->options; }

bool fv_call_is_sizing(const fv_call *call) {
    if (call->sizing) ((fv_call *)call)->asked = true;
    return call->sizing;
}

fv_memory fv_call_input_memory(const fv_call *call, int index) {
    return (size_t)index < call->node->inputs.count ? call->inputs[index] : (fv_memory){0};
}

fv_memory fv_call_output_memory(const fv_call *call, int index) {
    return (size_t)index < call->node->outputs.count ? call->outputs[index] : (fv_memory){0};
}

fv_memory fv_call_scratch_memory(const fv_call *call) { return call->scratch; }
const void *fv_call_input(const fv_call *call, int index) { return fv_call_input_memory(call, index).buffer; }
void *fv_call_output(const fv_call *call, int index) { return fv_call_output_memory(call, index).buffer; }

/* Never NULL, since kernels add offsets to it even where it is empty. */
void *fv_call_scratch(const fv_call *call) {
    static _Alignas(FV_ALIGNMENT) char nothing[1];
    return call->scratch.size ? call->scratch.buffer : nothing;
}

int64_t fv_call_output_elements(const fv_call *call, int index) {
    const fv_shape *shape = fv_output_shape(call->node, index);
    return shape ? fv_shape_count(shape) : 0;
}

fv_status fv_call_allocate_output(const fv_call *call, int index, fv_dtype dtype, const fv_shape *shape, void **data) {
    size_t bytes = 0;
    FV_REQUIRE(call->late && fv_node_output(call->node, index), "output %d is not a dynamic one", index);
    const fv_dtype inferred = fv_output_dtype(call->node, index);
    FV_REQUIRE(!inferred || inferred == dtype, "output %d is %s, but was declared as %s", index, fv_dtype_name(dtype),
               fv_dtype_name(inferred));
    FV_TRY(fv_shape_bytes(shape, dtype, &bytes));
    FV_TRY(fv_block_reserve(&call->late[index].block, bytes));
    call->late[index].dtype = dtype;
    call->late[index].shape = *shape;
    *data = call->late[index].block.data;
    return FV_OK;
}

static fv_status check_pool(const fv_call *call) {
    if (call->pool && call->pool->limit) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED,
                   "strings and containers are made in a run, not in a live stream or a lone tile");
}

fv_status fv_call_hold(const fv_call *call, size_t bytes, void **data) {
    FV_TRY(check_pool(call));
    return fv_pool_take(call->pool, bytes, data);
}

fv_status fv_call_hold_array(const fv_call *call, fv_array *array) {
    FV_TRY(check_pool(call));
    return fv_pool_copy(call->pool, array);
}

void *fv_call_create_state(fv_call *call, size_t bytes) {
    free(call->state);
    if (fv_allocate(bytes, &call->state)) return NULL;
    return memset(call->state, 0, bytes);
}

void fv_call_reserve_scratch(fv_call *call, size_t bytes) {
    if (bytes > call->scratch.size) call->scratch.size = bytes;
}

void fv_call_allow_in_place(fv_call *call, int input) {
    if (input >= 0 && input < MASK_BITS) call->in_place |= (uint64_t)1 << input;
}

void fv_call_set_label(fv_call *call, const char *label) { call->label = label; }

static uint64_t key_of(const fv_call *call, const fv_pack *pack) {
    uint64_t key = fv_hash_word(fv_hash_string(fv_hash_string(0, call->kernel->backend), pack->key), pack->bytes);
    for (uint64_t rest = pack->inputs; rest; rest &= rest - 1)
        key = fv_hash_tensor(key, fv_node_input(call->node, __builtin_ctzll(rest)));
    return key;
}

fv_status fv_call_pack(fv_call *call, const fv_pack *pack, fv_memory *memory) {
    fv_pack given = {0};
    FV_TRY(fv_copy_sized(&given, sizeof given, pack, "a pack"));
    FV_REQUIRE(given.key && given.fill, "a pack needs a key and a function that fills it");
    for (uint64_t rest = given.inputs; rest; rest &= rest - 1) {
        const fv_tensor *input = fv_node_input(call->node, __builtin_ctzll(rest));
        FV_REQUIRE(!input || input->value, "'%s' cannot be packed: it is not a constant", fv_tensor_name(input));
    }
    call->packed |= given.inputs;
    return call->keep(call, key_of(call, &given), &given, memory);
}

fv_packing fv_call_packing(const fv_call *call) { return call->packing; }
bool fv_call_streams_weights(const fv_call *call) { return call->streams; }

uint64_t fv_call_pack_age(const fv_call *call, const fv_pack *pack) {
    return call->age ? call->age(call, key_of(call, pack)) : 0;
}

fv_status fv_call_record(fv_call *call, void *recording) {
    call->recording = recording;
    return fv_node_blame(call->node, fv_call_run(call));
}
