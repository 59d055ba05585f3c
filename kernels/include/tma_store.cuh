// Writes a warp's accumulators to C through shared memory and TMA, which stores them
// asynchronously.
#pragma once

#include "swizzle.cuh"
#include "tma.cuh"

// One store moves the 16 rows of a warp, by 128 bytes: four fragments, or eight in a 16-bit type.
constexpr int C_BOX_ROWS = 16, C_BOX_COLS = 32, C_BOX_FRAGMENTS = C_BOX_COLS / 8;

struct alignas(1024) CBox {
    float values[C_BOX_ROWS][C_BOX_COLS];
};

// A lane's part of a box. In a 16-bit type, each value is the bits of two neighbours.
struct BoxFragments {
    float values[C_BOX_FRAGMENTS][4];
};

// Fetches a tensor map ahead of the first copy that needs it.
__device__ inline void prefetch(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// To matrix `z` of the map. What lies outside it is not stored.
__device__ inline void tma_store(const TensorMap& map, int z, int row0, int col0,
                                 const CBox& from) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                 :
                 : "l"(&map), "r"(col0), "r"(row0), "r"(z), "r"(shared_address(&from))
                 : "memory");
}

// Commits, as one group, the stores that this thread has started since the last call.
__device__ inline void tma_store_commit() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Returns when all but the latest PENDING of this thread's groups have read their shared memory.
template <int PENDING>
__device__ inline void tma_store_wait() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Lays the fragments out as TMA's 128-byte swizzle does. Half a warp is served at a time, and holds
// 32 bytes of each of 4 rows. The swizzle would put rows 0 and 1 in the same banks, and rows 2
// and 3. So odd rows take the fragments in another order.
__device__ inline void write_box(CBox& box, const BoxFragments& from) {
    const int lane = threadIdx.x % 32;
    const bool odd = lane / 4 % 2;
#pragma unroll
    for (int e = 0; e < 4; e += 2) {
#pragma unroll
        for (int s = 0; s < C_BOX_FRAGMENTS; ++s) {
            const float2 pair = {odd ? from.values[s ^ 2][e] : from.values[s][e],
                                 odd ? from.values[s ^ 2][e + 1] : from.values[s][e + 1]};
            const int y = lane / 4 + e * 4, x = (odd ? s ^ 2 : s) * 8 + lane % 4 * 2;
            *reinterpret_cast<float2*>(swizzled(box.values, y, x)) = pair;
        }
    }
}

// The same for a 16-bit type. `stmatrix` is the reverse of `ldmatrix`, and stores two fragments.
__device__ inline void write_narrow_box(CBox& box, const BoxFragments& from) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int s = 0; s < C_BOX_FRAGMENTS; ++s) {
        const float* to = swizzled(box.values, lane % 16, (2 * s + lane / 16) * 4);
        const auto word = [&](int e) { return __float_as_uint(from.values[s][e]); };
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     :
                     : "r"(shared_address(to)), "r"(word(0)), "r"(word(1)), "r"(word(2)),
                       "r"(word(3))
                     : "memory");
    }
}
