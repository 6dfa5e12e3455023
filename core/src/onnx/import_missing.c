/* Unknown operators load as placeholders, and compiling lists them. A model that is refused sooner, for an element type
 * or the like, gets the list here, so that its user learns all that it lacks at once. */
#include "onnx/import.h"

#include <stdio.h>

enum { MOST_LISTED = 64, LONGEST_NAME = 96 };

typedef struct missing {
    const fv_onnx_import *import;
    char names[MOST_LISTED][LONGEST_NAME];
    int count;
    bool more;
} missing;

static void enrol(missing *list, const fv_onnx_node *node) {
    char name[LONGEST_NAME];
    snprintf(name, sizeof name, "%.40s%s%.50s", node->domain, *node->domain ? "." : "", node->type);
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0) return;
    list->more |= list->count == MOST_LISTED;
    if (!list->more) memcpy(list->names[list->count++], name, sizeof name);
}

/* NOLINTNEXTLINE(misc-no-recursion): FV_ONNX_DEPTH_LIMIT bounds it */
static fv_status search(missing *list, size_t count, Onnx__Node *const messages[], int depth) {
    for (size_t i = 0; i < count; i++) {
        const Onnx__Node *message = messages[i];
        const fv_onnx_node node = {.domain = fv_onnx_domain(message->domain), .type = message->type};
        const Onnx__Function *function = NULL;
        FV_TRY(fv_onnx_find_function(list->import, message, &function));
        if (!function && !fv_onnx_registered_type(&node) && !fv_onnx_has_translation(&node)) enrol(list, &node);
        for (size_t j = 0; depth < FV_ONNX_DEPTH_LIMIT && j < message->n_attributes; j++) {
            if (!message->attributes[j]->has_graph) continue;
            void *unpacked = NULL;
            FV_TRY(fv_onnx_unpack(&message->attributes[j]->graph, &onnx__graph__descriptor, &unpacked));
            const Onnx__Graph *body = unpacked;
            const fv_status status = search(list, body->n_nodes, body->nodes, depth + 1);
            fv_onnx_free(unpacked);
            FV_TRY(status);
        }
    }
    return FV_OK;
}

fv_status fv_onnx_refuse_with_missing(const fv_onnx_import *import, const Onnx__Model *model) {
    missing list = {.import = import};
    FV_TRY(search(&list, model->graph->n_nodes, model->graph->nodes, 0));
    for (size_t i = 0; i < model->n_functions; i++)
        FV_TRY(search(&list, model->functions[i]->n_nodes, model->functions[i]->nodes, 0));
    for (int i = 0; i < list.count; i++)
        fv_set_error("%s%s %s", fv_last_error(), i ? "," : "; unknown operators:", list.names[i]);
    return fv_fail(FV_ERROR_UNSUPPORTED, "%s%s", fv_last_error(), list.more ? " and more" : "");
}
