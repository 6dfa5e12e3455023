/* The tables of operators: GPU_TABLE(name) for each gpu_NAME_operators. */
#include "heavy/list.h"
GPU_TABLE(copy)
GPU_TABLE(elementwise)
GPU_TABLE(integer)
GPU_TABLE(pool)
GPU_TABLE(quantize)
GPU_TABLE(recurrent)
GPU_TABLE(reduce)
GPU_TABLE(resize)
