/* Zarr arrays and OME-Zarr images, of versions 2 and 3, from Jansson and the libraries of their codecs. */
#include "array.h"
#include "attributes.h"
#include "common/units.h"

#include <stdlib.h>

/* A row of chunks waits in memory, so those of a plane are low. */
enum { CHUNK_BYTES = 1 << 20, PLANE_CHUNK_ELEMENTS = 512 * 1024, COARSEST_SIDE = 256, SHARD_CHUNKS = 64 };

typedef struct zarr_file {
    zarr_layout layout; /* of the level that is read, or of the finest; the others differ only in shape */
    char folder[FV_PATH_SIZE];
    uint64_t behind_bytes;
    bool has_levels;  /* in folders of their numbers below that one */
    uint32_t omitted; /* the axes of the description that are not stored */
    workspace work;
} zarr_file;

/* ---- Opening ---- */

static fv_status open_array(zarr_file *self, const zarr_node *array, fv_description *description, fv_access *access) {
    FV_REQUIRE(array->is_array, "there is no array in '%s'", array->folder);
    FV_TRY(parse_layout(array, &self->layout));
    description->dtype = self->layout.dtype;
    description->shape = self->layout.shape;
    *access = (fv_access){.chunk = self->layout.chunk, .codec_bytes = workspace_bytes(&self->layout)};
    for (int axis = 0; axis < access->chunk.rank; axis++)
        access->chunk.dims[axis] = fv_min(access->chunk.dims[axis], fv_max(description->shape.dims[axis], 1));
    return join_path(self->folder, array->folder, "");
}

static fv_status open_image(zarr_file *self, const zarr_node *group, int series, int level, fv_description *description,
                            fv_access *access) {
    const json_t *multiscale = json_array_get(multiscales_of(group), (size_t)series);
    const json_t *datasets = json_object_get(multiscale, "datasets");
    const char *path = string_at(json_array_get(datasets, (size_t)level), "path");
    description->levels = (int32_t)json_array_size(datasets);
    FV_REQUIRE(multiscale, "there is no series %d", series);
    FV_REQUIRE(path, "there is no level %d: the image has %d", level, description->levels);
    zarr_node array = {0};
    fv_status status = node_load(&array, group->folder, path);
    if (status == FV_OK) status = open_array(self, &array, description, access);
    node_clear(&array);
    return status ? status : read_multiscale(group, multiscale, level, description);
}

static fv_text number_text(int number) {
    fv_text name;
    snprintf(name.text, sizeof name.text, "%d", number);
    return name;
}

static fv_status add_member(void *list, const char *name) {
    if (*name != '.' && strcmp(name, "zarr.json") != 0 && ((text *)list)->size < 200) text_print(list, " '%s'", name);
    return FV_OK;
}

static fv_status refuse_group(const zarr_node *group) {
    text members = {0};
    fv_status status = fv_list_folder(group->folder, add_member, &members);
    if (status == FV_OK)
        status = fv_fail(FV_ERROR_INVALID,
                         "it is a group and no image: give the path of an array or an image in it, "
                         "which has%s",
                         members.data ? members.data : " none");
    free(members.data);
    return status;
}

/* bioformats2raw, and the wells of a plate, have their images in groups numbered from 0. */
static fv_status open_numbered(zarr_file *self, const zarr_node *root, const fv_read_request *request,
                               fv_description *description, fv_access *access) {
    char path[FV_PATH_SIZE];
    for (;; description->series++) {
        FV_TRY(join_path(path, root->folder, number_text(description->series).text));
        if (fv_path_facts(path).kind != FV_PATH_FOLDER) break;
    }
    FV_REQUIRE(!request->series || request->series < description->series, "there is no series %d: the group has %d",
               request->series, description->series);
    zarr_node group = {0};
    fv_status status = node_load(&group, root->folder, number_text(request->series).text);
    if (status == FV_OK)
        status = multiscales_of(&group) ? open_image(self, &group, 0, request->level, description, access)
                                        : refuse_group(root);
    node_clear(&group);
    return status;
}

