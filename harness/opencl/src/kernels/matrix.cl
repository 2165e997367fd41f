// The matrix instruction, in NVIDIA's PTX. All 32 items of a wave must reach these together.

// Loads 16 × 16 halves as four blocks of 8 × 8. Item 8b + r names line r of block b.
#define LOAD_BLOCKS(variant)                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" variant ".shared.b16 {%0,%1,%2,%3}, [%4];"  \
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                        \
                 : "r"((uint)(size_t)line)                                                   \
                 : "memory")

uint4 blocks(__local const ushort *line, bool turned) {
    uint a, b, c, d;
    if (turned) LOAD_BLOCKS(".trans");
    else LOAD_BLOCKS("");
    return (uint4)(a, b, c, d);
}

// Adds the product of 16 × 16 and 16 × 8 halves to 16 × 8 floats. Item i has the results of rows
// i / 4 and i / 4 + 8, in columns 2 (i % 4) and the next.
float4 plus_product(float4 sums, uint4 left, uint2 right) {
    float a = sums.x, b = sums.y, c = sums.z, d = sums.w;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(a), "+f"(b), "+f"(c), "+f"(d)
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
    return (float4)(a, b, c, d);
}
