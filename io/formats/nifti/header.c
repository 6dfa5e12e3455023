#include "header.h"

#include "common/pixels.h"
#include "common/text.h"
#include "common/units.h"

/* The input's header, as one of version 2, for all that a description has no place for. */
#define HEADER_KEY "nifti.header"

static const struct {
    int code;
    fv_dtype dtype;
    int colours;
} types[] = {{DT_UINT8, FV_U8, 0},    {DT_INT8, FV_I8, 0},     {DT_UINT16, FV_U16, 0}, {DT_INT16, FV_I16, 0},
             {DT_UINT32, FV_U32, 0},  {DT_INT32, FV_I32, 0},   {DT_UINT64, FV_U64, 0}, {DT_INT64, FV_I64, 0},
             {DT_FLOAT32, FV_F32, 0}, {DT_FLOAT64, FV_F64, 0}, {DT_RGB24, FV_U8, 3},   {DT_RGBA32, FV_U8, 4}};

static const char *const units[] = {
    [NIFTI_UNITS_METER] = "meter", [NIFTI_UNITS_MM] = "millimeter",    [NIFTI_UNITS_MICRON] = "micrometer",
    [NIFTI_UNITS_SEC] = "second",  [NIFTI_UNITS_MSEC] = "millisecond", [NIFTI_UNITS_USEC] = "microsecond"};

static const char *unit_name(int code) { return code >= 0 && code < (int)FV_COUNT(units) ? units[code] : NULL; }

size_t header_bytes(const void *start, bool *is_swapped) {
    uint32_t size;
    memcpy(&size, start, sizeof size);
    *is_swapped = size > UINT16_MAX;
    if (*is_swapped) swap_bytes(&size, sizeof size, sizeof size);
    return size == sizeof(nifti_1_header) || size == sizeof(nifti_2_header) ? size : 0;
}

/* ---- Reading ---- */

/* nifticlib prints what it refuses, so nothing that it would refuse may reach it. */
static fv_status check_header(const header *stored, size_t *type) {
    const bool is_two = stored->size == sizeof stored->two;
    const char *magic = is_two ? stored->two.magic : stored->one.magic;
    FV_REQUIRE(!memcmp(magic, is_two ? "n+2" : "n+1", 4), "it is a header without its voxels: save the image as .nii");
    const int64_t rank = is_two ? stored->two.dim[0] : stored->one.dim[0];
    FV_REQUIRE(rank >= 1 && rank <= 7, "its header is damaged: it has %" PRId64 " axes", rank);
    fv_shape shape = {rank, {0}};
    for (int axis = 1; axis <= rank; axis++) {
        const int64_t extent = shape.dims[axis - 1] = is_two ? stored->two.dim[axis] : stored->one.dim[axis];
        FV_REQUIRE(extent >= 1, "its header is damaged: axis %d has the extent %" PRId64, axis, extent);
        FV_REQUIRE(axis <= 5 || extent == 1, "more than 5 axes are not supported");
    }
    size_t bytes;
    FV_TRY(fv_shape_bytes(&shape, FV_F64, &bytes));
    const int code = is_two ? stored->two.datatype : stored->one.datatype;
    for (*type = 0; *type < FV_COUNT(types); ++*type)
        if (types[*type].code == code) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "voxels of the type %s are not supported", nifti_datatype_string(code));
}

/* A fourth axis is time if it has a unit of time, and otherwise holds channels. */
static fv_status describe_axes(const nifti_image *image, int colours, fv_description *description) {
    int64_t extents[6] = {0};
    for (int axis = 1; axis <= 5; axis++) extents[axis] = axis <= image->ndim ? image->dim[axis] : 1;
    const bool has_time = extents[4] > 1 && (unit_name(image->time_units) || extents[5] > 1 || colours);
    FV_REQUIRE(!colours || extents[5] == 1, "vectors of colours are not supported");
    char letters[6] = "";
    fv_shape shape = {0};
    const int64_t all[] = {colours ? 0 : extents[5] * (has_time ? 1 : extents[4]),
                           has_time ? extents[4] : 0,
                           image->ndim >= 3 ? extents[3] : 0,
                           extents[2],
                           extents[1],
                           colours};
    for (size_t i = 0; i < FV_COUNT(all); i++) {
        if (!all[i]) continue;
        letters[shape.rank] = "CTZYXC"[i];
        shape.dims[shape.rank++] = all[i];
    }
    fv_describe_axes(description, letters, &shape);
    for (fv_axis *axis = description->axes; axis < description->axes + shape.rank; axis++)
        if (axis->kind <= FV_AXIS_Z) {
            set_spacing(axis, fabs(image->pixdim[axis->kind]), unit_name(image->xyz_units));
        } else if (axis->kind == FV_AXIS_TIME) {
            set_spacing(axis, image->dt, unit_name(image->time_units));
            axis->origin = image->toffset;
        }
    return FV_OK;
}

