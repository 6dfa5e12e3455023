/* Kernels that make maps and take them. */
#include "../text/text.h"

#include <fovea/ops/ml.h>
#include <inttypes.h>

enum { KEYS, VALUES };

static fv_array labels_of(const fv_ints *ints, const fv_strings *strings) {
    if (strings->count) return *FV_ARRAY(FV_STRING, FV_SHAPE(strings->count), strings->values);
    return *FV_ARRAY(FV_I64, FV_SHAPE(ints->count), ints->values);
}

/* All the maps share one list of keys, and one copy of the scores. */
static fv_status zip(const fv_call *call) {
    const fv_zip_map_attrs *attrs = fv_node_attrs(fv_call_node(call));
    fv_array keys = labels_of(&attrs->classlabels_int64s, &attrs->classlabels_strings);
    fv_array scores = *FV_ARRAY(FV_F32, fv_input_shape(fv_call_node(call), 0), fv_call_input(call, 0));
    const int64_t rows = scores.shape.rank == 2 ? scores.shape.dims[0] : 1;
    struct {
        fv_arrays map;
        fv_array sides[2];
    } *maps = NULL;
    void *memory = NULL;
    FV_TRY(fv_call_hold_array(call, &keys));
    FV_TRY(fv_call_hold_array(call, &scores));
    FV_REQUIRE((uint64_t)rows < SIZE_MAX / (sizeof(fv_array) + sizeof *maps), "there are too many rows");
    FV_TRY(fv_call_hold(call, (size_t)rows * (sizeof(fv_array) + sizeof *maps), &memory));
    fv_array *items = memory;
    maps = (void *)(items + rows);
    for (int64_t i = 0; i < rows; i++) {
        maps[i].sides[KEYS] = keys;
        maps[i].sides[VALUES] = (fv_array){FV_F32, keys.shape, (float *)scores.data + i * keys.shape.dims[0]};
        maps[i].map = (fv_arrays){2, maps[i].sides};
        items[i] = *FV_ARRAY(FV_MAP, FV_SCALAR, &maps[i].map);
    }
    *(fv_arrays *)fv_call_output(call, 0) = (fv_arrays){rows, items};
    return FV_OK;
}

static fv_status open_map(const fv_call *call, fv_dtype key_dtype, const fv_array **map) {
    *map = ((const fv_arrays *)fv_call_input(call, 0))->values;
    FV_REQUIRE((*map)[KEYS].dtype == key_dtype, "the keys are %s, not %s", fv_dtype_name((*map)[KEYS].dtype),
               fv_dtype_name(key_dtype));
    FV_REQUIRE(FV_TYPE((*map)[VALUES].dtype) & FV_TENSOR_TYPES, "the values are no numbers or strings");
    return FV_OK;
}

static fv_array vocabulary_of(const fv_call *call) {
    const fv_dict_vectorizer_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return labels_of(&attrs->int64_vocabulary, &attrs->string_vocabulary);
}

static fv_status prepare_vectorizer(fv_call *call) {
    const fv_array words = vocabulary_of(call);
    phrase *sorted = fv_call_create_state(call, (size_t)words.shape.dims[0] * sizeof *sorted);
    if (!sorted) return fv_out_of_memory();
    vocabulary_of_list(sorted, words.data, words.dtype, words.shape.dims[0]);
    return FV_OK;
}

/* Keys that the vocabulary lacks are passed over, as scikit-learn does. */
static fv_status vectorize(const fv_call *call) {
    const fv_array words = vocabulary_of(call), *map = NULL;
    FV_TRY(open_map(call, words.dtype, &map));
    const int64_t columns = words.shape.dims[0];
    const size_t size = fv_dtype_size(map[VALUES].dtype);
    void *row = NULL;
    FV_TRY(fv_call_allocate_output(call, 0, map[VALUES].dtype, FV_SHAPE(1, columns), &row));
    reference_fill(row, columns, size, NULL);
    for (int64_t i = 0; i < map[KEYS].shape.dims[0]; i++) {
        const phrase key = {{map[KEYS].data, words.dtype, i}, .length = 1};
        const int64_t column = vocabulary_find(fv_call_state(call), columns, &key);
        if (column >= 0) copy_element((char *)row + column * size, (const char *)map[VALUES].data + i * size, size);
    }
    return FV_OK;
}

static fv_status cast(const fv_call *call) {
    const fv_cast_map_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const fv_dtype dtype = fv_output_dtype(fv_call_node(call), 0);
    const fv_array *map = NULL;
    FV_TRY(open_map(call, FV_I64, &map));
    const bool sparse = attrs->map_form == FV_MAP_SPARSE;
    const int64_t count = map[KEYS].shape.dims[0], columns = sparse ? attrs->max_map : count, *keys = map[KEYS].data;
    const float zero = 0;
    void *row = NULL, *sorted = NULL;
    FV_TRY(fv_call_allocate_output(call, 0, dtype, FV_SHAPE(1, columns), &row));
    FV_TRY(fv_call_hold(call, (size_t)count * sizeof(phrase), &sorted));
    vocabulary_of_list(sorted, keys, FV_I64, count);
    for (int64_t i = 0; sparse && i < columns; i++)
        FV_TRY(text_convert(call, (element_ref){&zero, FV_F32}, row, dtype, i));
    for (int64_t i = 0; i < count; i++) {
        const element_ref value = {map[VALUES].data, map[VALUES].dtype, ((const phrase *)sorted)[i].number};
        const int64_t column = sparse ? keys[value.index] : i;
        FV_REQUIRE(column >= 0, "key %" PRId64 " is negative, and so is no column", column);
        if (column < columns) FV_TRY(text_convert(call, value, row, dtype, column));
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(maps,
    {.op = "ZipMap", .run = zip},
    {.op = "DictVectorizer", .prepare = prepare_vectorizer, .run = vectorize},
    {.op = "CastMap", .run = cast});
/* clang-format on */
