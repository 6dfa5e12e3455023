#include "program.h"

#include <inttypes.h>
#include <string.h>

static bool comes_by_rows(const listing *l, int index) { return !index && l->arrival == FV_ARRIVES_BY_ROWS; }
static bool is_stream(const listing *l) { return l->arrival == FV_ARRIVES_IN_CHUNKS; }

static void put_entry_point(text *t, const listing *l) {
    static const char *const names[] = {
        [FV_ARRIVES_WHOLE] = "run", [FV_ARRIVES_BY_ROWS] = "run_rows", [FV_ARRIVES_IN_CHUNKS] = "push"};
    put(t, "int model_%s(", names[l->arrival]);
    for (int i = 0; i < l->inputs + l->outputs; i++) {
        const port *p = &l->ports[i];
        if (comes_by_rows(l, i))
            put(t, "model_row_reader *next_row, void *user");
        else
            put(t, "%s%s%s *%s", i ? ", " : "", i < l->inputs ? "const " : "", c_type(p->dtype), p->name);
        if (is_stream(l) && i >= l->inputs) put(t, ", int32_t *%s_length", p->name);
    }
    put(t, ")");
}

/* ---- The header ---- */

static void put_macro(text *t, const port *p, const char *suffix, int64_t value) {
    put(t, "#define MODEL_");
    for (const char *c = p->name; *c; c++) put(t, "%c", *c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
    put(t, "_%s %" PRId64 "\n", suffix, value);
}

static void put_port(text *t, const listing *l, int index) {
    const port *p = &l->ports[index];
    const int64_t count = fv_shape_count(&p->shape), length = p->shape.dims[p->axis];
    put(t, "\n/* ");
    put_label(t, p->label);
    put(t, ": %s, %s", fv_dtype_name(p->dtype), p->shape.rank ? fv_shape_text(&p->shape).text : "one value");
    if (is_stream(l)) put(t, "%s in each push, along axis %d", index ? " at most" : "", (int)p->axis);
    if (comes_by_rows(l, index)) put(t, ", in rows along axis %d", (int)p->axis);
    put(t, ". */\n");
    put_macro(t, p, "ELEMENTS", count);
    if (is_stream(l)) put_macro(t, p, "LENGTH", length);
    if (!comes_by_rows(l, index)) return;
    put_macro(t, p, "ROWS", length);
    put_macro(t, p, "ROW_ELEMENTS", count / fv_max(length, 1));
}

static void put_contract(text *t, const listing *l) {
    if (l->arrival == FV_ARRIVES_BY_ROWS)
        put(t,
            "/* Gives the next row: the input with an extent of 1 on that axis. It is read until the next call. NULL\n"
            " * ends the run, which then fails. */\n"
            "typedef const %s *model_row_reader(void *user);\n\n"
            "/* Asks for each row once, in order. Returns 0, or 1 for a failure. */\n",
            c_type(l->ports->dtype));
    else if (is_stream(l))
        put(t,
            "/* Starts another stream. The first needs no reset. */\n"
            "void model_reset(void);\n\n"
            "/* Takes the next chunk, and gives of each output what has become final, as a dense tensor of that\n"
            " * length on its axis. At first that may be 0. Returns 0, or 1 for an index that is out of range. */\n");
    else
        put(t, "/* Returns 0, or 1 for an index that is out of range. */\n");
}

void put_header(text *t, const listing *l) {
    put(t,
        "/* A neural network, exported by Fovea %s. Tensors are dense and row-major, and no output may overlap "
        "another\n"
        " * tensor. All working memory is one static arena, so only one call may be under way at a time. */\n"
        "#ifndef MODEL_H\n#define MODEL_H\n\n#include <stdint.h>\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
        "#define MODEL_ARENA_BYTES %" PRIu64 "\n",
        fv_version(), l->report.arena_bytes);
    for (int i = 0; i < l->inputs + l->outputs; i++) put_port(t, l, i);
    put(t, "\n");
    put_contract(t, l);
    put_entry_point(t, l);
    put(t, ";\n\n#ifdef __cplusplus\n}\n#endif\n#endif\n");
}

/* ---- The schedule ---- */

static bool uses(const listing *l, size_t begin, size_t end, int base) {
    for (size_t i = begin; i < end; i++)
        for (int operand = 0; operand < MOST_OPERANDS; operand++)
            if (statements_of(l)[i].bases[operand] == base) return true;
    return false;
}

/* A section gets the ports that it uses, as bytes. */
static void put_section_call(text *t, const listing *l, const section *s, bool declares) {
    const char *separator = "";
    put(t, s->number ? "%s_%d_%d(" : "%s_%d(", is_stream(l) ? "chunk" : "stage", (int)s->part + 1, s->number);
    for (int i = 0; i < l->inputs + l->outputs; i++) {
        if (!uses(l, s->begin, s->end, BASE_PORTS + i)) continue;
        if (comes_by_rows(l, i))
            put(t, "%s", declares ? "model_row_reader *next_row, void *user" : "next_row, user");
        else
            put(t, declares ? "%s%sunsigned char *%s" : "%s(%sunsigned char *)%s", separator,
                i < l->inputs ? "const " : "", l->ports[i].name);
        separator = ", ";
    }
    put(t, "%s)", declares && !*separator ? "void" : "");
}

/* Each section is a function, and a line of the entry point. */
typedef struct writer {
    const listing *listing;
    text *functions;
    text calls;
} writer;

static void put_section(void *user, const section *s) {
    writer *w = user;
    put(w->functions, "\nstatic int ");
    put_section_call(w->functions, w->listing, s, true);
    put(w->functions, " {\n");
    put_text(w->functions, &s->code);
    put(w->functions, "    return 0;\n}\n");
    put(&w->calls, "%sif (", is_stream(w->listing) ? "        " : "    ");
    put_section_call(&w->calls, w->listing, s, false);
    put(&w->calls, ") return 1;\n");
}

/* The last two chunks of a trace may be alike in all that they do. */
static size_t distinct_parts(const listing *l) {
    const size_t count = part_count(l);
    if (!is_stream(l) || count < 2) return count;
    const size_t first = part_start(l, count - 2), second = part_start(l, count - 1), length = second - first;
    return count - (length && length == statement_count(l) - second &&
                    memcmp(statements_of(l) + first, statements_of(l) + second, length * sizeof(statement)) == 0);
}

static void put_chunks(writer *w) {
    const listing *l = w->listing;
    const size_t last = distinct_parts(l) - 1;
    for (const port *p = l->ports + l->inputs; p < l->ports + l->inputs + l->outputs; p++)
        put(&w->calls, "    static const int32_t %s_lengths[] = {%s};\n    *%s_length = %s_lengths[chunks_taken];\n",
            p->name, string_of(&p->counts), p->name, p->name);
    put(&w->calls, "    switch (chunks_taken < %d ? chunks_taken++ : chunks_taken) {\n", (int)last);
    for (size_t part = 0; part <= last; part++) {
        put(&w->calls, part < last ? "    case %d:\n" : "    default:\n", (int)part);
        roll_part(l, part, put_section, w);
        put(&w->calls, "        break;\n");
    }
    put(&w->calls, "    }\n");
}

static void put_memory(text *t, const listing *l) {
    if (uses(l, 0, statement_count(l), BASE_ARENA))
        put(t, "\n/* Define it as an attribute, to place the arena in a section of its own. */\n"
               "#ifndef MODEL_ARENA_ATTRIBUTE\n#define MODEL_ARENA_ATTRIBUTE\n#endif\n\n"
               "static union {\n    unsigned char bytes[MODEL_ARENA_BYTES];\n    int64_t alignment;\n"
               "} memory MODEL_ARENA_ATTRIBUTE;\nstatic unsigned char *const arena = memory.bytes;\n");
    if (l->arrival == FV_ARRIVES_BY_ROWS) put(t, "static const unsigned char *row;\n");
    if (is_stream(l)) put(t, "static int32_t chunks_taken; /* until they are all alike */\n");
}

void put_program(text *t, const listing *l) {
    put(t, "/* The layers, and the schedule that calls them. A layer has a window for each shape of band. The copies\n"
           " * carry rows from one band to the next, and cut out or put together what is not contiguous. */\n"
           "#include \"model.h\"\n\n#include \"model_kernels.h\"\n#include \"model_weights.h\"\n");
    put_memory(t, l);
    put_text(t, &l->out.constants);
    writer w = {l, t};
    if (is_stream(l)) put_chunks(&w);
    for (size_t part = 0; !is_stream(l) && part < part_count(l); part++) roll_part(l, part, put_section, &w);
    put(t, "\n%s", is_stream(l) ? "void model_reset(void) { chunks_taken = 0; }\n\n" : "");
    put_entry_point(t, l);
    put(t, " {\n");
    for (int i = 0; i < l->inputs + l->outputs; i++)
        if (!uses(l, 0, statement_count(l), BASE_PORTS + i))
            put(t, "    (void)%s;\n", comes_by_rows(l, i) ? "next_row, (void)user" : l->ports[i].name);
    put_text(t, &w.calls);
    put(t, "    return 0;\n}\n");
    text_free(&w.calls);
}

/* ---- The rest ---- */

void put_weights(text *t, const listing *l) {
    put(t, "/* The weights, as the kernels want them. Only model.c includes this. */\n");
    put_text(t, &l->out.weights);
    t->failed |= l->tables.failed;
    if (!l->tables.length) return;
    put(t, "\n/* The bytes, little-endian, of constants that are copied a band at a time. */\n");
    put_array(t, "tables", FV_U8, (int64_t)l->tables.length, l->tables.data);
}

void put_kernel_header(text *t, const listing *l) {
    put(t, "/* The kernels that this network uses. */\n#ifndef MODEL_KERNELS_H\n#define MODEL_KERNELS_H\n");
    put_text(t, &l->out.declarations);
    put(t, "\n#endif\n");
}

void put_kernels(text *t, const listing *l) {
    put(t, "#include \"model_kernels.h\"\n");
    put_text(t, &l->out.definitions);
}

void put_build_file(text *t, const char *name) {
    put(t, "cmake_minimum_required(VERSION 3.13)\nproject(%s C)\n\n", name);
    put(t, "add_library(%s STATIC %s.c %s_kernels.c)\n", name, name, name);
    put(t, "target_compile_features(%s PRIVATE c_std_99)\n", name);
    put(t, "target_include_directories(%s PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})\n", name);
    put(t, "if(NOT MSVC)\n  target_link_libraries(%s PUBLIC m)\nendif()\n\n", name);
    put(t,
        "# Built only where this folder is the project, and not a part of another.\n"
        "if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)\n"
        "  add_executable(self_test self_test.c)\n  target_link_libraries(self_test PRIVATE %s)\n"
        "  enable_testing()\n  add_test(NAME self_test COMMAND self_test)\nendif()\n",
        name);
}
