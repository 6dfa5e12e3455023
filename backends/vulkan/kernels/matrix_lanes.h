/* A block of W is a vector for each lane of a subgroup; see blocked_index(). Where a device's matrices hold their
 * elements in just those lanes, as NVIDIA's do, the vectors are a matrix already. No specification says so, and
 * matrix_probe.h finds out. Elsewhere they pass through shared memory. */

/* For LOAD_RIGHT(at, BY_COLUMNS, pitch). */
void stage_block(int at, int pitch, uvec4 words) {
    UNROLL for (int i = 0; i < 4; i++) tile[at + (SUBGROUP_LANE / 4 + i / 2 * 8) * pitch + i % 2][SUBGROUP_LANE % 4] =
        words[i];
}
