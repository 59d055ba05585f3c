// Sum a vector.
//
// Add the n elements of x to *sum, which starts at zero. The blocks have 256 threads, and the grid
// has just enough blocks to give every element a thread.
//
// Each block must combine its elements in parallel, using shared memory, and then add its total
// with one atomicAdd. You may use warp shuffles as well. The budget has room for a few atomics in
// each block, but not for one in each thread. It also counts global and shared loads, so one thread
// cannot do the work of its whole block.
//
// Check it with `gemmlab exercises check reduction`.

constexpr int THREADS = 256;

__global__ void reduction(const float* x, float* sum, int n) {
    __shared__ float partial[THREADS];

    const int t = threadIdx.x;
    const int i = blockIdx.x * THREADS + t;

    // Past the end, load zero: it adds nothing, and every thread still reaches the barriers.
    partial[t] = i < n ? x[i] : 0.0f;
    __syncthreads();

    // TODO: add up the block's elements, so that partial[0] holds their total.

    if (t == 0) atomicAdd(sum, partial[0]);
}
