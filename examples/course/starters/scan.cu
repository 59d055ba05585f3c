// Prefix sums.
//
// Each block of 256 threads computes the inclusive scan of its own segment of 256 elements: y[i] is
// the sum of x from the start of the segment up to and including x[i]. For example, the scan of 3,
// 1, 4 is 3, 4, 8. The last segment may be shorter, and no sum carries over to the next segment.
//
// The block must scan its segment in parallel, using shared memory. You may use warp shuffles as
// well. The budget counts global and shared loads, and has no room for a loop that adds the
// elements one at a time.
//
// Check it with `gemmlab exercises check scan`.

constexpr int THREADS = 256;

__global__ void scan(const int* x, int* y, int n) {
    __shared__ int sums[THREADS];

    const int t = threadIdx.x;
    const int i = blockIdx.x * THREADS + t;

    sums[t] = i < n ? x[i] : 0;
    __syncthreads();

    // TODO: replace each sums[t] with sums[0] + ... + sums[t].

    if (i < n) y[i] = sums[t];
}
