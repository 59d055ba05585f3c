// cuBLAS's vector calls and cuBLASLt's matmul against their definitions, and cuRAND against its
// own generator for the host.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <curand.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#define EXPECT(condition) \
    if (!(condition)) printf("line %d\n", __LINE__), exit(1)

std::minstd_rand generator(3);
constexpr int SIZE = 400;

int draw(int low, int high) {
    return low + generator() % (high - low + 1);
}

// Small integers, and what they should become.
template <class T>
struct Array {
    std::vector<T> expected = std::vector<T>(SIZE);
    T* device;
    int step = draw(1, 3) * (draw(0, 1) ? 1 : -1);

    Array() {
        for (T& value : expected) value = draw(-9, 9);
        cudaMalloc(&device, SIZE * sizeof(T));
        cudaMemcpy(device, expected.data(), SIZE * sizeof(T), cudaMemcpyDefault);
    }
    ~Array() {
        std::vector<T> actual(SIZE);
        cudaMemcpy(actual.data(), device, SIZE * sizeof(T), cudaMemcpyDefault);
        for (int i = 0; i < SIZE; ++i) EXPECT(std::abs(actual[i] - expected[i]) < 2e-3);
        cudaFree(device);
    }
    // As a vector of n elements.
    T& at(int i, int n) {
        return expected[step > 0 ? i * step : (n - 1 - i) * -step];
    }
    // As a column-major matrix with a leading dimension of 10.
    T& operator()(int row, int col, bool flip = false) {
        return expected[flip ? col + 10 * row : row + 10 * col];
    }
};

