/* The files of an exported program, with "model" where its name will be, unless they are given that. */
#ifndef FOVEA_EXPORT_PROGRAM_H
#define FOVEA_EXPORT_PROGRAM_H

#include "listing.h"

void put_header(text *t, const listing *l);
void put_program(text *t, const listing *l);
void put_weights(text *t, const listing *l);
void put_kernel_header(text *t, const listing *l);
void put_kernels(text *t, const listing *l);
void put_build_file(text *t, const char *name);

/* Records what the cpu backend makes of `samples`, or of noise if that is NULL. */
fv_status put_self_test(text *t, const listing *l, const fv_graph *graph, const fv_array samples[]);

#endif
