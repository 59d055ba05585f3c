// Tensor cores: a solution.

#include <cuda_fp16.h>
#include <mma.h>

namespace wmma = nvcuda::wmma;

constexpr int TILE = 16;

__global__ void multiply(const half* a, const half* bt, float* c, int m, int n, int k) {
    const int row0 = blockIdx.y * TILE, col0 = blockIdx.x * TILE;

    wmma::fragment<wmma::accumulator, TILE, TILE, TILE, float> acc;
    wmma::fill_fragment(acc, 0.0f);
    for (int k0 = 0; k0 < k; k0 += TILE) {
        wmma::fragment<wmma::matrix_a, TILE, TILE, TILE, half, wmma::row_major> a_frag;
        wmma::fragment<wmma::matrix_b, TILE, TILE, TILE, half, wmma::col_major> b_frag;
        wmma::load_matrix_sync(a_frag, &a[row0 * k + k0], k);
        wmma::load_matrix_sync(b_frag, &bt[col0 * k + k0], k);
        wmma::mma_sync(acc, a_frag, b_frag, acc);
    }
    wmma::store_matrix_sync(&c[row0 * n + col0], acc, n, wmma::mem_row_major);
}
