/* Fovea's values as JSON. Jansson allocates with allocate(), so nothing here fails. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include "program.h"

#include <jansson.h>

void start_json(void);
void print_json(const json_t *value);

/* Null for NULL. Jansson takes only UTF-8, so other bytes are spelt out. */
json_t *json_of_text(const char *text);
/* Null for NULL, and for a dynamic extent. */
json_t *json_of_shape(const fv_shape *shape);
/* Null for an empty region. */
json_t *json_of_region(const fv_region *region);
/* Null if not finite. */
json_t *json_of_real(double value);
/* All of them, by name. Of an array or a graph, only the size. */
json_t *json_of_attributes(const fv_operator *op);

/* Both take over `value`. */
void put(json_t *object, const char *key, json_t *value);
void append(json_t *array, json_t *value);
/* Puts a new, empty member, and returns it. */
json_t *put_object(json_t *object, const char *key);
json_t *put_array(json_t *object, const char *key);

#endif
