/* Nested loops over several strided arrays, run in two-dimensional pieces on all threads. */
#pragma once

#include "machine/machine.h"

enum { CPU_MOST_LOOPS = 14, CPU_OPERANDS = 3 };

typedef struct {
    int64_t extent;
    int64_t strides[CPU_OPERANDS]; /* operand 0 is the result */
} cpu_loop;

/* Outermost first. */
typedef struct {
    int count;
    cpu_loop loops[CPU_MOST_LOOPS];
} cpu_nest;

/* Adds an inner loop, unless it runs once or just continues the one before. */
void cpu_nest_add(cpu_nest *nest, cpu_loop loop);
/* The offsets of one turn of the whole nest. */
void cpu_nest_offsets(const cpu_nest *nest, int64_t turn, int64_t offsets[CPU_OPERANDS]);

/* Part of the two innermost loops. */
typedef struct {
    int64_t offsets[CPU_OPERANDS];
    cpu_loop rows, columns;
} cpu_piece;

typedef void cpu_piece_task(const void *context, const cpu_piece *piece);

/* A piece has at most `most_columns`. `work` is the cost of an element. */
void cpu_for_pieces(const cpu_machine *machine, const cpu_nest *nest, int64_t most_columns, int64_t work,
                    cpu_piece_task *task, const void *context);

/* Copies `count` blocks of `bytes` on the calling thread. Steps are in bytes too. */
void cpu_copy_blocks(const void *source, int64_t from_step, void *result, int64_t to_step, int64_t count,
                     int64_t bytes);

/* Copies operand 1 to operand 0, in elements of `size` bytes: 1, 2, 4 or 8. */
void cpu_copy(const cpu_machine *machine, const cpu_nest *nest, size_t size, const void *from, void *to);
