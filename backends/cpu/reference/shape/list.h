/* The families of this folder, a line each. */
FAMILY(copy)
FAMILY(gather)
FAMILY(generate)
FAMILY(select)
