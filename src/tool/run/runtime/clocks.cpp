// The host's clocks. They stand still while gemmlab serves a call, and then jump by as long as the
// call is predicted to wait for the device.

#include <sys/resource.h>
#include <sys/time.h>

#include <ctime>

namespace gemmlab {
namespace {

constexpr int64_t SECOND = 1000000000;
// Host code that runs for less than this beside a CUDA call is taken to be part of the call. Its
// time is mostly that of refilling the caches after the simulator, and would swamp a short kernel.
constexpr int64_t BRIEF = 200000;
// Such code takes this long, so that no interval is empty.
constexpr int64_t TICK = 5;

int64_t real(clockid_t id) {
    static int (*known)(clockid_t, timespec*);
    timespec time = {};
    hidden(known, "clock_gettime")(id, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

timespec timespec_of(int64_t time) {
    return {time / SECOND, time % SECOND};
}

// The real clocks, and how often this thread has blocked.
struct Sample {
    pthread_t thread;
    int64_t wall, process_time, thread_time, waits;

    static Sample now() {
        rusage usage = {};
        getrusage(RUSAGE_THREAD, &usage);
        return {pthread_self(), real(CLOCK_MONOTONIC), real(CLOCK_PROCESS_CPUTIME_ID),
                real(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw};
    }
};

// What the program's clocks showed at `latest`. The wall clock counts from the connection.
int64_t wall_time, process_time;
Sample latest;
bool is_after_call;
// What each of the kernel's wall clocks showed at the connection.
int64_t origins[CLOCK_TAI + 1];

bool is_wall_clock(clockid_t id) {
    return id >= 0 && id <= CLOCK_TAI && id != CLOCK_PROCESS_CPUTIME_ID &&
           id != CLOCK_THREAD_CPUTIME_ID;
}

void start_clocks() {
    for (clockid_t id = 0; id <= CLOCK_TAI; ++id) origins[id] = real(id);
    latest = Sample::now();
    process_time = latest.process_time;
}

void advance(bool is_beside_call) {
    Sample now = Sample::now();
    // Time for which the thread was only kept off the processor does not make the code long.
    bool is_brief = now.wall - latest.wall < BRIEF ||
                    (now.thread == latest.thread && now.waits == latest.waits &&
                     now.thread_time - latest.thread_time < BRIEF);
    bool counts = !is_beside_call || !is_brief;
    wall_time += counts ? now.wall - latest.wall : TICK;
    process_time += counts ? now.process_time - latest.process_time : TICK;
    latest = now;
}

// Returns false if this clock is the real one. `function` is null for one too coarse for timing.
bool read_clock(const char* function, clockid_t id, int64_t& time) {
    if (!is_connected || !(is_wall_clock(id) || id == CLOCK_PROCESS_CPUTIME_ID)) return false;
    pthread_mutex_lock(&lock);
    if (calls_in_progress == 0) {
        if (is_after_call && function) {
            call("clock", function);
            is_after_call = false;
        } else {
            advance(is_after_call);
        }
    }
    time = is_wall_clock(id) ? origins[id] + wall_time : process_time;
    pthread_mutex_unlock(&lock);
    return true;
}

// The kernel judges a deadline by the real clock.
timespec real_deadline(clockid_t id, const timespec* deadline) {
    int64_t now;
    if (!is_wall_clock(id) || deadline->tv_sec > INT32_MAX || !read_clock(nullptr, id, now))
        return *deadline;
    int64_t time = deadline->tv_sec * SECOND + deadline->tv_nsec - now + real(id);
    return timespec_of(time > 0 ? time : 0);
}

}  // namespace

static uint64_t stop_clocks() {
    advance(true);
    return wall_time;
}

static void resume_clocks(uint64_t time) {
    // A thread spins while it waits for the device.
    process_time += time - wall_time;
    wall_time = time;
    is_after_call = true;
    latest = Sample::now();
}

}  // namespace gemmlab

using gemmlab::read_clock;
using gemmlab::real_deadline;
using gemmlab::SECOND;

REPLACE(int, clock_gettime, (clockid_t id, timespec* result), {
    int64_t now;
    if (!read_clock("clock_gettime", id, now)) return original(id, result);
    *result = gemmlab::timespec_of(now);
    return 0;
})
REPLACE(int, timespec_get, (timespec * result, int base), {
    if (base != TIME_UTC) return original(result, base);
    return replacement_clock_gettime(CLOCK_REALTIME, result) ? 0 : base;
})
REPLACE(int, gettimeofday, (timeval * result, void* zone), {
    int64_t now;
    int error = original(result, zone);
    if (result && read_clock("gettimeofday", CLOCK_REALTIME, now))
        *result = {now / SECOND, now % SECOND / 1000};
    return error;
})
REPLACE(time_t, time, (time_t* result), {
    int64_t now;
    if (!read_clock(nullptr, CLOCK_REALTIME, now)) return original(result);
    if (result) *result = now / SECOND;
    return now / SECOND;
})
REPLACE(clock_t, clock, (), {
    int64_t now;
    if (!read_clock("clock", CLOCK_PROCESS_CPUTIME_ID, now)) return original();
    return now / (SECOND / CLOCKS_PER_SEC);
})

REPLACE(int, clock_nanosleep, (clockid_t id, int flags, timespec* time, timespec* left), {
    if (!(flags & TIMER_ABSTIME)) return original(id, flags, time, left);
    timespec deadline = real_deadline(id, time);
    return original(id, flags, &deadline, left);
})
REPLACE(int, sem_timedwait, (void* semaphore, timespec* time), {
    timespec deadline = real_deadline(CLOCK_REALTIME, time);
    return original(semaphore, &deadline);
})
REPLACE(int, sem_clockwait, (void* semaphore, clockid_t id, timespec* time), {
    timespec deadline = real_deadline(id, time);
    return original(semaphore, id, &deadline);
})
REPLACE(int, pthread_cond_clockwait, (void* condition, void* mutex, clockid_t id, timespec* time), {
    timespec deadline = real_deadline(id, time);
    return original(condition, mutex, id, &deadline);
})

// A condition variable has a clock of its own, but all the wall clocks are equally far from real.
// On x86-64, dlsym may find the version that was for programs of before 2003.
REPLACE(int, pthread_cond_timedwait, (void* condition, void* mutex, timespec* time), {
    static decltype(original) current;
    if (!current)
        current = (decltype(original))dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
    if (!current) current = original;
    timespec deadline = real_deadline(CLOCK_REALTIME, time);
    return current(condition, mutex, &deadline);
})
