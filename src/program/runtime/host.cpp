// Watches the host code: its crashes, its clocks and the sizes of its heap blocks.

#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <sys/time.h>

#include <ctime>

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void __libc_free(void*);
}

namespace gemmlab {
namespace {

char* stack_top;
// A stack overflow leaves no room for the handler on the program's own stack.
char handler_stack[1 << 18];

void on_signal(int number, siginfo_t* info, void*) {
    bool resumes = call("signal", "", {number, info->si_addr, stack_top}) == 0;
    if (resumes) return;
    signal(number, SIG_DFL);
    raise(number);
}

void on_clock(const char* function) {
    if (!called_since_clock) return;
    call("clock", function);
    called_since_clock = false;
}

// Each entry is a block's address, with its unused bytes in the top 16 bits, so that one atomic
// store sets both. A collision only forgets a block.
uint64_t heap_blocks[1 << 16];
constexpr int ADDRESS_BITS = 48;

uint64_t* entry_for(const void* pointer) {
    return &heap_blocks[(uint64_t)pointer * 0x9e3779b97f4a7c15 >> 48];
}

void* remember(void* pointer, size_t bytes) {
    uint64_t unused = pointer ? malloc_usable_size(pointer) - bytes : 0;
    __atomic_store_n(entry_for(pointer),
                     unused >> 16 ? 0 : unused << ADDRESS_BITS | (uint64_t)pointer,
                     __ATOMIC_RELAXED);
    return pointer;
}

void* forget(void* pointer) {
    __atomic_store_n(entry_for(pointer), 0, __ATOMIC_RELAXED);
    return pointer;
}

}  // namespace

void install_signal_handlers() {
    stack_top = (char*)__builtin_frame_address(0);
    stack_t stack = {handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    // gemmlab sends SIGXCPU at the time limit, to learn where the program is.
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGXCPU})
        sigaction(number, &action, nullptr);
}

uint64_t heap_bytes(const void* pointer) {
    uint64_t entry = __atomic_load_n(entry_for(pointer), __ATOMIC_RELAXED);
    if (!pointer || entry % (1ull << ADDRESS_BITS) != (uint64_t)pointer) return 0;
    return malloc_usable_size((void*)pointer) - (entry >> ADDRESS_BITS);
}

}  // namespace gemmlab

// These replace the C library's functions, for libstdc++ too. They are weak, in case the program
// has its own.
#define REPLACE extern "C" __attribute__((weak))
#define ORIGINAL(function, type) ((type)dlsym(RTLD_NEXT, function))

REPLACE void* malloc(size_t bytes) noexcept {
    return gemmlab::remember(__libc_malloc(bytes), bytes);
}

REPLACE void* calloc(size_t count, size_t size) noexcept {
    return gemmlab::remember(__libc_calloc(count, size), count * size);
}

REPLACE void* realloc(void* old, size_t bytes) noexcept {
    return gemmlab::remember(__libc_realloc(gemmlab::forget(old), bytes), bytes);
}

REPLACE void free(void* pointer) noexcept {
    __libc_free(gemmlab::forget(pointer));
}

REPLACE int clock_gettime(clockid_t id, timespec* time) noexcept {
    static auto original = ORIGINAL(__func__, int (*)(clockid_t, timespec*));
    gemmlab::on_clock(__func__);
    return original(id, time);
}

REPLACE clock_t clock() noexcept {
    static auto original = ORIGINAL(__func__, clock_t (*)());
    gemmlab::on_clock(__func__);
    return original();
}

// The type of its second parameter depends on the version of glibc, so it is named only to the
// linker.
REPLACE int replacement_gettimeofday(timeval* time, void* zone) __asm__("gettimeofday");
int replacement_gettimeofday(timeval* time, void* zone) {
    static auto original = ORIGINAL("gettimeofday", int (*)(timeval*, void*));
    gemmlab::on_clock("gettimeofday");
    return original(time, zone);
}