static fv_status open_root(zarr_file *self, const zarr_node *root, const fv_read_request *request,
                           fv_description *description, fv_access *access) {
    if (!root->version) return fv_fail(FV_ERROR_NOT_FOUND, "it has no zarr.json, .zarray or .zgroup");
    if (root->is_array) {
        FV_TRY(open_array(self, root, description, access));
        return read_array_attributes(root, description);
    }
    description->series = (int32_t)json_array_size(multiscales_of(root));
    return description->series ? open_image(self, root, request->series, request->level, description, access)
                               : open_numbered(self, root, request, description, access);
}

static fv_status open_zarr(const fv_read_request *request, fv_description *description, fv_access *access,
                           void **file) {
    if (!(*file = calloc(1, sizeof(zarr_file)))) return fv_out_of_memory();
    zarr_node root = {0};
    fv_status status = node_load(&root, request->path, "");
    if (status == FV_OK) status = open_root(*file, &root, request, description, access);
    node_clear(&root);
    return status;
}

/* ---- Creating ---- */

/* An axis of one element is left out, unless it is Y or X, has a spacing, or was in the input. */
static fv_description stored_axes(const fv_description *description, uint32_t *omitted) {
    const char *before = metadata_text(description, AXES_KEY);
    fv_description stored = *description;
    stored.shape.rank = 0;
    for (int place = 0; place < description->shape.rank; place++) {
        const fv_axis *axis = &description->axes[place];
        const bool is_needed = axis->kind <= FV_AXIS_Y || description->shape.dims[place] != 1 || axis->spacing ||
                               (before && strchr(before, AXIS_NAMES[axis->kind]));
        *omitted |= (uint32_t)!is_needed << place;
        if (!is_needed) continue;
        stored.axes[stored.shape.rank] = *axis;
        stored.shape.dims[stored.shape.rank++] = description->shape.dims[place];
    }
    return stored;
}

/* Doubles the extents in turn from the last, while there is more to cover and their product stays within `most`. */
static fv_shape grow(const fv_shape *covered, uint32_t axes, int64_t most) {
    fv_shape grown = {covered->rank, {0}};
    for (int axis = 0; axis < grown.rank; axis++) grown.dims[axis] = 1;
    for (bool grows = true; grows;) {
        grows = false;
        for (int axis = (int)grown.rank; axis--;)
            if (axes >> axis & 1 && grown.dims[axis] < covered->dims[axis] && 2 * fv_shape_count(&grown) <= most) {
                grown.dims[axis] *= 2;
                grows = true;
            }
    }
    for (int axis = 0; axis < grown.rank; axis++)
        grown.dims[axis] = fv_min(grown.dims[axis], fv_max(covered->dims[axis], 1));
    return grown;
}

/* Depth is halved too if its voxels are about as long as they are wide. */
static void choose_pyramid(const fv_description *stored, fv_access *pyramid) {
    const fv_axis x = axis_of(stored, FV_AXIS_X), z = axis_of(stored, FV_AXIS_Z);
    const int64_t depth = fv_axis_extent(stored, FV_AXIS_Z);
    int64_t side = fv_max(fv_axis_extent(stored, FV_AXIS_X), fv_axis_extent(stored, FV_AXIS_Y));
    for (; side > COARSEST_SIDE; side = fv_ceil_div(side, 2)) pyramid->coarser_levels++;
    const bool halves_depth = depth >> pyramid->coarser_levels >= 16 && z.spacing < 2 * x.spacing + !x.spacing;
    for (int place = 0; place < stored->shape.rank && pyramid->coarser_levels; place++)
        if (stored->axes[place].kind <= (halves_depth ? FV_AXIS_Z : FV_AXIS_Y)) pyramid->halved |= 1U << place;
}

