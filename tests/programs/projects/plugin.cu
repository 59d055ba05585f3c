__global__ void count(int* total) {
    atomicAdd(total, 1);
}

extern "C" int count_threads(int blocks) {
    int *on_device, total = 0;
    cudaMalloc(&on_device, sizeof total);
    cudaMemset(on_device, 0, sizeof total);
    count<<<blocks, 32>>>(on_device);
    cudaMemcpy(&total, on_device, sizeof total, cudaMemcpyDeviceToHost);
    return total;
}
