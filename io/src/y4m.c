/* No tag names the colour matrix. BT.601 is what FFmpeg assumes, and a wrong guess is undone on the way out. */
#include "y4m.h"

#include <math.h>

#define SIGNATURE "YUV4MPEG2"
#define TAGS_KEY "y4m.tags"
#define RED_SHARE 0.299F
#define BLUE_SHARE 0.114F
#define GREEN_SHARE (1 - RED_SHARE - BLUE_SHARE)

enum { LONGEST_SIDE = 1 << 16 };

/* ---- The header ---- */

bool y4m_recognises(const uint8_t *start, size_t size) {
    return size >= strlen(SIGNATURE) && memcmp(start, SIGNATURE, strlen(SIGNATURE)) == 0;
}

static bool is_word(const char *text, const char *word) {
    return strncmp(text, word, strlen(word)) == 0 && strcspn(text, " \n") == strlen(word);
}

static bool take_number(const char *text, int64_t least, int64_t most, int64_t *number) {
    char *end;
    *number = strtoll(text, &end, 10);
    return end != text && is_word(end, "") && *number >= least && *number <= most;
}

static bool take_colours(const char *text, y4m_header *header) {
    static const struct {
        const char *name;
        int planes, x_shift, y_shift;
    } layouts[] = {{"420", 3, 1, 1}, {"411", 3, 2, 0}, {"422", 3, 1, 0}, {"444", 3, 0, 0}, {"mono", 1, 0, 0}};
    for (size_t i = 0; i < FV_COUNT(layouts); i++) {
        if (strncmp(text, layouts[i].name, strlen(layouts[i].name)) != 0) continue;
        const char *rest = text + strlen(layouts[i].name);
        const bool is_sited = is_word(rest, "jpeg") || is_word(rest, "mpeg2") || is_word(rest, "paldv");
        int64_t bits = 8;
        if (!is_sited && !is_word(rest, "") && !take_number(rest + (*rest == 'p'), 8, 16, &bits)) return false;
        header->planes = layouts[i].planes;
        header->bits = (int)bits;
        header->x_shift = layouts[i].x_shift;
        header->y_shift = layouts[i].y_shift;
        header->is_left_sited = !is_word(text, "420jpeg") && !is_word(text, "420");
        header->is_top_sited = is_word(rest, "paldv");
        return true;
    }
    return false;
}

fv_status y4m_parse(const char *line, y4m_header *header) {
    *header = (y4m_header){.planes = 3, .bits = 8, .x_shift = 1, .y_shift = 1};
    for (const char *tag = line; (tag = strchr(tag, ' ')) && *++tag;) {
        const bool is_valid = *tag == 'W'   ? take_number(tag + 1, 1, LONGEST_SIDE, &header->width)
                              : *tag == 'H' ? take_number(tag + 1, 1, LONGEST_SIDE, &header->height)
                                            : *tag != 'C' || take_colours(tag + 1, header);
        FV_REQUIRE(is_valid, "its Y4M tag '%.*s' is not one that Fovea reads", (int)strcspn(tag, " \n"), tag);
    }
    FV_REQUIRE(header->width && header->height, "its Y4M header gives no size");
    header->is_full_range =
        strstr(line, " XCOLORRANGE=FULL") || (header->planes == 1 && !strstr(line, " XCOLORRANGE=LIMITED"));
    return FV_OK;
}

/* ---- Planes ---- */

typedef struct plane {
    uint8_t *bytes;
    int64_t width, height;
    bool is_wide;
    float zero, span; /* the codes of 0, and from there to 1 */
} plane;

static size_t plane_bytes(const plane *samples) {
    return (size_t)(samples->width * samples->height) << samples->is_wide;
}

/* Without its bytes. */
static plane plane_of(const y4m_header *header, int index) {
    const float unit = (float)(1 << (header->bits - 8)), all = (float)(1 << header->bits) - 1;
    const float black = header->is_full_range ? 0 : 16 * unit;
    return (plane){NULL,
                   index ? fv_ceil_div(header->width, 1 << header->x_shift) : header->width,
                   index ? fv_ceil_div(header->height, 1 << header->y_shift) : header->height,
                   header->bits > 8,
                   index ? 128 * unit : black,
                   header->is_full_range ? all : (index ? 224 : 219) * unit};
}

static void find_planes(const y4m_header *header, uint8_t *frame, plane planes[3]) {
    for (int i = 0; i < header->planes; frame += plane_bytes(&planes[i++])) {
        planes[i] = plane_of(header, i);
        planes[i].bytes = frame;
    }
}

uint64_t y4m_frame_bytes(const y4m_header *header) {
    uint64_t bytes = 0;
    for (int i = 0; i < header->planes; i++) {
        const plane samples = plane_of(header, i);
        bytes += plane_bytes(&samples);
    }
    return bytes;
}

