// The fix-up of Stream-K (schedule.cuh), and not a rung: the epilogue, on the sum of the parts of
// each shared tile. It always adds them in the order of k, so results are reproducible.
//
// Variants: sm_70 f32, sm_90 f32, sm_70 f64, sm_90 f64

#include "dependent_launch.cuh"
#include "epilogue.cuh"

constexpr int THREADS = 256;

DECLARE_LAUNCH(sum_shares, .threads_x = THREADS, .threads_y = 1, .tile_rows = 1,
               .tile_cols = THREADS * WIDTH)

// The grid's y runs over the shared tiles, and its x over the elements of one. `steps` is a whole
// tile's, and the last three integers are those of the product's `TileOrder`.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    sum_shares(int m, int n, int steps, Real alpha, Real beta, Real* c, int ldc, int tile_rows,
               int tile_cols, int group_m, const Extras extras) {
    const TileOrder order(m, n, tile_rows, tile_cols, group_m);
    const int shared = blockIdx.y, element = (blockIdx.x * THREADS + threadIdx.x) * WIDTH;
    Origin origin = order[order.count(extras) - extras.shared_tiles + shared];
    origin.row0 += element / tile_cols, origin.col0 += element % tile_cols;
    const bool is_inside = element < tile_rows * tile_cols && origin.row0 < m && origin.col0 < n;
    wait_for_previous_kernel();
    if (!is_inside || extras.is_skipped()) return;

    const Shares shares(steps, extras);
    const int first = shares.sharer_of(shared * steps), slot = tile_rows * tile_cols;
    const int parts = shares.sharer_of((shared + 1) * steps - 1) - first + 1;
    const auto acc =
        Run<WIDTH>::sum(&extras.partials[slot_of(first, shared) * slot + element], slot, parts);
    Output(m, n, alpha, beta, c, ldc, extras, origin).store(acc);
}
