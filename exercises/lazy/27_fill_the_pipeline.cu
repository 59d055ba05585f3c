// A lazy answer: it has four stages, but each step waits for every group, and so for tiles that it
// does not need yet.

#include <cuda_pipeline.h>

constexpr int TILE = 16;
constexpr int STAGES = 4;

__global__ void multiply(const float* at, const float* b, float* c, int m, int n, int k) {
    __shared__ float a_tile[STAGES][TILE][TILE];
    __shared__ float b_tile[STAGES][TILE][TILE];

    const int y = threadIdx.y, x = threadIdx.x;
    const int row0 = blockIdx.y * TILE, col0 = blockIdx.x * TILE;
    const int steps = k / TILE;

    // Starts this thread's copies of the tiles that `step` needs, into that step's stage.
    const auto start_copies = [&](int step) {
        const int stage = step % STAGES, i = step * TILE + y;
        __pipeline_memcpy_async(&a_tile[stage][y][x], &at[i * m + row0 + x], sizeof(float));
        __pipeline_memcpy_async(&b_tile[stage][y][x], &b[i * n + col0 + x], sizeof(float));
    };

    for (int step = 0; step < STAGES - 1; ++step) {
        if (step < steps) start_copies(step);
        __pipeline_commit();
    }

    float sum = 0.0f;
    for (int step = 0; step < steps; ++step) {
        __pipeline_wait_prior(0);
        __syncthreads();  // These tiles are complete, and all reads of the previous stage are over.
        const int next = step + STAGES - 1;
        if (next < steps) start_copies(next);
        __pipeline_commit();

        const int stage = step % STAGES;
        for (int i = 0; i < TILE; ++i) sum += a_tile[stage][i][y] * b_tile[stage][i][x];
    }
    c[(row0 + y) * n + col0 + x] = sum;
}
