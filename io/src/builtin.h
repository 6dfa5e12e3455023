/* The formats that need no plugin: .npy and .pb, which the core codes, and frames of video. */
#ifndef IO_BUILTIN_H
#define IO_BUILTIN_H

#include "support.h"

enum { NPY_FORMAT, PB_FORMAT, RAW_FORMAT, Y4M_FORMAT, BUILTIN_FORMATS };

/* Raw frames have no header, so that format's `open` takes the description as it is given. */
extern const fv_format builtin_formats[BUILTIN_FORMATS];

#endif
