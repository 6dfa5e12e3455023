/* WAV and FLAC, from libsndfile. The axes are "TC", and an integer sample fills the top of its type. */
#include "common/text.h"
#include "common/units.h"

#include <fovea/file_format.h>
#include <fovea/platform.h>
#include <inttypes.h>
#include <math.h>
#include <sndfile.h>
#include <stdlib.h>

enum { FRAMES, CHANNELS };
enum { CHUNK_SAMPLES = 1 << 16, MOST_CHANNELS = 1024, MOST_FLAC_CHANNELS = 8 };

/* How samples are stored. Any other way is read as reals. The first row of a type is how it is written. */
static const struct coding {
    int subtype;
    fv_dtype dtype;
    int bits;
} codings[] = {{SF_FORMAT_PCM_16, FV_I16, 16}, {SF_FORMAT_PCM_32, FV_I32, 32}, {SF_FORMAT_PCM_24, FV_I32, 24},
               {SF_FORMAT_FLOAT, FV_F32, 32},  {SF_FORMAT_DOUBLE, FV_F64, 64}, {SF_FORMAT_PCM_U8, FV_I16, 8},
               {SF_FORMAT_PCM_S8, FV_I16, 8}};

static const struct {
    int code;
    const char *key;
} tags[] = {
    {SF_STR_TITLE, "sound.title"},     {SF_STR_ARTIST, "sound.artist"},       {SF_STR_ALBUM, "sound.album"},
    {SF_STR_DATE, "sound.date"},       {SF_STR_COMMENT, "sound.comment"},     {SF_STR_GENRE, "sound.genre"},
    {SF_STR_LICENSE, "sound.licence"}, {SF_STR_COPYRIGHT, "sound.copyright"}, {SF_STR_TRACKNUMBER, "sound.track"}};

#define SPEAKERS_KEY "channels.sound.speakers"

typedef struct sound {
    SNDFILE *file;
    SF_INFO info;
    fv_dtype dtype;
    int64_t next_frame;
    /* libsndfile calls back for its bytes, since it would not report a FLAC that meets a full disk. */
    const char *path;
    int descriptor;
    bool owns_descriptor;
    sf_count_t position, size;
    fv_text failure;
} sound;

static sf_count_t size_of(void *user) { return ((sound *)user)->size; }
static sf_count_t tell(void *user) { return ((sound *)user)->position; }

static sf_count_t seek(sf_count_t offset, int origin, void *user) {
    sound *self = user;
    const sf_count_t base = origin == SEEK_END ? self->size : origin == SEEK_CUR ? self->position : 0;
    return offset < -base || offset > INT64_MAX / 2 - base ? -1 : (self->position = base + offset);
}

static sf_count_t advance(sound *self, fv_status status, sf_count_t count) {
    if (status) snprintf(self->failure.text, sizeof self->failure.text, "%s", fv_last_error());
    if (status) return 0;
    self->position += count;
    self->size = fv_max(self->size, self->position);
    return count;
}

static sf_count_t read_bytes(void *bytes, sf_count_t count, void *user) {
    sound *self = user;
    count = fv_min(count, self->size - self->position);
    if (count <= 0) return 0;
    return advance(self, fv_read_at(self->descriptor, self->path, bytes, (size_t)count, (uint64_t)self->position),
                   count);
}

static sf_count_t write_bytes(const void *bytes, sf_count_t count, void *user) {
    sound *self = user;
    return advance(self, fv_write_at(self->descriptor, self->path, bytes, (size_t)count, (uint64_t)self->position),
                   count);
}

static fv_status check(const sound *self, bool succeeded, const char *problem) {
    if (*self->failure.text) return fv_fail(FV_ERROR_IO, "%s", self->failure.text);
    if (succeeded && !(self->file && sf_error(self->file))) return FV_OK;
    return fv_fail(FV_ERROR_IO, "%s (%s)", problem, sf_error(self->file) ? sf_strerror(self->file) : "it ends early");
}

static fv_status start(sound *self, int mode, const char *problem) {
    static SF_VIRTUAL_IO callbacks = {size_of, seek, read_bytes, write_bytes, tell};
    self->file = sf_open_virtual(&callbacks, mode, &self->info, self);
    return check(self, self->file, problem);
}

static fv_access whole_frames(const fv_description *description) {
    const int64_t *extents = description->shape.dims;
    const int64_t frames = fv_min(CHUNK_SAMPLES / extents[CHANNELS], fv_max(extents[FRAMES], 1));
    return (fv_access){.chunk = *FV_SHAPE(frames, extents[CHANNELS])};
}

/* ---- Reading ---- */

static bool is_wav(const uint8_t *start, size_t size) {
    return size >= 12 && !memcmp(start + 8, "WAVE", 4) &&
           (!memcmp(start, "RIFF", 4) || !memcmp(start, "RIFX", 4) || !memcmp(start, "RF64", 4));
}

static bool is_flac(const uint8_t *start, size_t size) {
    return size >= 4 && (!memcmp(start, "fLaC", 4) || !memcmp(start, "ID3", 3));
}

