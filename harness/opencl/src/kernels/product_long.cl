// A batch of products of a few long rows by contiguous columns, which may have a format of their own.
// They are unpacked in registers, by the `add_run` that comes before this.
//
// A group takes ROWS rows and SPAN columns, and its items share K, RUN weights at a time. The first
// WHOLE weights of each column are aligned for that, and any others are taken one at a time.

#define GROUPS_ACROSS ((N + SPAN - 1) / SPAN)
#define RUNS (WHOLE / RUN)
#define CELLS (ROWS * SPAN)

void work(BUFFERS(), index_t m, index_t group, __local real *shared) {
    // Neighbouring groups share their columns, which are then read from memory once.
    const index_t bands = ROWS == 1 ? 1 : (m + ROWS - 1) / ROWS;
    const index_t top = group % bands * ROWS, batch = group / bands / GROUPS_ACROSS;
    const index_t first_column = group / bands % GROUPS_ACROSS * SPAN;
    const uint item = get_local_id(0);
    __global const STORED *left = LEFT + LEFT_START(batch);
    // Past an edge, an item reads the last row or column again, and it is not stored.
    index_t starts[ROWS];
    EACH(r, ROWS) starts[r] = min(top + r, m - 1) * LEFT_DOWN;
#define COLUMN(c) (N % SPAN == 0 ? first_column + (c) : min(first_column + (c), (index_t)N - 1))
#define FINISH(cell, sum)                                                      \
    if (top + (cell) / SPAN < m && first_column + (cell) % SPAN < N)           \
        finish(PASS, batch * m + top + (cell) / SPAN, first_column + (cell) % SPAN, sum);

    real sums[CELLS];
    EACH(cell, CELLS) sums[cell] = 0.0f;
#if WHOLE > 0
#define FETCH(raws, run) \
    EACH(c, SPAN) raws[c] = RAW(RIGHT_START(batch), COLUMN(c), run);
    raw_t raws[SPAN], next[SPAN];
    // With AHEAD, the next weights are on their way while these are unpacked.
    if (AHEAD) FETCH(next, min((index_t)item, (index_t)RUNS - 1))
    UNROLL_BY(UNROLL)
    for (index_t turn = 0; turn < RUNS; turn += GROUP) {
        const index_t run = turn + item;
        if (RUNS % GROUP == 0 || run < RUNS) {
#if AHEAD
            EACH(c, SPAN) raws[c] = next[c];
            if (run + GROUP < RUNS) FETCH(next, run + GROUP)
#else
            FETCH(raws, run)
#endif
            add_run(sums, raws, left, starts, run, NOTHING);
        }
    }
#endif
    for (index_t turn = WHOLE; turn < K; turn += GROUP) {
        const index_t k = turn + item;
        if (k < K) EACH(c, SPAN) {
            const real one = ONE_WEIGHT(RIGHT_START(batch) + COLUMN(c) * RIGHT_ACROSS + k);
            EACH(r, ROWS) sums[r * SPAN + c] += LOAD_ONE(left + starts[r] + k * LEFT_ACROSS) * one;
        }
    }

#if GROUP == 1
    EACH(cell, CELLS) FINISH(cell, sums[cell])
#else
    // The items add up in two steps: FAN of them for each cell, and then one.
#define FAN (GROUP / CELLS)
    __local real *joined = shared + CELLS * (GROUP + FAN);
    EACH(cell, CELLS) shared[cell * (GROUP + FAN) + item] = sums[cell];
    barrier(CLK_LOCAL_MEM_FENCE);
    real sum = 0.0f;
    EACH(at, CELLS) sum += shared[item / FAN * (GROUP + FAN) + at * FAN + item % FAN];
    joined[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < CELLS) {
        sum = 0.0f;
        EACH(at, FAN) sum += joined[item * FAN + at];
        FINISH(item, sum)
    }
#endif
}
