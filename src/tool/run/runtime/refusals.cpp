// gemmlab appends a REFUSE for each function of CUDA's libraries that a program might call. They
// are weak, so those that are served give way. There can be thousands, which a C++ compiler would
// take seconds over.

#include "channel.hpp"

extern "C" __attribute__((visibility("hidden"))) void gemmlab_refuse(const char* function) {
    gemmlab::call("refuse", function);
}

#if defined(__x86_64__)
#define PASS_NAME "lea 1f(%rip), %rdi\n jmp gemmlab_refuse\n"
#else
#define PASS_NAME "adr x0, 1f\n b gemmlab_refuse\n"
#endif

#define REFUSE(name)                                                          \
    __asm__(".pushsection .text\n .balign 4\n .weak " #name "\n .type " #name \
            ", %function\n" #name ":\n" PASS_NAME "1: .asciz \"" #name        \
            "\"\n .balign 4\n .popsection");
