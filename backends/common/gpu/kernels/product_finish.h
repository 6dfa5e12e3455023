/* The epilogue, on four adjacent columns at a time. Its steps are apart so that kernels can start loads early. */

STRUCT(column_quad) {
    int column;
    int filter_index; /* in its batch */
    int count;        /* of filters from this one on; none past the last column */
    vec4 bias;
    vec4 slope;
};

FUNCTION column_quad open_columns(CONTEXT, int batch, int column) {
    column_quad quad;
    quad.column = column;
    quad.filter_index = FORM == FORM_SCATTER ? REMAINDER(column, p.filter_pitch) : column;
    quad.count = column < COLUMNS ? p.filters - quad.filter_index : 0;
    quad.bias = SPLAT4(0.0f);
    quad.slope = SPLAT4(p.alpha);
    if (SPLIT != 0 || FORM == FORM_STACK) return quad;

    int channel = batch * p.filters + quad.filter_index;
    if ((p.flags & PRODUCT_BIAS) != 0) {
        int type = TYPE == TYPE_F16 && (p.flags & PRODUCT_HALF_BIAS) != 0 ? TYPE_F16 : TYPE_F32;
        quad.bias = LOAD_QUAD(BIAS, type, ALIGNED_OUT, channel, quad.count);
    }
    if (ACTIVATION == ACTIVATION_PRELU) {
        int type = TYPE == TYPE_F16 && (p.flags & PRODUCT_HALF_SLOPE) != 0 ? TYPE_F16 : TYPE_F32;
        quad.slope = LOAD_QUAD(SLOPE, type, ALIGNED_OUT, channel, quad.count);
    }
    return quad;
}

FUNCTION int scattered_pixel(CONTEXT, int row, int column) {
    position at = ROW_POSITION(row);
    position phase = unravel(QUOTIENT(column, p.filter_pitch), PHASES_Z, PHASES_Y, PHASES_X);
    int z = VOLUME != 0 ? at.z * p.z.stride + phase.z - p.z.crop : 0;
    int y = at.y * p.y.stride + phase.y - p.y.crop;
    int x = at.x * p.x.stride + phase.x - p.x.crop;
    bool inside = WITHIN(z, p.z.outputs) && WITHIN(y, p.y.outputs) && WITHIN(x, p.x.outputs);
    return inside ? ((at.image * p.z.outputs + z) * p.y.outputs + y) * p.x.outputs + x : -1;
}

/* Where a row of the quad goes, in Y or PARTIAL; negative for nowhere. */
FUNCTION int target_index(CONTEXT, int split, int batch, int row, column_quad quad) {
    int index;
    if (SPLIT != 0) {
        index = ((split * p.batches + batch) * p.rows + row) * COLUMNS + quad.column;
    } else if (FORM == FORM_STACK) {
        index = (batch * p.rows + row) * p.filters + quad.filter_index;
    } else {
        int pixel = FORM == FORM_SCATTER ? scattered_pixel(PASS, row, quad.column) : row;
        index = (pixel * p.batches + batch) * p.filters + quad.filter_index;
    }
    return row < p.rows && quad.count > 0 ? index : -1;
}

FUNCTION vec4 load_residual(CONTEXT, int index, column_quad quad) {
    if (RESIDUAL_ORDER == NO_RESIDUAL) return SPLAT4(0.0f);
    int count = index >= 0 ? quad.count : 0;
    return LOAD_QUAD(RESIDUAL, TYPE, ALIGNED_OUT, index, count);
}

FUNCTION void store_result(CONTEXT, int index, column_quad quad, vec4 sum, vec4 residual) {
    if (SPLIT != 0) {
        if (index >= 0) F32X4(PARTIAL)[index >> 2] = sum;
        return;
    }
    vec4 y = sum + quad.bias;
    if (RESIDUAL_ORDER == RESIDUAL_FIRST) y += residual;
    y = VEC4(activate(ACTIVATION, y.x, quad.slope.x, p.beta), activate(ACTIVATION, y.y, quad.slope.y, p.beta),
             activate(ACTIVATION, y.z, quad.slope.z, p.beta), activate(ACTIVATION, y.w, quad.slope.w, p.beta));
    if (RESIDUAL_ORDER == RESIDUAL_LAST) y += residual;
    if (index >= 0) STORE_QUAD(Y, Y_TYPE, ALIGNED_OUT, index, quad.count, y);
}
