/* Takes down a trace. A kernel emits each step once, and each time that the step runs gives it other operands. */
#include "listing.h"

#include "ops/built_in.h"

#include <fovea/options.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_STATEMENTS = 1 << 21 };

static fv_status find_form(listing *l, const char *words, const symbol **form) {
    symbol *found = find_symbol(&l->out, OF_FORM, words, strlen(words));
    if (found && !found->number) found->number = ++l->forms;
    *form = found;
    return emitter_status(&l->out);
}

static fv_status add_statement(listing *l, const statement *s) {
    if (statement_count(l) == MOST_STATEMENTS)
        return fv_fail(FV_ERROR_UNSUPPORTED, "the program takes over %d steps: give it more memory", MOST_STATEMENTS);
    put_bytes(&l->statements, s, sizeof *s);
    return text_status(&l->statements);
}

static void set_address(const listing *l, statement *s, int operand, const fv_address *address) {
    static const int bases[] = {
        [FV_NOWHERE] = BASE_NULL,    [FV_IN_ARENA] = BASE_ARENA, [FV_IN_INPUT] = BASE_PORTS,
        [FV_IN_OUTPUT] = BASE_PORTS, [FV_IN_ROW] = BASE_ROW,     [FV_IN_CONSTANT] = BASE_TABLES};
    s->bases[operand] = bases[address->space] + address->index + (address->space == FV_IN_OUTPUT ? l->inputs : 0);
    s->values[operand] = (int32_t)address->offset;
}

/* ---- Kernels ---- */

/* The port that "x0", "y1" or "s" names, or -1. Moves past the name. */
static int read_port(const fv_node *node, const char **words) {
    const char kind = **words;
    const int inputs = fv_node_input_count(node), outputs = fv_node_output_count(node);
    if (!kind || !strchr("xys", kind)) return -1;
    char *end = (char *)*words + 1;
    const long index = kind == 's' ? 0 : strtol(end, &end, 10);
    *words = end;
    if (kind == 's') return inputs + outputs;
    return index < 0 || index >= (kind == 'x' ? inputs : outputs) ? INT32_MAX : (int)index + (kind == 'y') * inputs;
}

/* Constant inputs and omitted ones are the same each time, and so belong to the form. */
static fv_status read_line(listing *l, const fv_node *node, const char **words, text *form, statement *step) {
    for (int operands = 0;;) {
        const size_t plain = strcspn(*words, "$\n");
        put_bytes(form, *words, plain);
        *words += plain + 1;
        if ((*words)[-1] == '\n') return FV_OK;
        const int index = read_port(node, words);
        const bool is_input = index < fv_node_input_count(node);
        FV_REQUIRE(index >= 0, "its kernel wrote a '$' that names no port");
        if (index == INT32_MAX || (is_input && (!fv_node_input(node, index) || fv_input_data(node, index)))) {
            put(form, "%s", index == INT32_MAX ? "NULL" : emit_input(&l->out, node, index, "constant"));
            continue;
        }
        FV_REQUIRE(operands < MOST_OPERANDS, "its kernel wrote a statement with over %d pointers", MOST_OPERANDS);
        step->bases[operands] = BASE_PORTS;
        step->values[operands++] = index;
        put(form, OPERAND);
    }
}

static fv_status check_sizes(const fv_node *node) {
    for (int i = 0; i < fv_node_input_count(node) + fv_node_output_count(node); i++) {
        const int output = i - fv_node_input_count(node);
        const fv_tensor *tensor = output < 0 ? fv_node_input(node, i) : fv_node_output(node, output);
        FV_REQUIRE(!fv_tensor_shape(tensor) || fv_shape_count(fv_tensor_shape(tensor)) <= INT32_MAX / 8,
                   "'%s' is too large for an exported program", fv_tensor_name(tensor));
    }
    return FV_OK;
}

/* Its statements end with one that has no form. */
static fv_status emit_step(listing *l, const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_export_kernel *kernel = fv_call_kernel(call)->data;
    l->quantizes |= fv_node_has(node, FV_OP_QUANTIZES);
    l->has_float_layers |= fv_input_dtype(node, 0) == FV_F32 &&
                           fv_node_has(node, FV_OP_FUSED | FV_OP_PRODUCT | FV_OP_ACTIVATION | FV_OP_RECURRENT);
    emitter_start(&l->out, node);
    FV_TRY(check_sizes(node));
    fv_set_error("its kernel failed");
    FV_TRY(kernel->emit(&l->out, node, kernel->data));
    FV_TRY(emitter_status(&l->out));
    for (const char *words = string_of(&l->out.statements); *words;) {
        statement step = {0};
        text form = {0};
        const fv_status status = read_line(l, node, &words, &form, &step);
        put(&form, " /* ");
        put_label(&form, fv_node_name(node));
        put(&form, " */");
        const char *whole = keep_text(&l->out, &form);
        FV_TRY(status);
        FV_TRY(find_form(l, whole, &step.form));
        put_bytes(&l->steps, &step, sizeof step);
    }
    put_bytes(&l->steps, &(statement){0}, sizeof(statement));
    return text_status(&l->steps);
}

