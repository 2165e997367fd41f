// A batch of products of m × K by K × N as inner products, for a right side whose columns are
// contiguous, such as an index of documents.
//
// A group owns ROWS × SPAN results. A team of LANES work-items takes four columns at a time, and
// its lanes share K, WIDTH elements each. WIDTH is 1 unless both sides are contiguous and aligned.
// Only the largest of each POOL neighbouring results is finished.

#define LOAD(pointer) LOAD_VECTOR(__global, pointer)

#define TOTAL1(v) (v)
#define TOTAL2(v) ((v).x + (v).y)
#define TOTAL4(v) TOTAL2((v).lo + (v).hi)
#define TOTAL8(v) TOTAL4((v).lo + (v).hi)
#define TOTAL16(v) TOTAL8((v).lo + (v).hi)

void work(BUFFERS(), index_t m, index_t group, __local real *shared) {
    const index_t groups_down = (m + ROWS - 1) / ROWS, groups_across = (N + SPAN - 1) / SPAN;
    // Neighbouring groups share their columns, which are then read from memory once.
    const index_t batch = group / groups_down / groups_across, top = group % groups_down * ROWS;
    const index_t first_column = group / groups_down % groups_across * SPAN;
    const uint item = get_local_id(0), lane = item % LANES;
    __local real (*partials)[ROWS * SPAN + 1] = (__local real (*)[ROWS * SPAN + 1])shared;

    // Past an edge, an item reads the last row or column again, which changes no pool's largest.
    __global const STORED *left[ROWS];
#pragma unroll
    for (uint r = 0; r < ROWS; r++)
        left[r] = LEFT + LEFT_START(batch) + min(top + r, m - 1) * LEFT_DOWN;

    for (uint four = item / LANES * 4; four < SPAN; four += GROUP / LANES * 4) {
        __global const STORED *right[4];
        vector_t sums[ROWS * 4];
#pragma unroll
        for (uint c = 0; c < 4; c++) {
            const index_t column = min(first_column + four + c, (index_t)N - 1);
            right[c] = RIGHT + RIGHT_START(batch) + column * RIGHT_ACROSS;
        }
#pragma unroll
        for (uint at = 0; at < ROWS * 4; at++) sums[at] = 0.0f;
        UNROLL_BY(UNROLL)
        for (index_t k = lane * WIDTH; k < K; k += LANES * WIDTH) {
            vector_t a[ROWS];
#pragma unroll
            for (uint r = 0; r < ROWS; r++) a[r] = LOAD(left[r] + k * LEFT_ACROSS);
#pragma unroll
            for (uint c = 0; c < 4; c++) {
                const vector_t b = LOAD(right[c] + k * RIGHT_DOWN);
#pragma unroll
                for (uint r = 0; r < ROWS; r++) sums[r * 4 + c] += a[r] * b;
            }
        }
#pragma unroll
        for (uint at = 0; at < ROWS * 4; at++)
            partials[lane][at / 4 * SPAN + four + at % 4] = JOINED(TOTAL, WIDTH)(sums[at]);
    }

#if LANES > 1
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint at = item; at < ROWS * SPAN; at += GROUP)
        for (uint other = 1; other < LANES; other++) partials[0][at] += partials[other][at];
    barrier(CLK_LOCAL_MEM_FENCE);
#endif

    for (uint at = item * POOL; at < ROWS * SPAN; at += GROUP * POOL) {
        real largest = partials[0][at];
        for (uint c = 1; c < POOL; c++)
            if (partials[0][at + c] > largest) largest = partials[0][at + c];
        const index_t row = top + at / SPAN, column = first_column + at % SPAN;
        if (row < m && column < N) finish(PASS, batch * m + row, column / POOL, largest);
    }
}
