/* The families of this folder, a line each. */
FAMILY(random)
FAMILY(spectrum)
FAMILY(weighting)
