/* Convolution in AMX's tiles, of bytes and of bfloat16. A tile's rows are evenly spaced, so a task first copies the
 * input of its box of outputs, with the padding, into planes in which each tap is a constant distance from its output.
 * The box's lines then make one long matrix, with a few rows between them whose results are dropped. */
#include "compute/bfloat.h"
#include "compute/conv_integer.h"
#include "simd/amx.h"

enum {
    WORD = sizeof(float),
    MOST_PIXELS = 512, /* of a box */
    WIDEST_BOX = 128,  /* where it can have more lines instead */
    PACKING_WORK = 32,
    STEP_CYCLES = 72,   /* of a block, along one tile's depth */
    BLOCK_CYCLES = 250, /* to start a block and to store it */
    TASK_CYCLES = 400,
};

/* Bytes a cycle that a core copies, and reads from its own part of the image, from another core's and from memory. */
static const double COPY_RATE = 32, NEAR_RATE = 24, FAR_RATE = 6, WEIGHT_RATE = 8;

/* How the input is laid out. It follows from the shape alone, as the packed weights do. */
typedef struct {
    cpu_window window; /* that of a plain product is a single line */
    int64_t size;      /* of an element */
    /* Taps that are neighbours in the input share planes: one for each phase of the stride down, and one across, where
     * a run is a whole row of taps. Any other tap has planes of its own. */
    bool shares_down, shares_across;
    int64_t planes[CPU_AXES];
    int64_t pixel_words, run_words, step_words, runs, depth;
    bool in_place; /* the input is the left matrix as it lies */
} layout;

static int64_t longest_step(int64_t words) {
    int64_t step = CPU_AMX_SIDE;
    while (words % step) step--;
    return step;
}

/* A pixel is padded to the number of words that takes fewest steps. */
static int64_t padded_words(int64_t words, int64_t run_pixels) {
    int64_t best = words;
    for (int64_t trial = words + 1; trial <= cpu_round_up(words, CPU_AMX_SIDE); trial++)
        if (trial * longest_step(best * run_pixels) < best * longest_step(trial * run_pixels)) best = trial;
    return best;
}

static layout layout_of(const cpu_conv *conv, int64_t size) {
    layout l = {.window = conv->window, .size = size};
    cpu_window *w = &l.window;
    const bool is_product = cpu_conv_is_product(conv);
    if (is_product) {
        w->input[2] = w->output[2] = w->batch * cpu_volume(w->output);
        w->batch = w->input[0] = w->input[1] = w->output[0] = w->output[1] = 1;
    }
    l.shares_down = w->dilation[1] == 1;
    l.shares_across = w->dilation[2] == 1 && w->stride[2] <= w->kernel[2];
    l.planes[0] = w->kernel[0];
    l.planes[1] = l.shares_down ? cpu_min(w->stride[1], w->kernel[1]) : w->kernel[1];
    l.planes[2] = l.shares_across ? 1 : w->kernel[2];
    const int64_t run_pixels = w->kernel[2] / l.planes[2];
    l.pixel_words = padded_words(cpu_ceil_div(conv->inputs * size, WORD), run_pixels);
    l.run_words = run_pixels * l.pixel_words;
    l.step_words = longest_step(l.run_words);
    l.runs = cpu_volume(w->kernel) / run_pixels;
    l.depth = l.runs * l.run_words;
    l.in_place = is_product && l.pixel_words * WORD == conv->inputs * size && (size == 1 || conv->bfloats.input);
    return l;
}

/* The planes of a box of outputs. Sizes are in bytes. */
typedef struct {
    int64_t pitch;  /* rows of the matrix in a line */
    int64_t pixels; /* in a line */
    int64_t rows;
    int64_t row_size, line_size, plane_size;
} planes;

static planes planes_of(const layout *l, int64_t height, int64_t width) {
    const cpu_window *w = &l->window;
    const int64_t step = l->shares_across ? w->stride[2] : 1;
    planes p = {.pitch = width + (l->shares_across ? (w->kernel[2] - 1) / step : 0)};
    p.pixels = p.pitch * step;
    p.rows = (height - 1) * p.pitch + width;
    p.row_size = step * l->pixel_words * WORD;
    p.line_size = p.pitch * p.row_size;
    p.plane_size = (height + (l->shares_down ? (w->kernel[1] - 1) / w->stride[1] : 0)) * p.line_size;
    return p;
}