static fv_status take_call(void *user, const fv_call *call, const fv_address ports[]) {
    listing *l = user;
    const uintptr_t identity = (uintptr_t)call;
    symbol *known = find_symbol(&l->out, OF_STEP, &identity, sizeof identity);
    if (!known) return emitter_status(&l->out);
    if (!known->number) {
        known->number = 1 + (int64_t)(l->steps.length / sizeof(statement));
        FV_TRY(emit_step(l, call));
    }
    l->calls++;
    for (const statement *step = (const statement *)l->steps.data + known->number - 1; step->form; step++) {
        statement s = *step;
        for (int i = 0; i < MOST_OPERANDS && step->bases[i]; i++) set_address(l, &s, i, &ports[step->values[i]]);
        FV_TRY(add_statement(l, &s));
    }
    return FV_OK;
}

/* ---- The schedule's own work ---- */

static fv_status take_copy(void *user, const fv_traced_copy *copy) {
    listing *l = user;
    const bool plain = copy->runs == 1;
    statement s = {.values = {0, 0, (int32_t)copy->bytes, plain ? 0 : (int32_t)copy->runs, (int32_t)copy->to_step,
                              (int32_t)copy->from_step}};
    set_address(l, &s, 0, &copy->to);
    set_address(l, &s, 1, &copy->from);
    if (copy->from.space == FV_IN_CONSTANT) {
        const size_t bytes = (size_t)((copy->runs - 1) * copy->from_step + copy->bytes);
        symbol *table = find_symbol(&l->out, OF_TABLE, copy->from.data, bytes);
        if (!table) return emitter_status(&l->out);
        if (!table->number) {
            table->number = 1 + (int64_t)l->tables.length;
            put_bytes(&l->tables, copy->from.data, bytes);
        }
        s.values[1] = (int32_t)table->number - 1;
    }
    const int64_t forms = l->forms;
    FV_TRY(find_form(l,
                     plain ? "model_copy(" OPERAND ", " OPERAND ", " OPERAND ");"
                           : "model_copy_runs(" OPERAND ", " OPERAND ", " OPERAND ", " OPERAND ", " OPERAND ", " OPERAND
                             ");",
                     &s.form));
    if (l->forms > forms) use_file(&l->out, "copy.c");
    return add_statement(l, &s);
}

static fv_status take_merge(void *user, const fv_traced_merge *merge) {
    listing *l = user;
    statement s = {.values = {(int32_t)merge->count}};
    text form = {0};
    emitter_start(&l->out, NULL);
    const char *fold = emit_merge_function(&l->out, merge->merge);
    if (!fold || merge->dtype != FV_F32)
        return fv_fail(FV_ERROR_UNSUPPORTED, "an export cannot merge the parts of this reduction of %s",
                       fv_dtype_name(merge->dtype));
    use_file(&l->out, "merge.c");
    put(&form, "model_merge(%s, %s, " OPERAND ", " OPERAND ", " OPERAND ");", merge->first ? "NULL" : fold,
        fv_emit_float(&l->out, merge->merge == FV_MERGE_MEAN ? (float)merge->weight : 1));
    set_address(l, &s, 1, &merge->part);
    set_address(l, &s, 2, &merge->totals);
    FV_TRY(find_form(l, keep_text(&l->out, &form), &s.form));
    return add_statement(l, &s);
}

static fv_status take_row(void *user) {
    statement s = {.bases = {BASE_PORTS}};
    FV_TRY(find_form(user, "if (!(row = (const unsigned char *)" OPERAND "(user))) return 1;", &s.form));
    return add_statement(user, &s);
}

static fv_status begin_part(void *user) {
    listing *l = user;
    const size_t start = statement_count(l);
    if (l->arrival == FV_ARRIVES_IN_CHUNKS) l->calls = 0;
    put_bytes(&l->starts, &start, sizeof start);
    return text_status(&l->starts);
}

/* ---- Ports ---- */

