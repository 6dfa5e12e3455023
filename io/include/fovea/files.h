/* Sources and sinks: files of any registered format, as arrays that are read or written a box at a time.
 * A format's plugin is loaded when such a file is first met. <fovea/job.h> runs a plan on them.
 *
 * Errors: FV_ERROR_IO for a file that cannot be read or written, FV_ERROR_UNSUPPORTED if this build lacks its library,
 * FV_ERROR_MEMORY if its coding exceeds the budget. Threads: one uses a source or a sink at a time. */
#ifndef FOVEA_FILES_H
#define FOVEA_FILES_H

#include <fovea/description.h>
#include <fovea/plan.h>

FV_BEGIN_DECLS

/* A remark for the user that is no error, such as a conversion that was made. */
typedef void (*fv_notice_fn)(void *user, const char *text);

typedef struct fv_file_options {
    size_t struct_size;
    int32_t level, series; /* of a source: 0 is the finest, and the first */
    const char *format;    /* of a sink; NULL leaves it to the extension */
    const char *compression;
    int32_t quality;          /* of lossy coding, 1 to 100; 0 for the default */
    int32_t descriptor;       /* if positive, an open file that stands in for the path, which is then only a name */
    const char *name;         /* of a sink's array, for a format that records one */
    uint64_t memory;          /* the budget of the run. Chunks take an eighth as much again, and at least 4 MiB */
    const char *spill_folder; /* for temporary files; NULL is the working directory */
    uint64_t flags;           /* FV_NO_SPILL */
    fv_notice_fn notice;
    void *user;
} fv_file_options;

#define FV_FILE_OPTIONS(...) FV_SIZED(fv_file_options, __VA_ARGS__)

/* The names of Fovea's own plugins for formats, whether or not this build has them; NULL past the end. */
FV_API const char *fv_format_plugin_name(int index);
/* Loads one before any file asks for it, or says why its formats are disabled. */
FV_API fv_status fv_format_plugin_load(const char *name);

/* ---- Sources ---- */

typedef struct fv_source fv_source;

/* Reads no more than the header, but copies a pipe, or "-" for standard input. The content tells the format. `options`
 * may be NULL. Without a budget, refuses a small file that claims over 512 MiB of memory or disk. */
FV_API fv_status fv_source_open(const char *path, const fv_file_options *options, fv_source **source);
FV_API const fv_description *fv_source_description(const fv_source *source);
/* An fv_stream_fn on an fv_source, which decodes only the chunks that the box touches. The values are as stored.
 * Refuses a box outside the array. */
FV_API fv_status fv_source_read(void *source, const fv_region *box, void *dense);
FV_API void fv_source_close(fv_source *source);

/* Of one channel, after slope and intercept, and without no-data, NaN and infinities. All are 0 if none is left. */
typedef struct fv_statistics {
    int64_t count;
    double least, most, mean, deviation;
    double low, high; /* the percentiles, interpolated as NumPy does, of the values rounded to float32 */
} fv_statistics;

/* Streams the source once, or twice for percentiles of wide types. `channel_axis` is -1 to take all values together;
 * otherwise `statistics` has room for its extent. `percentiles` is NULL, or a low and a high one from 0 to 100. */
FV_API fv_status fv_source_measure(fv_source *source, int channel_axis, const double percentiles[2],
                                   fv_statistics statistics[]);

/* ---- Sinks ---- */

typedef struct fv_sink fv_sink;

/* The axes may be in any order; refuses one that the format lacks unless its extent is 1, and a type that it lacks.
 * Nothing changes at `path` until the commit. `options` may be NULL. */
FV_API fv_status fv_sink_create(const char *path, const fv_description *description, const fv_file_options *options,
                                fv_sink **sink);
/* An fv_stream_fn on an fv_sink. Boxes come in any order, and must not overlap. */
FV_API fv_status fv_sink_write(void *sink, const fv_region *box, void *dense);
/* Writes all that is pending, so that several outputs can be complete before any is committed. Refuses a sink with
 * elements that were never written. */
FV_API fv_status fv_sink_finish(fv_sink *sink);
/* Finishes if need be, and puts the file at its path in one step. */
FV_API fv_status fv_sink_commit(fv_sink *sink);
/* Without a commit, no trace is left. */
FV_API void fv_sink_close(fv_sink *sink);

FV_END_DECLS
#endif
