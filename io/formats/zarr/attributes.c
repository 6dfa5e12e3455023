#include "attributes.h"

#include "common/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define OWN_KEY "zarr.attributes"
#define TRANSFORM "spatial:transform"
#define REGISTRATION "spatial:registration"
#define CODE "proj:code"
#define WKT "proj:wkt2"

/* The display settings of channels are in their values, so they hold only for an output of the same type. */
static fv_text display_key(fv_dtype dtype) {
    fv_text key;
    snprintf(key.text, sizeof key.text, "channels.zarr.omero.%s", fv_dtype_name(dtype));
    return key;
}

/* ---- Reading ---- */

static const json_t *ome_of(const zarr_node *group) {
    const json_t *ome = json_object_get(group->attributes, "ome");
    return ome ? ome : group->attributes;
}

const json_t *multiscales_of(const zarr_node *group) {
    const json_t *list = json_object_get(ome_of(group), "multiscales");
    return json_array_size(list) ? list : NULL;
}

static fv_axis_kind kind_named(const char *name) {
    static const char *const names[][3] = {[FV_AXIS_X] = {"x", "lon", "longitude"},
                                           [FV_AXIS_Y] = {"y", "lat", "latitude"},
                                           [FV_AXIS_Z] = {"z", "depth"},
                                           [FV_AXIS_CHANNEL] = {"c", "channel", "band"},
                                           [FV_AXIS_TIME] = {"t", "time"}};
    for (size_t kind = 0; name && kind < FV_COUNT(names); kind++)
        for (size_t i = 0; i < FV_COUNT(*names) && names[kind][i]; i++)
            if (!strcasecmp(name, names[kind][i])) return (fv_axis_kind)kind;
    return FV_AXIS_UNKNOWN;
}

/* Takes a name or an object. Axes of space with other names are X, Y and Z from the last. */
static fv_axis_kind kind_of(const json_t *axis, int64_t from_last) {
    const fv_axis_kind named = kind_named(json_is_string(axis) ? json_string_value(axis) : string_at(axis, "name"));
    if (named || !json_is_object(axis)) return named;
    if (has_string(axis, "type", "space"))
        return from_last < 3 ? (fv_axis_kind)(FV_AXIS_X + from_last) : FV_AXIS_UNKNOWN;
    return has_string(axis, "type", "time") ? FV_AXIS_TIME : FV_AXIS_CHANNEL;
}

/* Names all axes or none, and says which. */
static bool name_axes(const json_t *axes, fv_description *description) {
    const int64_t rank = description->shape.rank;
    uint32_t seen = 1U << FV_AXIS_UNKNOWN;
    bool are_distinct = rank && (int64_t)json_array_size(axes) == rank;
    for (int axis = 0; axis < rank && are_distinct; axis++) {
        const fv_axis_kind kind = kind_of(json_array_get(axes, (size_t)axis), rank - 1 - axis);
        description->axes[axis].kind = kind;
        are_distinct = !(seen >> kind & 1);
        seen |= 1U << kind;
    }
    if (!are_distinct) memset(description->axes, 0, sizeof description->axes);
    return are_distinct;
}

static fv_status store_json(fv_description *description, const char *key, const json_t *json) {
    text document = {0};
    if (json_object_size(json) && json_to_text(json, &document)) document.failed = true;
    return text_store(&document, description, key);
}

/* The transform is (a, b, c, d, e, f), as in rasterio. */
static fv_status read_place(const json_t *attributes, fv_description *description) {
    const json_t *terms = json_object_get(attributes, TRANSFORM);
    if (json_array_size(terms) != 6) return FV_OK;
    for (size_t row = 0; row < 2; row++) {
        double *to = description->affine[row];
        for (size_t i = 0; i < 3; i++) to[i + i / 2] = json_number_value(json_array_get(terms, 3 * row + i));
        if (has_string(attributes, REGISTRATION, "node")) to[3] -= (to[0] + to[1]) / 2;
    }
    description->affine[2][2] = 1;
    description->has_affine = true;
    const char *code = string_at(attributes, CODE);
    return set_metadata_text(description, "crs", starts_with(code, "EPSG:") ? code : string_at(attributes, WKT));
}