static fv_status choose_layout(const fv_write_request *request, const fv_description *stored, uint32_t halved,
                               int version, zarr_layout *layout) {
    const char *compression = request->compression ? request->compression : "blosc";
    *layout =
        (zarr_layout){.dtype = stored->dtype, .shape = stored->shape, .codec_count = strcmp(compression, "none") != 0};
    FV_REQUIRE(!layout->codec_count || (!find_codec(compression, &layout->codecs[0]) && layout->codecs[0]->encode),
               "the compression of Zarr is blosc, zstd, gzip or none, not '%s'", compression);
    if (stored->has_no_data) fv_store_real(&layout->fill, stored->dtype, 0, stored->no_data);
    uint32_t axes = 0;
    for (int axis = 0; axis < stored->shape.rank; axis++)
        axes |= (uint32_t)(stored->axes[axis].kind <= FV_AXIS_Z) << axis;
    const int64_t most = CHUNK_BYTES / (int64_t)fv_dtype_size(stored->dtype);
    const bool is_plane = stored->axes[0].kind && fv_axis_extent(stored, FV_AXIS_Z) == 1;
    layout->chunk = grow(&stored->shape, axes, is_plane ? fv_min(most, PLANE_CHUNK_ELEMENTS) : most);
    fv_shape grid = stored->shape;
    for (int axis = 0; axis < grid.rank; axis++) {
        if (halved >> axis & 1) layout->chunk.dims[axis] += layout->chunk.dims[axis] % 2;
        grid.dims[axis] = fv_ceil_div(grid.dims[axis], fv_max(layout->chunk.dims[axis], 1));
    }
    layout->shard = grow(&grid, axes, SHARD_CHUNKS);
    layout->is_sharded = version == 3 && fv_shape_count(&grid) > SHARD_CHUNKS;
    return FV_OK;
}

/* Takes over the attributes. What is saved is then read, so that chunks are written just as it says. */
static fv_status save_array(const char *folder, const fv_description *stored, json_t *attributes, int version,
                            const zarr_layout *layout, zarr_layout *saved) {
    zarr_node node = {.version = version, .is_array = true, layout_to_json(layout, version), attributes};
    fv_status status = node.metadata && attributes ? join_path(node.folder, folder, "") : fv_out_of_memory();
    if (!status && stored->axes[0].kind &&
        json_object_set_new(version == 2 ? attributes : node.metadata,
                            version == 2 ? "_ARRAY_DIMENSIONS" : "dimension_names", dimension_names(stored)))
        status = fv_out_of_memory();
    if (!status) status = node_save(&node);
    if (!status) status = parse_layout(&node, saved);
    node_clear(&node);
    return status;
}

static fv_status save_image(zarr_file *self, const fv_write_request *request, const fv_description *stored,
                            const fv_access *pyramid, int version, zarr_layout layout) {
    for (int level = 0; level <= pyramid->coarser_levels; level++) {
        char folder[FV_PATH_SIZE];
        FV_TRY(join_path(folder, self->folder, number_text(level).text));
        FV_TRY(save_array(folder, stored, json_object(), version, &layout, level ? &(zarr_layout){0} : &self->layout));
        for (int axis = 0; axis < layout.shape.rank; axis++)
            if (pyramid->halved >> axis & 1) layout.shape.dims[axis] = fv_ceil_div(layout.shape.dims[axis], 2);
    }
    zarr_node group = {
        .version = version, .metadata = json_object(), image_attributes(stored, request->name, pyramid, version)};
    fv_status status = group.attributes ? join_path(group.folder, self->folder, "") : fv_out_of_memory();
    if (status == FV_OK) status = node_save(&group);
    node_clear(&group);
    return status;
}

/* A photograph's dots to an inch are not one. */
static bool has_voxel_size(const fv_description *description) {
    const fv_axis x = axis_of(description, FV_AXIS_X);
    return x.spacing && strcmp(x.unit, "inch") != 0;
}

/* Version 0 is that of the input, or else 2, which more programs read. */
static fv_status create(bool is_image, int version, const fv_write_request *request, const fv_description *description,
                        fv_access *access, void **file) {
    zarr_file *self = *file = calloc(1, sizeof *self);
    if (!self) return fv_out_of_memory();
    if (!version) version = starts_with(metadata_text(description, VERSION_KEY), "3") ? 3 : 2;
    self->has_levels = is_image || has_voxel_size(description);
    const fv_description stored = stored_axes(description, &self->omitted);
    fv_access pyramid = {0};
    zarr_layout layout;
    if (self->has_levels) choose_pyramid(&stored, &pyramid);
    FV_TRY(choose_layout(request, &stored, pyramid.halved, version, &layout));
    FV_TRY(join_path(self->folder, request->folder, ""));
    self->behind_bytes = request->behind_bytes;
    FV_TRY(self->has_levels
               ? save_image(self, request, &stored, &pyramid, version, layout)
               : save_array(self->folder, &stored, array_attributes(&stored), version, &layout, &self->layout));
    *access = (fv_access){.chunk.rank = description->shape.rank,
                          .coarser_levels = pyramid.coarser_levels,
                          .codec_bytes = workspace_bytes(&self->layout)};
    for (int place = 0, axis = 0; place < description->shape.rank; place++) {
        const bool is_stored = !(self->omitted >> place & 1);
        access->chunk.dims[place] = is_stored ? layout.chunk.dims[axis] : 1;
        if (is_stored) access->halved |= (pyramid.halved >> axis++ & 1) << place;
    }
    return FV_OK;
}

