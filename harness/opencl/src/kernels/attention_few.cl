// Attention for few rows, as when each sequence adds one token. A whole group takes a row, so that its keys
// and its first values are fetched at once. Queries, keys and values are aligned fours.

// Four neighbouring items share a score, and SLICES sets of items share the values.
#define FOURS (N / 4)
#define SLICES (GROUP / FOURS)
#define AT_ONCE 8

// An item's four of each of its values from the `first` on. Past the last, that is read again.
#define FETCH(first)    \
    EACH(nth, AT_ONCE)  \
        fours[nth] = LOAD_FOUR(__global, values + min(KEY(first, nth), (index_t)LENGTH - 1) * VALUES_DOWN);
#define KEY(first, nth) ((index_t)(first) + (nth) * SLICES + lane / FOURS)

void work(BUFFERS(), index_t rows, index_t row, __local real *shared) {
    const uint lane = get_local_id(0);
    const index_t batch = row / M;
    __local real4 *partials = (__local real4 *)(shared + 2 * GROUP);
    __local real *weights = (__local real *)(partials + (LENGTH > GROUP ? LENGTH : GROUP));

    __global const STORED *values = VALUES + VALUES_START(batch) + lane % FOURS * 4;
    real4 fours[AT_ONCE];
    FETCH(0)

    __global const STORED *query = LEFT + LEFT_START(batch) + (row - batch * M) * LEFT_DOWN;
    FOR_SHARE(part, 4 * LENGTH) {
        __global const STORED *key = RIGHT + RIGHT_START(batch) + part / 4 * RIGHT_ACROSS;
        real4 sums = 0.0f;
        EACH(step, K / 16) {
            const uint k = 16 * step + part % 4 * 4;
            sums += LOAD_FOUR(__global, query + k) * LOAD_FOUR(__global, key + k);
        }
        ((__local real *)partials)[part] = (sums.x + sums.y) + (sums.z + sums.w);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_SHARE(key, LENGTH) weights[key] = (partials[key].x + partials[key].y) + (partials[key].z + partials[key].w);

    // Until the barrier, an item reads only the scores that it wrote itself.
    real across[PASSES];
    reduce_across(PASS, row, lane, weights, shared, across);
    FOR_SHARE(key, LENGTH) weights[key] = cell(PASS, row, key, weights[key], PASSES, across);
    barrier(CLK_LOCAL_MEM_FENCE);

    real4 sums = 0.0f;
    for (index_t first = 0; first < LENGTH; first += AT_ONCE * SLICES) {
        if (first > 0) FETCH(first)
        EACH(nth, AT_ONCE) if (KEY(first, nth) < LENGTH) sums += weights[KEY(first, nth)] * fours[nth];
    }
    partials[lane] = sums;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < FOURS) {
        EACH(slice, SLICES - 1) sums += partials[lane + (slice + 1) * FOURS];
        finish_four(PASS, row, 4 * lane, N, sums);
    }
}
