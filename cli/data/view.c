#include "view.h"

enum { PIECE_BYTES = 1 << 20 };

/* A box of the tensor, and the dense array of a box around it. */
typedef struct part {
    fv_region box;
    void *dense;
    int64_t first; /* where `box` starts in it */
    int64_t strides[FV_MAX_RANK];
} part;

int64_t view_file_extent(const view *seen, int axis) {
    return seen->file_axis[axis] == NO_AXIS ? 1 : seen->file.shape.dims[seen->file_axis[axis]];
}

static int64_t length_of(fv_span span) { return span.end - span.begin; }

static void find_strides(const fv_region *box, int64_t strides[]) {
    for (int64_t axis = box->rank - 1, stride = 1; axis >= 0; stride *= length_of(box->spans[axis--]))
        strides[axis] = stride;
}

/* The box of the file that holds a part. It has all the channels. */
static fv_region file_box_of(const view *seen, const fv_region *box) {
    fv_region held = fv_region_whole(&seen->file.shape);
    for (int axis = 0; axis < box->rank; axis++) {
        if (axis == seen->channel_axis || seen->file_axis[axis] == NO_AXIS) continue;
        const fv_span span = box->spans[axis];
        const int64_t extent = view_file_extent(seen, axis);
        held.spans[seen->file_axis[axis]] =
            seen->flipped[axis] ? (fv_span){extent - span.end, extent - span.begin} : span;
    }
    return held;
}

/* Steps `index` to the next line along `inner`, and says whether there is one. */
static bool next_line(int64_t index[], const fv_shape *extents, int inner) {
    for (int axis = (int)extents->rank - 1; axis >= 0; axis--) {
        if (axis == inner) continue;
        if (++index[axis] < extents->dims[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

/* Converts between a part and `seen->piece`, which holds the box `held` of the file. */
static fv_status convert_piece(const view *seen, const part *piece, const fv_region *held) {
    const fv_shape extents = fv_region_shape(&piece->box);
    int64_t held_strides[FV_MAX_RANK], steps[FV_MAX_RANK] = {0}, origin = 0;
    find_strides(held, held_strides);
    int inner = NO_AXIS;
    for (int axis = 0; axis < extents.rank; axis++) {
        if (axis == seen->channel_axis || seen->file_axis[axis] == NO_AXIS) continue;
        steps[axis] = (seen->flipped[axis] ? -1 : 1) * held_strides[seen->file_axis[axis]];
        if (steps[axis] < 0) origin -= steps[axis] * (extents.dims[axis] - 1);
        if (extents.dims[axis] > 1) inner = axis;
    }
    const int64_t count = inner == NO_AXIS ? 1 : extents.dims[inner];
    const int64_t channel_stride = seen->file_channel_axis == NO_AXIS ? 0 : held_strides[seen->file_channel_axis];

    int64_t index[FV_MAX_RANK] = {0};
    do {
        line in_file = {seen->piece, seen->file.dtype, origin, inner == NO_AXIS ? 0 : steps[inner]};
        line in_tensor = {piece->dense, seen->dtype, piece->first, inner == NO_AXIS ? 0 : piece->strides[inner]};
        for (int axis = 0; axis < extents.rank; axis++) {
            in_file.first += index[axis] * steps[axis];
            in_tensor.first += index[axis] * piece->strides[axis];
        }
        const int channels = seen->channel_axis;
        const channel_mix *mix =
            &seen->mixes[channels == NO_AXIS ? 0 : piece->box.spans[channels].begin + index[channels]];
        if (seen->writes) in_file.first += mix->channels[0] * channel_stride;
        FV_TRY(about(seen->file.path, seen->writes ? convert_line(in_tensor, 0, mix, in_file, count)
                                                   : convert_line(in_file, channel_stride, mix, in_tensor, count)));
    } while (next_line(index, &extents, inner));
    return FV_OK;
}

static fv_status transfer_piece(const view *seen, const part *piece, const fv_region *held) {
    const int channels = seen->channel_axis;
    const bool keeps_channels =
        channels != NO_AXIS && length_of(piece->box.spans[channels]) < seen->shape.dims[channels];
    if (!seen->writes || keeps_channels) FV_TRY(file_read(&seen->file, held, seen->piece));
    FV_TRY(convert_piece(seen, piece, held));
    return seen->writes ? file_write(&seen->file, held, seen->piece) : FV_OK;
}

/* The axis, longer than 1 in the box, that is outermost in the file; halving it keeps the file's runs long. */
static int outermost_axis(const view *seen, const fv_region *box) {
    int found = NO_AXIS;
    for (int axis = 0; axis < box->rank; axis++) {
        if (axis == seen->channel_axis || length_of(box->spans[axis]) == 1) continue;
        if (found == NO_AXIS || seen->file_axis[axis] < seen->file_axis[found]) found = axis;
    }
    return found;
}

static part cut(const part *whole, int axis, int64_t begin, int64_t end) {
    part piece = *whole;
    piece.box.spans[axis] = (fv_span){begin, end};
    piece.first += (begin - whole->box.spans[axis].begin) * whole->strides[axis];
    return piece;
}

static fv_status transfer_halves(const view *seen, const part *whole) {
    const fv_region held = file_box_of(seen, &whole->box);
    const fv_shape extents = fv_region_shape(&held);
    const int axis = outermost_axis(seen, &whole->box);
    if (axis == NO_AXIS || fv_shape_count(&extents) * (int64_t)fv_dtype_size(seen->file.dtype) <= PIECE_BYTES)
        return transfer_piece(seen, whole, &held);
    const fv_span span = whole->box.spans[axis];
    const int64_t middle = span.begin + length_of(span) / 2;
    const part low = cut(whole, axis, span.begin, middle), high = cut(whole, axis, middle, span.end);
    FV_TRY(transfer_halves(seen, &low));
    return transfer_halves(seen, &high);
}

fv_status view_transfer(void *user, const fv_region *box, void *dense) {
    view *seen = user;
    if (fv_region_empty(box)) return FV_OK;
    if (!seen->mixes) return seen->writes ? file_write(&seen->file, box, dense) : file_read(&seen->file, box, dense);
    if (!seen->piece) {
        const int64_t channels =
            seen->file_channel_axis == NO_AXIS ? 1 : seen->file.shape.dims[seen->file_channel_axis];
        seen->piece = allocate((size_t)fv_max(PIECE_BYTES / sizeof(double), channels), sizeof(double));
    }
    part whole = {.box = *box, .dense = dense};
    find_strides(box, whole.strides);
    return transfer_halves(seen, &whole);
}

fv_data view_data(view *seen) {
    if (!seen->mixes && seen->file.memory)
        return *FV_DATA(.dtype = seen->dtype, .shape = &seen->shape, .data = seen->file.memory);
    return *FV_DATA(.dtype = seen->dtype, .shape = &seen->shape, .stream = view_transfer, .user = seen);
}

void view_close(view *seen) {
    file_close(&seen->file);
    free(seen->mixes);
    free(seen->piece);
    seen->mixes = NULL;
    seen->piece = NULL;
}
