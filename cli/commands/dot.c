/* fovea info --dot. Weights are not drawn, and nodes are coloured by backend. */
#include "report.h"

#include <fovea/operator_type.h>

static const char *const backend_colours[] = {"#dbeafe", "#dcfce7", "#fef3c7", "#ede9fe", "#cffafe"};
static const char *const plain_colour = "#f3f4f6", *const refused_colour = "#fecaca";

/* One line of a quoted label. Graphviz also reads HTML entities there. */
static void print_line(const char *prefix, const char *text) {
    if (!*text) return;
    const fv_text spelt = name_text(text);
    fputs(prefix, stdout);
    for (const char *at = spelt.text; *at; at++) {
        if (*at == '"' || *at == '\\') putchar('\\');
        putchar(*at);
        if (*at == '&') fputs("amp;", stdout);
    }
    fputs("\\n", stdout);
}

static const char *colour_of(const char *backend) {
    size_t index = 0;
    while (fv_backend_name((int)index) && strcmp(fv_backend_name((int)index), backend) != 0) index++;
    return backend_colours[index % FV_COUNT(backend_colours)];
}

static void print_operator(const job *work, const fv_node *node, const spatial_fields *fields) {
    const fv_tensor *output = fv_node_output(node, 0);
    const char *backend = NULL;
    const bool placeable = work->plan && fv_tensor_shape(output);
    const bool refused =
        fv_node_has(node, FV_OP_UNKNOWN) || (placeable && fv_plan_place(work->plan, node, &backend) != FV_OK);
    printf("  n%" PRId64 " [label=\"", fv_node_id(node));
    print_line("", fv_node_type(node)->name);
    print_line("", fv_node_name(node));
    print_line("field ", field_text(fields, output).text);
    print_line("on ", refused ? "no backend" : backend ? backend : "");
    printf("\", fillcolor=\"%s\"];\n", refused ? refused_colour : backend ? colour_of(backend) : plain_colour);
}

static void print_port(char kind, int64_t number, const char *name) {
    printf("  %c%" PRId64 " [shape=ellipse, fillcolor=white, label=\"", kind, number);
    print_line("", name);
    puts("\"];");
}

static void print_edge(const fv_tensor *tensor, char kind, int64_t number) {
    printf("  n%" PRId64 " -> %c%" PRId64 " [label=\" %s\"];\n", fv_node_id(fv_tensor_node(tensor)), kind, number,
           fv_shape_text(known_shape(tensor)).text);
}

static bool is_drawn(const fv_tensor *tensor) {
    return tensor && (!fv_node_has(fv_tensor_node(tensor), FV_OP_PRODUCER) || fv_tensor_is_output(tensor));
}

void print_dot(const job *work, const spatial_fields *fields) {
    puts("digraph model {\n"
         "  ranksep=0.3;\n"
         "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=10];\n"
         "  edge [fontname=Helvetica, fontsize=9];");
    FV_EACH_NODE (node, work->graph) {
        if (!fv_node_has(node, FV_OP_SOURCE))
            print_operator(work, node, fields);
        else if (is_drawn(fv_node_output(node, 0)))
            print_port('n', fv_node_id(node), fv_tensor_name(fv_node_output(node, 0)));
        for (int port = 0; port < fv_node_input_count(node); port++)
            if (is_drawn(fv_node_input(node, port))) print_edge(fv_node_input(node, port), 'n', fv_node_id(node));
    }
    for (int i = 0; i < work->output_count; i++) {
        print_port('o', i, work->outputs[i].name);
        print_edge(fv_graph_output(work->graph, i), 'o', i);
    }
    puts("}");
}
