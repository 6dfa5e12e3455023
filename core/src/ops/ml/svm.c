/* Support vector machines, as two matrix products with the kernel function between them. */
#include "base/memory.h"
#include "common.h"

enum { GAMMA, OFFSET, DEGREE, PARAMETERS };

static fv_tensor *doubles(fv_graph *graph, const fv_floats *list, const fv_shape *shape) {
    return fv_cast(graph, fv_constant(graph, NULL, FV_ARRAY(FV_F32, shape, list->values)), FV_F64);
}

static fv_tensor *squared_norms(fv_graph *graph, fv_tensor *rows, bool keep) {
    return fv_reduce_over(graph, "ReduceSumSquare", rows, AXIS_BIT(1), keep);
}

/* [samples, vectors]. It is in float64, since a distance is the small difference of large products. */
static fv_tensor *similarities(const fv_svm_attrs *attrs, fv_graph *graph, fv_tensor *x, fv_tensor *vectors) {
    fv_tensor *products = fv_matmul(graph, x, fv_transpose(graph, vectors, NULL));
    const float *given = attrs->kernel_params.values;
    if (attrs->kernel_type == FV_SVM_LINEAR) return products;
    if (attrs->kernel_type == FV_SVM_RBF) {
        fv_tensor *squares = fv_add(graph, squared_norms(graph, x, true), squared_norms(graph, vectors, false));
        fv_tensor *distances = fv_sub(graph, squares, fv_add(graph, products, products));
        return fv_exp(graph, fv_with_scalar(graph, "Mul", distances, -given[GAMMA]));
    }
    fv_tensor *moved =
        fv_with_scalar(graph, "Add", fv_with_scalar(graph, "Mul", products, given[GAMMA]), given[OFFSET]);
    return attrs->kernel_type == FV_SVM_POLY ? fv_with_scalar(graph, "Pow", moved, given[DEGREE])
                                             : fv_tanh(graph, moved);
}

/* What the coefficients multiply: the similarities to `count` support vectors or, with none, the features. */
static fv_status make_terms(const fv_node *node, fv_graph *graph, fv_tensor **x, int64_t count) {
    const fv_svm_attrs *attrs = fv_node_attrs(node);
    fv_shape matrix;
    FV_TRY(sample_matrix(node, 0, &matrix));
    FV_TRY(check_length("support_vectors", attrs->support_vectors.count, scaled(count, matrix.dims[1]), false));
    FV_TRY(check_length("kernel_params", attrs->kernel_params.count, PARAMETERS,
                        !count || attrs->kernel_type == FV_SVM_LINEAR));
    *x = fv_shaped(graph, fv_as(graph, *x, FV_F64), &matrix);
    if (count)
        *x = similarities(attrs, graph, *x, doubles(graph, &attrs->support_vectors, FV_SHAPE(count, matrix.dims[1])));
    return fv_graph_status(graph);
}

static fv_status expand_regressor(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    const fv_svm_attrs *attrs = fv_node_attrs(node);
    fv_tensor *terms = inputs[0];
    FV_TRY(make_terms(node, graph, &terms, attrs->n_supports));
    FV_TRY(check_length("rho", attrs->rho.count, 1, false));
    fv_tensor *sums =
        fv_matmul(graph, terms, doubles(graph, &attrs->coefficients, FV_SHAPE(attrs->coefficients.count, 1)));
    fv_tensor *y = fv_cast(graph, fv_with_scalar(graph, "Add", sums, attrs->rho.values[0]), FV_F32);
    if (attrs->one_class)
        y = fv_where_else(graph, fv_with_scalar(graph, "Greater", y, 0), fv_constant_scalar(graph, FV_F32, 1), -1);
    return built(graph, fv_post_transform(graph, y, attrs->post_transform), outputs);
}

/* Each pair of classes has a contest. `weights` is [vectors, contests]: a vector has a coefficient for each class but
 * its own. `sides` is [contests, classes], with 1 for the class that a positive score favours and -1 for the other. */
