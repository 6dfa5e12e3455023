/* Many runs from one list of files. One input leads, with its files or its frames; the paths of the others, and of the
 * outputs, follow it through {name} and {frame}. */
#include "catalogue.h"
#include "frames.h"
#include "listing.h"
#include "settings.h"
#include "source.h"

enum { MOST_NAMED_FAILURES = 3 };

typedef fv_status run_fn(void *user, const fv_files *one);

typedef struct batch {
    fv_files given;
    fv_file_options telling; /* for notices */
    run_fn *run;
    void *user;
    const fv_file *leader; /* NULL if no input stands for several */
    const char *frame_format;
    int64_t runs;

    fv_file *files;       /* of one run: the inputs, then the outputs */
    char **paths;         /* that were made for them */
    frame_writer *videos; /* for each output; without a path where it is none */
} batch;

/* ---- What the files ask for ---- */

static bool is_template(const char *path) { return strstr(path, "{name}") || strstr(path, "{frame}"); }

static bool is_video(const fv_files *files, const char *path) {
    const char *format = settings_or_defaults(files->settings)->output_format.text;
    if (!path || is_template(path)) return false;
    return is_pipe(path) ||
           (*format ? strcmp(format, "y4m") == 0 || strcmp(format, "raw") == 0 : has_video_extension(path));
}

static bool is_same_port(const fv_file *a, const fv_file *b) {
    return !a->port || !b->port || strcmp(a->port, b->port) == 0;
}

static bool takes_many(const fv_files *files) {
    bool found = false;
    for (const fv_file *output = files->outputs.items; output < files->outputs.items + files->outputs.count; output++) {
        if (output->path && !is_template(output->path) && !is_video(files, output->path)) return false;
        found |= output->path != NULL;
    }
    return found;
}

static bool has_frames(const fv_files *files, const char *path) {
    if (is_pipe(path) || has_video_extension(path)) return true;
    if (fv_path_facts(path).kind != FV_PATH_FILE) return false;
    return is_raw_frames(path) && settings_or_defaults(files->settings)->frame_size.rank;
}

/* A file of pictures may hold several, which only matters where each has a place to go. */
static bool may_have_frames(const fv_files *files, const char *path) {
    for (const fv_file *output = files->outputs.items; output < files->outputs.items + files->outputs.count; output++)
        if (output->path && !strstr(output->path, "{frame}") && !is_video(files, output->path)) return false;
    return takes_many(files) && fv_path_facts(path).kind == FV_PATH_FILE && may_hold_pictures(path);
}

static bool is_repeated(const fv_files *files, const fv_file *input) {
    for (const fv_file *other = files->inputs.items; other < files->inputs.items + files->inputs.count; other++)
        if (other != input && is_same_port(input, other)) return true;
    return false;
}

static const fv_file *find_leader(const fv_files *files) {
    for (const fv_file *input = files->inputs.items; input < files->inputs.items + files->inputs.count; input++)
        if (input->path && input->descriptor <= 0 && !is_template(input->path) &&
            (names_many(input->path) ||
             (takes_many(files) && (is_repeated(files, input) || has_frames(files, input->path)))))
            return input;
    const fv_file *first = files->inputs.items;
    return files->inputs.count && first->path && first->descriptor <= 0 && may_have_frames(files, first->path) ? first
                                                                                                               : NULL;
}

static fv_status copy_files(fv_files *copy, const fv_files *files) {
    static const fv_file none[1];
    FV_TRY(io_copy_sized(copy, sizeof *copy, files));
    if (!copy->inputs.count) copy->inputs.items = none;
    if (!copy->outputs.count) copy->outputs.items = none;
    return FV_OK;
}

bool fv_files_are_many(const fv_files *files) {
    fv_files own = {0};
    return copy_files(&own, files) == FV_OK && find_leader(&own);
}

/* ---- One run ---- */

/* A name is put in as it is, even if it holds braces. */
static fv_status fill_template(const char *path, const char *name, int64_t number, char **filled) {
    const size_t longest = (size_t)fv_max((int64_t)strlen(name), 20);
    char *end = *filled = malloc(strlen(path) * (1 + longest) + 1);
    if (!end) return fv_out_of_memory();
    while (*path) {
        const bool is_name = strncmp(path, "{name}", 6) == 0, is_frame = strncmp(path, "{frame}", 7) == 0;
        if (is_name) end = stpcpy(end, name);
        if (is_frame) end += snprintf(end, longest + 1, "%06" PRId64, number);
        if (!is_name && !is_frame) *end++ = *path;
        path += is_name ? 6 : is_frame ? 7 : 1;
    }
    *end = '\0';
    return FV_OK;
}

static fv_status follow(batch *self, int64_t place, const fv_file *given, const char *name) {
    self->files[place] = *given;
    if (!given->path || !is_template(given->path)) return FV_OK;
    free(self->paths[place]);
    FV_TRY(fill_template(given->path, name, self->runs + 1, &self->paths[place]));
    self->files[place].path = self->paths[place];
    return FV_OK;
}

