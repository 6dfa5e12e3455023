/* What the kernels of attention share. It follows PARAMS, the slots MASK, STATE and Y, and the constants. */

FUNCTION float masked_score(CONTEXT, float product, int batch, int head, int query, int key) {
    if (key >= p.end_key) return NEGATIVE_INFINITY;
    if (MASK_TYPE == 0) return product * p.scale;
    int index = batch * p.mask_batch_stride + head * p.mask_head_stride +
                min(query, p.queries - 1) * p.mask_query_stride + key * p.mask_key_stride;
    return product * p.scale + LOAD(MASK, MASK_TYPE, index);
}

FUNCTION int state_index(CONTEXT, int batch, int head, int query) {
    return ((batch * p.queries + min(query, p.queries - 1)) * p.heads + head) * (p.depth + 2);
}

FUNCTION float first_peak(CONTEXT, int state) {
    return STEP == LATER_STEP ? F32(STATE)[state + p.depth + 1] : -3.4028235e38f;
}

/* One lane of each query has it. */
FUNCTION float first_total(CONTEXT, int state, int lane) {
    return STEP == LATER_STEP && lane == 0 ? F32(STATE)[state + p.depth] : 0.0f;
}

FUNCTION vec4 first_sums(CONTEXT, int state, int offset) {
    return STEP == LATER_STEP ? LOAD_SOME(STATE, TYPE_F32, state + offset, p.depth - offset) : SPLAT4(0.0f);
}

FUNCTION void store_state(CONTEXT, int state, int offset, vec4 sums, float total, float peak) {
    STORE_QUAD(Y, TYPE_F32, 0, state + offset, p.depth - offset, sums);
    if (offset == 0) F32(Y)[state + p.depth] = total;
    if (offset == 0) F32(Y)[state + p.depth + 1] = peak;
}
