// cuBLASLt's matmul, as a GEMM with a separate result and an epilogue.

#include <cublasLt.h>

#include <cstdio>
#include <cstring>

namespace {

struct Layout {
    cudaDataType type;
    uint64_t rows, columns;
    int64_t ld;
    int32_t order = CUBLASLT_ORDER_COL, batch = 1;
    int64_t stride = 0;

    // As a column-major operand of the product, which is transposed if `is_flipped`.
    Operand operand(const void* data, int op, bool is_flipped) const {
        bool is_transposed = (op != CUBLAS_OP_N) ^ (order == CUBLASLT_ORDER_ROW) ^ is_flipped;
        return {data, type, (int)ld, stride, is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N};
    }
};

struct Matmul {
    cublasComputeType_t compute;
    cudaDataType scale_type;
    int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST, op_a = CUBLAS_OP_N, op_b = CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    const void* bias = nullptr;
    int32_t bias_type = -1;
};

static_assert(sizeof(Layout) <= sizeof(cublasLtMatrixLayoutOpaque_t));
static_assert(sizeof(Matmul) <= sizeof(cublasLtMatmulDescOpaque_t));

cublasStatus_t refuse(const char* what, int value) {
    char text[128];
    snprintf(text, sizeof text, "cuBLASLt's %s %d", what, value);
    return status_of(gemmlab::call("refuse", text));
}

template <class Handle, class Description>
cublasStatus_t create(Handle* handle, Description description) {
    *handle = (Handle)calloc(1, sizeof **handle);
    memcpy(*handle, &description, sizeof description);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void* handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

template <class Field>
cublasStatus_t set(const char* function, Field& field, const void* value, size_t bytes) {
    if (bytes != sizeof field)
        return status_of(gemmlab::call("wrong attribute size", function, {bytes, sizeof field}));
    memcpy(&field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

#define SET_FIELD(name, field) \
    if (attribute == name) return set(__func__, own->field, value, bytes)

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
    return cublasCreate((cublasHandle_t*)handle);
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    return cublasDestroy((cublasHandle_t)handle);
}
size_t cublasLtGetVersion() {
    return CUBLAS_VERSION;
}
const char* cublasLtGetStatusName(cublasStatus_t status) {
    return cublasGetStatusName(status);
}
const char* cublasLtGetStatusString(cublasStatus_t status) {
    return cublasGetStatusName(status);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t ld) {
    return create(layout, Layout{type, rows, columns, ld});
}
cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t ld) {
    *(Layout*)layout = {type, rows, columns, ld};
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy(layout);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
    Layout* own = (Layout*)layout;
    SET_FIELD(CUBLASLT_MATRIX_LAYOUT_TYPE, type);
    SET_FIELD(CUBLASLT_MATRIX_LAYOUT_ORDER, order);
    SET_FIELD(CUBLASLT_MATRIX_LAYOUT_ROWS, rows);
    SET_FIELD(CUBLASLT_MATRIX_LAYOUT_COLS, columns);
    SET_FIELD(CUBLASLT_MATRIX_LAYOUT_LD, ld);
    SET_FIELD(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    SET_FIELD(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
    return refuse("layout attribute", attribute);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmul, cublasComputeType_t compute,
                                        cudaDataType scale_type) {
    return create(matmul, Matmul{compute, scale_type});
}
cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmul, size_t,
                                               cublasComputeType_t compute,
                                               cudaDataType scale_type) {
    *(Matmul*)matmul = {compute, scale_type};
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmul) {
    return destroy(matmul);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmul,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
    Matmul* own = (Matmul*)matmul;
    SET_FIELD(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute);
    SET_FIELD(CUBLASLT_MATMUL_DESC_SCALE_TYPE, scale_type);
    SET_FIELD(CUBLASLT_MATMUL_DESC_POINTER_MODE, pointer_mode);
    SET_FIELD(CUBLASLT_MATMUL_DESC_TRANSA, op_a);
    SET_FIELD(CUBLASLT_MATMUL_DESC_TRANSB, op_b);
    SET_FIELD(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    SET_FIELD(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    SET_FIELD(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, bias_type);
    return refuse("matmul attribute", attribute);
}

// There is one algorithm, which needs no workspace, so preferences make no difference.
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
    return create(preference, 0);
}
cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t, size_t) {
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t,
                                                    const void*, size_t) {
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
    if (wanted < 1) return CUBLAS_STATUS_INVALID_VALUE;
    results[0] = {};
    *count = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*, void*,
                              size_t, cudaStream_t stream) {
    if (!is_valid((cublasHandle_t)handle))
        return status_of(gemmlab::call("no cuBLAS handle", __func__));
    const Matmul& own = *(Matmul*)description;
    const Layout &of_a = *(Layout*)a_layout, &of_b = *(Layout*)b_layout, &of_d = *(Layout*)d_layout,
                 &of_c = c_layout ? *(Layout*)c_layout : of_d;
    for (const Layout& layout : {of_a, of_b, of_c, of_d})
        if (layout.order > CUBLASLT_ORDER_ROW) return refuse("matrix order", layout.order);
    if (own.pointer_mode > CUBLASLT_POINTER_MODE_DEVICE)
        return refuse("pointer mode", own.pointer_mode);
    // A row-major result is the column-major product of the transposes, in the other order.
    bool is_flipped = of_d.order == CUBLASLT_ORDER_ROW;
    if (of_c.order != of_d.order) return refuse("C beside a D of order", of_d.order);
    if (is_flipped && own.epilogue & CUBLASLT_EPILOGUE_BIAS)
        return refuse("row-major D with epilogue", own.epilogue);
    if (int error = gemmlab::call("matmul shapes", __func__,
                                  {own.op_a, own.op_b, of_a.rows, of_a.columns, of_b.rows,
                                   of_b.columns, of_c.rows, of_c.columns, of_d.rows, of_d.columns}))
        return status_of(error);

    Operand left = of_a.operand(a, own.op_a, is_flipped),
            right = of_b.operand(b, own.op_b, is_flipped);
    Product product = {stream,
                       (int)(is_flipped ? of_d.columns : of_d.rows),
                       (int)(is_flipped ? of_d.rows : of_d.columns),
                       (int)(own.op_a == CUBLAS_OP_N ? of_a.columns : of_a.rows),
                       of_d.batch,
                       own.compute,
                       own.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE,
                       alpha,
                       beta,
                       is_flipped ? right : left,
                       is_flipped ? left : right,
                       of_c.operand(c, CUBLAS_OP_N, is_flipped),
                       of_d.operand(d, CUBLAS_OP_N, is_flipped)};
    product.epilogue = own.epilogue;
    product.bias = own.bias;
    product.bias_type = own.bias_type < 0 ? of_d.type : (cudaDataType)own.bias_type;
    return multiply(__func__, product);
}

}  // extern "C"