/* Keeps those attributes that it does not understand. */
static fv_status read_common(const zarr_node *node, fv_description *description) {
    static const char *const understood[] = {
        "ome",          "multiscales", "omero",   "image-label", "_ARRAY_DIMENSIONS", "nodata",       "_FillValue",
        "scale_factor", "add_offset",  TRANSFORM, REGISTRATION,  "spatial:bbox",      "spatial:shape"};
    const json_t *attributes = node->attributes;
    description->has_no_data = real_of_json(json_object_get(attributes, "nodata"), &description->no_data) ||
                               (json_is_number(json_object_get(attributes, "_FillValue")) &&
                                real_of_json(json_object_get(attributes, "_FillValue"), &description->no_data));
    description->slope = json_number_value(json_object_get(attributes, "scale_factor"));
    description->intercept = json_number_value(json_object_get(attributes, "add_offset"));
    if (description->intercept && !description->slope) description->slope = 1;
    char names[FV_MAX_RANK + 1] = "";
    for (int axis = 0; axis < description->shape.rank; axis++) names[axis] = AXIS_NAMES[description->axes[axis].kind];
    FV_TRY(set_metadata_text(description, AXES_KEY, names));
    FV_TRY(set_metadata_text(description, VERSION_KEY, node->version == 2 ? "2" : "3"));
    FV_TRY(read_place(attributes, description));
    json_t *own = json_copy(node->attributes);
    if (attributes && !own) return fv_out_of_memory();
    for (size_t i = 0; i < FV_COUNT(understood); i++) json_object_del(own, understood[i]);
    const fv_status status = store_json(description, OWN_KEY, own);
    json_decref(own);
    return status;
}

fv_status read_array_attributes(const zarr_node *array, fv_description *description) {
    const json_t *names = json_object_get(array->attributes, "_ARRAY_DIMENSIONS");
    name_axes(names ? names : json_object_get(array->metadata, "dimension_names"), description);
    FV_TRY(read_common(array, description));
    /* xarray takes the fill value of version 2 for no-data. Most other programs leave it at 0. */
    double fill;
    if (names && !description->has_no_data && real_of_json(json_object_get(array->metadata, "fill_value"), &fill) &&
        fill) {
        description->has_no_data = true;
        description->no_data = fill;
    }
    return FV_OK;
}

static fv_status apply_transformations(const json_t *owner, double scales[], fv_description *description) {
    const json_t *list = json_object_get(owner, "coordinateTransformations");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (has_string(item, "type", "identity")) continue;
        const bool is_scale = has_string(item, "type", "scale");
        const json_t *values = json_object_get(item, is_scale ? "scale" : "translation");
        FV_REQUIRE((int64_t)json_array_size(values) == description->shape.rank,
                   "a transformation is not a scale or a translation with a number for each axis");
        for (size_t axis = 0; axis < json_array_size(values); axis++) {
            const double value = json_number_value(json_array_get(values, axis));
            double *origin = &description->axes[axis].origin;
            *origin = is_scale ? *origin * value : *origin + value;
            if (is_scale) scales[axis] = scales[axis] ? scales[axis] * value : value;
        }
    }
    return FV_OK;
}

static fv_status read_channels(const json_t *omero, fv_description *description) {
    const json_t *channels = json_object_get(omero, "channels");
    text names = {0};
    for (size_t i = 0; i < json_array_size(channels); i++)
        add_channel_name(&names, string_at(json_array_get(channels, i), "label"));
    FV_TRY(store_channel_names(&names, description));
    return store_json(description, display_key(description->dtype).text, omero);
}

fv_status read_multiscale(const zarr_node *group, const json_t *multiscale, int level, fv_description *description) {
    const json_t *axes = json_object_get(multiscale, "axes");
    const fv_shape shape = description->shape;
    if (!axes && shape.rank <= 5) /* as before version 0.3 */
        fv_describe_axes(description, &"TCZYX"[5 - shape.rank], &shape);
    else
        FV_REQUIRE(name_axes(axes, description),
                   "its axes are not one each of time, channel, z, y and x for an array of %s",
                   fv_shape_text(&shape).text);
    double scales[FV_MAX_RANK] = {0};
    FV_TRY(apply_transformations(json_array_get(json_object_get(multiscale, "datasets"), (size_t)level), scales,
                                 description));
    FV_TRY(apply_transformations(multiscale, scales, description));
    for (int axis = 0; axis < shape.rank; axis++)
        if (description->axes[axis].kind != FV_AXIS_CHANNEL)
            set_spacing(&description->axes[axis], scales[axis], string_at(json_array_get(axes, (size_t)axis), "unit"));
    FV_TRY(read_common(group, description));
    const bool has_labels = json_object_get(ome_of(group), "image-label");
    description->content = has_labels                                          ? FV_LABELS
                           : fv_axis_extent(description, FV_AXIS_CHANNEL) == 1 ? FV_PICTURE
                                                                               : FV_MEASUREMENTS;
    description->white = has_labels || description->slope ? 0 : white_of(description->dtype);
    return read_channels(json_object_get(ome_of(group), "omero"), description);
}

/* ---- Writing ---- */

