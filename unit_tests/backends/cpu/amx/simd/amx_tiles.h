/* Stands for the backend's file of this name: the tile instructions as calls of a model. */
#pragma once

#include <stdint.h>

typedef enum { model_busd, model_bssd, model_bf16ps } model_product;

/* Each aborts where the processor would fault. */
void model_configure(const void *shapes);
void model_release(void);
void model_zero(int tile);
void model_load(int tile, const void *from, int64_t stride);
void model_store(int tile, void *to, int64_t stride);
void model_multiply(model_product kind, int sums, int left, int right);

#define TILES_CONFIGURE(shapes) model_configure(&(shapes))
#define TILES_RELEASE model_release
#define TILE_ZERO model_zero
#define TILE_LOAD model_load
#define TILE_STREAM model_load
#define TILE_STORE model_store
#define TILE_MULTIPLY(kind, sums, left, right) model_multiply(model_##kind, sums, left, right)
