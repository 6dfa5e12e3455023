#include "geo.h"

#include "common/units.h"
#include "xml.h"

#include <fovea/platform.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PIXEL_SCALE = 33550, TIE_POINTS = 33922, MATRIX = 34264, KEYS = 34735, KEY_REALS, KEY_TEXT, RPC = 50844 };
enum { MODEL_TYPE_KEY = 1024, RASTER_TYPE_KEY, GEOGRAPHIC_KEY = 2048, PROJECTED_KEY = 3072, CITATION_KEY };
enum { PROJECTED = 1, GEOGRAPHIC = 2, PIXEL_IS_AREA = 1, PIXEL_IS_POINT = 2, USER_DEFINED = 32767 };
enum { TIE_SIZE = 6, RPC_SIZE = 92, RPC_ROW_OFFSET = 2, RPC_ROW_SCALE = 7 };

#define KEYS_KEY "tiff.geo.keys"
/* Both hold positions in the image, so they move with it. The control points count from the corner of a pixel. */
#define POINTS_KEY "tiff.geo.points"
#define RPC_KEY "tiff.geo.rpc"

static const carried_tag coordinate_system[] = {
    {KEYS, TIFF_SHORT, KEYS_KEY}, {KEY_REALS, TIFF_DOUBLE, "tiff.geo.reals"}, {KEY_TEXT, TIFF_ASCII, "tiff.geo.text"}};

bool is_georeferenced(const fv_description *description) {
    return lies_on_a_map(description) || fv_metadata_find(description, KEYS_KEY) ||
           fv_metadata_find(description, POINTS_KEY) || fv_metadata_find(description, RPC_KEY) ||
           fv_metadata_find(description, "crs");
}

/* Of a key that is one number; 0 if it is absent. */
static int key_value(const fv_description *description, int key) {
    const fv_metadata *item = fv_metadata_find(description, KEYS_KEY);
    const uint16_t(*keys)[4] = item ? item->data : NULL;
    for (size_t i = 1; item && i < item->size / sizeof *keys; i++)
        if (keys[i][0] == key && !keys[i][1]) return keys[i][3];
    return 0;
}

/* How far the file's (0, 0) is from the corner of the first pixel. */
static double raster_origin(const fv_description *description) {
    return key_value(description, RASTER_TYPE_KEY) == PIXEL_IS_POINT ? 0.5 : 0;
}

/* The edge before pixel i comes to be where `start + i * step` was. */
static void move_points(double *points, size_t count, const fv_axis *x, const fv_axis *y) {
    for (double *tie = points; tie + TIE_SIZE <= points + count; tie += TIE_SIZE) {
        tie[0] = (tie[0] - x->start) / x->step;
        tie[1] = (tie[1] - y->start) / y->step;
    }
}

static void move_rpc(double *rpc, size_t count, const fv_axis *x, const fv_axis *y) {
    for (int i = 0; i < 2 && count == RPC_SIZE; i++) {
        const fv_axis *axis = i ? x : y;
        rpc[RPC_ROW_OFFSET + i] = (rpc[RPC_ROW_OFFSET + i] + 0.5 - axis->start) / axis->step - 0.5;
        rpc[RPC_ROW_SCALE + i] /= axis->step;
    }
}

typedef void mover(double *values, size_t count, const fv_axis *x, const fv_axis *y);

static void move_item(fv_description *description, const char *key, mover *move, const fv_axis *x, const fv_axis *y) {
    const fv_metadata *item = fv_metadata_find(description, key);
    if (item) move((double *)item->data, item->size / sizeof(double), x, y);
}

void coarsen_georeferencing(fv_description *description, double across, double down) {
    const fv_axis x = {.step = across}, y = {.step = down};
    move_item(description, POINTS_KEY, move_points, &x, &y);
    move_item(description, RPC_KEY, move_rpc, &x, &y);
    for (int row = 0; row < 2; row++) {
        description->affine[row][0] *= across;
        description->affine[row][1] *= down;
    }
}

/* ---- Reading ---- */

/* In GDAL's order: x, its steps across and down, and the same of y. They are those of the raster's (origin, origin). */
static void set_transform(fv_description *description, const double six[6], double origin) {
    memset(description->affine, 0, sizeof description->affine);
    for (int row = 0; row < 2; row++) {
        const double *terms = six + 3 * row;
        description->affine[row][0] = terms[1];
        description->affine[row][1] = terms[2];
        description->affine[row][3] = terms[0] - origin * (terms[1] + terms[2]);
    }
    description->affine[2][2] = 1;
    description->has_affine = true;
}

