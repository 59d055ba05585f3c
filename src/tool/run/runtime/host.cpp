// Watches the host code: its files, and the sizes of its heap blocks.

#include <malloc.h>
#include <sys/uio.h>

namespace gemmlab {
namespace {

// A system call fails on guarded memory instead of faulting, so gemmlab is told beforehand.
void on_transfer(const void* data, size_t bytes, bool writes_memory) {
    if (data < end_of_guarded && (char*)data + bytes > first_guarded)
        call("host access", "", {data, bytes, writes_memory, running_host_function});
}

// Each entry is a block's address, with its unused bytes in the top 16 bits, so that one atomic
// store sets both. A collision only forgets a block.
uint64_t heap_blocks[1 << 16];
constexpr int ADDRESS_BITS = 48;
// Set by gemmlab, if the program imports cudaHostRegister.
bool registers_memory;

uint64_t* entry_for(const void* pointer) {
    return &heap_blocks[(uint64_t)pointer * 0x9e3779b97f4a7c15 >> 48];
}

void* remember(void* pointer, size_t bytes) {
    if (!is_connected) return pointer;
    uint64_t unused = pointer ? malloc_usable_size(pointer) - bytes : 0;
    __atomic_store_n(entry_for(pointer),
                     unused >> 16 ? 0 : unused << ADDRESS_BITS | (uint64_t)pointer,
                     __ATOMIC_RELAXED);
    return pointer;
}

void* forget(void* pointer) {
    if (is_connected) __atomic_store_n(entry_for(pointer), 0, __ATOMIC_RELAXED);
    return pointer;
}

// Only whole pages can be guarded. So in a program that registers memory, blocks get pages of their
// own. That wastes most of a page, so the count of small blocks is limited.
void* isolated(size_t bytes, size_t alignment = 0) {
    static int small_blocks;
    size_t page = registers_memory ? getpagesize() : 0;
    bool isolates = page && bytes && bytes + page > bytes && alignment <= page &&
                    (bytes >= page || __atomic_fetch_add(&small_blocks, small_blocks < 1 << 14,
                                                         __ATOMIC_RELAXED) < 1 << 14);
    return isolates ? remember(memalign(page, (bytes + page - 1) / page * page), bytes) : nullptr;
}

}  // namespace

uint64_t heap_bytes(const void* pointer) {
    uint64_t entry = __atomic_load_n(entry_for(pointer), __ATOMIC_RELAXED);
    if (!is_connected || !pointer || entry % (1ull << ADDRESS_BITS) != (uint64_t)pointer) return 0;
    return malloc_usable_size((void*)pointer) - (entry >> ADDRESS_BITS);
}

static void start_watching() {
    start_clocks();
    install_signal_handlers();
    describe_object_at(nullptr);
    call("start", "", {&registers_memory});
}

}  // namespace gemmlab

using gemmlab::forget;
using gemmlab::isolated;
using gemmlab::on_transfer;
using gemmlab::remember;

REPLACE(void*, malloc, (size_t bytes), {
    if (void* block = isolated(bytes)) return block;
    return original ? remember(original(bytes), bytes) : nullptr;
})
REPLACE(void*, aligned_alloc, (size_t alignment, size_t bytes), {
    if (void* block = isolated(bytes, alignment)) return block;
    return remember(original(alignment, bytes), bytes);
})
REPLACE(int, posix_memalign, (void** result, size_t alignment, size_t bytes), {
    if (void* block = isolated(bytes, alignment)) return *result = block, 0;
    int error = original(result, alignment, bytes);
    if (!error) remember(*result, bytes);
    return error;
})
REPLACE(void*, calloc, (size_t count, size_t size), {
    size_t bytes;
    void* block = __builtin_mul_overflow(count, size, &bytes) ? nullptr : isolated(bytes);
    if (block) return memset(block, 0, bytes);
    return original ? remember(original(count, size), bytes) : nullptr;
})
REPLACE(void*, realloc, (void* old, size_t bytes),
        return remember(original(forget(old), bytes), bytes))
REPLACE(void, free, (void* pointer), if (original) original(forget(pointer)))

#define INTERPOSE(result, function, parameters, arguments, before) \
    REPLACE(result, function, parameters, before; return original arguments)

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