/* A worker's scratch is the offsets of the runs, and then the planes. */
static int64_t offset_floats(const layout *l) {
    return cpu_round_up(l->runs * (int64_t)sizeof(int64_t) / WORD, CPU_LINE_FLOATS);
}

static int64_t panel_floats(const layout *l, int64_t columns) {
    return l->depth * cpu_round_up(columns, CPU_AMX_BLOCK);
}

/* ---- Planning ---- */

static int64_t box_count(const cpu_window *w, cpu_amx_cuts cuts) {
    return w->batch * w->output[0] * cuts.down * cuts.across;
}

static planes largest_planes(const layout *l, cpu_amx_cuts cuts) {
    return planes_of(l, cpu_ceil_div(l->window.output[1], cuts.down), cpu_ceil_div(l->window.output[2], cuts.across));
}

static int64_t worker_floats(const layout *l, cpu_amx_cuts cuts) {
    if (l->in_place) return 0;
    const int64_t bytes = cpu_volume(l->planes) * largest_planes(l, cuts).plane_size;
    return offset_floats(l) + cpu_round_up(bytes / WORD, CPU_LINE_FLOATS);
}

/* Boxes of at most `pixels`, and if possible as many for each of `sharers`. */
static cpu_amx_cuts cut_boxes(const cpu_window *w, int64_t pixels, int64_t sharers) {
    const int64_t height = w->output[1], width = w->output[2];
    cpu_amx_cuts cuts = {.across = cpu_ceil_div(width, cpu_min(pixels, cpu_max(WIDEST_BOX, pixels / height)))};
    cuts.down = cpu_ceil_div(height, pixels / cpu_ceil_div(width, cuts.across));
    while (box_count(w, cuts) % sharers && box_count(w, cuts) < 16 * sharers) {
        if (cuts.down < height)
            cuts.down++;
        else if (width / (cuts.across + 1) >= CPU_AMX_SIDE)
            cuts.across++;
        else
            break;
    }
    return cuts;
}

static double estimate_cycles(const layout *l, const cpu_conv *conv) {
    const cpu_amx_cuts cuts = conv->cuts;
    const planes p = largest_planes(l, cuts);
    const int64_t panels = cpu_ceil_div(cpu_ceil_div(conv->outputs, CPU_AMX_BLOCK), cuts.strips);
    const int64_t blocks = cpu_ceil_div(p.rows, CPU_AMX_BLOCK) * panels, steps = l->depth / l->step_words;
    const double input = (double)(cpu_volume(l->planes) * p.plane_size);
    const double task = (double)(TASK_CYCLES + blocks * (BLOCK_CYCLES + steps * STEP_CYCLES)) +
                        (l->in_place ? 0 : input / COPY_RATE) + input / (cuts.strips > 1 ? FAR_RATE : NEAR_RATE);
    const int64_t tasks = cpu_ceil_div(box_count(&l->window, cuts) * cuts.strips, conv->threads);
    return hypot((double)tasks * task, (double)(panel_floats(l, panels * CPU_AMX_BLOCK) * WORD) / WEIGHT_RATE) +
           cpu_meeting_cycles(conv->threads);
}

/* Threads that divide the channels each read all the input, and those that divide the image all the weights. */
static bool plan(const cpu_machine *machine, cpu_conv *conv, int64_t size) {
    const bool is_empty = !conv->inputs || !conv->outputs || !conv->window.batch || !cpu_volume(conv->window.output);
    if (!machine->isa->amx || is_empty || conv->groups > 1 || (conv->transposed && !cpu_conv_is_product(conv)))
        return false;
    const layout l = layout_of(conv, size);
    const int64_t most_strips = cpu_ceil_div(conv->outputs, CPU_AMX_BLOCK);
    cpu_conv trial = *conv;
    conv->cycles = INFINITY;
    for (trial.threads = machine->threads; trial.threads; trial.threads /= 2) {
        const int64_t room = cpu_min(machine->scratch_floats / trial.threads, machine->cache_floats / 4);
        for (int64_t strips = 1; strips <= cpu_min(trial.threads, most_strips); strips++) {
            if (trial.threads % strips) continue;
            int64_t pixels = MOST_PIXELS;
            do trial.cuts = cut_boxes(&l.window, pixels, trial.threads / strips);
            while (worker_floats(&l, trial.cuts) > room && (pixels /= 2));
            trial.cuts.strips = strips;
            trial.scratch_floats = trial.threads * worker_floats(&l, trial.cuts);
            trial.cycles = estimate_cycles(&l, &trial);
            const bool fits = trial.scratch_floats <= machine->scratch_floats || trial.threads == 1;
            if (fits && trial.cycles < conv->cycles) *conv = trial;
        }
    }
    conv->packed_floats = panel_floats(&l, conv->outputs);
    conv->joins_sources = true;
    return true;
}

