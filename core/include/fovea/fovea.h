/* Everything that a program needs. Authors of backends and operators add <fovea/plugin.h>. */
#ifndef FOVEA_H
#define FOVEA_H

#include <fovea/edit.h>
#include <fovea/field.h>
#include <fovea/formats.h>
#include <fovea/graph.h>
#include <fovea/ops/flow.h>
#include <fovea/ops/image.h>
#include <fovea/ops/math.h>
#include <fovea/ops/ml.h>
#include <fovea/ops/nn.h>
#include <fovea/ops/sequences.h>
#include <fovea/ops/shape.h>
#include <fovea/ops/signal.h>
#include <fovea/ops/spatial.h>
#include <fovea/ops/text.h>
#include <fovea/ops/tokens.h>
#include <fovea/options.h>
#include <fovea/plan.h>
#include <fovea/quantize.h>
#include <fovea/recipes.h>
#include <fovea/registry.h>
#include <fovea/sizes.h>
#include <fovea/stream.h>
#include <fovea/tiles.h>

#endif
