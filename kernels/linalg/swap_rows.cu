// Swaps row i with row pivots[i], for each i from first to last in turn.
//
// Swapping them in turn would wait for memory each time. So for PANEL swaps at once, each thread
// works out where two elements come from, and the block loads them all before it stores any.
//
// Variants: sm_70 f32, sm_70 f64

#include "pivot.cuh"

constexpr int COLS = 16, THREADS = COLS * PANEL;

DECLARE_LAUNCH(swap_rows, .threads_x = COLS, .threads_y = PANEL, .tile_rows = 1, .tile_cols = COLS)

extern "C" __global__ void __launch_bounds__(THREADS)
    swap_rows(int cols, int first, int last, Real* a, int lda, const int* __restrict__ pivots) {
    const int col = blockIdx.x * COLS + threadIdx.x;
    for (int start = first; start < last; start += PANEL) {
        const int end = min(start + PANEL, last), upper = start + threadIdx.y;
        const bool moves_upper = col < cols && upper < end;
        const int lower = moves_upper ? pivots[upper] : 0;
        // Where several swaps name one lower row, the thread of the last moves it.
        bool moves_lower = lower >= end;

        int upper_source = upper, lower_source = lower;
        for (int row = end - 1; row >= start; --row) {
            const int other = pivots[row];
            const auto undo = [&](int at) { return at == row ? other : at == other ? row : at; };
            upper_source = undo(upper_source), lower_source = undo(lower_source);
            if (other == lower && row > upper) moves_lower = false;
        }
        const Real upper_value = moves_upper ? a[offset(upper_source, col, lda)] : 0;
        const Real lower_value = moves_lower ? a[offset(lower_source, col, lda)] : 0;
        __syncthreads();  // Everything is loaded.

        if (moves_upper) a[offset(upper, col, lda)] = upper_value;
        if (moves_lower) a[offset(lower, col, lda)] = lower_value;
        __syncthreads();  // Everything is stored before the next swaps load it.
    }
}
