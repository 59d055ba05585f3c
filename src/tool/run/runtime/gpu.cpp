// On a GPU, the program's clocks, signals and heap are left alone.

namespace gemmlab {

static void start_watching() {
    describe_object_at(nullptr);
}
static uint64_t stop_clocks() {
    return 0;
}
static void resume_clocks(uint64_t) {}

}  // namespace gemmlab
