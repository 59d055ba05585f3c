// NVTX's ranges and marks, for the timeline. NVTX loads the library that NVTX_INJECTION64_PATH
// names, and lets it fill in tables of callbacks, which nvtx3/nvtxDetail/nvtxTypes.h lays out.

namespace gemmlab {
namespace {

// As in src/tool/run/timeline.rs.
enum Annotation { MARK, START, END, PUSH, POP };

// nvtxEventAttributes_t
struct Attributes {
    uint32_t before[8];
    int32_t message_type;
    const char* message;
};

uint64_t annotate(int kind, const char* text, uint64_t range = 0) {
    static uint64_t ranges;
    static thread_local int depth;
    if (kind == POP && depth == 0) return -1;
    if (kind == START) range = __atomic_add_fetch(&ranges, 1, __ATOMIC_RELAXED);
    if (kind == PUSH || kind == POP) range = (uint64_t)pthread_self();
    if (KEEPS_TIMELINE) call("annotate", "", {kind, range, text, text ? strlen(text) : 0});
    return kind == PUSH ? depth++ : kind == POP ? --depth : range;
}

// A registered string is a copy of its text.
const char* text_of(const Attributes* attributes) {
    constexpr int ASCII = 1, REGISTERED = 3;
    int type = attributes->message_type;
    return type == ASCII || type == REGISTERED ? attributes->message : nullptr;
}

template <int KIND>
uint64_t with_text(const char* text) {
    return annotate(KIND, text);
}
template <int KIND>
uint64_t with_attributes(const Attributes* attributes) {
    return annotate(KIND, text_of(attributes));
}
template <int KIND>
uint64_t in_domain(void*, const Attributes* attributes) {
    return with_attributes<KIND>(attributes);
}

struct Callbacks {
    size_t bytes;
    int (*table_of)(int module, void**** table, unsigned* size);

    // The callbacks of a module are numbered from 1.
    void fill(int module, std::initializer_list<void*> functions) const {
        void*** table;
        unsigned size, number = 0;
        if (!table_of(module, &table, &size)) return;
        for (void* function : functions)
            if (++number < size && function) *table[number] = function;
    }
};

}  // namespace
}  // namespace gemmlab

// For gemmlab's own nvToolsExt.h, which stands in where the toolkit has none.
extern "C" uint64_t gemmlab_annotate(int kind, const char* text, uint64_t range) {
    return gemmlab::annotate(kind, text, range);
}

extern "C" int InitializeInjectionNvtx2(const gemmlab::Callbacks* (*export_table)(uint32_t)) {
    using namespace gemmlab;
    constexpr int CALLBACKS = 1, CORE = 1, DOMAINS = 5;
    void* pop = (void*)+[] { return annotate(POP, nullptr); };
    export_table(CALLBACKS)->fill(CORE,
                                  {(void*)with_attributes<MARK>, (void*)with_text<MARK>, nullptr,
                                   (void*)with_attributes<START>, (void*)with_text<START>, nullptr,
                                   (void*)+[](uint64_t range) { annotate(END, nullptr, range); },
                                   (void*)with_attributes<PUSH>, (void*)with_text<PUSH>,
                                   (void*)+[] { return annotate(PUSH, nullptr); }, pop});
    export_table(CALLBACKS)->fill(
        DOMAINS, {(void*)in_domain<MARK>, (void*)in_domain<START>,
                  (void*)+[](void*, uint64_t range) { annotate(END, nullptr, range); },
                  (void*)in_domain<PUSH>, pop, nullptr, nullptr, nullptr, nullptr,
                  (void*)+[](void*, const char* text) { return strdup(text); }});
    return 1;
}