static void arrange_contests(const fv_svm_attrs *attrs, int64_t vectors, float weights[], float sides[]) {
    const int64_t classes = attrs->vectors_per_class.count, contests = attrs->rho.count;
    for (int64_t own = 0, first = 0; own < classes; first += attrs->vectors_per_class.values[own++]) {
        for (int64_t row = 0; row < classes - 1; row++) {
            const int64_t other = row + (row >= own), low = fv_min(own, other), high = fv_max(own, other);
            const int64_t contest = low * (2 * classes - low - 1) / 2 + high - low - 1;
            sides[contest * classes + own] = own == low ? 1 : -1;
            for (int64_t i = first; i < first + attrs->vectors_per_class.values[own]; i++)
                weights[i * contests + contest] = attrs->coefficients.values[row * vectors + i];
        }
    }
}

/* ml.Coupling finds the probabilities of the classes from those of the contests between them. */
static fv_status infer_coupling(fv_node *node) {
    const fv_shape *contests = fv_input_shape(node, 0);
    int64_t classes = 2;
    FV_REQUIRE(contests->rank == 2, "the contests are no matrix");
    while (classes * (classes - 1) / 2 < contests->dims[1]) classes++;
    FV_TRY(check_length("a row of contests", contests->dims[1], classes * (classes - 1) / 2, false));
    return fv_set_output(node, 0, FV_F64, FV_SHAPE(contests->dims[0], classes));
}

/* Platt's sigmoid makes a probability of each contest's score. */
static fv_tensor *probabilities(const fv_svm_attrs *attrs, fv_graph *graph, fv_tensor *scores) {
    const fv_shape *row = FV_SHAPE(attrs->rho.count);
    fv_tensor *against =
        fv_add(graph, fv_mul(graph, scores, doubles(graph, &attrs->prob_a, row)), doubles(graph, &attrs->prob_b, row));
    return fv_apply(graph, "ml.Coupling", NULL, FV_INPUTS(fv_sigmoid(graph, fv_neg(graph, against))));
}

static fv_status classify(const fv_svm_attrs *attrs, fv_graph *graph, fv_tensor *merits, fv_tensor *scores,
                          fv_tensor *outputs[]) {
    fv_tensor *best = fv_arg_max(graph, merits, FV_ATTRS(arg, .axis = 1, .keepdims = 0));
    fv_tensor *labels = fv_constant_ints(graph, attrs->classlabels_ints.count, attrs->classlabels_ints.values);
    outputs[1] = fv_post_transform(graph, fv_cast(graph, scores, FV_F32), attrs->post_transform);
    return built(graph, fv_gather(graph, labels, best, 0), outputs);
}

/* Without support vectors each class has a row of coefficients, and all share a bias. */
static fv_status expand_linear(const fv_node *node, fv_graph *graph, fv_tensor *x, fv_tensor *outputs[]) {
    const fv_svm_attrs *attrs = fv_node_attrs(node);
    FV_TRY(make_terms(node, graph, &x, 0));
    const fv_shape *rows = FV_SHAPE(attrs->classlabels_ints.count, fv_tensor_shape(x)->dims[1]);
    FV_TRY(check_length("coefficients", attrs->coefficients.count, scaled(rows->dims[0], rows->dims[1]), false));
    FV_REQUIRE(attrs->rho.count, "rho is empty");
    fv_tensor *sums = fv_matmul(graph, x, fv_transpose(graph, doubles(graph, &attrs->coefficients, rows), NULL));
    fv_tensor *scores = fv_with_scalar(graph, "Add", sums, attrs->rho.values[0]);
    return classify(attrs, graph, scores, scores, outputs);
}

/* The class that wins most contests, with the classes' probabilities or else the contests' scores. A lone contest's is
 * given twice, first negated. */
