/* The families of this folder, a line each. */
FAMILY(coupling)
FAMILY(maps)
FAMILY(trees)
