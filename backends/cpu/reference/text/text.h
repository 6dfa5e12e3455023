/* What the kernels on strings and maps share. */
#ifndef FOVEA_CPU_REFERENCE_TEXT_H
#define FOVEA_CPU_REFERENCE_TEXT_H

#include "../shape/elements.h"

#include <fovea/ops/text.h>

/* A copy of `length` bytes as a string that an output can point to. */
fv_status text_hold(const fv_call *call, const char *start, size_t length, const char **text);
/* Sets element `index` of `target` as Cast does, where either side or both may be strings. */
fv_status text_convert(const fv_call *call, element_ref source, void *target, fv_dtype dtype, int64_t index);

/* ---- Vocabularies ---- */

/* `length` elements that lie `step` apart, and a number for them. */
typedef struct phrase {
    element_ref first;
    int64_t length, step, number;
} phrase;

/* A vocabulary is a sorted list of phrases of one type. Of equal ones, that with the highest number is found. */
void vocabulary_sort(phrase phrases[], int64_t count);
/* The same, of the elements of a list, numbered from 0. */
void vocabulary_of_list(phrase phrases[], const void *data, fv_dtype dtype, int64_t count);
/* The number of the phrase, or -1. */
int64_t vocabulary_find(const phrase phrases[], int64_t count, const phrase *sought);

/* ---- Cutting strings into pieces ---- */

typedef struct pieces {
    const fv_call *call;
    const char **row; /* NULL while they are only counted */
    int64_t count;
} pieces;

fv_status pieces_add(pieces *found, const char *start, size_t length);
/* Makes output 0 the pieces that `cut` adds for each string of input 0, on a new axis that `padding` fills up.
 * `counts`, unless it is NULL, gets their numbers. */
fv_status pieces_output(const fv_call *call, fv_status (*cut)(pieces *found, const char *text), const char *padding,
                        int64_t counts[]);

#endif