#define VECTOR_TESTS(T, S, s)                                                                      \
    {                                                                                              \
        int m = draw(1, 9), n = draw(1, 9), index;                                                 \
        T alpha = draw(-2, 2), beta = draw(-1, 1), result, sum = 0, squares = 0, sizes = 0;        \
        Array<T> x, y, a, b, c, scalar;                                                            \
        cublas##S##axpy(handle, n, &alpha, x.device, x.step, y.device, y.step);                    \
        for (int i = 0; i < n; ++i) y.at(i, n) += alpha * x.at(i, n);                              \
        cublas##S##swap(handle, n, x.device, x.step, y.device, y.step);                            \
        for (int i = 0; i < n; ++i) std::swap(x.at(i, n), y.at(i, n));                             \
        cublas##S##copy(handle, n, x.device, x.step, b.device, b.step);                            \
        for (int i = 0; i < n; ++i) b.at(i, n) = x.at(i, n), sum += x.at(i, n) * y.at(i, n);       \
        cublas##S##dot(handle, n, x.device, x.step, y.device, y.step, &result);                    \
        EXPECT(result == sum);                                                                     \
        cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);                                  \
        cublas##S##dot(handle, n, x.device, x.step, y.device, y.step, scalar.device);              \
        cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);                                    \
        scalar.expected[0] = sum;                                                                  \
                                                                                                   \
        cublasOperation_t op = (cublasOperation_t)draw(0, 1);                                      \
        int rows = op ? n : m, cols = op ? m : n, largest = 0, smallest = 0;                       \
        cublas##S##gemv(handle, op, m, n, &alpha, a.device, 10, x.device, x.step, &beta, y.device, \
                        y.step);                                                                   \
        for (int i = 0; i < rows; ++i) {                                                           \
            y.at(i, rows) *= beta;                                                                 \
            for (int j = 0; j < cols; ++j) y.at(i, rows) += alpha * a(i, j, op) * x.at(j, cols);   \
        }                                                                                          \
        cublas##S##ger(handle, m, n, &alpha, x.device, x.step, y.device, y.step, a.device, 10);    \
        for (int i = 0; i < m * n; ++i)                                                            \
            a(i % m, i / m) += alpha * x.at(i % m, m) * y.at(i / m, n);                            \
        cublas##S##geam(handle, op, CUBLAS_OP_T, m, n, &alpha, a.device, 10, &beta, b.device, 10,  \
                        c.device, 10);                                                             \
        for (int i = 0; i < m * n; ++i)                                                            \
            c(i % m, i / m) = alpha * a(i % m, i / m, op) + beta * b(i % m, i / m, true);          \
                                                                                                   \
        x.step = std::abs(x.step);                                                                 \
        cublas##S##scal(handle, n, &alpha, x.device, x.step);                                      \
        for (int i = 0; i < n; ++i) {                                                              \
            T size = std::abs(x.at(i, n) *= alpha);                                                \
            squares += size * size, sizes += size;                                                 \
            if (size > std::abs(x.at(largest, n))) largest = i;                                    \
            if (size < std::abs(x.at(smallest, n))) smallest = i;                                  \
        }                                                                                          \
        EXPECT(!cublas##S##nrm2(handle, n, x.device, x.step, &result));                            \
        EXPECT(std::abs(result - std::sqrt(squares)) < 1e-4);                                      \
        EXPECT(!cublas##S##asum(handle, n, x.device, x.step, &result) && result == sizes);         \
        EXPECT(!cublasI##s##amax(handle, n, x.device, x.step, &index) && index == largest + 1);    \
        EXPECT(!cublasI##s##amin(handle, n, x.device, x.step, &index) && index == smallest + 1);   \
        EXPECT(!cublasI##s##amax(handle, 0, x.device, 1, &index) && index == 0);                   \
    }

void test_matmul(cublasLtHandle_t handle) {
    int m = draw(1, 9), n = draw(1, 9), k = draw(1, 9), ops[] = {draw(0, 1), draw(0, 1)};
    int orders[] = {draw(0, 1), draw(0, 1), draw(0, 1)}, activation = draw(0, 2);
    bool has_bias = !orders[2] && draw(0, 1);
    float alpha = draw(1, 2) / 16.0f, beta = draw(0, 1);
    Array<float> a, b, c, d, bias;
    auto layout = [&](int rows, int cols, bool flip, int order) {
        cublasLtMatrixLayout_t own;
        cublasLtMatrixLayoutCreate(&own, CUDA_R_32F, flip ? cols : rows, flip ? rows : cols, 10);
        cublasLtMatrixLayoutSetAttribute(own, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, 4);
        return own;
    };
    auto of_a = layout(m, k, ops[0], orders[0]), of_b = layout(k, n, ops[1], orders[1]),
         of_d = layout(m, n, false, orders[2]);
    int activations[] = {has_bias ? 0 : 1, CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_GELU};
    int epilogue = activations[activation] | (has_bias ? CUBLASLT_EPILOGUE_BIAS : 0);
    cublasLtMatmulDesc_t matmul;
    cublasLtMatmulDescCreate(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_TRANSA, &ops[0], 4);
    cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_TRANSB, &ops[1], 4);
    cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4);
    cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias.device, 8);
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulHeuristicResult_t best;
    int count;
    cublasLtMatmulAlgoGetHeuristic(handle, matmul, of_a, of_b, of_d, of_d, preference, 1, &best,
                                   &count);
    EXPECT(count == 1 &&
           !cublasLtMatmul(handle, matmul, &alpha, a.device, of_a, b.device, of_b, &beta, c.device,
                           of_d, d.device, of_d, &best.algo, nullptr, 0, nullptr));
    for (int i = 0; i < m; ++i) {
        for (int j = 0; j < n; ++j) {
            float x = beta * c(i, j, orders[2]) + has_bias * bias.expected[i];
            for (int l = 0; l < k; ++l)
                x += alpha * a(i, l, ops[0] != orders[0]) * b(l, j, ops[1] != orders[1]);
            float results[] = {x, std::fmax(x, 0.0f), x * std::erfc(-x / std::sqrt(2.0f)) / 2};
            d(i, j, orders[2]) = results[activation];
        }
    }
}

int main() {
    cublasHandle_t handle;
    cublasLtHandle_t lt;
    cublasCreate(&handle), cublasLtCreate(&lt);
    for (int round = 0; round < 40; ++round) {
        VECTOR_TESTS(float, S, s)
        VECTOR_TESTS(double, D, d)
        test_matmul(lt);
    }

    curandGenerator_t on_device, on_host;
    curandCreateGenerator(&on_device, CURAND_RNG_PSEUDO_DEFAULT);
    curandCreateGeneratorHost(&on_host, CURAND_RNG_PSEUDO_DEFAULT);
    for (auto own : {on_device, on_host}) curandSetPseudoRandomGeneratorSeed(own, 7);
    {
        Array<float> uniform;
        Array<double> normal;
        EXPECT(!curandGenerateUniform(on_device, uniform.device, 99));
        EXPECT(!curandGenerateUniform(on_host, uniform.expected.data(), 99));
        EXPECT(!curandGenerateNormalDouble(on_device, normal.device, 100, 5, 2));
        EXPECT(!curandGenerateNormalDouble(on_host, normal.expected.data(), 100, 5, 2));
        EXPECT(curandGenerateNormal(on_device, uniform.device, 3, 0, 1) ==
               CURAND_STATUS_LENGTH_NOT_MULTIPLE);
    }
    curandDestroyGenerator(on_device);
    puts("PASS");
}
