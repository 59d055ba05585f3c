// The mean of |A| down each column. It is finite only if the column is, and gives A's 1-norm.
//
// Variants: sm_70 f32, sm_70 f64

#include "real.cuh"

constexpr int COLS = 16, THREADS_Y = 32;
constexpr int THREADS = COLS * THREADS_Y;
// The loads that a thread has in flight.
constexpr int BATCH = 8;

DECLARE_LAUNCH(column_means, .threads_x = COLS, .threads_y = THREADS_Y, .tile_rows = 1,
               .tile_cols = COLS)

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    column_means(int rows, int cols, const Real* a, int lda, double* means) {
    __shared__ double parts[THREADS_Y][COLS];

    const int col = blockIdx.x * COLS + threadIdx.x;
    const double share = 1.0 / rows;
    double mean = 0;
    for (int row0 = threadIdx.y; col < cols && row0 < rows; row0 += BATCH * THREADS_Y) {
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const int row = row0 + i * THREADS_Y;
            mean += fabs(row < rows ? a[offset(row, col, lda)] : 0) * share;
        }
    }
    parts[threadIdx.y][threadIdx.x] = mean;
    __syncthreads();  // Every partial sum is stored.

    if (threadIdx.y > 0 || col >= cols) return;
    for (int y = 1; y < THREADS_Y; ++y) mean += parts[y][threadIdx.x];
    means[col] = mean;
}
