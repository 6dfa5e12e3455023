/* Which axis of a file goes to which of a model's input. */
#include "reader.h"

#include <fovea/options.h>

/* Those that may be a model's depth or its batch, in the order in which they are taken for depth. */
static const fv_axis_kind stacks[] = {FV_AXIS_Z, FV_AXIS_PAGE, FV_AXIS_TIME};

bool has_channels_last(const fv_shape *shape, fv_layout layout) {
    return layout ? layout == FV_CHANNELS_LAST : shape && fv_has_channels_last(shape);
}

int channel_axis_of(int64_t rank, bool channels_last) {
    if (rank < 3) return NO_AXIS;
    return channels_last ? (int)rank - 1 : rank > 3;
}

static void take_extents(reader *input) {
    for (int axis = 0; axis < input->shape.rank; axis++)
        input->shape.dims[axis] = extent_on(&input->upright.shape, input->file_axes[axis]);
}

/* ---- Bare arrays ---- */

/* Whether an array that lacks only the batch axis has the channels at its other end. */
static bool is_interleaved(const fv_shape *stored, const fv_shape *declared) {
    return declared->rank >= 4 && stored->rank == declared->rank - 1 && stored->dims[0] != declared->dims[1] &&
           stored->dims[stored->rank - 1] == declared->dims[1];
}

/* An array may lack leading axes that can be 1. */
static fv_status match_bare(reader *input, const fv_shape *declared, fv_layout layout) {
    const fv_shape *stored = &input->upright.shape;
    const int missing = declared && declared->rank > stored->rank ? (int)(declared->rank - stored->rank) : 0;
    for (int axis = 0; axis < missing; axis++)
        FV_REQUIRE(declared->dims[axis] == 1 || declared->dims[axis] == FV_DYNAMIC,
                   "its shape is %s, but the model takes %s; --axes says what its axes mean",
                   fv_shape_text(stored).text, fv_shape_text(declared).text);
    input->shape.rank = stored->rank + missing;
    for (int axis = 0; axis < input->shape.rank; axis++)
        input->file_axes[axis] = axis < missing ? NO_AXIS : axis - missing;
    if (missing && is_interleaved(stored, declared))
        for (int axis = 1; axis < input->shape.rank; axis++)
            input->file_axes[axis] = axis > 1 ? axis - 2 : (int)stored->rank - 1;
    take_extents(input);
    input->channel_axis = channel_axis_of(input->shape.rank, has_channels_last(declared, layout));
    input->band_axis = input->channel_axis == NO_AXIS ? NO_AXIS : input->file_axes[input->channel_axis];
    if (missing)
        io_notice(&input->source->options, "%s: taking %s as %s", input->source->path, fv_shape_text(stored).text,
                  fv_shape_text(&input->shape).text);
    return FV_OK;
}

/* ---- What the file's axes mean ---- */

/* An axis of extent 1 gives way to one that takes its meaning. */
static void give_meaning(fv_description *file, int axis, fv_axis_kind kind) {
    const int holder = fv_find_axis(file, kind);
    if (holder != NO_AXIS) file->axes[holder].kind = file->axes[axis].kind;
    file->axes[axis].kind = kind;
}

/* The letters are for all axes, or for those longer than 1. */
static fv_status relabel(fv_description *file, const char *letters) {
    const bool names_all = (int64_t)strlen(letters) == file->shape.rank;
    size_t named = 0;
    for (int axis = 0; axis < file->shape.rank; axis++) named += names_all || file->shape.dims[axis] > 1;
    FV_REQUIRE(named == strlen(letters), "it is %s, so --axes needs %zu letters, not %s", fv_axes_text(file).text,
               named, letters);
    for (int axis = 0; axis < file->shape.rank; axis++) {
        if (!names_all && file->shape.dims[axis] <= 1) continue;
        give_meaning(file, axis, *letters == 'N' ? FV_AXIS_PAGE : kind_of_letter(*letters));
        letters++;
    }
    return FV_OK;
}

