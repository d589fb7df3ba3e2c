// A strict fake of all of one vendor's libraries: ROCm's, or with CUDA set, NVIDIA's.
// Where a real library would accept a misuse and misbehave later, this one aborts at once.

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <map>
#include <string>
#include <vector>

#include "kernels.h"

#if CUDA
#define PICK(rocm, cuda) cuda
#else
#define PICK(rocm, cuda) rocm
#endif
#define EXPORT extern "C" int

// Each part builds on those above it.
#include "settings.h"
#include "device.h"
#include "runtime.h"
#include "compiler.h"
#include "gemm.h"
#include "blas.h"
#include "ccl.h"
#include "smi.h"
