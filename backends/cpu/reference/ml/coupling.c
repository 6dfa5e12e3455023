/* Probabilities of classes from those of their pairs, by the second method of Wu, Lin and Weng: the p that sums to 1
 * and makes p Q p least. The steps and the point at which they stop are libsvm's, since results depend on both. */
#include "../math/lanes.h"

#include <math.h>
#include <string.h>

enum { LEAST_ROUNDS = 100 };

static int64_t class_count(const fv_call *call) { return fv_output_shape(fv_call_node(call), 0)->dims[1]; }

static fv_status prepare(fv_call *call) {
    return lanes_reserve(call, (double)class_count(call) * (double)(class_count(call) + 1));
}

static void fill_matrix(const double pairs[], int64_t classes, double q[]) {
    const double margin = 1e-7;
    memset(q, 0, (size_t)(classes * classes) * sizeof *q);
    for (int64_t i = 0; i < classes; i++) {
        for (int64_t j = i + 1; j < classes; j++, pairs++) {
            const double wins = isnan(*pairs) ? NAN : fmin(fmax(*pairs, margin), 1 - margin), loses = 1 - wins;
            q[i * classes + i] += loses * loses;
            q[j * classes + j] += wins * wins;
            q[i * classes + j] = q[j * classes + i] = -wins * loses;
        }
    }
}

/* Sets `slopes` to Q p, and returns p Q p. */
static double evaluate(const double q[], const double p[], int64_t classes, double slopes[]) {
    double value = 0;
    for (int64_t i = 0; i < classes; i++) {
        slopes[i] = 0;
        for (int64_t j = 0; j < classes; j++) slopes[i] += q[i * classes + j] * p[j];
        value += p[i] * slopes[i];
    }
    return value;
}

/* At the least, every slope equals the value. Each class in turn moves toward that, and all are scaled back to 1. */
static void solve(const double q[], int64_t classes, double slopes[], double p[]) {
    for (int64_t i = 0; i < classes; i++) p[i] = 1 / (double)classes;
    for (int64_t round = 0; round < fv_max(LEAST_ROUNDS, classes); round++) {
        double value = evaluate(q, p, classes, slopes);
        bool settled = true;
        for (int64_t i = 0; i < classes; i++) settled &= fabs(slopes[i] - value) < 0.005 / (double)classes;
        if (settled) return;
        for (int64_t i = 0; i < classes; i++) {
            const double *row = &q[i * classes], move = (value - slopes[i]) / row[i], total = 1 + move;
            value = (value + move * (move * row[i] + 2 * slopes[i])) / (total * total);
            p[i] += move;
            for (int64_t j = 0; j < classes; j++) {
                slopes[j] = (slopes[j] + move * row[j]) / total;
                p[j] /= total;
            }
        }
    }
}

static fv_status run(const fv_call *call) {
    const fv_shape *pairs = fv_input_shape(fv_call_node(call), 0);
    const int64_t classes = class_count(call);
    double *q = fv_call_scratch(call);
    for (int64_t i = 0; i < pairs->dims[0]; i++) {
        fill_matrix((const double *)fv_call_input(call, 0) + i * pairs->dims[1], classes, q);
        solve(q, classes, q + classes * classes, (double *)fv_call_output(call, 0) + i * classes);
    }
    return FV_OK;
}

KERNELS(coupling, {.op = "ml.Coupling", .prepare = prepare, .run = run});
