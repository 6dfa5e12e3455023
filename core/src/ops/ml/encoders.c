/* Steps that prepare numeric features for a model. All run as their expansions. */
#include "common.h"

/* In the one of its three forms that is given. */
static fv_array list_of(const fv_ints *ints, const fv_floats *floats, const fv_array *tensor) {
    return ints->count ? *FV_ARRAY(FV_I64, FV_SHAPE(ints->count), ints->values) : floats_or(floats, tensor);
}

/* Equal, but a NaN matches a NaN. */
static fv_tensor *matches(fv_graph *graph, fv_tensor *a, fv_tensor *b) {
    fv_tensor *equal = fv_equal(graph, a, b);
    if (!fv_is_float(fv_tensor_dtype(a))) return equal;
    fv_tensor *both = fv_apply(graph, "And", NULL,
                               FV_INPUTS(fv_apply(graph, "IsNaN", NULL, 1, &a), fv_apply(graph, "IsNaN", NULL, 1, &b)));
    return fv_apply(graph, "Or", NULL, FV_INPUTS(equal, both));
}

static fv_tensor *number_of(fv_graph *graph, fv_dtype dtype, int64_t integer, float real) {
    return fv_is_float(dtype) ? fv_constant_scalar(graph, dtype, real)
                              : fv_as(graph, fv_constant(graph, NULL, FV_ARRAY(FV_I64, FV_SCALAR, &integer)), dtype);
}

static fv_status expand_imputer(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_imputer_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const fv_array fills = list_of(&attrs->imputed_value_int64s, &attrs->imputed_value_floats, NULL);
    fv_shape matrix;
    FV_TRY(sample_matrix(node, 0, &matrix));
    if (length_of(&fills) != 1)
        FV_TRY(check_length("the list of imputed values", length_of(&fills), matrix.dims[1], false));
    fv_tensor *missing =
        matches(graph, inputs[0], number_of(graph, dtype, attrs->replaced_value_int64, attrs->replaced_value_float));
    return built(graph, fv_where(graph, missing, fv_as(graph, fv_constant(graph, NULL, &fills), dtype), inputs[0]),
                 outputs);
}

/* The last key that matches wins. Keys count from 1, which leaves 0 for the default. */
static fv_status expand_labels(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_label_encoder_attrs *attrs = fv_node_attrs(node);
    const fv_array keys = list_of(&attrs->keys_int64s, &attrs->keys_floats, attrs->keys_tensor);
    const fv_array values = list_of(&attrs->values_int64s, &attrs->values_floats, attrs->values_tensor);
    FV_REQUIRE(length_of(&keys), "it has no keys");
    FV_TRY(check_length("the list of values", length_of(&values), length_of(&keys), false));
    FV_TRY(check_length("default_tensor", length_of(attrs->default_tensor), 1, !attrs->default_tensor));
    fv_tensor *otherwise = attrs->default_tensor
                               ? fv_constant(graph, NULL, attrs->default_tensor)
                               : number_of(graph, values.dtype, attrs->default_int64, attrs->default_float);
    fv_tensor *table =
        fv_concat(graph, 0, FV_INPUTS(fv_shaped(graph, otherwise, FV_SHAPE(1)), fv_constant(graph, NULL, &values)));
    fv_tensor *found = matches(graph, fv_unsqueeze(graph, inputs[0], FV_AXES(-1)), fv_constant(graph, NULL, &keys));
    fv_tensor *places =
        fv_where_else(graph, found, fv_with_scalar(graph, "Add", fv_count_along(graph, length_of(&keys), 0), 1), 0);
    fv_tensor *last = fv_reduce_over(graph, "ReduceMax", places, AXIS_BIT(fv_input_shape(node, 0)->rank), false);
    return built(graph, fv_gather(graph, table, last, 0), outputs);
}

