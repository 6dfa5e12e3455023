#include "ops/shape/common.h"
#include <fovea/ops/spatial.h>

enum { DATA, PADS, VALUE, AXES };

/* The part of the input that negative pads leave. */
static fv_span kept_span(const fv_pad_axis *axis) {
    return (fv_span){fv_max(-axis->before, 0), axis->input + fv_min(axis->after, 0)};
}

static int64_t modulo(int64_t value, int64_t period) { return value - fv_floor_div(value, period) * period; }

int64_t fv_pad_source(const fv_pad_axis *axis, int64_t position) {
    const fv_span kept = kept_span(axis);
    const int64_t index = position - axis->before, length = span_length(kept);
    if (index >= kept.begin && index < kept.end) return index;
    if (axis->mode == FV_PAD_CONSTANT) return -1;
    if (axis->mode == FV_PAD_EDGE || length == 1) return clamp(index, kept.begin, kept.end - 1);
    if (axis->mode == FV_PAD_WRAP) return kept.begin + modulo(index - kept.begin, length);
    const int64_t period = 2 * (length - 1), folded = modulo(index - kept.begin, period);
    return kept.begin + fv_min(folded, period - folded);
}

static fv_status resolve(const fv_node *node, fv_pad_axis pads[]) {
    const fv_shape *input = fv_input_shape(node, DATA);
    const int64_t mode = ((const fv_pad_attrs *)fv_node_attrs(node))->mode;
    for (int64_t i = 0; i < input->rank; i++) pads[i] = (fv_pad_axis){mode, input->dims[i], 0, 0};
    int_list amounts, axes;
    FV_TRY(fv_static_list(node, PADS, &amounts));
    FV_TRY(fv_static_list(node, AXES, &axes));
    FV_TRY(fv_axes_or_all(axes.values, axes.count, input->rank, &axes));
    FV_REQUIRE(amounts.count == 2 * axes.count, "there are %lld pads for %lld axes", (long long)amounts.count,
               (long long)axes.count);
    for (int64_t i = 0; i < axes.count; i++) {
        pads[axes.values[i]].before = amounts.values[i];
        pads[axes.values[i]].after = amounts.values[axes.count + i];
    }
    return FV_OK;
}

void fv_node_pads(const fv_node *node, fv_pad_axis axes[]) { (void)resolve(node, axes); }

static bool moderate(int64_t value) { return value > INT64_MIN / 4 && value < INT64_MAX / 4; }

static fv_status infer(fv_node *node) {
    fv_pad_axis pads[FV_MAX_RANK] = {0};
    FV_TRY(resolve(node, pads));
    FV_TRY(fv_require_single(node, VALUE));
    fv_shape shape = {fv_input_shape(node, DATA)->rank};
    for (int64_t i = 0; i < shape.rank; i++) {
        const fv_pad_axis *axis = &pads[i];
        FV_REQUIRE(moderate(axis->input) && moderate(axis->before) && moderate(axis->after) &&
                       axis->input + axis->before + axis->after >= 0,
                   "pads of %lld and %lld do not suit axis %lld, which is %lld long", (long long)axis->before,
                   (long long)axis->after, (long long)i, (long long)axis->input);
        shape.dims[i] = axis->input + axis->before + axis->after;
        FV_REQUIRE(axis->mode == FV_PAD_CONSTANT || !shape.dims[i] || span_length(kept_span(axis)) > 0,
                   "axis %lld has no element to pad with", (long long)i);
    }
    return fv_set_output(node, 0, fv_input_dtype(node, DATA), &shape);
}

/* ---- Fields ---- */

/* Whether `span` holds a position that is `target` plus a multiple of `period`. */
static bool passes(fv_span span, int64_t target, int64_t period) {
    return modulo(target - span.begin, period) < span_length(span);
}

static fv_span axis_field(const fv_pad_axis *axis, fv_span output) {
    const fv_span kept = kept_span(axis), read = span_shifted(output, -axis->before);
    const int64_t length = span_length(kept);
    if (!span_inside(output, axis->input + axis->before + axis->after) || span_length(output) <= 0) return read;
    if (axis->mode == FV_PAD_CONSTANT) {
        const int64_t begin = fv_max(read.begin, kept.begin);
        return (fv_span){begin, fv_max(begin, fv_min(read.end, kept.end))};
    }
    if (axis->mode == FV_PAD_WRAP)
        return span_shifted(span_within_block(span_shifted(read, -kept.begin), length), kept.begin);
    const int64_t first = fv_pad_source(axis, output.begin), last = fv_pad_source(axis, output.end - 1);
    fv_span hull = {fv_min(first, last), fv_max(first, last) + 1};
    if (axis->mode == FV_PAD_REFLECT && length > 1) {
        if (passes(read, kept.begin, 2 * (length - 1))) hull.begin = kept.begin;
        if (passes(read, kept.end - 1, 2 * (length - 1))) hull.end = kept.end;
    }
    return hull;
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    fv_pad_axis pads[FV_MAX_RANK] = {0};
    fv_node_pads(node, pads);
    for (int64_t i = 0; i < output->rank; i++) inputs[DATA].spans[i] = axis_field(&pads[i], output->spans[i]);
}