/* libsndfile takes what there is of a WAV that was cut short. One that was written to a pipe claims 2 or 4 GiB. */
static fv_status require_whole(const sound *self, int bits) {
    SF_CHUNK_INFO chunk = {.id = "data", .id_size = 4};
    const SF_CHUNK_ITERATOR *found = sf_get_chunk_iterator(self->file, &chunk);
    if (!found || sf_get_chunk_size(found, &chunk)) return FV_OK;
    const int64_t frames = chunk.datalen / ((int64_t)self->info.channels * bits / 8);
    const bool is_unknown = (chunk.datalen & INT32_MAX) >= 0x7FFF0000;
    FV_REQUIRE(is_unknown || frames <= self->info.frames, "the file is damaged: it has %" PRId64 " frames of %" PRId64,
               (int64_t)self->info.frames, frames);
    return FV_OK;
}

static fv_status read_frames(sound *self, void *samples, sf_count_t count, sf_count_t *got) {
    switch (self->dtype) {
    case FV_I16: *got = sf_readf_short(self->file, samples, count); break;
    case FV_I32: *got = sf_readf_int(self->file, samples, count); break;
    case FV_F64: *got = sf_readf_double(self->file, samples, count); break;
    default: *got = sf_readf_float(self->file, samples, count);
    }
    self->next_frame += *got;
    return check(self, true, "the file is damaged");
}

/* A FLAC that was written to a pipe does not say how long it is. */
static fv_status count_frames(sound *self) {
    void *samples = malloc(CHUNK_SAMPLES * sizeof(double));
    fv_status status = samples ? FV_OK : fv_out_of_memory();
    for (sf_count_t got = 1; got && status == FV_OK;)
        status = read_frames(self, samples, CHUNK_SAMPLES / self->info.channels, &got);
    free(samples);
    FV_TRY(status);
    sf_close(self->file);
    self->info = (SF_INFO){0};
    self->position = 0;
    FV_TRY(start(self, SFM_READ, "the file is damaged"));
    self->info.frames = self->next_frame;
    self->next_frame = 0;
    return FV_OK;
}

static fv_status read_tags(const sound *self, fv_description *description) {
    int speakers[MOST_CHANNELS];
    const int bytes = self->info.channels * (int)sizeof *speakers;
    if (sf_command(self->file, SFC_GET_CHANNEL_MAP_INFO, speakers, bytes))
        FV_TRY(fv_metadata_set(description, SPEAKERS_KEY, speakers, (size_t)bytes));
    for (size_t i = 0; i < FV_COUNT(tags); i++)
        FV_TRY(set_metadata_text(description, tags[i].key, sf_get_string(self->file, tags[i].code)));
    return FV_OK;
}

static fv_status open_sound(const fv_read_request *request, fv_description *description, fv_access *access,
                            void **file) {
    sound *self = *file = calloc(1, sizeof *self);
    if (!self) return fv_out_of_memory();
    uint64_t size;
    *self = (sound){.path = request->path, .dtype = FV_F32};
    FV_TRY(fv_open_regular(request->path, &self->descriptor, &size));
    self->owns_descriptor = true;
    self->size = (sf_count_t)size;
    FV_TRY(start(self, SFM_READ, "damaged or unsupported sound"));
    FV_REQUIRE(self->info.channels <= MOST_CHANNELS, "over %d channels are not supported", MOST_CHANNELS);
    const int container = self->info.format & SF_FORMAT_TYPEMASK;
    FV_REQUIRE(container == SF_FORMAT_FLAC || container == SF_FORMAT_WAV || container == SF_FORMAT_WAVEX ||
                   container == SF_FORMAT_RF64,
               "of sound, only WAV and FLAC are supported");
    for (const struct coding *row = codings; row < codings + FV_COUNT(codings); row++) {
        if (row->subtype != (self->info.format & SF_FORMAT_SUBMASK)) continue;
        self->dtype = row->dtype;
        if (row->bits < 8 * (int)fv_dtype_size(row->dtype)) description->bits = row->bits;
        if (container != SF_FORMAT_FLAC) FV_TRY(require_whole(self, row->bits));
    }
    const bool has_length = self->info.frames != SF_COUNT_MAX;
    if (!has_length) FV_TRY(count_frames(self));
    description->dtype = self->dtype;
    description->content = FV_SOUND;
    fv_describe_axes(description, "TC", FV_SHAPE(self->info.frames, self->info.channels));
    set_spacing(&description->axes[FRAMES], 1. / self->info.samplerate, "second");
    *access = whole_frames(description);
    access->in_order = !self->info.seekable || !has_length;
    return read_tags(self, description);
}

static fv_status read_sound(void *file, const fv_region *box, void *dense) {
    sound *self = file;
    const fv_span frames = box->spans[FRAMES];
    if (frames.begin != self->next_frame)
        FV_TRY(
            check(self, (self->next_frame = sf_seek(self->file, frames.begin, SEEK_SET)) >= 0, "the file is damaged"));
    sf_count_t got;
    FV_TRY(read_frames(self, dense, frames.end - frames.begin, &got));
    return check(self, got == frames.end - frames.begin, "the file is damaged");
}

