// Split-K, for a product whose C has too few tiles to occupy every SM.
//
// The blocks with blockIdx.z == z cover only split z of k. They write a partial product to the z-th
// of several m x n matrices that lie one below the other, and sum_slices.cu then reduces those. An
// ordinary launch has one split.
#pragma once

#include "matrix.cuh"

struct KSplit {
    int first_step, steps;
};

// Divides the steps evenly. The host launches no more splits than there are steps.
template <int BLOCK_K>
__device__ inline KSplit split_of_block(int k) {
    const unsigned steps = (k + BLOCK_K - 1) / BLOCK_K;
    const unsigned each = steps / gridDim.z, extra = steps % gridDim.z;
    return {static_cast<int>(blockIdx.z * each + min(blockIdx.z, extra)),
            static_cast<int>(each + (blockIdx.z < extra))};
}

template <typename T>
__device__ inline T* partial_product(T* c, int m, int ldc) {
    return c + blockIdx.z * offset(m, 0, ldc);
}

// Turns a kernel's parameters into those of this block's split.
template <int BLOCK_K, typename T>
__device__ inline void narrow_to_split(int m, int& k, const T*& a, const T*& b, int ldb, float*& c,
                                       int ldc) {
    const auto [first_step, steps] = split_of_block<BLOCK_K>(k);
    k = min(steps * BLOCK_K, k - first_step * BLOCK_K);
    a += first_step * BLOCK_K;
    b += offset(first_step * BLOCK_K, 0, ldb);
    c = partial_product(c, m, ldc);
}
