// The kernels with which a device's limits are measured. Each stores something that rests on all of
// its work, so that no compiler can leave any out. `vector_t` is as wide as the device likes, and
// `load_t` at least four floats.

__kernel void nothing(__global uint *out, const uint count) {}

// Says which group and which of its items computed each element, and something that only the
// element's own number gives.
__kernel void proof(__global uint4 *out, const uint count) {
    const uint at = get_global_id(0);
    if (at < count) out[at] = (uint4)(get_group_id(0), get_local_id(0), get_local_size(0), at * 2654435761u);
}

// Reads the buffer once, each group its own stretch of TURNS loads to an item, and writes to its
// start only if the sum is a number that it cannot be.
__kernel void reading(__global load_t *all, const uint count) {
    const size_t items = get_local_size(0), first = get_group_id(0) * items * TURNS + get_local_id(0);
    load_t sum = 0.0f;
#pragma unroll 8
    for (uint turn = 0; turn < TURNS; turn++) sum += all[first + turn * items];
    if (any(sum < 0.0f)) all[0] = sum;
}

// `turns` times CHAINS × REPEATS multiply-adds of a vector, in chains that do not wait for each other.
__kernel void arithmetic(__global vector_t *out, const uint turns) {
    const real factor = 1.0f - 0.25f / turns, term = get_local_id(0);
    vector_t sums[CHAINS];
#pragma unroll
    for (uint chain = 0; chain < CHAINS; chain++) sums[chain] = out[chain];
    for (uint turn = 0; turn < turns; turn++)
#pragma unroll
        for (uint at = 0; at < CHAINS * REPEATS; at++) sums[at % CHAINS] = sums[at % CHAINS] * factor + term;
#pragma unroll
    for (uint chain = 1; chain < CHAINS; chain++) sums[0] += sums[chain];
    out[CHAINS + get_global_id(0)] = sums[0];
}

#ifdef MATRICES
// The same number of matrix instructions. Their operands are halves below 1.
__kernel void matrices(__global float4 *out, const uint turns) {
    const uint4 halves = as_uint4(out[get_local_id(0) % CHAINS]) & 0xb7ffb7ffu;
    float4 sums[CHAINS];
#pragma unroll
    for (uint chain = 0; chain < CHAINS; chain++) sums[chain] = out[chain];
    for (uint turn = 0; turn < turns; turn++)
#pragma unroll
        for (uint at = 0; at < CHAINS * REPEATS; at++)
            sums[at % CHAINS] = plus_product(0, sums[at % CHAINS], halves, halves.zw);
#pragma unroll
    for (uint chain = 1; chain < CHAINS; chain++) sums[0] += sums[chain];
    out[CHAINS + get_global_id(0)] = sums[0];
}
#endif
