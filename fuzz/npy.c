/* An .npy file that opens can be read, and a box of it is that box of the whole. */
#include "fuzz.h"

static void *read_box(fv_npy *file, const fv_region *box, size_t element_size, size_t *bytes) {
    const fv_shape shape = fv_region_shape(box);
    *bytes = (size_t)fv_shape_count(&shape) * element_size;
    void *dense = malloc(*bytes + !*bytes);
    expect(dense && fv_npy_read(file, box, dense) == FV_OK);
    return dense;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fv_array array;
    fv_npy *file = NULL;
    if (fv_npy_open(as_file(data, size), &array, &file) != FV_OK) return 0;

    const size_t element_size = fv_dtype_size(array.dtype);
    size_t bytes = 0;
    fv_region box = fv_region_whole(&array.shape);
    void *whole = read_box(file, &box, element_size, &bytes);
    expect(bytes < size || array.dtype == FV_STRING);
    for (int64_t axis = 0; axis < box.rank; axis++) box.spans[axis].begin = box.spans[axis].end / 2;
    void *part = read_box(file, &box, element_size, &bytes), *wanted = malloc(bytes + !bytes);
    expect(wanted);
    fv_region_read(whole, &array.shape, element_size, &box, wanted);
    expect(memcmp(part, wanted, bytes) == 0);
    free(whole);
    free(part);
    free(wanted);
    fv_npy_close(file);
    return 0;
}