/* ---- Tiles ---- */

/* A tile pads `input` in the node's own mode, and takes its elements from `offset` on. */
typedef struct tile_axis {
    fv_span input;
    int64_t before, after, offset;
} tile_axis;

static tile_axis plan_axis(const fv_pad_axis *axis, fv_span output) {
    const fv_span kept = kept_span(axis), read = span_shifted(output, -axis->before);
    tile_axis tile = {axis_field(axis, output), fv_max(kept.begin - read.begin, 0), fv_max(read.end - kept.end, 0), 0};
    const bool all_padding = tile.before + tile.after >= span_length(output);
    if (all_padding && (axis->mode == FV_PAD_CONSTANT || axis->mode == FV_PAD_EDGE)) {
        const int64_t border = clamp(tile.input.begin, 0, axis->input - 1);
        return (tile_axis){{border, border + 1}, span_length(output), 0, 0};
    }
    if (axis->mode == FV_PAD_WRAP && span_length(tile.input) < span_length(kept)) return (tile_axis){tile.input};
    if (axis->mode == FV_PAD_REFLECT) {
        if (tile.before) tile.input.begin = kept.begin;
        if (tile.after) tile.input.end = kept.end;
        if (fv_max(tile.before, tile.after) >= span_length(tile.input)) tile.input = kept;
    }
    tile.offset = read.begin - (tile.input.begin - tile.before);
    return tile;
}

static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    fv_pad_axis pads[FV_MAX_RANK] = {0};
    fv_node_pads(node, pads);
    for (int64_t i = 0; i < output->rank; i++) {
        const tile_axis tile = plan_axis(&pads[i], output->spans[i]);
        inputs[DATA].spans[i] = tile.input;
        /* A pad on either side pins the tile to that border, and so decides the rest. */
        phase[i] = tile.before ? -tile.before : tile.after;
    }
}

static fv_tensor *apply(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], const int64_t amounts[]) {
    fv_tensor *list = fv_constant_ints(graph, 2 * fv_input_shape(node, DATA)->rank, amounts);
    fv_tensor *value = fv_node_input(node, VALUE) ? inputs[VALUE] : NULL;
    return fv_apply_like(graph, node, NULL, FV_INPUTS(inputs[DATA], list, value));
}

static fv_status crop(const fv_crop *crop) {
    fv_pad_axis pads[FV_MAX_RANK] = {0};
    fv_node_pads(crop->node, pads);
    int64_t amounts[2 * FV_MAX_RANK] = {0};
    fv_region wanted = {crop->output->rank};
    bool padded = false;
    for (int64_t i = 0; i < wanted.rank; i++) {
        const tile_axis tile = plan_axis(&pads[i], crop->output->spans[i]);
        amounts[i] = tile.before;
        amounts[wanted.rank + i] = tile.after;
        padded |= tile.before || tile.after;
        wanted.spans[i] = (fv_span){tile.offset, tile.offset + span_length(crop->output->spans[i])};
    }
    if (!padded) return built(crop->graph, crop->inputs[DATA], crop->outputs);
    fv_tensor *y = apply(crop->node, crop->graph, crop->inputs, amounts);
    return built(crop->graph, fv_cut(crop->graph, y, &wanted), crop->outputs);
}

static fv_status permute(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                         fv_tensor *outputs[]) {
    fv_pad_axis pads[FV_MAX_RANK] = {0};
    fv_node_pads(node, pads);
    int64_t amounts[2 * FV_MAX_RANK] = {0};
    for (int64_t i = 0, rank = fv_input_shape(node, DATA)->rank; i < rank; i++) {
        amounts[i] = pads[order[i]].before;
        amounts[rank + i] = pads[order[i]].after;
    }
    return built(graph, apply(node, graph, inputs, amounts), outputs);
}

static const fv_attr attributes[] = {
    FV_ATTR(fv_pad_attrs, mode, FV_CHOICES("constant", "reflect", "edge", "wrap"), .doc = "What fills the border"),
};

/* clang-format off */
OPERATORS(pad,
    {.name = "Pad", .doc = "Adds a border, or removes one where pads are negative",
     .inputs = FV_PORTS({"data"}, {"pads", FV_PORT_STATIC, INDEX_TYPES},
                        {"constant_value", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST},
                        {"axes", FV_PORT_STATIC | FV_PORT_OPTIONAL, INDEX_TYPES}),
     .outputs = FV_PORTS({"output"}), FV_ATTR_TABLE(attributes, pad),
     .infer = infer, .field = field, .cover = cover, .crop = crop, .permute = permute});
/* clang-format on */

fv_tensor *fv_pad(fv_graph *graph, fv_tensor *x, const fv_ints *pads, const fv_pad_attrs *attrs) {
    return fv_apply(graph, "Pad", attrs, FV_INPUTS(x, fv_constant_ints(graph, pads->count, pads->values)));
}
