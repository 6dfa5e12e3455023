/* Gathers and scatters see the data as a list of blocks, and first turn each tuple of indices into a block's number. */

/* A table has an extent and a step for each of the `axes` along which the tuples lie, from the innermost, and then for
 * each of a tuple's `arity` indices. */
STRUCT(address_params) {
    int count;
    int axes, arity;
    int index_type, from_end; /* whether negative indices are allowed */
};

#define SCATTER_CLEAR 0
#define SCATTER_CLAIM 1
#define SCATTER_WRITE 2

/* A pass of a reduction folds up to 2^SCATTER_FOLD_BITS results of the one before. */
#define SCATTER_FOLD_BITS 10

STRUCT(scatter_params) {
    int pass, last_pass;
    int tuples, block;
    int type, wide_type, operation;
};
