/* Reductions of a tensor seen as [outer][rows][kept][length], over the rows and the length. That covers the spatial
 * axes of both layouts, and groups of channels. Partial results are joined in double precision, in a fixed order. */
#include "kernels/kernels.h"

#include <fovea/ops/math.h>
#include <math.h>

enum {
    MOST_COLUMNS = 256, /* of kept by length that one task sums side by side */
    LONG_RUN = 64,      /* a length that is worth folding by itself */
    FOLD_WORK = 6,
    JOINING_WORK = 100,
    FEW_ROWS = 8,           /* which are joined as whole rows, in single precision */
    BLOCK_FLOATS = 2048,    /* of their results, in the first-level cache */
    CACHED_TERMS = 1 << 16, /* that a share of a variance reads twice */
};

typedef enum { AS_FOLDED, MEAN, ROOT, MOMENTS } finishing;

typedef struct {
    cpu_fold fold;
    finishing finish;
} reduction_kind;

typedef struct {
    const cpu_machine *machine;
    reduction_kind kind;
    int64_t outer, rows, kept, length;
    int64_t strip, strips; /* results in a task, and tasks across `kept` */
    int64_t shares;        /* where the results are too few to occupy the threads, the terms of each are shared out */

    const float *input;
    float *output, *variances;
    double *partials; /* [shares][results], and with variances as many sums of squares about those shares' means */
} reduction;

static fv_status describe(const fv_node *node, reduction *r) {
    const fv_shape *shape = fv_input_shape(node, 0);
    uint32_t reduced = fv_node_reduced_axes(node);
    int64_t *levels[] = {&r->length, &r->kept, &r->rows, &r->outer};
    size_t level = 0;
    r->outer = r->rows = r->kept = r->length = 1;
    REFUSE_UNLESS(reduced && fv_shape_count(shape), "it has nothing to reduce");
    for (int64_t axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1) continue;
        level += (reduced >> axis & 1) == level % 2;
        REFUSE_UNLESS(level < FV_COUNT(levels), "its axes are scattered");
        *levels[level] *= shape->dims[axis];
    }
    return FV_OK;
}

static fv_status supports(const fv_node *node) { return describe(node, &(reduction){0}); }

static bool has_few_rows(const reduction *r) {
    const cpu_fold fold = r->kind.fold;
    return r->length == 1 && r->rows > 1 && r->rows <= FEW_ROWS && r->kind.finish != MOMENTS &&
           (fold == CPU_SUM || fold == CPU_MAXIMUM || fold == CPU_MINIMUM);
}

static fv_status prepare(fv_call *call) {
    CREATE_STATE(reduction, r, call);
    FV_TRY(describe(fv_call_node(call), r));
    r->machine = cpu_machine_of(call);
    r->kind = *(const reduction_kind *)fv_call_kernel(call)->data;
    r->strip = r->length < LONG_RUN ? cpu_min(r->kept, MOST_COLUMNS / r->length) : 1;
    if (has_few_rows(r)) r->strip = cpu_min(r->kept, BLOCK_FLOATS);
    r->strips = cpu_ceil_div(r->kept, r->strip);
    int64_t results = r->outer * r->kept, terms = r->rows * r->length;
    int64_t tasks = cpu_task_count(r->machine, (double)results * (double)terms * FOLD_WORK);
    if (r->kind.finish == MOMENTS) tasks = cpu_max(tasks, results * terms / CACHED_TERMS);
    const int64_t share_floats =
        results * (int64_t)(sizeof(double) / sizeof(float)) * (r->kind.finish == MOMENTS ? 2 : 1);
    int64_t affordable = cpu_machine_for(call).scratch_floats / share_floats;
    r->shares =
        cpu_min(cpu_min(tasks / (r->outer * r->strips), affordable), r->rows > 1 ? r->rows : r->length / LONG_RUN);
    r->shares = has_few_rows(r) ? 1 : cpu_max(1, r->shares);
    if (r->shares > 1) cpu_reserve_floats(call, r->shares * share_floats);
    return FV_OK;
}

