/* The families of this folder, a line each. */
FAMILY(blocks)
FAMILY(center)
FAMILY(conv)
FAMILY(pad)
FAMILY(patches)
FAMILY(pool)
FAMILY(resize)
FAMILY(sample)
