/* The OME-XML of an OME-TIFF. */
#include "common/units.h"
#include "stack.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLANES = 1 << 22 };

static const struct {
    fv_axis_kind kind;
    const char *extent, *first, *spacing, *unit, *usual_unit;
} keys[] = {
    {FV_AXIS_X, "SizeX", NULL, "PhysicalSizeX", "PhysicalSizeXUnit", "micrometer"},
    {FV_AXIS_Y, "SizeY", NULL, "PhysicalSizeY", "PhysicalSizeYUnit", "micrometer"},
    {FV_AXIS_Z, "SizeZ", "FirstZ", "PhysicalSizeZ", "PhysicalSizeZUnit", "micrometer"},
    {FV_AXIS_CHANNEL, "SizeC", "FirstC", NULL, NULL, NULL},
    {FV_AXIS_TIME, "SizeT", "FirstT", "TimeIncrement", "TimeIncrementUnit", "second"},
};

bool is_ome(const char *source) {
    return source && source[strspn(source, " \t\r\n\xEF\xBB\xBF")] == '<' && strstr(source, "OME>") &&
           strstr(source, "openmicroscopy.org");
}

static double number_of(const xml *element, const char *name, double absent) {
    return real_of(xml_attribute(element, name), absent);
}

static fv_status read_index(const xml *element, const char *name, int64_t absent, int64_t *index) {
    const double value = number_of(element, name, (double)absent);
    FV_REQUIRE(value >= 0 && value <= INT32_MAX, "its OME-XML has the %s %g", name, value);
    *index = (int64_t)value;
    return FV_OK;
}

/* A file that has been renamed still has its UUID. Only a neighbour may be named, so a file leads nowhere else. */
static fv_status find_file(const xml *root, const xml *data, const char *own_name, const char **file) {
    const xml *reference = xml_child(data, "UUID");
    const char *own_id = xml_attribute(root, "UUID"), *id = xml_content(reference);
    const char *name = xml_attribute(reference, "FileName");
    *file = NULL;
    if (!reference || (own_id && id && strstr(id, own_id)) || (name ? !strcmp(name, own_name) : !own_id)) return FV_OK;
    FV_REQUIRE(name && !strpbrk(name, "/\\:"), "its OME-XML puts planes in '%s', which is not a file beside it",
               name ? name : "");
    *file = name;
    return FV_OK;
}

static fv_status place_planes(stack *self, const xml *data, const char *own_name, int64_t pages) {
    const char *file;
    int64_t first = 0, page, count;
    FV_TRY(find_file(self->document, data, own_name, &file));
    for (size_t i = 0; i < FV_COUNT(keys); i++) {
        int64_t index = 0;
        if (keys[i].first) FV_TRY(read_index(data, keys[i].first, 0, &index));
        FV_REQUIRE(index < self->extents[keys[i].kind], "its OME-XML has a %s past the end", keys[i].first);
        first += index * self->strides[keys[i].kind];
    }
    FV_TRY(read_index(data, "IFD", 0, &page));
    FV_TRY(read_index(data, "NumPlanes", xml_attribute(data, "IFD") ? 1 : pages, &count));
    FV_TRY(read_index(data, "PlaneCount", count, &count));
    for (int64_t i = 0; i < count && first + i < self->count; i++)
        self->planes[first + i] = (stack_plane){file, page + i};
    return FV_OK;
}

static fv_status read_planes(stack *self, const xml *pixels, const char *own_name, int64_t pages) {
    const xml *data = xml_child(pixels, "TiffData");
    if (!data) return FV_OK;
    FV_REQUIRE(self->count <= MOST_PLANES, "its OME-XML has over %d planes", MOST_PLANES);
    self->planes = malloc((size_t)self->count * sizeof *self->planes);
    if (!self->planes) return fv_out_of_memory();
    for (int64_t i = 0; i < self->count; i++) self->planes[i] = (stack_plane){NULL, -1};
    for (; data; data = xml_next(data)) FV_TRY(place_planes(self, data, own_name, pages));
    for (int64_t i = 0; i < self->count; i++)
        FV_REQUIRE(self->planes[i].page >= 0 && (self->planes[i].file || self->planes[i].page < pages),
                   "plane %" PRId64 " of the %" PRId64 " in its OME-XML is missing", i + 1, self->count);
    return FV_OK;
}

static fv_status read_axes(stack *self, const xml *pixels) {
    for (size_t i = 0; i < FV_COUNT(keys); i++) {
        FV_TRY(stack_set_extent(self, keys[i].kind, number_of(pixels, keys[i].extent, 1)));
        if (!keys[i].spacing) continue;
        const char *name = xml_attribute(pixels, keys[i].unit);
        set_spacing(&self->axes[keys[i].kind], number_of(pixels, keys[i].spacing, 0), name ? name : keys[i].usual_unit);
    }
    int64_t samples, *channels = &self->extents[FV_AXIS_CHANNEL];
    FV_TRY(read_index(xml_child(pixels, "Channel"), "SamplesPerPixel", 1, &samples));
    if (samples && *channels % samples == 0) *channels /= samples;
    const char *order = xml_attribute(pixels, "DimensionOrder");
    FV_REQUIRE(starts_with(order, "XY") && strlen(order) == 5, "its OME-XML has no valid DimensionOrder");
    return stack_set_order(self, order + 2);
}

