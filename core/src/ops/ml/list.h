/* The families of this folder, a line each. */
FAMILY(encoders)
FAMILY(forest)
FAMILY(maps)
FAMILY(svm)
FAMILY(trees)
