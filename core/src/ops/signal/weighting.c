/* Tables of weights for spectra, made from a few numbers: the windows, and the mel filters. */
#include "ops/math/common.h"
#include "ops/shape/common.h"

#include <fovea/ops/signal.h>
#include <inttypes.h>

enum { BANDS, DFT_LENGTH, RATE, LOWER_EDGE, UPPER_EDGE };

static fv_status check(const fv_node *node, fv_dtype *dtype) {
    const int64_t wanted = ((const fv_weighting_attrs *)fv_node_attrs(node))->output_datatype;
    for (int port = 0; port < fv_node_input_count(node); port++) FV_TRY(fv_require_single(node, port));
    FV_TRY(fv_check_dtype_attr("output_datatype", wanted, FV_NUMBER_TYPES));
    *dtype = (fv_dtype)wanted;
    return FV_OK;
}

static fv_status infer_window(fv_node *node) {
    fv_dtype dtype = FV_NO_DTYPE;
    FV_TRY(check(node, &dtype));
    return fv_set_output(node, 0, dtype, FV_SHAPE(fv_static_integer(node, 0, 0)));
}

static fv_status infer_mel(fv_node *node) {
    fv_dtype dtype = FV_NO_DTYPE;
    FV_TRY(check(node, &dtype));
    const int64_t length = fv_static_integer(node, DFT_LENGTH, 0), rate = fv_static_integer(node, RATE, 0);
    const double lower = fv_load_real(fv_input_data(node, LOWER_EDGE), fv_input_dtype(node, LOWER_EDGE), 0);
    const double upper = fv_load_real(fv_input_data(node, UPPER_EDGE), fv_input_dtype(node, UPPER_EDGE), 0);
    FV_REQUIRE(length > 0 && rate > 0,
               "dft_length is %" PRId64 " and sample_rate %" PRId64 ", but both must be positive", length, rate);
    FV_REQUIRE(0 <= lower && lower <= upper, "the edges are %g and %g Hz, but must rise from 0 or more", lower, upper);
    return fv_set_output(node, 0, dtype, FV_SHAPE(length / 2 + 1, fv_static_integer(node, BANDS, 0)));
}

#define TYPE_ROW FV_ATTR(fv_weighting_attrs, output_datatype, .doc = "Element type of the result")

static const fv_attr mel[] = {TYPE_ROW};

static const fv_attr window[] = {
    TYPE_ROW,
    FV_ATTR(fv_weighting_attrs, periodic, .max = 1, .doc = "Whether it is a symmetric window less its last point"),
};

/* clang-format off */
#define WINDOW(title)                                                                                                  \
    {.name = title "Window", .doc = "A " title " window", FV_ATTR_TABLE(window, weighting),                            \
     .inputs = FV_PORTS({"size", FV_PORT_STATIC, INDEX_TYPES}), .outputs = FV_PORTS({"output"}), .infer = infer_window}

OPERATORS(weighting,
    WINDOW("Blackman"), WINDOW("Hamming"), WINDOW("Hann"),
    {.name = "MelWeightMatrix", .doc = "Triangular filters from a spectrum's bins to mel bands",
     .inputs = FV_PORTS({"num_mel_bins", FV_PORT_STATIC, INDEX_TYPES}, {"dft_length", FV_PORT_STATIC, INDEX_TYPES},
                        {"sample_rate", FV_PORT_STATIC, INDEX_TYPES},
                        {"lower_edge_hertz", FV_PORT_STATIC, FV_FLOAT_TYPES},
                        {"upper_edge_hertz", FV_PORT_STATIC, FV_FLOAT_TYPES}),
     .outputs = FV_PORTS({"output"}), FV_ATTR_TABLE(mel, weighting), .infer = infer_mel});
/* clang-format on */
