// The program's end of the socket to gemmlab. src/program/channel.rs describes the protocol.
#pragma once

#include <cstdint>
#include <initializer_list>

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

}  // namespace gemmlab
