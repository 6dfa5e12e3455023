/* Sequences. Only a run can tell what one holds, so taking a tensor out is dynamic. Before it comes to that, a plan
 * does away with those whose items it can follow: see recipes/sequences.c. */
#include "base/memory.h"
#include "ops/shape/common.h"

#include <fovea/ops/sequences.h>
#include <fovea/ops/shape.h>
#include <inttypes.h>

enum { MOST_PARTS = 1 << 16 };

static fv_status gives_sequence(fv_node *node) { return fv_set_output(node, 0, FV_SEQUENCE, FV_SCALAR); }
static fv_status infer_length(fv_node *node) { return fv_set_output(node, 0, FV_I64, FV_SCALAR); }
static fv_status infer_at(fv_node *node) { return fv_require_single(node, 1); }

static fv_status infer_insert(fv_node *node) {
    FV_TRY(fv_require_single(node, 2));
    return gives_sequence(node);
}

static fv_status infer_erase(fv_node *node) {
    FV_TRY(fv_require_single(node, 1));
    return gives_sequence(node);
}

static fv_status infer_concat(fv_node *node) {
    (void)node;
    return FV_OK;
}

/* ---- SplitToSequence, whose `split` is a list of lengths or one length for all ---- */

static bool lists_lengths(const fv_node *node) { return fv_node_input(node, 1) && fv_input_shape(node, 1)->rank; }

static int64_t part_length(const fv_node *node, int64_t index) {
    if (!lists_lengths(node)) return fv_static_integer(node, 1, 1);
    return fv_load_integer(fv_input_data(node, 1), fv_input_dtype(node, 1), index);
}

static fv_status count_parts(const fv_node *node, int64_t *axis, int64_t *count) {
    const fv_shape *shape = fv_input_shape(node, 0);
    FV_TRY(fv_resolve_axis(((const fv_split_to_sequence_attrs *)fv_node_attrs(node))->axis, shape->rank, axis));
    int64_t left = shape->dims[*axis];
    if (!lists_lengths(node)) {
        FV_REQUIRE(part_length(node, 0) > 0, "parts cannot be %" PRId64 " long", part_length(node, 0));
        *count = fv_ceil_div(left, part_length(node, 0));
        return FV_OK;
    }
    *count = fv_shape_count(fv_input_shape(node, 1));
    for (int64_t i = 0; i < *count; left -= part_length(node, i++))
        FV_REQUIRE(part_length(node, i) >= 0 && part_length(node, i) <= left,
                   "part %" PRId64 " is %" PRId64 " long, but %" PRId64 " are left", i, part_length(node, i), left);
    FV_REQUIRE(!left, "the parts leave %" PRId64 " of axis %" PRId64 " over", left, *axis);
    return FV_OK;
}

static fv_status infer_split(fv_node *node) {
    int64_t axis = 0, count = 0;
    FV_TRY(count_parts(node, &axis, &count));
    return gives_sequence(node);
}

static fv_status expand_split(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const bool keeps = ((const fv_split_to_sequence_attrs *)fv_node_attrs(node))->keepdims;
    /* The standard ignores keepdims beside any `split`, but PyTorch's unbind gives one of 1 and counts on it. */
    const bool squeezed = !keeps && !lists_lengths(node) && part_length(node, 0) == 1;
    int64_t axis = 0, count = 0;
    fv_tensor **parts = NULL;
    FV_TRY(count_parts(node, &axis, &count));
    FV_REQUIRE(count <= MOST_PARTS, "there are %" PRId64 " parts, but the limit is %d", count, MOST_PARTS);
    FV_TRY(fv_new(parts, count));
    for (int64_t i = 0, start = 0; i < count; start += part_length(node, i++)) {
        parts[i] = fv_slice(graph, inputs[0], axis, start, start + part_length(node, i), 1);
        if (squeezed) parts[i] = fv_squeeze(graph, parts[i], FV_AXES(axis));
    }
    outputs[0] = fv_apply(graph, count ? "SequenceConstruct" : "SequenceEmpty", NULL, (int)count, parts);
    free((void *)parts);
    return fv_graph_status(graph);
}

/* ---- Descriptors ---- */

static const fv_attr empty[] = {FV_ATTR(fv_sequence_empty_attrs, dtype, .doc = "Element type of its future items")};

static const fv_attr split[] = {
    FV_ATTR(fv_split_to_sequence_attrs, axis, .doc = "The axis that is cut"),
    FV_ATTR(fv_split_to_sequence_attrs, keepdims, .max = 1,
            .doc = "Whether single slices keep it, unless `split` is a list"),
};

static const fv_attr concat[] = {
    FV_ATTR(fv_concat_from_sequence_attrs, axis, .required = true, .doc = "The axis along which the items are joined"),
    FV_ATTR(fv_concat_from_sequence_attrs, new_axis, .max = 1, .doc = "Whether that is a new one"),
};

/* clang-format off */
#define SEQUENCE {"input_sequence", 0, FV_TYPE(FV_SEQUENCE)}
#define POSITION(flags) {"position", flags, INDEX_TYPES}
#define TO_SEQUENCE .outputs = FV_PORTS({"output_sequence", 0, FV_TYPE(FV_SEQUENCE)})

OPERATORS(sequence,
    {.name = "SequenceEmpty", .doc = "A sequence of no items", FV_ATTR_TABLE(empty, sequence_empty),
     TO_SEQUENCE, .infer = gives_sequence},
    {.name = "SequenceConstruct", .doc = "A sequence of its inputs",
     .inputs = FV_PORTS({"inputs", FV_PORT_VARIADIC | FV_PORT_LIKE_FIRST}), TO_SEQUENCE, .infer = gives_sequence},
    {.name = "SequenceInsert", .doc = "A sequence with one more item, by default at its end",
     .inputs = FV_PORTS(SEQUENCE, {"tensor"}, POSITION(FV_PORT_OPTIONAL)), TO_SEQUENCE, .infer = infer_insert},
    {.name = "SequenceErase", .doc = "A sequence without one item, by default its last",
     .inputs = FV_PORTS(SEQUENCE, POSITION(FV_PORT_OPTIONAL)), TO_SEQUENCE, .infer = infer_erase},
    {.name = "SequenceAt", .doc = "One item of a sequence", .flags = FV_OP_DYNAMIC,
     .inputs = FV_PORTS(SEQUENCE, POSITION(0)), .outputs = FV_PORTS({"tensor"}), .infer = infer_at},
    {.name = "SequenceLength", .doc = "The number of items",
     .inputs = FV_PORTS(SEQUENCE), .outputs = FV_PORTS({"length"}), .infer = infer_length},
    {.name = "SplitToSequence", .doc = "Cuts a tensor along an axis into a sequence",
     FV_ATTR_TABLE(split, split_to_sequence), TO_SEQUENCE, .infer = infer_split, .expand = expand_split,
     .inputs = FV_PORTS({"input"}, {"split", FV_PORT_OPTIONAL | FV_PORT_STATIC, INDEX_TYPES})},
    {.name = "ConcatFromSequence", .doc = "Joins the items of a sequence", .flags = FV_OP_DYNAMIC,
     FV_ATTR_TABLE(concat, concat_from_sequence), .inputs = FV_PORTS(SEQUENCE), .outputs = FV_PORTS({"concat_result"}),
     .infer = infer_concat});
/* clang-format on */
