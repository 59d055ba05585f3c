// A histogram of bytes.
//
// Count how often each of the 256 possible bytes occurs among n values, and add the counts to bins,
// which starts at zero. A block of 256 threads handles a segment of 2048 values. The last segment
// may be shorter.
//
// Atomic additions to global memory are slow when many threads update the same bin. Each block must
// therefore count its segment in a private histogram in shared memory, and add that to bins at the
// end. The budget counts atomic requests to global memory, and has room for one addition for each
// bin of each block. It also counts loads, so the threads must share the segment.
//
// Check it with `gemmlab exercises check histogram`.

constexpr int BINS = 256, THREADS = 256, SEGMENT = 2048;

__global__ void histogram(const unsigned char* values, unsigned* bins, int n) {
    const int start = blockIdx.x * SEGMENT, end = min(start + SEGMENT, n);

    // TODO: declare BINS counters in shared memory, and set them to zero.

    for (int i = start + threadIdx.x; i < end; i += THREADS) {
        // TODO: count values[i].
    }

    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
        // TODO: add the block's count to bins[bin].
    }
}
