/* Takes tiles to Winograd's domain and back. The transforms mix all of a tile's inputs into all of its outputs, and
 * rely on cancellation to part them again, which fails for a NaN, an infinity or a value that dwarfs the rest. So the
 * energy of the whole tile is compared with that of its probes: four pixels, of which every output reads one. */
#include "compute/loops.h"
#include "compute/winograd.h"

#include <math.h>

enum { PADDING = -1 };
/* In tiles: a band is at least this many times as wide as it is high, and has this many across for each thread. */
enum { FLATNESS = 4, LEAST_STRIP = 4 };

#define UNROLLED_PROBES _Pragma("GCC unroll 4")

/* At this ratio of energies, one value leaves an error of about 1e-5 of the outputs that do not read it. */
static const float MOST_CONTRAST = 0x1p18F;
static const float HUGE_ENERGY = 0x1p70F, SHRINKING = 0x1p-80F;

/* The pixels that a link reads, as [slices][rows][columns] indices or PADDING. */
typedef struct {
    const cpu_tiles *all;
    int64_t origin; /* the first; unless it is PADDING, the others need not be listed */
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
    return (edge - 1) * step < rest ? edge : cpu_ceil_div(cpu_max(rest, 0), step);
}

static void move_box(const cpu_tiles *all, cpu_box *box, int64_t places) {
    const int axis = all->tiling.chain_axis;
    int64_t *along = axis == 0 ? &box->line.z : axis == 1 ? &box->line.y : &box->x;
    *along += places * all->tiling.axes[axis].edge * all->conv->window.dilation[axis];
    box->height = outputs_from(all, 0, box->line.z) * outputs_from(all, 1, box->line.y);
    box->width = outputs_from(all, 2, box->x);
}

cpu_site cpu_site_of(const cpu_tiles *all, int64_t chain) {
    const int64_t across = all->tiling.axes[2].tiles, rows = all->tiling.chains / across;
    const int64_t strip = ((chain / rows + 1) * all->strips - 1) / across;
    const int64_t left = across * strip / all->strips, width = across * (strip + 1) / all->strips - left;
    const int64_t own = chain - left * rows;
    return (cpu_site){own / width, left + own % width, width - own % width};
}

cpu_box cpu_tile_box(const cpu_tiles *all, cpu_site site, int64_t place) {
    const cpu_tile_axis *axes = all->tiling.axes;
    const int64_t plane = site.row < axes[1].tiles ? 0 : site.row / axes[1].tiles;
    cpu_box box = {{0, 0, first_output(all, 1, site.row - plane * axes[1].tiles)},
                   .x = first_output(all, 2, site.column)};
    if (plane) box.line = (cpu_line){plane / axes[0].tiles, plane % axes[0].tiles, box.line.y};
    move_box(all, &box, place);
    return box;
}

void cpu_advance_box(const cpu_tiles *all, cpu_box *box) { move_box(all, box, 1); }

static void list_pixels(patch *p, const cpu_window *w, const cpu_box *box) {
    const cpu_tile_axis deep = p->all->tiling.axes[0], down = p->all->tiling.axes[1], across = p->all->tiling.axes[2];
    const int64_t step = w->dilation[2];
    int64_t *pixel = p->pixels;
    for (int64_t z = 0; z < deep.groups; z++) {
        for (int64_t top = 0; top < down.groups * down.span; top += down.span) {
            for (int64_t left = 0; left < across.groups * across.span; left += across.span) {
                const int64_t first = cpu_tap_position(w, 2, box->x, left);
                for (int64_t y = top; y < top + down.size; y++) {
                    const int64_t start = cpu_input_line(w, box->line, z, y), width = start < 0 ? 0 : w->input[2];
                    for (int64_t i = 0, x = first; i < across.size; i++, x += step)
                        *pixel++ = cpu_inside(x, width) ? start + x : PADDING;
                }
            }
        }
    }
    p->origin = PADDING;
    p->count = pixel - p->pixels;
}

static void point_at(const cpu_tiles *all, int source, const int64_t *pixels, int64_t count, const float **pointers) {
    const float *input = all->data->sources[source];
    const float *zeros = all->data->packed + all->tiling.positions * all->tiling.weight_size;
    const int64_t channels = all->conv->source_channels[source];
    for (int64_t i = 0; i < count; i++) pointers[i] = pixels[i] == PADDING ? zeros : input + pixels[i] * channels;
}

