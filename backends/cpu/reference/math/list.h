/* The families of this folder, a line each. */
FAMILY(bit_cast)
FAMILY(determinant)
FAMILY(elementwise)
FAMILY(lines)
FAMILY(product)
FAMILY(reduce)
FAMILY(unpack)
