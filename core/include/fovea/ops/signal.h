/* Attributes of Fourier transforms, their windows, and noise.
 * Names and meanings are ONNX's, and fv_apply() makes the nodes. */
#ifndef FOVEA_OPS_SIGNAL_H
#define FOVEA_OPS_SIGNAL_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* ---- Spectra. A last axis of 2 holds real and imaginary parts, and one of 1 a real number ---- */

typedef struct fv_dft_attrs {
    size_t struct_size;
    int64_t inverse, onesided;
} fv_dft_attrs;
#define fv_dft_defaults

typedef struct fv_stft_attrs {
    size_t struct_size;
    int64_t onesided;
} fv_stft_attrs;
#define fv_stft_defaults .onesided = 1,

/* BlackmanWindow, HammingWindow, HannWindow and MelWeightMatrix. */
typedef struct fv_weighting_attrs {
    size_t struct_size;
    int64_t output_datatype;
    int64_t periodic; /* of a window */
} fv_weighting_attrs;
#define fv_weighting_defaults .output_datatype = FV_F32, .periodic = 1,

/* ---- Noise. An element depends only on the seed and on its indices, so give each node a seed of its own ---- */

/* The nodes of a file that have no seed get this one and those after it, in order. */
enum { FV_FIRST_SEED = 1 << 23 };

/* Each random operator reads the fields that ONNX gives it. */
typedef struct fv_random_attrs {
    size_t struct_size;
    int64_t dtype; /* FV_NO_DTYPE: ONNX's default */
    fv_ints shape;
    int64_t sample_size;
    float seed, mean, scale, low, high;
    uint32_t reserved;
} fv_random_attrs;
#define fv_random_defaults .sample_size = 1, .seed = FV_FIRST_SEED, .scale = 1, .high = 1,

FV_END_DECLS
#endif
