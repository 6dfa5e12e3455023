/* Private operators for steps on bytes, on bfloat16 and on moved elements. Each carries a plain struct that tells its
 * kernel all.
 *
 * Type            Inputs                                       Struct
 * cpu.IntegerSum  those of fused.IntegerConv, and [an addend]  cpu_integer_layer
 * cpu.ByteTotal   X                                            cpu_byte_total
 * cpu.ByteProduct A, B                                         cpu_byte_product
 * cpu.ByteJoin    up to CPU_MOST_JOINED parts                  cpu_byte_join
 * cpu.Lookup      X                                            a byte for each of X's 256
 * cpu.BfloatConv  those of fused.Conv, with one source         cpu_stage
 * cpu.MappedGemm  those of fused.Gemm, with constant weights   cpu_mapped_gemm
 * cpu.Shuffle     A, B                                         cpu_shuffle */
#pragma once

#include "compute/byte_sum.h"
#include "compute/conv_integer.h"
#include "compute/row_map.h"

#include <fovea/lower.h>

enum { CPU_INTEGER_ADDEND = FV_INTEGER_PORTS, CPU_MOST_JOINED = 8, CPU_WIDEST_JOINED = 4096 };

/* A fused.IntegerConv or a fused.IntegerGemm, but for what is on its ports. */
typedef struct {
    cpu_window window;
    int64_t groups;
    int64_t signal_bias, filter_bias, output_bias;
    int64_t fixed_point, multiplier, shift;
    int64_t low, high;
    int64_t is_signed; /* its result */
    int64_t has_sum;
    cpu_byte_sum sum; /* that takes the result */
} cpu_integer_layer;

/* The sums of X's steps from its zero point, which is [samples][rows][columns], over the rows. */
typedef struct {
    int64_t samples, rows, columns;
    cpu_encoding encoding;
    cpu_encoding result; /* if it has a scale, the sums are multiplied by `factor` and become such bytes */
    float factor;
} cpu_byte_total;

/* A is [samples][rows][columns], and B is [samples][columns]. */
typedef struct {
    int64_t samples, rows, columns;
    cpu_encoding encodings[3];
} cpu_byte_product;

/* A Concat along the last axis, some of whose parts change their encoding or their order on the way. */
typedef struct {
    struct {
        bool changes;
        cpu_encoding encoding;
        cpu_byte_sum sum;
        /* Unless 0: it lies as [any][blocks][lines][run], and is read as [any][lines][blocks][run]. */
        int64_t blocks, lines, run;
    } parts[CPU_MOST_JOINED];
} cpu_byte_join;

/* A fused.Gemm that finds its left rows through a map. */
typedef struct {
    int64_t rows, columns, depth, transposed;
    fv_epilogue epilogue;
    cpu_row_map map;
} cpu_mapped_gemm;

/* A and B have `channels` for each pixel. The result has `count` of each from `first`, taking turns. */
typedef struct {
    int64_t channels, first, count;
} cpu_shuffle;

/* Also of a cpu.IntegerSum. */
cpu_integer_layer cpu_integer_layer_of(const fv_node *node);
/* Of a fused.IntegerAdd. */
cpu_byte_addition cpu_byte_addition_of(const fv_node *node);

/* What a step computes, apart from its inputs. */
typedef struct {
    const char *type;
    const void *details;
    size_t size; /* of the struct there */
    fv_dtype dtype;
    const fv_node *last; /* which has the result's shape */
    double arithmetic;
} cpu_step;

/* A builder. */
fv_tensor *cpu_apply_step(fv_graph *graph, const cpu_step *step, int count, fv_tensor *const inputs[]);
const void *cpu_step_details(const fv_node *node);
fv_status cpu_register_steps(fv_registrar *registrar);

/* Takes sums into the 8-bit layers before them, and leaves no float tensor in a mean, an activation or a product. */
fv_status cpu_join_bytes(const cpu_machine *machine, fv_graph *graph);
/* Stores as bfloat16 what passes only between convolutions that AMX runs in that type. */
fv_status cpu_keep_bfloats(const cpu_machine *machine, fv_graph *graph);
