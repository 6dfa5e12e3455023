#include "labels.h"
#include "lines.h"

fv_region box_without(const fv_region *box, int axis) {
    fv_region rest = {0};
    for (int64_t i = 0; i < box->rank; i++)
        if (i != axis) rest.spans[rest.rank++] = box->spans[i];
    return rest;
}

typedef struct choosing {
    const block *scores;
    int axis;
} choosing;

/* As ArgMax has it: the first of the largest, or the first NaN. */
static fv_status choose_line(void *user, const block *labels, const int64_t index[], int along, int64_t count) {
    const choosing *job = user;
    const line first = line_at(job->scores, index, along);
    double most[BATCH], values[BATCH], best[BATCH] = {0};
    line_load(first, count, most);
    for (int64_t label = 1; label < length_of(job->scores->box.spans[job->axis]); label++) {
        line_load(line_moved(first, label * job->scores->strides[job->axis]), count, values);
        for (int64_t i = 0; i < count; i++) {
            const bool wins = !(values[i] <= most[i]) & (most[i] == most[i]);
            best[i] = wins ? (double)label : best[i];
            most[i] = wins ? values[i] : most[i];
        }
    }
    line_store(line_at(labels, index, along), count, best);
    return FV_OK;
}

static fv_status label_block(const labeller *scores, const block *whole) {
    fv_shape extents = fv_region_shape(&whole->box);
    extents.dims[scores->axis] = 1;
    const grid slabs = {extents, slab_shape(&extents, NO_AXIS, PIECE_ELEMENTS)};
    int64_t *memory;
    fv_status status = io_new(memory, fv_shape_count(&slabs.chunk));
    for (int64_t i = 0, count = grid_count(&slabs); i < count && status == FV_OK; i++) {
        const fv_region part = box_moved(grid_box(&slabs, i), &whole->box), place = box_without(&part, scores->axis);
        const block labels = block_dense(memory, FV_I64, &part);
        (void)block_visit_lines(&labels, &part, scores->axis, choose_line, &(choosing){whole, scores->axis});
        status = writer_write(scores->output, &place, memory);
    }
    free(memory);
    return status;
}

static fv_status label_chunk(void *scores, int64_t number, const block *whole) {
    (void)number;
    const fv_status status = label_block(scores, whole);
    shelf_return(&((labeller *)scores)->spare, whole->data);
    return status;
}

fv_status labeller_write(labeller *scores, const fv_region *box, void *dense) {
    if (fv_region_empty(box)) return FV_OK;
    const block given = block_dense(dense, scores->dtype, box);
    gatherer *waiting = &scores->waiting;
    if (length_of(box->spans[scores->axis]) == scores->shape.dims[scores->axis]) return label_block(scores, &given);
    if (!waiting->receive) {
        *waiting = (gatherer){
            {scores->shape, slab_shape(&scores->shape, scores->axis, PIECE_ELEMENTS)}, false, label_chunk, scores};
        gatherer_start(waiting, scores->dtype, scores->output->options, &scores->spare);
    }
    return gatherer_add(waiting, &given);
}
