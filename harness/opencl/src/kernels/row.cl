// Row-wise work, such as a norm or a softmax, on `rows` rows.

void work(BUFFERS(), index_t rows, index_t group, __local real *shared) {
    const uint item = get_local_id(0), lane = item % LANES;
    const index_t own_row = group * (GROUP / LANES) + item / LANES;
    // Items past the end repeat the last row, because all must reach the barriers.
    const index_t row = min(own_row, rows - 1);

    real across[PASSES];
    reduce_across(PASS, row, lane, shared, shared + item - lane, across);
    if (own_row < rows)
#if IN_FOURS
        FOR_SHARE(four, LENGTH / 4)
            finish_four(PASS, row, 4 * four, LENGTH, cell_four(PASS, row, 4 * four, PASSES, across));
#else
        FOR_SHARE(column, LENGTH)
            finish(PASS, row, column, cell(PASS, row, column, 0.0f, PASSES, across));
#endif
}