static inline float code_at(const plane *samples, int64_t y, int64_t x) {
    const int64_t at = y * samples->width + x;
    return (float)(samples->is_wide ? samples->bytes[2 * at] | samples->bytes[2 * at + 1] << 8 : samples->bytes[at]);
}

static inline uint16_t rounded(float code, float largest) {
    const float raised = code + 0.5F, positive = raised > 0 ? raised : 0;
    return (uint16_t)(positive < largest ? positive : largest);
}

static inline void put_value(const y4m_header *header, const plane *samples, int64_t at, float value) {
    const uint16_t code = rounded(samples->zero + value * samples->span, (float)((1 << header->bits) - 1));
    samples->bytes[at << samples->is_wide] = (uint8_t)code;
    if (samples->is_wide) samples->bytes[2 * at + 1] = (uint8_t)(code >> 8);
}

/* The two samples of a smaller plane that a pixel lies between. */
typedef struct taps {
    int64_t first, second;
    float share; /* of the second */
} taps;

static inline taps taps_at(int64_t pixel, int shift, bool is_cosited, int64_t extent) {
    const int64_t halves = fv_max(0, 2 * pixel - (is_cosited ? 0 : (1 << shift) - 1)), first = halves >> (shift + 1);
    return (taps){first, fv_min(first + 1, extent - 1), (float)(halves - (first << (shift + 1))) / (float)(2 << shift)};
}

static inline float interpolate(const plane *samples, taps y, taps x) {
    const float left =
        code_at(samples, y.first, x.first) * (1 - y.share) + code_at(samples, y.second, x.first) * y.share;
    const float right =
        code_at(samples, y.first, x.second) * (1 - y.share) + code_at(samples, y.second, x.second) * y.share;
    return (left + (right - left) * x.share - samples->zero) / samples->span;
}

static void decode(const y4m_header *header, uint8_t *frame, uint16_t *pixels) {
    plane planes[3];
    find_planes(header, frame, planes);
    for (int64_t y = 0; y < header->height; y++) {
        for (int64_t x = 0; x < header->width; x++, pixels += header->planes) {
            const float luma = (code_at(planes, y, x) - planes->zero) / planes->span;
            if (header->planes == 1) {
                *pixels = rounded(luma * UINT16_MAX, UINT16_MAX);
                continue;
            }
            const taps rows = taps_at(y, header->y_shift, header->is_top_sited, planes[1].height);
            const taps columns = taps_at(x, header->x_shift, header->is_left_sited, planes[1].width);
            const float blue = luma + 2 * (1 - BLUE_SHARE) * interpolate(&planes[1], rows, columns);
            const float red = luma + 2 * (1 - RED_SHARE) * interpolate(&planes[2], rows, columns);
            pixels[0] = rounded(red * UINT16_MAX, UINT16_MAX);
            pixels[1] = rounded((luma - RED_SHARE * red - BLUE_SHARE * blue) * (UINT16_MAX / GREEN_SHARE), UINT16_MAX);
            pixels[2] = rounded(blue * UINT16_MAX, UINT16_MAX);
        }
    }
}

static inline float luma_of(float red, float green, float blue) {
    return RED_SHARE * red + GREEN_SHARE * green + BLUE_SHARE * blue;
}

/* The pixels that a sample of colour stands for. A cosited one has half of the outer two. */
static inline fv_span cell_of(int64_t sample, int shift, bool is_cosited) {
    const int64_t first = sample << shift, half = (1 << shift) / 2;
    return is_cosited && shift ? (fv_span){first - half, first + half + 1} : (fv_span){first, first + (1 << shift)};
}

static inline float weight_in(fv_span cell, int64_t pixel) {
    return (cell.end - cell.begin) % 2 && (pixel == cell.begin || pixel == cell.end - 1) ? 0.5F : 1;
}

static void encode_colour(const y4m_header *header, const plane planes[3], const uint16_t *pixels, int64_t y,
                          int64_t x) {
    const fv_span rows = cell_of(y, header->y_shift, header->is_top_sited);
    const fv_span columns = cell_of(x, header->x_shift, header->is_left_sited);
    float sums[3] = {0}, total = 0;
    for (int64_t row = fv_max(rows.begin, 0); row < fv_min(rows.end, header->height); row++) {
        for (int64_t column = fv_max(columns.begin, 0); column < fv_min(columns.end, header->width); column++) {
            const float weight = weight_in(rows, row) * weight_in(columns, column);
            for (int c = 0; c < 3; c++) sums[c] += weight * (float)pixels[3 * (row * header->width + column) + c];
            total += weight * UINT16_MAX;
        }
    }
    const float luma = luma_of(sums[0], sums[1], sums[2]);
    put_value(header, &planes[1], y * planes[1].width + x, (sums[2] - luma) / (2 * (1 - BLUE_SHARE) * total));
    put_value(header, &planes[2], y * planes[2].width + x, (sums[0] - luma) / (2 * (1 - RED_SHARE) * total));
}

