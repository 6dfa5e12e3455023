/* Attributes of the trees, support vector machines and encoders of the domain ai.onnx.ml. <fovea/ops/nn.h> has the
 * linear models. Names and meanings are ONNX's, and fv_apply() makes the nodes. */
#ifndef FOVEA_OPS_ML_H
#define FOVEA_OPS_ML_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* ---- Trees ---- */

enum { FV_TREES_AVERAGE, FV_TREES_SUM, FV_TREES_MIN, FV_TREES_MAX };
enum { FV_BRANCH_LEQ, FV_BRANCH_LT, FV_BRANCH_GTE, FV_BRANCH_GT, FV_BRANCH_EQ, FV_BRANCH_NEQ, FV_BRANCH_MEMBER };

typedef struct fv_tree_ensemble_attrs {
    size_t struct_size;
    int64_t n_targets, aggregate_function, post_transform;
    fv_ints tree_roots, nodes_featureids, nodes_missing_value_tracks_true;
    fv_ints nodes_truenodeids, nodes_trueleafs, nodes_falsenodeids, nodes_falseleafs;
    const fv_array *nodes_modes, *nodes_splits, *nodes_hitrates, *membership_values;
    fv_ints leaf_targetids;
    const fv_array *leaf_weights;
    fv_ints leaf_lengths; /* not in ONNX: a leaf counts so many leaves from itself on, or just itself without this */
} fv_tree_ensemble_attrs;
#define fv_tree_ensemble_defaults .aggregate_function = FV_TREES_SUM,

/* TreeEnsembleRegressor and TreeEnsembleClassifier. */
typedef struct fv_forest_attrs {
    size_t struct_size;
    int64_t post_transform;
    int64_t n_targets, aggregate_function; /* of a regressor */
    fv_ints classlabels_int64s;            /* of a classifier */
    fv_ints nodes_treeids, nodes_nodeids, nodes_featureids, nodes_truenodeids, nodes_falsenodeids;
    fv_ints nodes_missing_value_tracks_true;
    fv_strings nodes_modes;
    fv_floats nodes_values, nodes_hitrates, base_values;
    const fv_array *nodes_values_as_tensor, *nodes_hitrates_as_tensor, *base_values_as_tensor;
    union {
        fv_ints target_treeids, class_treeids;
    };
    union {
        fv_ints target_nodeids, class_nodeids;
    };
    union {
        fv_ints target_ids, class_ids;
    };
    union {
        fv_floats target_weights, class_weights;
    };
    union {
        const fv_array *target_weights_as_tensor, *class_weights_as_tensor;
    };
} fv_forest_attrs;
#define fv_forest_defaults .aggregate_function = FV_TREES_SUM,

/* ---- Support vectors ---- */

enum { FV_SVM_LINEAR, FV_SVM_POLY, FV_SVM_RBF, FV_SVM_SIGMOID };

/* SVMRegressor and SVMClassifier. */
typedef struct fv_svm_attrs {
    size_t struct_size;
    int64_t kernel_type, post_transform;
    fv_floats kernel_params, support_vectors, coefficients, rho;
    int64_t n_supports, one_class; /* of a regressor; the rest is a classifier's */
    fv_ints vectors_per_class, classlabels_ints;
    fv_floats prob_a, prob_b;
} fv_svm_attrs;
#define fv_svm_defaults

/* ---- Encoders ---- */

typedef struct fv_imputer_attrs {
    size_t struct_size;
    fv_floats imputed_value_floats;
    fv_ints imputed_value_int64s;
    int64_t replaced_value_int64;
    float replaced_value_float;
    uint32_t reserved;
} fv_imputer_attrs;
#define fv_imputer_defaults

typedef struct fv_label_encoder_attrs {
    size_t struct_size;
    fv_ints keys_int64s, values_int64s;
    fv_floats keys_floats, values_floats;
    const fv_array *keys_tensor, *values_tensor, *default_tensor;
    int64_t default_int64;
    float default_float;
    uint32_t reserved;
    fv_strings keys_strings, values_strings;
    const char *default_string; /* NULL is "_Unused" */
} fv_label_encoder_attrs;
#define fv_label_encoder_defaults .default_int64 = -1, .default_float = -0.0F,

typedef struct fv_category_mapper_attrs {
    size_t struct_size;
    fv_ints cats_int64s;
    fv_strings cats_strings;
    int64_t default_int64;
    const char *default_string; /* NULL is "_Unused" */
} fv_category_mapper_attrs;
#define fv_category_mapper_defaults .default_int64 = -1,

typedef struct fv_one_hot_encoder_attrs {
    size_t struct_size;
    fv_ints cats_int64s;
    int64_t zeros;
    fv_strings cats_strings;
} fv_one_hot_encoder_attrs;
#define fv_one_hot_encoder_defaults .zeros = 1,

typedef struct fv_feature_vectorizer_attrs {
    size_t struct_size;
    fv_ints inputdimensions;
} fv_feature_vectorizer_attrs;
#define fv_feature_vectorizer_defaults

/* ---- Maps ---- */

typedef struct fv_zip_map_attrs {
    size_t struct_size;
    fv_ints classlabels_int64s;
    fv_strings classlabels_strings;
} fv_zip_map_attrs;
#define fv_zip_map_defaults

typedef struct fv_dict_vectorizer_attrs {
    size_t struct_size;
    fv_ints int64_vocabulary;
    fv_strings string_vocabulary;
} fv_dict_vectorizer_attrs;
#define fv_dict_vectorizer_defaults

enum { FV_MAP_TO_FLOAT, FV_MAP_TO_STRING, FV_MAP_TO_INT64 };
enum { FV_MAP_DENSE, FV_MAP_SPARSE };

typedef struct fv_cast_map_attrs {
    size_t struct_size;
    int64_t cast_to, map_form, max_map;
} fv_cast_map_attrs;
#define fv_cast_map_defaults .max_map = 1,

FV_END_DECLS
#endif
