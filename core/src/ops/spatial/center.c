/* CenterCropPad, as a Slice and a Pad. Where the difference is odd, the end of the axis takes the larger part. */
#include "ops/shape/common.h"

#include <fovea/ops/image.h>
#include <inttypes.h>

static const fv_attr attributes[] = {FV_ATTR(fv_center_crop_pad_attrs, axes, .doc = "Those of `shape`; all if absent")};

static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_ints *listed = &((const fv_center_crop_pad_attrs *)fv_node_attrs(node))->axes;
    const fv_shape *x = fv_input_shape(node, 0);
    int_list axes, extents;
    FV_TRY(fv_axes_or_all(listed->values, listed->count, x->rank, &axes));
    FV_TRY(fv_static_list(node, 1, &extents));
    FV_REQUIRE(extents.count == axes.count, "'shape' has %" PRId64 " extents for %" PRId64 " axes", extents.count,
               axes.count);
    fv_region kept = fv_region_whole(x);
    int64_t pads[2 * FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < axes.count; i++) {
        const int64_t axis = axes.values[i], wanted = extents.values[i];
        FV_REQUIRE(wanted >= 0, "'shape' has the extent %" PRId64, wanted);
        const int64_t excess = fv_max(x->dims[axis] - wanted, 0), lack = fv_max(wanted - x->dims[axis], 0);
        kept.spans[axis] = (fv_span){excess / 2, excess / 2 + x->dims[axis] - excess};
        pads[axis] = lack / 2;
        pads[x->rank + axis] = lack - lack / 2;
    }
    return built(graph, fv_pad(graph, fv_cut(graph, inputs[0], &kept), &(fv_ints){2 * x->rank, pads}, NULL), outputs);
}

OPERATORS(center, {.name = "CenterCropPad",
                   .doc = "Crops or pads with zeros around the centre",
                   FV_ATTR_TABLE(attributes, center_crop_pad),
                   .inputs = FV_PORTS({"input_data"}, {"shape", FV_PORT_STATIC, INDEX_TYPES}),
                   .outputs = FV_PORTS({"output_data"}),
                   .expand = expand});
