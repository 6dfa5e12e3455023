/* Operators that make maps and take them. Only a run tells what a map holds. */
#include "common.h"

static fv_status infer_zip(fv_node *node) {
    const fv_zip_map_attrs *attrs = fv_node_attrs(node);
    const fv_array labels = ints_or(&attrs->classlabels_int64s, &attrs->classlabels_strings);
    fv_shape matrix;
    FV_TRY(sample_matrix(node, 0, &matrix));
    FV_TRY(check_length("the list of labels", length_of(&labels), matrix.dims[1], false));
    return fv_set_output(node, 0, FV_SEQUENCE, FV_SCALAR);
}

static fv_status infer_vectorizer(fv_node *node) {
    const fv_dict_vectorizer_attrs *attrs = fv_node_attrs(node);
    FV_REQUIRE(!attrs->int64_vocabulary.count != !attrs->string_vocabulary.count, "it needs exactly one vocabulary");
    return FV_OK;
}

static fv_status infer_cast(fv_node *node) {
    static const fv_dtype results[] = {FV_F32, FV_STRING, FV_I64};
    return fv_set_output(node, 0, results[((const fv_cast_map_attrs *)fv_node_attrs(node))->cast_to], NULL);
}

static const fv_attr zip[] = {
    FV_ATTR(fv_zip_map_attrs, classlabels_int64s, .doc = "The key for each column"),
    FV_ATTR(fv_zip_map_attrs, classlabels_strings, .doc = "The same"),
};

static const fv_attr vectorizer[] = {
    FV_ATTR(fv_dict_vectorizer_attrs, int64_vocabulary, .doc = "The key for each column"),
    FV_ATTR(fv_dict_vectorizer_attrs, string_vocabulary, .doc = "The same"),
};

static const fv_attr cast[] = {
    FV_ATTR(fv_cast_map_attrs, cast_to, FV_CHOICES("TO_FLOAT", "TO_STRING", "TO_INT64"), .doc = "Type of the result"),
    FV_ATTR(fv_cast_map_attrs, map_form, FV_CHOICES("DENSE", "SPARSE"),
            .doc = "Whether keys only order, or are columns"),
    FV_ATTR(fv_cast_map_attrs, max_map, .min = 1, .doc = "Columns of the sparse form"),
};

#define ON_A_MAP                                                                                                       \
    .domain = ML_DOMAIN, .inputs = FV_PORTS({"X", 0, FV_TYPE(FV_MAP)}), .outputs = FV_PORTS({"Y"}),                    \
    .flags = FV_OP_DYNAMIC

/* clang-format off */
OPERATORS(maps,
    {.name = "ZipMap", .domain = ML_DOMAIN, .doc = "A sequence with a map from labels to scores for each row",
     .inputs = FV_PORTS({"X", 0, FV_TYPE(FV_F32)}), .outputs = FV_PORTS({"Z"}), FV_ATTR_TABLE(zip, zip_map),
     .infer = infer_zip},
    {.name = "DictVectorizer", .doc = "A row with the value for each key of a vocabulary", ON_A_MAP,
     FV_ATTR_TABLE(vectorizer, dict_vectorizer), .infer = infer_vectorizer},
    {.name = "CastMap", .doc = "A row of the values, in the order of their keys", ON_A_MAP,
     FV_ATTR_TABLE(cast, cast_map), .infer = infer_cast});
/* clang-format on */
