/* fovea info. */
#include "report.h"

#include <fovea/operator_type.h>

static const char *const storage_names[] = {[FV_STORED_IN_MEMORY] = "memory",
                                            [FV_STORED_ON_DISK] = "disk",
                                            [FV_STORED_IN_OUTPUT] = "output",
                                            [FV_STORED_ON_DEVICE] = "device"};

typedef struct totals {
    int64_t nodes, parameters;
    double arithmetic;
} totals;

static bool is_listed(const fv_node *node) { return !fv_node_has(node, FV_OP_SOURCE); }

static bool is_parameter(const fv_tensor *tensor) {
    for (int i = 0, port; i < fv_tensor_consumer_count(tensor); i++) {
        const fv_operator_type *type = fv_node_type(fv_tensor_consumer(tensor, i, &port));
        const fv_port *described = fv_operator_type_input(type, port);
        if (!described || !(described->flags & FV_PORT_STATIC)) return true;
    }
    return false;
}

/* Weights that several nodes share count once, and constants that only give shapes do not count. */
static totals add_up(const fv_graph *graph) {
    totals sum = {0};
    FV_EACH_NODE (node, graph) {
        sum.nodes += is_listed(node);
        sum.arithmetic += fv_node_arithmetic(node);
        const fv_tensor *output = fv_node_output(node, 0);
        if (fv_node_has(node, FV_OP_PRODUCER) && known_shape(output) && is_parameter(output))
            sum.parameters += fv_shape_count(known_shape(output));
    }
    return sum;
}

static const char *type_text(const fv_tensor *tensor) {
    const fv_dtype dtype = fv_tensor_dtype(tensor) ? fv_tensor_dtype(tensor) : fv_tensor_declared_dtype(tensor);
    return dtype ? fv_dtype_name(dtype) : "?";
}

static json_t *json_of_port(const char *name, const fv_tensor *tensor) {
    return json_pack("{so,ss,so}", "name", json_of_text(name), "dtype", type_text(tensor), "shape",
                     json_of_shape(known_shape(tensor)));
}

static json_t *json_of_node(const fv_node *node, const spatial_fields *fields) {
    const fv_tensor *output = fv_node_output(node, 0);
    json_t *entry = json_object();
    put(entry, "name", json_of_text(fv_node_name(node)));
    put(entry, "op", json_of_text(fv_node_type(node)->name));
    put(entry, "known", json_boolean(!fv_node_has(node, FV_OP_UNKNOWN)));
    put(entry, "shape", json_of_shape(known_shape(output)));
    put(entry, "attributes", json_of_attributes(fv_node_operator(node)));
    put(entry, "parameters", json_integer(fv_node_parameter_count(node)));
    put(entry, "arithmetic", json_of_real(fv_node_arithmetic(node)));
    put(entry, "field", json_of_field(fields, output));
    return entry;
}

static void put_graph(json_t *result, const job *work, const spatial_fields *fields) {
    json_t *inputs = put_array(result, "inputs"), *outputs = put_array(result, "outputs");
    for (int i = 0; i < work->input_count; i++)
        append(inputs, json_of_port(fv_tensor_name(work->inputs[i].tensor), work->inputs[i].tensor));
    for (int i = 0; i < work->output_count; i++)
        append(outputs, json_of_port(work->outputs[i].name, fv_graph_output(work->graph, i)));
    json_t *nodes = put_array(result, "nodes");
    FV_EACH_NODE (node, work->graph) {
        if (is_listed(node)) append(nodes, json_of_node(node, fields));
    }
    const totals sum = add_up(work->graph);
    put(result, "parameters", json_integer(sum.parameters));
    put(result, "arithmetic", json_of_real(sum.arithmetic));
}

static fv_text attributes_text(const fv_node *node) {
    fv_text phrase = {""};
    fv_operator_print(fv_node_operator(node), phrase.text, sizeof phrase.text);
    return phrase;
}