static void encode(const y4m_header *header, const uint16_t *pixels, uint8_t *frame) {
    plane planes[3];
    find_planes(header, frame, planes);
    const uint16_t *pixel = pixels;
    for (int64_t at = 0; at < header->width * header->height; at++, pixel += header->planes)
        put_value(header, planes, at,
                  (header->planes == 1 ? (float)*pixel : luma_of(pixel[0], pixel[1], pixel[2])) / UINT16_MAX);
    for (int64_t y = 0; header->planes > 1 && y < planes[1].height; y++)
        for (int64_t x = 0; x < planes[1].width; x++) encode_colour(header, planes, pixels, y, x);
}

/* ---- Files ---- */

static fv_status load_frame(FILE *stream, uint64_t size, fv_description *description, fv_array *pixels,
                            uint8_t **frame) {
    char line[Y4M_LINE_BYTES], marker[Y4M_LINE_BYTES];
    y4m_header header;
    FV_REQUIRE(fgets(line, sizeof line, stream) && strchr(line, '\n'), "its Y4M header has no end");
    FV_TRY(y4m_parse(line, &header));
    FV_REQUIRE(fgets(marker, sizeof marker, stream) && strncmp(marker, "FRAME", 5) == 0 && strchr(marker, '\n'),
               "no frame starts where one should");
    const uint64_t bytes = y4m_frame_bytes(&header), left = size - strlen(line) - strlen(marker);
    FV_REQUIRE(left >= bytes, "it ends %" PRIu64 " bytes into a frame of %" PRIu64, left, bytes);
    FV_REQUIRE(left == bytes, FV_SEVERAL_FRAMES);

    *description = (fv_description){.dtype = FV_U16, .content = FV_PICTURE, .white = UINT16_MAX};
    fv_describe_axes(description, "YXC", FV_SHAPE(header.height, header.width, header.planes));
    *pixels = (fv_array){FV_U16, description->shape, malloc(bytes_of(&description->shape, FV_U16))};
    if (!pixels->data || !(*frame = malloc(bytes))) return fv_out_of_memory();
    FV_REQUIRE(fread(*frame, bytes, 1, stream) == 1, "the file changed while it was read");
    decode(&header, *frame, pixels->data);
    return fv_metadata_set(description, TAGS_KEY, line, strcspn(line, "\n"));
}

fv_status y4m_load(const char *path, fv_description *description, fv_array *pixels) {
    FILE *stream = fv_open_stream(path, "r");
    if (!stream) return fv_fail_io("open", path);
    uint8_t *frame = NULL;
    const fv_status status = load_frame(stream, fv_path_facts(path).bytes, description, pixels, &frame);
    free(frame);
    fclose(stream);
    return status;
}

static fv_text header_for(const fv_description *description) {
    const fv_metadata *inherited = fv_metadata_find(description, TAGS_KEY);
    const char *tags = inherited ? inherited->data : " F25:1 Ip A1:1 C420jpeg XCOLORRANGE=LIMITED";
    const bool is_grey = fv_axis_extent(description, FV_AXIS_CHANNEL) == 1;
    const bool keeps_colours = is_grey == (strstr(tags, " Cmono") != NULL);
    fv_text line = {""};
    io_extend(&line, SIGNATURE " W%" PRId64 " H%" PRId64, fv_axis_extent(description, FV_AXIS_X),
              fv_axis_extent(description, FV_AXIS_Y));
    for (const char *tag = tags; (tag = strchr(tag, ' ')) && *++tag;) {
        const size_t length = strcspn(tag, " ");
        if (strchr(keeps_colours ? "FIACX" : "FIA", *tag) && strlen(line.text) + length < sizeof line.text / 2)
            io_extend(&line, " %.*s", (int)length, tag);
    }
    if (!keeps_colours) io_extend(&line, is_grey ? " Cmono XCOLORRANGE=FULL" : " C420jpeg XCOLORRANGE=LIMITED");
    return line;
}

fv_status y4m_save(const fv_write_request *request, const fv_description *description, const uint16_t *pixels) {
    fv_text start = header_for(description);
    y4m_header header;
    FV_TRY(y4m_parse(start.text, &header));
    io_extend(&start, "\nFRAME\n");
    const size_t length = strlen(start.text), bytes = length + y4m_frame_bytes(&header);
    uint8_t *file = malloc(bytes);
    if (!file) return fv_out_of_memory();
    memcpy(file, start.text, length);
    encode(&header, pixels, file + length);
    const fv_status status = fv_write_at(request->descriptor, request->path, file, bytes, 0);
    free(file);
    return status;
}
