/* A float32 as two float16, the number rounded and the rest. Three products then have float32's accuracy, in half the
 * time of six, but only within float16's range. So each tile checks its own results, and leaves a verdict for the
 * kernel on bfloat16, which follows and computes the doubtful tiles again.
 *
 * The host scales each filter to just under 2^WEIGHT_EXPONENT. X is taken as it is, and its rest REST_SCALE times. In
 * those units the range costs a term at most 2^-20 + 2^-24 |x|, and an x that is too large makes the sum a NaN. Nothing
 * but zero is rounded to zero, so a sum of 0 is not one that was lost. */

float largest_staged = 0.0f;
shared uint largest_in_tile, tile_is_doubtful;

/* NVIDIA's compiler drops a conversion there and back, rounding and all, unless a zero that it cannot know is between.
 */
vec4 rest_of(vec4 x, uvec2 halves) {
    halves ^= uint(p.rows >> 31);
    vec4 size = abs(x), rounded = vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y));
    largest_staged = max(max(largest_staged, max(size.x, size.y)), max(size.z, size.w));
    EXACT vec4 rest = x - rounded;
    return fma(rest, vec4(REST_SCALE), clamp(size * 1e38f, 0.0f, 1.0f) * LEAST_HALF);
}

void start_verdict() {
    if (THREAD == 0) largest_in_tile = tile_is_doubtful = 0u;
}

/* After the last step, and before a barrier. */
void share_largest() { atomicMax(largest_in_tile, floatBitsToUint(largest_staged)); }

float largest_of(vec4 x) { return max(max(x.x, x.y), max(x.z, x.w)); }

/* Four sums of so many terms in their true units. They are doubtful unless the most that the range can have cost is
 * under 2^-15 of the largest. */
vec4 judge_sums(vec4 sums, vec4 units, int terms, bool wanted) {
    float least = float(terms) * (1.0f / 32.0f + uintBitsToFloat(largest_in_tile) / 512.0f);
    vec4 y = sums * units;
    bool sound =
        IS_FINITE(y) && largest_of(abs(y)) >= least * largest_of(mix(vec4(0.0f), units, notEqual(sums, vec4(0.0f))));
    if (wanted && !sound) tile_is_doubtful = 1u;
    return y;
}

/* Where all of X is below the range, equal operands could cancel to a 0 that is false. */
void give_verdict(int index) {
    BARRIER();
    bool all_tiny = largest_in_tile != 0u && uintBitsToFloat(largest_in_tile) < LEAST_HALF * 1024.0f;
    if (THREAD == 0) U32(PARTIAL)[index] = tile_is_doubtful | uint(all_tiny);
}
