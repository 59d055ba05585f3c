// Library kernels that compute on padding, and that compact in place across blocks. Then a race
// in a lambda.
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/remove.h>
#include <thrust/sequence.h>

#include <cstdio>
#include <cub/block/block_reduce.cuh>

__global__ void sum(int* data) {
    using Reduce = cub::BlockReduce<int, 64>;
    __shared__ Reduce::TempStorage storage;
    int total = Reduce(storage).Sum(data[threadIdx.x]);
    if (threadIdx.x == 0) data[0] = total;
}

int main() {
    thrust::device_vector<int> data(10001);
    thrust::sequence(data.begin(), data.end());
    auto end = thrust::remove_if(data.begin(), data.end(), [] __device__(int x) { return x % 2; });
    bool is_right = end - data.begin() == 5001 && *thrust::max_element(data.begin(), end) == 10000;
    sum<<<1, 64>>>(data.data().get());
    puts(is_right && data[0] == 64 * 63 ? "every code was as in CUDA" : "FAIL");

    int* total = data.data().get();
    thrust::for_each(data.begin() + 1, end, [=] __device__(int x) {
        *total += x;  // finding: race
    });
}
