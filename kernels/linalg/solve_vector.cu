// Solves T * x = b in place, for a triangle T of any size and one vector, in one launch.
//
// A block has SIDE rows. It subtracts what each earlier block's part of x contributes to them, as
// soon as that part is solved, and then solves its own. So the blocks read T in parallel, and only
// the tiles on the diagonal are solved in turn.
//
// Variants: sm_70 f32, sm_70 f64

#include "triangle.cuh"

// The threads that add to one row.
constexpr int PARTS = 4, THREADS = SIDE * PARTS;

DECLARE_LAUNCH(solve_vector, .threads_x = THREADS, .threads_y = 1, .tile_rows = 1,
               .tile_cols = SIDE)

// Whoever acquires a value also sees what was written before it was released.
__device__ inline void store_release(int* to, int value) {
    asm volatile("st.release.gpu.b32 [%0], %1;" : : "l"(to), "r"(value) : "memory");
}

__device__ inline int load_acquire(const int* from) {
    int value;
    asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
    return value;
}

// `started` counts blocks, and `solved` rows. Both are zero before and after a launch.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    solve_vector(int size, int upper, int unit, const Real* matrix, int ld, int transposed, Real* b,
                 int ldb, unsigned* started, int* solved) {
    __shared__ DiagonalTile tile;
    __shared__ Real remainders[SIDE];
    // Successive parts of x take turns, so one can be stored while the last is still read.
    __shared__ Real known[2][SIDE];
    __shared__ int ticket;

    // Blocks take rows in the order in which they start, so none waits for one that has no SM yet.
    if (threadIdx.x == 0) ticket = atomicInc(started, gridDim.x - 1);
    __syncthreads();  // The ticket is stored.

    const Triangle t{matrix, transposed ? 1 : ld, transposed ? ld : 1, size, upper, unit};
    const auto element = [&](int i) -> Real& { return b[offset(t.index(i), 0, ldb)]; };
    const int first = ticket * SIDE, row = first + threadIdx.x / PARTS, part = threadIdx.x % PARTS;
    tile.load<THREADS>(t, first);

    Real sum = row < size && part == 0 ? element(row) : 0;
    for (int start = 0; start < first; start += SIDE) {
        Real factors[SIDE / PARTS];
#pragma unroll
        for (int e = 0; e < SIDE / PARTS; ++e)
            factors[e] = row < size ? t.at(row, start + e * PARTS + part) : 0;
        Real* const x = known[start / SIDE % 2];
        if (threadIdx.x < SIDE) {
            while (load_acquire(solved) <= start) continue;
            x[threadIdx.x] = element(start + threadIdx.x);
        }
        __syncthreads();  // This part of x is stored.

#pragma unroll
        for (int e = 0; e < SIDE / PARTS; ++e) sum -= factors[e] * x[e * PARTS + part];
    }
#pragma unroll
    for (int apart = 1; apart < PARTS; apart *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, apart);
    if (part == 0) remainders[row - first] = sum;
    __syncthreads();  // The tile and its right-hand side are complete.

    if (threadIdx.x >= 32) return;
    Real x[OWN];
#pragma unroll
    for (int r = 0; r < OWN; ++r) x[r] = remainders[r * GROUP + threadIdx.x % GROUP];
    tile.solve(x, size - first);
#pragma unroll
    for (int r = 0; r < OWN; ++r) {
        const int i = first + r * GROUP + threadIdx.x;
        if (threadIdx.x < GROUP && i < size) element(i) = x[r];
    }
    __syncwarp();  // These rows are stored.
    if (threadIdx.x == 0) store_release(solved, first + SIDE < size ? first + SIDE : 0);
}
