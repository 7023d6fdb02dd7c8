// What the streaming kernels share: the word of the memory ports, and the rescaling.

#ifndef INT8_H
#define INT8_H

#include <cstdint>

constexpr int32_t LANES = 16;  // 128 bits, the width of the Zynq's HP ports

// Aligned, so that the tool need not allow for a word that straddles two beats.
struct alignas(LANES) Word {
    int8_t lane[LANES];
};

static_assert(sizeof(Word) == LANES, "a word must be one AXI beat");
static_assert((int64_t(-3) >> 1) == -2, "rescaling needs an arithmetic right shift");

// From a sum to a code. The offset holds the bias, the zero point and the half that rounds.
static inline int8_t rescale(int32_t sum, int32_t multiplier, int64_t offset, int32_t shift, int32_t low, int32_t high) {
#pragma HLS INLINE
    const int64_t value = (int64_t(sum) * multiplier + offset) >> shift;
    const int64_t raised = value < low ? low : value;
    return int8_t(raised > high ? high : raised);
}

#endif
