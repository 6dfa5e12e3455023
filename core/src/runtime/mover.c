#include "runtime/mover.h"

enum {
    FEW_ROWS = 8,
    LEAST_SHARED_BYTES = 32 << 10, /* less is not worth a meeting */
    BYTES_A_PART = 32 << 10,       /* where a thread gets several, so that it can be helped */
    MOST_PARTS_A_THREAD = 4,
    /* Threads divide a move at multiples of these. */
    MEMORY_GRAIN = 256,
    READ_GRAIN = 4 << 10,
};

/* ---- Doing them ---- */

static fv_status move_bytes(const fv_mover *mover, const fv_move *move, int64_t row, int64_t begin, int64_t end) {
    const int64_t from = move->from.offset + row * move->from.stride + begin;
    const int64_t to = move->to.offset + row * move->to.stride + begin;
    const fv_spill *spill = &mover->engine->spill;
    const uint64_t bytes = (uint64_t)(end - begin);
    if (!move->from.data) return fv_spill_transfer(spill, false, move->to.data + to, bytes, (uint64_t)from);
    if (!move->to.data) return fv_spill_transfer(spill, true, move->from.data + from, bytes, (uint64_t)to);
    memcpy(move->to.data + to, move->from.data + from, bytes);
    return FV_OK;
}

/* Where a part begins. Two threads should not write to one stripe. */
static int64_t boundary(const fv_move *move, int64_t bytes, int64_t parts, int64_t part) {
    const int64_t grain = !move->to.data ? FV_STRIPE_BYTES : !move->from.data ? READ_GRAIN : MEMORY_GRAIN;
    const int64_t phase = move->to.data ? 0 : move->to.offset % grain;
    return part ? fv_min(fv_ceil_div(phase + fv_ceil_div(bytes, parts) * part, grain) * grain - phase, bytes) : 0;
}

static fv_status move_part(const void *user, int64_t part) {
    const fv_mover *mover = user;
    for (const fv_move *move = mover->moves; move < mover->moves + mover->count; move++) {
        const int64_t divided = move->by_columns ? move->bytes : move->rows * move->bytes;
        const int64_t begin = boundary(move, divided, mover->parts, part);
        const int64_t end = boundary(move, divided, mover->parts, part + 1);
        if (begin == end) continue;
        for (int64_t row = 0; move->by_columns && row < move->rows; row++)
            FV_TRY(move_bytes(mover, move, row, begin, end));
        for (int64_t row = begin / move->bytes, at = row * move->bytes; !move->by_columns && at < end;
             at += move->bytes)
            FV_TRY(move_bytes(mover, move, row++, fv_max(begin - at, 0), fv_min(end - at, move->bytes)));
    }
    return FV_OK;
}

fv_status fv_mover_flush(fv_mover *mover) {
    if (!mover->count) return FV_OK;
    const int64_t threads = mover->engine->threads;
    const int64_t each = fv_min(fv_ceil_div(mover->bytes, threads * BYTES_A_PART), MOST_PARTS_A_THREAD);
    mover->parts = mover->bytes < LEAST_SHARED_BYTES || threads == 1 ? 1 : threads * each;
    const fv_status status = fv_run_parts(mover->engine, mover->parts, move_part, mover);
    mover->count = mover->bytes = 0;
    return status;
}

/* ---- Queueing them ---- */

static fv_span extent_of(const fv_move *move, const struct fv_rows *side) {
    const int64_t first = (int64_t)(uintptr_t)side->data + side->offset;
    return (fv_span){first, first + (move->rows - 1) * side->stride + move->bytes};
}

static bool overlap(const fv_move *a, const struct fv_rows *of_a, const fv_move *b, const struct fv_rows *of_b) {
    const fv_span x = extent_of(a, of_a), y = extent_of(b, of_b);
    return !of_a->data == !of_b->data && x.begin < y.end && y.begin < x.end;
}

static fv_status enqueue(fv_mover *mover, const fv_move *move) {
    bool waits = mover->count == FV_MOST_MOVES;
    for (const fv_move *old = mover->moves; old < mover->moves + mover->count; old++)
        waits |= overlap(old, &old->to, move, &move->from) || overlap(old, &old->from, move, &move->to) ||
                 overlap(old, &old->to, move, &move->to);
    if (waits) FV_TRY(fv_mover_flush(mover));
    mover->moves[mover->count++] = *move;
    mover->bytes += move->rows * move->bytes;
    return FV_OK;
}

typedef struct pattern {
    fv_mover *mover;
    fv_move move; /* from the start of both arrays */
    int64_t size;
} pattern;

static fv_status enqueue_rows(void *user, int64_t source, int64_t target, int64_t count) {
    const pattern *p = user;
    fv_move move = p->move;
    move.from.offset += source * p->size;
    move.to.offset += target * p->size;
    move.bytes = count * p->size;
    return enqueue(p->mover, &move);
}

static int64_t length_of(const fv_region *box, int64_t axis) { return fv_span_length(box->spans[axis]); }

static int64_t elements_within(const fv_region *box, int64_t axis) {
    int64_t count = 1;
    while (++axis < box->rank) count *= length_of(box, axis);
    return count;
}

/* The innermost axis along which the box has gaps, or -1. */
static int64_t strided_axis(const fv_region *from, const fv_region *to, const fv_region *box) {
    int64_t axis = box->rank - 1;
    while (axis > 0 && length_of(box, axis) == length_of(from, axis) && length_of(box, axis) == length_of(to, axis))
        axis--;
    while (--axis >= 0 && length_of(box, axis) == 1) continue;
    return fv_max(axis, -1);
}

/* The axis of a few long rows of pixels, or -1. */
static int64_t band_axis(const fv_region *box) {
    int64_t axis = 0;
    while (axis < box->rank && length_of(box, axis) == 1) axis++;
    return axis + 2 < box->rank && length_of(box, axis) <= FEW_ROWS && length_of(box, axis + 1) > FEW_ROWS ? axis : -1;
}

fv_status fv_mover_copy(fv_mover *mover, fv_host_array from, fv_host_array to, const fv_region *box, int64_t size) {
    if (fv_region_empty(box)) return FV_OK;
    pattern p = {mover, {{from.data, (int64_t)from.offset}, {to.data, (int64_t)to.offset}, .rows = 1}, size};
    fv_region firsts = *box;
    int64_t axis = strided_axis(from.box, to.box, box);
    const int64_t band = band_axis(box), threads = mover->engine->threads;
    /* A call to the system is dear, unless it reads a good deal. */
    const bool cuttable = from.data || elements_within(box, band) * size >= threads * READ_GRAIN;
    p.move.by_columns = threads > 1 && band >= 0 && band >= axis && to.data && cuttable;
    if (p.move.by_columns) axis = band;
    if (axis >= 0) {
        p.move.rows = length_of(box, axis);
        p.move.from.stride = elements_within(from.box, axis) * size;
        p.move.to.stride = elements_within(to.box, axis) * size;
        firsts.spans[axis].end = firsts.spans[axis].begin + 1;
    }
    return fv_region_visit_pair(from.box, to.box, &firsts, enqueue_rows, &p);
}