static fv_status prepare_output(batch *self, const fv_file *given, fv_file *output, frame_writer *video) {
    if (video->path) {
        const char *chosen = settings_or_defaults(self->given.settings)->output_format.text;
        const fv_format *format;
        int descriptor = 0;
        const char *name = *chosen                                                    ? chosen
                           : catalogue_extension_length(io_name_of(video->path).text) ? NULL
                                                                                      : self->frame_format;
        FV_TRY(io_about(video->path, catalogue_find_writer(video->path, name, &format)));
        FV_TRY(frame_writer_begin(video, &descriptor));
        *output = (fv_file){output->port, output->path, format->name, descriptor};
    } else if (given->path && is_template(given->path) && fv_folder_length(output->path)) {
        char folder[FV_PATH_SIZE];
        snprintf(folder, sizeof folder, "%.*s", (int)fv_folder_length(output->path), output->path);
        FV_TRY(fv_make_folders(folder, false));
    }
    return FV_OK;
}

/* `leading` stands in for the leader, if there is one. */
static fv_status run_once(batch *self, const fv_file *leading, const char *name) {
    const fv_file_list *inputs = &self->given.inputs, *outputs = &self->given.outputs;
    fv_files one = self->given;
    one.inputs = (fv_file_list){0, self->files};
    for (const fv_file *input = inputs->items; input < inputs->items + inputs->count; input++) {
        if (input == self->leader)
            self->files[one.inputs.count++] = *leading;
        else if (!self->leader || !is_same_port(input, self->leader))
            FV_TRY(follow(self, one.inputs.count++, input, name));
    }
    fv_file *made = self->files + inputs->count;
    one.outputs.items = made;
    for (int64_t i = 0; i < outputs->count; i++) {
        FV_TRY(follow(self, inputs->count + i, &outputs->items[i], name));
        FV_TRY(prepare_output(self, &outputs->items[i], &made[i], &self->videos[i]));
    }
    self->runs++;
    FV_TRY(self->run(self->user, &one));
    for (int64_t i = 0; i < outputs->count; i++)
        if (self->videos[i].path) FV_TRY(frame_writer_end(&self->videos[i], made[i].format));
    return FV_OK;
}

/* ---- Frames ---- */

static fv_status run_each_frame(batch *self, frame_reader *frames) {
    const char *path = self->leader->path;
    const fv_file_list *outputs = &self->given.outputs;
    const fv_text stem = strcmp(path, "-") == 0 ? (fv_text){"stdin"} : stem_of(path);
    self->frame_format = frames->format;
    for (int descriptor; true;) {
        FV_TRY(frame_reader_next(frames, &descriptor));
        FV_REQUIRE(descriptor || self->runs, "%s is empty", path);
        if (!descriptor) return FV_OK;
        for (int64_t i = 0; i < outputs->count && self->runs; i++)
            FV_REQUIRE(!outputs->items[i].path || self->videos[i].path || strstr(outputs->items[i].path, "{frame}"),
                       "%s: " FV_SEVERAL_FRAMES, path);
        const int64_t number = self->runs + 1;
        const fv_status status = run_once(self, &(fv_file){self->leader->port, path, NULL, descriptor}, stem.text);
        if (status != FV_OK) return fv_fail(status, "frame %" PRId64 ": %s", number, fv_last_error());
    }
}

static fv_status run_frames(batch *self) {
    frame_reader *frames;
    fv_description raw;
    const bool is_raw = settings_describe_frame(settings_or_defaults(self->given.settings), &raw);
    FV_TRY(io_new(frames, 1));
    fv_status status = frame_reader_open(frames, self->leader->path, is_raw ? bytes_of(&raw.shape, raw.dtype) : 0);
    if (status == FV_OK) status = run_each_frame(self, frames);
    frame_reader_close(frames);
    free(frames);
    return status;
}

/* ---- Files ---- */

typedef struct named_file {
    char *stem;
    int64_t number;
} named_file;

static int compare_stems(const void *a, const void *b) {
    return strcmp(((const named_file *)a)->stem, ((const named_file *)b)->stem);
}

/* `twins` gets, for each file, 1 more than the number of another whose outputs it would overwrite, or 0. */
static fv_status find_twins(const batch *self, const listing *files, int64_t twins[]) {
    const fv_file_list *outputs = &self->given.outputs;
    bool may_collide = false;
    for (const fv_file *output = outputs->items; output < outputs->items + outputs->count; output++)
        may_collide |= output->path && is_template(output->path) && !strstr(output->path, "{frame}");
    if (!may_collide) return FV_OK;
    named_file *sorted;
    fv_status status = io_new(sorted, files->count);
    for (int64_t i = 0; i < files->count && status == FV_OK; i++) {
        sorted[i].number = i;
        status = io_print(&sorted[i].stem, "%s", stem_of(files->paths[i]).text);
    }
    if (status == FV_OK) qsort(sorted, (size_t)files->count, sizeof *sorted, compare_stems);
    for (int64_t i = 1; i < files->count && status == FV_OK; i++) {
        if (compare_stems(&sorted[i - 1], &sorted[i]) != 0) continue;
        twins[sorted[i].number] = sorted[i - 1].number + 1;
        twins[sorted[i - 1].number] = sorted[i].number + 1;
    }
    for (int64_t i = 0; sorted && i < files->count; i++) free(sorted[i].stem);
    free(sorted);
    return status;
}

