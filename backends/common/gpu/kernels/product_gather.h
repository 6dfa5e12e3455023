/* Finds a product's operands. An element of X is at a row's origin plus a tap, so each is worked out once. */

STRUCT(gather) {
    int index;
    int z;
    int y;
    int x;
    int channels; /* of a tap: how many are left from its own on */
};

/* Which matrix of an operand with those extents a batch reads. */
FUNCTION int broadcast_matrix(CONTEXT, int batch, int planes, int height, int width) {
    int line = QUOTIENT(batch, p.x.outputs);
    int z = min(QUOTIENT(line, p.y.outputs), planes - 1);
    int y = min(REMAINDER(line, p.y.outputs), height - 1);
    return (z * height + y) * width + min(batch - line * p.x.outputs, width - 1);
}

FUNCTION int weights_matrix(CONTEXT, int batch) {
    return FORM == FORM_STACK ? broadcast_matrix(PASS, batch, p.z.taps, p.y.taps, p.x.taps) : batch;
}

FUNCTION int window_start(product_axis axis, int at) {
    return (FORM == FORM_SCATTER ? at : at * axis.stride) - axis.pad;
}

/* Rows past the last repeat it; they are never stored. */
FUNCTION gather row_origin(CONTEXT, int batch, int any_row) {
    int row = min(any_row, p.rows - 1);
    gather origin;
    origin.z = origin.y = origin.x = origin.channels = 0;
    if (WINDOWED) {
        position at = ROW_POSITION(row);
        origin.z = VOLUME != 0 ? window_start(p.z, at.z) : 0;
        origin.y = window_start(p.y, at.y);
        origin.x = window_start(p.x, at.x);
        row = ((at.image * p.z.inputs + origin.z) * p.y.inputs + origin.y) * p.x.inputs + origin.x;
    }
    if (FORM == FORM_STACK)
        origin.index = (broadcast_matrix(PASS, batch, p.z.inputs, p.y.inputs, p.x.inputs) * p.rows + row) * p.channels;
    else
        origin.index = (row * p.batches + batch) * X_STEP;
    return origin;
}

FUNCTION gather depth_tap(CONTEXT, int k, int end) {
    gather tap;
    tap.z = tap.y = tap.x = 0;
    int channel = k;
    if (WINDOWED) {
        int number = QUOTIENT(k, p.channel_pitch);
        int line = QUOTIENT(number, p.x.taps);
        int plane = VOLUME != 0 ? QUOTIENT(line, p.y.taps) : 0;
        channel = k - number * p.channel_pitch;
        tap.z = plane * p.z.dilation;
        tap.y = (line - plane * p.y.taps) * p.y.dilation;
        tap.x = (number - line * p.x.taps) * p.x.dilation;
    }
    tap.index = ((tap.z * p.y.inputs + tap.y) * p.x.inputs + tap.x) * p.batches * X_STEP + (JOINED ? 0 : channel);
    tap.channels = k < end ? p.channels - channel : 0;
    return tap;
}

/* How many channels can be read at origin.index + tap.index: none in the padding. */
FUNCTION int readable(CONTEXT, gather origin, gather tap) {
    if (!WINDOWED) return tap.channels;
    int count = WITHIN(origin.x + tap.x, p.x.inputs) ? tap.channels : 0;
    count = WITHIN(origin.y + tap.y, p.y.inputs) ? count : 0;
    return VOLUME == 0 ? count : WITHIN(origin.z + tap.z, p.z.inputs) ? count : 0;
}
