/* Seeded random graphs with branches, of one to three spatial axes. */
#ifndef TEST_MAKER_H
#define TEST_MAKER_H

#include "support/support.h"

enum { MOST_LAYERS = 9 };

typedef struct maker {
    fv_graph *g;
    uint64_t seed;
    int64_t axes; /* spatial */
    fv_tensor *made[MOST_LAYERS + 1];
    int count;
} maker;

/* All but the first are long on axis 2. A signal has only layers that are mostly local on it, and a sound no other
 * axis. */
enum graph_kind { SMALL, TALL, SIGNAL, SOUND };

int64_t between(maker *m, int64_t least, int64_t most);
/* Its input is "x", and it has one output or two. */
fv_graph *random_graph(maker *m, uint64_t seed, enum graph_kind kind);

#endif
