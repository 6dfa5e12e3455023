/* The instructions of AMX. A tile's number is part of an instruction, so they are macros. The tests put a model in
 * place of this file. */
#pragma once

#define TILES_CONFIGURE(shapes) __asm__ volatile("ldtilecfg %0" : : "m"(shapes) : "memory")
#define TILES_RELEASE() __asm__ volatile("tilerelease" : : : "memory")
#define TILE_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define TILE_LOAD(tile, from, stride) __asm__ volatile("tileloadd (%0,%1), %%tmm" #tile : : "r"(from), "r"(stride))
/* For what will not be read again while it could stay in the first-level cache. */
#define TILE_STREAM(tile, from, stride) __asm__ volatile("tileloaddt1 (%0,%1), %%tmm" #tile : : "r"(from), "r"(stride))
#define TILE_STORE(tile, to, stride)                                                                                   \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1)" : : "r"(to), "r"(stride) : "memory")
/* `kind` is busd, bssd or bf16ps. */
#define TILE_MULTIPLY(kind, sums, left, right)                                                                         \
    __asm__ volatile("tdp" #kind " %%tmm" #right ", %%tmm" #left ", %%tmm" #sums : :)
