// Empties L2 before a timed run, by reading a buffer of zeros that is larger than the cache.
//
// Writing the buffer would leave L2 full of dirty lines, and the timed kernel would pay for writing
// them back to DRAM. A read leaves clean lines, which cost nothing to replace.
//
// Variants: sm_70 f32

#include "launch.cuh"

constexpr int THREADS = 256;

DECLARE_LAUNCH(flush_l2, .threads_x = THREADS, .threads_y = 1, .tile_rows = 1, .tile_cols = THREADS)

extern "C" __global__ void __launch_bounds__(THREADS) flush_l2(uint4* zeros, int count) {
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= count) return;
    const uint4 loaded = __ldcg(&zeros[index]);
    // Never true, but without a use the compiler would drop the load.
    if (loaded.x | loaded.y | loaded.z | loaded.w) zeros[index] = {};
}
