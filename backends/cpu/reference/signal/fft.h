/* The forward Fourier transform of any length in n log n, in double precision. */
#ifndef FOVEA_CPU_REFERENCE_FFT_H
#define FOVEA_CPU_REFERENCE_FFT_H

#include <stddef.h>
#include <stdint.h>

/* C's own complex product pays for its care with infinities. */
typedef struct phasor {
    double re, im;
} phasor;

typedef struct fourier {
    int64_t length;
    phasor *line; /* the input, and then the result */
    /* The rest is its own. A length with a large prime factor is a convolution with a chirp, at a larger `size`. */
    int64_t size;
    phasor *spare, *roots, *chirp, *filter;
} fourier;

size_t reference_fourier_bytes(int64_t length);
fourier reference_fourier_create(int64_t length, void *memory);
void reference_fourier_run(const fourier *plan);

#endif