static void turn_upright(reader *input) {
    static const struct {
        bool transposes, flips_rows, flips_columns;
    } turns[9] = {[2] = {0, 0, 1}, {0, 1, 1}, {0, 1, 0}, {1, 0, 0}, {1, 1, 0}, {1, 1, 1}, {1, 0, 1}};
    fv_description *file = &input->upright;
    const int turn = file->orientation, stored[2] = {fv_find_axis(file, FV_AXIS_X), fv_find_axis(file, FV_AXIS_Y)};
    file->orientation = 0;
    if (turn < 2 || turn > 8 || stored[0] == NO_AXIS || stored[1] == NO_AXIS) return;
    input->flipped[stored[0]] = turns[turn].flips_columns;
    input->flipped[stored[1]] = turns[turn].flips_rows;
    for (int row = 0; row < 3; row++) {
        double *terms = file->affine[row];
        for (int i = 0; i < 2; i++) {
            if (!input->flipped[stored[i]]) continue;
            terms[3] += terms[i] * (double)file->shape.dims[stored[i]];
            terms[i] = -terms[i];
        }
        const double along_x = terms[0];
        terms[0] = terms[turns[turn].transposes];
        terms[turns[turn].transposes] = along_x;
    }
    if (turns[turn].transposes) give_meaning(file, stored[0], FV_AXIS_Y);
}

static fv_status choose_places(reader *input) {
    for (size_t i = 0; i < FV_COUNT(stacks); i++) {
        const int64_t place = input->settings->at[stacks[i]] - 1;
        FV_REQUIRE(place < fv_axis_extent(&input->upright, stacks[i]), "it is %s, so there is no --at %c=%" PRId64,
                   fv_axes_text(&input->upright).text, letter_of_kind(stacks[i]), place);
        if (place > 0) input->at[fv_find_axis(&input->upright, stacks[i])] = place;
    }
    return FV_OK;
}

/* ---- What the model's axes mean ---- As letters, with N for an axis of no meaning. */

static int64_t open_extent(const reader *input, fv_axis_kind kind) {
    return input->settings->at[kind] ? 1 : fv_axis_extent(&input->upright, kind);
}

static char next_stack(const reader *input, const word *letters) {
    for (size_t i = 0; i < FV_COUNT(stacks); i++)
        if (open_extent(input, stacks[i]) > 1 && !strchr(letters->text, letter_of_kind(stacks[i])))
            return letter_of_kind(stacks[i]);
    return 'N';
}

/* A scan's fourth axis often holds its modalities, whatever its unit says. */
static void take_time_as_channels(reader *input, int64_t wanted) {
    fv_description *file = &input->upright;
    if (wanted <= 1 || file->content == FV_PICTURE || fv_axis_extent(file, FV_AXIS_CHANNEL) > 1 ||
        open_extent(input, FV_AXIS_TIME) != wanted)
        return;
    give_meaning(file, fv_find_axis(file, FV_AXIS_TIME), FV_AXIS_CHANNEL);
    io_notice(&input->source->options, "%s: taking its %" PRId64 " times as channels", input->source->path, wanted);
}

static word blank_letters(int64_t rank) {
    word letters = {""};
    memset(letters.text, 'N', (size_t)rank);
    return letters;
}

static word letters_for_image(reader *input, const fv_shape *declared, fv_layout layout) {
    const bool has_stack = next_stack(input, &(word){""}) != 'N';
    const int rank = declared ? (int)declared->rank : has_stack ? 5 : 4;
    const bool is_plain_stack = rank == 3 && has_stack && fv_axis_extent(&input->upright, FV_AXIS_CHANNEL) == 1;
    const int channel_axis = is_plain_stack ? NO_AXIS : channel_axis_of(rank, has_channels_last(declared, layout));
    if (declared && channel_axis != NO_AXIS) take_time_as_channels(input, declared->dims[channel_axis]);
    word letters = blank_letters(rank);
    const char *plane = "XY";
    for (int axis = rank - 1; axis >= 0; axis--)
        letters.text[axis] = (char)(axis == channel_axis ? 'C' : *plane ? *plane++ : next_stack(input, &letters));
    return letters;
}

