// Our device sources, compiled for the host.
#pragma once

typedef unsigned long long u64;

struct HostKernel {
    const char* name;
    // The program's ELEMENT and PACK; "" and 0 for the support program.
    const char* element;
    int pack;
    // Traffic for each of its `rows` x `cols` elements.
    double bytes;
    int parameters;
    // Bit i is set if parameter i is a pointer, and if it is one that the kernel may write through.
    unsigned pointers, written;
    void (*call)(const u64* arguments);
};

struct Launch {
    unsigned blocks, threads_x, threads_y;
    bool fnuz;
    const u64* arguments;
};

// The kernels of one program, ending with one that has no name; null if there is no such program.
const HostKernel* find_program(const char* element, int pack);

const HostKernel* find_kernel(const char* name, const char* element, int pack);

// Runs blocks `first_block` and up. Returns false if the threads of one disagree about a barrier.
bool run_kernel(const HostKernel& kernel, const Launch& launch, unsigned first_block);
