/* The life of strings and containers. Kernels put what those point to in the engine's pool, and free nothing. Between
 * runs only the inputs can still need any of it, as when a Loop feeds its body's results back. So once the pool has
 * doubled they are copied to a fresh one, which costs a constant for each byte that was ever taken. */
#include "runtime/internal.h"

static fv_status check_input(const fv_tensor *tensor, const fv_binding *input) {
    const fv_dtype *contents = tensor->contents;
    if (tensor->declared_dtype == FV_OPTIONAL && input->dtype != FV_OPTIONAL && *contents) {
        FV_REQUIRE(input->dtype == *contents, "it takes %s or nothing, not %s", fv_dtype_name(*contents),
                   fv_dtype_name(input->dtype));
        contents++;
    }
    if (!fv_is_container(input->dtype)) return FV_OK;
    FV_REQUIRE(input->data, "a %s cannot come from a stream or a device", fv_dtype_name(input->dtype));
    return fv_check_container(FV_ARRAY(input->dtype, &input->shape, input->data), contents);
}

static fv_status renew_pool(fv_plan *plan) {
    fv_pool *fresh = &plan->spare_pool, *old = &plan->engine.pool;
    FV_TRY(fv_engine_wait(&plan->engine));
    fv_pool_clear(fresh);
    for (fv_binding *input = plan->root.inputs; input < plan->root.inputs + plan->root.graph->inputs.count; input++) {
        fv_array array = {input->dtype, input->shape, input->data};
        if (array.data && fv_is_indirect(array.dtype)) FV_TRY(fv_pool_copy(fresh, &array));
        input->data = array.data;
    }
    plan->pool_lived = fresh->bytes;
    fv_pool_clear(old);
    if (!plan->pool_lived) return FV_OK;
    const fv_pool emptied = *old;
    *old = *fresh;
    *fresh = emptied;
    return FV_OK;
}

fv_status fv_take_indirect_inputs(fv_plan *plan) {
    for (size_t i = 0; i < plan->root.graph->inputs.count; i++) {
        const fv_tensor *input = plan->root.graph->inputs.items[i];
        if (check_input(input, &plan->root.inputs[i]))
            return fv_fail(FV_ERROR_INVALID, "input '%s': %s", fv_tensor_name(input), fv_last_error());
    }
    plan->spare_pool.limit = plan->engine.pool.limit = plan->engine.host_limit;
    return plan->engine.pool.bytes > 2 * plan->pool_lived ? renew_pool(plan) : FV_OK;
}

/* They may point into a constant that goes with its variant. */
fv_status fv_keep_indirect_outputs(fv_plan *plan) {
    for (const fv_outlet *output = plan->outputs; output < plan->outputs + plan->root.graph->outputs.count; output++) {
        if (output->result.dtype != FV_STRING || !output->result.data) continue;
        FV_TRY(fv_engine_wait(&plan->engine));
        FV_TRY(fv_pool_copy_contents(&plan->engine.pool, &output->result));
    }
    plan->staged += plan->engine.pool.bytes;
    return FV_OK;
}
