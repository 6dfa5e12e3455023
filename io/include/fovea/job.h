/* Running a plan from files to files: axes are matched by meaning, values are normalised, and what an input says about
 * its place, its scale and its no-data carries over to the outputs. fv_run_files() does it all.
 *
 * Errors are those of <fovea/files.h> and of a run. Messages name options as the command spells them.
 * Threads: one uses a job and its plan at a time, and callbacks come on that thread. */
#ifndef FOVEA_JOB_H
#define FOVEA_JOB_H

#include <fovea/files.h>

FV_BEGIN_DECLS

/* ---- Settings ---- */

/* How files become tensors and tensors become files. */
typedef struct fv_settings fv_settings;

FV_API fv_status fv_settings_create(fv_settings **settings);
FV_API void fv_settings_destroy(fv_settings *settings);
/* Sets one by the name of the command's option, such as "mean" to "0.485,0.456,0.406"; a switch takes NULL. A name may
 * have '_' for '-'. FV_ERROR_NOT_FOUND for an unknown one. A refusal reads "NAME needs WHAT, not 'TEXT'". */
FV_API fv_status fv_settings_set(fv_settings *settings, const char *name, const char *text);

typedef struct fv_setting_info {
    const char *name;
    const char *value; /* an example; NULL for a switch, and "[=...]" where it may be left out */
    const char *help;
    bool is_for_outputs;
} fv_setting_info;

/* NULL past the last. It lives for ever. */
FV_API const fv_setting_info *fv_setting_at(int index);

/* ---- Files ---- */

/* The path of an input may also be "-", a pipe, or numbers such as "0.5" or "480,640" where no file has that name.
 * That of an output may be NULL, to discard it; and for fv_each_file(), "-" or a pipe. */
typedef struct fv_file {
    const char *port; /* the model's input or output; NULL where it has only one */
    const char *path;
    /* These are for fv_each_file() to set, where the file is one frame of a stream: */
    const char *format;
    int64_t descriptor;
} fv_file;

typedef struct fv_file_list {
    int64_t count;
    const fv_file *items;
} fv_file_list;

/* FV_FILES(.inputs = FV_LIST(fv_file, {.path = "scene.tif"}), .outputs = FV_LIST(fv_file, {.path = "labels.tif"})) */
typedef struct fv_files {
    size_t struct_size;
    fv_file_list inputs, outputs;
    const fv_settings *settings; /* NULL for the defaults */
    const fv_region *region;     /* the part of the one output to compute; NULL for all */
    fv_notice_fn notice;
    void *user;
} fv_files;

#define FV_FILES(...) FV_SIZED(fv_files, __VA_ARGS__)

/* fv_each_file(), with a job on the plan for each. Inputs and outputs that have no file stay as they are bound. */
FV_API fv_status fv_run_files(fv_plan *plan, const fv_files *files);

/* Whether `files` stands for several runs: a folder, a pattern with * or ?, several files for one input, or the frames
 * of a video or a pipe. */
FV_API bool fv_files_are_many(const fv_files *files);
/* Calls `run` with the files of each run, in which {name} in an output's path has become an input's name without its
 * extension, and {frame} the number of the run. A file that fails gets a notice, the others still run, and the call
 * then fails; a frame that fails, or FV_ERROR_CANCELLED, ends it. */
FV_API fv_status fv_each_file(const fv_files *files, fv_status (*run)(void *user, const fv_files *one), void *user);

/* ---- One run, step by step ---- */

typedef struct fv_job fv_job;

/* Reads the headers of the inputs, and matches them to the graph's. Of `options`, which may be NULL, the budget, the
 * layout and the place for temporary files count. The settings are borrowed until the job is closed. */
FV_API fv_status fv_job_open(const fv_graph *graph, const fv_options *options, const fv_files *files, fv_job **job);
/* The same, for the graph and the options of a plan. */
FV_API fv_status fv_job_open_for(const fv_plan *plan, const fv_files *files, fv_job **job);
/* Before the plan, if it was bound to one, whose ports it unbinds. Outputs that are not complete leave no trace, but a
 * folder that can resume stays if the run was cancelled. */
FV_API void fv_job_close(fv_job *job);

/* The type and the shape of an input that has a file, and the stream that converts it. Borrowed from the job. */
FV_API fv_status fv_job_input(fv_job *job, const char *port, const fv_data **data);
/* The path of an input that is far larger decoded than stored, or NULL. Such a file deserves a budget unasked. */
FV_API const char *fv_job_dense_input(const fv_job *job);

/* Moves the setting "argmax", if there is one, into an inferred graph, where a device computes it. Otherwise labels are
 * taken on the way to the file, as a sliding window needs. */
FV_API fv_status fv_job_append_argmax(fv_job *job, fv_graph *graph);

/* Binds the inputs to a plan of that graph, or of a rewrite that has its ports. */
FV_API fv_status fv_job_bind(fv_job *job, fv_plan *plan);
/* Binds, plans and tries the outputs, so that what must be refused is. Reads no data and leaves no file. */
FV_API fv_status fv_job_prepare(fv_job *job, fv_plan *plan);
/* After that: the most that temporary files take, the plan's and the files' own. */
FV_API uint64_t fv_job_disk_bytes(const fv_job *job);
/* Binds, runs, and completes every output under no name. A job runs once. */
FV_API fv_status fv_job_run(fv_job *job, fv_plan *plan);
/* Gives the outputs their names. */
FV_API fv_status fv_job_commit(fv_job *job);

FV_END_DECLS
#endif
