/* fovea stream. The pipes carry frames: all the elements of a tensor at one place along the streamed axis. */
#include "commands.h"
#include "job/job.h"

#include <errno.h>
#include <fovea/operator_type.h>
#include <fovea/platform.h>
#include <unistd.h>

/* What a pipe holds. Whatever has arrived is pushed at once, so this adds no latency. */
enum { READ_BYTES = 1 << 16 };

typedef struct pipeline {
    job work;
    fv_stream *stream;
    const fv_stream_output *output;
    int64_t axis;
    fv_array chunk;
    char *frames, *results;
    size_t results_size;
    int64_t frames_read, frames_written;
} pipeline;

/* From [rows, columns] of items to [columns, rows]. */
static void swap_axes(const char *source, char *target, int64_t rows, int64_t columns, size_t item) {
    if (rows == 1 || columns == 1) {
        memcpy(target, source, (size_t)(rows * columns) * item);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++, source += item)
            memcpy(target + (size_t)(column * rows + row) * item, source, item);
}

static int64_t count_before(const fv_array *array, int64_t axis) { return fv_shape_product(&array->shape, 0, axis); }

static size_t bytes_after(const fv_array *array, int64_t axis) {
    return (size_t)fv_shape_product(&array->shape, axis + 1, array->shape.rank) * fv_dtype_size(array->dtype);
}

static size_t frame_bytes(const fv_array *array, int64_t axis) {
    return (size_t)count_before(array, axis) * bytes_after(array, axis);
}

static fv_status keep_one_output(fv_graph *graph, const char *name) {
    const fv_text names = port_names(graph, OUTPUTS);
    FV_REQUIRE(name || fv_graph_output_count(graph) == 1, "choose an output with --output; the model has %s",
               names.text);
    const fv_tensor *kept = name ? find_tensor(graph, name) : fv_graph_output(graph, 0);
    FV_REQUIRE(kept && fv_tensor_is_output(kept), "the model has no output '%s'; it has %s", name, names.text);
    while (fv_graph_output_count(graph) > 1) fv_graph_remove_output(graph, fv_graph_output(graph, 0) == kept);
    return FV_OK;
}

static fv_status find_streamed_input(const job *work, fv_tensor **input) {
    int count = 0;
    for (int i = 0; i < work->input_count; i++) {
        if (work->inputs[i].has_file) continue;
        *input = work->inputs[i].tensor;
        count++;
    }
    FV_REQUIRE(count == 1, "give a file, with -i NAME=FILE, for every input but the one to stream; the model has %s",
               port_names(work->graph, INPUTS).text);
    return FV_OK;
}

/* The length along the axis does not matter, and a dynamic batch is 1. */
static fv_status describe_chunk(pipeline *self, const fv_tensor *input) {
    const fv_shape *declared = fv_tensor_declared_shape(input);
    const fv_text name = name_text(fv_tensor_name(input));
    FV_REQUIRE(declared, "the input '%s' has no shape: give one with --shape", name.text);
    FV_TRY(about("--axis", fv_resolve_axis(self->work.args->axis.axis, declared->rank, &self->axis)));
    fv_shape *shape = &self->chunk.shape;
    self->chunk = (fv_array){fv_tensor_declared_dtype(input), *declared};
    shape->dims[self->axis] = 1;
    if (shape->dims[0] == FV_DYNAMIC) shape->dims[0] = 1;
    FV_REQUIRE(!is_dynamic(shape), "the input '%s' is %s: give its shape with --shape", name.text,
               fv_shape_text(declared).text);
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(shape, self->chunk.dtype, &bytes));
    FV_REQUIRE(bytes, "the frames of the input '%s' are empty", name.text);
    return FV_OK;
}

