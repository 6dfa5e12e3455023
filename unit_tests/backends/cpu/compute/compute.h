/* Tests of the compute layer, on machines that are made up. */
#pragma once

#include "compute/conv.h"
#include "support/support.h"

extern uint64_t seed;

int64_t between(int64_t low, int64_t high);
/* Any instruction set that runs here, and up to three threads. */
cpu_machine random_machine(int64_t scratch_floats);
/* The same with the set that factors products. Without AVX-512 the same tests hold for plain products. */
cpu_machine factoring_machine(int64_t scratch_floats);
/* Random; free them. */
float *floats(int64_t count);

void start_pool(void);
void stop_pool(void);
#define COMPUTE_SUITE(name) TestSuite(name, .init = start_pool, .fini = stop_pool)
