/* It follows PARAMS, the slot MASK and the constant MASK_TYPE. */

FUNCTION float masked_score(CONTEXT, float product, int batch, int head, int query, int key) {
    if (key >= p.keys) return NEGATIVE_INFINITY;
    if (MASK_TYPE == 0) return product * p.scale;
    int index = batch * p.mask_batch_stride + head * p.mask_head_stride +
                min(query, p.queries - 1) * p.mask_query_stride + key * p.mask_key_stride;
    return product * p.scale + LOAD(MASK, MASK_TYPE, index);
}
