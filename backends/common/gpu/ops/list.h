/* The tables of operators: GPU_TABLE(name) for each gpu_NAME_operators. */
#include "heavy/list.h"
