/* Parsers for the values of options. Each fills `target`, of the type named, or says what it expected. */
#ifndef CLI_VALUES_H
#define CLI_VALUES_H

#include "program.h"

typedef struct text_list {
    int count;
    const char **items;
} text_list;

typedef struct chosen_axis {
    bool given;
    int64_t axis;
} chosen_axis;

typedef fv_status value_parser(const char *text, void *target);

value_parser parse_flag;        /* bool */
value_parser parse_text;        /* const char * */
value_parser parse_item;        /* text_list, which grows */
value_parser parse_named_shape; /* text_list, which grows by a checked [NAME=]SHAPE */
value_parser parse_count;       /* int64_t, positive */
value_parser parse_natural;     /* int64_t, 0 or more */
value_parser parse_positive;    /* double */
value_parser parse_shape;       /* fv_shape */
value_parser parse_extents;     /* fv_shape, positive */
value_parser parse_region;      /* fv_region */
value_parser parse_chosen_axis; /* chosen_axis */

#endif
