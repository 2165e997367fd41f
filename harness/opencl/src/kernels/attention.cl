// For each of `rows` rows, M to a batch: its LENGTH scores against the right side, row-wise work on
// them, and the product of the resulting weights with VALUES, of N columns. The scores and the
// weights never leave local memory. QUERY_FOURS, KEY_FOURS and VALUE_FOURS say that rows are aligned
// float4s.

real score(LEFT_SPACE const STORED *query, RIGHT_SPACE const STORED *key) {
    real4 sums = 0.0f;
    uint k = 0;
#if QUERY_FOURS && KEY_FOURS
    for (; k < K; k += 4)
        sums += LOAD_FOUR(LEFT_SPACE, query + k) * LOAD_FOUR(RIGHT_SPACE, key + k);
#elif LEFT_ACROSS == 1 && RIGHT_DOWN == 1
    for (; k + 4 <= K; k += 4) sums += LOAD_UNALIGNED(4, query + k) * LOAD_UNALIGNED(4, key + k);
#endif
    for (; k < K; k++) 
        sums.x += LOAD_ONE(query + (index_t)k * LEFT_ACROSS) * LOAD_ONE(key + (index_t)k * RIGHT_DOWN);
    return (sums.x + sums.y) + (sums.z + sums.w);
}

void work(BUFFERS(), index_t rows, index_t group, __local real *shared) {
    const uint item = get_local_id(0), lane = item % LANES;
    const index_t own_row = group * (GROUP / LANES) + item / LANES;
    // Items past the end repeat the last row, because all must reach the barriers.
    const index_t row = min(own_row, rows - 1), batch = row / M;

    __local real *weights = shared + 2 * GROUP + item / LANES * LENGTH;
    LEFT_SPACE const STORED *query = LEFT + LEFT_START(batch) + (row - batch * M) * LEFT_DOWN;
    FOR_SHARE(key, LENGTH)
        weights[key] = score(query, RIGHT + RIGHT_START(batch) + key * RIGHT_ACROSS);

    // Until the barrier, an item reads only the scores that it wrote itself.
    real across[PASSES];
    reduce_across(PASS, row, lane, weights, shared + item - lane, across);
    FOR_SHARE(key, LENGTH)
        weights[key] = cell(PASS, row, key, weights[key], PASSES, across);
#if LANES > 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif

    VALUES_SPACE const STORED *values = VALUES + VALUES_START(batch);
#if VALUE_FOURS
    FOR_SHARE(four, N / 4) {
        real4 sums = 0.0f;
        for (index_t key = 0; key < LENGTH; key++)
            sums += weights[key] * LOAD_FOUR(VALUES_SPACE, values + key * VALUES_DOWN + 4 * four);
        if (own_row < rows) finish_four(PASS, row, 4 * four, N, sums);
    }
#else
    FOR_SHARE(column, N) {
        real sum = 0.0f;
        for (index_t key = 0; key < LENGTH; key++)
            sum += weights[key] * LOAD_ONE(values + key * VALUES_DOWN + column * VALUES_ACROSS);
        if (own_row < rows) finish(PASS, row, column, sum);
    }
#endif
}
