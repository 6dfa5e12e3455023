/* Attributes and builders of the shape operators. */
#ifndef FOVEA_OPS_SHAPE_H
#define FOVEA_OPS_SHAPE_H

#include <fovea/graph.h>

#endif
