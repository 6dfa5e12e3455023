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

enum { MOST_CORNERS = 16 };

typedef struct averaging {
    uint32_t halved;
    block corners[MOST_CORNERS];
    uint32_t places[MOST_CORNERS]; /* of the corners in a cell, as sets of axes */
    int corner_count;
    double no_data;
} averaging;

/* How many elements of a line have this corner. */
static int64_t count_present(const block *corner, const int64_t index[], int along, int64_t count) {
    for (int64_t axis = 0; axis < corner->box.rank; axis++)
        if (index[axis] >= corner->box.spans[axis].end) return 0;
    return fv_min(count, corner->box.spans[along].end - index[along]);
}

static void average_values(const averaging *job, const block *coarse, const int64_t index[], int along, int64_t count) {
    double values[BATCH], means[BATCH], weights[BATCH];
    for (int64_t i = 0; i < count; i++) means[i] = weights[i] = 0;
    for (const block *corner = job->corners; corner < job->corners + job->corner_count; corner++) {
        const int64_t present = count_present(corner, index, along, count);
        if (present) line_load(line_at(corner, index, along), present, values);
        for (int64_t i = 0; i < present; i++) {
            const bool missing = is_missing(values[i], job->no_data);
            means[i] += missing ? 0 : values[i];
            weights[i] += !missing;
        }
    }
    for (int64_t i = 0; i < count; i++) means[i] = weights[i] ? means[i] / weights[i] : job->no_data;
    line_store(line_at(coarse, index, along), count, means);
}

static void average_pixels(const averaging *job, const block *coarse, const int64_t index[], int along, int64_t count) {
    line lines[MOST_CORNERS];
    int line_count = 0;
    for (int i = 0; i < job->corner_count; i++) {
        if (job->places[i] >> along & 1) continue;
        lines[line_count] = line_at(&job->corners[i], index, along);
        lines[line_count++].stride /= 2;
    }
    line_halve_pixels(lines, line_count, line_at(coarse, index, along), count);
}

/* Whole cells of pixels that all are data are summed as integers. The second corner is the furthest. */
static fv_status average_line(void *user, const block *coarse, const int64_t index[], int along, int64_t count) {
    const averaging *job = user;
    const bool is_plain = is_pixel_type(coarse->dtype) && isnan(job->no_data) && job->halved >> along & 1;
    if (is_plain && count_present(&job->corners[1], index, along, count) == count)
        average_pixels(job, coarse, index, along, count);
    else
        average_values(job, coarse, index, along, count);
    return FV_OK;
}

void halve_block(const fv_description *description, uint32_t halved, const block *fine, const block *coarse) {
    averaging job = {halved, {corner_of(fine, halved, 0)}, .corner_count = 1, .no_data = no_data_of(description)};
    if (description->content == FV_LABELS) {
        block_copy(coarse, job.corners, &coarse->box);
        return;
    }
    for (uint32_t corner = halved; corner && job.corner_count < MOST_CORNERS; corner = (corner - 1) & halved) {
        job.places[job.corner_count] = corner;
        job.corners[job.corner_count++] = corner_of(fine, halved, corner);
    }
    (void)block_visit_lines(coarse, &coarse->box, NO_AXIS, average_line, &job);
}
