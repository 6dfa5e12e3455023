/* Linear models and the steps that come before them in a pipeline. All run as their expansions, in float32. */
#include "ops/ml/common.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#define MODEL_ATTRS                                                                                                    \
    FV_ATTR(fv_linear_attrs, coefficients, .required = true, .doc = "A row of weights for each class or target"),      \
        FV_ATTR(fv_linear_attrs, intercepts, .doc = "A bias for each row"), POST_TRANSFORM_ROW(fv_linear_attrs)

static const fv_attr classifier[] = {
    MODEL_ATTRS,
    FV_ATTR(fv_linear_attrs, classlabels_ints, .doc = "A label for each class"),
    FV_ATTR(fv_linear_attrs, classlabels_strings, .doc = "A name for each class, whose label is then its index"),
    FV_ATTR(fv_linear_attrs, multi_class, .doc = "How the model was trained; it has no effect"),
};

static const fv_attr regressor[] = {MODEL_ATTRS,
                                    FV_ATTR(fv_linear_attrs, targets, .min = 1, .doc = "Values to predict")};

static const fv_attr scaler[] = {
    FV_ATTR(fv_scaler_attrs, offset, .doc = "Subtracted first: one number, or one for each feature"),
    FV_ATTR(fv_scaler_attrs, scale, .doc = "Then multiplied by: one number, or one for each feature"),
};

static fv_tensor *constant_floats(fv_graph *graph, const fv_floats *list, const fv_shape *shape) {
    return fv_constant(graph, NULL, FV_ARRAY(FV_F32, shape, list->values));
}

/* ---- LinearClassifier and LinearRegressor ---- */

typedef struct model {
    int64_t samples, features;
    int64_t rows;    /* of coefficients */
    int64_t columns; /* of scores */
} model;

static fv_status measure(const fv_node *node, model *sizes) {
    const fv_linear_attrs *attrs = fv_node_attrs(node);
    fv_shape matrix;
    FV_TRY(sample_matrix(node, 0, &matrix));
    *sizes = (model){.samples = matrix.dims[0], .features = matrix.dims[1]};
    FV_REQUIRE(sizes->features > 0 && attrs->coefficients.count > 0 && attrs->coefficients.count % sizes->features == 0,
               "%" PRId64 " coefficients do not make rows for the %" PRId64 " features of X", attrs->coefficients.count,
               sizes->features);
    sizes->rows = sizes->columns = attrs->coefficients.count / sizes->features;
    FV_REQUIRE(attrs->intercepts.count == 0 || attrs->intercepts.count == sizes->rows,
               "there are %" PRId64 " intercepts, but %" PRId64 " rows of coefficients for the %" PRId64
               " features of X",
               attrs->intercepts.count, sizes->rows, sizes->features);
    return FV_OK;
}

/* A binary model may have one row, for its second class. */
static fv_status measure_classifier(const fv_node *node, model *sizes) {
    const fv_linear_attrs *attrs = fv_node_attrs(node);
    const int64_t labels = fv_max(attrs->classlabels_ints.count, attrs->classlabels_strings.count);
    FV_TRY(measure(node, sizes));
    FV_REQUIRE(!attrs->classlabels_ints.count || !attrs->classlabels_strings.count,
               "the class labels must be integers or strings, but there are both");
    if (sizes->rows == 1 && labels != 1) sizes->columns = 2;
    FV_REQUIRE(labels == 0 || labels == sizes->columns,
               "there are %" PRId64 " class labels, but %" PRId64 " rows of coefficients for the %" PRId64
               " features of X",
               labels, sizes->rows, sizes->features);
    return FV_OK;
}

static fv_status infer_classifier(fv_node *node) {
    model sizes;
    FV_TRY(measure_classifier(node, &sizes));
    FV_TRY(fv_set_output(node, 0, FV_I64, FV_SHAPE(sizes.samples)));
    return fv_set_output(node, 1, FV_F32, FV_SHAPE(sizes.samples, sizes.columns));
}

static fv_status infer_regressor(fv_node *node) {
    const fv_linear_attrs *attrs = fv_node_attrs(node);
    model sizes;
    FV_TRY(measure(node, &sizes));
    FV_REQUIRE(attrs->targets == sizes.rows,
               "targets is %" PRId64 ", but there are %" PRId64 " rows of coefficients for the %" PRId64
               " features of X",
               attrs->targets, sizes.rows, sizes.features);
    return fv_set_output(node, 0, FV_F32, FV_SHAPE(sizes.samples, sizes.columns));
}