static float finished(const reduction *r, double total) {
    switch (r->kind.finish) {
    case AS_FOLDED: return (float)total;
    case ROOT: return (float)sqrt(total);
    default: return (float)(total / (double)(r->rows * r->length));
    }
}

static fv_span share_of(const reduction *r, int64_t share, int64_t extent) {
    return (fv_span){extent * share / r->shares, extent * (share + 1) / r->shares};
}

static double terms_of(const reduction *r, int64_t share) {
    const fv_span span = share_of(r, share, r->rows > 1 ? r->rows : r->length);
    return (double)(span.end - span.begin) * (double)(r->rows > 1 ? r->length : 1);
}

static double fold_runs(const reduction *r, cpu_fold fold, const float *x, int64_t share, float centre) {
    fv_span rows = r->rows > 1 ? share_of(r, share, r->rows) : (fv_span){0, 1};
    fv_span run = r->rows > 1 ? (fv_span){0, r->length} : share_of(r, share, r->length);
    double total = cpu_fold_start(fold);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *terms = x + row * r->kept * r->length + run.begin;
        total = cpu_fold_join(fold, total, r->machine->isa->fold_row(fold, terms, run.end - run.begin, centre));
    }
    return total;
}

/* One share of `count` neighbouring results. `centres` may be NULL. */
static void fold_strip(const reduction *r, cpu_fold fold, const float *x, int64_t share, int64_t count,
                       const float *centres, double *results) {
    if (r->length >= LONG_RUN || r->rows == 1) {
        for (int64_t i = 0; i < count; i++)
            results[i] = fold_runs(r, fold, x + i * r->length, share, centres ? centres[i] : 0);
        return;
    }
    const int64_t stride = r->kept * r->length;
    fv_span rows = share_of(r, share, r->rows);
    double totals[MOST_COLUMNS];
    float by_column[MOST_COLUMNS];
    for (int64_t i = 0; i < count * r->length; i++) {
        totals[i] = cpu_fold_start(fold);
        by_column[i] = centres ? centres[i / r->length] : 0;
    }
    r->machine->isa->fold_columns(fold, x + rows.begin * stride, stride, rows.end - rows.begin, count * r->length,
                                  by_column, totals);
    for (int64_t i = 0; i < count; i++) {
        results[i] = cpu_fold_start(fold);
        for (int64_t j = 0; j < r->length; j++) results[i] = cpu_fold_join(fold, results[i], totals[i * r->length + j]);
    }
}

static void fold_range(const void *context, int64_t begin, int64_t end, int worker) {
    const reduction *r = context;
    const int64_t results = r->outer * r->kept;
    (void)worker;
    for (int64_t index = begin; index < end; index++) {
        int64_t first = index % r->strips * r->strip, share = index / r->strips % r->shares,
                outer = index / r->strips / r->shares;
        int64_t count = cpu_min(r->strip, r->kept - first), result = outer * r->kept + first;
        const float *x = r->input + (outer * r->rows * r->kept + first) * r->length;
        double own[MOST_COLUMNS], *totals = r->shares > 1 ? r->partials + share * results + result : own;
        float means[MOST_COLUMNS];
        fold_strip(r, r->kind.fold, x, share, count, NULL, totals);
        for (int64_t i = 0; r->shares == 1 && i < count; i++) r->output[result + i] = finished(r, totals[i]);
        if (!r->variances) continue;
        for (int64_t i = 0; i < count; i++) means[i] = (float)(totals[i] / terms_of(r, share));
        if (r->shares > 1) totals += r->shares * results;
        fold_strip(r, CPU_SUM_OF_SQUARES, x, share, count, means, totals);
        for (int64_t i = 0; r->shares == 1 && i < count; i++) r->variances[result + i] = finished(r, totals[i]);
    }
}

