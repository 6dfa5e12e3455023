#include "emitter.h"

#include <inttypes.h>
#include <stdio.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct symbol_entry {
    symbol symbol;
    UT_hash_handle hh;
    char key[]; /* the kind comes first */
} symbol_entry;

typedef struct allocation {
    struct allocation *next;
    max_align_t data[];
} allocation;

static void fail(fv_emitter *out, fv_status status) {
    if (!out->status) out->status = status;
}

void emitter_start(fv_emitter *out, const fv_node *node) {
    for (allocation *next = NULL; out->allocations; out->allocations = next) {
        next = out->allocations->next;
        free(out->allocations);
    }
    out->node = node;
    out->weights_titled = out->constants_titled = false;
    text_free(&out->statements);
}

void emitter_free(fv_emitter *out) {
    symbol_entry *entry = out->symbols;
    HASH_CLEAR(hh, out->symbols);
    for (symbol_entry *next = NULL; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
    emitter_start(out, NULL);
    text_free(&out->declarations);
    text_free(&out->definitions);
    text_free(&out->weights);
    text_free(&out->constants);
}

fv_status emitter_status(const fv_emitter *out) { return out->status ? out->status : text_status(&out->statements); }

symbol *find_symbol(fv_emitter *out, int kind, const void *key, size_t length) {
    symbol_entry *entry = calloc(1, sizeof *entry + length + 2), *known = NULL;
    if (entry) {
        entry->key[0] = (char)kind;
        entry->symbol.key = memcpy(entry->key + 1, key, length);
        HASH_FIND(hh, out->symbols, entry->key, length + 1, known);
        if (!known) HASH_ADD(hh, out->symbols, key, length + 1, entry);
        if (entry->hh.tbl) return &entry->symbol;
    }
    free(entry);
    if (!known) fail(out, fv_out_of_memory());
    return known ? &known->symbol : NULL;
}

void *fv_emit_allocate(fv_emitter *out, size_t bytes) {
    allocation *block = calloc(1, sizeof *block + bytes);
    if (!block) {
        fail(out, fv_out_of_memory());
        return NULL;
    }
    block->next = out->allocations;
    out->allocations = block;
    return block->data;
}

const char *keep_text(fv_emitter *out, text *t) {
    char *kept = fv_emit_allocate(out, t->length + 1);
    if (kept) memcpy(kept, string_of(t), t->length);
    fail(out, text_status(t));
    text_free(t);
    return kept ? kept : "";
}

/* ---- Definitions ---- */

static void add_source(fv_emitter *out, text *file, const char *source) {
    symbol *known = source && *source ? find_symbol(out, OF_SOURCE, source, strlen(source)) : NULL;
    if (known && !known->number++) put(file, "\n%s%s", source, source[strlen(source) - 1] == '\n' ? "" : "\n");
}

void fv_emit_source(fv_emitter *out, const char *declarations, const char *definitions) {
    add_source(out, &out->declarations, declarations);
    add_source(out, &out->definitions, definitions);
}

void put_node(text *t, const fv_node *node) {
    const char *type = fv_node_type(node)->name, *dot = strrchr(type, '.');
    put(t, "%s ", dot ? dot + 1 : type);
    put_label(t, fv_node_name(node));
}

/* Names a symbol that is new, after a title for its node. False if there is nothing to define. */
static bool introduce(fv_emitter *out, symbol *new, const char *role, text *file, bool *titled) {
    symbol *counter = find_symbol(out, OF_ROLE, role, strlen(role));
    if (!new || new->number || !counter) return false;
    new->number = ++counter->number;
    snprintf(new->name, sizeof new->name, "%.24s_%" PRId64, role, new->number);
    if (out->node && !*titled) {
        put(file, "\n/* ");
        put_node(file, out->node);
        put(file, " */\n");
    }
    *titled = true;
    return true;
}

const char *fv_emit_array(fv_emitter *out, const char *role, fv_dtype dtype, int64_t count, const void *values) {
    if (values && !c_type(dtype)) fail(out, fv_fail(FV_ERROR_UNSUPPORTED, "C has no %s", fv_dtype_name(dtype)));
    if (!values || out->status) return "NULL";
    const size_t bytes = (size_t)count * fv_dtype_size(dtype);
    symbol *array = find_symbol(out, OF_ARRAY + (int)dtype, values, bytes);
    if (introduce(out, array, role, &out->weights, &out->weights_titled)) {
        put_array(&out->weights, array->name, dtype, count, values);
        out->weight_bytes += bytes;
    }
    return array ? array->name : "NULL";
}

/* Breaks long lines after commas. */
static void put_wrapped(text *t, size_t column, const char *words) {
    enum { WIDTH = 118 };
    while (*words) {
        const char *next = strstr(words + 1, ", .");
        const size_t length = next ? (size_t)(next - words) + 1 : strlen(words);
        const bool breaks = column + length > WIDTH;
        put(t, "%s%.*s", !breaks ? "" : *words == ' ' ? "\n   " : "\n    ", (int)length, words);
        column = (breaks ? 4 : column) + length;
        words += length;
    }
}

const char *fv_emit_constant(fv_emitter *out, const char *type, const char *role, const char *format, ...) {
    text key = {0};
    va_list arguments;
    put(&key, "%s=", type);
    va_start(arguments, format);
    put_list(&key, format, arguments);
    va_end(arguments);
    fail(out, text_status(&key));
    symbol *constant = out->status ? NULL : find_symbol(out, OF_CONSTANT, key.data, key.length);
    if (introduce(out, constant, role, &out->constants, &out->constants_titled)) {
        const size_t start = out->constants.length, element = strcspn(type, "[");
        put(&out->constants, "static const %.*s %s%s = {", (int)element, type, constant->name, type + element);
        put_wrapped(&out->constants, out->constants.length - start, key.data + strlen(type) + 1);
        put(&out->constants, "};\n");
    }
    text_free(&key);
    return constant ? constant->name : "NULL";
}

void fv_emit_statement(fv_emitter *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_list(&out->statements, format, arguments);
    va_end(arguments);
    put(&out->statements, "\n");
}

const char *fv_emit_float(fv_emitter *out, float value) {
    text spelt = {0};
    put_float(&spelt, value);
    return keep_text(out, &spelt);
}
