// Kernels and launches in the styles that students write. src/tool/check/tests.rs has the verdicts.

#define MATRICES const float *a, const float *b, float *c
#define PRODUCT MATRICES, int m, int n, int k
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)
#define COL (blockIdx.x * blockDim.x + threadIdx.x)
#define CEIL(size, tile) (((size) + (tile) - 1) / (tile))

__device__ float dot(const float* a, const float* b, int row, int col, int n, int k, int dropped = 0) {
    float sum = 0;
    for (int i = 0; i < k - dropped; ++i) sum += a[row * k + i] * b[i * n + col];
    return sum;
}

__global__ void textbook_order(PRODUCT) {
    if (ROW < m && COL < k) c[ROW * k + COL] = dot(a, b, ROW, COL, k, n);
}

__global__ void x_on_rows(PRODUCT) {
    if (COL < m && ROW < n) c[COL * n + ROW] = dot(a, b, COL, ROW, n, k);
}

__global__ void deep_block(PRODUCT) {
    int row = blockIdx.y * 4 + 2 * threadIdx.z + threadIdx.y;
    if (row < m && COL < n) c[row * n + COL] = dot(a, b, row, COL, n, k);
}

__global__ void flat_tiles(PRODUCT) {
    int row = blockIdx.x / CEIL(n, 8) * 8 + threadIdx.y, col = blockIdx.x % CEIL(n, 8) * 8 + threadIdx.x;
    if (row < m && col < n) c[row * n + col] = dot(a, b, row, col, n, k);
}

__global__ void grid_stride(PRODUCT) {
    for (int at = COL; at < m * n; at += gridDim.x * blockDim.x) c[at] = dot(a, b, at / n, at % n, n, k);
}

__global__ void grid_stride_keeps_its_sum(PRODUCT) {
    float sum = 0;
    for (int at = COL; at < m * n; at += gridDim.x * blockDim.x) c[at] = sum += dot(a, b, at / n, at % n, n, k);
}

__global__ void constant_stride(PRODUCT) {
    for (int at = COL; at < m * n; at += 64 * 32) c[at] = dot(a, b, at / n, at % n, n, k);
}

__global__ void two_halves(PRODUCT) {
    int half = CEIL(m, 2) * n, end = min(m * n, (int(blockIdx.x) + 1) * half);
    for (int at = blockIdx.x * half + threadIdx.x; at < end; at += 64) c[at] = dot(a, b, at / n, at % n, n, k);
}

__global__ void one_block(PRODUCT) { c[threadIdx.y * n + threadIdx.x] = dot(a, b, threadIdx.y, threadIdx.x, n, k); }

__global__ void one_block_wrong(PRODUCT) {
    c[threadIdx.y * n + threadIdx.x] = dot(a, b, threadIdx.y, threadIdx.x, n, k, 1);
}

__global__ void one_block_of_any_size(MATRICES, int n) {
    c[threadIdx.y * n + threadIdx.x] = dot(a, b, threadIdx.y, threadIdx.x, n, n);
}

__global__ void constant_grid(MATRICES, int n) { c[ROW * n + COL] = dot(a, b, ROW, COL, n, n); }

__global__ void rounds_down(PRODUCT) { c[ROW * n + COL] = dot(a, b, ROW, COL, n, k); }

__global__ void rounds_down_too_far(MATRICES, int n) { c[ROW * n + COL] = dot(a, b, ROW, COL, n, n); }

__global__ void constant_sizes(MATRICES) { c[ROW * 32 + COL] = dot(a, b, ROW, COL, 32, 32); }

__global__ void shared_row(PRODUCT) {
    extern __shared__ float row[];
    for (int i = threadIdx.x; i < k; i += 32) row[i] = a[blockIdx.y * k + i];
    __syncthreads();
    if (COL < n) c[blockIdx.y * n + COL] = dot(row, b, 0, COL, n, k);
}

__global__ void unguarded_and_wrong(PRODUCT) { c[ROW * n + COL] = dot(a, b, ROW, COL, n, k, 1); }

__global__ void skips_small_values(MATRICES, int n) {
    if (ROW < n && COL < n) c[ROW * n + COL] = fabsf(a[ROW * n]) < 0.5f ? 0 : dot(a, b, ROW, COL, n, n);
}

__global__ void wrong_from_the_third_tile(MATRICES, int n) {
    if (ROW < n && COL < n) c[ROW * n + COL] = (blockIdx.y < 2 ? 1 : -1) * dot(a, b, ROW, COL, n, n);
}

void at_any_size(float* a, float* b, float* c, int m, int n, int k) {
    dim3 block{32, 2, 2}, grid(CEIL(n, block.x), CEIL(m, 4));
    deep_block<<<grid, block>>>(a, b, c, m, n, k);
    flat_tiles << <CEIL(m, 8) * CEIL(n, 8), dim3(8, 8) >> >(a, b, c, m, n, k);
    grid_stride<<<3, 64>>>(a, b, c, m, n, k);
    grid_stride_keeps_its_sum<<<3, 64>>>(a, b, c, m, n, k);
    two_halves<<<2, 64>>>(a, b, c, m, n, k);
    constant_stride<<<64, 32>>>(a, b, c, m, n, k);
    one_block_of_any_size<<<1, dim3(8, 8)>>>(a, b, c, n);
    rounds_down<<<dim3(n / 8, m / 8), dim3(8, 8)>>>(a, b, c, m, n, k);
    wrong_from_the_third_tile<<<dim3(CEIL(n, 16), CEIL(n, 16)), dim3(16, 16)>>>(a, b, c, n);
}

void at_one_size(float* a, float* b, float* c) {
    constexpr int m = 4, n = 6, k = 5, side = 32, odd = 20;
    one_block<<<1, dim3(n, m)>>>(a, b, c, m, n, k);
    one_block_wrong<<<1, dim3(n, m)>>>(a, b, c, m, n, k);
    constant_grid<<<dim3(4, 4), dim3(8, 8)>>>(a, b, c, side);
    rounds_down_too_far<<<dim3(odd / 8, odd / 8), dim3(8, 8)>>>(a, b, c, odd);
    shared_row<<<dim3(CEIL(64, 32), 48), 32, 4 * 128>>>(a, b, c, 48, 64, 128);
}
