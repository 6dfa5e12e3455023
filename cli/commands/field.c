/* fovea field: backward from a region of an output, forward from a region of an input, or a summary of every axis. */
#include "commands.h"
#include "model.h"

#include <fovea/operator_type.h>

typedef struct named_tensor {
    const char *name;
    const fv_tensor *tensor;
} named_tensor;

static named_tensor input_at(const fv_graph *graph, int index) {
    return (named_tensor){fv_tensor_name(fv_graph_input(graph, index)), fv_graph_input(graph, index)};
}

static named_tensor output_at(const fv_graph *graph, int index) {
    return (named_tensor){fv_graph_output_name(graph, index), fv_graph_output(graph, index)};
}

static fv_status require_shape(const fv_graph *graph, named_tensor target) {
    if (fv_tensor_shape(target.tensor)) return FV_OK;
    fv_text unknown = {""};
    FV_EACH_NODE (node, graph) {
        if (!(fv_node_type(node)->flags & FV_OP_UNKNOWN)) continue;
        fv_text entry = {""};
        extend(&entry, " '%s'", name_text(fv_node_type(node)->name).text);
        if (!strstr(unknown.text, entry.text)) extend(&unknown, "%s", entry.text);
    }
    return fv_fail(FV_ERROR_UNSUPPORTED, "the shape of '%s' cannot be inferred: %s%s", target.name,
                   *unknown.text ? "the model has the unknown operators" : "it depends on the data", unknown.text);
}

static fv_status require_tensor(const fv_graph *graph, const char *name, port_side side, named_tensor *found) {
    *found = (named_tensor){name, find_tensor(graph, name)};
    FV_REQUIRE(found->tensor, "the model has no tensor '%s'; its %s are %s", name,
               side == INPUTS ? "inputs" : "outputs", port_names(graph, side).text);
    return FV_OK;
}

static void report_box(const arguments *args, json_t *boxes, const char *name, const fv_region *box) {
    put(boxes, name, json_of_region(box));
    if (args->json) return;
    printf("%s: ", name_text(name).text);
    if (fv_region_empty(box)) fputs("none", stdout);
    for (int64_t axis = 0; !fv_region_empty(box) && axis < box->rank; axis++)
        printf("%s%" PRId64 ":%" PRId64, axis ? "," : "", box->spans[axis].begin, box->spans[axis].end);
    puts(box->rank ? "" : "all");
}

static fv_status query_backward(const fv_graph *graph, named_tensor target, const arguments *args, json_t *result) {
    json_t *boxes = put_object(result, "inputs");
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        const named_tensor source = input_at(graph, i);
        fv_region field;
        FV_TRY(fv_receptive_field(target.tensor, &args->region, source.tensor, &field));
        report_box(args, boxes, source.name, &field);
    }
    return FV_OK;
}

/* To the tensor that --output names, or else to every output. */
static fv_status query_forward(const fv_graph *graph, named_tensor source, named_tensor target, const arguments *args,
                               json_t *result) {
    json_t *boxes = put_object(result, "outputs");
    for (int i = 0; i < (args->output_name ? 1 : fv_graph_output_count(graph)); i++) {
        if (!args->output_name) target = output_at(graph, i);
        FV_TRY(require_shape(graph, target));
        fv_region influence;
        FV_TRY(fv_influence(source.tensor, &args->region, target.tensor, &influence));
        report_box(args, boxes, target.name, &influence);
    }
    return FV_OK;
}

static json_t *json_of_axis(const fv_axis_field *field) {
    if (field->global)
        return json_pack("{sI,so}", "size", (json_int_t)field->size, "made_global_by",
                         json_of_text(fv_node_name(field->global)));
    if (field->axis < 0) return json_null();
    return json_pack("{sI,sn,sI,so,sI,s[II],sI}", "size", (json_int_t)field->size, "made_global_by", "output_axis",
                     (json_int_t)field->axis, "stride", json_of_real(field->stride), "offset",
                     (json_int_t)field->offset, "halo", (json_int_t)field->halo_before, (json_int_t)field->halo_after,
                     "alignment", (json_int_t)field->alignment);
}

