// What the files of the runtime share. src/tool/run/channel.rs describes the protocol.
#pragma once

#include <cstdint>
#include <initializer_list>

#pragma GCC visibility push(hidden)
namespace gemmlab {

// An argument of a call: a pointer, an integer or an enumerator.
struct Word {
    template <class T>
    Word(T value) : bits((uint64_t)value) {}
    uint64_t bits;
};

// Asks gemmlab to carry out `operation` for the API function `function`. Returns a cudaError_t.
int call(const char* operation, const char* function, std::initializer_list<Word> arguments = {});

// The size of the block that malloc or new returned as `pointer`, or 0 if that is not known.
uint64_t heap_bytes(const void* pointer);

// gemmlab's number for a stream.
uint64_t number_of(const void* stream);
// Like `number_of`, for a stream that is about to be given work, or waited for. It first runs the
// host functions that the stream must follow. For the null stream, that is all of them.
uint64_t enter(const void* stream);
// Added to the stream of a call that is not named Async.
constexpr uint64_t SYNCHRONOUS = 1ull << 63;

// Has `function`, or else `callback`, run as part of the stream with this number.
int add_host_function(const char* api_function, uint64_t stream, void (*function)(void*),
                      void (*callback)(void*, int, void*), void* handle, void* data);

// Keeps `code` for cudaGetLastError.
int remember_error(int code);
// Where the launch that is being made was written with <<<...>>>, or null.
void* take_chevron_caller();

// Tells gemmlab which file is loaded at this address, so that it can find its lines.
void describe_object_at(const void* address);

// The function of the driver API with this name.
void* driver_function(const char* name);

// While one exists, the program's clocks stand still and its other threads make no calls.
struct Untimed {
    Untimed();
    ~Untimed();
};

}  // namespace gemmlab
#pragma GCC visibility pop