static void print_nodes(const fv_graph *graph, const spatial_fields *fields) {
    table rows = table_create("Node\tOperator\tShape\t>Parameters\t>Arithmetic\t>Field\tAttributes");
    FV_EACH_NODE (node, graph) {
        if (!is_listed(node)) continue;
        const fv_tensor *output = fv_node_output(node, 0);
        const double parameters = (double)fv_node_parameter_count(node), arithmetic = fv_node_arithmetic(node);
        table_add(&rows, "%s", fv_node_name(node));
        table_add(&rows, "%s%s", fv_node_type(node)->name, fv_node_has(node, FV_OP_UNKNOWN) ? " (unknown)" : "");
        table_add(&rows, "%s", fv_shape_text(known_shape(output)).text);
        table_add(&rows, "%s", parameters > 0 ? amount_text(parameters).text : "");
        table_add(&rows, "%s", arithmetic > 0 ? amount_text(arithmetic).text : "");
        table_add(&rows, "%s", field_text(fields, output).text);
        table_add(&rows, "%s", attributes_text(node).text);
    }
    table_finish(&rows);
}

static void print_port(const char *kind, const char *name, const fv_tensor *tensor, const char *field) {
    printf("%-8s%s: %s %s%s%s\n", kind, name_text(name).text, type_text(tensor),
           fv_shape_text(known_shape(tensor)).text, *field ? ", receptive field " : "", field);
}

static void print_graph(const job *work, const spatial_fields *fields) {
    print_nodes(work->graph, fields);
    putchar('\n');
    for (int i = 0; i < work->input_count; i++)
        print_port("Input", fv_tensor_name(work->inputs[i].tensor), work->inputs[i].tensor, "");
    for (int i = 0; i < work->output_count; i++) {
        const fv_tensor *output = fv_graph_output(work->graph, i);
        print_port("Output", work->outputs[i].name, output, field_text(fields, output).text);
    }
    const totals sum = add_up(work->graph);
    printf("Total   %" PRId64 " nodes, %s parameters, %s operations\n", sum.nodes,
           amount_text((double)sum.parameters).text, amount_text(sum.arithmetic).text);
}

static void put_stages(json_t *result, const job *work) {
    put_plan(put_object(result, "plan"), work);
    json_t *stages = put_array(result, "stages");
    const fv_stage_info *stage;
    for (int64_t i = 0; (stage = fv_plan_stage(work->plan, i)); i++)
        append(stages,
               json_pack("{so,so,so,sI,sI,sI,so,ss,sb,sI,so,sI}", "name", json_of_text(stage->name), "shape",
                         json_of_shape(&stage->shape), "tile", json_of_shape(&stage->tile), "tiles",
                         (json_int_t)stage->tiles, "nodes", (json_int_t)stage->nodes, "bytes", (json_int_t)stage->bytes,
                         "arithmetic", json_of_real(stage->arithmetic), "storage", storage_names[stage->storage],
                         "merges", stage->merges, "strips", (json_int_t)stage->strips, "axis",
                         stage->axis < 0 ? json_null() : json_integer(stage->axis), "carried_bytes",
                         (json_int_t)stage->carried_bytes));
}

static fv_text sweep_text(const fv_stage_info *stage) {
    fv_text phrase = {""};
    if (stage->axis >= 0)
        extend(&phrase, "axis %" PRId64 ", carrying %s", stage->axis, bytes_text(stage->carried_bytes).text);
    return phrase;
}

static void print_stages(const job *work) {
    printf("Plan    %s\n", plan_text(work).text);
    if (!fv_plan_stage(work->plan, 0)) return;
    putchar('\n');
    table rows =
        table_create(">Stage\tUp to\t>Nodes\tShape\tTile\t>Tiles\t>Strips\tSweep\t>Memory\t>Arithmetic\tGoes to");
    const fv_stage_info *stage;
    for (int64_t i = 0; (stage = fv_plan_stage(work->plan, i)); i++) {
        table_add(&rows, "%" PRId64, i + 1);
        table_add(&rows, "%s", stage->name);
        table_add(&rows, "%" PRId64, stage->nodes);
        table_add(&rows, "%s", fv_shape_text(&stage->shape).text);
        table_add(&rows, "%s", fv_shape_text(&stage->tile).text);
        table_add(&rows, "%" PRId64, stage->tiles);
        table_add(&rows, "%" PRId64, stage->strips);
        table_add(&rows, "%s", sweep_text(stage).text);
        table_add(&rows, "%s", bytes_text(stage->bytes).text);
        table_add(&rows, "%s", amount_text(stage->arithmetic).text);
        table_add(&rows, "%s%s", storage_names[stage->storage], stage->merges ? ", merged across tiles" : "");
    }
    table_finish(&rows);
}

