/* Attributes and builders of the math operators. */
#ifndef FOVEA_OPS_MATH_H
#define FOVEA_OPS_MATH_H

#include <fovea/graph.h>

#endif
