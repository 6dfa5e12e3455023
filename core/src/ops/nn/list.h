/* The families of this folder, a line each. */
FAMILY(attention)
FAMILY(linear)
FAMILY(lrn)
FAMILY(normalize)
FAMILY(quantize)
FAMILY(recurrent)
FAMILY(unit_norm)
