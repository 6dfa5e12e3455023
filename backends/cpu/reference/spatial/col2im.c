#include "../shape/elements.h"

#include <fovea/ops/image.h>

typedef struct blocks {
    int64_t rank, places[FV_MAX_RANK], strides[FV_MAX_RANK], dilations[FV_MAX_RANK], pads[FV_MAX_RANK];
    const int64_t *image, *kernel;
} blocks;

static blocks blocks_of(const fv_node *node) {
    const fv_col2im_attrs *attrs = fv_node_attrs(node);
    blocks grid = {fv_output_shape(node, 0)->rank - 2, .image = fv_input_data(node, 1),
                   .kernel = fv_input_data(node, 2)};
    for (int64_t i = 0; i < grid.rank; i++) {
        grid.strides[i] = attrs->strides.count ? attrs->strides.values[i] : 1;
        grid.dilations[i] = attrs->dilations.count ? attrs->dilations.values[i] : 1;
        grid.pads[i] = attrs->pads.count ? attrs->pads.values[i] : 0;
        const int64_t padded =
            grid.image[i] + grid.pads[i] + (attrs->pads.count ? attrs->pads.values[grid.rank + i] : 0);
        grid.places[i] = (padded - (grid.kernel[i] - 1) * grid.dilations[i] - 1) / grid.strides[i] + 1;
    }
    return grid;
}

/* The pixel under a tap of a block, or -1 in the padding. */
static int64_t pixel_of(const blocks *grid, const int64_t place[], const int64_t tap[]) {
    int64_t pixel = 0;
    for (int64_t i = 0; i < grid->rank; i++) {
        const int64_t at = place[i] * grid->strides[i] + tap[i] * grid->dilations[i] - grid->pads[i];
        if (at < 0 || at >= grid->image[i]) return -1;
        pixel = pixel * grid->image[i] + at;
    }
    return pixel;
}

static fv_status run(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const blocks grid = blocks_of(node);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const int64_t count = fv_call_output_elements(call, 0), plane = stride_of(fv_output_shape(node, 0), 1);
    const void *x = fv_call_input(call, 0);
    void *y = fv_call_output(call, 0);
    int64_t tap[FV_MAX_RANK] = {0}, place[FV_MAX_RANK] = {0};
    reference_fill(y, count, element_size(call), NULL);
    for (int64_t first = 0, next = 0; first < count; next++) {
        const int64_t pixel = pixel_of(&grid, place, tap);
        if (pixel >= 0)
            write_real(y, dtype, first + pixel, read_real(y, dtype, first + pixel) + read_real(x, dtype, next));
        if (!next_position(place, grid.places, grid.rank) && !next_position(tap, grid.kernel, grid.rank))
            first += plane;
    }
    return FV_OK;
}

KERNELS(col2im, {.op = "Col2Im", .run = run});