static fv_status check_port(const port *p, const char *side) {
    size_t bytes = 0;
    if (!c_type(p->dtype))
        return fv_fail(FV_ERROR_UNSUPPORTED, "%s '%s' is %s, which C lacks", side, p->label, fv_dtype_name(p->dtype));
    FV_TRY(fv_shape_bytes(&p->shape, p->dtype, &bytes));
    FV_REQUIRE(bytes <= INT32_MAX, "%s '%s' has over 2 GiB, too much for an exported program", side, p->label);
    return FV_OK;
}

static fv_status take_output(void *user, int output, const fv_array *array, int64_t axis) {
    listing *l = user;
    port *p = &l->ports[l->inputs + output];
    if (!p->dtype || fv_shape_count(&array->shape) > fv_shape_count(&p->shape)) p->shape = array->shape;
    p->dtype = array->dtype;
    p->axis = axis;
    put(&p->counts, "%s%d", p->counts.length ? ", " : "", (int)array->shape.dims[axis]);
    return check_port(p, "output");
}

static int64_t first_spatial_axis(const fv_shape *shape) {
    return shape->rank < 3 ? 0 : fv_has_channels_last(shape) ? 1 : 2;
}

static fv_status describe_input(listing *l, const fv_tensor *input, int index, int64_t axis) {
    port *p = &l->ports[index];
    const fv_shape *declared = fv_tensor_declared_shape(input);
    FV_REQUIRE(declared, "an export needs fixed shapes, and input '%s' has none", p->label);
    p->dtype = fv_tensor_declared_dtype(input);
    p->shape = *declared;
    if (!index && l->arrival != FV_ARRIVES_WHOLE)
        FV_TRY(fv_resolve_axis(axis == FV_ABSENT ? first_spatial_axis(declared) : axis, declared->rank, &p->axis));
    if (!index && l->arrival == FV_ARRIVES_IN_CHUNKS) p->shape.dims[p->axis] = 1;
    for (int64_t i = 0; i < declared->rank; i++)
        FV_REQUIRE(p->shape.dims[i] != FV_DYNAMIC, "an export needs fixed shapes, and input '%s' is %s", p->label,
                   fv_shape_text(declared).text);
    return check_port(p, "input");
}

static fv_status describe_ports(listing *l, const fv_graph *graph, int64_t axis) {
    l->ports = calloc((size_t)l->inputs + (size_t)l->outputs + 1, sizeof *l->ports);
    if (!l->ports) return fv_out_of_memory();
    for (int i = 0; i < l->inputs + l->outputs; i++) {
        port *p = &l->ports[i];
        const bool is_input = i < l->inputs, alone = (is_input ? l->inputs : l->outputs) == 1;
        const int index = is_input ? i : i - l->inputs;
        p->label = is_input ? fv_tensor_name(fv_graph_input(graph, i)) : fv_graph_output_name(graph, index);
        snprintf(p->name, sizeof p->name, alone ? "%s" : "%s_%d", is_input ? "input" : "output", index);
        if (is_input) FV_TRY(describe_input(l, fv_graph_input(graph, i), i, axis));
    }
    return FV_OK;
}

fv_status listing_init(listing *l, const fv_graph *graph, const fv_export_options *options) {
    *l = (listing){.arrival = (fv_arrival)options->arrival,
                   .inputs = fv_graph_input_count(graph),
                   .outputs = fv_graph_output_count(graph)};
    use_file(&l->out, "base.h");
    FV_TRY(describe_ports(l, graph, options->axis));
    FV_TRY(fv_graph_trace(graph, FV_OPTIONS(.backend = EXPORT_BACKEND, .memory = options->memory),
                          FV_TRACER(.user = l, .arrival = options->arrival, .axis = l->ports->axis,
                                    .chunk = options->chunk, .begin = begin_part, .call = take_call, .copy = take_copy,
                                    .merge = take_merge, .next_row = take_row, .give = take_output),
                          &l->report));
    emitter_start(&l->out, NULL);
    if (l->arrival == FV_ARRIVES_IN_CHUNKS) l->ports->shape.dims[l->ports->axis] = l->report.chunk;
    FV_REQUIRE(l->report.arena_bytes <= INT32_MAX, "the arena would have over 2 GiB: give a memory budget");
    return emitter_status(&l->out);
}

void listing_free(listing *l) {
    for (int i = 0; l->ports && i < l->inputs + l->outputs; i++) text_free(&l->ports[i].counts);
    free(l->ports);
    emitter_free(&l->out);
    text_free(&l->statements);
    text_free(&l->starts);
    text_free(&l->steps);
    text_free(&l->tables);
}