/* ---- Running ---- */

typedef struct {
    const cpu_machine *machine;
    const cpu_conv *conv;
    layout layout;
    const char *sources[CPU_MOST_SOURCES];
    uint8_t padding; /* each byte of it */
    float *scratch;
    cpu_amx_product product; /* the whole */
} amx_job;

typedef struct {
    cpu_line line;
    int64_t x, height, width;
} box;

/* Fills a line of a plane with the input from column `x` on. */
static void stage_line(const amx_job *job, cpu_line line, int64_t x, int64_t pixels, char *to) {
    const layout *l = &job->layout;
    const int64_t start = cpu_line_start(&l->window, line), pixel_size = l->pixel_words * WORD;
    const int64_t step = l->shares_across ? 1 : l->window.stride[2], width = start < 0 ? 0 : l->window.input[2];
    const int64_t first = x < 0 ? cpu_min(cpu_ceil_div(-x, step), pixels) : 0;
    const int64_t end = cpu_max(first, cpu_min(cpu_ceil_div(width - x, step), pixels));
    const bool rounds = l->size > 1 && !job->conv->bfloats.input;
    if (first) memset(to, job->padding, (size_t)(first * pixel_size));
    if (end < pixels) memset(to + end * pixel_size, job->padding, (size_t)((pixels - end) * pixel_size));
    for (int64_t source = 0, done = 0; first < end && source < job->conv->sources; source++) {
        const int64_t size = job->conv->source_channels[source] * l->size, from_size = rounds ? 2 * size : size;
        job->machine->isa->amx->stage(&(cpu_amx_staging){
            .from = job->sources[source] + (start + x + first * step) * from_size,
            .to = to + first * pixel_size + done,
            .count = end - first,
            .from_step = step * from_size,
            .to_step = pixel_size,
            .size = size,
            .padded_size = source + 1 < job->conv->sources ? size : pixel_size - done,
            .rounds = rounds,
        });
        done += size;
    }
}

/* The first taps along each axis are one for each plane. */
static void stage_box(const amx_job *job, box b, const planes *p, int64_t *runs, char *to) {
    const layout *l = &job->layout;
    const cpu_window *w = &l->window;
    for (int64_t z = 0; z < w->kernel[0]; z++) {
        for (int64_t y = 0; y < w->kernel[1]; y++) {
            for (int64_t x = 0; x < l->planes[2]; x++) {
                const int64_t plane = ((z * l->planes[1] + y % l->planes[1]) * l->planes[2] + x) * p->plane_size;
                *runs++ = plane + y / l->planes[1] * p->line_size;
                const int64_t lines = y < l->planes[1] ? b.height + (w->kernel[1] - 1 - y) / l->planes[1] : 0;
                for (int64_t i = 0; i < lines; i++) {
                    const cpu_line line = {b.line.image, cpu_tap_position(w, 0, b.line.z, z),
                                           cpu_tap_position(w, 1, b.line.y + i, y)};
                    stage_line(job, line, cpu_tap_position(w, 2, b.x, x), p->pixels, to + plane + i * p->line_size);
                }
            }
        }
    }
}

static box box_at(const cpu_window *w, cpu_amx_cuts cuts, int64_t index) {
    const int64_t column = index % cuts.across, row = index / cuts.across % cuts.down;
    const int64_t plane = index / cuts.across / cuts.down, height = w->output[1], width = w->output[2];
    box b = {.line = {plane / w->output[0], plane % w->output[0], height * row / cuts.down},
             .x = width * column / cuts.across};
    b.height = height * (row + 1) / cuts.down - b.line.y;
    b.width = width * (column + 1) / cuts.across - b.x;
    return b;
}

