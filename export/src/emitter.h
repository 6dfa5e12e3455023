/* What kernels have emitted: each piece of source, array and constant just once. */
#ifndef FOVEA_EXPORT_EMITTER_H
#define FOVEA_EXPORT_EMITTER_H

#include "text.h"

#include <fovea/export_kernel.h>

/* A string of bytes that the emitter has seen, with a place for what it stands for. */
typedef struct symbol {
    const char *key; /* with a zero after it */
    int64_t number;  /* 0 when it is new */
    char name[48];
} symbol;

typedef enum symbol_kind { OF_SOURCE, OF_CONSTANT, OF_ROLE, OF_FORM, OF_STEP, OF_TABLE, OF_ARRAY } symbol_kind;

struct fv_emitter {
    text declarations, definitions; /* of kernels */
    text weights, constants;
    uint64_t weight_bytes;
    fv_status status;
    struct symbol_entry *symbols;

    /* Of the node being emitted. */
    const fv_node *node;
    text statements;                       /* a line each */
    bool weights_titled, constants_titled; /* with the node's name */
    struct allocation *allocations;
};

void emitter_free(fv_emitter *out);
/* Starts on another node, which may be NULL, and frees what the last allocated. */
void emitter_start(fv_emitter *out, const fv_node *node);
fv_status emitter_status(const fv_emitter *out);
/* It lasts as long as the emitter. NULL when out of memory. An array's kind is OF_ARRAY plus its type. */
symbol *find_symbol(fv_emitter *out, int kind, const void *key, size_t length);
/* "Conv 'name'" */
void put_node(text *t, const fv_node *node);
/* Frees the text, and gives a copy that lasts as long as the node. */
const char *keep_text(fv_emitter *out, text *t);

#endif
