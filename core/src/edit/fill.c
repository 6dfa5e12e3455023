/* Seeded values for weights. */
#include <fovea/edit.h>
#include <fovea/operator_type.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* SplitMix64, whose streams for neighbouring seeds are unrelated. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31U;
}

static fv_status check_producer(const fv_tensor *weights) {
    FV_REQUIRE(weights, "the tensor to fill is NULL");
    FV_REQUIRE(fv_node_has(fv_tensor_node(weights), FV_OP_PRODUCER), "'%s' is not a producer", fv_tensor_name(weights));
    return FV_OK;
}

fv_status fv_fill_uniform(fv_tensor *weights, double low, double high, uint64_t seed) {
    FV_TRY(check_producer(weights));
    FV_REQUIRE(low == high || (low < high && isfinite(high - low)), "cannot fill '%s' from the range [%g, %g)",
               fv_tensor_name(weights), low, high);
    fv_array array = {fv_tensor_dtype(weights), *fv_tensor_shape(weights), NULL};
    const int64_t count = fv_shape_count(&array.shape);
    const bool real = FV_TYPE(array.dtype) & FV_FLOAT_TYPES;
    array.data = calloc((size_t)count + 1, fv_dtype_size(array.dtype));
    if (!array.data) return fv_out_of_memory();
    for (int64_t i = 0; i < count; i++) {
        const double value = low == high ? low : low + (high - low) * (double)(next_random(&seed) >> 40U) * 0x1p-24;
        fv_store_real(array.data, array.dtype, i, real ? value : floor(value));
    }
    return fv_tensor_borrow_data(weights, &array, free, array.data);
}

fv_status fv_fill_constant(fv_tensor *weights, double value) { return fv_fill_uniform(weights, value, value, 0); }

/* Filters are [outputs, inputs, taps...], except where their reader takes the inputs first. */
static bool inputs_come_first(const fv_tensor *weights) {
    if (!fv_tensor_consumer_count(weights)) return false;
    const fv_node *layer = fv_tensor_consumer(weights, 0, NULL);
    return fv_node_type(layer)->filter_axis && fv_node_type(layer)->filter_axis(layer);
}

static fv_status fill_by_fans(fv_tensor *weights, bool count_outputs, uint64_t seed) {
    FV_TRY(check_producer(weights));
    const fv_shape *shape = fv_tensor_shape(weights);
    FV_REQUIRE(shape->rank >= 2, "'%s' has rank %d, but a layer's weights have at least 2 axes",
               fv_tensor_name(weights), (int)shape->rank);
    const bool first = inputs_come_first(weights);
    const int64_t channels = shape->dims[!first] + (count_outputs ? shape->dims[first] : 0);
    const double bound = sqrt(6 / fmax(1, (double)channels * (double)fv_shape_product(shape, 2, shape->rank)));
    return fv_fill_uniform(weights, -bound, bound, seed);
}

fv_status fv_fill_he(fv_tensor *weights, uint64_t seed) { return fill_by_fans(weights, false, seed); }
fv_status fv_fill_xavier(fv_tensor *weights, uint64_t seed) { return fill_by_fans(weights, true, seed); }

static bool is_factor(const fv_tensor *weights) {
    if (!fv_tensor_consumer_count(weights)) return false;
    int index = 0;
    const fv_node *layer = fv_tensor_consumer(weights, 0, &index);
    const fv_port *port = fv_operator_type_input(fv_node_type(layer), index);
    return port && (strcasecmp(port->name, "scale") == 0 || strcmp(port->name, "input_var") == 0);
}

fv_status fv_graph_fill(fv_graph *graph, uint64_t seed) {
    FV_TRY(fv_graph_status(graph));
    FV_EACH_NODE (node, graph) {
        fv_tensor *weights = fv_node_output(node, 0);
        if (!fv_node_has(node, FV_OP_PRODUCER) || fv_tensor_has_data(weights)) continue;
        const bool factor = is_factor(weights), filter = !factor && fv_tensor_shape(weights)->rank >= 2;
        FV_TRY(filter ? fv_fill_he(weights, next_random(&seed)) : fv_fill_constant(weights, factor));
    }
    return FV_OK;
}
