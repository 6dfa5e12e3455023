/* Prints two tables for the default OpenCL device: Fovea's matrix product beside CLBlast's, and FixedPointConv beside
 * float Conv. Data stays on the device, and a time is the median over bursts of runs with one wait each. */
#include <fovea/fovea.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BURST = 20, BURSTS = 9, MOST_DEVICES = 16 };

static void require(bool holds, const char *what) {
    if (holds) return;
    (void)fprintf(stderr, "%s\n", what);
    exit(1);
}

static void check(fv_status status) { require(status == FV_OK, fv_last_error()); }

static fv_array random_array(fv_dtype dtype, const fv_shape *shape) {
    const int64_t count = fv_shape_count(shape);
    const fv_array array = {dtype, *shape, calloc((size_t)count, fv_dtype_size(dtype))};
    require(array.data, "out of memory");
    for (int64_t i = 0; i < count; i++) fv_store_real(array.data, dtype, i, (double)(random() % 25400) / 100 - 127);
    return array;
}

static size_t bytes_of(const fv_array *array) {
    return (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
}

static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ms(void (*burst)(void *), void *user) {
    double times[BURSTS];
    burst(user);
    for (int i = 0; i < BURSTS; i++) {
        const double start = now_ms();
        burst(user);
        times[i] = (now_ms() - start) / BURST;
    }
    qsort(times, BURSTS, sizeof *times, compare_times);
    return times[BURSTS / 2];
}

/* ---- Fovea ---- */

static void fovea_burst(void *plan) {
    for (int i = 0; i < BURST; i++) check(fv_plan_enqueue(plan));
    check(fv_plan_wait(plan));
}

/* One node on an input and constant weights, with a result of the input's size. */
static double fovea_ms(const char *op, const void *attrs, fv_dtype dtype, const fv_shape *input,
                       const fv_shape *weights) {
    const fv_array x = random_array(dtype, input);
    const fv_array w = random_array(dtype, weights);
    fv_graph *graph = fv_graph_create();
    fv_output(graph, "y",
              fv_apply(graph, op, attrs, FV_INPUTS(fv_input(graph, "x", dtype, input), fv_constant(graph, "w", &w))));
    fv_plan *plan = NULL;
    fv_buffer *buffers[2];
    check(fv_compile(graph, FV_OPTIONS(.backend = "opencl"), &plan));
    for (int i = 0; i < 2; i++) check(fv_buffer_create(plan, FV_BUFFER_DEVICE, bytes_of(&x), &buffers[i]));
    check(fv_buffer_write(buffers[0], x.data, bytes_of(&x)));
    check(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = dtype, .shape = input, .buffer = buffers[0])));
    check(fv_plan_bind_output(plan, "y", FV_DATA(.buffer = buffers[1])));
    const double milliseconds = median_ms(fovea_burst, plan);
    for (int i = 0; i < 2; i++) fv_buffer_destroy(buffers[i]);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    free(x.data);
    free(w.data);
    return milliseconds;
}

/* ---- CLBlast ---- */

typedef struct square_product {
    cl_command_queue queue;
    cl_mem matrices[3], scratch;
    size_t edge;
} square_product;

static cl_device_id find_device(const char *name) {
    cl_platform_id platforms[MOST_DEVICES];
    cl_uint platform_count = 0;
    clGetPlatformIDs(MOST_DEVICES, platforms, &platform_count);
    for (cl_uint i = 0; i < platform_count && i < MOST_DEVICES; i++) {
        cl_device_id devices[MOST_DEVICES];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES, devices, &count);
        for (cl_uint j = 0; j < count && j < MOST_DEVICES; j++) {
            char text[256] = "";
            clGetDeviceInfo(devices[j], CL_DEVICE_NAME, sizeof text, text, NULL);
            if (strcmp(text, name) == 0) return devices[j];
        }
    }
    return NULL;
}

static void clblast_burst(void *user) {
    square_product *p = user;
    const size_t n = p->edge;
    for (int i = 0; i < BURST; i++)
        require(CLBlastSgemmWithTempBuffer(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, n, n, n, 1,
                                           p->matrices[0], 0, n, p->matrices[1], 0, n, 0, p->matrices[2], 0, n,
                                           &p->queue, NULL, p->scratch) == CLBlastSuccess,
                "CLBlast failed");
    clFinish(p->queue);
}

static double clblast_ms(cl_context context, cl_command_queue queue, int64_t edge) {
    const fv_array values = random_array(FV_F32, FV_SHAPE(edge, edge));
    square_product product = {queue, .edge = (size_t)edge};
    product.scratch = clCreateBuffer(context, 0, 4 * bytes_of(&values), NULL, NULL);
    for (int i = 0; i < 3; i++)
        product.matrices[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes_of(&values), values.data, NULL);
    const double milliseconds = median_ms(clblast_burst, &product);
    for (int i = 0; i < 3; i++) clReleaseMemObject(product.matrices[i]);
    clReleaseMemObject(product.scratch);
    free(values.data);
    return milliseconds;
}

/* ---- Tables ---- */

static void compare_products(cl_device_id device) {
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    require(queue, "cannot open the device for CLBlast");
    puts("\n| Square product | Fovea, ms | CLBlast, ms |\n|---|--:|--:|");
    for (int64_t edge = 512; edge <= 4096; edge *= 2) {
        const double ours = fovea_ms("MatMul", NULL, FV_F32, FV_SHAPE(edge, edge), FV_SHAPE(edge, edge));
        printf("| %d | %.3f | %.3f |\n", (int)edge, ours, clblast_ms(context, queue, edge));
    }
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static void compare_convolutions(int64_t edge, int64_t channels, int64_t taps) {
    const int64_t pad = taps / 2;
    const fv_shape *filters = FV_SHAPE(channels, taps, taps, channels);
    const fv_shape *signals[] = {
        [FV_NCHW] = FV_SHAPE(1, channels, edge, edge), [FV_NHWC] = FV_SHAPE(1, edge, edge, channels)};
    printf("| %dx%d on %dx%d, %d channels |", (int)taps, (int)taps, (int)edge, (int)edge, (int)channels);
    for (int layout = FV_NHWC; layout >= FV_NCHW; layout--) {
        const void *real =
            FV_ATTRS(conv, .pads = FV_INTS(pad, pad, pad, pad), .layout = layout, .filter_layout = FV_OHWI);
        const void *fixed = FV_ATTRS(fixed_point_conv, .pads = FV_INTS(pad, pad, pad, pad), .layout = layout,
                                     .signal_bias = 3, .filter_bias = -1, .scale = 26, .bit_shift = 16);
        printf(" %.3f |", fovea_ms("Conv", real, FV_F32, signals[layout], filters));
        printf(" %.3f |", fovea_ms("FixedPointConv", fixed, FV_I8, signals[layout], filters));
    }
    puts("");
}

int main(void) {
    int devices = 0;
    check(fv_backend_device_count("opencl", &devices));
    const char *name = fv_backend_device_name("opencl", 0);
    puts(name);
    compare_products(find_device(name));
    puts("\n| Convolution, ms | NHWC float32 | NHWC int8 | NCHW float32 | NCHW int8 |\n|---|--:|--:|--:|--:|");
    compare_convolutions(512, 64, 3);
    compare_convolutions(512, 64, 5);
    compare_convolutions(128, 256, 3);
    compare_convolutions(256, 256, 1);
    return 0;
}