static fv_status read_placement(TIFF *tiff, fv_description *description) {
    uint32_t scales, ties, terms, coefficients;
    const double *scale = tiff_array(tiff, PIXEL_SCALE, TIFF_DOUBLE, &scales);
    const double *tie = tiff_array(tiff, TIE_POINTS, TIFF_DOUBLE, &ties);
    const double *m = tiff_array(tiff, MATRIX, TIFF_DOUBLE, &terms);
    const double *rpc = tiff_array(tiff, RPC, TIFF_DOUBLE, &coefficients), origin = raster_origin(description);
    if (scales >= 2 && scale[0] && scale[1] && ties >= TIE_SIZE) {
        const double down = -fabs(scale[1]); /* whatever its sign, as GDAL has it */
        set_transform(description, (double[]){tie[3] - tie[0] * scale[0], scale[0], 0, tie[4] - tie[1] * down, 0, down},
                      origin);
    } else if (terms == 16) {
        set_transform(description, (double[]){m[3], m[0], m[1], m[7], m[4], m[5]}, origin);
    } else if (ties >= TIE_SIZE) {
        const fv_axis shift = {.start = -origin, .step = 1};
        FV_TRY(fv_metadata_set(description, POINTS_KEY, tie, ties * sizeof *tie));
        move_item(description, POINTS_KEY, move_points, &shift, &shift);
    }
    return fv_metadata_set(description, RPC_KEY, rpc, coefficients * sizeof *rpc);
}

/* The file whose path is the first `kept` bytes of `path` and then `ending`. NULL if there is none; free it. */
static fv_status read_sidecar(const char *path, size_t kept, const char *ending, char **content) {
    char name[FV_PATH_SIZE];
    snprintf(name, sizeof name, "%.*s%s", (int)kept, path, ending);
    return read_text_file(name, content);
}

static fv_status read_world_file(const char *path, fv_description *description) {
    static const char *const endings[] = {".tfw", ".TFW", ".tifw", ".tiffw", ".wld"};
    const char *dot = strrchr(path + fv_folder_length(path), '.');
    char *content = NULL;
    fv_status status = FV_OK;
    for (size_t i = 0; dot && !content && !status && i < FV_COUNT(endings); i++)
        status = read_sidecar(path, (size_t)(dot - path), endings[i], &content);
    double w[6];
    if (!status && reals_of(content, w, 6))
        set_transform(description, (double[]){w[4], w[0], w[2], w[5], w[1], w[3]}, 0.5);
    else if (!status && content)
        status = fv_fail(FV_ERROR_INVALID, "the world file beside it does not hold six numbers");
    free(content);
    return status;
}

/* What GDAL keeps beside a file overrides what is in it. */
static fv_status apply_auxiliary(const xml *root, fv_description *description) {
    double six[6];
    if (reals_of(xml_content(xml_child(root, "GeoTransform")), six, 6)) set_transform(description, six, 0);
    if (reals_of(xml_content(xml_child(xml_child(root, "PAMRasterBand"), "NoDataValue")), &description->no_data, 1))
        description->has_no_data = true;
    const char *system = xml_content(xml_child(root, "SRS"));
    for (size_t i = 0; system && i < FV_COUNT(coordinate_system); i++)
        FV_TRY(fv_metadata_set(description, coordinate_system[i].key, NULL, 0));
    return system ? set_metadata_text(description, "crs", system) : FV_OK;
}

/* For other formats, which cannot hold the keys. */
static fv_status name_system(fv_description *description) {
    const bool is_geographic = key_value(description, MODEL_TYPE_KEY) == GEOGRAPHIC;
    const int code = key_value(description, is_geographic ? GEOGRAPHIC_KEY : PROJECTED_KEY);
    text name = {0};
    if (code && code < USER_DEFINED) text_print(&name, "EPSG:%d", code);
    return text_store(&name, description, "crs");
}

fv_status read_georeferencing(TIFF *tiff, const char *path, fv_description *description) {
    FV_TRY(read_carried_tags(tiff, coordinate_system, FV_COUNT(coordinate_system), description));
    FV_TRY(name_system(description));
    FV_TRY(read_placement(tiff, description));
    if (!description->has_affine) FV_TRY(read_world_file(path, description));
    char *content = NULL;
    xml *root = NULL;
    fv_status status = read_sidecar(path, strlen(path), ".aux.xml", &content);
    if (!status && content) status = xml_parse(content, "the .aux.xml beside it", &root);
    if (!status) status = apply_auxiliary(root, description);
    xml_free(root);
    free(content);
    return status;
}

/* ---- Writing ---- */

