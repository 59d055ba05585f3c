// A whole program.
//
// Compute the dot product of x and y on the GPU. This time you write the host code as well as the
// kernel, and you choose the launch. The program takes n as its argument.
//
// What the program prints is compared with the expected output, so leave the inputs and the last
// printf as they are, and print nothing else. The work must be done on the GPU, so your kernels
// must load all of x and y, in parallel, and the result that you print must be theirs. You may use
// atomics.
//
// Check it with `gemmlab exercises check dot_program`.

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int THREADS = 256;

__global__ void dot(const float* x, const float* y, float* result, int n) {
    // TODO: add x[i] * y[i] to *result, for every i below n.
}

int main(int argc, char** argv) {
    const int n = argc > 1 ? std::atoi(argv[1]) : 1000;
    std::vector<float> x(n), y(n);
    for (int i = 0; i < n; ++i) {
        x[i] = 0.25f * (1 + i % 7);
        y[i] = 0.125f * (1 + i % 11);
    }

    // TODO: allocate both vectors and the result on the device, with cudaMalloc.

    // TODO: copy the vectors there with cudaMemcpy, and set the result to zero.

    // TODO: launch the kernel.

    float result = 0.0f;
    // TODO: copy the result back, and free the device's memory.

    std::printf("dot = %.3f\n", result);
    return 0;
}
