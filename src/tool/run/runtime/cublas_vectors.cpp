// cuBLAS's common calls of levels 1 and 2, and geam. src/tool/run/cublas_vectors.rs computes them.

namespace {

// `step` is a vector's increment, or a matrix's leading dimension.
struct Array {
    const void* data = nullptr;
    int step = 0;
    cublasOperation_t op = CUBLAS_OP_N;
};

// For a call with a scalar result, `beta` is where that goes.
cublasStatus_t routine(const char* function, cublasHandle_t handle, int m, int n, const void* alpha,
                       const void* beta, Array x, Array y = {}, Array z = {}) {
    if (!is_valid(handle)) return status_of(gemmlab::call("no cuBLAS handle", function));
    return status_of(gemmlab::call(
        "vector routine", function,
        {gemmlab::enter(handle->stream), handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE, m, n,
         alpha, beta, x.data, x.step, x.op, y.data, y.step, y.op, z.data, z.step, z.op}));
}

}  // namespace

#define ROUTINE(name, parameters, ...)                 \
    cublasStatus_t name parameters {                   \
        return routine(__func__, handle, __VA_ARGS__); \
    }
#define HANDLE cublasHandle_t handle
#define REDUCTION(name, T, Result)                                                            \
    ROUTINE(name, (HANDLE, int n, const T* x, int dx, Result* result), n, 1, nullptr, result, \
            {x, dx})

#define ROUTINES(prefix, index_prefix, T)                                                          \
    ROUTINE(prefix##axpy, (HANDLE, int n, const T* alpha, const T* x, int dx, T* y, int dy), n, 1, \
            alpha, nullptr, {x, dx}, {y, dy})                                                      \
    ROUTINE(prefix##scal, (HANDLE, int n, const T* alpha, T* x, int dx), n, 1, alpha, nullptr,     \
            {x, dx})                                                                               \
    ROUTINE(prefix##copy, (HANDLE, int n, const T* x, int dx, T* y, int dy), n, 1, nullptr,        \
            nullptr, {x, dx}, {y, dy})                                                             \
    ROUTINE(prefix##swap, (HANDLE, int n, T* x, int dx, T* y, int dy), n, 1, nullptr, nullptr,     \
            {x, dx}, {y, dy})                                                                      \
    ROUTINE(prefix##dot, (HANDLE, int n, const T* x, int dx, const T* y, int dy, T* result), n, 1, \
            nullptr, result, {x, dx}, {y, dy})                                                     \
    REDUCTION(prefix##nrm2, T, T)                                                                  \
    REDUCTION(prefix##asum, T, T)                                                                  \
    REDUCTION(index_prefix##amax, T, int)                                                          \
    REDUCTION(index_prefix##amin, T, int)                                                          \
    ROUTINE(prefix##gemv,                                                                          \
            (HANDLE, cublasOperation_t op, int m, int n, const T* alpha, const T* a, int lda,      \
             const T* x, int dx, const T* beta, T* y, int dy),                                     \
            m, n, alpha, beta, {a, lda, op}, {x, dx}, {y, dy})                                     \
    ROUTINE(prefix##ger,                                                                           \
            (HANDLE, int m, int n, const T* alpha, const T* x, int dx, const T* y, int dy, T* a,   \
             int lda),                                                                             \
            m, n, alpha, nullptr, {x, dx}, {y, dy}, {a, lda})                                      \
    ROUTINE(prefix##geam,                                                                          \
            (HANDLE, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, const T* alpha, \
             const T* a, int lda, const T* beta, const T* b, int ldb, T* c, int ldc),              \
            m, n, alpha, beta, {a, lda, op_a}, {b, ldb, op_b}, {c, ldc})

extern "C" {
ROUTINES(cublasS, cublasIs, float)
ROUTINES(cublasD, cublasId, double)
}
