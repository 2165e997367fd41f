// A batch of products of m × K by K × N halves, on the matrix instruction.
//
// A group of four waves owns EDGE × EDGE results, a quarter to each, and walks K in steps of DEPTH.
// While one step's operands are multiplied from one half of local memory, the next step's are
// fetched, and then put in the other half. If POOL is not 1, only the largest of each POOL
// neighbouring results is finished.

#define DEPTH 32
#define BLOCKS (EDGE / 32)
#define GROUPS_ACROSS ((N + EDGE - 1) / EDGE)

// An operand keeps its own order in local memory, with its lines padded to spread them over the banks.
#define OPERAND (EDGE * (DEPTH + 8))
#define FETCHES (EDGE * DEPTH / 8 / GROUP)

// `length` counts its rows or columns. `aligned` says that each run of eight halves is one uint4.
typedef struct {
    index_t k_stride, edge_stride, first, length;
    bool aligned;
} operand_t;

// Where a run starts within a tile: at which k, and at which row or column.
uint2 start_of(operand_t side, uint run) {
    const uint at = 8 * run;
    return side.k_stride == 1 ? (uint2)(at % DEPTH, at / DEPTH) : (uint2)(at / EDGE, at % EDGE);
}

uint within(operand_t side, uint2 at) {
    return side.k_stride == 1 ? at.y * (DEPTH + 8) + at.x : at.x * (EDGE + 8) + at.y;
}

// Past the end of K an operand is zero. Past its edge the last rows or columns are read again, for
// results that are never stored.
uint4 fetched(operand_t side, __global const ushort *source, uint run, index_t k) {
    const uint2 at = start_of(side, run);
    if (side.aligned) {
        if (K % DEPTH != 0 && k + at.x >= K) return (uint4)(0);
        const index_t edge = min(side.first + at.y, side.length - (side.k_stride == 1 ? 1 : 8));
        source += at.x * side.k_stride + edge * side.edge_stride;
        return *(__global const uint4 *)(source + k * side.k_stride);
    }
    uint each[8];
    EACH(h, 8) {
        const index_t at_k = k + at.x + (side.k_stride == 1 ? h : 0);
        const index_t edge = min(side.first + at.y + (side.k_stride == 1 ? 0 : h), side.length - 1);
        const uint bits = source[min(at_k, (index_t)K - 1) * side.k_stride + edge * side.edge_stride];
        each[h] = at_k < K ? bits : 0;
    }
    return (uint4)(each[0] | each[1] << 16, each[2] | each[3] << 16, each[4] | each[5] << 16,
                   each[6] | each[7] << 16);
}

// Sixteen rows or columns from `edge` by sixteen of k: x and y for its first half, z and w its second.
uint4 taken(operand_t side, __local const ushort *tile, uint k, uint edge) {
    const uint block = get_local_id(0) / 8 % 4, line = get_local_id(0) % 8;
    const uint2 at = (uint2)(k + block / 2 * 8, edge + block % 2 * 8);
    const bool turned = side.k_stride != 1;
    return blocks(tile + within(side, at + (turned ? (uint2)(line, 0) : (uint2)(0, line))), turned);
}

void finish_two(BUFFERS(), index_t row, index_t column, float2 heads) {
#if STORE_FOURS && OUT_HALVES
    if (column < N) {
        const float2 two =
            (float2)(result(PASS, row, column, heads.x), result(PASS, row, column + 1, heads.y));
        vstorea_half2(two, 0, out + place(PASS, row, column));
    }
#else
    if (column < N) finish(PASS, row, column, heads.x);
    if (column + 1 < N) finish(PASS, row, column + 1, heads.y);
#endif
}

#define FETCH(k)                                                          \
    EACH(f, FETCHES) {                                                    \
        next_left[f] = fetched(left, from_left, f * GROUP + item, k);     \
        next_right[f] = fetched(right, from_right, f * GROUP + item, k);  \
    }

#define PUT_RUN(side, tile, f) \
    *(__local uint4 *)((tile) + within(side, start_of(side, (f) * GROUP + item)))
#define PUT(tiles)                                            \
    EACH(f, FETCHES) {                                        \
        PUT_RUN(left, tiles, f) = next_left[f];               \
        PUT_RUN(right, (tiles) + OPERAND, f) = next_right[f]; \
    }

