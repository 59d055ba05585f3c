// Tells gemmlab of each call to the real libraries that fails. gemmlab appends a WATCH for each of
// their functions that returns a status.

#include <dlfcn.h>

#include <cstring>

#include "channel.hpp"

// Passing on this many words passes on every argument, in registers and on the stack, whatever the
// function's signature is.
#define EIGHT(type, name)                                                               \
    type name##0, type name##1, type name##2, type name##3, type name##4, type name##5, \
        type name##6, type name##7
#define WORDS(type) EIGHT(type, a), EIGHT(type, b), EIGHT(type, c), EIGHT(type, d)

// Where the thread's latest <<<...>>> is written.
static thread_local void* chevron_caller;

// RTLD_NEXT misses a library that came with a plug-in.
static void* real_function(const char* library, const char* name) {
    void* next = dlsym(RTLD_NEXT, name);
    return next ? next : dlsym(dlopen(library, RTLD_LAZY), name);
}

static int watched(const char* function, int code, const char* library, const char* name_of) {
    auto namer = (const char* (*)(int))real_function(library, name_of);
    const char* name = namer(code);
    gemmlab::describe_object_at(chevron_caller);
    gemmlab::call("failed", function, {name, strlen(name), chevron_caller});
    return code;
}

#define WATCH(function, library, name_of)                                    \
    extern "C" int function(WORDS(uint64_t)) {                               \
        static int (*real)(WORDS(uint64_t));                                 \
        if (!real) real = (decltype(real))real_function(library, #function); \
        int code = real(WORDS());                                            \
        if (!strcmp(#function, "__cudaPushCallConfiguration"))               \
            chevron_caller = __builtin_return_address(0);                    \
        return code ? watched(#function, code, library, name_of) : code;     \
    }
