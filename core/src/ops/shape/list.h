/* The families of this folder, a line each. */
FAMILY(concat)
FAMILY(gather)
FAMILY(generate)
FAMILY(repeat)
FAMILY(select)
FAMILY(slice)
FAMILY(transpose)
FAMILY(view)