#define CREATOR(name, is_image, version)                                                                               \
    static fv_status name(const fv_write_request *request, const fv_description *description, fv_access *access,       \
                          void **file) {                                                                               \
        return create(is_image, version, request, description, access, file);                                          \
    }

CREATOR(create_array, false, 0)
CREATOR(create_array_2, false, 2)
CREATOR(create_array_3, false, 3)
CREATOR(create_image, true, 0)
CREATOR(create_image_2, true, 2)
CREATOR(create_image_3, true, 3)

/* ---- Chunks ---- */

static fv_status find_chunk(const zarr_file *self, int level, const fv_region *box, char folder[FV_PATH_SIZE],
                            fv_region *stored) {
    *stored = (fv_region){0};
    for (int place = 0; place < box->rank; place++)
        if (!(self->omitted >> place & 1)) stored->spans[stored->rank++] = box->spans[place];
    return join_path(folder, self->folder, self->has_levels ? number_text(level).text : "");
}

static fv_status read_zarr(void *file, const fv_region *box, void *dense) {
    zarr_file *self = file;
    char folder[FV_PATH_SIZE];
    fv_region stored;
    FV_TRY(find_chunk(self, 0, box, folder, &stored));
    return read_chunk(&self->layout, folder, &self->work, &stored, dense);
}

static fv_status write_zarr(void *file, int level, const fv_region *box, const void *dense) {
    zarr_file *self = file;
    char folder[FV_PATH_SIZE];
    fv_region stored;
    FV_TRY(find_chunk(self, level, box, folder, &stored));
    FV_TRY(workspace_hire(&self->work, &self->layout, self->behind_bytes, self->folder));
    return write_chunk(&self->layout, folder, &self->work, &stored, dense);
}

static fv_status finish_zarr(void *file) { return scribe_wait(((zarr_file *)file)->work.scribe); }

static void close_zarr(void *file) {
    workspace_clear(&((zarr_file *)file)->work);
    free(file);
}

FV_PLUGIN(registrar) {
    static const fv_format variants[] = {
        {.name = "zarr", .extensions = ".zarr", .create = create_array, .flags = FV_FORMAT_BARE_TOO},
        {.name = "zarr2", .extensions = "", .create = create_array_2, .flags = FV_FORMAT_BARE_TOO},
        {.name = "zarr3", .extensions = "", .create = create_array_3, .flags = FV_FORMAT_BARE_TOO},
        {.name = "ome-zarr", .extensions = ".ome.zarr", .create = create_image, .flags = FV_FORMAT_PICTURES},
        {.name = "ome-zarr2", .extensions = "", .create = create_image_2, .flags = FV_FORMAT_PICTURES},
        {.name = "ome-zarr3", .extensions = "", .create = create_image_3, .flags = FV_FORMAT_PICTURES},
    };
    for (const fv_format *row = variants; row < variants + FV_COUNT(variants); row++)
        FV_TRY(fv_register_format(
            registrar,
            FV_FORMAT(.name = row->name, .extensions = row->extensions, .create = row->create,
                      .flags = row->flags | FV_FORMAT_FOLDER | FV_FORMAT_RESUMES | FV_FORMAT_NO_DATA, .axes = "TCZYX",
                      .types = PLAIN_TYPES | FV_TYPE(FV_F16) | FV_TYPE(FV_BOOL), .open = open_zarr, .read = read_zarr,
                      .write = write_zarr, .finish = finish_zarr, .close = close_zarr)));
    return FV_OK;
}
