// One round of the tournament that chooses the pivots of a panel: the `width` columns from `first`.
//
// Partial pivoting searches a whole column before it can start on the next, so it needs one block,
// or a barrier across the grid for each column. In tournament pivoting (CALU), each block factors a
// copy of its own ROWS rows, and names the PANEL rows that it took pivots from. The next round
// does the same with those, until one block is left. A panel that fits one block gets exactly the
// pivots of partial pivoting.
//
// The rounds only read A. The last one writes the panel's U and its row swaps, and makes
// `singular` 1 + the first column that has no pivot.
//
// Variants: sm_70 f32, sm_80 f32, sm_70 f64, sm_80 f64

#include "pivot.cuh"

// A thread has OWN rows, which share each load of the pivot row.
constexpr int WARPS = 8, OWN = 2;
constexpr int THREADS = 32 * WARPS, ROWS = THREADS * OWN;
// The loop over the columns is compiled once for each PHASE of them, without the finished ones.
constexpr int PHASE = 8;

DECLARE_LAUNCH(choose_pivots, .threads_x = THREADS, .threads_y = 1, .tile_rows = 1,
               .tile_cols = ROWS)

// A warp's best row. Each warp stores all of it before the winner is known, which saves a barrier.
struct alignas(16) Nominee {
    Real values[PANEL];
    Candidate candidate;
};

// The first round has no `entrants`, and takes the `count` rows from the diagonal down.
extern "C" __global__ void __launch_bounds__(THREADS)
    choose_pivots(int count, int first, int width, const Real* a, int lda, const int* entrants,
                  int* winners, Real (*u)[PANEL], int* pivots, int* singular) {
    // Successive columns take turns, so a warp can nominate while another still reads.
    __shared__ Nominee nominees[2][WARPS];

    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const bool is_last_round = gridDim.x == 1;
    const Candidate none = Candidate::none(lane);

    // `positions` are where the swaps so far would have moved the rows, or -1 for one that is out.
    int rows[OWN], positions[OWN];
    // Each step shifts these left, so that the loop can index its registers with constants.
    Real values[OWN][PANEL];
#pragma unroll
    for (int r = 0; r < OWN; ++r) {
        const int entrant = blockIdx.x * ROWS + (warp * OWN + r) * 32 + lane;
        positions[r] = rows[r] = entrant >= count ? -1
                                 : entrants       ? entrants[entrant]
                                                  : first + entrant;
    }
#pragma unroll
    for (int r = 0; r < OWN; ++r) {
#pragma unroll
        for (int col = 0; col < PANEL; col += WIDTH) {
            const Vector v =
                load_or_zeros(a + first, lda, rows[r] + 1, rows[r] < 0 ? 0 : width, rows[r], col);
#pragma unroll
            for (int e = 0; e < WIDTH; ++e) values[r][col + e] = v.at[e];
        }
    }

    const int steps = min(width, count - static_cast<int>(blockIdx.x) * ROWS);
#pragma unroll
    for (int done = 0; done < PANEL; done += PHASE) {
#pragma unroll 1
        for (int j = done; j < min(done + PHASE, steps); ++j) {
            Candidate own = none;
#pragma unroll
            for (int r = 0; r < OWN; ++r) {
                if (positions[r] >= 0) own.consider(Candidate::of(values[r][0], positions[r]));
            }
            if (own.wins_in_warp()) {
                Nominee& nominee = nominees[j % 2][warp];
                nominee.candidate = own;
#pragma unroll
                for (int r = 0; r < OWN; ++r) {
                    if (positions[r] != own.row) continue;
#pragma unroll
                    for (int col = 0; col < PANEL - done; ++col)
                        nominee.values[col] = values[r][col];
                }
            }
            __syncthreads();  // Each warp's nominee is stored.

            const Candidate other = lane < WARPS ? nominees[j % 2][lane].candidate : none;
            const Nominee& pivot =
                nominees[j % 2][31 - __clz(__ballot_sync(ALL_LANES, other.wins_in_warp()))];
            const Candidate best = pivot.candidate;
            // A block's own rows may have no pivot although the matrix does.
            const Divisor divisor(best.size == 0 ? 1 : pivot.values[0]);
#pragma unroll
            for (int r = 0; r < OWN; ++r) {
                const Real factor = divisor.divide_closely(values[r][0]);
#pragma unroll
                for (int col = 1; col < PANEL - done; ++col)
                    values[r][col - 1] = fma(-factor, pivot.values[col], values[r][col]);
            }

#pragma unroll
            for (int r = 0; r < OWN; ++r) {
                const bool won = positions[r] == best.row;
                if (won && !is_last_round) winners[blockIdx.x * PANEL + j] = rows[r];
                positions[r] = won ? -1 : positions[r] == first + j ? best.row : positions[r];
            }
            if (is_last_round && warp == WARPS - 1) {
                if (j + lane < width) u[j][j + lane] = pivot.values[lane];
                if (lane == 0) pivots[first + j] = best.row;
                if (lane == 0 && best.size == 0) atomicCAS(singular, 0, first + j + 1);
            }
        }
    }
}
