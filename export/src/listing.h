/* A listing: the statements that a trace comes to, one for each call or copy, and how they are written as loops. */
#ifndef FOVEA_EXPORT_LISTING_H
#define FOVEA_EXPORT_LISTING_H

#include "emitter.h"

#include <fovea/export.h>

enum { MOST_OPERANDS = 10 };

/* What the value of an operand is added to. The inputs, and then the outputs, follow the last. */
enum { BASE_NUMBER, BASE_NULL, BASE_ARENA, BASE_ROW, BASE_TABLES, BASE_PORTS };

/* It stands for each operand in the text of a form. */
#define OPERAND "\2"

typedef struct statement {
    const symbol *form; /* its key is the text, and its number counts the forms from 1 */
    int32_t bases[MOST_OPERANDS], values[MOST_OPERANDS];
} statement;

/* An input or an output. */
typedef struct port {
    const char *label;
    char name[24];
    fv_dtype dtype;
    fv_shape shape; /* of a chunk, or of the most that one makes */
    int64_t axis;   /* of the rows or the chunks */
    text counts;    /* of an output of a stream: the length that each part gives, as a list in C */
} port;

/* Its lists are kept as bytes in texts. */
typedef struct listing {
    fv_emitter out;
    fv_arrival arrival;
    int inputs, outputs;
    port *ports;
    text statements;
    text starts; /* a size_t for each part, which is a stage or the work for one chunk: its first statement */
    text steps;  /* the statements of each kernel call, with ports for their operands */
    text tables; /* the constants that copies read */
    int64_t forms, calls;
    /* Where an 8-bit layer follows a float one, the last bit of a float can change a byte. */
    bool has_float_layers, quantizes;
    fv_trace_report report;
} listing;

static inline size_t statement_count(const listing *l) { return l->statements.length / sizeof(statement); }
static inline const statement *statements_of(const listing *l) { return (const statement *)l->statements.data; }
static inline size_t part_count(const listing *l) { return l->starts.length / sizeof(size_t); }
static inline size_t part_start(const listing *l, size_t part) {
    return part < part_count(l) ? ((const size_t *)l->starts.data)[part] : statement_count(l);
}

/* The graph must outlast the listing, which the caller frees, also on failure. */
fv_status listing_init(listing *l, const fv_graph *graph, const fv_export_options *options);
void listing_free(listing *l);

/* Some statements of a part as C, with what repeats rolled into loops. */
typedef struct section {
    size_t part, begin, end;
    int number; /* from 1; 0 if it is all of the part */
    text code;
} section;

/* Visits a part's sections in order: at least one, and each short enough for a compiler to take as a function. */
void roll_part(const listing *l, size_t part, void (*visit)(void *user, const section *s), void *user);

#endif