static fv_status read_names(const xml *image, fv_description *description) {
    text names = {0};
    for (const xml *channel = xml_child(xml_child(image, "Pixels"), "Channel"); channel; channel = xml_next(channel))
        if (number_of(channel, "SamplesPerPixel", 1) == 1) add_channel_name(&names, xml_attribute(channel, "Name"));
    FV_TRY(store_channel_names(&names, description));
    FV_TRY(set_metadata_text(description, "tiff.name", xml_attribute(image, "Name")));
    return set_metadata_text(description, "tiff.acquired", xml_content(xml_child(image, "AcquisitionDate")));
}

fv_status read_ome(stack *self, const char *source, const char *name, int series, int64_t pages,
                   fv_description *description) {
    FV_TRY(xml_parse(source, "its OME-XML", &self->document));
    const char *master = xml_attribute(xml_child(self->document, "BinaryOnly"), "MetadataFile");
    FV_REQUIRE(!master, "it is a part of an OME-TIFF whose axes are described in '%s'", master);
    const xml *chosen = NULL;
    for (const xml *image = xml_child(self->document, "Image"); image; image = xml_next(image))
        if (description->series++ == series) chosen = image;
    FV_REQUIRE(description->series, "its OME-XML has no image");
    if (!chosen) return FV_OK;
    const xml *pixels = xml_child(chosen, "Pixels");
    FV_REQUIRE(!series || xml_child(pixels, "TiffData"), "its OME-XML gives series %d no pages", series);
    FV_TRY(read_axes(self, pixels));
    FV_TRY(read_planes(self, pixels, name, pages));
    FV_TRY(read_names(chosen, description));
    return set_metadata_text(description, DIALECT_KEY, "ome");
}

static void write_attribute(text *document, const char *name, const char *value) {
    if (!value || !*value) return;
    text_print(document, " %s=\"", name);
    xml_escape(document, value);
    text_print(document, "\"");
}

static void write_pixels_attributes(text *document, const fv_description *description, int64_t samples) {
    const fv_dtype dtype = description->dtype;
    write_attribute(document, "Type", dtype == FV_F32 ? "float" : dtype == FV_F64 ? "double" : fv_dtype_name(dtype));
    write_attribute(document, "Interleaved", samples > 1 ? "true" : NULL);
    for (size_t i = 0; i < FV_COUNT(keys); i++) {
        const fv_axis axis = axis_of(description, keys[i].kind);
        text_print(document, " %s=\"%" PRId64 "\"", keys[i].extent, fv_axis_extent(description, axis.kind));
        if (!keys[i].spacing || !axis.spacing) continue;
        const unit *known = find_unit(axis.unit);
        write_attribute(document, keys[i].spacing, real_text(axis.spacing).text);
        write_attribute(document, keys[i].unit,
                        known                       ? known->ome
                        : axis.kind == FV_AXIS_TIME ? NULL
                                                    : "reference frame");
    }
}

void write_ome(text *document, const fv_description *description, int64_t samples) {
    const int64_t channels = fv_axis_extent(description, FV_AXIS_CHANNEL) / samples;
    const char *names = samples == 1 ? metadata_text(description, "channels") : NULL;
    const char *acquired = metadata_text(description, "tiff.acquired");
    text_print(document, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>"
                         "<OME xmlns=\"http://www.openmicroscopy.org/Schemas/OME/2016-06\" Creator=\"Fovea\">"
                         "<Image ID=\"Image:0\"");
    write_attribute(document, "Name", metadata_text(description, "tiff.name"));
    text_print(document, ">%s", acquired ? "<AcquisitionDate>" : "");
    xml_escape(document, acquired);
    text_print(document, "%s<Pixels ID=\"Pixels:0\" DimensionOrder=\"XYCZT\"", acquired ? "</AcquisitionDate>" : "");
    write_pixels_attributes(document, description, samples);
    text_print(document, ">");
    for (int64_t c = 0; c < channels; c++) {
        text_print(document, "<Channel ID=\"Channel:0:%" PRId64 "\" SamplesPerPixel=\"%" PRId64 "\"", c, samples);
        write_attribute(document, "Name", next_channel_name(&names).text);
        text_print(document, "/>");
    }
    text_print(document, "<TiffData IFD=\"0\" PlaneCount=\"%" PRId64 "\"/></Pixels></Image></OME>",
               channels * fv_axis_extent(description, FV_AXIS_Z) * fv_axis_extent(description, FV_AXIS_TIME));
}