static bool write_transform(TIFF *tiff, const fv_description *description) {
    const double *x = description->affine[0], *y = description->affine[1], origin = raster_origin(description);
    const double east = x[3] + origin * (x[0] + x[1]), north = y[3] + origin * (y[0] + y[1]);
    if (x[1] || y[0] || x[0] <= 0 || y[1] >= 0)
        return tiff_set_array(tiff, MATRIX, TIFF_DOUBLE, 16,
                              (double[16]){x[0], x[1], 0, east, y[0], y[1], 0, north, [15] = 1});
    return tiff_set_array(tiff, PIXEL_SCALE, TIFF_DOUBLE, 3, (double[]){x[0], -y[1], 0}) &&
           tiff_set_array(tiff, TIE_POINTS, TIFF_DOUBLE, TIE_SIZE, (double[]){0, 0, 0, east, north, 0});
}

static fv_status write_moved(const tiff_stream *stream, uint32_t tag, const fv_metadata *item, mover *move,
                             const fv_axis *x, const fv_axis *y) {
    if (!item) return FV_OK;
    double *values = malloc(item->size + 1);
    if (!values) return fv_out_of_memory();
    move(memcpy(values, item->data, item->size), item->size / sizeof *values, x, y);
    const bool is_set = tiff_set_array(stream->tiff, tag, TIFF_DOUBLE, item->size / sizeof *values, values);
    free(values);
    return tiff_check(stream, is_set);
}

/* WKT goes into a citation, where GDAL and ArcGIS look for it. */
static fv_status write_wkt(const tiff_stream *stream, const char *wkt) {
    FV_REQUIRE(strlen(wkt) < UINT16_MAX / 2, "the coordinate system is too long for a GeoTIFF");
    text citation = {0};
    text_print(&citation, "ESRI PE String = %s|", wkt);
    const uint16_t keys[][4] = {{1, 1, 0, 3},
                                {MODEL_TYPE_KEY, 0, 1, USER_DEFINED},
                                {RASTER_TYPE_KEY, 0, 1, PIXEL_IS_AREA},
                                {CITATION_KEY, KEY_TEXT, (uint16_t)citation.size, 0}};
    const bool is_set = tiff_set_array(stream->tiff, KEYS, TIFF_SHORT, 4 * FV_COUNT(keys), keys) &&
                        tiff_set_text(stream->tiff, KEY_TEXT, citation.data);
    free(citation.data);
    FV_TRY(text_status(&citation));
    return tiff_check(stream, is_set);
}

/* A code does not say whether it is of a projection. The coordinates do, by lying in the range of degrees or not. */
static fv_status write_code(const tiff_stream *stream, const char *name, const fv_description *description) {
    const double code = real_of(strchr(name, ':') + 1, 0), *x = description->affine[0], *y = description->affine[1];
    FV_REQUIRE(code >= 1 && code < USER_DEFINED, "a GeoTIFF has no code for the coordinate system %s", name);
    const double width = (double)fv_axis_extent(description, FV_AXIS_X),
                 height = (double)fv_axis_extent(description, FV_AXIS_Y);
    const bool in_degrees =
        fabs(x[3] + x[0] * width / 2) <= 360 && fabs(y[3] + y[1] * height / 2) <= 90 && fabs(y[1]) * height < 200;
    const uint16_t keys[][4] = {{1, 1, 0, 3},
                                {MODEL_TYPE_KEY, 0, 1, in_degrees ? GEOGRAPHIC : PROJECTED},
                                {RASTER_TYPE_KEY, 0, 1, PIXEL_IS_AREA},
                                {in_degrees ? GEOGRAPHIC_KEY : PROJECTED_KEY, 0, 1, (uint16_t)code}};
    return tiff_check(stream, tiff_set_array(stream->tiff, KEYS, TIFF_SHORT, 4 * FV_COUNT(keys), keys));
}

fv_status write_georeferencing(const tiff_stream *stream, const fv_description *description) {
    fv_axis x = axis_of(description, FV_AXIS_X), y = axis_of(description, FV_AXIS_Y);
    const char *system = metadata_text(description, "crs");
    if (system && !fv_metadata_find(description, KEYS_KEY))
        FV_TRY(starts_with(system, "EPSG:") ? write_code(stream, system, description) : write_wkt(stream, system));
    FV_TRY(tiff_check(stream,
                      write_carried_tags(stream->tiff, coordinate_system, FV_COUNT(coordinate_system), description)));
    FV_TRY(write_moved(stream, RPC, fv_metadata_find(description, RPC_KEY), move_rpc, &x, &y));
    if (description->has_affine) return tiff_check(stream, write_transform(stream->tiff, description));
    x.start += raster_origin(description) * x.step;
    y.start += raster_origin(description) * y.step;
    return write_moved(stream, TIE_POINTS, fv_metadata_find(description, POINTS_KEY), move_points, &x, &y);
}