static word letters_for_signal(const reader *input, const fv_shape *declared, fv_layout layout) {
    const int64_t rank = declared ? declared->rank : 3, channels = fv_axis_extent(&input->upright, FV_AXIS_CHANNEL);
    const bool is_last =
        layout ? layout == FV_CHANNELS_LAST
               : declared && rank >= 2 && declared->dims[rank - 1] == channels && declared->dims[rank > 2] != channels;
    word letters = blank_letters(rank);
    if (rank) letters.text[rank - 1 - (is_last && rank > 1)] = 'T';
    if (rank > 1) letters.text[is_last ? rank - 1 : rank > 2] = 'C';
    return letters;
}

static fv_status refuse_left_over(const reader *input, const fv_shape *declared, const word *letters,
                                  fv_axis_kind kind) {
    const char letter = letter_of_kind(kind);
    fv_text remedy = {""};
    if (kind && kind != FV_AXIS_X && kind != FV_AXIS_Y) io_extend(&remedy, "take one with --at %c=0, or ", letter);
    return fv_fail(
        FV_ERROR_INVALID,
        "it is %s, and the model takes %s %s, which has no axis for %c: %sname the axes with --axes or --model-axes",
        fv_axes_text(&input->upright).text, letters->text, declared ? fv_shape_text(declared).text : "of any size",
        letter, remedy.text);
}

static fv_status match_letters(reader *input, const fv_shape *declared, const word *letters) {
    const fv_description *file = &input->upright;
    const char *channel = strchr(letters->text, 'C');
    input->shape.rank = (int64_t)strlen(letters->text);
    FV_REQUIRE(!declared || declared->rank == input->shape.rank, "the model takes %s, so --model-axes cannot be %s",
               fv_shape_text(declared).text, letters->text);
    for (int axis = 0; axis < file->shape.rank; axis++) {
        const fv_axis_kind kind = file->axes[axis].kind;
        const bool is_taken = kind == FV_AXIS_CHANNEL || input->settings->at[kind] ||
                              (kind && strchr(letters->text, letter_of_kind(kind)));
        if (!is_taken && file->shape.dims[axis] != 1) return refuse_left_over(input, declared, letters, kind);
    }
    for (int axis = 0; axis < input->shape.rank; axis++) {
        const fv_axis_kind kind = kind_of_letter(letters->text[axis]);
        input->file_axes[axis] = kind && !input->settings->at[kind] ? fv_find_axis(file, kind) : NO_AXIS;
    }
    take_extents(input);
    input->band_axis = fv_find_axis(file, FV_AXIS_CHANNEL);
    input->channel_axis = channel ? (int)(channel - letters->text) : NO_AXIS;
    if (!channel) return FV_OK;
    /* Channels that were put in the batch's place are as many as they are. */
    const bool is_batch = input->channel_axis == 0 && strchr(letters->text, 'N');
    input->shape.dims[input->channel_axis] = declared && !is_batch ? declared->dims[input->channel_axis] : FV_DYNAMIC;
    return FV_OK;
}

fv_status reader_match_axes(reader *input, const fv_shape *declared, fv_layout layout) {
    const fv_settings *settings = input->settings;
    fv_description *file = &input->upright;
    FV_TRY(fv_description_copy(file, &input->source->description));
    if (*settings->axes.text) FV_TRY(relabel(file, settings->axes.text));
    for (int axis = 0; axis < file->shape.rank; axis++) input->is_named |= file->axes[axis].kind != FV_AXIS_UNKNOWN;
    turn_upright(input);
    FV_TRY(choose_places(input));
    FV_REQUIRE(input->is_named || !*settings->model_axes.text,
               "its axes have no meaning, so --model-axes needs --axes");
    if (!input->is_named) return match_bare(input, declared, layout);
    const word letters = *settings->model_axes.text                 ? settings->model_axes
                         : fv_find_axis(file, FV_AXIS_X) != NO_AXIS ? letters_for_image(input, declared, layout)
                                                                    : letters_for_signal(input, declared, layout);
    return match_letters(input, declared, &letters);
}
