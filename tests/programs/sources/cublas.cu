// cuBLAS's GEMM against its definition, on seeded shapes, strides and transposes.
#include <cublas_v2.h>

#include <cstdio>
#include <random>

#define EXPECT(condition) \
    if (!(condition)) printf("line %d\n", __LINE__), exit(1)

std::minstd_rand generator(12);
cublasHandle_t handle;

// Two column-major matrices of small integers, which every type holds exactly.
template <class T>
struct Batch {
    int ld, stride;
    T host[400], *device;

    Batch(int rows, int cols) : ld(rows + 1 + generator() % 2), stride(ld * cols + 1) {
        for (T& value : host) value = (float)(generator() % 7) - 3;
        cudaMalloc(&device, sizeof host);
        cublasSetVector(400, sizeof(T), host, 1, device, 1);
    }
    double at(int index, int row, int col, bool flip = false) {
        return host[index * stride + (flip ? col + row * ld : row + col * ld)];
    }
};

template <class In, class Out, class Scalar, class Gemm>
void test(int count, Gemm gemm) {
    for (int round = 0; round < 20; ++round) {
        int m = 1 + generator() % 9, n = 1 + generator() % 9, k = generator() % 9;
        bool flip_a = generator() % 2, flip_b = generator() % 2;
        Batch<In> a(flip_a ? k : m, flip_a ? m : k), b(flip_b ? n : k, flip_b ? k : n);
        Batch<Out> c(m, n), before = c;
        Scalar alpha = 2.f, beta = -(float)(round % 2);
        auto op_a = cublasOperation_t(flip_a), op_b = cublasOperation_t(flip_b);
        EXPECT(gemm(op_a, op_b, m, n, k, &alpha, a, b, &beta, c) == CUBLAS_STATUS_SUCCESS);
        cublasGetMatrix(20, 20, sizeof(Out), c.device, 20, c.host, 20);
        for (int index = 0; index < 2; ++index) {
            for (int at = 0; at < c.ld * n; ++at) {
                int row = at % c.ld, col = at / c.ld;
                double sum = 0, old = before.at(index, row, col);
                for (int i = 0; i < k && row < m; ++i) {
                    sum += a.at(index, row, i, flip_a) * b.at(index, i, col, flip_b);
                }
                bool is_written = index < count && row < m;
                EXPECT(c.at(index, row, col) == (is_written ? 2 * sum + (double)beta * old : old));
            }
        }
    }
}

#define CALL(function, ...)                                                                \
    [](auto op_a, auto op_b, int m, int n, int k, auto alpha, auto& a, auto& b, auto beta, \
       auto& c) { return function(handle, op_a, op_b, m, n, k, alpha, __VA_ARGS__); }
#define PLAIN(x) x.device, x.ld
#define STRIDED(x) x.device, x.ld, x.stride
#define TYPED(x, type) x.device, type, x.ld
#define POINTERS(x) pointers_to(x.device, x.stride), x.ld

float** pointers_to(float* first, int stride) {
    float** pointers;
    cudaMallocManaged(&pointers, 2 * sizeof first);
    pointers[0] = first, pointers[1] = first + stride;
    return pointers;
}

int main() {
    cublasCreate(&handle);
    test<float, float, float>(1, CALL(cublasSgemm, PLAIN(a), PLAIN(b), beta, PLAIN(c)));
    test<half, half, half>(1, CALL(cublasHgemm, PLAIN(a), PLAIN(b), beta, PLAIN(c)));
    test<double, double, double>(
        2, CALL(cublasDgemmStridedBatched, STRIDED(a), STRIDED(b), beta, STRIDED(c), 2));
    test<float, float, float>(
        2, CALL(cublasSgemmBatched, POINTERS(a), POINTERS(b), beta, POINTERS(c), 2));
    test<nv_bfloat16, float, float>(
        1, CALL(cublasGemmEx, TYPED(a, CUDA_R_16BF), TYPED(b, CUDA_R_16BF), beta,
                TYPED(c, CUDA_R_32F), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    cublasDestroy(handle);
    puts("PASS");
}
