/* Options from text. The command and the Python package read theirs here, so a program that does takes the same
 * spellings. Case, spaces between the parts of a value, and the locale make no difference. */
#ifndef FOVEA_OPTIONS_H
#define FOVEA_OPTIONS_H

#include <fovea/plan.h>

FV_BEGIN_DECLS

/* Sets one field, or refuses the text and leaves it. FV_ERROR_NOT_FOUND for another name than these:
 *
 *   backend                 "vulkan:1, cpu"; borrowed, and checked by compiling
 *   threads                 "4", or "0" for the default
 *   precision               "fp32", "fp16" or "bf16"
 *   tile, window            "256", "256x128" or "256,128"
 *   memory, device_memory   "4096", "688K", "512 M", "1.5GiB"; K, M, G and T are powers of 1024
 *   weight_memory           likewise
 *   overlap                 "0.25"
 *   blend                   "constant" or "gaussian"
 *   layout                  "nchw" or "nhwc"
 *   spill                   a folder; borrowed
 *
 * A name may have '-' for '_'. A refusal reads "NAME needs WHAT, not 'TEXT'". */
FV_API fv_status fv_options_set(fv_options *options, const char *name, const char *text);

/* Extents of at least `least`, as "1x3x224x224" or "1,3,224,224". A refusal leaves the shape as it was. */
FV_API fv_status fv_parse_shape(const char *text, int64_t least, fv_shape *shape);

/* Whether a tensor looks like an image with its channels last: that axis has at most 4, and the usual one has more or
 * is dynamic. */
FV_API bool fv_has_channels_last(const fv_shape *shape);

/* The window that would run a model of the fixed size `declared` on an input of shape `given`: its spatial extents.
 * Of rank 0 if any of those is dynamic, the channels differ, or the input is nowhere larger. */
FV_API fv_shape fv_window_for(const fv_shape *declared, const fv_shape *given, fv_layout layout);

FV_END_DECLS
#endif
