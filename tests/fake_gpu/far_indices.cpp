// Runs each kernel's last block on a tensor of six billion elements, and prints its name if it reached the end.
// Only the two ends of each buffer can be accessed, so an index that wraps at 2^32 faults.

#include <stdio.h>
#include <sys/mman.h>

#include <initializer_list>
#include <string>

#include "kernels.h"

constexpr u64 ROWS = 3 << 18, COLS = 1 << 13, ELEMENTS = ROWS * COLS, THREADS = 256, WINDOW = 16 << 20;
constexpr u64 ELEMENT_SIZES[] = {1, 2, 4, 8}, SPAN = 8 * ELEMENTS, PAGE = 4096;

static char* sparse_buffer() {
    char* buffer = (char*)mmap(nullptr, SPAN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mprotect(buffer, WINDOW, PROT_READ | PROT_WRITE);
    for (u64 size : ELEMENT_SIZES) mprotect(buffer + size * ELEMENTS - WINDOW, WINDOW, PROT_READ | PROT_WRITE);
    return buffer;
}

static bool end_was_touched(char* buffer) {
    unsigned char resident = 0;
    for (u64 size : ELEMENT_SIZES) {
        if (mincore(buffer + size * ELEMENTS - PAGE, PAGE, &resident) == 0 && resident & 1) return true;
    }
    return false;
}

static bool reaches_the_end(const HostKernel& kernel) {
    std::string name = kernel.name;
    bool has_block_for_each_row = false, reached = false;
    for (const char* part : {"norm", "softmax", "entropy", "rope", "gather"}) has_block_for_each_row |= name.find(part) != name.npos;
    u64 arguments[16];
    // Pointers get a buffer, the last parameter is `cols`, and every other scalar may as well be `rows`.
    for (int i = 0; i < kernel.parameters; i++) arguments[i] = kernel.pointers >> i & 1 ? (u64)sparse_buffer() : ROWS;
    arguments[kernel.parameters - 1] = COLS;
    unsigned blocks = has_block_for_each_row ? ROWS : ELEMENTS / THREADS;
    run_kernel(kernel, {blocks, THREADS, 1, false, arguments}, blocks - 1);
    for (int i = 0; i < kernel.parameters; i++) {
        if (kernel.pointers >> i & 1) reached |= end_was_touched((char*)arguments[i]), munmap((char*)arguments[i], SPAN);
    }
    return reached;
}

int main() {
    for (const HostKernel* kernel : {find_program("", 0), find_program("bf16", 1)}) {
        for (; kernel->name; kernel++) {
            // These two never cover a tensor.
            if (kernel->name == std::string("hold") || kernel->name == std::string("pick")) continue;
            if (!reaches_the_end(*kernel)) return 1;
            puts(kernel->name), fflush(stdout);
        }
    }
}