/* Where the results are nearly as many as the terms, as over the colours of an image. */
static void combine_range(const void *context, int64_t begin, int64_t end, int worker) {
    const reduction *r = context;
    const cpu_operation operation = r->kind.fold == CPU_SUM       ? CPU_ADD
                                    : r->kind.fold == CPU_MAXIMUM ? CPU_LARGER
                                                                  : CPU_SMALLER;
    const int64_t stride = r->rows * r->kept;
    const float terms = (float)r->rows;
    (void)worker;
    for (int64_t lines = 0; begin < end; begin += lines) {
        const int64_t outer = begin / r->strips, first = begin % r->strips * r->strip;
        const int64_t count = cpu_min(r->strip, r->kept - first);
        const float *x = r->input + outer * stride + first;
        float *y = r->output + outer * r->kept + first;
        const cpu_operand results = {y, r->kept, false};
        lines = r->strips > 1 ? 1 : cpu_min(end - begin, BLOCK_FLOATS / count);
        for (int64_t row = 1; row < r->rows; row++)
            r->machine->isa->combine(operation, row > 1 ? results : (cpu_operand){x, stride, false},
                                     (cpu_operand){x + row * r->kept, stride, false}, lines, count, y, r->kept);
        if (r->kind.finish == MEAN)
            r->machine->isa->combine(CPU_DIVIDE, results, (cpu_operand){&terms, 0, true}, lines, count, y, r->kept);
    }
}

/* Each share's squares are moved from its own mean, as that was rounded, to the mean of all. */
static void join_shares(const void *context, int64_t begin, int64_t end, int worker) {
    const reduction *r = context;
    const int64_t results = r->outer * r->kept;
    (void)worker;
    for (int64_t result = begin; result < end; result++) {
        const double *totals = r->partials + result;
        double total = cpu_fold_start(r->kind.fold), squares = 0;
        for (int64_t share = 0; share < r->shares; share++)
            total = cpu_fold_join(r->kind.fold, total, totals[share * results]);
        r->output[result] = finished(r, total);
        if (!r->variances) continue;
        for (int64_t share = 0; share < r->shares; share++) {
            const double terms = terms_of(r, share), mean = totals[share * results] / terms, centre = (float)mean;
            const double gap = centre - r->output[result];
            squares += totals[(r->shares + share) * results] + terms * gap * (gap + 2 * (mean - centre));
        }
        r->variances[result] = finished(r, squares);
    }
}

static fv_status run(const fv_call *call) {
    reduction r = *(const reduction *)fv_call_state(call);
    r.input = fv_call_input(call, 0);
    r.output = fv_call_output(call, 0);
    r.variances = r.kind.finish == MOMENTS ? fv_call_output(call, 1) : NULL;
    r.partials = fv_call_scratch(call);
    cpu_for_ranges(r.machine, r.outer * r.shares * r.strips, r.strip * r.rows * r.length / r.shares * FOLD_WORK,
                   has_few_rows(&r) ? combine_range : fold_range, &r);
    if (r.shares > 1) cpu_for_ranges(r.machine, r.outer * r.kept, r.shares * JOINING_WORK, join_shares, &r);
    return FV_OK;
}

#define REDUCTION(name, fold, finish)                                                                                  \
    {                                                                                                                  \
        .op = (name), .types = FLOATS, .data = &(const reduction_kind){fold, finish}, .supports = supports,            \
        .prepare = prepare, .run = run                                                                                 \
    }

/* clang-format off */
CPU_KERNELS(reduce,
    REDUCTION("ReduceSum", CPU_SUM, AS_FOLDED),
    REDUCTION("ReduceMean", CPU_SUM, MEAN),
    REDUCTION("ReduceL1", CPU_SUM_OF_MAGNITUDES, AS_FOLDED),
    REDUCTION("ReduceL2", CPU_SUM_OF_SQUARES, ROOT),
    REDUCTION("ReduceSumSquare", CPU_SUM_OF_SQUARES, AS_FOLDED),
    REDUCTION("ReduceMax", CPU_MAXIMUM, AS_FOLDED),
    REDUCTION("ReduceMin", CPU_MINIMUM, AS_FOLDED),
    REDUCTION("Moments", CPU_SUM, MOMENTS));
/* clang-format on */
