/* The geometry of pools and integer convolutions, on three spatial axes of which the first may be idle. */
#ifndef FOVEA_GPU_SLIDING_H
#define FOVEA_GPU_SLIDING_H

STRUCT(sliding_params) { int inputs[3], outputs[3], taps[3], strides[3], dilations[3], pads[3]; };

#ifdef KERNEL
#define AXES_OF(values) IVEC4(values[0], values[1], values[2], 0)

/* Where the window of an output position begins, with the sample in .w. */
FUNCTION ivec4 window_corner(sliding_params window, int position) {
    int line = INT(UINT(position) / UINT(window.outputs[2])), plane = INT(UINT(line) / UINT(window.outputs[1]));
    int image = INT(UINT(plane) / UINT(window.outputs[0]));
    ivec4 at = IVEC4(plane, line, position, 0) - IVEC4(image, plane, line, 0) * AXES_OF(window.outputs);
    at = at * AXES_OF(window.strides) - AXES_OF(window.pads);
    at.w = image;
    return at;
}

FUNCTION ivec4 tap_position(sliding_params window, int tap) {
    int row = tap / window.taps[2];
    return IVEC4(row / window.taps[1], row % window.taps[1], tap % window.taps[2], 0);
}

/* The position in the input, counting through the samples, or -1 in the padding. */
FUNCTION int input_position(sliding_params window, ivec4 at) {
    bool inside = UINT(at.x) < UINT(window.inputs[0]) && UINT(at.y) < UINT(window.inputs[1]) &&
                  UINT(at.z) < UINT(window.inputs[2]);
    return inside ? ((at.w * window.inputs[0] + at.x) * window.inputs[1] + at.y) * window.inputs[2] + at.z : -1;
}
#endif

#endif
