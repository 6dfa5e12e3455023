/* MaxRoiPool. The edges of the bins are worked out in float32, as in the frameworks, since rounding decides them. */
#include "../shape/elements.h"

#include <fovea/ops/spatial.h>
#include <math.h>

enum { ROI_COLUMNS = 5, ROWS = 2, COLUMNS };

static double roi_at(const fv_call *call, int64_t region, int column) {
    return read_real(fv_call_input(call, 1), fv_input_dtype(fv_call_node(call), 1), region * ROI_COLUMNS + column);
}

/* A NaN becomes 0. */
static int64_t clipped(float position, int64_t extent) {
    return position >= (float)extent ? extent : position > 0 ? (int64_t)position : 0;
}

static fv_span pixels_of(const fv_call *call, int64_t region, int axis, int64_t bin) {
    const fv_node *node = fv_call_node(call);
    const float scale = ((const fv_max_roi_pool_attrs *)fv_node_attrs(node))->spatial_scale;
    const int column = axis == ROWS ? 2 : 1;
    const float first = roundf((float)roi_at(call, region, column) * scale);
    const float last = roundf((float)roi_at(call, region, column + 2) * scale);
    const float size = fmaxf(last - first + 1, 1) / (float)fv_output_shape(node, 0)->dims[axis];
    const int64_t extent = fv_input_shape(node, 0)->dims[axis];
    return (fv_span){clipped(first + floorf((float)bin * size), extent),
                     clipped(first + ceilf((float)(bin + 1) * size), extent)};
}

/* A bin outside the image gives 0. */
static double largest(const fv_call *call, int64_t plane, fv_span rows, fv_span columns) {
    const fv_shape *shape = fv_input_shape(fv_call_node(call), 0);
    const fv_dtype dtype = fv_input_dtype(fv_call_node(call), 0);
    const void *x = fv_call_input(call, 0);
    double most = rows.begin < rows.end && columns.begin < columns.end ? -INFINITY : 0;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int64_t column = columns.begin; column < columns.end; column++) {
            const double value = read_real(x, dtype, (plane * shape->dims[ROWS] + row) * shape->dims[COLUMNS] + column);
            if (value > most || isnan(value)) most = value;
        }
    }
    return most;
}

static fv_status run(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *y = fv_output_shape(node, 0);
    const int64_t batch = fv_input_shape(node, 0)->dims[0];
    int64_t at[4] = {0}, next = 0;
    do {
        const double image = roi_at(call, at[0], 0);
        FV_REQUIRE(image >= 0 && image < (double)batch, "batch index %g is out of range for %lld images", image,
                   (long long)batch);
        write_real(fv_call_output(call, 0), fv_output_dtype(node, 0), next++,
                   largest(call, (int64_t)image * y->dims[1] + at[1], pixels_of(call, at[0], ROWS, at[ROWS]),
                           pixels_of(call, at[0], COLUMNS, at[COLUMNS])));
    } while (next_position(at, y->dims, y->rank));
    return FV_OK;
}

KERNELS(roi_pool, {.op = "MaxRoiPool", .run = run});