static void add_axis_row(table *rows, int axis, int64_t extent, const fv_axis_field *field) {
    table_add(rows, "%d", axis);
    table_add(rows, "%" PRId64, extent);
    if (field->global || field->axis < 0) {
        table_add(rows, "%s", field->global ? "all" : "none");
        for (int blank = 0; blank < 4; blank++) table_add(rows, "%s", "");
    } else {
        table_add(rows, "%" PRId64, field->size);
        table_add(rows, "%g", field->stride);
        table_add(rows, "%" PRId64, field->offset);
        table_add(rows, "%" PRId64 ", %" PRId64, field->halo_before, field->halo_after);
        table_add(rows, "%s", field->alignment ? amount_text((double)field->alignment).text : "none");
    }
    if (field->global)
        table_add(rows, "%s '%s'", fv_node_type(field->global)->name, fv_node_name(field->global));
    else
        table_add(rows, "%s", "");
}

static void print_summary(const fv_field_summary *summary, named_tensor source, named_tensor target) {
    const fv_shape *shape = fv_tensor_shape(source.tensor);
    printf("An element of '%s' (%s) reads, of '%s' (%s):\n", name_text(target.name).text,
           fv_shape_text(fv_tensor_shape(target.tensor)).text, name_text(source.name).text, fv_shape_text(shape).text);
    table rows = table_create(">Axis\t>Extent\t>Size\t>Stride\t>Offset\t>Halo\t>Alignment\tMade global by");
    for (int axis = 0; axis < shape->rank; axis++)
        add_axis_row(&rows, axis, shape->dims[axis], fv_field_summary_get(summary, target.tensor, axis));
    table_finish(&rows);
}

static fv_status summarise(named_tensor source, named_tensor target, const arguments *args, json_t *summaries) {
    fv_field_summary *summary;
    FV_TRY(fv_field_summary_create(source.tensor, &summary));
    if (fv_field_summary_get(summary, target.tensor, 0)) {
        json_t *axes = put_array(summaries, source.name);
        for (int axis = 0; axis < fv_tensor_shape(source.tensor)->rank; axis++)
            append(axes, json_of_axis(fv_field_summary_get(summary, target.tensor, axis)));
        if (!args->json) print_summary(summary, source, target);
    } else {
        put(summaries, source.name, json_null());
        if (!args->json)
            printf("'%s' reads no axis of '%s'.\n", name_text(target.name).text, name_text(source.name).text);
    }
    fv_field_summary_destroy(summary);
    return FV_OK;
}

static fv_status query(fv_graph *graph, const arguments *args, json_t *result) {
    /* A box is clipped to the input, so an extent that is merely assumed would make it wrong. */
    FV_TRY(settle_shapes(graph, args->region.rank ? ASSUME_BATCH : ASSUME_ALL));
    FV_REQUIRE(fv_graph_output_count(graph), "the model has no output");
    named_tensor source = {0}, target = output_at(graph, 0);
    if (args->from_input) FV_TRY(require_tensor(graph, args->from_input, INPUTS, &source));
    if (args->output_name) FV_TRY(require_tensor(graph, args->output_name, OUTPUTS, &target));
    FV_TRY(require_shape(graph, target));
    if (args->region.rank)
        return source.tensor ? query_forward(graph, source, target, args, result)
                             : query_backward(graph, target, args, result);

    put(result, "output", json_of_text(target.name));
    json_t *summaries = put_object(result, "axes");
    if (source.tensor) return summarise(source, target, args, summaries);
    for (int i = 0; i < fv_graph_input_count(graph); i++)
        FV_TRY(summarise(input_at(graph, i), target, args, summaries));
    return FV_OK;
}

fv_status command_field(const arguments *args, json_t *result) {
    fv_graph *graph = NULL;
    fv_status status = model_load(args, &graph);
    if (status == FV_OK) status = query(graph, args, result);
    fv_graph_destroy(graph);
    return status;
}
