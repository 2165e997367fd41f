// A batch of products of m × K by K × N halves, on the matrix instruction.
//
// A group owns TILE_ROWS × TILE_COLUMNS results, and walks K in steps of DEPTH. Its waves are DOWN by
// ACROSS over the tile. Where a product has few tiles, SLICES sets of those share each step. Local memory
// holds STEPS steps' operands, and registers hold sixteen of k and the next sixteen. If POOL is not 1,
// only the largest of each POOL neighbouring results is finished.

#define HIGH (TILE_ROWS / DOWN / 16)
#define WIDE (TILE_COLUMNS / ACROSS / 16)
#define GROUPS_ACROSS ((N + TILE_COLUMNS - 1) / TILE_COLUMNS)
#define PARTS (DEPTH / 16 / SLICES)
#define ALL_STEPS ((K + DEPTH - 1) / DEPTH)

// Operands are counted in runs of eight halves.
#define LEFT_RUNS (TILE_ROWS * DEPTH / 8)
#define RIGHT_RUNS (TILE_COLUMNS * DEPTH / 8)

// An operand keeps its own order in local memory. `along_k` says that its lines run along K.
typedef struct {
    uint edge;
    bool along_k;
} operand_t;

// Where a run starts within a tile: at which k, and at which row or column.
uint2 start_of(operand_t side, uint run) {
    const uint at = 8 * run;
    return side.along_k ? (uint2)(at % DEPTH, at / DEPTH) : (uint2)(at / side.edge, at % side.edge);
}

// The runs of each line are shuffled, so that the same run of eight lines lies in eight sets of banks.
uint within(operand_t side, uint2 at) {
    const uint runs = (side.along_k ? DEPTH : side.edge) / 8;
    const uint line = side.along_k ? at.y : at.x, run = (side.along_k ? at.x : at.y) / 8;
    return line * runs + (run ^ (runs >= 8 ? line % 8 : line * runs / 8 % runs));
}

// Past the end of K an operand is zero. Past its edge the last rows or columns are read again, for
// results that are never stored. `aligned` says that each run is one uint4.
#define FETCH(side, tile, source, runs, aligned, first, length, LINE, AT)                      \
    EACH(f, (runs) / GROUP) {                                                                  \
        const uint2 at = start_of(side, f * GROUP + item);                                     \
        if (aligned) {                                                                         \
            const index_t line = min(first + at.y, (index_t)(length) - (side.along_k ? 1 : 8));       \
            const bool is_inside = K % DEPTH == 0 || k + at.x < K;                             \
            const index_t at_k = is_inside ? k + at.x : 0;                                     \
            copy_later((tile) + within(side, at), source + LINE(line) + AT(at_k), is_inside, true); \
        } else {                                                                               \
            uint each[8];                                                                      \
            EACH(h, 8) {                                                                       \
                const index_t at_k = k + at.x + (side.along_k ? h : 0), last = min(at_k, (index_t)K - 1); \
                const index_t line = min(first + at.y + (side.along_k ? 0 : h), (index_t)(length) - 1); \
                const uint bits = source[LINE(line) + AT(last)];                               \
                each[h] = at_k < K ? bits : 0;                                                 \
            }                                                                                  \
            (tile)[within(side, at)] = (uint4)(each[0] | each[1] << 16, each[2] | each[3] << 16, \
                                               each[4] | each[5] << 16, each[6] | each[7] << 16); \
        }                                                                                      \
    }

#define RIGHT_LINE(column) ((column) * RIGHT_ACROSS)
#define RIGHT_AT(k) ((k) * RIGHT_DOWN)

#define FETCH_STEP(step, place)                                                                     \
    if ((step) < ALL_STEPS) {                                                                       \
        const index_t k = (index_t)(step) * DEPTH;                                                  \
        __local uint4 *to = tiles + (place) * (LEFT_RUNS + RIGHT_RUNS);                             \
        FETCH(left, to, from_left, LEFT_RUNS, LEFT_ALIGNED, top, m, LEFT_LINE, LEFT_AT)             \
        FETCH(right, to + LEFT_RUNS, from_right, RIGHT_RUNS, RIGHT_ALIGNED, first_column, N,        \
              RIGHT_LINE, RIGHT_AT)                                                                 \
    }                                                                                               \
    end_copies();

// Sixteen rows or columns from `edge` by sixteen of k, in the order of the instruction's registers.
uint4 taken(__local real *shared, operand_t side, bool is_right, __local const uint4 *tile, uint k, uint edge) {
    const uint block = get_local_id(0) / 8 % 4, line = get_local_id(0) % 8;
    const uint2 corner = is_right ? (uint2)(block % 2, block / 2) : (uint2)(block / 2, block % 2);
    const uint2 own = side.along_k ? (uint2)(0, line) : (uint2)(line, 0);
    return blocks(shared, tile + within(side, (uint2)(k, edge) + 8 * corner + own), !side.along_k);
}

