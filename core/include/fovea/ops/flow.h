/* Attributes and builders of the flow operators. */
#ifndef FOVEA_OPS_FLOW_H
#define FOVEA_OPS_FLOW_H

#include <fovea/graph.h>

#endif
