#include "pyramid.h"
#include "lines.h"

fv_region halve_box(const fv_region *box, uint32_t halved) {
    fv_region half = *box;
    for (int64_t axis = 0; axis < box->rank; axis++)
        if (halved >> axis & 1)
            half.spans[axis] = (fv_span){box->spans[axis].begin / 2, (box->spans[axis].end + 1) / 2};
    return half;
}

/* The elements that lie in one corner of each cell, as a block at the coarser level. It is short of the last cell on an
 * axis of odd length. */
static block corner_of(const block *fine, uint32_t halved, uint32_t corner) {
    block elements = *fine;
    elements.box = halve_box(&fine->box, halved);
    for (int64_t axis = 0; axis < fine->box.rank; axis++) {
        if (halved >> axis & 1) elements.strides[axis] *= 2;
        if (!(corner >> axis & 1)) continue;
        elements.data = (char *)elements.data + fine->strides[axis] * (int64_t)fv_dtype_size(fine->dtype);
        elements.box.spans[axis].end = fine->box.spans[axis].end / 2;
    }
    return elements;
}

typedef struct averaging {
    const block *corners;
    int corner_count;
    double no_data;
} averaging;

static fv_status average_line(void *user, const block *coarse, const int64_t index[], int along, int64_t count) {
    const averaging *job = user;
    double values[BATCH], means[BATCH], weights[BATCH];
    for (int64_t i = 0; i < count; i++) means[i] = weights[i] = 0;
    for (const block *corner = job->corners; corner < job->corners + job->corner_count; corner++) {
        int64_t present = fv_min(count, corner->box.spans[along].end - index[along]);
        for (int64_t axis = 0; axis < corner->box.rank; axis++)
            if (index[axis] >= corner->box.spans[axis].end) present = 0;
        if (present) line_load(line_at(corner, index, along), present, values);
        for (int64_t i = 0; i < present; i++) {
            const bool missing = is_missing(values[i], job->no_data);
            means[i] += missing ? 0 : values[i];
            weights[i] += !missing;
        }
    }
    for (int64_t i = 0; i < count; i++) means[i] = weights[i] ? means[i] / weights[i] : job->no_data;
    line_store(line_at(coarse, index, along), count, means);
    return FV_OK;
}

void halve_block(const fv_description *description, uint32_t halved, const block *fine, const block *coarse) {
    enum { MOST_CORNERS = 16 };
    block corners[MOST_CORNERS] = {corner_of(fine, halved, 0)};
    if (description->content == FV_LABELS) {
        block_copy(coarse, corners, &coarse->box);
        return;
    }
    averaging job = {corners, 1, no_data_of(description)};
    for (uint32_t corner = halved; corner && job.corner_count < MOST_CORNERS; corner = (corner - 1) & halved)
        corners[job.corner_count++] = corner_of(fine, halved, corner);

    (void)block_visit_lines(coarse, &coarse->box, NO_AXIS, average_line, &job);
}
