/* Models written in protobuf's text format. */
#ifndef TEST_MODELS_H
#define TEST_MODELS_H

#include "core/formats/support/files.h"

#include <stdio.h>

#define VECTOR_TYPE "type { tensor { dtype: 1 shape { extents { value: 2 } } } }"
#define X_TO_Y " inputs { name: 'x' " VECTOR_TYPE " } outputs { name: 'y' " VECTOR_TYPE " } "
#define NODE(type, inputs, output, rest)                                                                               \
    " nodes { type: '" type "' inputs: [" inputs "] outputs: '" output "' " rest " } "

/* Takes the model's text after its opsets, until pclose(). */
FILE *start_model(const char *path);
void write_model(const char *path, const char *graph, const char *rest);
fv_status try_loading(const char *path);

#endif
