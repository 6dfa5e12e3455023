/* No system call replaces two files at once. So where the old file may depend on FILE.data, the new data first gets an
 * interim name, and a new file that uses that name takes the old one's place. FILE.data is then free to be replaced. */
#include "platform/pair.h"

#include "platform/system.h"

enum { FINAL = -1 };

typedef struct saving {
    const fv_pair *pair;
    fv_draft *head, *data;
} saving;

/* One name of the data, beside the file itself and beside the path that leads to it. */
typedef struct data_paths {
    char real[2 * FV_PATH_SIZE], linked[2 * FV_PATH_SIZE];
} data_paths;

static data_paths paths_of(const saving *job, int interim) {
    const char *file = fv_draft_path(job->head), *path = job->pair->path;
    data_paths paths;
    snprintf(paths.real, sizeof paths.real, interim == FINAL ? "%s.data" : "%s.data.interim%d", file, interim);
    snprintf(paths.linked, sizeof paths.linked, "%.*s%.*s", (int)fv_folder_length(path), path, FV_PATH_SIZE,
             paths.real + fv_folder_length(file));
    return paths;
}

static bool is_taken(const saving *job, int interim) {
    const data_paths paths = paths_of(job, interim);
    return fv_path_facts(paths.real).kind != FV_PATH_ABSENT || fv_path_facts(paths.linked).kind != FV_PATH_ABSENT;
}

static void remove_interim(const saving *job, int interim) {
    const data_paths paths = paths_of(job, interim);
    fv_system_remove(paths.linked);
    fv_system_remove(paths.real);
}

static fv_status publish(const saving *job, int interim, fv_draft *head) {
    const data_paths paths = paths_of(job, interim);
    FV_TRY(job->pair->write_head(job->pair->user, head, paths.real + fv_folder_length(paths.real)));
    FV_TRY(fv_draft_commit_as(job->data, paths.real));
    FV_TRY(fv_commit_link(paths.linked, paths.real));
    return fv_draft_commit(head);
}

static fv_status publish_interim(const saving *job, int interim) {
    fv_draft *head = NULL;
    FV_TRY(fv_draft_create(job->pair->path, &head));
    const fv_status status = publish(job, interim, head);
    if (!fv_draft_is_placed(head)) remove_interim(job, interim);
    fv_draft_destroy(head);
    return status;
}

static fv_status save(saving *job) {
    FV_TRY(fv_draft_create(job->pair->path, &job->head));
    FV_TRY(fv_draft_create(paths_of(job, FINAL).real, &job->data));
    fv_draft_imitate(job->data, job->pair->path);
    FV_TRY(job->pair->write_data(job->pair->user, job->data));
    int interims = 0;
    while (is_taken(job, interims)) interims++; /* left by crashes, and perhaps in use */
    if (is_taken(job, FINAL)) FV_TRY(publish_interim(job, interims++));
    FV_TRY(publish(job, FINAL, job->head));
    while (interims) remove_interim(job, --interims);
    return FV_OK;
}

fv_status fv_save_pair(const fv_pair *pair) {
    saving job = {.pair = pair};
    const fv_status status = save(&job);
    fv_draft_destroy(job.head);
    fv_draft_destroy(job.data);
    return status;
}