static fv_status expand_classifier(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                   fv_tensor *outputs[]) {
    const fv_svm_attrs *attrs = fv_node_attrs(node);
    const int64_t classes = attrs->classlabels_ints.count, contests = classes * (classes - 1) / 2;
    int64_t vectors = 0;
    for (int64_t i = 0; i < attrs->vectors_per_class.count; i++) vectors += attrs->vectors_per_class.values[i];
    FV_REQUIRE(classes >= 2, "it needs two class labels or more");
    if (!vectors) return expand_linear(node, graph, inputs[0], outputs);
    FV_TRY(check_length("prob_a", attrs->prob_a.count, contests, true));
    FV_TRY(check_length("prob_b", attrs->prob_b.count, attrs->prob_a.count, false));
    FV_TRY(check_length("vectors_per_class", attrs->vectors_per_class.count, classes, false));
    FV_TRY(check_length("coefficients", attrs->coefficients.count, scaled(vectors, classes - 1), false));
    FV_TRY(check_length("rho", attrs->rho.count, contests, false));
    fv_tensor *terms = inputs[0];
    FV_TRY(make_terms(node, graph, &terms, vectors));
    float *tables = NULL;
    FV_TRY(fv_new(tables, (vectors + classes) * contests));
    arrange_contests(attrs, vectors, tables, tables + vectors * contests);
    fv_tensor *weights = doubles(graph, &(fv_floats){.values = tables}, FV_SHAPE(vectors, contests));
    fv_tensor *sides = doubles(graph, &(fv_floats){.values = tables + vectors * contests}, FV_SHAPE(contests, classes));
    free(tables);
    fv_tensor *scores =
        fv_add(graph, fv_matmul(graph, terms, weights), doubles(graph, &attrs->rho, FV_SHAPE(contests)));
    fv_tensor *signs =
        fv_where_else(graph, fv_with_scalar(graph, "Greater", scores, 0), fv_constant_scalar(graph, FV_F64, 1), -1);
    if (attrs->prob_a.count)
        scores = probabilities(attrs, graph, scores);
    else if (contests == 1)
        scores = fv_concat(graph, 1, FV_INPUTS(fv_neg(graph, scores), scores));
    return classify(attrs, graph, fv_matmul(graph, signs, sides), scores, outputs);
}

#define ROW(field, ...) FV_ATTR(fv_svm_attrs, field, __VA_ARGS__)
#define ROWS                                                                                                           \
    ROW(kernel_type, FV_CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"), .doc = "The kernel function"),                    \
        ROW(kernel_params, .doc = "Its gamma, offset and degree"), ROW(support_vectors, .doc = "A row for each"),      \
        ROW(coefficients, .doc = "Their weights"), ROW(rho, .doc = "The bias of each score"),                          \
        POST_TRANSFORM_ROW(fv_svm_attrs)

static const fv_attr regressor[] = {
    ROWS,
    ROW(n_supports, .non_negative = true, .doc = "Support vectors"),
    ROW(one_class, .max = 1, .doc = "Whether to give only the sign"),
};

static const fv_attr classifier[] = {
    ROWS,
    ROW(vectors_per_class, .max = INT32_MAX, .doc = "Support vectors of each class"),
    ROW(classlabels_ints, .doc = "A label for each class"),
    ROW(prob_a, .doc = "For probabilities: the slope of each pair's sigmoid"),
    ROW(prob_b, .doc = "Its offset"),
};

/* clang-format off */
OPERATORS(svm,
    {.name = "SVMRegressor", .doc = "Prediction of a support vector machine", ON_NUMBERS,
     FV_ATTR_TABLE(regressor, svm), .outputs = FV_PORTS({"Y"}), .expand = expand_regressor},
    {.name = "SVMClassifier",
     .doc = "The class that wins against most others, and each pair's score or each class's probability",
     ON_NUMBERS, FV_ATTR_TABLE(classifier, svm), .outputs = FV_PORTS({"Y"}, {"Z"}), .expand = expand_classifier},
    {.name = "ml.Coupling", .doc = "Probabilities of classes from those of their pairs", .flags = FV_OP_PRIVATE,
     .inputs = FV_PORTS({"pairs", 0, FV_TYPE(FV_F64)}), .outputs = FV_PORTS({"classes"}), .infer = infer_coupling,
     ROW_BY_ROW});
/* clang-format on */
