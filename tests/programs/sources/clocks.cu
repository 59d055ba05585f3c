// Times its own kernels and copies with each kind of clock, and prints NAME MILLISECONDS.
#include <nvtx3/nvToolsExt.h>
#include <sys/time.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <ctime>
#include <mutex>

constexpr int STREAMS = 4, N = 1 << 18, LAUNCHES = 20;

__global__ void polynomial(double* x, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        double y = 1;
        for (int step = 0; step < 64; ++step) y = y * x[i] + 1;
        x[i] = y;
    }
}
__global__ void clear(double* x, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = 0;
}
__global__ void stamp(double* x) {
    *x = clock64();
}

template <class Clock>
double chrono_ms() {
    return std::chrono::duration<double, std::milli>(Clock::now().time_since_epoch()).count();
}
double gettimeofday_ms() {
    timeval now;
    gettimeofday(&now, nullptr);
    return now.tv_sec % 86400 * 1e3 + now.tv_usec / 1e3;
}
double clock_ms() {
    return 1e3 * clock() / CLOCKS_PER_SEC;
}

template <class Work>
void report(const char* name, double (*now)(), Work work) {
    nvtxEventAttributes_t range = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    range.messageType = NVTX_MESSAGE_TYPE_ASCII, range.message.ascii = name;
    nvtxRangePushEx(&range);
    double start = now();
    work();
    cudaDeviceSynchronize();
    double end = now();
    nvtxRangePop();
    printf("%s %f\n", name, end - start);
}

int main() {
    double *host, *device;
    cudaMallocHost(&host, N * sizeof *host);
    cudaMalloc(&device, N * sizeof *device);
    for (int i = 0; i < N; ++i) host[i] = 0;
    cudaEvent_t start, end;
    cudaEventCreate(&start), cudaEventCreate(&end);
    auto steady = chrono_ms<std::chrono::steady_clock>;

    for (int n : {N / 64, N}) {
        cudaEventRecord(start);
        clear<<<1, 256>>>(device, n);
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        float ms;
        cudaEventElapsedTime(&ms, start, end);
        printf("events_%d %f\n", n, ms);
    }
    auto launches = [&] {
        for (int i = 0; i < LAUNCHES; ++i) clear<<<1, 256>>>(device, N);
    };
    report("steady", steady, launches);
    report("system", chrono_ms<std::chrono::system_clock>, launches);
    report("gettimeofday", gettimeofday_ms, launches);
    report("clock", clock_ms, launches);
    report("short", steady, [&] { clear<<<1, 256>>>(device, N / 64); });
    report("copy", steady, [&] { cudaMemcpy(device, host, N * sizeof *host, cudaMemcpyDefault); });

    cudaStream_t streams[STREAMS];
    for (auto& stream : streams) cudaStreamCreate(&stream);
    for (int count : {1, STREAMS}) {
        report(count == 1 ? "serial" : "overlapped", steady, [&] {
            for (int part = 0, n = N / STREAMS; part < STREAMS; ++part) {
                double *from = host + part * n, *on = device + part * n;
                cudaStream_t stream = streams[part % count];
                cudaMemcpyAsync(on, from, n * sizeof *on, cudaMemcpyDefault, stream);
                polynomial<<<n / 256, 256, 0, stream>>>(on, n);
                cudaMemcpyAsync(from, on, n * sizeof *on, cudaMemcpyDefault, stream);
            }
        });
    }

    // The host's own time still counts, and a deadline on the predicted clock is still met.
    report("sleep", steady, [] { usleep(20000); });
    report("sleep_until", steady, [] {
        timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += (deadline.tv_nsec + 20000000) / 1000000000;
        deadline.tv_nsec = (deadline.tv_nsec + 20000000) % 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, nullptr);
    });
    report("wait_for", steady, [] {
        std::mutex mutex;
        std::unique_lock<std::mutex> lock(mutex);
        std::condition_variable().wait_for(lock, std::chrono::milliseconds(20));
    });
    stamp<<<1, 1>>>(device);
    return cudaDeviceSynchronize();
}
