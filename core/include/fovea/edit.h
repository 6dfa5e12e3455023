/* Composing and editing graphs. */
#ifndef FOVEA_EDIT_H
#define FOVEA_EDIT_H

#include <fovea/graph.h>

#endif
