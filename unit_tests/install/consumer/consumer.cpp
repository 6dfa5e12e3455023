// consumer MODEL BACKEND: runs a model in tiles on an image of twos, through the headers as C++ sees them.
#include <fovea/fovea.h>
#include <fovea/plugin.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <vector>

static fv_status run(const char *model, const char *backend) {
    fv_graph *graph = nullptr;
    FV_TRY(fv_onnx_load(model, &graph));
    const std::unique_ptr<fv_graph, void (*)(fv_graph *)> graph_owner(graph, fv_graph_destroy);

    fv_plan *plan = nullptr;
    FV_TRY(fv_compile(graph, FV_OPTIONS(.backend = backend, FV_TILE(32, 32)), &plan));
    const std::unique_ptr<fv_plan, void (*)(fv_plan *)> plan_owner(plan, fv_plan_destroy);

    const fv_shape *shape = fv_tensor_shape(fv_graph_input(graph, 0));
    std::vector<float> image(static_cast<size_t>(fv_shape_count(shape)), 2);
    FV_TRY(fv_plan_bind_input(plan, nullptr, FV_DATA(.dtype = FV_F32, .shape = shape, .data = image.data())));
    FV_TRY(fv_plan_run(plan));

    fv_array output{};
    FV_TRY(fv_plan_output(plan, nullptr, &output));
    const float *values = static_cast<const float *>(output.data);
    const auto [least, most] = std::minmax_element(values, values + fv_shape_count(&output.shape));
    FV_REQUIRE(*least == *most, "the results range from %g to %g", *least, *most);
    std::printf("%d tiles, all %g\n", static_cast<int>(fv_plan_report(plan)->tiles), *least);
    return FV_OK;
}

int main(int argc, char **argv) {
    if (argc == 3 && run(argv[1], argv[2]) == FV_OK) return 0;
    std::fprintf(stderr, "%s\n", argc == 3 ? fv_last_error() : "usage: consumer MODEL BACKEND");
    return 1;
}
