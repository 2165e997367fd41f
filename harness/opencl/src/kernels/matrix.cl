// The matrix instruction, in NVIDIA's PTX. All 32 items of a wave must reach these together.
// `shared` is for the stand-in that matrix_emulated.cl has.

// Loads 16 × 16 halves as four blocks of 8 × 8. Item 8b + r names line r of block b.
#define LOAD_BLOCKS(variant)                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" variant ".shared.b16 {%0,%1,%2,%3}, [%4];"  \
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                        \
                 : "r"((uint)(size_t)line)                                                   \
                 : "memory")

uint4 blocks(__local real *shared, __local const uint4 *line, bool turned) {
    uint a, b, c, d;
    if (turned) LOAD_BLOCKS(".trans");
    else LOAD_BLOCKS("");
    return (uint4)(a, b, c, d);
}

// Adds the product of 16 × 16 and 16 × 8 halves to 16 × 8 floats. Item i has the results of rows
// i / 4 and i / 4 + 8, in columns 2 (i % 4) and the next.
float4 plus_product(__local real *shared, float4 sums, uint4 left, uint2 right) {
    float a = sums.x, b = sums.y, c = sums.z, d = sums.w;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(a), "+f"(b), "+f"(c), "+f"(d)
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
    return (float4)(a, b, c, d);
}

// The `x` of the item whose place in the wave differs in the bits of `mask`.
float from_lane(__local real *shared, float x, uint mask) {
    float other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=f"(other) : "f"(x), "r"(mask));
    return other;
}

uint as_halves(float2 two) {
    uint bits;
    const float low = two.x, high = two.y;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

#define COPY(caches)                                                   \
    asm volatile("cp.async." caches ".shared.global [%0], [%1], 16, %2;" \
                 :                                                     \
                 : "r"((uint)(size_t)to), "l"(from), "r"(is_wanted ? 16 : 0) \
                 : "memory")

// Starts to copy sixteen bytes, or to write zeros, and goes on at once. Passing the first-level cache by is
// faster only if the items' lines in local memory are aligned; otherwise it nearly halves the rate.
void copy_later(__local uint4 *to, __global const ushort *from, bool is_wanted, bool is_aligned) {
    if (is_aligned) COPY("cg");
    else COPY("ca");
}

void end_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most `left` of the item's sets of copies are on their way.
#define WAIT_FOR_COPIES(left) asm volatile("cp.async.wait_group %0;" ::"n"(left) : "memory")

// For work whose results would not count. The condition must be the same in a whole wave.
#define ONLY_IF(condition) if (condition)
