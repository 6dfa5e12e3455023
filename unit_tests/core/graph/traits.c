/* What descriptors state: traits, and which struct of attributes is theirs. */
#include "support/support.h"

#include <fovea/operator_type.h>

static fv_status try_creating(const char *type, const void *attrs) {
    fv_operator *op = NULL;
    const fv_status status = fv_operator_create(type, attrs, &op);
    fv_operator_destroy(op);
    return status;
}

static const fv_softmax_attrs *const at_file_scope = FV_ATTRS(softmax);

Test(traits, another_operators_attributes_are_refused) {
    _Static_assert(sizeof(fv_softmax_attrs) == sizeof(fv_flatten_attrs), "the size must not tell them apart");
    assert_ok(try_creating("LogSoftmax", at_file_scope));
    assert_refused(try_creating("Flatten", at_file_scope), "another operator's");
    assert_refused(try_creating("LeakyRelu", FV_ATTRS(elu)), "another operator's");
    assert_refused(try_creating("Conv", FV_ATTRS(flatten)), "another operator's");
    assert_refused(try_creating("Flatten", FV_ATTRS(conv)), "another operator's");
}

Test(traits, attributes_without_a_tag_need_the_right_size) {
    assert_ok(try_creating("Flatten", FV_SIZED(fv_flatten_attrs, .axis = 1)));
    assert_refused(try_creating("Gemm", FV_SIZED(fv_flatten_attrs, .axis = 1)), "another operator's");
    assert_refused(try_creating("Flatten", FV_SIZED(fv_gemm_attrs, .alpha = 1)), "another operator's");
    assert_refused(try_creating("Flatten", &(fv_flatten_attrs){0}), "struct_size");
}

Test(traits, types_share_a_tag_only_with_their_defaults) {
    const fv_operator_type *a = NULL, *b = NULL;
    for (int i = 0; (a = fv_operator_type_at(i)); i++)
        for (int j = 0; j < i && a->attr_tag && (b = fv_operator_type_at(j)); j++) {
            if (a->attr_tag != b->attr_tag || (a->flags | b->flags) & FV_OP_PRIVATE) continue;
            const size_t size = *(const size_t *)a->defaults;
            cr_expect(size == *(const size_t *)b->defaults && !memcmp(a->defaults, b->defaults, size), "%s and %s",
                      a->name, b->name);
        }
    cr_assert(FV_TAG("depth_to_space") != FV_TAG("space_to_depth"));
}

Test(traits, narrower_ones_imply_wider_ones) {
    static const uint64_t implications[][2] = {
        {FV_OP_INPUT | FV_OP_PRODUCER, FV_OP_SOURCE},
        {FV_OP_ACTIVATION | FV_OP_CAST, FV_OP_ELEMENTWISE},
        {FV_OP_CONVOLUTION | FV_OP_POOL | FV_OP_SPREADS, FV_OP_WINDOW},
        {FV_OP_GROUPED, FV_OP_NORMALIZATION},
        {FV_OP_SLICE, FV_OP_SELECTION},
    };
    const fv_operator_type *type = NULL;
    for (int i = 0; (type = fv_operator_type_at(i)); i++)
        for (size_t j = 0; j < FV_COUNT(implications) && !(type->flags & FV_OP_PRIVATE); j++)
            cr_expect(!(type->flags & implications[j][0]) || type->flags & implications[j][1], "%s", type->name);
    cr_assert(!fv_node_has(NULL, FV_OP_SOURCE));
}

Test(traits, a_forward_recurrence_says_how_it_continues) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(5, 2, 3));
    fv_node *lstm = fv_tensor_node(fv_lstm(g, x, FV_ATTRS(recurrent, .hidden_size = 4, .layout = 1)));
    fv_node *gru = fv_tensor_node(fv_gru(g, x, FV_ATTRS(recurrent, .hidden_size = 4)));
    fv_continuation how;
    cr_assert(fv_node_type(lstm)->continuation(lstm, &how) && how.input_axis == 1 && how.output_axis == 1);
    cr_assert(how.state_count == 2 && how.states[1].output == fv_node_find_output(lstm, "Y_c") &&
              how.states[1].input == fv_node_find_input(lstm, "initial_c"));
    cr_assert(fv_node_type(gru)->continuation(gru, &how) && how.input_axis == 0 && how.output_axis == 0);
    cr_assert(how.state_count == 1 && how.states[0].output == 1 &&
              how.states[0].input == fv_node_find_input(gru, "initial_h"));

    assert_ok(fv_node_set(lstm, "direction", FV_VALUE(STRING, .string = "reverse")));
    assert_ok(fv_node_set_input(gru, fv_node_find_input(gru, "sequence_lens"), fv_input(g, "n", FV_I32, FV_SHAPE(2))));
    cr_assert(!fv_node_type(lstm)->continuation(lstm, &how) && !fv_node_type(gru)->continuation(gru, &how));
    fv_graph_destroy(g);
}