/* A thread's share of the tasks is some boxes of one strip. It fetches the weights as it does the first, and those of
 * the next layer as it does the last. */
static void plan_fetches(const amx_job *job, int64_t index, int worker, cpu_amx_product *product) {
    const cpu_machine *machine = job->machine;
    const int64_t count = box_count(&job->layout.window, job->conv->cuts) * job->conv->cuts.strips;
    const int64_t floats = panel_floats(&job->layout, product->columns);
    const cpu_lookahead first = {product->panels,
                                 product->panels + cpu_min(floats, panel_floats(&job->layout, machine->isa->panel))};
    const cpu_lookahead next = cpu_follow_trail(machine, first, job->product.panels, worker);
    product->fetches_panels = !index || cpu_ends_share(machine, index - 1, count) || floats > machine->cache_floats / 2;
    if (cpu_ends_share(machine, index, count)) product->next_panels = next;
}

static void convolve_box(const void *context, int64_t index, int worker) {
    static const int64_t one_run[] = {0};
    const amx_job *job = context;
    const cpu_conv *conv = job->conv;
    const layout *l = &job->layout;
    const int64_t boxes = box_count(&l->window, conv->cuts), strip = index / boxes;
    const int64_t panels = cpu_ceil_div(conv->outputs, CPU_AMX_BLOCK);
    const int64_t column = panels * strip / conv->cuts.strips * CPU_AMX_BLOCK;
    const box b = box_at(&l->window, conv->cuts, index % boxes);
    const planes p = planes_of(l, b.height, b.width);
    cpu_amx_product product = job->product;
    product.rows = p.rows;
    product.columns = cpu_min(panels * (strip + 1) / conv->cuts.strips * CPU_AMX_BLOCK, conv->outputs) - column;
    product.left_stride = p.row_size;
    product.panels += column * l->depth;
    product.width = b.width;
    product.pitch = p.pitch;
    product.target.offset = cpu_output_pixel(&l->window, b.line, b.x) * conv->outputs + column;
    product.target.column = column;
    plan_fetches(job, index, worker, &product);
    if (l->in_place) {
        product.runs = one_run;
        product.left = job->sources[0] + b.x * p.row_size;
    } else {
        float *own = job->scratch + worker * (conv->scratch_floats / conv->threads), *left = own + offset_floats(l);
        stage_box(job, b, &p, (int64_t *)own, (char *)left);
        product.runs = (const int64_t *)own;
        product.left = (const char *)left;
    }
    job->machine->isa->amx->multiply(&product);
}

/* `job` lacks only its layout and what follows from that. */
static void run(amx_job *job) {
    const cpu_conv *conv = job->conv;
    cpu_amx_product *product = &job->product;
    const layout l = job->layout = layout_of(conv, product->type == CPU_AMX_BFLOATS ? 2 : 1);
    product->run_count = l.runs;
    product->run_words = l.run_words;
    product->step_words = l.step_words;
    product->line = l.window.output[2] * conv->outputs;
    product->target.stride = conv->outputs;
    cpu_for_tasks(job->machine, box_count(&l.window, conv->cuts) * conv->cuts.strips, convolve_box, job);
}

/* The first word that a filter has for a tap. The next are CPU_AMX_BLOCK apart. */
static float *words_of(const layout *l, float *packed, int64_t filter, int64_t tap) {
    const int64_t lane = filter % CPU_AMX_BLOCK;
    return packed + (filter - lane) * l->depth + tap * l->pixel_words * CPU_AMX_BLOCK + lane;
}

/* ---- Bytes: the panels are followed by the sum of each filter ---- */

static bool plan_bytes(const cpu_machine *machine, cpu_integer_conv *conv) {
    if (conv->weight_skew || !conv->zero_is_byte || !plan(machine, &conv->shape, 1)) return false;
    conv->shape.packed_floats += conv->shape.outputs;
    return conv->shape.scratch_floats <= machine->scratch_floats;
}

