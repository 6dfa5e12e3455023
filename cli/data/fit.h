/* Deciding how a file fits a tensor: which axes and channels correspond, and how values convert. */
#ifndef CLI_FIT_H
#define CLI_FIT_H

#include "arguments.h"
#include "view.h"

/* Completes a view whose file is open, for a graph input. `padded` gets its shape after --pad. */
fv_status fit_input(view *seen, const fv_tensor *input, const arguments *args, fv_shape *padded);

/* What is known of an output before its file is made. */
typedef struct output_facts {
    fv_dtype dtype;
    fv_shape shape;
    bool channels_last; /* in the model's input */
    int64_t classes;    /* positive for a map of labels */
} output_facts;

/* Completes a view whose file is named, and sets the file's type and shape. */
fv_status fit_output(view *seen, const output_facts *facts, const arguments *args);

/* Whether a tensor of this shape, which may be NULL or dynamic, has its channels last. */
bool has_channels_last(const fv_shape *shape, const arguments *args);

/* The channel axis of an image-like tensor: ranks 4 and up start with a batch, and ranks below 3 have no channels. */
int channel_axis_of(int64_t rank, bool channels_last);
/* Matches the tensor's axes, from the last, to an image's columns, rows and pages. Takes the rank and `channel_axis`
 * from the view. */
void match_image_axes(view *seen);
/* Where --bgr moves a channel, of `channels`. */
int64_t swap_red_and_blue(int64_t channel, int64_t channels);

#endif