#define MULTIPLY(tiles)                                                                      \
    EACH(step, DEPTH / 16) {                                                                 \
        uint4 a[BLOCKS], b[BLOCKS];                                                          \
        EACH(r, BLOCKS) a[r] = taken(left, tiles, 16 * step, own_top + 16 * r);              \
        EACH(c, BLOCKS) b[c] = taken(right, (tiles) + OPERAND, 16 * step, own_left + 16 * c); \
        EACH(r, BLOCKS) EACH(c, BLOCKS) {                                                    \
            sums[r][2 * c] = plus_product(sums[r][2 * c], a[r], b[c].xz);                    \
            sums[r][2 * c + 1] = plus_product(sums[r][2 * c + 1], a[r], b[c].yw);            \
        }                                                                                    \
    }

void work(BUFFERS(), index_t m, index_t group, __local real *shared) {
    // Neighbouring groups share their columns, which are then read from memory once.
    const index_t groups_down = (m + EDGE - 1) / EDGE, batch = group / groups_down / GROUPS_ACROSS;
    const index_t top = group % groups_down * EDGE;
    const index_t first_column = group / groups_down % GROUPS_ACROSS * EDGE;
    const uint item = get_local_id(0), lane = item % 32;
    const uint own_top = item / 64 * (EDGE / 2), own_left = item / 32 % 2 * (EDGE / 2);

    const operand_t left = {LEFT_ACROSS, LEFT_DOWN, top, m, LEFT_ALIGNED};
    const operand_t right = {RIGHT_DOWN, RIGHT_ACROSS, first_column, N, RIGHT_ALIGNED};
    __global const ushort *from_left = (__global const ushort *)LEFT + LEFT_START(batch);
    __global const ushort *from_right = (__global const ushort *)RIGHT + RIGHT_START(batch);
    __local ushort *tiles = (__local ushort *)shared;

    uint4 next_left[FETCHES], next_right[FETCHES];
    float4 sums[BLOCKS][2 * BLOCKS];
    EACH(r, BLOCKS) EACH(c, 2 * BLOCKS) sums[r][c] = 0.0f;
    FETCH(0)
    PUT(tiles)
    barrier(CLK_LOCAL_MEM_FENCE);
    uint current = 0;
    for (index_t k = DEPTH; k < K; k += DEPTH) {
        FETCH(k)
        MULTIPLY(tiles + current)
        current = 2 * OPERAND - current;
        PUT(tiles + current)
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    MULTIPLY(tiles + current)

#if POOL > 1
    // A pair that lies past the edge may repeat columns of another pool, so it does not count.
#define PAIRS (EDGE / 2 + 1)
#define POOLS (EDGE / POOL)
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(r, BLOCKS) EACH(c, 2 * BLOCKS) {
        const uint column = own_left + 8 * c + lane % 4 * 2;
        __local float *pair = shared + (own_top + 16 * r + lane / 4) * PAIRS + column / 2;
        const bool inside = first_column + column < N;
        pair[0] = inside ? fmax(sums[r][c].x, sums[r][c].y) : -INFINITY;
        pair[8 * PAIRS] = inside ? fmax(sums[r][c].z, sums[r][c].w) : -INFINITY;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint at = item; at < EDGE * POOLS; at += GROUP) {
        __local const float *pool = shared + at / POOLS * PAIRS + at % POOLS * (POOL / 2);
        float largest = pool[0];
        EACH(pair, POOL / 2 - 1) largest = fmax(largest, pool[pair + 1]);
        const index_t row = top + at / POOLS, column = first_column + at % POOLS * POOL;
        if (row < m && column < N) finish(PASS, row, column / POOL, largest);
    }
#else
    EACH(r, BLOCKS) EACH(c, 2 * BLOCKS) {
        const index_t row = top + own_top + 16 * r + lane / 4;
        const index_t column = first_column + own_left + 8 * c + lane % 4 * 2;
        if (row < m) finish_two(PASS, batch * m + row, column, sums[r][c].xy);
        if (row + 8 < m) finish_two(PASS, batch * m + row + 8, column, sums[r][c].zw);
    }
#endif
}