/* ---- Writing ---- */

static int choose_format(int container, const fv_description *description, bool has_speakers) {
    const struct coding *row = codings;
    while (row->dtype != description->dtype) row++;
    if (row->dtype == FV_I32 && (container == SF_FORMAT_FLAC || description->bits == 24)) row++;
    const double bytes = (double)fv_shape_count(&description->shape) * row->bits / 8;
    if (container == SF_FORMAT_FLAC) return container | row->subtype;
    return (bytes > UINT32_MAX - 0x1p20 ? SF_FORMAT_RF64
            : has_speakers              ? SF_FORMAT_WAVEX
                                        : SF_FORMAT_WAV) |
           row->subtype;
}

static fv_status create_sound(int container, const fv_write_request *request, const fv_description *description,
                              fv_access *access, void **file) {
    const fv_axis *time = &description->axes[FRAMES];
    const double rate = round(1 / (time->spacing * factor_to(time, "second")));
    const int64_t channels = description->shape.dims[CHANNELS];
    const int most_channels = container == SF_FORMAT_FLAC ? MOST_FLAC_CHANNELS : MOST_CHANNELS;
    FV_REQUIRE(!request->compression, "sound has no choice of compression: write .wav or .flac");
    FV_REQUIRE(rate >= 1 && rate <= INT32_MAX, "sound needs a sample rate, and no input has one: give --sample-rate");
    FV_REQUIRE(channels >= 1 && channels <= most_channels, "the format holds 1 to %d channels, not %" PRId64,
               most_channels, channels);
    sound *self = *file = calloc(1, sizeof *self);
    if (!self) return fv_out_of_memory();
    const fv_metadata *speakers = fv_metadata_find(description, SPEAKERS_KEY);
    *self = (sound){.info = {0, (int)rate, (int)channels, choose_format(container, description, speakers), 0, 0},
                    .dtype = description->dtype,
                    .path = request->path,
                    .descriptor = request->descriptor};
    FV_TRY(start(self, SFM_WRITE, "the format cannot hold this sound"));
    sf_command(self->file, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE); /* it has the time of day */
    if (speakers && container != SF_FORMAT_FLAC && speakers->size == (size_t)channels * sizeof(int))
        sf_command(self->file, SFC_SET_CHANNEL_MAP_INFO, (void *)speakers->data, (int)speakers->size);
    for (size_t i = 0; i < FV_COUNT(tags); i++) {
        const char *value = metadata_text(description, tags[i].key);
        if (value && *value) sf_set_string(self->file, tags[i].code, value);
    }
    *access = whole_frames(description);
    access->in_order = true;
    return FV_OK;
}

static fv_status create_wav(const fv_write_request *request, const fv_description *description, fv_access *access,
                            void **file) {
    return create_sound(SF_FORMAT_WAV, request, description, access, file);
}

static fv_status create_flac(const fv_write_request *request, const fv_description *description, fv_access *access,
                             void **file) {
    return create_sound(SF_FORMAT_FLAC, request, description, access, file);
}

static fv_status write_sound(void *file, int level, const fv_region *box, const void *dense) {
    (void)level;
    sound *self = file;
    const sf_count_t count = box->spans[FRAMES].end - box->spans[FRAMES].begin;
    const sf_count_t written = self->dtype == FV_I16   ? sf_writef_short(self->file, dense, count)
                               : self->dtype == FV_I32 ? sf_writef_int(self->file, dense, count)
                               : self->dtype == FV_F32 ? sf_writef_float(self->file, dense, count)
                                                       : sf_writef_double(self->file, dense, count);
    return check(self, written == count, "cannot write the sound");
}

static fv_status finish_sound(void *file) {
    sound *self = file;
    const int failed = sf_close(self->file);
    self->file = NULL;
    return check(self, !failed, "cannot write the sound");
}

static void close_sound(void *file) {
    sound *self = file;
    if (self->file) sf_close(self->file);
    if (self->owns_descriptor) fv_close_descriptor(self->descriptor);
    free(self);
}

#define SOUND_FORMAT(...)                                                                                              \
    FV_FORMAT(__VA_ARGS__, .open = open_sound, .read = read_sound, .axes = "TC", .write = write_sound,                 \
              .finish = finish_sound, .close = close_sound)

FV_PLUGIN(registrar) {
    const uint64_t integers = FV_TYPE(FV_I16) | FV_TYPE(FV_I32);
    FV_TRY(fv_register_format(registrar, SOUND_FORMAT(.name = "wav", .extensions = ".wav", .recognises = is_wav,
                                                      .types = integers | FV_TYPE(FV_F32) | FV_TYPE(FV_F64),
                                                      .create = create_wav)));
    return fv_register_format(registrar, SOUND_FORMAT(.name = "flac", .extensions = ".flac", .recognises = is_flac,
                                                      .types = integers, .create = create_flac));
}
