#include "witnesses.h"

#include <fovea/lower.h>
#include <stdio.h>
#include <string.h>

/* Two, since on one graph a wrong kernel can be right by chance. */
enum { ENOUGH = 2 * RUN_WITNESS };

/* What no kernel can get wrong by ignoring it. */
static bool is_inert(const fv_operator_type *type, const fv_attr *attr, int64_t choice) {
    static const char *const names[] = {
        "saturate",
        "round_mode", /* for 8-bit floats */
        "momentum",
        "training_mode",
        "seed",
        "multi_class", /* for training */
        "hidden_size",
        "channels",
        "multiplier",          /* the weights' shape says the same */
        "classlabels_strings", /* labels are then indices, as without it */
        "stash_type",          /* a least precision, which float32 has */
    };
    for (size_t i = 0; i < FV_COUNT(names); i++)
        if (strcmp(attr->name, names[i]) == 0) return true;
    if (strcmp(attr->name, "kernel_shape") == 0) return type->flags & FV_OP_CONVOLUTION;
    if (strcmp(attr->name, "auto_pad") == 0) return choice == FV_VALID; /* the same as no pads */
    return type->flags & FV_OP_VIEW;
}

static const void *field(const void *attrs, const fv_attr *attr) { return (const char *)attrs + attr->offset; }

/* An integer of a few values has them as its choices, with or without names. Anything else has one. */
static int64_t choice_count(const fv_attr *attr) {
    int64_t count = 0;
    while (attr->choices && attr->choices[count]) count++;
    return count ? count : attr->type == FV_VALUE_INT && attr->min == 0 && attr->max < MOST_CHOICES ? attr->max + 1 : 1;
}

static int64_t choice_in(const void *attrs, const fv_attr *attr) {
    return choice_count(attr) > 1 ? *(const int64_t *)field(attrs, attr) : 0;
}

static bool has_word(const char *words, const char *word) {
    for (const char *at = words; at && *at; at += strcspn(at, " "), at += *at == ' ')
        if (strcspn(at, " ") == strlen(word) && strncmp(at, word, strlen(word)) == 0) return true;
    return false;
}

static bool is_set(const fv_node *node, const fv_attr *attr) {
    const void *value = field(fv_node_attrs(node), attr), *usual = field(fv_node_type(node)->defaults, attr);
    switch (attr->type) {
    case FV_VALUE_INT: return *(const int64_t *)value != *(const int64_t *)usual;
    case FV_VALUE_FLOAT: return *(const float *)value != *(const float *)usual;
    case FV_VALUE_INTS: return ((const fv_ints *)value)->count;
    case FV_VALUE_FLOATS: return ((const fv_floats *)value)->count;
    case FV_VALUE_STRINGS: return ((const fv_strings *)value)->count;
    default: return *(const void *const *)value;
    }
}

fv_status witnesses_begin(witnesses *all, const check *chosen) {
    const fv_operator_type *type = fv_operator_type_find(chosen->name);
    *all = (witnesses){type};
    for (size_t i = 0; type && i < (size_t)type->attr_count; i++) {
        const fv_attr *attr = &type->attrs[i];
        for (int64_t choice = 0; choice < choice_count(attr) && !has_word(chosen->unused, attr->name); choice++) {
            FV_REQUIRE(i < MOST_ATTRIBUTES && choice < MOST_CHOICES, "%s has too many attributes to check", type->name);
            const bool is_default = choice_count(attr) > 1 && choice == choice_in(type->defaults, attr);
            all->wanted[i][choice] = is_default || is_inert(type, attr, choice) ? 0 : ENOUGH;
        }
    }
    return FV_OK;
}

static fv_status restore_default(fv_node *node, const char *name) {
    fv_operator *plain = NULL;
    fv_value value;
    FV_TRY(fv_operator_create(fv_node_type(node)->name, NULL, &plain));
    fv_status status = fv_operator_get(plain, name, &value);
    if (!status) status = fv_node_set(node, name, &value);
    fv_operator_destroy(plain);
    const bool has_slope = fv_node_has(node, FV_OP_PRIVATE) && fv_node_input(node, FV_FUSED_SLOPE);
    if (!status && has_slope && strcmp(name, "activation") == 0) status = fv_node_set_input(node, FV_FUSED_SLOPE, NULL);
    return status;
}

