/* The families of this folder, a line each. */
FAMILY(col2im)
FAMILY(conv)
FAMILY(pad)
FAMILY(pool)
FAMILY(resize)
FAMILY(roi_pool)
FAMILY(sample)
FAMILY(suppress)
