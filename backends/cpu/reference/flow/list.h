/* The families of this folder, a line each. */
FAMILY(flow)
FAMILY(sequence)