/* A graph that is no longer valid has changed too. */
static fv_status changes_result(const maker *m, const fv_node *node, const fv_attr *attr, const trial *original,
                                bool *changes) {
    fv_graph *altered = NULL;
    trial outcome = {0};
    FV_TRY(fv_graph_clone(fv_node_graph(node), FV_SHARE_WEIGHTS, &altered));
    *changes = restore_default(fv_graph_find_node(altered, fv_node_name(node)), attr->name) ||
               trial_run_reference(&outcome, m, altered) || trial_compare(&outcome, original, m, FV_FP32);
    trial_end(&outcome);
    fv_graph_destroy(altered);
    return FV_OK;
}

static fv_status examine(const witnesses *all, const maker *m, const fv_node *node, trial *original,
                         attribute_set *found) {
    for (size_t i = 0; i < (size_t)all->type->attr_count; i++) {
        const fv_attr *attr = &all->type->attrs[i];
        const int64_t choice = choice_in(fv_node_attrs(node), attr);
        if (!is_set(node, attr) || !all->wanted[i][choice]) continue;
        bool changes = false;
        if (!original->plan) FV_TRY(trial_run_reference(original, m, fv_node_graph(node)));
        FV_TRY(changes_result(m, node, attr, original, &changes));
        found->choices[i] |= (uint32_t)changes << choice;
        found->any |= changes;
    }
    return FV_OK;
}

static fv_status lower_fully(const fv_graph *graph, fv_graph **lowered) {
    FV_TRY(fv_graph_clone(graph, FV_SHARE_WEIGHTS, lowered));
    FV_TRY(fv_graph_infer(*lowered));
    return fv_graph_lower(*lowered, FV_LOWERING(.fusions = UINT64_MAX, .activations = FV_ALL_ACTIVATIONS,
                                                .types = FV_TYPE(FV_F32), .layout = FV_NHWC, .most_spatial_axes = 3,
                                                .most_sources = 3));
}

fv_status witnesses_find(const witnesses *all, const maker *m, attribute_set *found) {
    trial original = {0};
    fv_graph *lowered = NULL;
    fv_status status = all->type->flags & FV_OP_PRIVATE ? lower_fully(m->graph, &lowered) : FV_OK;
    *found = (attribute_set){0};
    FV_EACH_NODE (node, lowered ? lowered : m->graph)
        if (!status && fv_node_type(node) == all->type) status = examine(all, m, node, &original, found);
    trial_end(&original);
    fv_graph_destroy(lowered);
    return status;
}

void witnesses_count(witnesses *all, const attribute_set *found, testimony weight) {
    for (size_t i = 0; i < MOST_ATTRIBUTES; i++)
        for (size_t choice = 0; choice < MOST_CHOICES; choice++) {
            uint8_t *wanted = &all->wanted[i][choice];
            if (found->choices[i] >> choice & 1) *wanted = (uint8_t)fv_max(*wanted - (int)weight, 0);
        }
}

bool witnesses_suffice(const witnesses *all) {
    static const witnesses none;
    return memcmp(all->wanted, none.wanted, sizeof none.wanted) == 0;
}

fv_text witnesses_missing(const witnesses *all) {
    fv_text names = {""};
    for (size_t i = 0; i < MOST_ATTRIBUTES; i++)
        for (size_t choice = 0; choice < MOST_CHOICES; choice++) {
            if (all->wanted[i][choice] != ENOUGH) continue;
            const fv_attr *attr = &all->type->attrs[i];
            const size_t used = strlen(names.text);
            (void)snprintf(names.text + used, sizeof names.text - used, choice_count(attr) > 1 ? "%s%s=%zu" : "%s%s",
                           used ? ", " : "", attr->name, choice);
        }
    return names;
}
