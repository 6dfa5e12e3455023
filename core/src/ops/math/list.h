/* The families of this folder, a line each. */
FAMILY(activation)
FAMILY(broadcast)
FAMILY(cast)
FAMILY(einsum)
FAMILY(lines)
FAMILY(product)
FAMILY(reduce)
FAMILY(unary)
