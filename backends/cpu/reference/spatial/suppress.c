/* NonMaxSuppression. */
#include "../shape/elements.h"

#include <fovea/ops/spatial.h>
#include <math.h>
#include <stdlib.h>

enum { BOXES, SCORES, MOST_PER_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD };

typedef struct candidate {
    float score;
    int64_t box;
} candidate;

typedef struct rectangle {
    float low[2], high[2];
} rectangle;

static int best_first(const void *first, const void *second) {
    const candidate *a = first, *b = second;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->box > b->box) - (a->box < b->box);
}

static rectangle rectangle_of(const float box[4], bool centred) {
    rectangle result;
    for (int i = 0; i < 2; i++) {
        result.low[i] = centred ? box[i] - box[i + 2] / 2 : fminf(box[i], box[i + 2]);
        result.high[i] = centred ? box[i] + box[i + 2] / 2 : fmaxf(box[i], box[i + 2]);
    }
    return result;
}

static float area(rectangle r) { return fmaxf(r.high[0] - r.low[0], 0) * fmaxf(r.high[1] - r.low[1], 0); }

static float intersection_over_union(rectangle a, rectangle b) {
    const float shared = area((rectangle){{fmaxf(a.low[0], b.low[0]), fmaxf(a.low[1], b.low[1])},
                                          {fminf(a.high[0], b.high[0]), fminf(a.high[1], b.high[1])}});
    return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

static float threshold(const fv_call *call, int port, float absent) {
    return fv_node_input(fv_call_node(call), port) ? *(const float *)fv_call_input(call, port) : absent;
}

/* Leaves the boxes that one class of one image keeps at the front of `list`, and counts them. */
static int64_t select_boxes(const fv_call *call, const float *boxes, const float *scores, candidate list[]) {
    const fv_node *node = fv_call_node(call);
    const bool centred = ((const fv_non_max_suppression_attrs *)fv_node_attrs(node))->center_point_box;
    const int64_t most =
        fv_node_input(node, MOST_PER_CLASS) ? *(const int64_t *)fv_call_input(call, MOST_PER_CLASS) : 0;
    const float least_score = threshold(call, SCORE_THRESHOLD, -INFINITY),
                most_overlap = threshold(call, IOU_THRESHOLD, 0);
    int64_t count = 0, kept = 0;
    for (int64_t box = 0, all = fv_input_shape(node, BOXES)->dims[1]; box < all; box++)
        if (scores[box] > least_score) list[count++] = (candidate){scores[box], box};
    qsort(list, (size_t)count, sizeof *list, best_first);
    for (int64_t i = 0; i < count && kept < most; i++) {
        const rectangle box = rectangle_of(boxes + 4 * list[i].box, centred);
        bool suppressed = false;
        for (int64_t j = 0; j < kept && !suppressed; j++)
            suppressed = intersection_over_union(box, rectangle_of(boxes + 4 * list[j].box, centred)) > most_overlap;
        if (!suppressed) list[kept++] = list[i];
    }
    return kept;
}

/* The scratch holds the candidates of one class, and then the place among the scores of each box that is kept. */
static fv_status prepare(fv_call *call) {
    const fv_shape *scores = fv_input_shape(fv_call_node(call), SCORES);
    if (fv_shape_count(scores))
        fv_call_reserve_scratch(call, (size_t)scores->dims[2] * sizeof(candidate) +
                                          (size_t)fv_shape_count(scores) * sizeof(int64_t));
    return FV_OK;
}

static fv_status suppress(const fv_call *call) {
    const fv_shape *shape = fv_input_shape(fv_call_node(call), SCORES);
    const int64_t classes = shape->dims[1], count = shape->dims[2];
    void *output = NULL;
    if (!fv_shape_count(shape)) return fv_call_allocate_output(call, 0, FV_I64, FV_SHAPE(0, 3), &output);
    const float *boxes = fv_call_input(call, BOXES), *scores = fv_call_input(call, SCORES);
    candidate *list = fv_call_scratch(call);
    int64_t *places = (int64_t *)(list + count), found = 0;
    for (int64_t row = 0; row < shape->dims[0] * classes; row++) {
        const int64_t kept = select_boxes(call, boxes + row / classes * count * 4, scores + row * count, list);
        for (int64_t i = 0; i < kept; i++) places[found++] = row * count + list[i].box;
    }
    FV_TRY(fv_call_allocate_output(call, 0, FV_I64, FV_SHAPE(found, 3), &output));
    for (int64_t i = 0; i < found; i++) {
        const int64_t triple[] = {places[i] / count / classes, places[i] / count % classes, places[i] % count};
        memcpy((int64_t *)output + 3 * i, triple, sizeof triple);
    }
    return FV_OK;
}

KERNELS(suppress, {.op = "NonMaxSuppression", .prepare = prepare, .run = suppress});
