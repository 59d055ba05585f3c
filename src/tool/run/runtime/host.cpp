// Watches the host code: its clocks, its files and the sizes of its heap blocks.

#include <dlfcn.h>
#include <malloc.h>
#include <sys/time.h>
#include <sys/uio.h>

#include <ctime>

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);
}

namespace gemmlab {
namespace {

// A system call fails on guarded memory instead of faulting, so gemmlab is told beforehand.
void on_transfer(const void* data, size_t bytes, bool writes_memory) {
    if (data < end_of_guarded && (char*)data + bytes > first_guarded)
        call("host access", "", {data, bytes, writes_memory, running_host_function});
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

// Only whole pages can be guarded. So in a program that registers memory, blocks get pages of their
// own. That wastes most of a page, so the count of small blocks is limited.
void* allocate(size_t bytes, size_t alignment = 0) {
    static int small_blocks;
    size_t page = REGISTERS_MEMORY ? getpagesize() : 0;
    bool isolates = page && bytes && bytes + page > bytes && alignment <= page &&
                    (bytes >= page || __atomic_fetch_add(&small_blocks, small_blocks < 1 << 14,
                                                         __ATOMIC_RELAXED) < 1 << 14);
    return remember(isolates    ? __libc_memalign(page, (bytes + page - 1) / page * page)
                    : alignment ? __libc_memalign(alignment, bytes)
                                : __libc_malloc(bytes),
                    bytes);
}

}  // namespace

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
    return gemmlab::allocate(bytes);
}

REPLACE void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
    return gemmlab::allocate(bytes, alignment);
}

REPLACE int posix_memalign(void** result, size_t alignment, size_t bytes) noexcept {
    if (alignment < sizeof(void*) || alignment & (alignment - 1)) return EINVAL;
    void* block = gemmlab::allocate(bytes, alignment);
    if (block) *result = block;
    return block ? 0 : ENOMEM;
}

REPLACE void* calloc(size_t count, size_t size) noexcept {
    size_t bytes;
    if (!REGISTERS_MEMORY || __builtin_mul_overflow(count, size, &bytes))
        return gemmlab::remember(__libc_calloc(count, size), count * size);
    void* block = gemmlab::allocate(bytes);
    return block ? memset(block, 0, bytes) : block;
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

// How glibc declares these depends on its version and on the flags, so they are named only to the
// linker.
#define INTERPOSE(result, function, parameters, arguments, before)        \
    REPLACE result replacement_##function parameters __asm__(#function);  \
    result replacement_##function parameters {                            \
        static auto original = ORIGINAL(#function, result(*) parameters); \
        before;                                                           \
        return original arguments;                                        \
    }

using gemmlab::on_transfer;

INTERPOSE(int, gettimeofday, (timeval * time, void* zone), (time, zone),
          gemmlab::on_clock("gettimeofday"))
INTERPOSE(ssize_t, read, (int fd, void* to, size_t n), (fd, to, n), on_transfer(to, n, true))
INTERPOSE(ssize_t, write, (int fd, void* from, size_t n), (fd, from, n),
          on_transfer(from, n, false))
INTERPOSE(ssize_t, pread, (int fd, void* to, size_t n, off_t at), (fd, to, n, at),
          on_transfer(to, n, true))
INTERPOSE(ssize_t, pwrite, (int fd, void* from, size_t n, off_t at), (fd, from, n, at),
          on_transfer(from, n, false))
INTERPOSE(size_t, fread, (void* to, size_t size, size_t n, FILE* file), (to, size, n, file),
          on_transfer(to, size* n, true))
INTERPOSE(size_t, fwrite, (void* from, size_t size, size_t n, FILE* file), (from, size, n, file),
          on_transfer(from, size* n, false))
INTERPOSE(ssize_t, writev, (int fd, iovec* parts, int n), (fd, parts, n),
          for (int i = 0; i < n; ++i) on_transfer(parts[i].iov_base, parts[i].iov_len, false))
