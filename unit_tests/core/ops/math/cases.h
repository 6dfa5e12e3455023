/* Tests of a single node, written as its type, its attributes and its inputs. */
#ifndef TEST_OPS_CASES_H
#define TEST_OPS_CASES_H

#include "support/support.h"

#include <math.h>

enum { MOST_PORTS = 8 };

/* An input is NULL if it is omitted, and random if it has no data. */
typedef struct node_case {
    const char *type;
    const void *attrs;
    const fv_array *inputs[MOST_PORTS];
} node_case;

#define NODE(type, attrs, ...) (&(const node_case){type, attrs, {__VA_ARGS__}})
#define DIMS FV_SHAPE
#define VALUES(dtype, type, shape, ...) FV_ARRAY(dtype, shape, ((type[]){__VA_ARGS__}))
#define LIST(dtype, type, ...) VALUES(dtype, type, DIMS(FV_COUNT(((type[]){__VA_ARGS__}))), __VA_ARGS__)
#define F32(shape, ...) VALUES(FV_F32, float, shape, __VA_ARGS__)
#define FLOATS(...) LIST(FV_F32, float, __VA_ARGS__)
#define INTS(...) LIST(FV_I64, int64_t, __VA_ARGS__)
#define BOOLS(...) LIST(FV_BOOL, uint8_t, __VA_ARGS__)
#define RANDOM_OF(dtype, ...) FV_ARRAY(dtype, DIMS(__VA_ARGS__), NULL)
#define RANDOM(...) RANDOM_OF(FV_F32, __VA_ARGS__)

/* The node's outputs on the reference and cpu backends are those given; NULL leaves one unused. */
#define assert_gives(node, ...) assert_outputs(node, (const fv_array *[MOST_PORTS]){__VA_ARGS__})
void assert_outputs(const node_case *node, const fv_array *const want[]);

/* Inference refuses the node, with `part` in its message. */
void assert_invalid(const node_case *node, const char *part);

/* `region` of output 0 reads just these boxes; NULL leaves an input unchecked. */
#define assert_reads(node, region, ...) assert_field(node, region, (const fv_region *[MOST_PORTS]){__VA_ARGS__})
void assert_field(const node_case *node, const fv_region *region, const fv_region *const want[]);

/* The node gives the same results as its expansion. */
void assert_expands(const node_case *node);
/* The node gives the same results whole as in tiles of 1, 2 and 3 on every axis. */
void assert_tiles(const node_case *node);
/* The node gives the same results whole as in that much working memory. */
void assert_fits(const node_case *node, uint64_t memory);
/* The node gives the same results on 4 axes with channels last. */
void assert_permutes(const node_case *node);

#endif