void cpu_set_out_tiles(cpu_tiles *all, const cpu_isa *isa, const cpu_conv *conv, const cpu_conv_data *data) {
    all->isa = isa;
    all->conv = conv;
    all->data = data;
    all->tiling = cpu_tiling_of(isa, conv);
    const int64_t across = all->tiling.axes[2].tiles;
    const bool is_band = across >= LEAST_STRIP * conv->threads && across * across >= FLATNESS * all->tiling.chains;
    all->strips = is_band && conv->sharing == CPU_OWN_BATCHES ? conv->threads : 1;
    const int64_t count = all->tiling.slices * all->tiling.positions;
    const bool listed = !data->bytes && conv->sources * count <= CPU_MOST_TILE_PIXELS;
    cpu_window unpadded = conv->window;
    for (int axis = 0; axis < CPU_AXES; axis++) {
        const cpu_tile_axis a = all->tiling.axes[axis];
        const int64_t last = ((a.groups - 1) * a.span + a.size - 1) * unpadded.dilation[axis];
        all->room[axis] = listed ? cpu_max(unpadded.input[axis] - last, 0) : 0;
        unpadded.pad[axis] = 0;
    }
    if (!cpu_volume(all->room)) return;
    patch first;
    first.all = all;
    list_pixels(&first, &unpadded, &(cpu_box){0});
    for (int source = 0; source < conv->sources; source++)
        point_at(all, source, first.pixels, count, all->pixels + source * count);
}

static void find_pixels(patch *p, const cpu_box *box) {
    const cpu_window *w = &p->all->conv->window;
    const int64_t z = cpu_tap_position(w, 0, box->line.z, 0), y = cpu_tap_position(w, 1, box->line.y, 0);
    const int64_t x = cpu_tap_position(w, 2, box->x, 0), *room = p->all->room;
    p->origin = ((box->line.image * w->input[0] + z) * w->input[1] + y) * w->input[2] + x;
    p->count = p->all->tiling.slices * p->all->tiling.positions;
    if (!cpu_inside(z, room[0]) || !cpu_inside(y, room[1]) || !cpu_inside(x, room[2])) list_pixels(p, w, box);
}