static json_t *stored_json(const fv_description *description, const char *key) {
    const char *source = metadata_text(description, key);
    return source ? json_loads(source, 0, NULL) : NULL;
}

/* Takes both over. */
static json_t *merged(json_t *object, json_t *more) {
    if (!json_object_update_new(object, more)) return object;
    json_decref(object);
    return NULL;
}

static json_t *place_to_json(const fv_description *description) {
    if (!lies_on_a_map(description)) return json_object();
    const double *x = description->affine[0], *y = description->affine[1];
    const char *system = metadata_text(description, "crs");
    return json_pack("{s[ffffff] s[ss] so*}", TRANSFORM, x[0], x[1], x[3], y[0], y[1], y[3], "spatial:dimensions", "y",
                     "x", starts_with(system, "EPSG:") ? CODE : WKT, json_string(system));
}

json_t *array_attributes(const fv_description *description) {
    json_t *own = stored_json(description, OWN_KEY);
    const bool scales = description->slope;
    return merged(merged(own ? own : json_object(), place_to_json(description)),
                  json_pack("{so* so* so*}", "nodata",
                            description->has_no_data ? json_of_real(description->no_data) : NULL, "scale_factor",
                            scales ? json_real(description->slope) : NULL, "add_offset",
                            scales ? json_real(description->intercept) : NULL));
}

static json_t *name_of(const fv_axis *axis) { return json_stringn(&AXIS_NAMES[axis->kind], 1); }

json_t *dimension_names(const fv_description *description) {
    json_t *names = json_array();
    for (int axis = 0; axis < description->shape.rank; axis++)
        json_array_append_new(names, name_of(&description->axes[axis]));
    return names;
}

static json_t *axes_to_json(const fv_description *description) {
    json_t *axes = json_array();
    for (const fv_axis *axis = description->axes; axis < description->axes + description->shape.rank; axis++) {
        const char *type = axis->kind == FV_AXIS_TIME ? "time" : axis->kind == FV_AXIS_CHANNEL ? "channel" : "space";
        json_array_append_new(axes, json_pack("{so ss ss*}", "name", name_of(axis), "type", type, "unit",
                                              axis->spacing && *axis->unit ? axis->unit : NULL));
    }
    return axes;
}

static json_t *dataset_to_json(const fv_description *description, uint32_t halved, int level) {
    json_t *scales = json_array(), *origins = json_array();
    for (int place = 0; place < description->shape.rank; place++) {
        fv_axis axis = description->axes[place];
        if (!axis.spacing) axis.spacing = 1;
        if (halved >> place & 1) coarsen(&axis, ldexp(1, level));
        json_array_append_new(scales, json_real(axis.spacing));
        json_array_append_new(origins, json_real(isfinite(axis.origin) ? axis.origin : 0));
    }
    return json_pack("{so s[{ss so}{ss so}]}", "path", json_sprintf("%d", level), "coordinateTransformations", "type",
                     "scale", "scale", scales, "type", "translation", "translation", origins);
}

/* NULL where there is nothing to say. */
static json_t *channels_to_json(const fv_description *description) {
    static const char *const colours[] = {"FF0000", "00FF00", "0000FF"};
    json_t *carried = stored_json(description, display_key(description->dtype).text);
    const char *names = metadata_text(description, "channels");
    const int64_t count = fv_axis_extent(description, FV_AXIS_CHANNEL);
    const bool is_rgb = description->content == FV_PICTURE && count == 3;
    if (carried || (!names && !is_rgb)) return carried;
    const double white = fmax(white_of(description->dtype), 1);
    json_t *channels = json_array();
    for (int64_t c = 0; c < count; c++)
        json_array_append_new(channels, json_pack("{so* ss sb s{sf sf sf sf}}", "label",
                                                  json_string(next_channel_name(&names).text), "color",
                                                  is_rgb ? colours[c] : "FFFFFF", "active", true, "window", "min", 0.,
                                                  "max", white, "start", 0., "end", white));
    return json_pack("{so}", "channels", channels);
}

json_t *image_attributes(const fv_description *description, const char *name, const fv_access *pyramid, int version) {
    json_t *datasets = json_array();
    for (int level = 0; level <= pyramid->coarser_levels; level++)
        json_array_append_new(datasets, dataset_to_json(description, pyramid->halved, level));
    json_t *ome = json_pack("{ss* s[{ss* so* so so}] so*}", "version", version == 3 ? "0.5" : NULL, "multiscales",
                            "version", version == 2 ? "0.4" : NULL, "name", json_string(name), "axes",
                            axes_to_json(description), "datasets", datasets, "omero", channels_to_json(description));
    return merged(array_attributes(description), version == 3 ? json_pack("{so}", "ome", ome) : ome);
}
