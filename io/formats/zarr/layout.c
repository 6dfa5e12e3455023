/* The metadata of an array, in versions 2 and 3. */
#include "array.h"
#include "common/pixels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHUNK_BYTES = 1 << 30, MOST_INDEX_BYTES = 1 << 28 };

/* Version 2 names them so, after the byte order; version 3 has NumPy's names. */
static const struct {
    fv_dtype dtype;
    const char *code;
} types[] = {{FV_BOOL, "b1"}, {FV_U8, "u1"},  {FV_U16, "u2"}, {FV_U32, "u4"}, {FV_U64, "u8"}, {FV_I8, "i1"},
             {FV_I16, "i2"},  {FV_I32, "i4"}, {FV_I64, "i8"}, {FV_F16, "f2"}, {FV_F32, "f4"}, {FV_F64, "f8"}};

static bool is_real(fv_dtype dtype) { return FV_TYPE(dtype) & FV_FLOAT_TYPES; }

static fv_status parse_type(const char *name, int version, zarr_layout *layout) {
    for (size_t i = 0; name && *name && i < FV_COUNT(types); i++)
        if (version == 2 ? !strcmp(name + 1, types[i].code) : !strcmp(name, fv_dtype_name(types[i].dtype))) {
            layout->dtype = types[i].dtype;
            layout->swaps = *name == (is_big_endian() ? '<' : '>');
            return FV_OK;
        }
    return fv_fail(FV_ERROR_UNSUPPORTED, "elements of the type '%s' are not supported", name ? name : "structured");
}

static fv_status parse_extents(const json_t *list, const char *what, int64_t least, fv_shape *shape) {
    FV_REQUIRE(json_is_array(list) && json_array_size(list) <= FV_MAX_RANK, "its %s is no list of up to %d extents",
               what, FV_MAX_RANK);
    *shape = (fv_shape){(int64_t)json_array_size(list), {0}};
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        const json_t *item = json_array_get(list, (size_t)axis);
        const double extent = json_number_value(item);
        FV_REQUIRE(json_is_number(item) && extent >= (double)least && extent < 0x1p53, "its %s has a bad extent", what);
        shape->dims[axis] = (int64_t)extent;
    }
    return FV_OK;
}

static fv_status parse_fill(const json_t *fill, zarr_layout *layout) {
    double value = json_is_true(fill);
    if (json_is_integer(fill) && !is_real(layout->dtype)) {
        fv_store_integer(&layout->fill, layout->dtype, 0, json_integer_value(fill));
    } else if (starts_with(json_string_value(fill), "0x")) {
        const size_t size = fv_dtype_size(layout->dtype);
        fv_store_integer(&layout->fill,
                         size == 2   ? FV_U16
                         : size == 4 ? FV_U32
                                     : FV_U64,
                         0, (int64_t)strtoull(json_string_value(fill), NULL, 16));
    } else {
        FV_REQUIRE(!fill || json_is_null(fill) || json_is_boolean(fill) || real_of_json(fill, &value),
                   "its fill value is no number");
        fv_store_real(&layout->fill, layout->dtype, 0, value);
    }
    return FV_OK;
}

static fv_status add_codec(const char *name, zarr_layout *layout) {
    FV_REQUIRE(layout->codec_count < MOST_CODECS, "it has over %d compressors", MOST_CODECS);
    return find_codec(name, &layout->codecs[layout->codec_count++]);
}

static fv_status parse_version_2(const json_t *metadata, zarr_layout *layout) {
    const json_t *compressor = json_object_get(metadata, "compressor"), *filters = json_object_get(metadata, "filters");
    FV_TRY(parse_extents(json_object_get(metadata, "chunks"), "chunk", 1, &layout->chunk));
    layout->separator = has_string(metadata, "dimension_separator", "/") ? '/' : '.';
    for (int axis = 0; axis < layout->shape.rank && has_string(metadata, "order", "F"); axis++)
        layout->order[axis] = (int)layout->shape.rank - 1 - axis;
    for (size_t i = 0; i < json_array_size(filters); i++)
        FV_TRY(add_codec(string_at(json_array_get(filters, i), "id"), layout));
    return json_is_object(compressor) ? add_codec(string_at(compressor, "id"), layout) : FV_OK;
}

static const json_t *setting(const json_t *extension, const char *key) {
    return json_object_get(json_object_get(extension, "configuration"), key);
}

static bool has_setting(const json_t *extension, const char *key, const char *wanted) {
    return has_string(json_object_get(extension, "configuration"), key, wanted);
}

static const char *name_of(const json_t *extension) {
    const char *name = json_is_string(extension) ? json_string_value(extension) : string_at(extension, "name");
    return name ? name : "";
}