/* Where an unknown category is an error, it indexes past the end of a list of one. */
static fv_status expand_one_hot(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_one_hot_encoder_attrs *attrs = fv_node_attrs(node);
    fv_tensor *x = fv_unsqueeze(graph, fv_as(graph, inputs[0], FV_I64), FV_AXES(-1));
    fv_tensor *categories = fv_constant_ints(graph, attrs->cats_int64s.count, attrs->cats_int64s.values);
    fv_tensor *y = fv_cast(graph, fv_equal(graph, x, categories), FV_F32);
    if (attrs->zeros) return built(graph, y, outputs);
    fv_tensor *known = fv_reduce_over(graph, "ReduceMax", y, AXIS_BIT(fv_input_shape(node, 0)->rank), true);
    fv_tensor *unknown = fv_cast(graph, fv_with_scalar(graph, "Equal", known, 0), FV_I64);
    fv_tensor *one = fv_gather(graph, fv_reshape(graph, fv_constant_scalar(graph, FV_F32, 1), FV_SHAPE(1)), unknown, 0);
    return built(graph, fv_mul(graph, y, one), outputs);
}

/* Each input is cut, or padded with zeros, to its stated width. */
static fv_status expand_vectorizer(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                   fv_tensor *outputs[]) {
    const fv_ints *widths = &((const fv_feature_vectorizer_attrs *)fv_node_attrs(node))->inputdimensions;
    FV_TRY(check_length("inputdimensions", widths->count, fv_node_input_count(node), false));
    for (int i = 0; i < widths->count; i++) {
        fv_shape matrix;
        FV_TRY(sample_matrix(node, i, &matrix));
        fv_tensor *rows = fv_shaped(graph, fv_as(graph, inputs[i], FV_F32), &matrix);
        fv_tensor *part = fv_pad(graph, rows, FV_AXES(0, 0, 0, widths->values[i] - matrix.dims[1]), NULL);
        outputs[0] = i ? fv_concat(graph, 1, FV_INPUTS(outputs[0], part)) : part;
    }
    return fv_graph_status(graph);
}

static const fv_attr imputer[] = {
    FV_ATTR(fv_imputer_attrs, replaced_value_float, .doc = "What marks a missing float"),
    FV_ATTR(fv_imputer_attrs, replaced_value_int64, .doc = "What marks a missing integer"),
    FV_ATTR(fv_imputer_attrs, imputed_value_floats, .doc = "What replaces it: one number, or one for each feature"),
    FV_ATTR(fv_imputer_attrs, imputed_value_int64s, .doc = "The same"),
};

#define ROW(field, text) FV_ATTR(fv_label_encoder_attrs, field, .doc = (text))

static const fv_attr labels[] = {
    ROW(keys_int64s, "What to look for"),         ROW(keys_floats, "The same"),   ROW(keys_tensor, "The same"),
    ROW(values_int64s, "What each becomes"),      ROW(values_floats, "The same"), ROW(values_tensor, "The same"),
    ROW(default_int64, "What any other becomes"), ROW(default_float, "The same"), ROW(default_tensor, "The same"),
};

static const fv_attr one_hot[] = {
    FV_ATTR(fv_one_hot_encoder_attrs, cats_int64s, .required = true, .doc = "The categories"),
    FV_ATTR(fv_one_hot_encoder_attrs, zeros, .max = 1, .doc = "Whether any other gives zeros rather than an error"),
};

static const fv_attr vectorizer[] = {
    FV_ATTR(fv_feature_vectorizer_attrs, inputdimensions, .non_negative = true, .doc = "Features of each input"),
};

#define ENCODER(flags)                                                                                                 \
    .domain = ML_DOMAIN, .inputs = FV_PORTS({"X", flags, FV_NUMBER_TYPES}), .outputs = FV_PORTS({"Y"})

/* clang-format off */
OPERATORS(encoders,
    {.name = "Imputer", .doc = "Replaces missing values", ENCODER(0),
     FV_ATTR_TABLE(imputer, imputer), .expand = expand_imputer},
    {.name = "LabelEncoder", .doc = "Maps numbers by a table", ENCODER(0),
     FV_ATTR_TABLE(labels, label_encoder), .expand = expand_labels},
    {.name = "OneHotEncoder", .doc = "A new axis, on which each value marks its category", ENCODER(0),
     FV_ATTR_TABLE(one_hot, one_hot_encoder), .expand = expand_one_hot},
    {.name = "FeatureVectorizer", .doc = "Joins features into one matrix", ENCODER(FV_PORT_VARIADIC),
     FV_ATTR_TABLE(vectorizer, feature_vectorizer), .expand = expand_vectorizer});
/* clang-format on */
