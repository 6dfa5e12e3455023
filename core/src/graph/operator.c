/* Operators: one table of attributes drives copying, checks, access by name and printing. */
#include "graph/internal.h"
#include "graph/value.h"

#include <inttypes.h>

typedef struct fv_own_type {
    fv_operator_type type;
    VECTOR(char *) strings;
    VECTOR(fv_port) inputs, outputs;
    VECTOR(fv_attr) attrs;
} fv_own_type;

const fv_operator_type *fv_operator_type_of(const fv_operator *op) { return op->type; }
const fv_graph *fv_operator_body(const fv_operator *op) { return op->body; }
const char *fv_operator_backend(const fv_operator *op) { return op->backend; }
int fv_operator_attr_count(const fv_operator *op) { return (int)op->type->attr_count; }

fv_status fv_operator_set_backend(fv_operator *op, const char *backend) { return fv_set_string(&op->backend, backend); }

const char *fv_operator_attr_name(const fv_operator *op, int index) {
    return (size_t)index < op->type->attr_count ? op->type->attrs[index].name : NULL;
}

static const fv_port *port_at(const fv_port *ports, int index) {
    for (const fv_port *port = ports; port && port->name && index >= 0; port++, index--)
        if (!index || port->flags & FV_PORT_VARIADIC) return port;
    return NULL;
}

const fv_port *fv_operator_type_input(const fv_operator_type *type, int index) { return port_at(type->inputs, index); }
const fv_port *fv_operator_type_output(const fv_operator_type *type, int index) {
    return port_at(type->outputs, index);
}

fv_input_counts fv_operator_input_counts(const fv_operator *op) {
    fv_input_counts counts = {0};
    for (const fv_port *port = op->type->inputs; port && port->name; port++) {
        ++*(port->flags & FV_PORT_PARAMETER ? &counts.parameters : &counts.data);
        if (!(port->flags & FV_PORT_OPTIONAL)) counts.least = counts.data + counts.parameters;
        counts.most = port->flags & FV_PORT_VARIADIC ? INT32_MAX : counts.data + counts.parameters;
    }
    return counts;
}

/* ---- Checks ---- */

static bool is_default(const fv_operator_type *type, const fv_attr *attr, const fv_value *value) {
    if (!type->defaults) return false;
    const fv_value standard = fv_value_load(attr, type->defaults);
    return fv_value_hash(&standard) == fv_value_hash(value);
}

bool fv_operator_attr_is_default(const fv_operator *op, int index) {
    if ((size_t)index >= op->type->attr_count) return false;
    const fv_value value = fv_value_load(&op->type->attrs[index], op->attrs);
    return is_default(op->type, &op->type->attrs[index], &value);
}

static int64_t choice_count(const fv_attr *attr) {
    int64_t count = 0;
    while (attr->choices[count]) count++;
    return count;
}

static fv_status check_integer(const fv_attr *attr, int64_t value) {
    const bool floored = attr->min || attr->max || attr->non_negative;
    FV_REQUIRE(!attr->choices || (value >= 0 && value < choice_count(attr)), "%" PRId64 " is not one of its choices",
               value);
    FV_REQUIRE(!floored || value >= attr->min, "%" PRId64 " is below the least allowed, %" PRId64, value, attr->min);
    FV_REQUIRE(!attr->max || value <= attr->max, "%" PRId64 " is above the most allowed, %" PRId64, value, attr->max);
    return FV_OK;
}

static fv_status check_range(const fv_operator_type *type, const fv_attr *attr, const fv_value *value) {
    if (value->type == FV_VALUE_INT && !is_default(type, attr, value)) return check_integer(attr, value->integer);
    for (int64_t i = 0; value->type == FV_VALUE_INTS && i < value->ints.count; i++)
        FV_TRY(check_integer(attr, value->ints.values[i]));
    return FV_OK;
}

fv_status fv_operator_check_required(const fv_operator *op) {
    for (int i = 0; i < fv_operator_attr_count(op); i++)
        FV_REQUIRE(!op->type->attrs[i].required || !fv_operator_attr_is_default(op, i), "attribute '%s' is required",
                   op->type->attrs[i].name);
    return FV_OK;
}

static fv_status blame(const fv_operator *op, const fv_attr *attr, fv_status status) {
    return status ? fv_fail(status, "%s attribute '%s': %s", op->type->name, attr->name, fv_last_error()) : FV_OK;
}

