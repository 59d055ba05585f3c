// The first pass of emulated f32: scales a matrix, and splits it into two of f16. See
// emulation.cuh.
//
// A line is a row of A or a column of B. A block reads its lines once to find their scales, and
// again to split them. The parts keep the matrix's layout, since `wgmma` reads either.
//
// Variants: sm_90 f32

#include "emulation.cuh"
#include "narrow.cuh"

constexpr int LINES = 32;

DECLARE_LAUNCH(split_f32, .threads_x = LINES, .threads_y = LINES, .tile_rows = 1,
               .tile_cols = LINES)

// Combines the values of the LINES threads that share a line, and returns that to each.
template <typename Combine>
__device__ inline float over_line(int line, int member, float value, Combine combine) {
    __shared__ float values[LINES][LINES + 1];
    values[line][member] = value;
    __syncthreads();  // Every thread's value is there.

    float all = 0;
#pragma unroll
    for (int i = 0; i < LINES; ++i) all = combine(all, values[line][i]);
    return all;
}

// Each matrix of the batch becomes its high parts and then its low parts, with rows `to_ld` apart.
extern "C" __global__ void __launch_bounds__(LINES* LINES)
    split_f32(int lines, int k, int is_k_major, const float* __restrict__ from, int ld,
              long long stride, Narrow* __restrict__ to, int to_ld, LineScale* scales,
              int* rejected) {
    // The lanes of a warp read neighbouring elements, whichever way the lines run.
    const int line = is_k_major ? threadIdx.y : threadIdx.x;
    const int member = is_k_major ? threadIdx.x : threadIdx.y;
    const int blocks = (lines + LINES - 1) / LINES, product = blockIdx.x / blocks;
    const int number = blockIdx.x % blocks * LINES + line, length = number < lines ? k : 0;
    const auto at = [&](int i, int ld) {
        return is_k_major ? offset(number, i, ld) : offset(i, number, ld);
    };
    const size_t part = offset(is_k_major ? lines : k, 0, to_ld);
    from += product * stride, to += 2 * product * part;

    float largest = 0;
#pragma unroll 8
    for (int i = member; i < length; i += LINES) largest = fmaxf(largest, fabsf(from[at(i, ld)]));
    largest = over_line(line, member, largest, [](float a, float b) { return fmaxf(a, b); });
    const int exponent = (__float_as_int(largest) >> 23) - 127 - TOP_EXPONENT;

    float tiny = 0;
#pragma unroll 8
    for (int i = member; i < length; i += LINES) {
        const float value = from[at(i, ld)], x = scaled(value, -exponent);
        const Narrow high = narrow(x, false);
        to[at(i, to_ld)] = high;
        to[part + at(i, to_ld)] = narrow((x - widen(high, false)) * LOW_SCALE, false);
        tiny += value != 0 && fabsf(x) < TINY;
    }
    tiny = over_line(line, member, tiny, [](float a, float b) { return a + b; });
    if (member > 0 || number >= lines) return;
    scales[offset(product, number, lines)] = {exponent, tiny};
    if (product == 0 && number == 0) *rejected = 0;
}