/* NIfTI counts from the centre of the first voxel. */
static void describe_place(const nifti_image *image, fv_description *description) {
    const nifti_dmat44 *matrix = image->sform_code > 0 ? &image->sto_xyz : &image->qto_xyz;
    description->has_affine = image->sform_code > 0 || image->qform_code > 0;
    for (int row = 0; row < 3 && description->has_affine; row++) {
        const double *terms = matrix->m[row];
        const int place = fv_find_axis(description, (fv_axis_kind)(FV_AXIS_X + row));
        memcpy(description->affine[row], terms, sizeof description->affine[row]);
        description->affine[row][3] -= (terms[0] + terms[1] + terms[2]) / 2;
        if (place >= 0 && terms[row] > 0 && !terms[(row + 1) % 3] && !terms[(row + 2) % 3])
            description->axes[place].origin = terms[3];
    }
}

static fv_status describe(const nifti_image *image, size_t type, fv_description *description) {
    const int colours = types[type].colours;
    description->dtype = types[type].dtype;
    FV_TRY(describe_axes(image, colours, description));
    describe_place(image, description);
    description->content = colours                                    ? FV_PICTURE
                           : image->intent_code == NIFTI_INTENT_LABEL ? FV_LABELS
                                                                      : FV_MEASUREMENTS;
    description->has_alpha = colours == 4;
    description->white = colours ? UINT8_MAX : 0;
    if (!colours && image->scl_slope && (image->scl_slope != 1 || image->scl_inter)) {
        description->slope = image->scl_slope;
        description->intercept = image->scl_inter;
    }
    FV_REQUIRE(fv_max(image->qform_code, image->sform_code) <= INT16_MAX &&
                   image->intent_code == (int16_t)image->intent_code,
               "its header is damaged: the code of a transform or an intent is impossible");
    nifti_2_header kept;
    FV_REQUIRE(nifti_convert_nim2n2hdr(image, &kept) == 0, "its header is damaged");
    return fv_metadata_set(description, HEADER_KEY, &kept, sizeof kept);
}

fv_status parse_header(header *stored, fv_description *description, int64_t *offset) {
    bool is_swapped;
    const size_t size = header_bytes(stored, &is_swapped);
    const bool is_two = size == sizeof stored->two;
    size_t type;
    if (is_swapped) swap_nifti_header(stored, is_two ? 2 : 1);
    FV_TRY(check_header(stored, &type));
    const double start = is_two ? (double)stored->two.vox_offset : stored->one.vox_offset;
    FV_REQUIRE(start >= 0 && start <= INT32_MAX, "its header is damaged: its voxels start at %g", start);
    *offset = fv_max((int64_t)start, (int64_t)size + 4);
    nifti_image *image =
        is_two ? nifti_convert_n2hdr2nim(stored->two, NULL) : nifti_convert_n1hdr2nim(stored->one, NULL);
    FV_REQUIRE(image, "its header is damaged");
    const fv_status status = describe(image, type, description);
    nifti_image_free(image);
    return status;
}

/* ---- Writing ---- */

/* The code of the axis's own unit, or else `other`. */
static int unit_code(const fv_axis *axis, int other) {
    for (int code = 0; code < (int)FV_COUNT(units); code++)
        if (units[code] && !strcmp(units[code], axis->unit)) return code;
    return *axis->unit ? other : NIFTI_UNITS_UNKNOWN;
}

static double in_unit(const fv_axis *axis, int code) {
    const double factor = factor_to(axis, unit_name(code));
    return factor ? factor : 1;
}

/* Channels take the fourth axis where there is no time, as most readers expect. */
static void set_extents(nifti_image *image, const fv_description *description, const nifti_2_header *before) {
    const fv_axis time = axis_of(description, FV_AXIS_TIME), x = axis_of(description, FV_AXIS_X);
    const int64_t times = fv_axis_extent(description, FV_AXIS_TIME),
                  channels = fv_axis_extent(description, FV_AXIS_CHANNEL);
    const bool was_vector = before && before->dim[0] == 5 && before->dim[5] == channels;
    const bool has_fifth = channels > 1 && (times > 1 || was_vector);
    image->nx = fv_axis_extent(description, FV_AXIS_X);
    image->ny = fv_axis_extent(description, FV_AXIS_Y);
    image->nz = fv_axis_extent(description, FV_AXIS_Z);
    image->nt = has_fifth ? times : times * channels;
    image->nu = has_fifth ? channels : 1;
    image->nv = image->nw = 1;
    image->ndim = has_fifth ? 5 : image->nt > 1 ? 4 : image->nz > 1 || axis_of(description, FV_AXIS_Z).spacing ? 3 : 2;
    if (!was_vector) image->intent_code = description->content == FV_LABELS ? NIFTI_INTENT_LABEL : NIFTI_INTENT_NONE;
    image->xyz_units = unit_code(&x, NIFTI_UNITS_MM);
    if (times > 1) {
        image->time_units = *time.unit ? unit_code(&time, NIFTI_UNITS_SEC) : NIFTI_UNITS_SEC;
        image->dt = time.spacing * in_unit(&time, image->time_units);
        image->toffset = time.origin * in_unit(&time, image->time_units);
    } else if (image->nt > 1) {
        image->time_units = NIFTI_UNITS_UNKNOWN;
        image->dt = 1;
    }
}