/* Stores a checked copy of a value of the attribute's own type. */
static fv_status assign(fv_operator *op, const fv_attr *attr, fv_value value) {
    FV_TRY(blame(op, attr, fv_value_own(&value)));
    const fv_status status = blame(op, attr, check_range(op->type, attr, &value));
    const fv_value discarded = status ? value : fv_value_load(attr, op->attrs);
    if (!status) fv_value_store(attr, op->attrs, &value);
    fv_value_free(&discarded);
    return status;
}

/* ---- Creation ---- */

static fv_status finish(fv_operator **op, fv_status status) {
    if (status) {
        fv_operator_destroy(*op);
        *op = NULL;
    }
    return status;
}

/* The size of a struct of attributes, without its tag. */
static size_t size_of(const void *attrs) { return *(const size_t *)attrs & SIZE_MAX >> 4 * sizeof(size_t); }

/* A struct that has no tag, being older than tags or made by hand, must have a size that this type's has had. */
static bool is_own_struct(const fv_operator_type *type, const void *attrs) {
    const size_t size = size_of(attrs), tag = *(const size_t *)attrs - size;
    if (tag && type->attr_tag) return tag == type->attr_tag;
    for (size_t i = 0; i < type->attr_count; i++)
        if (type->attrs[i].offset >= size && !type->attrs[i].since) return false;
    return true;
}

static fv_status fill_attrs(fv_operator *op, const void *attrs) {
    const fv_operator_type *type = op->type;
    if (!type->defaults) {
        FV_REQUIRE(!attrs, "%s has no attributes", type->name);
        return FV_OK;
    }
    const size_t size = size_of(type->defaults);
    if (attrs) {
        FV_REQUIRE(size_of(attrs) >= sizeof size, "the struct_size of %s is not set: make the struct with its macro",
                   type->name);
        FV_REQUIRE(is_own_struct(type, attrs), "the attributes given to %s are another operator's", type->name);
        FV_REQUIRE(size_of(attrs) <= size, "the attributes given to %s are another operator's, or of a newer release",
                   type->name);
    }
    char *given = NULL;
    FV_TRY(fv_new(given, 2 * size));
    op->attrs = given; /* the first half gets owned copies of what the second borrows */
    given = memcpy(given + size, type->defaults, size);
    if (attrs) memcpy(given, attrs, size_of(attrs));
    memcpy(given, &size, sizeof size);
    memcpy(op->attrs, given, size);
    for (size_t i = 0; i < type->attr_count; i++) fv_value_store(&type->attrs[i], op->attrs, &(fv_value){.ints = {0}});
    for (size_t i = 0; i < type->attr_count; i++)
        FV_TRY(assign(op, &type->attrs[i], fv_value_load(&type->attrs[i], given)));
    return FV_OK;
}

static fv_status create(const fv_operator_type *type, const void *attrs, fv_operator **op) {
    FV_TRY(fv_new(*op, 1));
    (*op)->type = type;
    return finish(op, fill_attrs(*op, attrs));
}

fv_status fv_operator_create(const char *type, const void *attrs, fv_operator **op) {
    *op = NULL;
    const fv_operator_type *found = fv_operator_type_find(type);
    if (!found) return fv_fail(FV_ERROR_NOT_FOUND, "unknown operator '%s'", type ? type : "");
    return create(found, attrs, op);
}

static fv_status keep_string(fv_own_type *own, const char *text, const char **kept) {
    FV_TRY(vector_push(&own->strings, NULL));
    FV_TRY(fv_set_string(vector_last(&own->strings), text));
    *kept = *vector_last(&own->strings);
    return FV_OK;
}

static fv_status create_own(const char *domain, const char *name, fv_operator **op) {
    *op = NULL;
    FV_REQUIRE(name && *name, "an operator needs a type name");
    FV_TRY(fv_new(*op, 1));
    FV_TRY(fv_new((*op)->own, 1));
    fv_own_type *own = (*op)->own;
    own->type.struct_size = sizeof own->type;
    (*op)->type = &own->type;
    FV_TRY(keep_string(own, name, &own->type.name));
    return keep_string(own, domain && *domain ? domain : NULL, &own->type.domain);
}

fv_status fv_operator_create_unknown(const char *domain, const char *type, fv_operator **op) {
    static const fv_port any[] = {{"any", FV_PORT_OPTIONAL | FV_PORT_VARIADIC, 0}, {NULL, 0, 0}};
    FV_TRY(finish(op, create_own(domain, type, op)));
    fv_operator_type *own = &(*op)->own->type;
    own->inputs = own->outputs = any;
    own->flags = FV_OP_UNKNOWN;
    return FV_OK;
}

static fv_status expand_body(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    return fv_apply_graph(graph, node->op->body, inputs, outputs);
}

