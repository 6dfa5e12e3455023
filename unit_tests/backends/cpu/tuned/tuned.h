/* Holds the tuned kernels to the reference backend, on every instruction set that this processor runs. */
#pragma once

#include "support/support.h"

#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>
#include <fovea/ops/shape.h>
#include <fovea/ops/spatial.h>

/* The graph being built, and the seed of its shapes and weights. */
extern fv_graph *g;
extern uint64_t seed;
/* Of the plans that are checked. */
extern fv_precision precision;

int64_t between(int64_t low, int64_t high);
fv_tensor *input_of(fv_dtype dtype, const fv_shape *shape);
fv_tensor *input(const fv_shape *shape);
fv_tensor *weights(const fv_shape *shape);
/* Over the whole range of the type, where a sum of two products would saturate 16 bits. */
fv_tensor *bytes(fv_dtype dtype, const fv_shape *shape);
static inline fv_dtype byte_type(int64_t choice) { return choice % 2 ? FV_I8 : FV_U8; }
static inline fv_tensor *scalar(double value) { return fv_constant_scalar(g, FV_F32, value); }

/* Makes `y` an output of `g`, checks the graph on one thread and on three, and starts a new one. Every step must be
 * tuned, and one must have `kernel` in its operator's or its kernel's name; after a "!", none may. Inputs end at an
 * unreadable page. It is checked again with a NaN or an infinity in its first input. */
void check(fv_tensor *y, const char *kernel);
void check_within(fv_tensor *y, const char *kernel, double tolerance);

void start_graph(void);
void end_graph(void);
#define TUNED_SUITE(name) TestSuite(name, .init = start_graph, .fini = end_graph)