static fv_status open_stream(pipeline *self) {
    job *work = &self->work;
    fv_tensor *input = NULL;
    FV_TRY(keep_one_output(work->graph, work->args->output_name));
    FV_TRY(find_streamed_input(work, &input));
    FV_TRY(describe_chunk(self, input));
    FV_TRY(job_bind_inputs(work));
    FV_TRY(fv_stream_create(work->plan, fv_tensor_name(input), self->axis, &self->chunk.shape, &self->stream));
    return fv_stream_result(self->stream, NULL, &self->output);
}

static fv_status write_results(pipeline *self) {
    FV_TRY(fv_stream_result(self->stream, NULL, &self->output));
    const fv_array *array = &self->output->array;
    const int64_t axis = self->output->axis, length = array->shape.dims[axis];
    const size_t bytes = (size_t)length * frame_bytes(array, axis);
    if (!bytes) return FV_OK;
    if (bytes > self->results_size) {
        free(self->results);
        self->results = allocate(self->results_size = bytes, 1);
    }
    swap_axes(array->data, self->results, count_before(array, axis), length, bytes_after(array, axis));
    self->frames_written += length;
    if (fwrite(self->results, bytes, 1, stdout) == 1 && fflush(stdout) == 0) return FV_OK;
    clearerr(stdout); /* said once */
    return fv_fail(FV_ERROR_IO, "cannot write to standard output: %s", strerror(errno));
}

static fv_status push_frames(pipeline *self, int64_t count) {
    fv_array *chunk = &self->chunk;
    chunk->shape.dims[self->axis] = count;
    swap_axes(self->frames, chunk->data, count, count_before(chunk, self->axis), bytes_after(chunk, self->axis));
    FV_TRY(fv_stream_push(self->stream, chunk));
    self->frames_read += count;
    return write_results(self);
}

static fv_status pump(pipeline *self) {
    const size_t frame = frame_bytes(&self->chunk, self->axis), capacity = (READ_BYTES + frame - 1) / frame * frame;
    self->frames = allocate(capacity, 1);
    self->chunk.data = allocate(capacity, 1);
    size_t held = 0;
    for (ssize_t count; (count = read(STDIN_FILENO, self->frames + held, capacity - held)) != 0;) {
        if (count < 0) return fv_fail(FV_ERROR_IO, "cannot read standard input: %s", strerror(errno));
        held += (size_t)count;
        if (held < frame) continue;
        FV_TRY(push_frames(self, (int64_t)(held / frame)));
        memmove(self->frames, self->frames + held - held % frame, held % frame);
        held %= frame;
    }
    FV_TRY(fv_stream_finish(self->stream));
    FV_TRY(write_results(self));
    FV_REQUIRE(!held, "the input ends %zu bytes into a frame of %zu", held, frame);
    return FV_OK;
}

static fv_text frame_text(const fv_array *array, int64_t axis) {
    fv_text phrase = {""};
    extend(&phrase, "%zu %s", frame_bytes(array, axis) / fv_dtype_size(array->dtype), fv_dtype_name(array->dtype));
    return phrase;
}

static fv_status run_pipeline(pipeline *self) {
    FV_TRY(open_stream(self));
    FV_REQUIRE(!fv_is_terminal(stdout), "the results are raw bytes: send standard output to a pipe or a file");
    const double start = now_ms();
    FV_TRY(pump(self));
    notice("done in %s: %" PRId64 " frames of %s in, %" PRId64 " of %s out, with a latency of %" PRId64 " input frames",
           duration_text(now_ms() - start).text, self->frames_read, frame_text(&self->chunk, self->axis).text,
           self->frames_written, frame_text(&self->output->array, self->output->axis).text, self->output->latency);
    return FV_OK;
}

fv_status command_stream(const arguments *args, json_t *result) {
    (void)result;
    pipeline self = {0};
    fv_status status = job_open(&self.work, args);
    if (status == FV_OK) status = run_pipeline(&self);
    fv_stream_destroy(self.stream);
    job_close(&self.work);
    free(self.frames);
    free(self.chunk.data);
    free(self.results);
    return status;
}
