// Sends a call to gemmlab, and carries out its commands until the call returns.

#include "channel.hpp"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <unwind.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cwchar>

namespace gemmlab {

// The library for the simulator and the one for a GPU each define these.
static void start_watching();
// Returns the program's time, in nanoseconds.
static uint64_t stop_clocks();
static void resume_clocks(uint64_t time);

// All the memory that has ever been guarded lies between these.
static char *first_guarded = (char*)-1, *end_of_guarded;

namespace {

enum Command : uint64_t {
    RETURN,
    READ,
    WRITE,
    MAP,
    MAP_UNFILLED,
    UNMAP,
    OPEN,
    READ_ONLY,
    HIDE,
    PRINT
};

constexpr int MAX_FRAMES = 64;
constexpr int CHUNK_BYTES = 1 << 20;
constexpr int INITIALIZATION_ERROR = 3;
// As in src/tool/run/buffers.rs.
constexpr uint32_t UNFILLED = 0x80a58097;

struct Backtrace {
    // Each frame's instruction, and its stack pointer.
    uint64_t frames[MAX_FRAMES][2];
    uint64_t count = 0;
};

int socket_fd;
// As in CUDA, the child of a fork cannot use its parent's context.
bool is_connected, is_forked;
int calls_in_progress;
// While a call is in progress.
uint64_t program_time;
// Recursive, because a command can fault, and the signal handler then makes a call of its own.
pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
// Data passes through here, so that a bad address raises a signal instead of failing a system call.
char chunk[CHUNK_BYTES];

void transfer(const void* data, size_t bytes, bool sending) {
    for (char* at = (char*)data; bytes > 0;) {
        ssize_t done =
            sending ? send(socket_fd, at, bytes, MSG_NOSIGNAL) : recv(socket_fd, at, bytes, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) _exit(2);
        at += done;
        bytes -= done;
    }
}

void send_message(const char* operation, const char* function, const void* data, size_t bytes,
                  const Backtrace& trace) {
    uint64_t sizes[] = {strlen(operation), strlen(function), bytes,
                        trace.count * sizeof *trace.frames, program_time};
    const void* parts[] = {operation, function, data, trace.frames};
    // Each send wakes gemmlab, which is most of what a call costs, so small parts go together.
    char pending[4096], *end = (char*)mempcpy(pending, sizes, sizeof sizes);
    for (int i = 0; i < 4; ++i) {
        if (sizes[i] <= (size_t)(pending + sizeof pending - end)) {
            end = (char*)mempcpy(end, parts[i], sizes[i]);
            continue;
        }
        transfer(pending, end - pending, true);
        transfer(parts[i], sizes[i], true);
        end = pending;
    }
    transfer(pending, end - pending, true);
}

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* argument) {
    Backtrace& trace = *(Backtrace*)argument;
    int is_faulting_instruction = 0;
    uint64_t address = _Unwind_GetIPInfo(context, &is_faulting_instruction);
    // A return address can belong to the line after the call.
    trace.frames[trace.count][0] = address - !is_faulting_instruction;
    trace.frames[trace.count++][1] = _Unwind_GetCFA(context);
    return trace.count < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// Returns the size of the reply, which is in `chunk`.
size_t carry_out(uint64_t command, void* address, size_t bytes) {
    if (command == WRITE || command == PRINT) transfer(chunk, bytes, false);
    switch (command) {
        case READ:
            memcpy(chunk, address, bytes);
            return bytes;
        case WRITE: {
            bool changes = memcmp(address, chunk, bytes) != 0;
            memcpy(address, chunk, bytes);
            chunk[0] = changes;
            return 1;
        }
        case MAP:
        case MAP_UNFILLED:
            chunk[0] = mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                            0) == address;
            if (chunk[0] && command == MAP_UNFILLED)
                wmemset((wchar_t*)address, UNFILLED, (bytes + 3) / 4);
            return 1;
        case UNMAP:
            munmap(address, bytes);
            break;
        case READ_ONLY:
        case HIDE:
            if (address < first_guarded) first_guarded = (char*)address;
            if ((char*)address + bytes > end_of_guarded) end_of_guarded = (char*)address + bytes;
            mprotect(address, bytes, command == HIDE ? PROT_NONE : PROT_READ);
            break;
        case OPEN:
            mprotect(address, bytes, PROT_READ | PROT_WRITE);
            break;
        case PRINT:
            fwrite_unlocked(chunk, 1, bytes, stdout);
            fflush_unlocked(stdout);
            break;
    }
    return 0;
}

const char* executable_path() {
    static char path[PATH_MAX];
    return readlinkat(AT_FDCWD, "/proc/self/exe", path, sizeof path - 1) > 0 ? path : "";
}

// A program that is being graded may not open a socket, so it inherits one.
int open_socket() {
    if (const char* inherited = getenv("GEMMLAB_SOCKET")) {
        int fd = atoi(inherited);
        unsetenv("GEMMLAB_SOCKET");
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        return fd;
    }
    const char path[] = SOCKET_PATH;
    sockaddr_un address = {AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (::connect(fd, (sockaddr*)&address, sizeof address) == 0) return fd;
    perror("cannot reach the `gemmlab run` that started this program");
    _exit(2);
}

int describe(dl_phdr_info* object, size_t, void* address) {
    bool is_program = !*object->dlpi_name;
    for (int i = 0; i < object->dlpi_phnum; ++i) {
        const ElfW(Phdr)& segment = object->dlpi_phdr[i];
        uint64_t offset = (uint64_t)address - object->dlpi_addr - segment.p_vaddr;
        if (address ? segment.p_type != PT_LOAD || offset >= segment.p_memsz : !is_program)
            continue;
        char resolved[PATH_MAX];
        const char* path = is_program ? executable_path() : realpath(object->dlpi_name, resolved);
        if (path) call("object", "", {object->dlpi_addr, path, strlen(path)});
        return 1;
    }
    return 0;
}

// Most processes of a run never get here, and gemmlab never hears of them.
void connect() {
    if (is_connected) return;
    socket_fd = open_socket();
    is_connected = true;
    pthread_atfork(nullptr, nullptr, [] {
        if (is_connected) close(socket_fd);
        is_connected = false, is_forked = true;
    });
    on_exit([](int status, void*) { call("status", "", {status & 0xff}); }, nullptr);
    start_watching();
}

}  // namespace

void describe_object_at(const void* address) {
    // The loader has a lock too, which must always be taken second.
    Untimed untimed;
    dl_iterate_phdr(describe, (void*)address);
}

Untimed::Untimed() {
    if (is_forked) return;
    pthread_mutex_lock(&lock);
    connect();
    if (calls_in_progress++ == 0) program_time = stop_clocks();
}

Untimed::~Untimed() {
    if (is_forked) return;
    if (--calls_in_progress == 0) resume_clocks(program_time);
    pthread_mutex_unlock(&lock);
}

int call(const char* operation, const char* function, std::initializer_list<Word> arguments) {
    if (is_forked) return INITIALIZATION_ERROR;
    int saved_errno = errno;
    Untimed untimed;
    Backtrace trace;
    _Unwind_Backtrace(add_frame, &trace);

    // This keeps the program's output in order with gemmlab's. Another thread may hold stdout while
    // it waits for `lock`, so this one must not wait for stdout. A signal may have interrupted
    // printf itself.
    if (strncmp(operation, "signal", 6) != 0 && ftrylockfile(stdout) == 0) {
        fflush_unlocked(stdout);
        funlockfile(stdout);
    }
    send_message(operation, function, arguments.begin(), arguments.size() * sizeof(Word), trace);
    uint64_t command[3];
    while (transfer(command, sizeof command, false), command[0] != RETURN) {
        send_message("done", "", chunk, carry_out(command[0], (void*)command[1], command[2]), {});
    }
    program_time = command[2];
    errno = saved_errno;
    return command[1];
}

}  // namespace gemmlab