static double model_arithmetic(const fv_node *node) {
    model sizes;
    return measure(node, &sizes) == FV_OK ? 2 * fv_arithmetic_of_input(node) * (double)sizes.rows : 0;
}

static fv_tensor *raw_scores(const fv_node *node, const model *sizes, fv_graph *graph, fv_tensor *x) {
    const fv_linear_attrs *attrs = fv_node_attrs(node);
    fv_tensor *samples = fv_shaped(graph, fv_as(graph, x, FV_F32), FV_SHAPE(sizes->samples, sizes->features));
    fv_tensor *weights = constant_floats(graph, &attrs->coefficients, FV_SHAPE(sizes->rows, sizes->features));
    fv_tensor *bias =
        attrs->intercepts.count ? constant_floats(graph, &attrs->intercepts, FV_SHAPE(sizes->rows)) : NULL;
    fv_tensor *scores = fv_gemm(graph, samples, weights, bias, FV_ATTRS(gemm, .transB = 1));
    return sizes->columns == sizes->rows ? scores : fv_concat(graph, 1, FV_INPUTS(fv_neg(graph, scores), scores));
}

/* sqrt(2) erfinv(2p - 1), by Winitzki's approximation, as ONNX's reference and ONNX Runtime both have it. */
static fv_tensor *probit(fv_graph *graph, fv_tensor *p) {
    const double a = 0.147;
    fv_tensor *x = fv_with_scalar(graph, "Sub", fv_add(graph, p, p), 1);
    fv_tensor *logarithm = fv_log(graph, fv_with_scalar(graph, "Add", fv_neg(graph, fv_mul(graph, x, x)), 1));
    fv_tensor *v = fv_with_scalar(graph, "Add", fv_with_scalar(graph, "Mul", logarithm, 0.5), M_2_PI / a);
    fv_tensor *root = fv_sqrt(graph, fv_sub(graph, fv_mul(graph, v, v), fv_with_scalar(graph, "Div", logarithm, a)));
    /* root - v, as a quotient, which cannot cancel to a negative number near p = 1/2. */
    fv_tensor *square = fv_div(graph, fv_with_scalar(graph, "Mul", logarithm, -2 / a), fv_add(graph, root, v));
    fv_tensor *uncertain =
        fv_apply(graph, "Not", NULL, FV_INPUTS(fv_with_scalar(graph, "Equal", logarithm, -INFINITY)));
    fv_tensor *magnitude = fv_where_else(graph, uncertain, fv_sqrt(graph, square), INFINITY);
    return fv_where(graph, fv_with_scalar(graph, "Less", x, 0), fv_neg(graph, magnitude), magnitude);
}

/* Scores of zero stay zero, and the others share the probability. */
static fv_tensor *softmax_zero(fv_graph *graph, fv_tensor *scores) {
    const double zero = 1e-7;
    fv_tensor *counted = fv_with_scalar(graph, "Greater", fv_abs(graph, scores), zero);
    return fv_softmax(graph, fv_where_else(graph, counted, scores, -FLT_MAX), NULL);
}

fv_tensor *fv_post_transform(fv_graph *graph, fv_tensor *scores, int64_t how) {
    switch (how) {
    case FV_POST_SOFTMAX: return fv_softmax(graph, scores, NULL);
    case FV_POST_LOGISTIC: return fv_sigmoid(graph, scores);
    case FV_POST_SOFTMAX_ZERO: return softmax_zero(graph, scores);
    case FV_POST_PROBIT: return probit(graph, scores);
    default: return scores;
    }
}

static fv_tensor *transformed(const fv_node *node, fv_graph *graph, fv_tensor *scores) {
    return fv_post_transform(graph, scores, ((const fv_linear_attrs *)fv_node_attrs(node))->post_transform);
}

static fv_status expand_classifier(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                   fv_tensor *outputs[]) {
    const fv_ints *labels = &((const fv_linear_attrs *)fv_node_attrs(node))->classlabels_ints;
    model sizes;
    FV_TRY(measure_classifier(node, &sizes));
    fv_tensor *scores = raw_scores(node, &sizes, graph, inputs[0]);
    outputs[0] = fv_arg_max(graph, scores, FV_ATTRS(arg, .axis = 1, .keepdims = 0));
    if (labels->count)
        outputs[0] = fv_gather(graph, fv_constant_ints(graph, labels->count, labels->values), outputs[0], 0);
    outputs[1] = transformed(node, graph, scores);
    return fv_graph_status(graph);
}

