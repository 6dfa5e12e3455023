/* Joins chains of elementwise nodes into formulas. These also take over the Casts between the real types that stand
 * around them, so what stays in float32 under FV_FP16 costs no pass over memory. */
#include "internal.h"
#include "ops/formula.h"

#include <fovea/activation.h>
#include <fovea/edit.h>

typedef struct chain {
    fv_tensor *operands[FORMULA_OPERANDS];
    int64_t steps[FORMULA_STEPS];
    float alphas[FORMULA_STEPS], betas[FORMULA_STEPS];
    int operand_count, step_count;
} chain;

/* What the node does to one or two real operands, or a kind of -1. A Cast that narrows can only end a chain. */
static fv_activation operation_of(const fv_node *node) {
    static const struct {
        const char *type;
        int operation;
    } plain[] = {{"Add", OPERATION_ADD},         {"Sub", OPERATION_SUBTRACT},      {"Mul", OPERATION_MULTIPLY},
                 {"Div", OPERATION_DIVIDE},      {"PRelu", OPERATION_PRELU},       {"Abs", OPERATION_ABSOLUTE},
                 {"Neg", OPERATION_NEGATE},      {"Sqrt", OPERATION_ROOT},         {"Reciprocal", OPERATION_RECIPROCAL},
                 {"Exp", OPERATION_EXPONENTIAL}, {"Log", OPERATION_LOGARITHM},     {"Sin", OPERATION_SINE},
                 {"Cos", OPERATION_COSINE},      {"Erf", OPERATION_ERROR_FUNCTION}};
    const fv_activation none = {-1};
    if (!fv_node_has(node, FV_OP_ELEMENTWISE) || !fv_output_shape(node, 0)) return none;
    if (!(FV_TYPE(fv_output_dtype(node, 0)) & GPU_REAL_TYPES) || fv_tensor_is_constant(fv_node_output(node, 0)))
        return none;
    if (gpu_is_cast(node, FV_F32, FV_F16)) return (fv_activation){OPERATION_CAST};
    for (size_t i = 0; i < FV_COUNT(plain); i++)
        if (fv_node_is(node, plain[i].type)) return (fv_activation){plain[i].operation};
    const fv_activation activation = fv_node_activation(node);
    return activation.kind == FV_ACTIVATION_NONE ? none : activation;
}

static bool is_binary(const fv_activation *operation, const fv_node *node) {
    return operation->kind >= OPERATION_ADD && fv_node_input(node, 1);
}

/* Its number, or -1 if there is no room. */
static int add_operand(chain *c, fv_tensor *x) {
    if (gpu_is_cast(fv_tensor_node(x), FV_F16, FV_F32)) x = fv_node_input(fv_tensor_node(x), 0);
    for (int i = 0; i < c->operand_count; i++)
        if (c->operands[i] == x) return i;
    if (c->operand_count == FORMULA_OPERANDS) return -1;
    c->operands[c->operand_count] = x;
    return c->operand_count++;
}

/* Appends the node, which reads the chain's value at that port. */
static bool add_step(chain *c, const fv_node *node, int port) {
    const fv_activation operation = operation_of(node);
    if (operation.kind < 0 || c->step_count == FORMULA_STEPS) return false;
    fv_tensor *other = is_binary(&operation, node) ? fv_node_input(node, !port) : fv_node_input(node, port);
    const int operand = other == fv_node_input(node, port) ? OWN_VALUE : add_operand(c, other);
    c->steps[c->step_count] = operation.kind + (int64_t)operand * STEP_OPERAND + (int64_t)port * STEP_REVERSED;
    c->alphas[c->step_count] = operation.alpha;
    c->betas[c->step_count++] = operation.beta;
    return operand >= 0 && gpu_formula_broadcasts(fv_output_shape(node, 0), c->operands);
}

static bool start_chain(chain *c, const fv_node *node) {
    *c = (chain){0};
    if (fv_node_type(node) != fv_operator_type_find(gpu_formula_type.name))
        return fv_node_input(node, 0) && add_operand(c, fv_node_input(node, 0)) == 0 && add_step(c, node, 0);
    const fv_formula_attrs *attrs = fv_node_attrs(node);
    for (; c->operand_count < fv_node_input_count(node); c->operand_count++)
        c->operands[c->operand_count] = fv_node_input(node, c->operand_count);
    for (; c->step_count < attrs->steps.count; c->step_count++) {
        c->steps[c->step_count] = attrs->steps.values[c->step_count];
        c->alphas[c->step_count] = attrs->alphas.values[c->step_count];
        c->betas[c->step_count] = attrs->betas.values[c->step_count];
    }
    return true;
}

/* Takes in the maker of an input that nothing else reads, and that does not broadcast. */
static bool extend_chain(chain *c, const fv_node *node, int port) {
    const fv_tensor *x = fv_node_input(node, port);
    const int readings = 1 + (fv_node_input(node, !port) == x);
    if (fv_tensor_is_output(x) || fv_tensor_consumer_count(x) != readings) return false;
    if (!fv_shape_equal(fv_tensor_shape(x), fv_output_shape(node, 0)) || !start_chain(c, fv_tensor_node(x)))
        return false;
    return c->steps[c->step_count - 1] % STEP_OPERAND != OPERATION_CAST && add_step(c, node, port);
}

static fv_tensor *join_chain(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match);
    const fv_activation operation = operation_of(node);
    chain c;
    if (operation.kind < 0) return NULL;
    if (!extend_chain(&c, node, 0) && !(is_binary(&operation, node) && extend_chain(&c, node, 1))) {
        const bool widens =
            gpu_is_cast(fv_tensor_node(fv_node_input(node, 0)), FV_F16, FV_F32) ||
            (is_binary(&operation, node) && gpu_is_cast(fv_tensor_node(fv_node_input(node, 1)), FV_F16, FV_F32));
        if (!widens || !start_chain(&c, node)) return NULL;
    }
    const fv_formula_attrs *attrs =
        FV_ATTRS(formula, .steps = {c.step_count, c.steps}, .alphas = {c.step_count, c.alphas},
                 .betas = {c.step_count, c.betas}, .dtype = fv_output_dtype(node, 0));
    return fv_apply(graph, gpu_formula_type.name, attrs, c.operand_count, c.operands);
}

fv_status gpu_join_formulas(fv_graph *graph) {
    static const fv_rule rules[] = {{".", join_chain}, {NULL, NULL}};
    return fv_graph_rewrite(graph, rules, NULL, NULL);
}
