/* A graph is a witness of an attribute if its result changes when the attribute gets its default back. A kernel that
 * ignores the attribute fails on it. Each named choice of an attribute needs witnesses of its own. */
#ifndef FOVEA_CHECK_WITNESSES_H
#define FOVEA_CHECK_WITNESSES_H

#include "trial.h"

enum { MOST_ATTRIBUTES = 32, MOST_CHOICES = 32 };

/* For each attribute of a type and each of its choices, how much more is wanted; 0 where enough has been seen. */
typedef struct witnesses {
    const fv_operator_type *type; /* NULL for a chain, which wants none */
    uint8_t wanted[MOST_ATTRIBUTES][MOST_CHOICES];
} witnesses;

/* A witness that the backend refuses, or fuses only in part, counts for less than one that it runs. */
typedef enum testimony { PARTLY_FUSED_WITNESS = 1, REFUSED_WITNESS = 4, RUN_WITNESS = 64 } testimony;

/* For each attribute, a bit for each choice, or bit 0 if it has none. */
typedef struct attribute_set {
    uint32_t choices[MOST_ATTRIBUTES];
    bool any;
} attribute_set;

fv_status witnesses_begin(witnesses *all, const check *chosen);
/* Those attributes, of the ones still wanted, of which the maker's graph is a witness. For a fused operator, that is
 * once it has been lowered. */
fv_status witnesses_find(const witnesses *all, const maker *m, attribute_set *found);
void witnesses_count(witnesses *all, const attribute_set *found, testimony weight);
bool witnesses_suffice(const witnesses *all);
/* The attributes that had none at all, as "layout, mode=2". */
fv_text witnesses_missing(const witnesses *all);

#endif