/* Returns the energy of all the pixels. */
static float transform(const patch *p, cpu_winograd_tile *tile) {
    const cpu_tiling *t = &p->all->tiling;
    const cpu_conv *conv = p->all->conv;
    const cpu_window *w = &conv->window;
    const int64_t ahead = t->length > 1 && !t->chain_axis ? w->dilation[0] * w->input[1] * w->input[2] : tile->width;
    const bool listed = p->origin == PADDING;
    const float *pointers[CPU_MOST_TILE_PIXELS];
    float energy = 0;
    for (int source = 0; source < conv->sources; source++, tile->values += tile->channels) {
        tile->channels = conv->source_channels[source];
        tile->shift = listed ? 0 : p->origin * tile->channels;
        tile->ahead = ahead * tile->channels;
        if (listed) point_at(p->all, source, p->pixels, p->count, pointers);
        energy += p->all->isa->winograd_input(tile, listed ? pointers : p->all->pixels + source * p->count, t->slices,
                                              conv->inputs);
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

/* Of some of the patch's pixels. */
static void measure(const patch *p, const int64_t places[CPU_PROBES], float scale, float energies[CPU_PROBES]) {
    const cpu_tiles *all = p->all;
    const float *pointers[CPU_PROBES];
    for (int i = 0; i < CPU_PROBES; i++) energies[i] = 0;
    for (int source = 0; source < all->conv->sources; source++) {
        const int64_t channels = all->conv->source_channels[source];
        UNROLLED_PROBES for (int i = 0; i < CPU_PROBES; i++) {
            if (p->origin == PADDING)
                point_at(all, source, &p->pixels[places[i]], 1, &pointers[i]);
            else
                pointers[i] = all->pixels[source * p->count + places[i]] + p->origin * channels;
        }
        all->isa->add_energies(pointers, channels, scale, energies);
    }
}

/* Along one axis, the first or the last `span` of `count` outputs all read this input of a group. */
static int64_t probe_place(cpu_tile_axis axis, int64_t count, bool last) {
    if (axis.span == axis.edge) return axis.edge - 1;
    return last && count > 3 ? 3 : count > 2 ? 2 : 1;
}

/* Of the probes that hold no NaN; NaN if there are none. Zeros, as in a mask or the padding, count as ones. */
static float least_energy(const patch *p, const cpu_box *box, float scale) {
    const cpu_tile_axis *axes = p->all->tiling.axes;
    /* The middle slice has no missing tap. */
    const int64_t slice =
        (axes[0].groups / 2 * axes[1].groups + (axes[1].groups - 1) / 2) * axes[2].groups + (axes[2].groups - 1) / 2;
    /* A link may lie past the last plane of outputs. */
    const int64_t height = box->height ? box->height : outputs_from(p->all, 1, box->line.y);
    int64_t probes[CPU_PROBES];
    float energies[CPU_PROBES], least = INFINITY;
    UNROLLED_PROBES for (int i = 0; i < CPU_PROBES; i++) probes[i] =
        slice * p->all->tiling.positions + probe_place(axes[1], height, i / 2) * axes[2].size +
        probe_place(axes[2], box->width, i % 2);
    measure(p, probes, scale, energies);
    bool all_nan = true;
    UNROLLED_PROBES for (int i = 0; i < CPU_PROBES; i++) { /* without branches, which the data would decide */
        const float energy = energies[i] + (float)(energies[i] == 0);
        least = energy < least ? energy : least;
        all_nan &= (bool)isnan(energy);
    }
    return all_nan ? NAN : least;
}

/* A bit for each output along an axis that reads input `place` of a group. */
static unsigned readers(const cpu_tiles *all, int axis, int64_t group, int64_t place) {
    const cpu_tile_axis a = all->tiling.axes[axis];
    const int64_t taps = cpu_min(a.span, all->conv->window.kernel[axis] - group * a.span);
    return ((1U << taps) - 1) << (place + 1) >> taps & ((1U << a.edge) - 1);
}

/* Turns the pixels that hold a NaN into padding, and notes the outputs that read them. */
static void drop_nans(patch *p, const cpu_box *box, cpu_link *link) {
    const cpu_tiling *t = &p->all->tiling;
    const int64_t last = t->chain_axis == 2 ? t->links - 1 : 0;
    float energies[CPU_PROBES];
    list_pixels(p, &p->all->conv->window, box);
    for (int64_t i = p->count; i % CPU_PROBES; i++) p->pixels[i] = PADDING;
    for (int i = 0; i < p->count; i++) {
        if (i % CPU_PROBES == 0) measure(p, (const int64_t[]){i, i + 1, i + 2, i + 3}, 1, energies);
        if (!isnan(energies[i % CPU_PROBES])) continue;
        const int slice = i / (int)t->positions, place = i % (int)t->positions, across = (int)t->axes[2].groups;
        const unsigned rows = readers(p->all, 1, slice / across % (int)t->axes[1].groups, place / t->axes[2].size);
        for (int k = 0; k < 2; k++) {
            const unsigned columns = readers(p->all, 2, slice % across + k * last, place % t->axes[2].size);
            for (int y = 0; y < CPU_WIDEST_EDGE; y++) link->lost[k] |= (rows >> y & 1) * columns << y * CPU_WIDEST_EDGE;
        }
        p->pixels[i] = PADDING;
    }
}

cpu_link cpu_transform_link(const cpu_tiles *all, const cpu_box *box, float *values, int64_t stride) {
    cpu_winograd_tile tile = cpu_tile_at(&all->tiling, 0, values, stride);
    patch p;
    p.all = all;
    find_pixels(&p, box);
    if (all->data->bytes) {
        transform_bytes(&p, &tile);
        return (cpu_link){.least = 1};
    }
    cpu_link link = {.energy = transform(&p, &tile)};
    link.least = least_energy(&p, box, 1);
    /* Every output that reads all its taps is then a NaN, by any method. */
    if (isnan(link.least) && all->tiling.chain_axis != 2) return (cpu_link){.least = NAN};
    link.shrunk = link.least > HUGE_ENERGY;
    if (link.shrunk) {
        tile.scale = SHRINKING;
        link.energy = transform(&p, &tile);
        link.least = least_energy(&p, box, SHRINKING);
    }
    if (isnan(link.energy)) {
        drop_nans(&p, box, &link);
        link.energy = transform(&p, &tile);
    }
    return link;
}

/* As if a tile had one link. The middle one has no missing tap. */
static cpu_link join_links(const cpu_link *links, int64_t count) {
    cpu_link all = {.least = links[(count - 1) / 2].least, .shrunk = links[(count - 1) / 2].shrunk};
    for (int64_t i = 0; i < count; i++) {
        all.energy += links[i].shrunk == all.shrunk || links[i].energy == 0 ? links[i].energy : INFINITY;
        all.lost[0] |= links[i].lost[i + 1 == count];
    }
    return all;
}

void cpu_finish_tile(const cpu_tiles *all, const cpu_box *box, const cpu_link *links, float *sums, int64_t stride) {
    const cpu_conv *conv = all->conv;
    const cpu_window *w = &conv->window;
    const cpu_link found = join_links(links, all->tiling.links);
    if (!box->height || !box->width) return;
    if (!(found.energy / MOST_CONTRAST < found.least) && !isnan(found.least)) {
        cpu_conv_sum_box(all->isa, conv, all->data, box);
        return;
    }
    const int64_t line = w->dilation[1] * w->output[2] * conv->outputs;
    const cpu_target target = {all->data->output, cpu_output_pixel(w, box->line, box->x) * conv->outputs, 0,
                               w->dilation[2] * conv->outputs, &all->data->epilogue};
    cpu_winograd_tile tile = cpu_tile_at(&all->tiling, conv->outputs, sums, stride);
    if (found.shrunk) tile.scale = 1 / SHRINKING;
    (all->data->bytes ? all->isa->winograd_output_integers : all->isa->winograd_output)(&tile, box->height, box->width,
                                                                                        line, &target);
    for (int64_t i = 0; found.lost[0] >> i; i++) {
        const int64_t y = i / CPU_WIDEST_EDGE, x = i % CPU_WIDEST_EDGE;
        if (!(found.lost[0] >> i & 1) || y >= box->height || x >= box->width) continue;
        cpu_copy_blocks(&(const float){NAN}, 0, target.base + target.offset + y * line + x * target.stride,
                        sizeof(float), conv->outputs, sizeof(float));
    }
}
