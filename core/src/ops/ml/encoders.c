/* Steps that prepare features for a model. All run as their expansions. */
#include "common.h"

#define FEATURE_TYPES (FV_NUMBER_TYPES | FV_TYPE(FV_STRING))

/* In the one of its forms that is given. */
static fv_array list_of(const fv_ints *ints, const fv_strings *strings, const fv_floats *floats,
                        const fv_array *tensor) {
    return ints->count || strings->count ? ints_or(ints, strings) : floats_or(floats, tensor);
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
    const fv_array fills = list_of(&attrs->imputed_value_int64s, &(fv_strings){0}, &attrs->imputed_value_floats, NULL);
    fv_shape matrix;
    FV_TRY(sample_matrix(node, 0, &matrix));
    if (length_of(&fills) != 1)
        FV_TRY(check_length("the list of imputed values", length_of(&fills), matrix.dims[1], false));
    fv_tensor *missing =
        matches(graph, inputs[0], number_of(graph, dtype, attrs->replaced_value_int64, attrs->replaced_value_float));
    return built(graph, fv_where(graph, missing, fv_as(graph, fv_constant(graph, NULL, &fills), dtype), inputs[0]),
                 outputs);
}

/* ml.Lookup gives the place of the last key that matches. Keys count from 1, which leaves 0 for none. */
static fv_status infer_lookup(fv_node *node) { return fv_set_output(node, 0, FV_I64, fv_input_shape(node, 0)); }

static void field_lookup(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    inputs[0] = *output;
}

static fv_status expand_lookup(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    fv_tensor *found = matches(graph, fv_unsqueeze(graph, inputs[0], FV_AXES(-1)), inputs[1]);
    fv_tensor *places = fv_with_scalar(graph, "Add", fv_count_along(graph, fv_input_shape(node, 1)->dims[0], 0), 1);
    return built(graph,
                 fv_reduce_over(graph, "ReduceMax", fv_where_else(graph, found, places, 0),
                                AXIS_BIT(fv_input_shape(node, 0)->rank), false),
                 outputs);
}

static fv_tensor *default_label(fv_graph *graph, const fv_label_encoder_attrs *attrs, fv_dtype dtype) {
    const char *text = attrs->default_string ? attrs->default_string : "_Unused";
    if (attrs->default_tensor) return fv_constant(graph, NULL, attrs->default_tensor);
    if (dtype == FV_STRING) return fv_constant(graph, NULL, FV_ARRAY(FV_STRING, FV_SCALAR, &text));
    return number_of(graph, dtype, attrs->default_int64, attrs->default_float);
}

static fv_status expand_labels(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_label_encoder_attrs *attrs = fv_node_attrs(node);
    const fv_array keys = list_of(&attrs->keys_int64s, &attrs->keys_strings, &attrs->keys_floats, attrs->keys_tensor);
    const fv_array values =
        list_of(&attrs->values_int64s, &attrs->values_strings, &attrs->values_floats, attrs->values_tensor);
    FV_REQUIRE(length_of(&keys), "it has no keys");
    FV_REQUIRE(keys.dtype == fv_input_dtype(node, 0), "X is %s, but the keys are %s",
               fv_dtype_name(fv_input_dtype(node, 0)), fv_dtype_name(keys.dtype));
    FV_TRY(check_length("the list of values", length_of(&values), length_of(&keys), false));
    FV_TRY(check_length("default_tensor", length_of(attrs->default_tensor), 1, !attrs->default_tensor));
    fv_tensor *otherwise = fv_shaped(graph, default_label(graph, attrs, values.dtype), FV_SHAPE(1));
    fv_tensor *table = fv_concat(graph, 0, FV_INPUTS(otherwise, fv_constant(graph, NULL, &values)));
    fv_tensor *places = fv_apply(graph, "ml.Lookup", NULL, FV_INPUTS(inputs[0], fv_constant(graph, NULL, &keys)));
    return built(graph, fv_gather(graph, table, places, 0), outputs);
}

static fv_status expand_mapper(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_category_mapper_attrs *attrs = fv_node_attrs(node);
    fv_label_encoder_attrs table =
        *FV_ATTRS(label_encoder, .default_int64 = attrs->default_int64, .default_string = attrs->default_string);
    const bool from_strings = fv_input_dtype(node, 0) == FV_STRING;
    *(from_strings ? &table.keys_strings : &table.values_strings) = attrs->cats_strings;
    *(from_strings ? &table.values_int64s : &table.keys_int64s) = attrs->cats_int64s;
    return built(graph, fv_apply(graph, "LabelEncoder", &table, 1, inputs), outputs);
}