/* A model is listed even if its shapes cannot be found: that is when a list helps most. */
static void infer_what_can_be(fv_graph *graph) {
    for (int i = 0; i < fv_graph_input_count(graph); i++)
        if (settle_input(fv_graph_input(graph, i), ASSUME_ALL) != FV_OK) notice("%s", fv_last_error());
    if (fv_graph_infer(graph) != FV_OK) notice("some shapes are unknown: %s", fv_last_error());
}

static void warn_of_late_shapes(const job *work) {
    fv_array array;
    for (const job_output *output = work->outputs; output < work->outputs + work->output_count; output++)
        if (fv_plan_output(work->plan, output->name, &array) != FV_OK)
            notice("the shape of '%s' depends on values, so a part of its plan is left to the run", output->name);
}

/* The nodes are listed as they run: on one window of the largest input, and of those with its extents. */
static fv_status declare_one_window(const job *work) {
    const fv_shape one = fv_plan_report(work->plan)->fitted;
    fv_shape whole = {0};
    for (int i = 0; i < work->input_count; i++) {
        const fv_shape shape = job_input_array(&work->inputs[i]).shape;
        if (shape.rank == one.rank && (!whole.rank || fv_shape_count(&shape) > fv_shape_count(&whole))) whole = shape;
    }
    for (int i = 0; i < work->input_count; i++) {
        fv_array array = job_input_array(&work->inputs[i]);
        for (int64_t axis = 0; array.shape.rank == one.rank && axis < one.rank; axis++)
            if (array.shape.dims[axis] == whole.dims[axis]) array.shape.dims[axis] = one.dims[axis];
        FV_TRY(fv_tensor_declare(work->inputs[i].tensor, array.dtype, &array.shape));
    }
    return FV_OK;
}

static fv_status describe(job *work, json_t *result) {
    const arguments *args = work->args;
    const bool sizes_matter = asks_for_tiles(args) || args->outputs.count,
               plans = sizes_matter || args->options.backend || args->options.weight_memory;
    if (plans) {
        FV_TRY(job_settle_inputs(work, sizes_matter ? ASSUME_BATCH : ASSUME_ALL));
        FV_TRY(job_prepare(work));
        if (args->options.window.rank) FV_TRY(declare_one_window(work));
        FV_TRY(fv_graph_infer(work->graph));
        FV_TRY(job_check_late_nodes(work));
        warn_of_late_shapes(work);
    } else {
        infer_what_can_be(work->graph);
    }
    const fv_status compiled = args->dot ? job_compile(work) : FV_OK;
    if (compiled != FV_OK) notice("placement is not shown: %s", fv_last_error());

    spatial_fields fields;
    FV_TRY(spatial_fields_create(work, &fields));
    const advice advised = advise(work, &fields);
    if (args->dot) {
        print_dot(work, &fields);
    } else if (args->json) {
        put_graph(result, work, &fields);
        put(result, "calls_for", advised.method ? json_string(advised.method) : json_null());
        if (plans) put_stages(result, work);
    } else {
        print_graph(work, &fields);
        if (advised.method) printf("Larger  %s\n", advised.sentence.text);
        if (plans) print_stages(work);
    }
    fv_field_summary_destroy(fields.summary);
    return FV_OK;
}

fv_status command_info(const arguments *args, json_t *result) {
    job work;
    arguments unpacked = *args;
    unpacked.options.flags |= FV_LAZY_WEIGHTS;
    fv_status status = job_open(&work, &unpacked);
    if (status == FV_OK) status = describe(&work, result);
    job_close(&work);
    return status;
}
