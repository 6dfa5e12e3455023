/* The families of this folder, a line each. */
FAMILY(flow)
FAMILY(optional)
FAMILY(sequel)
FAMILY(sequence)
