// cuBLAS's GEMM calls, and the helpers that go with them.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <cstdlib>

#include "channel.hpp"

struct cublasContext {
    cudaStream_t stream = nullptr;
    cublasMath_t math = CUBLAS_DEFAULT_MATH;
    cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
    bool is_destroyed = false;
    cublasContext* previous;
};

namespace {

// One of A, B and C. In a batch, `data` is an array of pointers, or the matrices are `stride`
// apart.
struct Operand {
    const void* data;
    cudaDataType type;
    int ld;
    long long stride = 0;
    cublasOperation_t op = CUBLAS_OP_N;
};

// D = epilogue(alpha * A * B + beta * C)
struct Product {
    cudaStream_t stream;
    int m, n, k, batch;
    cublasComputeType_t compute;
    bool has_device_scalars;
    const void *alpha, *beta;
    Operand a, b, c, d;
    bool has_pointer_arrays = false;
    // A cublasLtEpilogue_t, in which 1 is none.
    uint32_t epilogue = 1;
    const void* bias = nullptr;
    cudaDataType bias_type = CUDA_R_32F;
};

cublasStatus_t status_of(int error) {
    if (error == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
    if (error == cudaErrorInvalidResourceHandle) return CUBLAS_STATUS_NOT_INITIALIZED;
    if (error == cudaErrorNotSupported) return CUBLAS_STATUS_NOT_SUPPORTED;
    return error == cudaErrorInvalidValue ? CUBLAS_STATUS_INVALID_VALUE
                                          : CUBLAS_STATUS_EXECUTION_FAILED;
}

// Every context that has been created, so that a handle that never was is not dereferenced.
cublasContext* newest;

bool is_valid(cublasHandle_t handle) {
    cublasContext* context = __atomic_load_n(&newest, __ATOMIC_ACQUIRE);
    while (context && context != handle) context = context->previous;
    return context && !context->is_destroyed;
}

#define OPERAND(own) own.data, own.type, own.ld, own.stride, own.op

cublasStatus_t multiply(const char* function, const Product& p) {
    // C programs may still pass a cudaDataType, as cuBLAS 10 required.
    bool half = p.compute == CUBLAS_COMPUTE_16F || p.compute == CUBLAS_COMPUTE_16F_PEDANTIC ||
                (int)p.compute == CUDA_R_16F;
    bool wide = p.compute == CUBLAS_COMPUTE_64F || p.compute == CUBLAS_COMPUTE_64F_PEDANTIC ||
                (int)p.compute == CUDA_R_64F;
    bool tf32 = p.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    // These two may round f32 to 16 bits, and are as fast as that.
    bool fast =
        p.compute == CUBLAS_COMPUTE_32F_FAST_16F || p.compute == CUBLAS_COMPUTE_32F_FAST_16BF;
    cudaDataType scalar = half ? CUDA_R_16F : wide ? CUDA_R_64F : CUDA_R_32F;
    return status_of(
        gemmlab::call("gemm", function,
                      {gemmlab::enter(p.stream), p.m, p.n, p.k, p.batch, p.has_pointer_arrays, tf32,
                       fast, scalar, p.has_device_scalars, p.alpha, p.beta, p.epilogue, p.bias,
                       p.bias_type, OPERAND(p.a), OPERAND(p.b), OPERAND(p.c), OPERAND(p.d)}));
}

cublasStatus_t gemm(const char* function, cublasHandle_t handle, cublasOperation_t op_a,
                    cublasOperation_t op_b, int m, int n, int k, const void* alpha, Operand a,
                    Operand b, const void* beta, Operand c, cublasComputeType_t compute,
                    int batch = 1, bool pointer_arrays = false) {
    if (!is_valid(handle)) return status_of(gemmlab::call("no cuBLAS handle", function));
    if (compute == CUBLAS_COMPUTE_32F && handle->math == CUBLAS_TF32_TENSOR_OP_MATH)
        compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    a.op = op_a, b.op = op_b;
    return multiply(function, {handle->stream, m, n, k, batch, compute,
                               handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE, alpha, beta, a,
                               b, c, c, pointer_arrays});
}

// Copies `columns` runs of `rows` elements. With no stream, it waits for the copy.
cublasStatus_t copy(const char* function, int64_t rows, int64_t columns, int64_t size,
                    const void* from, int from_ld, void* to, int to_ld, cudaMemcpyKind kind,
                    const cudaStream_t* stream = nullptr) {
    uint64_t number = gemmlab::enter(stream ? *stream : nullptr);
    int error =
        gemmlab::call("copy", function,
                      {number, to, to_ld * size, gemmlab::heap_bytes(to), from, from_ld * size,
                       gemmlab::heap_bytes(from), rows * size, columns, kind});
    if (!error && !stream) error = gemmlab::call("synchronize stream", function, {number});
    if (error == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
    bool has_bad_size = rows < 0 || columns < 0 || size <= 0 || from_ld <= 0 || to_ld <= 0;
    return has_bad_size ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_MAPPING_ERROR;
}

}  // namespace

#define WITH_HANDLE(statement)                                                            \
    if (!is_valid(handle)) return status_of(gemmlab::call("no cuBLAS handle", __func__)); \
    statement;                                                                            \
    return CUBLAS_STATUS_SUCCESS

#define SIZES \
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k
#define GEMM(...) return gemm(__func__, handle, op_a, op_b, m, n, k, alpha, __VA_ARGS__)

#define TYPED_GEMMS(prefix, T, type, compute)                                                    \
    cublasStatus_t prefix##gemm(SIZES, const T* alpha, const T* a, int lda, const T* b, int ldb, \
                                const T* beta, T* c, int ldc) {                                  \
        GEMM({a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, compute);                     \
    }                                                                                            \
    cublasStatus_t prefix##gemmBatched(SIZES, const T* alpha, const T* const a[], int lda,       \
                                       const T* const b[], int ldb, const T* beta, T* const c[], \
                                       int ldc, int batch) {                                     \
        GEMM({a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, compute, batch, true);        \
    }                                                                                            \
    cublasStatus_t prefix##gemmStridedBatched(                                                   \
        SIZES, const T* alpha, const T* a, int lda, long long stride_a, const T* b, int ldb,     \
        long long stride_b, const T* beta, T* c, int ldc, long long stride_c, int batch) {       \
        GEMM({a, type, lda, stride_a}, {b, type, ldb, stride_b}, beta, {c, type, ldc, stride_c}, \
             compute, batch);                                                                    \
    }

extern "C" {

TYPED_GEMMS(cublasH, __half, CUDA_R_16F, CUBLAS_COMPUTE_16F)
TYPED_GEMMS(cublasS, float, CUDA_R_32F, CUBLAS_COMPUTE_32F)
TYPED_GEMMS(cublasD, double, CUDA_R_64F, CUBLAS_COMPUTE_64F)

cublasStatus_t cublasSgemmEx(SIZES, const float* alpha, const void* a, cudaDataType a_type, int lda,
                             const void* b, cudaDataType b_type, int ldb, const float* beta,
                             void* c, cudaDataType c_type, int ldc) {
    GEMM({a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc}, CUBLAS_COMPUTE_32F);
}
cublasStatus_t cublasGemmEx(SIZES, const void* alpha, const void* a, cudaDataType a_type, int lda,
                            const void* b, cudaDataType b_type, int ldb, const void* beta, void* c,
                            cudaDataType c_type, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t) {
    GEMM({a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc}, compute);
}
cublasStatus_t cublasGemmBatchedEx(SIZES, const void* alpha, const void* const a[],
                                   cudaDataType a_type, int lda, const void* const b[],
                                   cudaDataType b_type, int ldb, const void* beta, void* const c[],
                                   cudaDataType c_type, int ldc, int batch,
                                   cublasComputeType_t compute, cublasGemmAlgo_t) {
    GEMM({a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc}, compute, batch, true);
}
cublasStatus_t cublasGemmStridedBatchedEx(SIZES, const void* alpha, const void* a,
                                          cudaDataType a_type, int lda, long long stride_a,
                                          const void* b, cudaDataType b_type, int ldb,
                                          long long stride_b, const void* beta, void* c,
                                          cudaDataType c_type, int ldc, long long stride_c,
                                          int batch, cublasComputeType_t compute,
                                          cublasGemmAlgo_t) {
    GEMM({a, a_type, lda, stride_a}, {b, b_type, ldb, stride_b}, beta, {c, c_type, ldc, stride_c},
         compute, batch);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    cublasContext* context = *handle = (cublasContext*)malloc(sizeof *context);
    *context = {};
    while (!__atomic_compare_exchange_n(&newest, &context->previous, context, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    WITH_HANDLE(handle->is_destroyed = true; gemmlab::enter(nullptr);
                gemmlab::call("synchronize device", __func__));
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    WITH_HANDLE(handle->stream = stream);
}
cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
    WITH_HANDLE(*stream = handle->stream);
}
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
    WITH_HANDLE(handle->math = math);
}
cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* math) {
    WITH_HANDLE(*math = handle->math);
}
cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
    WITH_HANDLE(handle->pointer_mode = mode);
}
cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t* mode) {
    WITH_HANDLE(*mode = handle->pointer_mode);
}
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void*, size_t) {
    WITH_HANDLE();
}
cublasStatus_t cublasGetVersion(cublasHandle_t, int* version) {
    *version = CUBLAS_VERSION;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetVector(int n, int size, const void* from, int from_step, void* to,
                               int to_step) {
    return copy(__func__, 1, n, size, from, from_step, to, to_step, cudaMemcpyHostToDevice);
}
cublasStatus_t cublasGetVector(int n, int size, const void* from, int from_step, void* to,
                               int to_step) {
    return copy(__func__, 1, n, size, from, from_step, to, to_step, cudaMemcpyDeviceToHost);
}
cublasStatus_t cublasSetVectorAsync(int n, int size, const void* from, int from_step, void* to,
                                    int to_step, cudaStream_t stream) {
    return copy(__func__, 1, n, size, from, from_step, to, to_step, cudaMemcpyHostToDevice,
                &stream);
}
cublasStatus_t cublasGetVectorAsync(int n, int size, const void* from, int from_step, void* to,
                                    int to_step, cudaStream_t stream) {
    return copy(__func__, 1, n, size, from, from_step, to, to_step, cudaMemcpyDeviceToHost,
                &stream);
}
cublasStatus_t cublasSetMatrix(int rows, int columns, int size, const void* from, int from_ld,
                               void* to, int to_ld) {
    return copy(__func__, rows, columns, size, from, from_ld, to, to_ld, cudaMemcpyHostToDevice);
}
cublasStatus_t cublasGetMatrix(int rows, int columns, int size, const void* from, int from_ld,
                               void* to, int to_ld) {
    return copy(__func__, rows, columns, size, from, from_ld, to, to_ld, cudaMemcpyDeviceToHost);
}
cublasStatus_t cublasSetMatrixAsync(int rows, int columns, int size, const void* from, int from_ld,
                                    void* to, int to_ld, cudaStream_t stream) {
    return copy(__func__, rows, columns, size, from, from_ld, to, to_ld, cudaMemcpyHostToDevice,
                &stream);
}
cublasStatus_t cublasGetMatrixAsync(int rows, int columns, int size, const void* from, int from_ld,
                                    void* to, int to_ld, cudaStream_t stream) {
    return copy(__func__, rows, columns, size, from, from_ld, to, to_ld, cudaMemcpyDeviceToHost,
                &stream);
}

const char* cublasGetStatusName(cublasStatus_t status) {
#define NAME(name) \
    if (status == name) return #name;
    NAME(CUBLAS_STATUS_SUCCESS)
    NAME(CUBLAS_STATUS_NOT_INITIALIZED)
    NAME(CUBLAS_STATUS_INVALID_VALUE)
    NAME(CUBLAS_STATUS_MAPPING_ERROR)
    NAME(CUBLAS_STATUS_EXECUTION_FAILED)
    NAME(CUBLAS_STATUS_NOT_SUPPORTED)
    return "<unknown>";
}
const char* cublasGetStatusString(cublasStatus_t status) {
    return cublasGetStatusName(status);
}

}  // extern "C"