#define TAKE(part)                                                                                      \
    {                                                                                                   \
        __local const uint4 *tile = tiles + current * (LEFT_RUNS + RIGHT_RUNS);                         \
        const uint k = 16 * ((part) * SLICES + slice);                                                  \
        EACH(r, HIGH) next_a[r] = taken(shared, left, false, tile, k, own_top + 16 * r);                \
        EACH(c, WIDE) next_b[c] = taken(shared, right, true, tile + LEFT_RUNS, k, own_left + 16 * c);   \
    }

// Results pass through local memory, sixteen rows of each wave at a time, so that slices can add up and
// neighbouring items can finish neighbouring cells.
#define PITCH (TILE_COLUMNS + 8)
#define BAND (16 * DOWN * PITCH)
#define SPAN (POOL > 1 ? POOL : 4)

void finish_band(BUFFERS(), __local real *shared, index_t batch, index_t m, index_t top, index_t first_column) {
    _Pragma("unroll")
    for (uint turn = 0; turn < 16 * DOWN * TILE_COLUMNS / SPAN; turn += GROUP) {
        const uint at = turn + get_local_id(0), line = at / (TILE_COLUMNS / SPAN);
        const uint across = at % (TILE_COLUMNS / SPAN) * SPAN;
        const index_t row = top + line / 16 * 16 * HIGH + line % 16, column = first_column + across;
        const bool is_wanted = line < 16 * DOWN && row < m;
        __local const float *own = shared + min(line, 16u * DOWN - 1) * PITCH + across;
#if POOL > 1
        float largest = -INFINITY;
        for (uint nth = 0; nth < POOL && column + nth < N; nth++) {
            float sum = 0.0f;
            EACH(s, SLICES) sum += own[s * BAND + nth];
            largest = fmax(largest, sum);
        }
        if (is_wanted && column < N) finish(PASS, row, column / POOL, largest);
#else
        float4 sum = *(__local const float4 *)own;
        EACH(s, SLICES - 1) sum += *(__local const float4 *)(own + (s + 1) * BAND);
        finish_four_if(PASS, is_wanted, batch * m + min(row, m - 1), column, N, sum);
#endif
    }
}

void work(BUFFERS(), index_t m, index_t group, __local real *shared) {
    // Neighbouring groups share the larger operand, which is then read from memory once.
    const index_t groups_down = (m + TILE_ROWS - 1) / TILE_ROWS, batch = group / groups_down / GROUPS_ACROSS;
    const index_t nth = group - batch * groups_down * GROUPS_ACROSS;
    const index_t top = (m > N ? nth / GROUPS_ACROSS : nth % groups_down) * TILE_ROWS;
    const index_t first_column = (m > N ? nth % GROUPS_ACROSS : nth / groups_down) * TILE_COLUMNS;
    const uint item = get_local_id(0), lane = item % 32, slice = item / (32 * DOWN * ACROSS);
    const uint down = item / (32 * ACROSS) % DOWN, own_top = down * 16 * HIGH;
    const uint own_left = item / 32 % ACROSS * 16 * WIDE;

    const operand_t left = {TILE_ROWS, LEFT_ACROSS == 1}, right = {TILE_COLUMNS, RIGHT_DOWN == 1};
    __global const ushort *from_left = (__global const ushort *)LEFT + LEFT_START(batch);
    __global const ushort *from_right = (__global const ushort *)RIGHT + RIGHT_START(batch);
    __local uint4 *tiles = (__local uint4 *)shared;

    float4 sums[HIGH][2 * WIDE];
    EACH(r, HIGH) EACH(c, 2 * WIDE) sums[r][c] = 0.0f;
    uint4 a[HIGH], b[WIDE], next_a[HIGH], next_b[WIDE];
    uint current = 0;
    EACH(early, STEPS) { FETCH_STEP(early, early) }
    WAIT_FOR_COPIES(STEPS - 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    TAKE(0)
    UNROLL_BY(1)
    for (uint step = 0; step < ALL_STEPS; step++) {
        EACH(part, PARTS) {
            EACH(r, HIGH) a[r] = next_a[r];
            EACH(c, WIDE) b[c] = next_b[c];
            const uint vacant = current;
            // Once the last part of a step is in registers, its place can take a later step.
            if (part == PARTS - 1) {
                WAIT_FOR_COPIES(STEPS - 2);
                barrier(CLK_LOCAL_MEM_FENCE);
                current = current == STEPS - 1 ? 0 : current + 1;
            }
            TAKE((part + 1) % PARTS)
            if (part == PARTS - 1) { FETCH_STEP(step + STEPS, vacant) }
            EACH(r, HIGH) EACH(c, WIDE) {
                sums[r][2 * c] = plus_product(shared, sums[r][2 * c], a[r], b[c].xy);
                sums[r][2 * c + 1] = plus_product(shared, sums[r][2 * c + 1], a[r], b[c].zw);
            }
        }
    }

    __local float *own = shared + slice * BAND + (16 * down + lane / 4) * PITCH + own_left + lane % 4 * 2;
    EACH(r, HIGH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(c, 2 * WIDE) {
            *(__local float2 *)(own + 8 * c) = sums[r][c].xy;
            *(__local float2 *)(own + 8 * PITCH + 8 * c) = sums[r][c].zw;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        finish_band(PASS, shared, batch, m, top + 16 * r, first_column);
    }
}
