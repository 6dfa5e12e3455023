/* Takes tiles to Winograd's domain and back. The transforms mix all of a tile's inputs into all of its outputs, and
 * rely on cancellation to part them again, which fails for a NaN, an infinity or a value that dwarfs the rest. So the
 * energy of the whole tile is compared with that of its probes: four pixels, of which every output reads one. */
#include "compute/loops.h"
#include "compute/winograd.h"

#include <math.h>

enum { PADDING = -1 };

/* At this ratio of energies, one value leaves an error of about 1e-5 of the outputs that do not read it. */
static const float MOST_CONTRAST = 0x1p18F;
static const float HUGE_ENERGY = 0x1p70F, SHRINKING = 0x1p-80F;

/* The pixels that a tile reads, as [slices][rows][columns] indices or PADDING. */
typedef struct {
    const cpu_tiles *all;
    int64_t count;
    int64_t pixels[CPU_MOST_TILE_PIXELS];
} patch;

static int64_t first_output(const cpu_tiles *all, int axis, int64_t tile) {
    const int64_t edge = all->tiling.axes[axis].edge, step = all->conv->window.dilation[axis];
    return step == 1 ? tile * edge : tile / step * step * edge + tile % step;
}

static int64_t outputs_from(const cpu_tiles *all, int axis, int64_t first) {
    const int64_t edge = all->tiling.axes[axis].edge, step = all->conv->window.dilation[axis];
    const int64_t rest = all->conv->window.output[axis] - first;
    return (edge - 1) * step < rest ? edge : cpu_ceil_div(rest, step);
}

cpu_box cpu_tile_box(const cpu_tiles *all, int64_t tile) {
    const cpu_tile_axis *axes = all->tiling.axes;
    const int64_t row = tile / axes[2].tiles, plane = row / axes[1].tiles;
    const int64_t y = first_output(all, 1, row % axes[1].tiles), x = first_output(all, 2, tile % axes[2].tiles);
    return (cpu_box){
        {plane / axes[0].tiles, plane % axes[0].tiles, y}, x, outputs_from(all, 1, y), outputs_from(all, 2, x)};
}

static void list_pixels(patch *p, const cpu_box *box) {
    const cpu_window *w = &p->all->conv->window;
    const cpu_tile_axis down = p->all->tiling.axes[1], across = p->all->tiling.axes[2];
    const int64_t step = w->dilation[2];
    int64_t *pixel = p->pixels;
    for (int64_t z = 0; z < w->kernel[0]; z++) {
        for (int64_t top = 0; top < w->kernel[1]; top += down.span) {
            for (int64_t left = 0; left < w->kernel[2]; left += across.span) {
                const int64_t first = cpu_tap_position(w, 2, box->x, left);
                for (int64_t y = top; y < top + down.size; y++) {
                    const int64_t start = cpu_input_line(w, box->line, z, y), width = start < 0 ? 0 : w->input[2];
                    for (int64_t i = 0, x = first; i < across.size; i++, x += step)
                        *pixel++ = cpu_inside(x, width) ? start + x : PADDING;
                }
            }
        }
    }
    p->count = pixel - p->pixels;
}

static void point_at(const cpu_tiles *all, int source, const int64_t *pixels, int64_t count, const float **pointers) {
    const float *input = all->data->sources[source];
    const float *zeros = all->data->packed + all->tiling.positions * all->tiling.weight_size;
    const int64_t channels = all->conv->source_channels[source];
    for (int64_t i = 0; i < count; i++) pointers[i] = pixels[i] == PADDING ? zeros : input + pixels[i] * channels;
}

/* Returns the energy of all the pixels. */
static float transform(const patch *p, cpu_winograd_tile *tile) {
    const cpu_conv *conv = p->all->conv;
    const float *pointers[CPU_MOST_TILE_PIXELS];
    float energy = 0;
    for (int source = 0; source < conv->sources; source++, tile->values += tile->channels) {
        tile->channels = conv->source_channels[source];
        point_at(p->all, source, p->pixels, p->count, pointers);
        energy += p->all->isa->winograd_input(tile, pointers, p->all->tiling.slices, conv->inputs);
    }
    tile->values -= conv->inputs;
    return energy;
}

static void transform_bytes(const patch *p, cpu_winograd_tile *tile) {
    const cpu_byte_input *input = p->all->data->bytes;
    const uint8_t *pointers[CPU_MOST_TILE_PIXELS];
    for (int64_t i = 0; i < p->count; i++)
        pointers[i] = p->pixels[i] == PADDING ? input->padding : input->data + p->pixels[i] * input->channels;
    tile->channels = input->channels;
    p->all->isa->winograd_input_integers(tile, pointers, input->is_signed);
}

static void measure(const cpu_tiles *all, const int64_t pixels[CPU_PROBES], float scale, float energies[CPU_PROBES]) {
    const float *pointers[CPU_PROBES];
    for (int i = 0; i < CPU_PROBES; i++) energies[i] = 0;
    for (int source = 0; source < all->conv->sources; source++) {
        point_at(all, source, pixels, CPU_PROBES, pointers);
        all->isa->add_energies(pointers, all->conv->source_channels[source], scale, energies);
    }
}

/* Along one axis, the first or the last three of `count` outputs all read this input of a group. */
static int64_t probe_place(cpu_tile_axis axis, int64_t count, bool last) {
    return axis.edge == 1 ? 0 : last && count > 3 ? 3 : count > 2 ? 2 : 1;
}