static fv_status expand_regressor(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    model sizes;
    FV_TRY(measure(node, &sizes));
    outputs[0] = transformed(node, graph, raw_scores(node, &sizes, graph, inputs[0]));
    return fv_graph_status(graph);
}

/* ---- Scaler and ArrayFeatureExtractor, on the features of the last axis ---- */

static fv_status count_features(const fv_node *node, int64_t *features) {
    const fv_shape *x = fv_input_shape(node, 0);
    FV_REQUIRE(x->rank > 0, "X is a scalar, but needs an axis of features");
    *features = x->dims[x->rank - 1];
    return FV_OK;
}

static fv_status infer_scaler(fv_node *node) {
    const fv_scaler_attrs *attrs = fv_node_attrs(node);
    int64_t features = 0;
    FV_TRY(count_features(node, &features));
    for (int i = 0; i < 2; i++) {
        const int64_t count = i ? attrs->scale.count : attrs->offset.count;
        FV_REQUIRE(count <= 1 || count == features,
                   "%s has %" PRId64 " numbers, but must have one, or one for each of the %" PRId64 " features",
                   scaler[i].name, count, features);
    }
    return fv_set_output(node, 0, FV_F32, fv_input_shape(node, 0));
}

/* Offsets may be far larger than what is left, so wide inputs are narrowed only afterward. */
static fv_status expand_scaler(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_scaler_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_input_dtype(node, 0) == FV_F64 ? FV_F64 : FV_F32;
    fv_tensor *y = fv_as(graph, inputs[0], dtype);
    if (attrs->offset.count)
        y = fv_sub(graph, y,
                   fv_as(graph, constant_floats(graph, &attrs->offset, FV_SHAPE(attrs->offset.count)), dtype));
    y = fv_as(graph, y, FV_F32);
    outputs[0] = attrs->scale.count
                     ? fv_mul(graph, y, constant_floats(graph, &attrs->scale, FV_SHAPE(attrs->scale.count)))
                     : fv_identity(graph, y);
    return fv_graph_status(graph);
}

static fv_status infer_extractor(fv_node *node) {
    int64_t features = 0;
    FV_TRY(count_features(node, &features));
    fv_shape shape = fv_input_shape(node, 0)->rank == 1 ? *FV_SHAPE(1, features) : *fv_input_shape(node, 0);
    shape.dims[shape.rank - 1] = fv_shape_count(fv_input_shape(node, 1));
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static fv_status expand_extractor(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    fv_tensor *indices = fv_shaped(graph, inputs[1], FV_SHAPE(fv_shape_count(fv_input_shape(node, 1))));
    outputs[0] = fv_shaped(graph, fv_gather(graph, inputs[0], indices, -1), fv_output_shape(node, 0));
    return fv_graph_status(graph);
}

/* clang-format off */
OPERATORS(linear,
    {.name = "LinearClassifier", .doc = "The class with the highest linear score, and all scores", ON_NUMBERS,
     FV_ATTR_TABLE(classifier, linear), .outputs = FV_PORTS({"Y"}, {"Z"}),
     .infer = infer_classifier, .expand = expand_classifier, .arithmetic = model_arithmetic},
    {.name = "LinearRegressor", .doc = "Linear predictions", ON_NUMBERS,
     FV_ATTR_TABLE(regressor, linear), .outputs = FV_PORTS({"Y"}),
     .infer = infer_regressor, .expand = expand_regressor, .arithmetic = model_arithmetic},
    {.name = "Scaler", .doc = "(x - offset) scale, for each feature", ON_NUMBERS,
     FV_ATTR_TABLE(scaler, scaler), .outputs = FV_PORTS({"Y"}), .infer = infer_scaler, .expand = expand_scaler},
    {.name = "ArrayFeatureExtractor", .doc = "Selects features by index", .domain = ML_DOMAIN,
     .inputs = FV_PORTS({"X"}, {"Y", 0, FV_TYPE(FV_I64)}), .outputs = FV_PORTS({"Z"}),
     .infer = infer_extractor, .expand = expand_extractor});
/* clang-format on */
