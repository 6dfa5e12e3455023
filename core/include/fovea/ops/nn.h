/* Attributes and builders of the nn operators. */
#ifndef FOVEA_OPS_NN_H
#define FOVEA_OPS_NN_H

#include <fovea/graph.h>

#endif
