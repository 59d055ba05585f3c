// This library is preloaded into every process of a run. In most of them it only keeps itself
// preloaded, and hands the compilers and the linker to src/tool/run/tools.rs. gemmlab defines the
// _PATH macros.

#include <alloca.h>
#include <dlfcn.h>
#include <sys/auxv.h>

namespace gemmlab {
namespace {

const char gemmlab_path[] = GEMMLAB_PATH, folder_path[] = FOLDER_PATH,
           library_path[] = LIBRARY_PATH;

// dlsym itself allocates in old C libraries, and can do without.
thread_local bool is_looking_up;

// The function of this name that this library hides. Null during a search for another.
template <class Function>
Function hidden(Function& known, const char* name) {
    if (!known && !is_looking_up) {
        is_looking_up = true;
        known = (Function)dlsym(RTLD_NEXT, name);
        is_looking_up = false;
    }
    return known;
}

// A cross-compiler's tools have a prefix, as in x86_64-conda-linux-gnu-ld.
bool is_tool(const char* name) {
    if (const char* dash = strrchr(name, '-')) name = dash + 1;
    for (auto tool :
         {"nvcc", "g++", "gcc", "c++", "cc", "ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold"})
        if (!strcmp(name, tool)) return true;
    return false;
}

// Calls `start` with an environment that preloads this library, since a checker may give its
// program an empty one. This can run after vfork, so it must not allocate.
template <class Start>
int with_preload(char* const* environment, Start start) {
    constexpr char NAME[] = "LD_PRELOAD=";
    size_t count = 0, kept = 0;
    const char* others = "";
    for (; environment && environment[count]; ++count)
        if (!strncmp(environment[count], NAME, strlen(NAME)))
            others = environment[count] + strlen(NAME);
    if (strstr(others, library_path)) return start(environment);

    char** all = (char**)alloca((count + 2) * sizeof *all);
    for (size_t i = 0; i < count; ++i)
        if (strncmp(environment[i], NAME, strlen(NAME))) all[kept++] = environment[i];
    all[kept] = (char*)alloca(sizeof NAME + strlen(others) + sizeof library_path);
    strcpy(stpcpy(stpcpy(stpcpy(all[kept], NAME), others), *others ? ":" : ""), library_path);
    all[kept + 1] = nullptr;
    return start(all);
}

// The C library passes main's arguments to a constructor too.
__attribute__((constructor)) void on_load(int count, char** arguments) {
    // The program that gemmlab has built is watched even if it never calls CUDA.
    const char* program = getenv("GEMMLAB_PROGRAM");
    if (program && !strcmp(program, (const char*)getauxval(AT_EXECFN))) return connect();

    // exec keeps the process's number, so this marks the one tool that has been adapted.
    const char* adapted = getenv("GEMMLAB_ADAPTED");
    if (!is_tool(program_invocation_short_name) || (adapted && atoi(adapted) == getpid())) return;
    const char* first[] = {gemmlab_path, "run-tool", folder_path, "--", executable_path()};
    char** all = (char**)alloca(sizeof first + (count + 1) * sizeof *all);
    memcpy(mempcpy(all, first, sizeof first), arguments, (count + 1) * sizeof *all);
    execv(gemmlab_path, all);
}

}  // namespace
}  // namespace gemmlab

// Replaces a function of the C library, which the body can call as `original`. How glibc declares
// some of them depends on its version and on the flags, so they are named only to the linker.
#define REPLACE(result, function, parameters, ...)                          \
    extern "C" result replacement_##function parameters __asm__(#function); \
    result replacement_##function parameters {                              \
        static result(*known) parameters;                                   \
        [[maybe_unused]] auto original = gemmlab::hidden(known, #function); \
        __VA_ARGS__;                                                        \
    }

#define PRELOADED(...) \
    return gemmlab::with_preload(environment, [&](Words all) { return original(__VA_ARGS__, all); })

using Words = char* const*;

REPLACE(int, execve, (char* file, Words words, Words environment), PRELOADED(file, words))
REPLACE(int, execvpe, (char* file, Words words, Words environment), PRELOADED(file, words))
REPLACE(int, execv, (char* file, Words words), return replacement_execve(file, words, environ))
REPLACE(int, execvp, (char* file, Words words), return replacement_execvpe(file, words, environ))
REPLACE(int, posix_spawn,
        (pid_t * id, char* file, void* actions, void* options, Words words, Words environment),
        PRELOADED(id, file, actions, options, words))
REPLACE(int, posix_spawnp,
        (pid_t * id, char* file, void* actions, void* options, Words words, Words environment),
        PRELOADED(id, file, actions, options, words))
