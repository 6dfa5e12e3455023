/* Attributes of the operators on sequences and optionals. Names and meanings are ONNX's, and fv_apply() makes the
 * nodes. <fovea/ops/flow.h> has SequenceMap's. */
#ifndef FOVEA_OPS_SEQUENCES_H
#define FOVEA_OPS_SEQUENCES_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

typedef struct fv_sequence_empty_attrs {
    size_t struct_size;
    int64_t dtype;
} fv_sequence_empty_attrs;
#define fv_sequence_empty_defaults .dtype = FV_F32,

typedef struct fv_split_to_sequence_attrs {
    size_t struct_size;
    int64_t axis, keepdims;
} fv_split_to_sequence_attrs;
#define fv_split_to_sequence_defaults .keepdims = 1,

typedef struct fv_concat_from_sequence_attrs {
    size_t struct_size;
    int64_t axis, new_axis;
} fv_concat_from_sequence_attrs;
#define fv_concat_from_sequence_defaults .axis = FV_ABSENT,

typedef struct fv_optional_attrs {
    size_t struct_size;
    fv_ints type; /* what an empty one would hold, as for fv_tensor_declare_contents() but with no end mark */
} fv_optional_attrs;
#define fv_optional_defaults

FV_END_DECLS
#endif
