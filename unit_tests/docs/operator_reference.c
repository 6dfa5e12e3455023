/* Prints docs/operators.md from what is registered. */
#include <fovea/plugin.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char introduction[] =
    "# Operators\n\n"
    "<!-- Generated: cmake --build build --target update_operator_reference -->\n\n"
    "Names, ports and attributes are those of ONNX's newest opset; [formats.md](formats.md) says how older ones are\n"
    "read. Optional ports are in brackets. *Tiled* tells whether a part of the output can be computed from a part of\n"
    "the input; see [tiling.md](tiling.md). The columns *cpu* and *GPU*, which is Vulkan and OpenCL, give the element\n"
    "types of the first input that there are kernels for. A kernel may still refuse a node, and then says why.\n\n"
    "| Word | Meaning |\n|---|---|\n"
    "| floats, integers, all | bf16, f16, f32 and f64; signed or unsigned of 8 to 64 bits; both and bool |\n"
    "| common | All but bf16 |\n"
    "| small | The floats of 8 and 4 bits, and the integers of 4 and 2; see [values.md](values.md) |\n"
    "| usual | f16, f32, i8, i32, i64 and u8 |\n"
    "| expanded | The operator is rebuilt from simpler ones, and runs where those do |\n"
    "| view | It moves no data, so it needs no kernel |\n"
    "| folded | It reads only shapes and sizes, so it is computed when the plan is made |\n\n"
    "| Operator | cpu | GPU | Tiled | Meaning and ports | Attributes and their defaults |\n"
    "|---|---|---|---|---|---|\n";

enum {
    USUAL_TYPES =
        FV_TYPE(FV_F16) | FV_TYPE(FV_F32) | FV_TYPE(FV_I8) | FV_TYPE(FV_I32) | FV_TYPE(FV_I64) | FV_TYPE(FV_U8),
};

static void print_types(uint64_t types) {
    static const struct {
        uint64_t types;
        const char *name;
    } sets[] = {
        {FV_ALL_TYPES, "all"},          {FV_COMMON_TYPES, "common"},
        {FV_FLOAT_TYPES, "floats"},     {FV_TYPE(FV_F16), "f16"},
        {FV_TYPE(FV_F32), "f32"},       {FV_TYPE(FV_F64), "f64"},
        {FV_INTEGER_TYPES, "integers"}, {FV_TYPE(FV_I8), "i8"},
        {FV_TYPE(FV_I16), "i16"},       {FV_TYPE(FV_I32), "i32"},
        {FV_TYPE(FV_I64), "i64"},       {FV_TYPE(FV_U8), "u8"},
        {FV_TYPE(FV_U16), "u16"},       {FV_TYPE(FV_U32), "u32"},
        {FV_TYPE(FV_U64), "u64"},       {FV_TYPE(FV_BOOL), "bool"},
        {FV_TYPE(FV_BF16), "bf16"},     {FV_SMALL_TYPES & ~FV_TYPE(FV_F8_E8M0), "small"},
        {FV_TYPE(FV_STRING), "string"}, {FV_TYPE(FV_SEQUENCE), "sequence"},
        {FV_TYPE(FV_MAP), "map"},       {FV_TYPE(FV_OPTIONAL), "optional"},
    };
    if ((types & ~(uint64_t)FV_TYPE(FV_BOOL)) == USUAL_TYPES) {
        printf(" usual");
        types &= FV_TYPE(FV_BOOL);
    }
    for (size_t i = 0; i < FV_COUNT(sets); i++) {
        if ((types & sets[i].types) != sets[i].types) continue;
        printf(" %s", sets[i].name);
        types &= ~sets[i].types;
    }
}

static uint64_t kernel_types(const fv_operator_type *type, const char *backend) {
    uint64_t types = 0;
    const fv_kernel *kernel = NULL;
    const bool lowered =
        type->flags & FV_OP_INTEGER && type->flags & FV_OP_PRODUCT && !fv_kernel_at(backend, type->name, 0);
    for (int i = 0; (kernel = fv_kernel_at(backend, lowered ? "fused.IntegerGemm" : type->name, i)); i++)
        types |= kernel->types ? kernel->types : FV_COMMON_TYPES;
    const fv_port *first = fv_operator_type_input(type, 0);
    if (!first)
        return types &
               (fv_operator_type_output(type, 0)->types ? fv_operator_type_output(type, 0)->types : FV_ALL_TYPES);
    return types & (first->types ? first->types : FV_TENSOR_TYPES);
}

