/* The families of this folder, a line each. */
FAMILY(elementwise)
FAMILY(lines)
FAMILY(product)
FAMILY(reduce)
