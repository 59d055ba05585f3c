// Multiplies two matrices with split-K. The program's argument is the number of splits.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "../kernels/tuned/simt.cu"

// Both files define THREADS, so the second one's is renamed.
#define THREADS SUM_THREADS
#include "../kernels/support/sum_slices.cu"
#undef THREADS

constexpr int M = 128, N = 256, K = 2048;
constexpr int SHARED = MAX_STAGES * sizeof(TilePipeline::Stage);

float a[M * K], b[K * N], c[M * N];

void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    printf("CUDA failed: %s\n", cudaGetErrorString(status));
    exit(1);
}

int main(int argc, char** argv) {
    const int splits = argc > 1 ? atoi(argv[1]) : 32;
    if (splits < 1 || splits > K / BLOCK_K) {
        printf("the number of splits must be from 1 to %d\n", K / BLOCK_K);
        return 1;
    }
    for (int i = 0; i < M * K; ++i) a[i] = i * 37 % 1009 / 1009.0f;
    for (int i = 0; i < K * N; ++i) b[i] = i * 53 % 1013 / 1013.0f;

    float *d_a, *d_b, *d_c, *d_workspace;
    check(cudaMalloc(&d_a, sizeof(a)));
    check(cudaMalloc(&d_b, sizeof(b)));
    check(cudaMalloc(&d_c, sizeof(c)));
    check(cudaMalloc(&d_workspace, splits * sizeof(c)));
    check(cudaMemcpy(d_a, a, sizeof(a), cudaMemcpyHostToDevice));
    check(cudaMemcpy(d_b, b, sizeof(b), cudaMemcpyHostToDevice));

    const dim3 grid(N / BLOCK_N, M / BLOCK_M, splits);
    tuned_simt<<<grid, THREADS, SHARED>>>(M, N, K, 1, d_a, K, d_b, N, 0, d_workspace, N);
    check(cudaGetLastError());

    const dim3 sum_grid(N / COLS, M / ROWS), sum_block(COLS / 4, ROWS);
    sum_slices<<<sum_grid, sum_block>>>(M, N, splits, 1, d_workspace, N, NULL, 0, 0, d_c, N);
    check(cudaGetLastError());

    check(cudaMemcpy(c, d_c, sizeof(c), cudaMemcpyDeviceToHost));
    check(cudaFree(d_a));
    check(cudaFree(d_b));
    check(cudaFree(d_c));
    check(cudaFree(d_workspace));

    // Compare the first row of C with the same sums in double precision.
    double total_error = 0;
    for (int col = 0; col < N; ++col) {
        double exact = 0;
        for (int i = 0; i < K; ++i) exact += (double)a[i] * b[i * N + col];
        total_error += fabs(c[col] - exact);
    }
    printf("C[0][0] = %.5f, mean error %.5f\n", c[0], total_error / N);
}