static bool has_video(const batch *self) {
    for (int64_t i = 0; i < self->given.outputs.count; i++)
        if (self->videos[i].path) return true;
    return false;
}

static fv_status run_each_file(batch *self, const listing *files, const int64_t twins[]) {
    fv_status last_failure = FV_OK;
    fv_text names = {""};
    int64_t failures = 0;
    for (int64_t i = 0; i < files->count; i++) {
        const char *path = files->paths[i];
        self->runs = i;
        const fv_status status =
            twins[i] ? fv_fail(FV_ERROR_INVALID, "it has the same {name} as %s, so their outputs would collide",
                               files->paths[twins[i] - 1])
                     : run_once(self, &(fv_file){self->leader->port, path, NULL, 0}, stem_of(path).text);
        if (status == FV_OK) continue;
        if (!strstr(fv_last_error(), path)) (void)io_about(path, status);
        if (status == FV_ERROR_CANCELLED || has_video(self) || files->count == 1) return status;
        io_notice(&self->telling, "%s", fv_last_error());
        if (failures++ < MOST_NAMED_FAILURES) io_extend(&names, "%s%s", *names.text ? ", " : "", path);
        last_failure = status;
    }
    if (!failures) return FV_OK;
    return fv_fail(last_failure, "%" PRId64 " of %" PRId64 " files failed: %s%s", failures, files->count, names.text,
                   failures > MOST_NAMED_FAILURES ? " and more" : "");
}

static fv_status run_listing(batch *self) {
    const fv_file_list *inputs = &self->given.inputs;
    listing files = {0};
    int64_t *twins = NULL;
    fv_status status = FV_OK;
    for (const fv_file *input = self->leader; input < inputs->items + inputs->count && status == FV_OK; input++)
        if (input->path && is_same_port(input, self->leader)) status = listing_add(&files, input->path);
    if (status == FV_OK && files.skipped)
        io_notice(&self->telling, "%s: leaving out %" PRId64 " of no known format", self->leader->path, files.skipped);
    if (status == FV_OK) status = io_new(twins, files.count);
    if (status == FV_OK) status = find_twins(self, &files, twins);
    if (status == FV_OK) status = run_each_file(self, &files, twins);
    free(twins);
    listing_free(&files);
    return status;
}

/* ---- The whole ---- */

static fv_status run_all(batch *self) {
    const fv_files *given = &self->given;
    const fv_file *leader = self->leader = find_leader(given);
    FV_REQUIRE(!leader || takes_many(given),
               "%s stands for many files, so each output needs {name} in its path, as in 'OUT/{name}.png'",
               leader->path);
    for (const fv_file *input = given->inputs.items; leader && input < given->inputs.items + given->inputs.count;
         input++)
        FV_REQUIRE(!input->path || is_same_port(input, leader) || !(names_many(input->path) || is_pipe(input->path)),
                   "only one input may stand for many files; give the others as 'FOLDER/{name}.png', not %s",
                   input->path);
    FV_TRY(io_new(self->files, given->inputs.count + given->outputs.count));
    FV_TRY(io_new(self->paths, given->inputs.count + given->outputs.count));
    FV_TRY(io_new(self->videos, given->outputs.count));
    for (int64_t i = 0; i < given->outputs.count; i++)
        if (is_video(given, given->outputs.items[i].path)) self->videos[i].path = given->outputs.items[i].path;

    const char *first = given->inputs.count && given->inputs.items->path ? given->inputs.items->path : "";
    if (!leader)
        FV_TRY(run_once(self, NULL, stem_of(first).text));
    else
        FV_TRY(names_many(leader->path) || is_repeated(given, leader) ? run_listing(self) : run_frames(self));
    for (int64_t i = 0; i < given->outputs.count; i++) FV_TRY(frame_writer_commit(&self->videos[i]));
    return FV_OK;
}

fv_status fv_each_file(const fv_files *files, run_fn *run, void *user) {
    batch self = {.run = run, .user = user};
    FV_TRY(copy_files(&self.given, files));
    self.telling = *FV_FILE_OPTIONS(.notice = self.given.notice, .user = self.given.user);
    const fv_status status = run_all(&self);
    for (int64_t i = 0; self.paths && i < self.given.inputs.count + self.given.outputs.count; i++) free(self.paths[i]);
    for (int64_t i = 0; self.videos && i < self.given.outputs.count; i++) frame_writer_close(&self.videos[i]);
    free(self.files);
    free(self.paths);
    free(self.videos);
    return status;
}
