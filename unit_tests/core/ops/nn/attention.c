/* A query of zeros gives the mean of the values that it may see. */
#include "../math/cases.h"

#define TOKENS(...) F32(DIMS(1, 1, FV_COUNT(((float[]){__VA_ARGS__})), 1), __VA_ARGS__)

Test(attention, masks_hide_keys) {
    const fv_array *k = RANDOM(1, 1, 3, 1), *v = TOKENS(2, 4, 12);
    assert_gives(NODE("Attention", FV_ATTRS(attention, .is_causal = 1), TOKENS(0, 0, 0), k, v), TOKENS(2, 3, 6));
    assert_gives(NODE("Attention", NULL, TOKENS(0), k, v, BOOLS(1, 0, 1)), TOKENS(7));
    assert_gives(NODE("Attention", NULL, TOKENS(0), k, v, FLOATS(0, 0)), TOKENS(3));
    assert_gives(NODE("Attention", NULL, TOKENS(0), k, v, NULL, NULL, NULL, INTS(1)), TOKENS(2));
}

Test(attention, a_causal_query_sees_the_past) {
    assert_gives(NODE("Attention", FV_ATTRS(attention, .is_causal = 1), TOKENS(0, 0), TOKENS(5, 6), TOKENS(4, 12), NULL,
                      TOKENS(7), TOKENS(2)),
                 TOKENS(3, 6), TOKENS(7, 5, 6), TOKENS(2, 4, 12));
}

Test(attention, neighbouring_heads_share_keys) {
    assert_gives(NODE("Attention", FV_ATTRS(attention, .q_num_heads = 4, .kv_num_heads = 2), RANDOM(1, 1, 4),
                      RANDOM(1, 1, 2), F32(DIMS(1, 1, 2), 3, 5)),
                 F32(DIMS(1, 1, 4), 3, 3, 5, 5));
}

Test(attention, a_quarter_turn_of_part_of_a_head) {
#define TURN(neighbours)                                                                                               \
    NODE("RotaryEmbedding",                                                                                            \
         FV_ATTRS(rotary_embedding, .interleaved = neighbours, .num_heads = 1, .rotary_embedding_dim = 4),             \
         F32(DIMS(1, 1, 5), 1, 2, 3, 4, 5), F32(DIMS(2, 2), 1, 1, 0, 0), F32(DIMS(2, 2), 0, 0, 1, 1), INTS(1))
    assert_gives(TURN(0), F32(DIMS(1, 1, 5), -3, -4, 1, 2, 5));
    assert_gives(TURN(1), F32(DIMS(1, 1, 5), -2, 1, -4, 3, 5));
}

Test(attention, invalid_nodes_are_refused) {
    const fv_array *heads = RANDOM(1, 2, 3, 4), *packed = RANDOM(1, 3, 8);
    assert_invalid(NODE("Attention", NULL, packed, packed, packed), "needs a number of heads");
    assert_invalid(NODE("Attention", NULL, RANDOM(1, 3, 3, 4), heads, heads),
                   "Q has 3 heads, which is not a multiple of the 2");
    assert_invalid(NODE("Attention", NULL, heads, heads, heads, RANDOM(3, 4)), "attn_mask has shape 3x4");
    assert_invalid(NODE("Attention", NULL, heads, heads, heads, NULL, heads), "must be given together");
    assert_invalid(NODE("RotaryEmbedding", NULL, heads, RANDOM(1, 3, 4), RANDOM(1, 3, 4)), "must have shape 1x3x2");
}
