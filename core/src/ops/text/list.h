/* The families of this folder, a line each. */
FAMILY(grams)
FAMILY(strings)