static bool reads_no_data(const fv_operator_type *type) {
    for (const fv_port *port = type->inputs; port && port->name; port++)
        if (!(port->flags & (FV_PORT_STATIC | FV_PORT_SHAPE_ONLY))) return false;
    return !type->expand;
}

static void print_support(const fv_operator_type *type, const char *backend) {
    if (type->flags & FV_OP_VIEW)
        printf(" view");
    else if (reads_no_data(type))
        printf(" folded");
    else if (kernel_types(type, backend))
        print_types(kernel_types(type, backend));
    else
        printf(type->expand ? " expanded" : " no");
    printf(" |");
}

static const char *tiling_of(const fv_operator_type *type) {
    if (type->reduction || type->flags & FV_OP_STATISTIC) return "yes, merging statistics";
    if (type->crop) return "yes";
    return type->expand ? "as expanded" : "no";
}

static void print_ports(const fv_port *ports) {
    for (const fv_port *port = ports; port && port->name; port++) {
        const bool optional = port->flags & FV_PORT_OPTIONAL;
        printf("%s%s%s%s%s", port == ports ? "" : ", ", optional ? "[" : "", port->name,
               port->flags & FV_PORT_VARIADIC ? "..." : "", optional ? "]" : "");
    }
}

static void print_default(const fv_operator *op, const fv_attr *attr) {
    fv_value value;
    if (attr->required) printf(", required");
    if (attr->required || fv_operator_get(op, attr->name, &value) != FV_OK) return;
    if (value.type == FV_VALUE_INT && value.integer != FV_ABSENT) printf(" = %" PRId64, value.integer);
    if (value.type == FV_VALUE_FLOAT) printf(" = %g", value.real);
    if (value.type == FV_VALUE_STRING && value.string) printf(" = %s", value.string);
}

/* A bar would end the cell. */
static void print_text(const char *text) {
    for (; *text; text++) printf("%s%c", *text == '|' ? "\\" : "", *text);
}

static fv_status print_attributes(const fv_operator_type *type) {
    fv_operator *op = NULL;
    FV_TRY(fv_operator_create(type->name, NULL, &op));
    for (const fv_attr *attr = type->attrs; attr && attr < type->attrs + type->attr_count; attr++) {
        printf("%s`%s`", attr == type->attrs ? " " : "<br>", attr->name);
        print_default(op, attr);
        if (attr->doc) printf(": ");
        if (attr->doc) print_text(attr->doc);
        for (int i = 0; attr->choices && attr->choices[i]; i++) printf("%s%s", i ? ", " : " (", attr->choices[i]);
        if (attr->choices) putchar(')');
    }
    fv_operator_destroy(op);
    puts(" |");
    return FV_OK;
}

static fv_status print_row(const fv_operator_type *type) {
    FV_REQUIRE(kernel_types(type, "vulkan") == kernel_types(type, "opencl"),
               "Vulkan and OpenCL differ on %s, so each needs a column", type->name);
    printf("| %s |", type->name);
    print_support(type, "cpu");
    print_support(type, "vulkan");
    printf(" %s | ", tiling_of(type));
    print_text(type->doc ? type->doc : type->name);
    if (type->domain) printf(" (domain `%s`)", type->domain);
    printf(": `");
    print_ports(type->inputs);
    printf("` to `");
    print_ports(type->outputs);
    printf("` |");
    return print_attributes(type);
}

/* The public operator that follows `previous` by name, or the first. */
static const fv_operator_type *next_type(const fv_operator_type *previous) {
    const fv_operator_type *next = NULL, *type = NULL;
    for (int i = 0; (type = fv_operator_type_at(i)); i++) {
        if (type->flags & (FV_OP_PRIVATE | FV_OP_SOURCE)) continue;
        if (previous && strcasecmp(type->name, previous->name) <= 0) continue;
        if (!next || strcasecmp(type->name, next->name) < 0) next = type;
    }
    return next;
}

int main(void) {
    fputs(introduction, stdout);
    for (const fv_operator_type *type = next_type(NULL); type; type = next_type(type)) {
        if (print_row(type) == FV_OK) continue;
        fprintf(stderr, "%s\n", fv_last_error());
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
