/* The demo's measurements: the PSNR between two PNG files, or the largest difference between two .npy files. */
#include <fovea/fovea.h>

#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static fv_status load_png(const char *path, fv_array *pixels) {
    png_image image = {.version = PNG_IMAGE_VERSION};
    FV_REQUIRE(png_image_begin_read_from_file(&image, path), "%s: %s", path, image.message);
    image.format = PNG_FORMAT_RGB;
    *pixels = *FV_ARRAY(FV_U8, FV_SHAPE(image.height, image.width, 3), calloc(image.height, 3 * (size_t)image.width));
    if (!pixels->data) {
        png_image_free(&image);
        return fv_out_of_memory();
    }
    FV_REQUIRE(png_image_finish_read(&image, NULL, pixels->data, 0, NULL), "%s: %s", path, image.message);
    return FV_OK;
}

static fv_status load_npy(const char *path, fv_array *array) {
    fv_npy *file;
    FV_TRY(fv_npy_open(path, array, &file));
    const fv_region whole = fv_region_whole(&array->shape);
    array->data = calloc((size_t)fv_shape_count(&array->shape) + 1, fv_dtype_size(array->dtype));
    const fv_status status = array->data ? fv_npy_read(file, &whole, array->data) : fv_out_of_memory();
    fv_npy_close(file);
    return status;
}

static fv_status compare(const fv_array *a, const fv_array *b, bool as_psnr) {
    FV_REQUIRE(fv_shape_equal(&a->shape, &b->shape), "the shapes differ: %s and %s", fv_shape_text(&a->shape).text,
               fv_shape_text(&b->shape).text);
    const int64_t count = fv_shape_count(&a->shape);
    double largest = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const double difference = fabs(fv_load_real(a->data, a->dtype, i) - fv_load_real(b->data, b->dtype, i));
        if (difference > largest || isnan(difference)) largest = difference;
        squares += difference * difference;
    }
    if (as_psnr)
        printf("%.2f\n", 10 * log10(255.0 * 255.0 * (double)count / squares));
    else
        printf("%.2g\n", largest);
    return FV_OK;
}

int main(int argc, char **argv) {
    const bool as_psnr = argc == 4 && strcmp(argv[1], "--psnr") == 0;
    if (argc != 4 || !(as_psnr || strcmp(argv[1], "--difference") == 0)) {
        fputs("Usage: compare_images (--psnr A.png B.png | --difference A.npy B.npy)\n", stderr);
        return 2;
    }
    fv_status (*load)(const char *, fv_array *) = as_psnr ? load_png : load_npy;
    fv_array a = {0}, b = {0};
    const bool failed = load(argv[2], &a) || load(argv[3], &b) || compare(&a, &b, as_psnr);
    if (failed) fprintf(stderr, "%s\n", fv_last_error());
    free(a.data);
    free(b.data);
    return failed;
}
