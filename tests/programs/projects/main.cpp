// usage: scale N THREADS. Prints the sum of 0 to N - 1, each scaled on the device.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

void scale(float* x, int threads);

int main(int, char** arguments) {
    std::vector<float> x(atoi(arguments[1]));
    std::iota(x.begin(), x.end(), 0);
    float *on_device, sum;
    cudaMalloc(&on_device, x.size() * sizeof(float));
    cudaMemcpy(on_device, x.data(), x.size() * sizeof(float), cudaMemcpyHostToDevice);
    scale(on_device, atoi(arguments[2]));
    cublasHandle_t handle;
    cublasCreate(&handle);
    if (cublasSasum(handle, x.size(), on_device, 1, &sum)) return 1;
    printf("%.0f\n", sum);
}
