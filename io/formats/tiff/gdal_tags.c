/* GDAL's items are carried as XML, in three parts that hold for different outputs: those of the whole file for any,
 * those of bands for one with the same channels, and scales and offsets for one that also has the same type. */
#include "geo.h"
#include "xml.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { OF_FILE, OF_BANDS, OF_VALUES, PARTS };

static fv_text key_of(int part, fv_dtype dtype) {
    fv_text key;
    snprintf(key.text, sizeof key.text, "%stiff.items%s%s", part == OF_FILE ? "" : "channels.",
             part == OF_VALUES ? "." : "", part == OF_VALUES ? fv_dtype_name(dtype) : "");
    return key;
}

static bool has_role(const xml *item, const char *role) {
    const char *own = xml_attribute(item, "role");
    return own && !strcmp(own, role);
}

/* These are about how the input was stored, and what its values were. */
static bool is_stale(const xml *item) {
    const char *domain = xml_attribute(item, "domain"), *name = xml_attribute(item, "name");
    return starts_with(domain, "IMAGE_STRUCTURE") || starts_with(domain, "TILING_SCHEME") ||
           starts_with(name, "STATISTICS_") || starts_with(name, "OVR_RESAMPLING") ||
           starts_with(name, "NODATA_VALUES");
}

static void copy_item(text *items, const xml *item) {
    text_print(items, "<Item");
    for (const char *const *attribute = item->attributes; *attribute; attribute += 2) {
        text_print(items, " %s=\"", attribute[0]);
        xml_escape(items, attribute[1]);
        text_print(items, "\"");
    }
    text_print(items, ">");
    xml_escape(items, xml_content(item));
    text_print(items, "</Item>");
}

/* GDAL escapes a value twice; other programs do so once. */
static void add_band_name(text *names, const char *escaped) {
    text wrapped = {0};
    xml *root = NULL;
    text_print(&wrapped, "<a>%s</a>", escaped ? escaped : "");
    const bool unescapes = !wrapped.failed && xml_parse(wrapped.data, "", &root) == FV_OK && !root->first;
    add_channel_name(names, unescapes ? xml_content(root) : escaped);
    xml_free(root);
    free(wrapped.data);
}

static fv_status read_items(const xml *root, fv_description *description) {
    text parts[PARTS] = {{0}}, names = {0};
    int named = 0;
    for (const xml *item = xml_child(root, "Item"); item; item = xml_next(item)) {
        const double band = real_of(xml_attribute(item, "sample"), -1);
        if (has_role(item, "description") && band >= named && band < UINT16_MAX) {
            while (++named <= band) add_channel_name(&names, NULL);
            add_band_name(&names, xml_content(item));
        } else if (!is_stale(item)) {
            const bool scales = has_role(item, "scale") || has_role(item, "offset") || has_role(item, "unittype");
            copy_item(&parts[scales ? OF_VALUES : band < 0 ? OF_FILE : OF_BANDS], item);
        }
    }
    bool failed = store_channel_names(&names, description);
    for (int i = 0; i < PARTS; i++) failed |= text_store(&parts[i], description, key_of(i, description->dtype).text);
    return failed ? fv_out_of_memory() : FV_OK;
}

fv_status read_gdal_tags(TIFF *tiff, const fv_read_request *request, fv_description *description) {
    const char *items = tiff_text(tiff, TIFFTAG_GDAL_METADATA);
    if (!description->has_no_data)
        description->has_no_data = reals_of(tiff_text(tiff, TIFFTAG_GDAL_NODATA), &description->no_data, 1);
    if (description->has_no_data && description->dtype == FV_F32) {
        /* The least float is often given with too few digits, which put it out of range. */
        const double value = description->no_data;
        const bool is_extreme = fabs(fabs(value) / FLT_MAX - 1) < 1e-5;
        description->no_data = (float)(is_extreme ? copysign(FLT_MAX, value) : value);
    }
    if (!items || !*items) return FV_OK;
    xml *root = NULL;
    fv_status status = xml_parse(items, "its GDAL metadata", &root);
    if (status == FV_OK) status = read_items(root, description);
    xml_free(root);
    if (status != FV_ERROR_INVALID) return status;
    request->notice(request, "its GDAL metadata is damaged, so its tags and the names of its bands are left out");
    return FV_OK;
}

bool write_no_data(TIFF *tiff, const fv_description *description) {
    const double value = description->no_data;
    return !description->has_no_data ||
           tiff_set_text(tiff, TIFFTAG_GDAL_NODATA, isnan(value) ? "nan" : real_text(value).text);
}

static void write_band_item(text *items, int64_t band, const char *name, const char *role, const char *value) {
    text once = {0};
    xml_escape(&once, value);
    text_print(items, "<Item name=\"%s\" sample=\"%d\" role=\"%s\">", name, (int)band, role);
    xml_escape(items, once.data);
    text_print(items, "</Item>");
    items->failed |= once.failed;
    free(once.data);
}

fv_status write_gdal_items(const tiff_stream *stream, const fv_description *description) {
    text items = {0};
    text_print(&items, "<GDALMetadata>");
    const size_t empty = items.size;
    for (int i = 0; i < (description->slope ? OF_VALUES : PARTS); i++) {
        const char *part = metadata_text(description, key_of(i, description->dtype).text);
        if (part) text_print(&items, "%s", part);
    }
    const char *names = metadata_text(description, "channels");
    for (int64_t band = 0; band < fv_axis_extent(description, FV_AXIS_CHANNEL); band++) {
        const fv_text name = next_channel_name(&names);
        if (*name.text) write_band_item(&items, band, "DESCRIPTION", "description", name.text);
        if (!description->slope) continue;
        write_band_item(&items, band, "SCALE", "scale", real_text(description->slope).text);
        write_band_item(&items, band, "OFFSET", "offset", real_text(description->intercept).text);
    }
    const bool has_any = items.size > empty;
    text_print(&items, "</GDALMetadata>");
    const bool is_set = tiff_set_text(stream->tiff, TIFFTAG_GDAL_METADATA, has_any ? items.data : NULL);
    free(items.data);
    FV_TRY(text_status(&items));
    return tiff_check(stream, is_set);
}
