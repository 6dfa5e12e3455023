#include "schedule/merge.h"

#include <math.h>

static double log_of_sum(double a, double b) {
    if (a == b) return a + M_LN2; /* also for two infinities */
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

static double merge_reals(const fv_partial *part, double total, double value) {
    switch (part->merge) {
    case FV_MERGE_SUM: return total + value;
    case FV_MERGE_PRODUCT: return total * value;
    case FV_MERGE_MAX: return value > total || isnan(value) ? value : total;
    case FV_MERGE_MIN: return value < total || isnan(value) ? value : total;
    case FV_MERGE_ROOT_OF_SQUARES: return hypot(total, value);
    case FV_MERGE_LOG_OF_EXPONENTIALS: return log_of_sum(total, value);
    default: return (total * part->before + value * part->weight) / (part->before + part->weight);
    }
}

/* Sums and products wrap, as they do in the element type. */
static int64_t merge_integers(const fv_partial *part, int64_t total, int64_t value) {
    const bool greater = part->dtype == FV_U64 ? (uint64_t)value > (uint64_t)total : value > total;
    switch (part->merge) {
    case FV_MERGE_PRODUCT: return (int64_t)((uint64_t)total * (uint64_t)value);
    case FV_MERGE_MAX: return greater ? value : total;
    case FV_MERGE_MIN: return greater ? total : value;
    default: return (int64_t)((uint64_t)total + (uint64_t)value);
    }
}

/* The variance of a union is the mean of the variances, plus the spread between the two means. */
static void merge_variances(const fv_partial *part, const fv_total means[], fv_total variances[]) {
    const double share = part->weight / (part->before + part->weight);
    for (int64_t i = 0; i < part->count; i++) {
        const double variance = fv_load_real(part->values[1], part->dtype, i);
        const double gap = part->before > 0 ? fv_load_real(part->values[0], part->dtype, i) - means[i].real : 0;
        variances[i].real = part->before > 0 ? merge_reals(part, variances[i].real, variance) : variance;
        variances[i].real += gap * gap * share * (1 - share);
    }
}

static bool is_real(const fv_partial *part) { return FV_TYPE(part->dtype) & FV_FLOAT_TYPES; }

void fv_merge_partial(const fv_partial *part, fv_total totals[]) {
    if (part->merge == FV_MERGE_MOMENTS) merge_variances(part, totals, totals + part->count);
    for (int64_t i = 0; i < part->count; i++) {
        if (is_real(part)) {
            const double value = fv_load_real(part->values[0], part->dtype, i);
            totals[i].real = part->before > 0 ? merge_reals(part, totals[i].real, value) : value;
        } else {
            const int64_t value = fv_load_integer(part->values[0], part->dtype, i);
            totals[i].integer = part->before > 0 ? merge_integers(part, totals[i].integer, value) : value;
        }
    }
}

void fv_merge_finish(const fv_partial *part, const fv_total totals[]) {
    for (int output = 0; output < 1 + (part->merge == FV_MERGE_MOMENTS); output++) {
        for (int64_t i = 0; i < part->count; i++, totals++) {
            if (is_real(part))
                fv_store_real(part->values[output], part->dtype, i, totals->real);
            else
                fv_store_integer(part->values[output], part->dtype, i, totals->integer);
        }
    }
}
