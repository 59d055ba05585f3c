// Runs a stream's host functions as late as a GPU might: when later work needs them, or when the
// program seems to be waiting for a signal from one.

namespace gemmlab {
namespace {

struct HostFunction {
    uint64_t number, stream;
    void (*function)(void*);
    void (*callback)(void*, int, void*);
    void *handle, *data;
    HostFunction* next;
};

// Far from the numbers of created streams, and from small integers.
constexpr uint64_t FIRST_THREAD_STREAM = 0x3ffe00000000;
constexpr uint64_t LEGACY = 1, PER_THREAD = 2;
constexpr int TICK_MICROSECONDS = 500;

pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER, running_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t has_queued = PTHREAD_COND_INITIALIZER;
// A function stays in the queue until it has returned.
HostFunction *queue_first, **queue_end = &queue_first;
uint64_t host_functions;
int idle_ticks;

// The number of the last function that `stream` must follow, or 0.
uint64_t last_before(uint64_t stream) {
    uint64_t last = 0;
    pthread_mutex_lock(&queue_lock);
    for (HostFunction* own = queue_first; own; own = own->next)
        if (!stream || !own->stream || own->stream == stream) last = own->number;
    pthread_mutex_unlock(&queue_lock);
    return last;
}

void run_up_to(uint64_t last, bool is_awaited) {
    pthread_mutex_lock(&running_lock);
    pthread_mutex_lock(&queue_lock);
    while (queue_first && queue_first->number <= last) {
        HostFunction* own = queue_first;
        pthread_mutex_unlock(&queue_lock);
        running_host_function = own->number;
        int error = call("start host function", "", {own->number, is_awaited});
        if (own->callback) own->callback(own->handle, error, own->data);
        if (own->function && !error) own->function(own->data);
        call("end host function", "", {own->number});
        running_host_function = 0;
        pthread_mutex_lock(&queue_lock);
        if (!(queue_first = own->next)) queue_end = &queue_first;
        free(own);
    }
    pthread_mutex_unlock(&queue_lock);
    pthread_mutex_unlock(&running_lock);
}

void* run_when_idle(void*) {
    // A program that has waited for one signal will wait for more, so patience shrinks.
    for (int patience = 400;; usleep(TICK_MICROSECONDS)) {
        pthread_mutex_lock(&queue_lock);
        while (!queue_first) pthread_cond_wait(&has_queued, &queue_lock);
        pthread_mutex_unlock(&queue_lock);
        if (pthread_mutex_trylock(&lock) != 0) continue;
        pthread_mutex_unlock(&lock);
        if (__atomic_add_fetch(&idle_ticks, 1, __ATOMIC_RELAXED) <= patience) continue;
        patience = patience / 2 + 1;
        run_up_to(last_before(0), true);
    }
}

}  // namespace

uint64_t number_of(const void* stream) {
    static uint64_t threads;
    static thread_local uint64_t own =
        FIRST_THREAD_STREAM + __atomic_fetch_add(&threads, 1, __ATOMIC_RELAXED);
    uint64_t number = (uint64_t)stream;
    return number == LEGACY ? 0 : number == PER_THREAD ? own : number;
}

uint64_t enter(const void* stream) {
    __atomic_store_n(&idle_ticks, 0, __ATOMIC_RELAXED);
    uint64_t number = number_of(stream), last = running_host_function ? 0 : last_before(number);
    if (last) run_up_to(last, false);
    return number;
}

int add_host_function(const char* api_function, uint64_t stream, void (*function)(void*),
                      void (*callback)(void*, int, void*), void* handle, void* data) {
    __atomic_store_n(&idle_ticks, 0, __ATOMIC_RELAXED);
    pthread_mutex_lock(&queue_lock);
    uint64_t number = ++host_functions;
    pthread_t thread;
    if (number == 1) pthread_create(&thread, nullptr, run_when_idle, nullptr);
    int error = call("add host function", api_function, {stream, number});
    if (!error) {
        HostFunction* own = *queue_end = (HostFunction*)malloc(sizeof *own);
        *own = {number, stream, function, callback, handle, data, nullptr};
        queue_end = &own->next;
        pthread_cond_signal(&has_queued);
    }
    pthread_mutex_unlock(&queue_lock);
    return error;
}

}  // namespace gemmlab
