// One round of the tournament that chooses the pivots of a panel: the `width` columns from `first`.
//
// Partial pivoting searches a whole column before it can start on the next, so it needs one block,
// or a barrier across the grid for each column. In tournament pivoting (CALU), each block factors a
// copy of its own THREADS rows, and names the PANEL rows that it took pivots from. The next round
// does the same with those, until one block is left. A panel that fits one block gets exactly the
// pivots of partial pivoting.
//
// The rounds only read A. The last one writes the panel's U and its row swaps, and makes
// `singular` 1 + the first column that has no pivot.
//
// Variants: sm_70 f32, sm_70 f64

#include "../pivot.cuh"

constexpr int WARPS = 16, THREADS = 32 * WARPS;

DECLARE_LAUNCH(choose_pivots, .threads_x = THREADS, .threads_y = 1, .tile_rows = 1,
               .tile_cols = THREADS)

// The first round has no `entrants`, and takes the `count` rows from the diagonal down.
extern "C" __global__ void __launch_bounds__(THREADS)
    choose_pivots(int count, int first, int width, const Real* a, int lda, const int* entrants,
                  int* winners, Real (*u)[PANEL], int* pivots, int* singular) {
    __shared__ Real best_sizes[WARPS];
    __shared__ int best_rows[WARPS];
    __shared__ __align__(16) Real pivot_row[PANEL];

    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int entrant = blockIdx.x * THREADS + threadIdx.x;
    const bool is_last_round = gridDim.x == 1;
    bool in_play = entrant < count;
    const int row = !in_play ? 0 : entrants ? entrants[entrant] : first + entrant;
    // Where the swaps so far would have moved this thread's row.
    int position = row;

    // Each step shifts these left, so that the loop can index its registers with constants.
    Real values[PANEL];
#pragma unroll
    for (int col = 0; col < PANEL; col += WIDTH) {
        const Vector v = load_or_zeros(a + first, lda, in_play ? row + 1 : 0, width, row, col);
#pragma unroll
        for (int e = 0; e < WIDTH; ++e) values[col + e] = v.at[e];
    }

    const int steps = min(width, count - static_cast<int>(blockIdx.x) * THREADS);
    for (int j = 0; j < steps; ++j) {
        Candidate best = in_play ? Candidate::of(values[0], position) : Candidate{};
        best = best.best_of_warp();
        if (lane == 0) best_sizes[warp] = best.size, best_rows[warp] = best.row;
        __syncthreads();  // Each warp's candidate is stored, and the last pivot row has been read.

        best = Candidate{best_sizes[lane % WARPS], best_rows[lane % WARPS]}.best_of_warp();
        if (in_play && position == best.row) {
#pragma unroll
            for (int col = 0; col < PANEL; ++col) pivot_row[col] = values[col];
            if (is_last_round)
                pivots[first + j] = position;
            else
                winners[blockIdx.x * PANEL + j] = row;
            if (is_last_round && best.size == 0) atomicCAS(singular, 0, first + j + 1);
            in_play = false;
        }
        if (position == first + j) position = best.row;
        __syncthreads();  // The pivot row is stored.

        if (is_last_round && warp == 0 && j + lane < width) u[j][j + lane] = pivot_row[lane];
        if (!in_play) continue;
        // A block's own rows may have no pivot although the matrix does.
        const Real factor = pivot_row[0] == 0 ? 0 : values[0] / pivot_row[0];
#pragma unroll
        for (int col = 1; col < PANEL; ++col)
            values[col - 1] = fma(-factor, pivot_row[col], values[col]);
    }
}
