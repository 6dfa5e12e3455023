/* The families of this folder, a line each. */
FAMILY(lrn)
FAMILY(quantize)
FAMILY(recurrent)
