// Kernels that are not products, as a course writes them. Each reads an n x n matrix, where n is a
// multiple of 1024. `time_other_kernels.cu` verifies and times them.

#define KERNEL(name) extern "C" __global__ void name(const float* in, float* out, int n)

__device__ int x_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}
__device__ int y_index() {
    return blockIdx.y * blockDim.y + threadIdx.y;
}
__device__ float warp_sum(float value) {
    for (int half = 16; half > 0; half /= 2) value += __shfl_xor_sync(~0u, value, half);
    return value;
}
__device__ float warp_max(float value) {
    for (int half = 16; half > 0; half /= 2)
        value = fmaxf(value, __shfl_xor_sync(~0u, value, half));
    return value;
}

KERNEL(copy) {
    out[x_index()] = in[x_index()];
}
KERNEL(copy_float4) {
    ((float4*)out)[x_index()] = ((const float4*)in)[x_index()];
}
KERNEL(copy_by_columns) {
    out[x_index() * n + y_index()] = in[x_index() * n + y_index()];
}

KERNEL(transpose_scattering) {
    out[x_index() * n + y_index()] = in[y_index() * n + x_index()];
}
KERNEL(transpose_gathering) {
    out[y_index() * n + x_index()] = in[x_index() * n + y_index()];
}
template <int PADDING>
__device__ void transpose_tile(const float* in, float* out, int n) {
    __shared__ float tile[32][32 + PADDING];
    const int x = threadIdx.x, row0 = blockIdx.y * 32, col0 = blockIdx.x * 32;
    for (int y = 0; y < 32; y += 8) {
        tile[threadIdx.y + y][x] = in[(row0 + threadIdx.y + y) * n + col0 + x];
    }
    __syncthreads();
    for (int y = 0; y < 32; y += 8) {
        out[(col0 + threadIdx.y + y) * n + row0 + x] = tile[x][threadIdx.y + y];
    }
}
KERNEL(transpose_tiled) {
    transpose_tile<0>(in, out, n);
}
KERNEL(transpose_padded) {
    transpose_tile<1>(in, out, n);
}

// The sum of each 256 elements.
KERNEL(sum_interleaved) {
    __shared__ float partial[256];
    partial[threadIdx.x] = in[x_index()];
    for (int step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        if (threadIdx.x % (2 * step) == 0) partial[threadIdx.x] += partial[threadIdx.x + step];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}
KERNEL(sum_sequential) {
    __shared__ float partial[256];
    partial[threadIdx.x] = in[x_index()];
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}
KERNEL(sum_shuffled) {
    __shared__ float partial[8];
    float sum = warp_sum(in[x_index()]);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    sum = warp_sum(threadIdx.x < 8 ? partial[threadIdx.x] : 0);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

KERNEL(row_sums_by_thread) {
    float sum = 0;
    for (int col = 0; col < n; ++col) sum += in[x_index() * n + col];
    out[x_index()] = sum;
}
KERNEL(row_sums_by_warp) {
    float sum = 0;
    for (int col = threadIdx.x; col < n; col += 32) sum += in[y_index() * n + col];
    sum = warp_sum(sum);
    if (threadIdx.x == 0) out[y_index()] = sum;
}
KERNEL(column_sums) {
    float sum = 0;
    for (int row = 0; row < n; ++row) sum += in[row * n + x_index()];
    out[x_index()] = sum;
}

KERNEL(softmax_by_thread) {
    in += x_index() * n, out += x_index() * n;
    float largest = -INFINITY, sum = 0;
    for (int col = 0; col < n; ++col) largest = fmaxf(largest, in[col]);
    for (int col = 0; col < n; ++col) sum += expf(in[col] - largest);
    for (int col = 0; col < n; ++col) out[col] = expf(in[col] - largest) / sum;
}
KERNEL(softmax_by_warp) {
    in += y_index() * n, out += y_index() * n;
    float largest = -INFINITY, sum = 0;
    for (int col = threadIdx.x; col < n; col += 32) largest = fmaxf(largest, in[col]);
    largest = warp_max(largest);
    for (int col = threadIdx.x; col < n; col += 32) sum += expf(in[col] - largest);
    sum = warp_sum(sum);
    for (int col = threadIdx.x; col < n; col += 32) out[col] = expf(in[col] - largest) / sum;
}
KERNEL(softmax_by_block) {
    __shared__ float maxima[8], sums[8];
    in += blockIdx.x * n, out += blockIdx.x * n;
    float largest = -INFINITY, sum = 0;
    for (int col = threadIdx.x; col < n; col += 256) largest = fmaxf(largest, in[col]);
    largest = warp_max(largest);
    if (threadIdx.x % 32 == 0) maxima[threadIdx.x / 32] = largest;
    __syncthreads();
    for (float each : maxima) largest = fmaxf(largest, each);
    for (int col = threadIdx.x; col < n; col += 256) sum += expf(in[col] - largest);
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
    for (float each : sums) sum += each;
    for (int col = threadIdx.x; col < n; col += 256) out[col] = expf(in[col] - largest) / sum;
}

// The sum of a square around each element, with the edges repeated outwards.
__device__ float clamped(const float* in, int n, int row, int col) {
    return in[min(max(row, 0), n - 1) * n + min(max(col, 0), n - 1)];
}
template <int RADIUS>
__device__ void stencil(const float* in, float* out, int n) {
    float sum = 0;
    for (int y = -RADIUS; y <= RADIUS; ++y) {
        for (int x = -RADIUS; x <= RADIUS; ++x) sum += clamped(in, n, y_index() + y, x_index() + x);
    }
    out[y_index() * n + x_index()] = sum;
}
KERNEL(stencil_3x3) {
    stencil<1>(in, out, n);
}
KERNEL(stencil_7x7) {
    stencil<3>(in, out, n);
}
KERNEL(stencil_7x7_tiled) {
    __shared__ float tile[8 + 6][32 + 6];
    for (int y = threadIdx.y; y < 8 + 6; y += 8) {
        for (int x = threadIdx.x; x < 32 + 6; x += 32) {
            tile[y][x] = clamped(in, n, blockIdx.y * 8 + y - 3, blockIdx.x * 32 + x - 3);
        }
    }
    __syncthreads();
    float sum = 0;
    for (int y = 0; y < 7; ++y) {
        for (int x = 0; x < 7; ++x) sum += tile[threadIdx.y + y][threadIdx.x + x];
    }
    out[y_index() * n + x_index()] = sum;
}
