/* A few strips are simply all entered. Of many, a row along each axis is, and the classes are the combinations of those
 * met in the rows, so the work does not grow with the area. That holds only among strips that run the same nodes, which
 * those on either side of a Concat's seam do not. So rows are laid through a pivot for each set of nodes. */
#include "schedule/classes.h"

enum { MOST_WALKS = 1 << 14, MOST_IN_A_ROW = 1 << 20, MOST_CLASSES = 1 << 16 };

static fv_status add_to_class(const fv_stage *stage, uint64_t key, const int64_t index[], double count,
                              fv_strip_class **classes) {
    fv_strip_class *found = NULL;
    HASH_FIND(hh, *classes, &key, sizeof key, found);
    if (!found) {
        if (HASH_COUNT(*classes) == MOST_CLASSES)
            return fv_fail(FV_ERROR_UNSUPPORTED, "tiles of %s come in over %d shapes: use larger ones",
                           fv_shape_text(&stage->strip).text, MOST_CLASSES);
        FV_TRY(fv_new(found, 1));
        found->key = key;
        memcpy(found->index, index, sizeof found->index);
        HASH_ADD(hh, *classes, key, sizeof key, found);
        if (!found->hh.tbl) {
            free(found);
            return fv_out_of_memory();
        }
    }
    found->count += count;
    return FV_OK;
}

static fv_status count_strip(fv_sweep *sweep, const int64_t index[], double count, fv_strip_class **classes) {
    return add_to_class(sweep->stage, fv_enter_strip(sweep, index), index, count, classes);
}

/* Stands for the nodes that the strip last entered runs, and the tensors that it reads. */
static uint64_t activity_key(const fv_sweep *sweep) {
    uint64_t key = 0;
    VECTOR_EACH (task, &sweep->tasks) {
        const bool idle = fv_region_empty(&task->wanted);
        VECTOR_EACH (member, &task->group->members) key = fv_hash_word(key, !idle && member->active);
        VECTOR_EACH (edge, &task->group->edges) key = fv_hash_word(key, !idle && !fv_region_empty(&edge->needed));
    }
    return key;
}

typedef struct survey {
    fv_sweep *sweep;
    fv_strip_class *pivots;
    uint64_t *keys[FV_MAX_RANK];       /* for each place on an axis: of its strips in the rows through all pivots */
    fv_strip_class *rows[FV_MAX_RANK]; /* the places, by those keys */
} survey;

static fv_status walk_row(survey *s, const fv_strip_class *pivot, int64_t axis) {
    const fv_stage *stage = s->sweep->stage;
    int64_t index[FV_MAX_RANK];
    memcpy(index, pivot->index, sizeof index);
    for (index[axis] = 0; index[axis] < fv_strips_on(stage, axis); index[axis]++) {
        uint64_t *key = &s->keys[axis][index[axis]];
        *key = fv_hash_word(*key, fv_enter_strip(s->sweep, index));
        FV_TRY(add_to_class(stage, activity_key(s->sweep), index, 1, &s->pivots));
    }
    return FV_OK;
}

static fv_status survey_rows(survey *s) {
    const fv_stage *stage = s->sweep->stage;
    int64_t index[FV_MAX_RANK] = {0};
    for (int64_t axis = 0; axis < stage->strip.rank; axis++) {
        FV_REQUIRE(fv_strips_on(stage, axis) <= MOST_IN_A_ROW, "tiles of %s lie over %d in a row: use larger ones",
                   fv_shape_text(&stage->strip).text, MOST_IN_A_ROW);
        FV_TRY(fv_new(s->keys[axis], fv_strips_on(stage, axis)));
    }
    fv_middle_strip(stage, index);
    fv_enter_strip(s->sweep, index);
    FV_TRY(add_to_class(stage, activity_key(s->sweep), index, 1, &s->pivots));
    for (const fv_strip_class *pivot = s->pivots; pivot; pivot = pivot->hh.next)
        for (int64_t axis = 0; axis < stage->strip.rank; axis++) FV_TRY(walk_row(s, pivot, axis));
    for (int64_t axis = 0; axis < stage->strip.rank; axis++)
        for (index[axis] = 0; index[axis] < fv_strips_on(stage, axis); index[axis]++)
            FV_TRY(add_to_class(stage, s->keys[axis][index[axis]], index, 1, &s->rows[axis]));
    return FV_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each axis */
static fv_status combine(const survey *s, int64_t axis, int64_t index[], double count, fv_strip_class **classes) {
    if (axis == s->sweep->stage->strip.rank) return count_strip(s->sweep, index, count, classes);
    for (const fv_strip_class *one = s->rows[axis]; one; one = one->hh.next) {
        index[axis] = one->index[axis];
        FV_TRY(combine(s, axis + 1, index, count * one->count, classes));
    }
    return FV_OK;
}

fv_status fv_classify_strips(fv_sweep *sweep, fv_strip_class **classes) {
    const fv_stage *stage = sweep->stage;
    int64_t index[FV_MAX_RANK] = {0};
    if (fv_strip_count(stage) <= MOST_WALKS / (int64_t)stage->roles.count) {
        do FV_TRY(count_strip(sweep, index, 1, classes));
        while (fv_next_strip(stage, index));
        return FV_OK;
    }
    survey s = {sweep};
    fv_status status = survey_rows(&s);
    if (!status) status = combine(&s, 0, index, 1, classes);
    HASH_FREE_ALL(s.pivots, free);
    for (int64_t axis = 0; axis < stage->strip.rank; axis++) {
        free(s.keys[axis]);
        HASH_FREE_ALL(s.rows[axis], free);
    }
    return status;
}
