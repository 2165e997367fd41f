// What matrix.cl does, in plain OpenCL C and slowly. Items exchange their registers through local memory,
// from SPARE on, so every item of the group must reach these together.

#define LANE (get_local_id(0) % 32)
#define OF_LANE(lane, nth) ((__local uint *)(shared + SPARE))[6 * (get_local_id(0) - LANE + (lane)) + (nth)]

uint4 blocks(__local real *shared, __local const uint4 *line, bool turned) {
    __local const ushort *all = (__local const ushort *)shared;
    OF_LANE(LANE, 0) = (__local const ushort *)line - all;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint each[4] = {0, 0, 0, 0};
    for (uint at = 0; at < 8; at++) {
        const uint block = at / 2, row = LANE / 4, column = LANE % 4 * 2 + at % 2;
        const uint bits = all[OF_LANE(8 * block + (turned ? column : row), 0) + (turned ? row : column)];
        each[block] |= bits << at % 2 * 16;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return vload4(0, each);
}

float4 plus_product(__local real *shared, float4 sums, uint4 left, uint2 right) {
    vstore4(left, 0, &OF_LANE(LANE, 0));
    vstore2(right, 0, &OF_LANE(LANE, 4));
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 0; k < 16; k++) {
        float a[2], b[2];
        for (uint nth = 0; nth < 2; nth++) {
            a[nth] = vload_half(k % 2, (__local half *)&OF_LANE(LANE / 4 * 4 + k % 8 / 2, k / 8 * 2 + nth));
            b[nth] = vload_half(k % 2, (__local half *)&OF_LANE((LANE % 4 * 2 + nth) * 4 + k % 8 / 2, 4 + k / 8));
        }
        sums += (float4)(a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return sums;
}

float from_lane(__local real *shared, float x, uint mask) {
    OF_LANE(LANE, 0) = as_uint(x);
    barrier(CLK_LOCAL_MEM_FENCE);
    const float other = as_float(OF_LANE(LANE ^ mask, 0));
    barrier(CLK_LOCAL_MEM_FENCE);
    return other;
}

uint as_halves(float2 two) {
    ushort bits[2];
    vstore_half(two.x, 0, (half *)bits);
    vstore_half(two.y, 1, (half *)bits);
    return bits[0] | (uint)bits[1] << 16;
}

void copy_later(__local uint4 *to, __global const ushort *from, bool is_wanted, bool is_aligned) {
    *to = is_wanted ? *(__global const uint4 *)from : (uint4)(0);
}

void end_copies() {}

#define WAIT_FOR_COPIES(left)
#define ONLY_IF(condition)
