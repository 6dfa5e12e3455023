#include "tiling/schedule.h"

fv_status fv_schedule_create(fv_engine *engine, fv_graph *graph, uint64_t reserved, fv_schedule **schedule) {
    (void)engine, (void)reserved, (void)schedule;
    fv_graph_destroy(graph);
    return fv_fail(FV_ERROR_UNSUPPORTED, "this build cannot tile");
}
void fv_schedule_destroy(fv_schedule *schedule) { (void)schedule; }
fv_status fv_schedule_run(fv_schedule *s, const fv_binding i[], const fv_binding o[]) {
    return (void)s, (void)i, (void)o, FV_ERROR_UNSUPPORTED;
}
fv_tally fv_schedule_tally(const fv_schedule *s) { return (void)s, (fv_tally){0}; }
fv_stage_info fv_schedule_stage(const fv_schedule *s, int64_t i) { return (void)s, (void)i, (fv_stage_info){0}; }
const fv_program *fv_schedule_program(const fv_schedule *s, int64_t i) { return (void)s, (void)i, NULL; }
fv_status fv_graph_create_tiled(const fv_graph *g, const fv_options *o, fv_graph **t) {
    return (void)g, (void)o, (void)t, fv_fail(FV_ERROR_UNSUPPORTED, "this build cannot tile");
}
fv_tensor *fv_crop_position_input(const fv_crop *c, fv_dtype d, const fv_shape *s, fv_position_fn f, int64_t a) {
    return (void)c, (void)d, (void)s, (void)f, (void)a, NULL;
}
