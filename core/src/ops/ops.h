/* Built-in operators. A file defines one family, and its folder's list.h names it with a line FAMILY(name). */
#ifndef FOVEA_OPS_H
#define FOVEA_OPS_H

#include "tensor/region.h"

#include <fovea/geometry.h>
#include <fovea/operator_type.h>

/* OPERATORS(name, {.name = "Relu", ...}, {...}) */
#define OPERATORS(family, ...) const fv_operator_type fv_ops_##family[] = {__VA_ARGS__, {0}}

#endif
