/* For a kernel whose tensors may be parts of larger ones; see ops/parts.h. It goes on counting in dense tensors, and
 * AT() finds the place, so it must touch them through that, LOAD() or STORE(). Its dispatches set `takes_parts`. */
#ifndef FOVEA_GPU_KERNELS_PARTS_H
#define FOVEA_GPU_KERNELS_PARTS_H

/* In bytes, from constant GPU_OWN_CONSTANTS on. */
#define PART(slot, width, gap, start)                                                                                  \
    CONSTANT(width, WIDTH_##slot);                                                                                     \
    CONSTANT(gap, GAP_##slot);                                                                                         \
    CONSTANT(start, START_##slot)
PART(0, 32, 33, 34);
PART(1, 35, 36, 37);
PART(2, 38, 39, 40);
PART(3, 41, 42, 43);
PART(4, 44, 45, 46);
PART(5, 47, 48, 49);
PART(6, 50, 51, 52);
PART(7, 53, 54, 55);
PART(8, 56, 57, 58);
PART(9, 59, 60, 61);
PART(10, 62, 63, 64);

FUNCTION int place_in_whole(int i, int unit, int width, int gap, int start) {
    return i + start / unit + (gap == 0 ? 0 : INT(UINT(i) / UINT(max(width / unit, 1))) * (gap / unit));
}

#undef AT
#define AT(slot, i, unit) PLACE_IN_SLOT(slot, i, unit)
#define PLACE_IN_SLOT(slot, i, unit) place_in_whole(i, unit, WIDTH_##slot, GAP_##slot, START_##slot)

#endif
