// Arithmetic that no compiler can shorten, for as long as `turns` says. It warms a device up, and
// gives the host's clock and the device's timer the same thing to measure.

__kernel void warm_up(__global uint *out, const uint turns) {
    uint x = get_global_id(0) + 1;
    for (uint turn = 0; turn < turns; turn++) x = (x ^ (x >> 7)) * 2654435761u + turn;
    out[get_global_id(0)] = x;
}

// What a split call launches in place of each of a program's kernels.
__kernel void empty(const uint unused) {}
