// NVTX's ranges and marks, for a toolkit that was installed without its headers.
#pragma once

#if __has_include_next(<nvtx3/nvToolsExt.h>)
#include_next <nvtx3/nvToolsExt.h>
#else

#include <stdint.h>

#define NVTX_VERSION 3
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE ((uint16_t)sizeof(nvtxEventAttributes_t))
#define nvtxMark nvtxMarkA
#define nvtxRangeStart nvtxRangeStartA
#define nvtxRangePush nvtxRangePushA

enum { NVTX_COLOR_ARGB = 1, NVTX_MESSAGE_TYPE_ASCII = 1 };

typedef uint64_t nvtxRangeId_t;
typedef struct {
    uint16_t version, size;
    uint32_t category;
    int32_t colorType;
    uint32_t color;
    int32_t messageType;
    union {
        const char* ascii;
    } message;
} nvtxEventAttributes_t;

// Null except under `gemmlab run`. src/tool/run/runtime/nvtx.cpp numbers the kinds.
#ifdef __cplusplus
extern "C"
#endif
    __attribute__((weak)) uint64_t
    gemmlab_annotate(int kind, const char* text, uint64_t range);

static inline uint64_t gemmlab_nvtx(int kind, const char* text, uint64_t range) {
    return gemmlab_annotate ? gemmlab_annotate(kind, text, range) : 0;
}

static inline void nvtxMarkA(const char* text) {
    gemmlab_nvtx(0, text, 0);
}
static inline nvtxRangeId_t nvtxRangeStartA(const char* text) {
    return gemmlab_nvtx(1, text, 0);
}
static inline void nvtxRangeEnd(nvtxRangeId_t range) {
    gemmlab_nvtx(2, 0, range);
}
static inline int nvtxRangePushA(const char* text) {
    return (int)gemmlab_nvtx(3, text, 0);
}
static inline int nvtxRangePop(void) {
    return (int)gemmlab_nvtx(4, 0, 0);
}
static inline void nvtxMarkEx(const nvtxEventAttributes_t* attributes) {
    nvtxMarkA(attributes->message.ascii);
}
static inline nvtxRangeId_t nvtxRangeStartEx(const nvtxEventAttributes_t* attributes) {
    return nvtxRangeStartA(attributes->message.ascii);
}
static inline int nvtxRangePushEx(const nvtxEventAttributes_t* attributes) {
    return nvtxRangePushA(attributes->message.ascii);
}

#endif
