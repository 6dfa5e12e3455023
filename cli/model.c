#include "model.h"
#include "text/text.h"
#include "values.h"

enum { ASSUMED_EXTENT = 256 };

static int port_count(const fv_graph *graph, port_side side) {
    return side == INPUTS ? fv_graph_input_count(graph) : fv_graph_output_count(graph);
}

static const char *port_name(const fv_graph *graph, port_side side, int index) {
    return side == INPUTS ? fv_tensor_name(fv_graph_input(graph, index)) : fv_graph_output_name(graph, index);
}

fv_text port_names(const fv_graph *graph, port_side side) {
    if (!port_count(graph, side)) return (fv_text){"none"};
    fv_text names = {""};
    for (int i = 0; i < port_count(graph, side); i++)
        extend(&names, "%s'%s'", i ? ", " : "", name_text(port_name(graph, side, i)).text);
    return names;
}

/* Where `end` follows the name at the start of the text, or NULL. The name may be spelt as the command prints it. */
static const char *skip_name(const char *text, const char *name, char end) {
    char *in_json = spell(name, KEEP_CONTROLS), *in_lists = spell(name, ONE_LINE);
    const char *const spellings[] = {name, in_json, in_lists}, *rest = NULL;
    for (size_t i = 0; i < FV_COUNT(spellings) && !rest; i++) {
        const size_t length = strlen(spellings[i]);
        if (strncmp(text, spellings[i], length) == 0 && text[length] == end) rest = text + length;
    }
    free(in_json);
    free(in_lists);
    return rest;
}

/* The port with the longest name that, with '=', starts the item, and what follows that; or -1 and all of the item. */
static int find_port(const fv_graph *graph, port_side side, const char *item, const char **value) {
    int found = -1;
    *value = item;
    for (int i = 0; i < port_count(graph, side); i++) {
        const char *name = port_name(graph, side, i), *equals = skip_name(item, name, '=');
        if (!equals || equals + 1 < *value || (equals + 1 == *value && strncmp(item, name, strlen(name)) != 0))
            continue;
        found = i;
        *value = equals + 1;
    }
    return found;
}

const fv_tensor *find_tensor(const fv_graph *graph, const char *name) {
    if (fv_graph_find_tensor(graph, name)) return fv_graph_find_tensor(graph, name);
    for (int i = 0; i < fv_graph_output_count(graph); i++)
        if (skip_name(name, fv_graph_output_name(graph, i), '\0')) return fv_graph_output(graph, i);
    FV_EACH_NODE (node, graph) {
        if (skip_name(name, fv_node_name(node), '\0')) return fv_node_output(node, 0);
        for (int i = 0; i < fv_node_output_count(node); i++)
            if (skip_name(name, fv_tensor_name(fv_node_output(node, i)), '\0')) return fv_node_output(node, i);
    }
    return NULL;
}

static const char *side_name(port_side side) { return side == INPUTS ? "input" : "output"; }

fv_status find_port_of(const fv_graph *graph, port_side side, const char *item, int *port, const char **value) {
    const int named = find_port(graph, side, item, value);
    *port = named < 0 ? 0 : named;
    FV_REQUIRE(named >= 0 || port_count(graph, side) == 1, "'%s' does not start with NAME= for an %s; the model has %s",
               item, side_name(side), port_names(graph, side).text);
    return FV_OK;
}

fv_status assign_to_ports(const fv_graph *graph, port_side side, const text_list *items, const char *values[]) {
    for (int i = 0, port; i < items->count; i++) {
        const char *value;
        FV_TRY(find_port_of(graph, side, items->items[i], &port, &value));
        FV_REQUIRE(!values[port], "the %s '%s' is given twice", side_name(side), port_name(graph, side, port));
        values[port] = value;
    }
    return FV_OK;
}

static fv_status declare_shapes(fv_graph *graph, const text_list *items, const char *texts[]) {
    FV_TRY(assign_to_ports(graph, INPUTS, items, texts));
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        if (!texts[i]) continue;
        fv_tensor *input = fv_graph_input(graph, i);
        fv_shape shape;
        FV_REQUIRE(parse_shape(texts[i], &shape) == FV_OK, "'%s' names no input; the model has %s", texts[i],
                   port_names(graph, INPUTS).text);
        FV_TRY(fv_tensor_declare(input, fv_tensor_declared_dtype(input), &shape));
    }
    return FV_OK;
}

static fv_status load(const arguments *args, bool with_maps, fv_graph **graph) {
    FV_TRY(fv_onnx_load(args->operand, graph));
    if (!with_maps) FV_TRY(fv_remove_zip_maps(*graph));
    for (int i = 0; fv_plugin_problem(i); i++) notice("%s", fv_plugin_problem(i));
    for (int i = 0; fv_graph_notice(*graph, i); i++) notice("%s", fv_graph_notice(*graph, i));
    const char **texts = allocate((size_t)fv_graph_input_count(*graph), sizeof *texts);
    const fv_status status = declare_shapes(*graph, &args->shapes, texts);
    free(texts);
    return about("--shape", status);
}

fv_status model_load(const arguments *args, fv_graph **graph) { return load(args, false, graph); }
fv_status model_load_with_maps(const arguments *args, fv_graph **graph) { return load(args, true, graph); }

bool has_channels_last(const fv_shape *shape, const arguments *args) {
    if (args->options.layout) return args->options.layout == FV_CHANNELS_LAST;
    return shape && fv_has_channels_last(shape);
}

bool is_dynamic(const fv_shape *shape) {
    for (int64_t axis = 0; shape && axis < shape->rank; axis++)
        if (shape->dims[axis] == FV_DYNAMIC) return true;
    return !shape;
}

fv_status settle_input(fv_tensor *input, assumption allowed) {
    const fv_shape *declared = fv_tensor_declared_shape(input);
    if (!is_dynamic(declared)) return FV_OK;
    const fv_text name = name_text(fv_tensor_name(input));
    FV_REQUIRE(declared, "the input '%s' has no shape: give one with --shape", name.text);
    fv_shape shape = *declared;
    for (int64_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] != FV_DYNAMIC) continue;
        FV_REQUIRE(axis == 0 || allowed == ASSUME_ALL, "the input '%s' is %s: give its shape with --shape", name.text,
                   fv_shape_text(declared).text);
        shape.dims[axis] = axis ? ASSUMED_EXTENT : 1;
    }
    notice("taking the input '%s', %s, as %s; --shape sets another", name.text, fv_shape_text(declared).text,
           fv_shape_text(&shape).text);
    return fv_tensor_declare(input, fv_tensor_declared_dtype(input), &shape);
}

bool pad_if_needed(fv_graph *graph, const arguments *args) {
    fv_shape fitted;
    if (args->pad.rank || args->options.window.rank) return false;
    if (fv_graph_fit(graph, args->options.layout, &fitted) != FV_OK || !fitted.rank) return false;
    notice("the model needs a multiple, so padding the input to %s and cropping the outputs back",
           fv_shape_text(&fitted).text);
    return true;
}

fv_status settle_shapes(fv_graph *graph, assumption allowed) {
    for (int i = 0; i < fv_graph_input_count(graph); i++) FV_TRY(settle_input(fv_graph_input(graph, i), allowed));
    return fv_graph_infer(graph);
}

fv_options plan_options(const arguments *args) {
    fv_options options = args->options;
    options.flags |= FV_EXACT_SIZES | (args->profile ? FV_PROFILE : 0) | (args->no_spill ? FV_NO_SPILL : 0);
    return options;
}
