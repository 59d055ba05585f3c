// Tells gemmlab of each call to the real libraries that fails. The linker sends the program's calls
// to the __wrap_ functions, of which gemmlab appends a WATCH for each.

#include <cuda_runtime_api.h>

extern "C" const char* cublasGetStatusName(int status);

// Passing on this many words passes on every argument, in registers and on the stack, whatever the
// function's signature is.
#define EIGHT(type, name)                                                               \
    type name##0, type name##1, type name##2, type name##3, type name##4, type name##5, \
        type name##6, type name##7
#define WORDS(type) EIGHT(type, a), EIGHT(type, b), EIGHT(type, c), EIGHT(type, d)

// Where the thread's latest <<<...>>> is written.
static thread_local void* chevron_caller;

static int watched(const char* function, int code, const char* name) {
    gemmlab::call("failed", function, {name, strlen(name), chevron_caller});
    return code;
}

#define WATCH(function, name_of, status_type)                                      \
    extern "C" int __real_##function(WORDS(uint64_t));                             \
    extern "C" int __wrap_##function(WORDS(uint64_t)) {                            \
        int code = __real_##function(WORDS());                                     \
        if (!strcmp(#function, "__cudaPushCallConfiguration"))                     \
            chevron_caller = __builtin_return_address(0);                          \
        return code ? watched(#function, code, name_of((status_type)code)) : code; \
    }