/* Of the probes that hold no NaN; NaN if there are none. Zeros, as in a mask or the padding, count as ones. */
static float least_energy(const patch *p, const cpu_box *box, float scale) {
    const cpu_tile_axis *axes = p->all->tiling.axes;
    /* The middle slice has no missing tap. */
    const int64_t slice =
        (axes[0].groups / 2 * axes[1].groups + (axes[1].groups - 1) / 2) * axes[2].groups + (axes[2].groups - 1) / 2;
    const int64_t *pixels = p->pixels + slice * p->all->tiling.positions;
    int64_t probes[CPU_PROBES];
    float energies[CPU_PROBES], least = NAN;
    for (int i = 0; i < CPU_PROBES; i++)
        probes[i] =
            pixels[probe_place(axes[1], box->height, i / 2) * axes[2].size + probe_place(axes[2], box->width, i % 2)];
    measure(p->all, probes, scale, energies);
    for (int i = 0; i < CPU_PROBES; i++) {
        const float energy = energies[i] == 0 ? 1 : energies[i];
        if (energy < least || isnan(least)) least = energy;
    }
    return least;
}

/* A bit for each output along an axis that reads input `place` of a group. */
static unsigned readers(const cpu_tiles *all, int axis, int64_t group, int64_t place) {
    const cpu_tile_axis a = all->tiling.axes[axis];
    const int64_t taps = cpu_min(a.span, all->conv->window.kernel[axis] - group * a.span);
    return ((1U << taps) - 1) << (place + 1) >> taps & ((1U << a.edge) - 1);
}

/* Turns the pixels that hold a NaN into padding, and returns the outputs that read them. */
static uint16_t drop_nans(patch *p) {
    const cpu_tiling *t = &p->all->tiling;
    unsigned lost = 0;
    float energies[CPU_PROBES];
    for (int64_t i = p->count; i % CPU_PROBES; i++) p->pixels[i] = PADDING;
    for (int i = 0; i < p->count; i++) {
        if (i % CPU_PROBES == 0) measure(p->all, p->pixels + i, 1, energies);
        if (!isnan(energies[i % CPU_PROBES])) continue;
        const int slice = i / (int)t->positions, place = i % (int)t->positions, across = (int)t->axes[2].groups;
        const unsigned rows = readers(p->all, 1, slice / across % (int)t->axes[1].groups, place / t->axes[2].size);
        const unsigned columns = readers(p->all, 2, slice % across, place % t->axes[2].size);
        for (int y = 0; y < CPU_WIDEST_EDGE; y++) lost |= (rows >> y & 1) * columns << y * CPU_WIDEST_EDGE;
        p->pixels[i] = PADDING;
    }
    return (uint16_t)lost;
}

cpu_tile_care cpu_transform_tile(const cpu_tiles *all, const cpu_box *box, float *values, int64_t stride) {
    cpu_winograd_tile tile = {all->tiling.axes[1].edge, all->tiling.axes[2].edge, 0, values, stride, 1};
    patch p;
    p.all = all;
    list_pixels(&p, box);
    if (all->data->bytes) {
        transform_bytes(&p, &tile);
        return (cpu_tile_care){0};
    }
    float energy = transform(&p, &tile), least = least_energy(&p, box, 1);
    if (isnan(least)) return (cpu_tile_care){0}; /* every output is a NaN, by any method */
    cpu_tile_care care = {.shrunk = least > HUGE_ENERGY};
    if (care.shrunk) {
        tile.scale = SHRINKING;
        energy = transform(&p, &tile);
        least = least_energy(&p, box, SHRINKING);
    }
    if (isnan(energy)) {
        care.lost = drop_nans(&p);
        energy = transform(&p, &tile);
    }
    care.direct = !(energy / MOST_CONTRAST < least);
    return care;
}

void cpu_finish_tile(const cpu_tiles *all, const cpu_box *box, cpu_tile_care care, float *sums, int64_t stride) {
    const cpu_conv *conv = all->conv;
    const cpu_window *w = &conv->window;
    if (care.direct) {
        cpu_conv_sum_box(all->isa, conv, all->data, box);
        return;
    }
    const int64_t line = w->dilation[1] * w->output[2] * conv->outputs;
    const cpu_target target = {all->data->output, cpu_output_pixel(w, box->line, box->x) * conv->outputs, 0,
                               w->dilation[2] * conv->outputs, &all->data->epilogue};
    const cpu_winograd_tile tile = {
        all->tiling.axes[1].edge,       all->tiling.axes[2].edge, conv->outputs, sums, stride,
        care.shrunk ? 1 / SHRINKING : 1};
    (all->data->bytes ? all->isa->winograd_output_integers : all->isa->winograd_output)(&tile, box->height, box->width,
                                                                                        line, &target);
    for (int64_t i = 0; care.lost >> i; i++) {
        const int64_t y = i / CPU_WIDEST_EDGE, x = i % CPU_WIDEST_EDGE;
        if (!(care.lost >> i & 1) || y >= box->height || x >= box->width) continue;
        cpu_copy_blocks(&(const float){NAN}, 0, target.base + target.offset + y * line + x * target.stride,
                        sizeof(float), conv->outputs, sizeof(float));
    }
}
