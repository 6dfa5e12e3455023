/* Work along axes: reductions, softmax, and the index of an extreme. */
#include "ops/built_in.h"

#include <math.h>

typedef struct fold {
    const char *name, *formula;
    float start;
    bool averages;
} fold;

#define SUM "fold_sum", "total + x"
static const fold sum = {SUM}, mean = {SUM, .averages = true};
static const fold magnitudes = {"fold_magnitudes", "total + fabsf(x)"}, squares = {"fold_squares", "total + x * x"};
static const fold norm = {"fold_norm", "hypotf(total, x)"}, product = {"fold_product", "total * x", 1};
static const fold largest = {"fold_max", "x > total || isnan(x) ? x : total", -INFINITY};
static const fold least = {"fold_min", "x < total || isnan(x) ? x : total", INFINITY};

static const char *emit_fold(fv_emitter *out, const fold *f) {
    return emit_function(out, f->name, "float total, float x", f->formula);
}

const char *emit_merge_function(fv_emitter *out, fv_merge merge) {
    static const fold *const folds[] = {
        [FV_MERGE_SUM] = &sum,   [FV_MERGE_MEAN] = &sum,        [FV_MERGE_MAX] = &largest,
        [FV_MERGE_MIN] = &least, [FV_MERGE_PRODUCT] = &product, [FV_MERGE_ROOT_OF_SQUARES] = &norm};
    return (size_t)merge < FV_COUNT(folds) && folds[merge] ? emit_fold(out, folds[merge]) : NULL;
}

static fv_status has_elements(const fv_node *node) {
    REFUSE_UNLESS(fv_shape_count(fv_input_shape(node, 0)), "its input is empty");
    return FV_OK;
}

static fv_status emit_reduction(fv_emitter *out, const fv_node *node, const void *data) {
    const fold *f = data;
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t terms = fv_shape_count(x) / result_count(node);
    walk kept = {0}, reduced = {0};
    for (int64_t axis = 0; axis < x->rank; axis++)
        add_axis(fv_node_reduced_axes(node) >> axis & 1 ? &reduced : &kept, x->dims[axis], stride_of(x, axis), 0, 0);
    use_file(out, "reduce.c");
    const char *kept_axes = emit_walk(out, &kept), *reduced_axes = emit_walk(out, &reduced);
    fv_emit_statement(out, "model_reduce(&%s, $x0, $y0);",
                      fv_emit_constant(out, "model_reduction", "reduction",
                                       ".fold = %s, .start = %s, .divisor = %s, .kept = %s, .reduced = %s",
                                       emit_fold(out, f), fv_emit_float(out, f->start),
                                       fv_emit_float(out, f->averages ? (float)terms : 1), kept_axes, reduced_axes));
    return FV_OK;
}

static const char *emit_lines(fv_emitter *out, const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t axis = fv_node_reduced_axis(node);
    return fv_emit_constant(out, "model_lines", "lines", ".outer = %d, .extent = %d, .inner = %d",
                            (int)fv_shape_product(x, 0, axis), (int)x->dims[axis], (int)stride_of(x, axis));
}

static fv_status emit_softmax(fv_emitter *out, const fv_node *node, const void *data) {
    const fold *finish = data;
    use_file(out, "softmax.c");
    fv_emit_statement(out, "model_softmax(&%s, %s, $x0, $y0);", emit_lines(out, node),
                      emit_function(out, finish->name, "float x, float sum", finish->formula));
    return FV_OK;
}

static fv_status emit_arg(fv_emitter *out, const fv_node *node, const void *extreme) {
    use_file(out, "arg.c");
    fv_emit_statement(out, "model_arg(&%s, %d, %d, $x0, $y0);", emit_lines(out, node), extreme == &least ? -1 : 1,
                      (int)((const fv_arg_attrs *)fv_node_attrs(node))->select_last_index);
    return FV_OK;
}

#define ALONG(type, function, ...)                                                                                     \
    { .op = (type), .types = FLOATS, .supports = has_elements, .emit = (function), .data = __VA_ARGS__ }

const fv_export_kernel line_kernels[] = {
    ALONG("ReduceSum", emit_reduction, &sum),
    ALONG("ReduceMean", emit_reduction, &mean),
    ALONG("ReduceL1", emit_reduction, &magnitudes),
    ALONG("ReduceL2", emit_reduction, &norm),
    ALONG("ReduceSumSquare", emit_reduction, &squares),
    ALONG("ReduceProd", emit_reduction, &product),
    ALONG("ReduceMax", emit_reduction, &largest),
    ALONG("ReduceMin", emit_reduction, &least),
    ALONG("Softmax", emit_softmax, &(const fold){"share", "expf(x) / sum"}, .in_place = 1),
    ALONG("LogSoftmax", emit_softmax, &(const fold){"log_share", "x - logf(sum)"}, .in_place = 1),
    ALONG("ArgMax", emit_arg, &largest),
    ALONG("ArgMin", emit_arg, &least),
    {0},
};