static fv_status describe_body(fv_operator *op, const fv_graph *body) {
    FV_TRY(fv_graph_clone(body, FV_SHARE_WEIGHTS, &op->body));
    FV_REQUIRE(body->outputs.count, "the body of %s has no output", op->type->name);
    fv_own_type *own = op->own;
    VECTOR_EACH (input, &op->body->inputs) FV_TRY(vector_push(&own->inputs, (fv_port){fv_tensor_name(*input), 0, 0}));
    VECTOR_EACH (output, &op->body->outputs) FV_TRY(vector_push(&own->outputs, (fv_port){output->name, 0, 0}));
    FV_TRY(vector_push(&own->inputs, (fv_port){0}));
    FV_TRY(vector_push(&own->outputs, (fv_port){0}));
    own->type.inputs = own->inputs.items;
    own->type.outputs = own->outputs.items;
    own->type.expand = expand_body;
    return FV_OK;
}

fv_status fv_operator_create_meta(const char *name, const fv_graph *body, fv_operator **op) {
    *op = NULL;
    FV_REQUIRE(!fv_operator_type_find(name), "a meta-operator cannot take the name of the operator '%s'", name);
    FV_TRY(finish(op, create_own(NULL, name, op)));
    return finish(op, describe_body(*op, body));
}

/* Gives `target` the attributes of a placeholder, by name, and the backend of any operator. */
static fv_status take_settings(fv_operator *target, const fv_operator *source) {
    for (size_t i = 0; source->type->flags & FV_OP_UNKNOWN && i < source->type->attr_count; i++) {
        const fv_value value = fv_value_load(&source->type->attrs[i], source->attrs);
        FV_TRY(fv_operator_set(target, source->type->attrs[i].name, &value));
    }
    target->opset = source->opset;
    return fv_operator_set_backend(target, source->backend);
}

fv_status fv_operator_clone(const fv_operator *op, fv_operator **copy) {
    FV_TRY(op->body  ? fv_operator_create_meta(op->type->name, op->body, copy)
           : op->own ? fv_operator_create_unknown(op->type->domain, op->type->name, copy)
                     : create(op->type, op->attrs, copy));
    return finish(copy, take_settings(*copy, op));
}

fv_status fv_operator_share(fv_operator *op, fv_operator **copy) {
    bool plain = !op->own;
    for (size_t i = 0; i < op->type->attr_count; i++) plain &= op->type->attrs[i].type != FV_VALUE_GRAPH;
    if (!plain) return fv_operator_clone(op, copy);
    atomic_fetch_add(&op->sharers, 1);
    *copy = op;
    return FV_OK;
}

fv_status fv_operator_resolve(const fv_operator *op, fv_operator **real) {
    const fv_operator_type *found = op->type->flags & FV_OP_UNKNOWN ? fv_operator_type_find(op->type->name) : NULL;
    if (!found || found->flags & (FV_OP_PRIVATE | FV_OP_SOURCE)) return FV_OK;
    if (fv_hash_string(0, found->domain) != fv_hash_string(0, op->type->domain)) return FV_OK;
    FV_TRY(create(found, NULL, real));
    return finish(real, take_settings(*real, op));
}

void fv_operator_destroy(fv_operator *op) {
    if (!op || (op->sharers && atomic_fetch_sub(&op->sharers, 1))) return;
    for (size_t i = 0; op->attrs && i < op->type->attr_count; i++) {
        const fv_value value = fv_value_load(&op->type->attrs[i], op->attrs);
        fv_value_free(&value);
    }
    if (op->own) {
        VECTOR_EACH (string, &op->own->strings) free(*string);
        free(op->own->strings.items);
        free(op->own->inputs.items);
        free(op->own->outputs.items);
        free(op->own->attrs.items);
    }
    fv_graph_destroy(op->body);
    free(op->own);
    free(op->attrs);
    free(op->backend);
    free(op);
}

/* ---- Access by name ---- */

static fv_status find_attr(const fv_operator *op, const char *name, const fv_attr **attr) {
    for (size_t i = 0; i < op->type->attr_count; i++) {
        *attr = &op->type->attrs[i];
        if (!strcmp((*attr)->name, name)) return FV_OK;
    }
    fv_set_error("%s has no attribute '%s'; it has%s", op->type->name, name, op->type->attr_count ? "" : " none");
    for (size_t i = 0; i < op->type->attr_count; i++)
        fv_set_error("%s%s %s", fv_last_error(), i ? "," : "", op->type->attrs[i].name);
    return FV_ERROR_NOT_FOUND;
}

