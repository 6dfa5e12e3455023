/* The families of this folder, a line each. */
FAMILY(blocks)
FAMILY(conv)
FAMILY(pad)
FAMILY(pool)
FAMILY(resize)
FAMILY(sample)
