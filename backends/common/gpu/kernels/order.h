/* Running sums and sorting, along the middle axis of [outer, extent, inner]. */

#define SCAN_CHUNK 64

/* Each thread has a chunk of a line, and `count` is outer * chunks * inner. It writes either the chunk's total, or its
 * running sums, which start from the total of the chunks before. Those totals have the type `wide_type`. */
STRUCT(scan_params) {
    int count;
    int extent, inner, chunks;
    int type, wide_type;
    int totals, exclusive, reverse;
};

STRUCT(sort_params) {
    int pass; /* merges runs of 2^pass elements, of which only the first `kept` matter */
    int count;
    int extent, inner, kept;
    int type, descending;
};
