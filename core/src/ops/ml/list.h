/* The families of this folder, a line each. */
FAMILY(encoders)
FAMILY(forest)
FAMILY(svm)
FAMILY(trees)
