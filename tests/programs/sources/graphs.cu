// Graphs, by capture and by hand, and each thing that a capture forbids.
#include <cublas_v2.h>

#include <cstdio>
#include <cstdlib>

#define EXPECT(condition) \
    if (!(condition)) printf("line %d\n", __LINE__), exit(3)

__global__ void add(float* x, float y) {
    x[threadIdx.x] += y;
}

cudaStream_t first, second;
cudaEvent_t event;
cudaGraph_t graph;
cudaGraphExec_t instance;
float *x, *y, *host;

void begin() {
    EXPECT(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal) == cudaSuccess);
}
void follow(cudaStream_t later, cudaStream_t earlier) {
    cudaEventRecord(event, earlier);
    cudaStreamWaitEvent(later, event);
}
void run(cudaGraph_t graph, int times) {
    EXPECT(cudaGraphInstantiate(&instance, graph, 0) == cudaSuccess);
    while (times--) cudaGraphLaunch(instance, first);
    EXPECT(cudaStreamSynchronize(first) == cudaSuccess);
}
void fails(int result, int expected) {
    EXPECT(result == expected);
    EXPECT(cudaStreamEndCapture(first, &graph) == cudaErrorStreamCaptureInvalidated && !graph);
    cudaGetLastError();
}

int main() {
    cudaStreamCreate(&first), cudaStreamCreate(&second), cudaEventCreate(&event);
    cudaMalloc(&x, 128), cudaMalloc(&y, 128), cudaMallocHost(&host, 128);
    cudaMemset(x, 0, 128), cudaMemset(y, 0, 128);
    cublasHandle_t handle;
    cublasCreate(&handle), cublasSetStream(handle, first);

    // Arguments and scalars are those of the capture, and nothing runs until the launch.
    float step = 1;
    begin();
    follow(second, first);
    add<<<1, 32, 0, first>>>(x, step);
    add<<<1, 32, 0, second>>>(y, 10);
    follow(first, second);
    cublasSaxpy(handle, 32, &step, x, 1, y, 1);
    cudaMemcpyAsync(host, y, 128, cudaMemcpyDeviceToHost, first);
    cudaStreamCaptureStatus status;
    EXPECT(!cudaStreamIsCapturing(second, &status) && status == cudaStreamCaptureStatusActive);
    EXPECT(cudaStreamEndCapture(first, &graph) == cudaSuccess);
    step = 100;
    size_t nodes;
    EXPECT(!cudaGraphGetNodes(graph, nullptr, &nodes) && nodes == 4 && host[0] == 0);
    run(graph, 3);
    EXPECT(host[31] == 30 + 1 + 2 + 3);

    cudaGraph_t outer;
    cudaGraphNode_t kernel, child;
    void* arguments[] = {&x, &step};
    cudaKernelNodeParams parameters = {(void*)add, 1, 32, 0, arguments};
    cudaGraphCreate(&outer, 0);
    cudaGraphAddKernelNode(&kernel, outer, nullptr, 0, &parameters);
    cudaGraphAddChildGraphNode(&child, outer, &kernel, 1, graph);
    cudaGraphDestroy(graph);
    run(outer, 1);
    EXPECT(host[0] == 36 + 10 + 104);

    begin();
    follow(second, first);
    add<<<1, 32, 0, first>>>(x, 1);
    add<<<1, 32, 0, second>>>(x, 1);  // finding: race
    follow(first, second);
    cudaStreamEndCapture(first, &graph);
    cudaGraphExecUpdateResultInfo info;
    EXPECT(cudaGraphExecUpdate(instance, graph, &info) == cudaErrorGraphExecUpdateFailure);
    run(graph, 1);
    cudaGetLastError();

    constexpr int UNSUPPORTED = cudaErrorStreamCaptureUnsupported;
    begin();
    add<<<1, 32>>>(x, 1);  // finding: invalid-call
    fails(cudaGetLastError(), cudaErrorStreamCaptureImplicit);
    begin();
    fails(cudaStreamSynchronize(first), UNSUPPORTED);  // finding: invalid-call
    begin();
    fails(cudaDeviceSynchronize(), UNSUPPORTED);  // finding: invalid-call
    begin();
    fails(cudaMalloc(&y, 4), UNSUPPORTED);  // finding: invalid-call
    begin();
    cudaEventRecord(event, first);
    fails(cudaEventQuery(event), cudaErrorCapturedEvent);  // finding: invalid-call
    cudaEventRecord(event, second);
    begin();
    int error = cudaStreamWaitEvent(first, event);  // finding: invalid-call
    fails(error, cudaErrorStreamCaptureIsolation);
    begin();
    follow(second, first);
    add<<<1, 32, 0, second>>>(x, 1);
    error = cudaStreamEndCapture(first, &graph);  // finding: invalid-call
    EXPECT(error == cudaErrorStreamCaptureUnjoined);
    EXPECT(cudaGraphInstantiate(&instance, graph, 0));               // finding: invalid-call
    EXPECT(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));  // finding: invalid-call
    puts("every code was as in CUDA");
}
