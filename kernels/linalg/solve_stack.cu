// Solves A * X = B for each system of a stack, in one launch: Gaussian elimination with partial
// pivoting, by one block for each. X replaces B, and A is overwritten.
//
// The systems lie one below the other. Each is also solved for `probe`, and gets two `symptoms`, by
// which the host tells whether to trust X: see `Symptoms` in src/linalg/condition.rs.
//
// Variants: sm_70 f64

#include "pivot.cuh"

constexpr int WARPS = 8, THREADS = 32 * WARPS, MAX_N = 256;

DECLARE_LAUNCH(solve_stack, .threads_x = 32, .threads_y = WARPS, .tile_rows = 1, .tile_cols = 1)

extern "C" __global__ void __launch_bounds__(THREADS)
    solve_stack(int n, int sides, Real* a, int lda, Real* b, int ldb, const Real* probe,
                Real (*symptoms)[2]) {
    __shared__ int pivot_row;
    __shared__ Real probed[MAX_N];

    a += blockIdx.x * offset(n, 0, lda), b += blockIdx.x * offset(n, 0, ldb);
    const int lane = threadIdx.x, warp = threadIdx.y, cols = n + sides + 1;
    // The augmented matrix [A B probe].
    const auto at = [&](int row, int col) -> Real& {
        if (col == cols - 1) return probed[row];
        return col < n ? a[offset(row, col, lda)] : b[offset(row, col - n, ldb)];
    };
    // The largest magnitude in A, or in its upper triangle. One warp finds it.
    const auto largest = [&](bool upper) {
        Candidate best;
        for (int row = 0; row < n; ++row) {
            for (int col = (upper ? row : 0) + lane; col < n; col += 32)
                best.consider(Candidate::of(at(row, col), row));
        }
        return best.best_of_warp().size;
    };
    // Clears column j in rows `top` to `bottom`, as far as the columns from `left` are concerned.
    const auto eliminate = [&](int j, int top, int bottom, int left) {
        for (int row = top + warp; row < bottom; row += WARPS) {
            const Real factor = at(row, j) / at(j, j);
            for (int col = left + lane; col < cols; col += 32) at(row, col) -= factor * at(j, col);
        }
        __syncthreads();  // These rows are complete.
    };

    const Real largest_of_a = warp == 0 ? largest(false) : 0;
    for (int row = 32 * warp + lane; row < n; row += THREADS) probed[row] = probe[row];

    for (int j = 0; j < n; ++j) {
        if (warp == 0) {
            Candidate best;
            for (int row = j + lane; row < n; row += 32)
                best.consider(Candidate::of(at(row, j), row));
            best = best.best_of_warp();
            if (lane == 0) pivot_row = best.row;
        }
        __syncthreads();  // The pivot is chosen.

        for (int col = j + 32 * warp + lane; col < cols; col += THREADS) {
            const Real held = at(j, col);
            at(j, col) = at(pivot_row, col), at(pivot_row, col) = held;
        }
        __syncthreads();  // The rows are swapped.
        eliminate(j, j + 1, n, j + 1);
    }

    for (int j = n - 1; j > 0; --j) eliminate(j, 0, j, n);
    for (int row = warp; row < n; row += WARPS) {
        for (int col = n + lane; col < cols; col += 32) at(row, col) /= at(row, row);
    }
    __syncthreads();  // The solutions are complete.

    if (warp > 0) return;
    const Real growth = largest(true) / largest_of_a;
    if (lane > 0) return;
    Real sensitivity = 0;
    for (int row = 0; row < n; ++row) sensitivity += fabs(probed[row]) * largest_of_a;
    symptoms[blockIdx.x][0] = growth, symptoms[blockIdx.x][1] = sensitivity;
}