static void pack_bytes(const cpu_isa *isa, const cpu_integer_conv *conv, const cpu_integer_filters *filters,
                       int64_t filter, float *packed) {
    const cpu_conv *shape = &conv->shape;
    const layout l = layout_of(shape, 1);
    const int64_t taps = cpu_volume(shape->window.kernel), channels = shape->inputs;
    const uint8_t *from = filters->data + filter * channels * taps;
    const int32_t zero = cpu_filter_zero(filters, filter);
    const bool is_signed = filters->is_signed;
    uint32_t sum = 0;
    (void)isa;
    for (int64_t tap = 0; tap < taps; tap++) {
        float *words = words_of(&l, packed, filter, tap);
        for (int64_t c = 0; c < channels; c++) {
            const int32_t weight = cpu_byte_value(from[c * taps + tap], is_signed) - zero;
            ((int8_t *)(words + (c >> 2) * CPU_AMX_BLOCK))[c & 3] = (int8_t)weight;
            sum += (uint32_t)weight;
        }
    }
    ((uint32_t *)packed)[shape->packed_floats - shape->outputs + filter] = sum;
}

static void run_bytes(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data) {
    const cpu_conv *shape = &conv->shape;
    cpu_requantization how = data->requantization;
    how.filter_sums = (const int32_t *)data->packed + shape->packed_floats - shape->outputs;
    how.input_zero = data->input_zero;
    run(&(amx_job){machine, shape, .sources = {(const char *)data->input}, .padding = (uint8_t)data->input_zero,
                   .scratch = data->scratch,
                   .product = {.type = conv->is_signed ? CPU_AMX_SIGNED : CPU_AMX_UNSIGNED,
                               .panels = data->packed,
                               .target = {.base = data->output, .epilogue = &(cpu_epilogue){.integers = &how}}}});
}

const cpu_integer_method cpu_integer_amx = {"amx", plan_bytes, pack_bytes, run_bytes};

/* ---- Bfloat16 ---- */

static bool plan_bfloats(const cpu_machine *machine, cpu_conv *conv) {
    return machine->bfloats && plan(machine, conv, 2);
}

typedef struct {
    const cpu_conv *conv;
    const float *weights;
    float *packed;
} packing;

static void pack_panels(const void *context, int64_t begin, int64_t end, int worker) {
    const packing job = *(const packing *)context;
    const cpu_conv *conv = job.conv;
    const layout l = layout_of(conv, 2);
    const int64_t taps = cpu_volume(conv->window.kernel), size = panel_floats(&l, CPU_AMX_BLOCK);
    const int64_t channels = conv->inputs, channel_step = conv->transposed ? conv->outputs : taps;
    (void)worker;
    memset(job.packed + begin * size, 0, (size_t)((end - begin) * size) * sizeof(float));
    for (int64_t filter = begin * CPU_AMX_BLOCK; filter < cpu_min(end * CPU_AMX_BLOCK, conv->outputs); filter++) {
        const float *from = job.weights + filter * (conv->transposed ? 1 : taps * channels);
        for (int64_t tap = 0; tap < taps; tap++) {
            uint16_t *to = (uint16_t *)words_of(&l, job.packed, filter, tap);
            for (int64_t c = 0; c < channels; c++)
                to[(c & -2) * CPU_AMX_BLOCK + (c & 1)] = cpu_bfloat_of(from[c * channel_step + tap]);
        }
    }
}

static void pack_bfloats(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    const int64_t panels = cpu_ceil_div(conv->outputs, CPU_AMX_BLOCK);
    cpu_for_ranges(machine, panels, cpu_conv_weight_count(conv) / panels * PACKING_WORK, pack_panels,
                   &(packing){conv, weights, packed});
}

static void run_bfloats(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    amx_job job = {machine, conv, .scratch = data->scratch,
                   .product = {.type = CPU_AMX_BFLOATS,
                               .panels = data->packed,
                               .target = {.base = data->output, .epilogue = &data->epilogue},
                               .bfloat_target = conv->bfloats.output,
                               .bfloat_residual = conv->bfloats.residual}};
    for (int i = 0; i < conv->sources; i++) job.sources[i] = (const char *)data->sources[i];
    run(&job);
}

const cpu_conv_method cpu_conv_amx = {"amx", plan_bfloats, pack_bfloats, run_bfloats, {0}};