static bool is_named(const json_t *extension, const char *name) { return !strcmp(name_of(extension), name); }

static fv_status parse_transposition(const json_t *codec_json, zarr_layout *layout) {
    fv_shape order;
    FV_TRY(parse_extents(setting(codec_json, "order"), "transposition", 0, &order));
    const zarr_layout before = *layout;
    uint32_t seen = 0;
    for (int axis = 0; axis < order.rank && order.dims[axis] < order.rank; axis++) {
        layout->order[axis] = before.order[order.dims[axis]];
        seen |= 1U << order.dims[axis];
    }
    FV_REQUIRE(order.rank == layout->shape.rank && seen + 1 == 1U << order.rank, "its transposition is no permutation");
    return FV_OK;
}

static fv_status parse_codecs(const json_t *list, zarr_layout *layout) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (is_named(item, "transpose"))
            FV_TRY(parse_transposition(item, layout));
        else if (is_named(item, "bytes"))
            layout->swaps = has_setting(item, "endian", "big") != is_big_endian();
        else
            FV_TRY(add_codec(name_of(item), layout));
    }
    return FV_OK;
}

static fv_status parse_sharding(const json_t *sharding, zarr_layout *layout) {
    const fv_shape whole = layout->chunk;
    const json_t *index_codecs = setting(sharding, "index_codecs");
    FV_TRY(parse_extents(setting(sharding, "chunk_shape"), "inner chunk", 1, &layout->chunk));
    FV_REQUIRE(layout->chunk.rank == whole.rank, "its shards and their chunks differ in rank");
    for (int axis = 0; axis < whole.rank; axis++) {
        FV_REQUIRE(whole.dims[axis] % layout->chunk.dims[axis] == 0, "its shards do not divide into their chunks");
        layout->shard.dims[axis] = whole.dims[axis] / layout->chunk.dims[axis];
    }
    layout->is_sharded = true;
    layout->index_is_first = has_setting(sharding, "index_location", "start");
    layout->index_is_big = has_setting(json_array_get(index_codecs, 0), "endian", "big");
    layout->index_has_sum = is_named(json_array_get(index_codecs, 1), "crc32c");
    FV_REQUIRE(json_array_size(index_codecs) == 1U + layout->index_has_sum,
               "the index of its shards has codecs other than bytes and crc32c");
    return parse_codecs(setting(sharding, "codecs"), layout);
}

static fv_status parse_version_3(const json_t *metadata, zarr_layout *layout) {
    const json_t *grid = json_object_get(metadata, "chunk_grid"), *codecs = json_object_get(metadata, "codecs");
    const json_t *keys = json_object_get(metadata, "chunk_key_encoding"), *first = json_array_get(codecs, 0);
    FV_REQUIRE(is_named(grid, "regular"), "a grid of chunks that is '%s' is not supported", name_of(grid));
    FV_REQUIRE(!json_array_size(json_object_get(metadata, "storage_transformers")),
               "storage transformers are not supported");
    FV_TRY(parse_extents(setting(grid, "chunk_shape"), "chunk", 1, &layout->chunk));
    layout->has_prefix = is_named(keys, "default");
    FV_REQUIRE(layout->has_prefix || is_named(keys, "v2"), "names of chunks that are '%s' are not supported",
               name_of(keys));
    layout->separator =
        has_setting(keys, "separator", "/") || (layout->has_prefix && !has_setting(keys, "separator", ".")) ? '/' : '.';
    const bool is_sharded = json_array_size(codecs) == 1 && is_named(first, "sharding_indexed");
    return is_sharded ? parse_sharding(first, layout) : parse_codecs(codecs, layout);
}

fv_status parse_layout(const zarr_node *node, zarr_layout *layout) {
    const json_t *metadata = node->metadata;
    size_t bytes;
    *layout = (zarr_layout){0};
    FV_TRY(parse_type(string_at(metadata, node->version == 2 ? "dtype" : "data_type"), node->version, layout));
    FV_TRY(parse_extents(json_object_get(metadata, "shape"), "shape", 0, &layout->shape));
    FV_TRY(parse_fill(json_object_get(metadata, "fill_value"), layout));
    layout->shard.rank = layout->shape.rank;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        layout->order[axis] = axis;
        layout->shard.dims[axis] = 1;
    }
    FV_TRY(node->version == 2 ? parse_version_2(metadata, layout) : parse_version_3(metadata, layout));
    FV_REQUIRE(layout->chunk.rank == layout->shape.rank, "the array and its chunks differ in rank");
    FV_TRY(fv_shape_bytes(&layout->shape, layout->dtype, &bytes));
    FV_TRY(fv_shape_bytes(&layout->chunk, layout->dtype, &layout->chunk_bytes));
    FV_REQUIRE(layout->chunk_bytes <= MOST_CHUNK_BYTES, "chunks of over 1 GiB are not supported");
    FV_TRY(fv_shape_bytes(&layout->shard, FV_U8, &bytes));
    FV_REQUIRE(bytes <= MOST_INDEX_BYTES / INDEX_ENTRY_BYTES, "shards of %zu chunks are not supported", bytes);
    if (layout->is_sharded)
        layout->index_bytes = bytes * INDEX_ENTRY_BYTES + (layout->index_has_sum ? CHECKSUM_BYTES : 0);
    return FV_OK;
}