static void set_quaternion(nifti_image *image, nifti_dmat44 matrix) {
    nifti_dmat44_to_quatern(matrix, &image->quatern_b, &image->quatern_c, &image->quatern_d, &image->qoffset_x,
                            &image->qoffset_y, &image->qoffset_z, NULL, NULL, NULL, &image->qfac);
}

/* An input's two transforms may differ, as after a registration, so each follows the output on its own. */
static void set_place(nifti_image *image, const fv_description *description, bool has_header) {
    nifti_dmat44 to_input = {.m[3][3] = 1}, matrix = {.m[3][3] = 1};
    double *spacings[] = {&image->dx, &image->dy, &image->dz};
    bool has_spacing = false;
    for (int i = 0; i < 3; i++) {
        const fv_axis axis = axis_of(description, (fv_axis_kind)(FV_AXIS_X + i));
        const double *terms = description->affine[i], factor = in_unit(&axis, image->xyz_units);
        to_input.m[i][i] = axis.step;
        to_input.m[i][3] = axis.start + (axis.step - 1) / 2;
        has_spacing |= axis.spacing != 0;
        matrix.m[i][i] = *spacings[i] = axis.spacing ? axis.spacing * factor : 1;
        matrix.m[i][3] = axis.origin * factor;
        if (!description->has_affine) continue;
        memcpy(matrix.m[i], terms, sizeof matrix.m[i]);
        matrix.m[i][3] += (terms[0] + terms[1] + terms[2]) / 2;
        if (!axis.spacing)
            *spacings[i] =
                hypot(hypot(description->affine[0][i], description->affine[1][i]), description->affine[2][i]);
    }
    set_quaternion(image, image->qform_code > 0 && image->sform_code > 0 ? nifti_dmat44_mul(image->qto_xyz, to_input)
                                                                         : matrix);
    image->sto_xyz = matrix;
    if (!has_header && (has_spacing || description->has_affine)) image->sform_code = NIFTI_XFORM_ALIGNED_ANAT;
    const bool has_slices =
        image->slice_start >= 0 && image->slice_start <= image->slice_end && image->slice_end < image->nz;
    if (!has_slices || to_input.m[2][2] != 1 || to_input.m[2][3]) {
        image->slice_code = NIFTI_SLICE_UNKNOWN;
        image->slice_start = image->slice_end = 0;
    }
}

fv_status make_header(const fv_description *description, size_t gap, header *stored) {
    FV_REQUIRE(fv_shape_count(&description->shape), "a NIfTI image cannot be empty");
    const fv_metadata *item = fv_metadata_find(description, HEADER_KEY);
    const nifti_2_header *before = item && item->size == sizeof *before ? item->data : NULL;
    nifti_image *image = before ? nifti_convert_n2hdr2nim(*before, NULL) : nifti_simple_init_nim();
    if (!image) return fv_out_of_memory();
    for (size_t i = 0; i < FV_COUNT(types); i++)
        if (types[i].dtype == description->dtype && !types[i].colours) image->datatype = types[i].code;
    image->nbyper = (int)fv_dtype_size(description->dtype);
    image->scl_slope = description->slope ? description->slope : 1;
    image->scl_inter = description->slope ? description->intercept : 0;
    image->cal_min = image->cal_max = 0;
    set_extents(image, description, before);
    set_place(image, description, before);
    const bool is_two =
        fv_max(fv_max(fv_max(image->nx, image->ny), fv_max(image->nz, image->nt)), image->nu) > INT16_MAX;
    image->nifti_type = is_two ? NIFTI_FTYPE_NIFTI2_1 : NIFTI_FTYPE_NIFTI1_1;
    image->iname_offset = (int64_t)((is_two ? sizeof stored->two : sizeof stored->one) + gap);
    const int failed =
        is_two ? nifti_convert_nim2n2hdr(image, &stored->two) : nifti_convert_nim2n1hdr(image, &stored->one);
    nifti_image_free(image);
    if (is_two) memcpy(stored->two.magic, "n+2\0\r\n\032\n", sizeof stored->two.magic);
    FV_REQUIRE(!failed, "NIfTI cannot describe it");
    return FV_OK;
}
