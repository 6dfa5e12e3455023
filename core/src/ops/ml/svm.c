/* SVMRegressor, as two matrix products with the kernel function between them. */
#include "common.h"

enum { GAMMA, OFFSET, DEGREE, PARAMETERS };

static fv_tensor *doubles(fv_graph *graph, const fv_floats *list, const fv_shape *shape) {
    return fv_cast(graph, fv_constant(graph, NULL, FV_ARRAY(FV_F32, shape, list->values)), FV_F64);
}

static fv_tensor *squared_norms(fv_graph *graph, fv_tensor *rows, bool keep) {
    return fv_reduce_over(graph, "ReduceSumSquare", rows, AXIS_BIT(1), keep);
}

/* [samples, vectors]. It is in float64, since a distance is the small difference of large products. */
static fv_tensor *similarities(const fv_svm_regressor_attrs *attrs, fv_graph *graph, fv_tensor *x, fv_tensor *vectors) {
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

/* Without support vectors the coefficients are those of the features. */
static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_svm_regressor_attrs *attrs = fv_node_attrs(node);
    fv_shape matrix;
    FV_TRY(sample_matrix(node, 0, &matrix));
    const int64_t count = attrs->n_supports, features = matrix.dims[1], terms = count ? count : features;
    FV_TRY(check_length("coefficients", attrs->coefficients.count, terms, false));
    FV_TRY(check_length("support_vectors", attrs->support_vectors.count, scaled(count, features), false));
    FV_TRY(check_length("kernel_params", attrs->kernel_params.count, PARAMETERS,
                        !count || attrs->kernel_type == FV_SVM_LINEAR));
    FV_TRY(check_length("rho", attrs->rho.count, 1, false));
    fv_tensor *x = fv_shaped(graph, fv_as(graph, inputs[0], FV_F64), &matrix);
    if (count) x = similarities(attrs, graph, x, doubles(graph, &attrs->support_vectors, FV_SHAPE(count, features)));
    fv_tensor *sums = fv_matmul(graph, x, doubles(graph, &attrs->coefficients, FV_SHAPE(terms, 1)));
    fv_tensor *y = fv_cast(graph, fv_with_scalar(graph, "Add", sums, attrs->rho.values[0]), FV_F32);
    if (attrs->one_class)
        y = fv_where_else(graph, fv_with_scalar(graph, "Greater", y, 0), fv_constant_scalar(graph, FV_F32, 1), -1);
    return built(graph, fv_post_transform(graph, y, attrs->post_transform), outputs);
}

#define ROW(field, ...) FV_ATTR(fv_svm_regressor_attrs, field, __VA_ARGS__)

static const fv_attr attributes[] = {
    ROW(kernel_type, FV_CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"), .doc = "The kernel function"),
    ROW(kernel_params, .doc = "Its gamma, offset and degree"),
    ROW(n_supports, .non_negative = true, .doc = "Support vectors"),
    ROW(support_vectors, .doc = "A row for each"),
    ROW(coefficients, .doc = "A weight for each"),
    ROW(rho, .doc = "The bias"),
    ROW(one_class, .max = 1, .doc = "Whether to give only the sign"),
    POST_TRANSFORM_ROW(fv_svm_regressor_attrs),
};

/* clang-format off */
OPERATORS(svm,
    {.name = "SVMRegressor", .domain = ML_DOMAIN, .doc = "Prediction of a support vector machine",
     FV_ATTR_TABLE(attributes, svm_regressor), .inputs = FV_PORTS({"X", 0, FV_NUMBER_TYPES}),
     .outputs = FV_PORTS({"Y"}), .expand = expand});
/* clang-format on */
