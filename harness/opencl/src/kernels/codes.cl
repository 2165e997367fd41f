// The `bits` of a word from `first` on, less `zero`. A field that is masked into the fraction of a float,
// under the exponent at which its lowest bit counts 1, gives its number after one subtraction. `nothing`
// is 0, which the compiler cannot know: the exponents then stay in registers, and masking and joining can
// be one instruction.
float code_in(uint word, uint first, uint bits, float zero, uint nothing) {
    const uint shift = first % 16, exponent = (150 - shift) << 23;
    const uint field = word >> (first & 16) & ((1u << bits) - 1) << shift;
    return as_float(field | (exponent + nothing)) - (as_float(exponent) + zero);
}
