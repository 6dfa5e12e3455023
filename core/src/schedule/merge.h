/* Merges the partial results of a reduction: in a fixed order, floats in double precision and integers exactly. */
#ifndef FOVEA_MERGE_H
#define FOVEA_MERGE_H

#include <fovea/operator_type.h>

typedef union fv_total {
    double real;
    int64_t integer;
} fv_total;

typedef struct fv_partial {
    fv_merge merge;
    fv_dtype dtype;
    int64_t count;   /* elements of each output */
    void *values[2]; /* the second is the variance of moments */
    double weight;   /* its fraction of the reduced elements */
    double before;   /* that of the parts merged so far: 0 for the first */
} fv_partial;

/* `totals` has `count` for each output. */
void fv_merge_partial(const fv_partial *part, fv_total totals[]);
/* Writes the final result over the part's values. */
void fv_merge_finish(const fv_partial *part, const fv_total totals[]);

#endif
