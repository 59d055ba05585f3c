// Arguments that CUDA and cuBLAS take without complaint, or refuse only with a status.
#include <cublas_v2.h>

#include <cstdio>

constexpr auto N = CUBLAS_OP_N;
constexpr auto F16 = CUDA_R_16F, F32 = CUDA_R_32F;
cublasHandle_t blas;
float one = 1, zero = 0, table[4][4];

float* filled() {
    float* buffer;
    cudaMalloc(&buffer, 256);
    cudaMemset(buffer, 0, 256);
    return buffer;
}

void download(void* to, size_t bytes) {
    cudaMemcpy(to, filled(), bytes, cudaMemcpyDefault);  // finding: out-of-bounds
}

#define GEMM_EX(alpha, a, b, c, compute)                                                         \
    cublasGemmEx(blas, N, N, 4, 4, 4, alpha, filled(), a, 4, filled(), b, 4, &zero, filled(), c, \
                 4, CUBLAS_COMPUTE_##compute, CUBLAS_GEMM_DEFAULT)
#define GEMM(alpha, a, lda, c) \
    cublasSgemm(blas, N, N, 4, 4, 4, alpha, a, lda, filled(), 4, alpha, c, 4)
#define BATCH(stride)                                                                         \
    cublasSgemmStridedBatched(blas, N, N, 4, 4, 4, &one, x, 4, 0, x, 4, 0, &one, filled(), 4, \
                              stride, 2)

int main() {
    float local[8] = {}, *x = filled(), *pitched;
    struct {
        int count;
        float values[3];
    } pair = {};
    cudaMemcpy(x, table[1], 48, cudaMemcpyDefault);
    cudaMemcpy(x, &pair, sizeof pair, cudaMemcpyDefault);
    cudaMemcpy(x, table[1], 52, cudaMemcpyDefault);  // finding: out-of-bounds
    cudaMemcpy(x, &pitched, 64, cudaMemcpyDefault);  // finding: out-of-bounds
    cudaMemcpy(local + 1, x, 28, cudaMemcpyDefault);
    download(local + 1, 32);

    cublasCreate(&blas);
    __half half_one = 1.0f;
    double wide_one = 1;
    GEMM_EX(&one, F16, F16, F32, 32F);
    GEMM_EX(&half_one, F16, F16, F16, 16F);
    GEMM_EX(&one, F16, F16, F16, 16F);                // finding: invalid-call
    GEMM_EX(&half_one, F16, F16, F16, 32F);           // finding: invalid-call
    GEMM_EX(&wide_one, F32, F32, F32, 32F);           // finding: invalid-call
    GEMM_EX(&half_one, F16, F16, F32, 16F);           // finding: invalid-call
    GEMM_EX(&one, F32, F32, F16, 32F);                // finding: invalid-call
    auto status = GEMM_EX(&one, F16, F32, F32, 32F);  // finding: invalid-call

    BATCH(16);
    BATCH(15);                // finding: race
    GEMM(&one, x, 4, x + 8);  // finding: race
    GEMM(&one, x, 4, x + 16);

    size_t pitch;
    cudaMallocPitch(&pitched, &pitch, 16, 4);
    cudaMemset2D(pitched, pitch, 0, 16, 4);
    GEMM(&one, pitched, pitch / 4, x);
    GEMM(&one, pitched, 4, x);  // finding: uninitialized

    GEMM(filled(), x, 4, filled());  // finding: invalid-pointer
    cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE);
    GEMM(filled(), x, 4, filled());
    GEMM(&one, x, 4, filled());  // finding: invalid-pointer

    cudaStream_t apart;
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
    cublasSetStream(blas, apart);
    float *a = filled(), *c = filled(), *scale = filled();
    cudaMemcpy(scale, &one, 4, cudaMemcpyDefault);
    cudaMemset(a, 0x3f, 64);
    cudaDeviceSynchronize();
    cublasSgemm(blas, N, N, 4, 4, 4, scale, a, 4, a, 4, scale, c, 4);
    cudaMemcpy(table, c, 4, cudaMemcpyDefault);  // finding: race
    cublasDestroy(blas);
    cudaMemcpy(table, c, 4, cudaMemcpyDefault);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) puts("every code was as in CUDA");
}
