#include "labels.h"

#include <fovea/operator_type.h>
#include <math.h>

fv_status find_classes(const job *work, job_output *output, const fv_shape *scores) {
    const chosen_axis *chosen = &work->args->argmax;
    const int64_t axis = chosen->given ? chosen->axis : work->channels_last || scores->rank < 2 ? -1 : 1;
    FV_TRY(about("--argmax", fv_resolve_axis(axis, scores->rank, &output->class_axis)));
    output->classes = scores->dims[output->class_axis];
    return FV_OK;
}

static fv_region without_axis(const fv_region *box, int64_t removed) {
    fv_region rest = {0};
    for (int64_t axis = 0; axis < box->rank; axis++)
        if (axis != removed) rest.spans[rest.rank++] = box->spans[axis];
    return rest;
}

fv_status fit_labels(const job *work, job_output *output, fv_array *array) {
    FV_TRY(find_classes(work, output, &array->shape));
    const fv_region scores = fv_region_whole(&array->shape), labels = without_axis(&scores, output->class_axis);
    output->has_scores = true;
    output->score_type = array->dtype;
    *array = (fv_array){FV_I64, fv_region_shape(&labels), NULL};
    return FV_OK;
}

/* As ArgMax has it: the first of the largest, or the first NaN. */
static int64_t best_class(const job_output *output, const void *scores, int64_t first, int64_t stride) {
    int64_t best = 0;
    double most = fv_load_real(scores, output->score_type, first);
    for (int64_t label = 1; label < output->classes && !isnan(most); label++) {
        const double score = fv_load_real(scores, output->score_type, first + label * stride);
        if (score <= most) continue;
        most = score;
        best = label;
    }
    return best;
}

fv_status write_labels(void *user, const fv_region *box, void *dense) {
    job_output *output = user;
    const fv_shape shape = fv_region_shape(box);
    FV_REQUIRE(shape.dims[output->class_axis] == output->classes,
               "--argmax under --window needs an axis of channels, which %" PRId64 " is not", output->class_axis);
    const int64_t inner = fv_shape_product(&shape, output->class_axis + 1, shape.rank);
    const int64_t count = fv_shape_count(&shape) / output->classes;
    int64_t *labels = allocate((size_t)count, sizeof *labels);
    for (int64_t i = 0; i < count; i++)
        labels[i] = best_class(output, dense, i / inner * inner * output->classes + i % inner, inner);
    const fv_region place = without_axis(box, output->class_axis);
    const fv_status status = view_transfer(&output->view, &place, labels);
    free(labels);
    return status;
}
