/* Strings and containers through the C interface: who owns what they point to, and for how long. */
#include "support/support.h"

#include <stdio.h>

static fv_graph *g, *body;
static fv_plan *plan;

static void set_up(void) {
    g = fv_graph_create();
    body = fv_graph_create();
    plan = NULL;
}

static void tear_down(void) {
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
    fv_graph_destroy(body);
}

TestSuite(values, .init = set_up, .fini = tear_down);

static fv_tensor *text(fv_graph *graph, const char *value) {
    return fv_constant(graph, NULL, FV_ARRAY(FV_STRING, FV_SCALAR, &value));
}

static fv_status bind(const char *name, const fv_array *array) {
    return fv_plan_bind_input(plan, name, FV_DATA(.dtype = array->dtype, .shape = &array->shape, .data = array->data));
}

static fv_array output(const char *name) {
    fv_array array;
    assert_ok(fv_plan_output(plan, name, &array));
    return array;
}

static const char *text_of(fv_array array, int64_t index) { return ((const char **)array.data)[index]; }

Test(values, constants_keep_their_own_text) {
    char buffer[] = "mine";
    fv_output(g, "y", text(g, buffer));
    buffer[0] = 'w';
    fv_graph *copy = NULL;
    assert_ok(fv_graph_clone(g, FV_COPY_WEIGHTS, &copy));
    fv_graph_destroy(g);
    g = copy;
    assert_ok(fv_compile(g, NULL, &plan));
    assert_ok(fv_plan_run(plan));
    cr_assert_str_eq(text_of(output("y"), 0), "mine");
}

Test(values, outputs_can_be_fed_back_for_ever_in_a_budget) {
    fv_tensor *word =
        fv_apply(g, "StringConcat", NULL, FV_INPUTS(fv_input(g, "word", FV_STRING, FV_SCALAR), text(g, "a")));
    fv_tensor *longer =
        fv_apply(g, "SequenceInsert", NULL, FV_INPUTS(fv_input(g, "queue", FV_SEQUENCE, FV_SCALAR), word));
    fv_output(g, "word'", word);
    fv_output(g, "queue'", fv_apply(g, "SequenceErase", NULL, FV_INPUTS(longer, fv_constant_scalar(g, FV_I64, 0))));
    assert_ok(fv_compile(g, FV_OPTIONS(.memory = 64 << 10), &plan));
    const char *nothing = NULL;
    fv_array last = *FV_ARRAY(FV_STRING, FV_SCALAR, &nothing), items[] = {last, last, last};
    fv_array queue = *FV_ARRAY(FV_SEQUENCE, FV_SCALAR, (&(fv_arrays){3, items}));
    for (int run = 0; run < 1000; run++) {
        assert_ok(bind("word", &last));
        assert_ok(bind("queue", &queue));
        assert_ok(fv_plan_run(plan));
        last = output("word'");
        queue = output("queue'");
    }
    for (int i = 0; i < 3; i++)
        cr_assert_eq(strspn(text_of(((const fv_arrays *)queue.data)->values[i], 0), "a"), 998 + (size_t)i);
}

Test(values, a_loop_carries_and_stacks_strings_and_builds_a_sequence) {
    fv_tensor *step = fv_input(body, "i", FV_I64, FV_SCALAR), *outputs[3];
    fv_output(body, "go", fv_input(body, "going", FV_BOOL, FV_SCALAR));
    fv_tensor *digits = fv_cast(body, step, FV_STRING);
    fv_output(body, "joined",
              fv_apply(body, "StringConcat", NULL, FV_INPUTS(fv_input(body, "s", FV_STRING, NULL), digits)));
    fv_output(body, "list",
              fv_apply(body, "SequenceInsert", NULL, FV_INPUTS(fv_input(body, "l", FV_SEQUENCE, FV_SCALAR), digits)));
    fv_output(body, "each", digits);
    fv_tensor *empty = fv_apply(g, "SequenceEmpty", NULL, 0, NULL);
    fv_loop(g, FV_INPUTS(fv_constant_scalar(g, FV_I64, 200), NULL, text(g, ">"), empty), FV_ATTRS(loop, .body = body),
            outputs);
    fv_output(g, "joined", outputs[0]);
    fv_output(
        g, "listed",
        fv_apply(g, "ConcatFromSequence", FV_ATTRS(concat_from_sequence, .axis = 0, .new_axis = 1), 1, &outputs[1]));
    fv_output(g, "stacked", outputs[2]);
    assert_ok(fv_compile(g, NULL, &plan));
    for (int run = 0; run < 2; run++) {
        char all[1024] = ">", *end = all + 1;
        assert_ok(fv_plan_run(plan));
        for (int i = 0; i < 200; i++, end += strlen(end)) {
            snprintf(end, 8, "%d", i);
            cr_assert_str_eq(text_of(output("listed"), i), end);
            cr_assert_str_eq(text_of(output("stacked"), i), end);
        }
        cr_assert_str_eq(text_of(output("joined"), 0), all);
    }
}

Test(values, malformed_containers_are_refused) {
    fv_tensor *list = fv_input(g, "list", FV_SEQUENCE, FV_SCALAR);
    fv_output(g, "y", fv_apply(g, "SequenceLength", NULL, 1, &list));
    assert_refused(fv_tensor_declare_contents(list, (fv_dtype[]){FV_MAP, FV_F32, FV_F32, FV_NO_DTYPE}),
                   "int64 or strings");
    assert_refused(fv_tensor_declare_contents(list, (fv_dtype[]){FV_SEQUENCE, FV_NO_DTYPE}), "lack the type");
    assert_ok(fv_compile(g, NULL, &plan));
    double number = 0;
    fv_arrays items = {2};
    fv_array mixed[] = {*FV_ARRAY(FV_F32, FV_SCALAR, &number), *FV_ARRAY(FV_F64, FV_SCALAR, &number)};
    const fv_array *sequence = FV_ARRAY(FV_SEQUENCE, FV_SCALAR, &items);
    assert_ok(bind("list", sequence));
    assert_refused(fv_plan_run(plan), "input 'list': a sequence of 2 arrays has no data");
    items.values = mixed;
    assert_refused(fv_plan_run(plan), "array 1 of the sequence is float64, not float32");
    items = (fv_arrays){1, sequence};
    assert_refused(fv_plan_run(plan), "nested more than");
}

Test(values, a_kernel_sees_only_the_newer_types_that_it_names) {
    const fv_node *cast = fv_tensor_node(fv_cast(g, fv_input(g, "x", FV_F32, FV_SCALAR), FV_BF16));
    assert_refused(fv_kernel_accepts(FV_KERNEL(.op = "Cast"), cast), "does not take bfloat16");
    assert_refused(fv_kernel_accepts(FV_KERNEL(.op = "Cast", .types = FV_TYPE(FV_F32)), cast),
                   "does not take bfloat16");
    assert_ok(fv_kernel_accepts(FV_KERNEL(.op = "Cast", .types = FV_FLOAT_TYPES), cast));
}
