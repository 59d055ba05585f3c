// Verifies and times the kernels of `other_kernels.cu` on a GPU, and prints CSV.
//
//     nvcc -O2 -arch=native time_other_kernels.cu && ./a.out 2048 4096
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "other_kernels.cu"

using Values = std::vector<float>;
constexpr int ROUNDS = 11, FLUSHED = 1 << 26;

// What the kernels must give, as `element(index)` for each of `count` results.
template <class Element>
Values tabulate(int count, Element element) {
    Values values(count);
    for (int index = 0; index < count; ++index) values[index] = element(index);
    return values;
}

struct Bench {
    int n;
    Values host;
    float *in, *out, *other;

    Values sums(int count, int apart, int terms, int step) const {
        return tabulate(count, [&](int index) {
            float sum = 0;
            for (int term = 0; term < terms; ++term) sum += host[index * apart + term * step];
            return sum;
        });
    }

    Values softmax() const {
        Values all = tabulate(n * n, [&](int index) { return std::exp(host[index]); });
        for (auto row = all.begin(); row != all.end(); row += n) {
            const double sum = std::accumulate(row, row + n, 0.0);
            std::for_each(row, row + n, [&](float& value) { value /= sum; });
        }
        return all;
    }

    // Along the rows, and then along the columns.
    Values box_sums(int radius) const {
        const auto along = [&](const Values& from, int step) {
            return tabulate(n * n, [&](int index) {
                const int at = index / step % n, last = std::min(radius, n - 1 - at);
                float sum = 0;
                for (int i = -radius; i <= radius; ++i) {
                    sum += from[index + std::clamp(i, -at, last) * step];
                }
                return sum;
            });
        };
        return along(along(host, 1), n);
    }

    void time(const char* name, decltype(copy) kernel, dim3 grid, dim3 block,
              const Values& wanted) {
        Values got(wanted.size()), times(ROUNDS);
        cudaMemset(out, 0xff, sizeof(float) * got.size());
        kernel<<<grid, block>>>(in, out, n);
        const auto error =
            cudaMemcpy(got.data(), out, sizeof(float) * got.size(), cudaMemcpyDefault);
        const auto is_close = [](float x, float y) {
            return std::abs(x - y) <= 1e-3f * std::abs(y);
        };
        if (error || !std::equal(got.begin(), got.end(), wanted.begin(), is_close)) {
            fprintf(stderr, "%s is wrong at %d (%s)\n", name, n, cudaGetErrorName(error)), exit(1);
        }
        cudaEvent_t start, end;
        cudaEventCreate(&start), cudaEventCreate(&end);
        for (float& ms : times) {
            // Reading another buffer leaves L2 cold, and hides the host's time to launch.
            sum_interleaved<<<FLUSHED / 256, 256>>>(other, out, 0);
            cudaEventRecord(start);
            kernel<<<grid, block>>>(in, out, n);
            cudaEventRecord(end), cudaEventSynchronize(end);
            cudaEventElapsedTime(&ms, start, end);
        }
        std::sort(times.begin(), times.end());
        printf("%s,%d,%ux%u,%ux%u,%.5f\n", name, n, grid.x, grid.y, block.x, block.y,
               times[ROUNDS / 2]);
    }
};
#define TIME(kernel, ...) bench.time(#kernel, kernel, __VA_ARGS__, wanted)

int main(int count, char** sizes) {
    puts("kernel,n,grid,block,ms");
    for (int index = 1; index < count; ++index) {
        const int n = atoi(sizes[index]), all = n * n;
        std::minstd_rand random;
        // Small integers, so that every order of summing gives the same result.
        Bench bench{n, tabulate(all, [&](int) { return int(random() % 9) - 4; })};
        cudaMalloc(&bench.in, sizeof(float) * all);
        cudaMalloc(&bench.out, sizeof(float) * all);
        cudaMalloc(&bench.other, sizeof(float) * FLUSHED);
        cudaMemset(bench.other, 0, sizeof(float) * FLUSHED);
        cudaMemcpy(bench.in, bench.host.data(), sizeof(float) * all, cudaMemcpyDefault);
        const dim3 patch(32, 8), patches(n / 32, n / 8), tiles(n / 32, n / 32), rows(1, n / 8);

        Values wanted = bench.host;
        TIME(copy, all / 256, 256);
        TIME(copy_float4, all / 1024, 256);
        TIME(copy_by_columns, patches, patch);
        wanted = tabulate(all, [&](int at) { return bench.host[at % n * n + at / n]; });
        TIME(transpose_scattering, patches, patch);
        TIME(transpose_gathering, patches, patch);
        TIME(transpose_tiled, tiles, patch);
        TIME(transpose_padded, tiles, patch);
        wanted = bench.sums(all / 256, 256, 256, 1);
        TIME(sum_interleaved, all / 256, 256);
        TIME(sum_sequential, all / 256, 256);
        TIME(sum_shuffled, all / 256, 256);
        wanted = bench.sums(n, n, n, 1);
        TIME(row_sums_by_thread, n / 128, 128);
        TIME(row_sums_by_warp, rows, patch);
        wanted = bench.sums(n, 1, n, n);
        TIME(column_sums, n / 128, 128);
        wanted = bench.softmax();
        TIME(softmax_by_thread, n / 128, 128);
        TIME(softmax_by_warp, rows, patch);
        TIME(softmax_by_block, n, 256);
        wanted = bench.box_sums(1);
        TIME(stencil_3x3, patches, patch);
        wanted = bench.box_sums(3);
        TIME(stencil_7x7, patches, patch);
        TIME(stencil_7x7_tiled, patches, patch);
        for (float* buffer : {bench.in, bench.out, bench.other}) cudaFree(buffer);
    }
}
