/* Bounds inference: from a box of a group's domain to the boxes that its nodes compute and read. */
#include "schedule/pipeline.h"

/* A box of one of a node's outputs as a box of another: whole where their extents differ. */
static fv_region across_outputs(const fv_region *box, const fv_tensor *from, const fv_tensor *to) {
    if (from == to) return *box;
    fv_region other = fv_region_whole(&to->shape);
    for (int64_t axis = 0; from->shape.rank == other.rank && axis < other.rank; axis++)
        if (from->shape.dims[axis] == to->shape.dims[axis]) other.spans[axis] = box->spans[axis];
    return other;
}

fv_region fv_result_box(const fv_group *group, const fv_tensor *result, const fv_region *box) {
    if (!fv_group_root(group)->croppable) return fv_region_whole(&result->shape);
    if (!group->merge) return across_outputs(box, group->root->outputs.items[0], result);
    fv_region reduced = {0};
    for (int64_t axis = 0; axis < box->rank; axis++) {
        const bool merged = group->merged_axes >> axis & 1;
        if (!merged || result->shape.rank == box->rank)
            reduced.spans[reduced.rank++] = merged ? (fv_span){0, result->shape.dims[axis]} : box->spans[axis];
    }
    return reduced;
}

fv_region fv_domain_box(const fv_group *group, const fv_tensor *result, const fv_region *box) {
    if (!fv_group_root(group)->croppable) return fv_region_whole(&group->domain);
    return across_outputs(box, result, group->root->outputs.items[0]);
}

fv_region fv_computed_box(const fv_member *member, const fv_tensor *output) {
    if (!member->croppable) return fv_region_whole(&output->shape);
    return across_outputs(&member->output, member->node->outputs.items[0], output);
}

double fv_merged_fraction(const fv_group *group, const fv_region *box) {
    double fraction = 1;
    for (int64_t axis = 0; axis < box->rank; axis++)
        if (group->merged_axes >> axis & 1)
            fraction *= (double)fv_span_length(box->spans[axis]) / (double)group->domain.dims[axis];
    return fraction;
}

/* From what is wanted of the member's output, which it may widen. */
static void find_inputs(const fv_group *group, fv_member *member, const fv_region *box) {
    const fv_node *node = member->node;
    const fv_operator_type *type = node->type;
    const fv_shape *shape = &node->outputs.items[0]->shape;
    memset(member->phase, 0, sizeof member->phase);
    fv_whole_inputs(node, member->inputs);
    if (group->merge && node == group->root) {
        if (fv_node_has(node, FV_OP_PRODUCT)) {
            type->field(node, &member->output, member->inputs);
            member->inputs[1].spans[member->inputs[1].rank - 2] = box->spans[box->rank - 1];
        }
        member->inputs[0] = *box;
    } else if (group->continued) {
        member->inputs[0].spans[group->continuation.input_axis] = box->spans[group->continuation.output_axis];
    } else if (!member->croppable) {
        member->output = fv_region_whole(shape);
    } else {
        if (type->cover) type->cover(node, &member->output, member->inputs, member->phase);
        if (!type->cover) type->field(node, &member->output, member->inputs);
        fv_region_clip(&member->output, shape);
        fv_clip_inputs(node, member->inputs);
    }
}

void fv_infer_bounds(fv_group *group, const fv_region *box) {
    static const fv_region none = {.rank = 1};
    fv_member *root = fv_group_root(group);
    VECTOR_EACH (edge, &group->edges) edge->needed = none;
    for (fv_member *member = group->members.items; member < root; member++) member->output = none;
    root->output = fv_result_box(group, group->root->outputs.items[0], box);
    for (size_t position = group->members.count; position-- > 0;) {
        fv_member *member = &group->members.items[position];
        member->active = member == root || !fv_region_empty(&member->output);
        if (!member->active) continue;
        find_inputs(group, member, box);
        for (size_t port = 0; port < member->node->inputs.count; port++) {
            const struct fv_source *source = &member->sources[port];
            if (source->member) fv_region_include(&source->member->output, &member->inputs[port]);
            if (source->edge) fv_region_include(&source->edge->needed, &member->inputs[port]);
        }
    }
    VECTOR_EACH (edge, &group->edges) edge->given = edge->needed;
}

const fv_region *fv_held_box(const fv_member *member, int port) {
    const struct fv_source *source = &member->sources[port];
    return source->member ? &source->member->output : source->edge ? &source->edge->given : &member->inputs[port];
}

bool fv_slices_weights(const fv_member *member, int port) {
    const fv_tensor *input = fv_node_input(member->node, port);
    return input && input->value && fv_input_has(member->node, port, FV_PORT_PARAMETER) &&
           !fv_region_empty(&member->inputs[port]) && !fv_region_is_whole(&member->inputs[port], &input->shape);
}

static uint64_t hash_input(uint64_t key, const fv_member *member, int port) {
    const fv_region *box = &member->inputs[port];
    if (fv_region_empty(box)) return key + 1;
    if (fv_slices_weights(member, port)) return fv_hash_box(key, box, NULL);
    return fv_hash_box(key, box, fv_held_box(member, port));
}

uint64_t fv_bounds_key(const fv_group *group) {
    uint64_t key = 0;
    VECTOR_EACH (edge, &group->edges) key = fv_hash_box(key, &edge->given, &edge->given);
    VECTOR_EACH (member, &group->members) {
        key = fv_hash_word(key, member->active);
        if (!member->active) continue;
        key = fv_hash_box(key, &member->output, &member->output);
        key = fv_hash_bytes(key, member->phase, (size_t)member->output.rank * sizeof *member->phase);
        for (int port = 0; port < fv_node_input_count(member->node); port++) key = hash_input(key, member, port);
    }
    return key;
}

uint64_t fv_hash_box(uint64_t key, const fv_region *box, const fv_region *outer) {
    uint64_t sum = 0;
    for (int64_t axis = 0; axis < box->rank; axis++) {
        const int64_t origin = outer ? outer->spans[axis].begin : 0;
        const fv_span span = box->spans[axis];
        sum = (sum * 0x9e3779b97f4a7c15U + (uint64_t)(span.begin - origin)) * 0xd6e8feb86659fd93U +
              (uint64_t)(span.end - origin);
    }
    return fv_hash_word(key, sum);
}

double fv_bounds_arithmetic(const fv_group *group) {
    double total = 0;
    VECTOR_EACH (member, &group->members)
        if (member->active)
            total += member->arithmetic * (double)fv_region_count(group->merge ? member->inputs : &member->output);
    return total;
}
