// The checks of cuTensorMapEncodeTiled, and a cluster whose size the launch gives.
#include <cooperative_groups.h>
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#define EXPECT(condition) \
    if (!(condition)) printf("line %d\n", __LINE__), exit(3)

__global__ void cluster_size(unsigned* size) {
    if (blockIdx.x == 0) *size = cooperative_groups::this_cluster().num_blocks();
}

struct Map {
    void* address;
    cuuint32_t rank = 2;
    cuuint64_t sizes[2] = {64, 64}, strides[1] = {256};
    cuuint32_t box[2] = {32, 8}, steps[2] = {1, 1};
    CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_128B;
};

#define ENCODE(change, expected)                                                           \
    {                                                                                      \
        Map m = {data};                                                                    \
        change;                                                                            \
        EXPECT(encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, m.rank, m.address, m.sizes,   \
                      m.strides, m.box, m.steps, CU_TENSOR_MAP_INTERLEAVE_NONE, m.swizzle, \
                      CU_TENSOR_MAP_L2_PROMOTION_NONE,                                     \
                      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == expected);                     \
    }
#define INVALID(change) ENCODE(change, CUDA_ERROR_INVALID_VALUE)

int main() {
    decltype(&cuTensorMapEncodeTiled) encode;
    cudaDriverEntryPointQueryResult found;
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", (void**)&encode, cudaEnableDefault, &found);
    EXPECT(found == cudaDriverEntryPointSuccess && cuInit(0) == CUDA_SUCCESS);
    CUtensorMap map;
    unsigned* data;
    cudaMallocManaged(&data, 64 * 256);

    ENCODE(, CUDA_SUCCESS)
    ENCODE(m.steps[0] = 2, CUDA_SUCCESS)
    INVALID(m.rank = 6)            // finding: invalid-call
    INVALID(m.address = data + 1)  // finding: invalid-call
    INVALID(m.sizes[1] = 0)        // finding: invalid-call
    INVALID(m.strides[0] = 260)    // finding: invalid-call
    INVALID(m.box[1] = 257)        // finding: invalid-call
    INVALID(m.box[0] = 3)          // finding: invalid-call
    INVALID(m.box[0] = 64)         // finding: invalid-call
    INVALID(m.steps[1] = 0)        // finding: invalid-call

    cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
    cudaLaunchConfig_t config = {8, 1, 0, nullptr, &attribute, 1};
    for (unsigned size : {2, 4}) {
        attribute.val.clusterDim = {size, 1, 1};
        cudaLaunchKernelEx(&config, cluster_size, data);
        EXPECT(cudaDeviceSynchronize() == cudaSuccess && *data == size);
    }
    puts("every code was as in CUDA");
}
