/* BoxBlur: the mean of each square of 2 * radius + 1 elements that lies wholly inside the last two axes. */
#ifndef BOX_BLUR_H
#define BOX_BLUR_H

#include <fovea/plugin.h>

typedef struct fv_box_blur_attrs {
    size_t struct_size;
    int64_t radius;
} fv_box_blur_attrs;
#define fv_box_blur_defaults .radius = 1,

extern const fv_operator_type *const box_blur_type;

/* A kernel for float32 on host memory. */
fv_status box_blur_run(const fv_call *call);

#endif