/* ---- Writing ---- Jansson's constructors pass on a failure: they take NULL, and then give it. */

static json_t *extents_to_json(const fv_shape *shape, const fv_shape *factors) {
    json_t *list = json_array();
    for (int axis = 0; axis < shape->rank; axis++)
        json_array_append_new(list, json_integer(shape->dims[axis] * (factors ? factors->dims[axis] : 1)));
    return list;
}

static json_t *fill_to_json(const zarr_layout *layout) {
    if (is_real(layout->dtype)) return json_of_real(fv_load_real(&layout->fill, layout->dtype, 0));
    const int64_t value = fv_load_integer(&layout->fill, layout->dtype, 0);
    return layout->dtype == FV_BOOL ? json_boolean(value)
                                    : json_integer(layout->dtype == FV_U64 ? fv_max(value, 0) : value);
}

static json_t *compressor_settings(const zarr_layout *layout, int version) {
    const char *name = layout->codecs[0]->name;
    if (!strcmp(name, "zstd") && version == 3)
        return json_pack("{si sb}", "level", COMPRESSION_LEVEL, "checksum", false);
    if (strcmp(name, "blosc") != 0) return json_pack("{si}", "level", COMPRESSION_LEVEL);
    return json_pack("{ss si si so so*}", "cname", BLOSC_CODEC, "clevel", COMPRESSION_LEVEL, "blocksize",
                     BLOSC_BLOCK_BYTES, "shuffle", version == 2 ? json_integer(1) : json_string("shuffle"), "typesize",
                     version == 2 ? NULL : json_integer((json_int_t)fv_dtype_size(layout->dtype)));
}

static json_t *version_2_to_json(const zarr_layout *layout) {
    char type[4] = "";
    for (size_t i = 0; i < FV_COUNT(types); i++)
        if (types[i].dtype == layout->dtype)
            snprintf(type, sizeof type, "%c%s", fv_dtype_size(layout->dtype) == 1 ? '|' : "<>"[is_big_endian()],
                     types[i].code);
    json_t *compressor = layout->codec_count ? compressor_settings(layout, 2) : json_null();
    if (layout->codec_count) json_object_set_new(compressor, "id", json_string(layout->codecs[0]->name));
    return json_pack("{so so ss so so ss sn ss}", "shape", extents_to_json(&layout->shape, NULL), "chunks",
                     extents_to_json(&layout->chunk, NULL), "dtype", type, "compressor", compressor, "fill_value",
                     fill_to_json(layout), "order", "C", "filters", "dimension_separator", "/");
}

static json_t *extension(const char *name, json_t *configuration) {
    return json_pack("{ss so}", "name", name, "configuration", configuration);
}

static json_t *bytes_codec(bool is_big) {
    return extension("bytes", json_pack("{ss}", "endian", is_big ? "big" : "little"));
}

json_t *layout_to_json(const zarr_layout *layout, int version) {
    if (version == 2) return version_2_to_json(layout);
    json_t *codecs = layout->codec_count ? json_pack("[oo]", bytes_codec(is_big_endian()),
                                                     extension(layout->codecs[0]->name, compressor_settings(layout, 3)))
                                         : json_pack("[o]", bytes_codec(is_big_endian()));
    if (layout->is_sharded) {
        json_t *settings =
            json_pack("{so so s[o{ss}] ss}", "chunk_shape", extents_to_json(&layout->chunk, NULL), "codecs", codecs,
                      "index_codecs", bytes_codec(false), "name", "crc32c", "index_location", "start");
        codecs = json_pack("[o]", extension("sharding_indexed", settings));
    }
    json_t *grid =
        json_pack("{so}", "chunk_shape", extents_to_json(&layout->chunk, layout->is_sharded ? &layout->shard : NULL));
    return json_pack("{so ss so so so so}", "shape", extents_to_json(&layout->shape, NULL), "data_type",
                     fv_dtype_name(layout->dtype), "chunk_grid", extension("regular", grid), "chunk_key_encoding",
                     extension("default", json_pack("{ss}", "separator", "/")), "fill_value", fill_to_json(layout),
                     "codecs", codecs);
}