/* Where an unknown category is an error, it indexes past the end of a list of one. */
static fv_status expand_one_hot(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_one_hot_encoder_attrs *attrs = fv_node_attrs(node);
    const fv_array categories = ints_or(&attrs->cats_int64s, &attrs->cats_strings);
    FV_REQUIRE(length_of(&categories) && (categories.dtype == FV_STRING) == (fv_input_dtype(node, 0) == FV_STRING),
               "X is %s, but it has no such categories", fv_dtype_name(fv_input_dtype(node, 0)));
    fv_tensor *x = fv_unsqueeze(graph, fv_as(graph, inputs[0], categories.dtype), FV_AXES(-1));
    fv_tensor *y = fv_cast(graph, fv_equal(graph, x, fv_constant(graph, NULL, &categories)), FV_F32);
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
    ROW(keys_int64s, "What to look for"),
    ROW(keys_floats, "The same"),
    ROW(keys_tensor, "The same"),
    ROW(values_int64s, "What each becomes"),
    ROW(values_floats, "The same"),
    ROW(values_tensor, "The same"),
    ROW(default_int64, "What any other becomes"),
    ROW(default_float, "The same"),
    ROW(default_tensor, "The same"),
    ROW(keys_strings, "Keys that are strings"),
    ROW(values_strings, "Such values"),
    ROW(default_string, "Such a default"),
};

static const fv_attr mapper[] = {
    FV_ATTR(fv_category_mapper_attrs, cats_strings, .required = true, .doc = "The name of each category"),
    FV_ATTR(fv_category_mapper_attrs, cats_int64s, .required = true, .doc = "Its number"),
    FV_ATTR(fv_category_mapper_attrs, default_int64, .doc = "The number for any other name"),
    FV_ATTR(fv_category_mapper_attrs, default_string, .doc = "The name for any other number"),
};

static const fv_attr one_hot[] = {
    FV_ATTR(fv_one_hot_encoder_attrs, cats_int64s, .doc = "The categories"),
    FV_ATTR(fv_one_hot_encoder_attrs, cats_strings, .doc = "The same"),
    FV_ATTR(fv_one_hot_encoder_attrs, zeros, .max = 1, .doc = "Whether any other gives zeros rather than an error"),
};

static const fv_attr vectorizer[] = {
    FV_ATTR(fv_feature_vectorizer_attrs, inputdimensions, .non_negative = true, .doc = "Features of each input"),
};

#define ENCODER(...) .domain = ML_DOMAIN, .inputs = FV_PORTS({"X", __VA_ARGS__}), .outputs = FV_PORTS({"Y"})

/* clang-format off */
OPERATORS(encoders,
    {.name = "Imputer", .doc = "Replaces missing values", ENCODER(0, FV_NUMBER_TYPES),
     FV_ATTR_TABLE(imputer, imputer), .expand = expand_imputer},
    {.name = "LabelEncoder", .doc = "Maps numbers or strings by a table", ENCODER(0, FEATURE_TYPES),
     FV_ATTR_TABLE(labels, label_encoder), .expand = expand_labels},
    {.name = "CategoryMapper", .doc = "Maps names to numbers, or back", ENCODER(0, FV_TYPE(FV_I64) | FV_TYPE(FV_STRING)),
     FV_ATTR_TABLE(mapper, category_mapper), .expand = expand_mapper},
    {.name = "ml.Lookup", .doc = "The place of each element among keys", .flags = FV_OP_PRIVATE,
     .inputs = FV_PORTS({"X", 0, FEATURE_TYPES}, {"keys", FV_PORT_STATIC | FV_PORT_LIKE_FIRST}),
     .outputs = FV_PORTS({"places"}), .infer = infer_lookup, .expand = expand_lookup, .field = field_lookup,
     .crop = fv_crop_aligned},
    {.name = "OneHotEncoder", .doc = "A new axis, on which each value marks its category", ENCODER(0, FEATURE_TYPES),
     FV_ATTR_TABLE(one_hot, one_hot_encoder), .expand = expand_one_hot},
    {.name = "FeatureVectorizer", .doc = "Joins features into one matrix", ENCODER(FV_PORT_VARIADIC, FV_NUMBER_TYPES),
     FV_ATTR_TABLE(vectorizer, feature_vectorizer), .expand = expand_vectorizer});
/* clang-format on */
