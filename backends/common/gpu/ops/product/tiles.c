/* The tiles of the product kernels. Those on matrices have times that follow timing.c's on an H100. The others' were
 * fitted there to the layers of common networks, and to thin bands of them. */
#include "product.h"

const product_candidate product_candidates[] = {
    {{PRODUCT_PLAIN, 128, 4, 16, 256, 4, 4}, {2, 0.38F, 0.27F, 0.34F, 0}},
    {{PRODUCT_PLAIN, 128, 16, 32, 64, 4, 4}, {3, 0.30F, 0.24F, 0.28F, 0}},
    {{PRODUCT_PLAIN, 256, 16, 32, 128, 4, 4}, {1, 0.82F, 0, 0.97F, 0}},
    {{PRODUCT_PLAIN, 128, 32, 32, 32, 4, 4}, {5, 0.24F, 0.27F, 0.29F, 0}, FOR_ANY_DEVICE},
    {{PRODUCT_PLAIN, 256, 32, 32, 64, 4, 4}, {1, 0.68F, 0, 0.57F, 0}},
    {{PRODUCT_PLAIN, 128, 64, 64, 16, 8, 4}, {8, 0.46F, 0.15F, 0.64F, 0.25F}, FOR_ANY_DEVICE},
    {{PRODUCT_PLAIN, 128, 128, 4, 32, 4, 4}, {2, 0.23F, 0.29F, 0.59F, 0}},
    {{PRODUCT_PLAIN, 128, 128, 32, 16, 8, 4}, {8, 0.44F, 0.17F, 0.88F, 0.24F}},
    {{PRODUCT_PLAIN, 256, 128, 128, 32, 8, 8}, {2, 2.94F, 0, 1.85F, 1.63F}},
    {{PRODUCT_PLAIN, 64, 256, 8, 8, 4, 8}, {8, 0.10F, 0.10F, 0.40F, 0}, FOR_SOFTWARE},
    {{PRODUCT_WINOGRAD, 192, 256, 32, 4, 8, 8}, {2, 0.80F, 1.17F, 1.45F, 0}, FOR_ANY_DEVICE},
    {{PRODUCT_WINOGRAD, 192, 128, 64, 4, 8, 8}, {2, 0.58F, 1.41F, 1.51F, 0}},
    {{PRODUCT_MATRIX, 256, 16, 32, 256, 16, 16}, {2, 0.29F, 0.24F, 0.01F, 1.09F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 32, 16, 128, 16, 16}, {3, 0.15F, 0.28F, 0, 0.91F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 32, 32, 256, 32, 32}, {2, 0.41F, 0.24F, 0.07F, 1.32F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 32, 64, 64, 32, 16}, {3, 0.19F, 0.18F, 0, 1.35F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 32, 64, 128, 32, 32}, {2, 0.33F, 0.20F, 0.04F, 1.48F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 64, 64, 32, 32, 32}, {4, 0.13F, 0.21F, 0.12F, 1.51F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 64, 64, 128, 32, 32}, {2, 0.58F, 0.20F, 0.02F, 1.47F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 128, 16, 32, 32, 16}, {4, 0.12F, 0.32F, 0.17F, 0.81F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 128, 32, 32, 32, 32}, {3, 0.23F, 0.15F, 0.03F, 1.54F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 128, 128, 32, 64, 64}, {2, 0.41F, 0.19F, 0.31F, 2.72F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 128, 256, 32, 64, 64, 0, TILE_OVERLAPPED}, {1, 0.76F, 0, 3.82F, 0}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 256, 64, 32, 64, 64, 16, 3}, {8, 1.41F, 0, 1.51F, 0.21F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 16, 32, 64, 16, 3}, {3, 0.40F, 0.89F, 0.26F, 1.31F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 32, 16, 64, 16, 3}, {3, 0.36F, 0.75F, 0.17F, 1.70F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 256, 128, 32, 32, 64, 16, 3}, {4, 1.37F, 0, 1.64F, 0.15F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 64, 16, 128, 16, 3}, {3, 0.50F, 1.00F, 0.39F, 1.86F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 64, 16, 128, 16, 1, TILE_COLUMNS}, {2, 0.43F, 1.01F, 0.15F, 2.24F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 256, 128, 64, 32, 128, 16, 3}, {8, 1.97F, 0, 2.10F, 0.18F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 256, 32, 16, 128, 16, 1, TILE_COLUMNS}, {2, 0.55F, 1.04F, 0.12F, 2.27F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 32, 32, 64, 32, 16}, {2, 0.40F, 0.20F, 0, 1.43F}, FOR_FLOATS},
    {{PRODUCT_MATRIX, 128, 32, 64, 32, 32, 16}, {2, 0.39F, 0.15F, 0, 1.53F}, FOR_FLOATS},
    {{PRODUCT_MATRIX, 128, 64, 64, 32, 32, 32}, {2, 0.64F, 0.23F, 0.19F, 1.66F}, FOR_FLOATS},
    {{PRODUCT_MATRIX, 256, 64, 128, 32, 32, 32}, {8, 1.28F, 0.05F, 2.06F, 0}, FOR_FLOATS},
    {{PRODUCT_MATRIX, 128, 64, 128, 32, 64, 32}, {2, 0.95F, 0.60F, 0.84F, 1.53F}, FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 32, 16, 32, 16, 1}, {3, 0.87F, 1.63F, 0.14F, 1.53F}, FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 32, 32, 64, 16, 2}, {2, 1.23F, 2.27F, 0.23F, 1.80F}, FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 64, 16, 64, 16, 1}, {2, 1.30F, 1.98F, 0.06F, 2.16F}, FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 16, 16, 32, 16, 3}, {2, 0.86F, 1.62F, 0.16F, 1.57F}, FOR_FLOATS},
    {{PRODUCT_MATRIX, 128, 64, 64, 32, 32, 32, 0, TILE_PAIRS}, {2, 0.38F, 0.13F, 0.09F, 1.92F}, FOR_FLOATS},
    {{PRODUCT_MATRIX, 128, 64, 128, 32, 64, 32, 0, TILE_PAIRS}, {2, 0.53F, 0.31F, 0.41F, 2.56F}, FOR_FLOATS},
    {{PRODUCT_MATRIX, 128, 128, 32, 32, 32, 32, 0, TILE_PAIRS}, {2, 0.50F, 0.20F, 0.06F, 2.07F}, FOR_FLOATS},
    {{PRODUCT_MATRIX, 256, 128, 128, 32, 64, 32, 0, TILE_PAIRS}, {3, 1.33F, 0.05F, 3.43F, 0}, FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 32, 32, 64, 16, 3, TILE_PAIRS}, {2, 0.87F, 1.37F, 0.08F, 1.98F}, FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 16, 16, 32, 16, 3, TILE_PAIRS}, {2, 0.58F, 1.28F, 0.14F, 1.66F}, FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 32, 16, 64, 16, 1, TILE_PAIRS | TILE_COLUMNS},
     {2, 0.99F, 1.09F, 0.12F, 2.64F},
     FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 192, 32, 16, 96, 16, 1, TILE_PAIRS | TILE_COLUMNS},
     {2, 1.20F, 1.95F, 0.52F, 2.31F},
     FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 64, 16, 64, 16, 1, TILE_PAIRS | TILE_COLUMNS},
     {2, 0.73F, 1.43F, 0.23F, 2.27F},
     FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 96, 64, 16, 96, 16, 1, TILE_PAIRS | TILE_COLUMNS},
     {2, 1.21F, 1.23F, 0.21F, 3.12F},
     FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 112, 64, 16, 112, 16, 1, TILE_PAIRS | TILE_COLUMNS},
     {2, 1.35F, 1.43F, 0.40F, 3.13F},
     FOR_FLOATS},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 64, 16, 128, 16, 1, TILE_PAIRS | TILE_COLUMNS},
     {2, 1.72F, 1.10F, 0.40F, 3.12F},
     FOR_FLOATS},
    {{0}},
};
_Static_assert(FV_COUNT(product_candidates) <= MOST_CANDIDATES, "product_times has no room for them");

bool product_suits_device(const gpu_device *device, fv_dtype type, const product_candidate *candidate) {
    const int32_t pieces = gpu_matrix_pieces(device, type);
    switch (candidate->purpose) {
    case FOR_HALVES: return pieces == 1;
    case FOR_FLOATS: return pieces > 1;
    case FOR_SOFTWARE: return pieces != 1 && device->software;
    default: return pieces != 1 && (candidate->purpose == FOR_ANY_DEVICE || !device->software);
    }
}
