/* A plugin as written for release 1.0: an operator, and a backend with memory of its own that fuses, packs, queues and
 * records. */
#include <fovea/edit.h>
#include <fovea/plugin.h>
#include <stdlib.h>
#include <string.h>

/* ---- Lag: y[i] = x[i + distance] - gain * x[i], on the last axis ---- */

typedef struct fv_lag_attrs {
    size_t struct_size;
    int64_t distance;
    float gain;
    uint32_t reserved;
} fv_lag_attrs;
#define fv_lag_defaults .distance = 1, .gain = 1,

static const fv_attr attributes[] = {FV_ATTR(fv_lag_attrs, distance, .min = 1), FV_ATTR(fv_lag_attrs, gain)};

static const fv_lag_attrs *attrs_of(const fv_node *node) { return fv_node_attrs(node); }

static fv_status infer(fv_node *node) {
    fv_shape shape = *fv_input_shape(node, 0);
    FV_REQUIRE(shape.rank > 0, "it needs an axis");
    shape.dims[shape.rank - 1] -= attrs_of(node)->distance;
    return fv_set_output(node, 0, FV_F32, &shape);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[0] = *output;
    inputs[0].spans[output->rank - 1].end += attrs_of(node)->distance;
}

static const fv_operator_type *const lag_type =
    FV_OPERATOR_TYPE(.name = "Lag", .domain = "com.example", .inputs = FV_PORTS({"X", 0, FV_TYPE(FV_F32)}),
                     .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(attributes, lag), .infer = infer, .field = field,
                     .crop = fv_crop_aligned);

static fv_status lag(const fv_call *call) {
    const fv_lag_attrs *attrs = attrs_of(fv_call_node(call));
    const fv_shape *shape = fv_output_shape(fv_call_node(call), 0);
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) {
        const int64_t at = i + i / shape->dims[shape->rank - 1] * attrs->distance;
        y[i] = x[at + attrs->distance] - attrs->gain * x[at];
    }
    return FV_OK;
}

/* ---- The backend "frozen": Mul by a scalar, and Neg, which its rewrite turns into one ---- */

static void *address(fv_memory memory) { return (char *)memory.buffer + memory.offset; }

static fv_status supports_mul(const fv_node *node) {
    double factor = 0;
    return fv_tensor_scalar(fv_node_input(node, 1), &factor) ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "no scalar");
}

static void pack_as_double(const fv_call *call, void *user, void *packed) {
    (void)user;
    *(double *)packed = fv_load_real(fv_input_data(fv_call_node(call), 1), FV_F32, 0);
}

static fv_status prepare_mul(fv_call *call) {
    fv_memory *factor = fv_call_create_state(call, sizeof *factor);
    if (!factor) return FV_ERROR_MEMORY;
    fv_call_allow_in_place(call, 0);
    fv_call_set_label(call, "scaled");
    return fv_call_pack(call, FV_PACK(.inputs = 2, .key = "double", .bytes = 8, .fill = pack_as_double), factor);
}

typedef struct command {
    const float *x;
    const double *factor;
    float *y;
    int64_t count; /* 0 ends a list */
} command;

static fv_status record_mul(const fv_call *call) {
    *(command *)fv_call_recording(call) =
        (command){address(fv_call_input_memory(call, 0)), address(*(fv_memory *)fv_call_state(call)),
                  address(fv_call_output_memory(call, 0)), fv_call_output_elements(call, 0)};
    return FV_OK;
}

static fv_status record(void *context, fv_call *const calls[], size_t count, void **recording) {
    (void)context;
    command *commands = *recording = calloc(count + 1, sizeof *commands);
    if (!commands) return fv_out_of_memory();
    for (size_t i = 0; i < count; i++) fv_call_record(calls[i], &commands[i]);
    return FV_OK;
}

static fv_status replay(void *context, void *recording) {
    (void)context;
    for (const command *next = recording; next->count; next++)
        for (int64_t i = 0; i < next->count; i++) next->y[i] = (float)(next->x[i] * *next->factor);
    return FV_OK;
}

static fv_tensor *negate(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    return fv_mul(graph, fv_match_tensor(match, "x"), fv_constant_scalar(graph, FV_F32, -1));
}

static fv_status rewrite(void *context, fv_graph *graph) {
    return fv_graph_rewrite(graph, (const fv_rule[]){{"Neg($x)", negate}, {NULL, NULL}}, NULL, context);
}

static fv_status open_device(const fv_device_request *request, fv_device_limits *limits, void **context) {
    FV_REQUIRE(request->device == 0 && request->precision == FV_FP32, "it has one device, in float32");
    limits->capacity = 1 << 20;
    limits->alignment = 128;
    *context = calloc(1, sizeof(uint64_t));
    return *context ? FV_OK : fv_out_of_memory();
}

static fv_status allocate(void *context, uint64_t bytes, void **buffer) {
    (void)context;
    return (*buffer = malloc(bytes)) ? FV_OK : fv_out_of_memory();
}

static void release(void *context, void *memory) {
    (void)context;
    free(memory);
}

static fv_status upload(void *context, const fv_memory *target, const void *source) {
    (void)context;
    memcpy(address(*target), source, target->size);
    return FV_OK;
}

static fv_status download(void *context, const fv_memory *source, void *target) {
    (void)context;
    memcpy(target, address(*source), source->size);
    return FV_OK;
}

static fv_status mark(void *context, uint64_t *ticket) {
    *ticket = ++*(uint64_t *)context;
    return FV_OK;
}

static fv_status wait_for(void *context, uint64_t ticket) {
    FV_REQUIRE(ticket && ticket <= *(uint64_t *)context, "that ticket was never given");
    return FV_OK;
}

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_operator(registrar, lag_type));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "cpu", .op = "Lag", .run = lag)));
    FV_TRY(fv_register_backend(
        registrar, FV_BACKEND(.name = "frozen", .open = open_device, .close = free, .rewrite = rewrite,
                              .allocate = allocate, .deallocate = release, .upload = upload, .download = download,
                              .mark = mark, .wait = wait_for, .record = record, .replay = replay, .discard = release)));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "frozen", .op = "Neg", .types = FV_TYPE(FV_F32))));
    return fv_register_kernel(registrar,
                              FV_KERNEL(.backend = "frozen", .op = "Mul", .types = FV_TYPE(FV_F32),
                                        .supports = supports_mul, .prepare = prepare_mul, .run = record_mul));
}
