/* The samples of a file, as codecs and views reach them. */
#include "file.h"

uint64_t file_bytes(const data_file *file) {
    return (uint64_t)fv_shape_count(&file->shape) * fv_dtype_size(file->dtype);
}

fv_status file_read(const data_file *file, const fv_region *box, void *dense) {
    if (file->npy) return fv_npy_read(file->npy, box, dense);
    fv_region_read(file->memory, &file->shape, fv_dtype_size(file->dtype), box, dense);
    return FV_OK;
}

fv_status file_write(const data_file *file, const fv_region *box, void *dense) {
    if (file->npy) return fv_npy_write(file->npy, box, dense);
    fv_region_write(file->memory, &file->shape, fv_dtype_size(file->dtype), box, dense);
    return FV_OK;
}

fv_shape image_shape(int64_t pages, int64_t height, int64_t width, int64_t channels) {
    return *FV_SHAPE(1, pages, height, width, channels);
}

fv_region image_row(const data_file *file, int64_t plane, int64_t page, int64_t row) {
    fv_region box = fv_region_whole(&file->shape);
    box.spans[IMAGE_PLANE] = (fv_span){plane, plane + 1};
    box.spans[IMAGE_PAGE] = (fv_span){page, page + 1};
    box.spans[IMAGE_ROW] = (fv_span){row, row + 1};
    return box;
}

size_t image_row_bytes(const data_file *file) {
    return (size_t)fv_shape_product(&file->shape, IMAGE_COLUMN, IMAGE_RANK) * fv_dtype_size(file->dtype);
}
