// Passes the host code's crashes to gemmlab, and its accesses to memory that gemmlab has guarded.

#include <signal.h>
#include <ucontext.h>

namespace gemmlab {

// The number of the host function that this thread is running, or 0.
static thread_local uint64_t running_host_function;

namespace {

enum Reply { RESUME, STEP };

char* stack_top;
// A stack overflow leaves no room for the handler on the program's own stack.
char handler_stack[1 << 18];
thread_local bool is_stepping;

#if defined(__x86_64__)
bool is_write(const mcontext_t& context) {
    return context.gregs[REG_ERR] & 2;
}
// The trap flag raises SIGTRAP after one instruction.
void set_stepping(mcontext_t& context, bool steps) {
    constexpr greg_t TRAP_FLAG = 0x100;
    context.gregs[REG_EFL] = (context.gregs[REG_EFL] & ~TRAP_FLAG) | (steps ? TRAP_FLAG : 0);
    is_stepping = steps;
}
#else
bool is_write(const mcontext_t& context) {
#if defined(__aarch64__)
    // The context ends with records of {magic, size, data}. Bit 6 of the syndrome marks a write.
    constexpr uint32_t SYNDROME = 0x45535201;
    auto record = (const uint32_t*)context.__reserved;
    while (record[0] && record[0] != SYNDROME) record += record[1] / sizeof *record;
    return record[0] && record[2] >> 6 & 1;
#else
    return false;
#endif
}
// A process cannot step itself here, so the page stays open until the next call.
void set_stepping(mcontext_t&, bool) {}
#endif

void on_signal(int number, siginfo_t* info, void* state) {
    mcontext_t& context = ((ucontext_t*)state)->uc_mcontext;
    if (number == SIGTRAP && is_stepping) {
        set_stepping(context, false);
        call("signal stepped", "");
        return;
    }
    int reply = call("signal", "",
                     {number, info->si_addr, stack_top, is_write(context), running_host_function});
    if (reply == STEP) set_stepping(context, true);
    if (reply == RESUME || reply == STEP) return;
    signal(number, SIG_DFL);
    raise(number);
}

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

}  // namespace
}  // namespace gemmlab