/* A placeholder's table grows by a row, and its struct by a field that fits any value. */
static fv_status add_attr(fv_operator *op, const char *name, fv_value_type type, const fv_attr **attr) {
    fv_own_type *own = op->own;
    fv_attr row = {.offset = own->attrs.count * sizeof(fv_value), .type = type};
    char *attrs = realloc(op->attrs, row.offset + sizeof(fv_value));
    if (!attrs) return fv_out_of_memory();
    op->attrs = attrs;
    memset(attrs + row.offset, 0, sizeof(fv_value));
    FV_TRY(keep_string(own, name, &row.name));
    FV_TRY(vector_push(&own->attrs, row));
    own->type.attrs = own->attrs.items;
    own->type.attr_count = own->attrs.count;
    *attr = vector_last(&own->attrs);
    return FV_OK;
}

static fv_value shown_value(const fv_operator *op, const fv_attr *attr) {
    const fv_value value = fv_value_load(attr, op->attrs);
    if (!attr->choices || value.integer < 0 || value.integer >= choice_count(attr)) return value;
    return *FV_VALUE(STRING, .string = attr->choices[value.integer]);
}

fv_status fv_operator_get(const fv_operator *op, const char *name, fv_value *value) {
    const fv_attr *attr = NULL;
    FV_REQUIRE(name, "the attribute's name is missing");
    FV_TRY(find_attr(op, name, &attr));
    *value = shown_value(op, attr);
    return FV_OK;
}

static fv_status choose(const fv_attr *attr, const char *name, fv_value *value) {
    for (int64_t i = 0; attr->choices[i]; i++) {
        *value = *FV_VALUE(INT, .integer = i);
        if (!strcmp(attr->choices[i], name)) return FV_OK;
    }
    fv_set_error("'%s' is not one of", name);
    for (int64_t i = 0; attr->choices[i]; i++) fv_set_error("%s%s %s", fv_last_error(), i ? "," : "", attr->choices[i]);
    return FV_ERROR_INVALID;
}

static bool is_list(fv_value_type type) { return type >= FV_VALUE_INTS && type <= FV_VALUE_STRINGS; }

/* Brings a value to the attribute's type; `floats` is the caller's to free. */
static fv_status convert(const fv_attr *attr, fv_value *value, float **floats) {
    if (attr->choices && value->type == FV_VALUE_STRING && value->string) return choose(attr, value->string, value);
    if (attr->type == FV_VALUE_FLOAT && value->type == FV_VALUE_INT)
        *value = *FV_VALUE(FLOAT, .real = (float)value->integer);
    if (is_list(attr->type) && is_list(value->type) && !value->ints.count) value->type = attr->type;
    if (attr->type == FV_VALUE_FLOATS && value->type == FV_VALUE_INTS && value->ints.values) {
        FV_TRY(fv_new(*floats, value->ints.count));
        for (int64_t i = 0; i < value->ints.count; i++) (*floats)[i] = (float)value->ints.values[i];
        *value = *FV_VALUE(FLOATS, .floats = {value->ints.count, *floats});
    }
    FV_REQUIRE(value->type == attr->type, "it takes %s, not %s",
               attr->choices ? "a string" : fv_value_type_name(attr->type), fv_value_type_name(value->type));
    return FV_OK;
}

fv_status fv_operator_set(fv_operator *op, const char *name, const fv_value *value) {
    FV_REQUIRE(name && value && fv_value_type_name(value->type), "an attribute needs a name and a typed value");
    const fv_attr *attr = NULL;
    fv_status status = find_attr(op, name, &attr);
    if (status && op->own && !op->body) status = add_attr(op, name, value->type, &attr);
    FV_TRY(status);
    fv_value converted = *value;
    float *floats = NULL;
    status = blame(op, attr, convert(attr, &converted, &floats));
    if (!status) status = assign(op, attr, converted);
    free(floats);
    return status;
}

size_t fv_operator_print(const fv_operator *op, char *buffer, size_t size) {
    fv_printer printer = {buffer, size, 0};
    if (size) buffer[0] = '\0';
    for (int i = 0; i < fv_operator_attr_count(op); i++) {
        if (fv_operator_attr_is_default(op, i)) continue;
        const fv_value value = shown_value(op, &op->type->attrs[i]);
        fv_print(&printer, "%s%s=", printer.length ? " " : "", op->type->attrs[i].name);
        fv_value_print(&value, &printer);
    }
    return printer.length;
}

uint64_t fv_operator_hash(const fv_operator *op) {
    uint64_t hash = op->body ? fv_fresh_identity() : fv_hash_string(0, op->type->name);
    for (size_t i = 0; i < op->type->attr_count; i++) {
        const fv_value value = fv_value_load(&op->type->attrs[i], op->attrs);
        hash = fv_hash_word(hash, fv_value_hash(&value));
    }
    return hash;
}
