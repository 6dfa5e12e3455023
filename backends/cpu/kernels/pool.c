/* Maximum and average pooling, channels last. */
#include "kernels/kernels.h"

enum { TAP_WORK = 6, PIXEL_WORK = 100 };

typedef struct {
    cpu_machine machine;
    cpu_window window;
    int64_t channels;
    bool averages;
    int64_t counted[CPU_AXES][2]; /* the span of positions that count towards an average */
    int64_t worker_bytes;         /* a pointer and a weight for each tap */
    fv_dtype dtype;
    int64_t pixel_bytes;
    const char *input;
    char *output;
    char *scratch;
} pooling;

static const bool AVERAGES = true;

static fv_status prepare(fv_call *call) {
    const fv_fused_window_attrs *attrs = fv_node_attrs(fv_call_node(call));
    fv_window window = fv_node_window(fv_call_node(call));
    CREATE_STATE(pooling, pool, call);
    *pool =
        (pooling){cpu_machine_for(call), cpu_window_of(&window), window.input_channels,
                  .averages = fv_call_kernel(call)->data == &AVERAGES, .dtype = fv_input_dtype(fv_call_node(call), 0)};
    pool->pixel_bytes = pool->channels * (int64_t)fv_dtype_size(pool->dtype);
    for (int64_t axis = 0, from = window.rank - CPU_AXES; axis < CPU_AXES; axis++, from++) {
        bool padded = from >= 0 && attrs->count_include_pad;
        pool->counted[axis][0] = padded ? -window.axes[from].pad_begin : 0;
        pool->counted[axis][1] = pool->window.input[axis] + (padded ? window.axes[from].pad_end : 0);
    }
    pool->worker_bytes = cpu_round_up(cpu_volume(pool->window.kernel) * (int64_t)(sizeof(float *) + sizeof(float)), 64);
    pool->machine.threads = cpu_affordable_threads(&pool->machine, pool->worker_bytes / (int64_t)sizeof(float));
    fv_call_reserve_scratch(call, (size_t)(pool->machine.threads * pool->worker_bytes));
    return FV_OK;
}

static int64_t counted_taps(const pooling *pool, int axis, int64_t output) {
    int64_t count = 0;
    for (int64_t tap = 0; tap < pool->window.kernel[axis]; tap++) {
        int64_t position = cpu_tap_position(&pool->window, axis, output, tap);
        count += position >= pool->counted[axis][0] && position < pool->counted[axis][1];
    }
    return count;
}

static int64_t list_pixels(const pooling *pool, cpu_line line, int64_t x, const void **pixels) {
    const cpu_window *w = &pool->window;
    int64_t count = 0;
    for (int64_t z = 0; z < w->kernel[0]; z++) {
        for (int64_t y = 0; y < w->kernel[1]; y++) {
            int64_t start = cpu_input_line(w, line, z, y);
            for (int64_t tap = 0; start >= 0 && tap < w->kernel[2]; tap++) {
                int64_t at = cpu_tap_position(w, 2, x, tap);
                if (cpu_inside(at, w->input[2])) pixels[count++] = pool->input + (start + at) * pool->pixel_bytes;
            }
        }
    }
    return count;
}

/* How many outputs from `x` on, and at least one, read no padding at either end of the line. */
static int64_t outputs_inside(const cpu_window *w, int64_t x) {
    const int64_t room = w->input[2] - 1 - cpu_tap_position(w, 2, x, w->kernel[2] - 1);
    return cpu_tap_position(w, 2, x, 0) < 0 || room < 0 ? 1 : cpu_min(room / w->stride[2] + 1, w->output[2] - x);
}

static void pool_pixels(const void *context, int64_t begin, int64_t end, int worker) {
    const pooling *pool = context;
    const cpu_window *w = &pool->window;
    const void **pixels = (const void **)(pool->scratch + worker * pool->worker_bytes);
    float *weights = pool->averages ? (float *)(pixels + cpu_volume(w->kernel)) : NULL;
    while (begin < end) {
        cpu_line line = cpu_line_at(w, begin / w->output[2]);
        int64_t rows = counted_taps(pool, 0, line.z) * counted_taps(pool, 1, line.y);
        for (int64_t first = begin % w->output[2], x = first, count = 0, length = 1; x < w->output[2] && begin < end;
             x += length, begin += length) {
            /* Away from the ends of a line, the list just moves along. */
            const bool moves = x > first && cpu_tap_position(w, 2, x - 1, 0) >= 0 &&
                               cpu_tap_position(w, 2, x, w->kernel[2] - 1) < w->input[2];
            for (int64_t i = 0; moves && i < count; i++)
                pixels[i] = (const char *)pixels[i] + w->stride[2] * pool->pixel_bytes;
            if (!moves) count = list_pixels(pool, line, x, pixels);
            if (weights && !moves) {
                float weight = 1 / (float)(rows * counted_taps(pool, 2, x));
                for (int64_t i = 0; i < count; i++) weights[i] = weight;
            }
            length = pool->dtype == FV_F32 ? cpu_min(outputs_inside(w, x), end - begin) : 1;
            void *result = pool->output + begin * pool->pixel_bytes;
            if (pool->dtype == FV_F32)
                pool->machine.isa->blend_along((const float **)pixels, weights, count, pool->channels, length,
                                               w->stride[2] * pool->channels, result);
            else if (pool->dtype == FV_BF16)
                pool->machine.isa->largest_bfloats((const float **)pixels, count, pool->channels / 2, result);
            else
                pool->machine.isa->largest_bytes(pixels, count, pool->channels, pool->dtype == FV_I8, result);
        }
    }
}

static fv_status run(const fv_call *call) {
    pooling pool = *(const pooling *)fv_call_state(call);
    pool.input = fv_call_input(call, 0);
    pool.output = fv_call_output(call, 0);
    pool.scratch = fv_call_scratch(call);
    cpu_for_ranges(&pool.machine, pool.window.batch * cpu_volume(pool.window.output),
                   cpu_volume(pool.window.kernel) * pool.channels * TAP_WORK + PIXEL_WORK, pool_pixels, &pool);
    return FV_OK;
}

static fv_status supports_maximum(const fv_node *node) {
    REFUSE_UNLESS(fv_input_dtype(node, 0) != FV_BF16 || fv_node_window(node).input_channels % 2 == 0,
                  "its bfloat16 channels do not make pairs");
    return FV_OK;
}

CPU_KERNELS(pool,
            {.op = "fused.MaxPool",
             .types = FLOATS | FV_TYPE(FV_I8) | FV_TYPE(FV_U8) | FV_TYPE(FV_BF16),
             .supports = supports_maximum,
             .prepare = prepare,
             .run = run},
            {.op = "fused.AveragePool", .types = FLOATS, .data = &AVERAGES, .prepare = prepare, .run = run});
