// A HIP runtime that does nothing, for AMD's real BLAS libraries to run over. It poses as STUB_ARCH, and
// appends to STUB_LOG the name and the first arguments of each kernel that they launch.

#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static hipDeviceProp_t properties() {
    hipDeviceProp_t device = {};
    strcpy(device.name, "Fake device of the stub runtime");
    strcpy(device.gcnArchName, getenv("STUB_ARCH"));
    device.multiProcessorCount = 104;
    device.warpSize = strncmp(device.gcnArchName, "gfx9", 4) ? 32 : 64;
    device.clockRate = device.memoryClockRate = 1700000;
    device.totalGlobalMem = 64ull << 30;
    device.sharedMemPerBlock = 65536;
    device.l2CacheSize = 8 << 20;
    return device;
}

template <class T, class Value> static hipError_t give(T* to, Value value) { return *to = (T)value, hipSuccess; }

extern "C" {

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t* device, int) { return give(device, properties()); }
hipError_t hipRuntimeGetVersion(int* version) { return give(version, HIP_VERSION); }
hipError_t hipGetDeviceCount(int* count) { return give(count, 1); }
hipError_t hipGetDevice(int* device) { return give(device, 0); }
hipError_t hipDeviceGet(hipDevice_t* device, int) { return give(device, 0); }
hipError_t hipDeviceGetName(char* name, int, hipDevice_t) { return strcpy(name, properties().name), hipSuccess; }
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t) { return give(bytes, properties().totalGlobalMem); }
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t, hipEvent_t) { return give(milliseconds, 1); }
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned) { return give(stream, malloc(1)); }
hipError_t hipModuleLoadData(hipModule_t* module, const void*) { return give(module, malloc(1)); }
hipError_t hipModuleLoad(hipModule_t* module, const char*) { return give(module, malloc(1)); }
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t, const char* name) { return give(function, strdup(name)); }
const char* hipGetErrorName(hipError_t) { return "stub"; }
const char* hipGetErrorString(hipError_t) { return "stub"; }

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int) {
    bool counts_units = attribute == hipDeviceAttributeMultiprocessorCount || attribute == hipDeviceAttributePhysicalMultiProcessorCount;
    return give(value, counts_units ? properties().multiProcessorCount : attribute == hipDeviceAttributeWarpSize ? properties().warpSize : 0);
}

hipError_t hipMalloc(void** address, size_t bytes) {
    return give(address, mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

hipError_t hipHostMalloc(void** address, size_t bytes, unsigned) { return hipMalloc(address, bytes); }

// `extra` holds a pointer to the arguments, and then one to their size, each after a tag.
hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t,
                                    hipStream_t, void**, void** extra, hipEvent_t, hipEvent_t, uint32_t) {
    FILE* log = fopen(getenv("STUB_LOG"), "a");
    fputs((const char*)function, log);
    for (size_t i = 0; i < *(size_t*)extra[3] / 4; i++) fprintf(log, " %u", ((uint32_t*)extra[1])[i]);
    return fputs(" \n", log), fclose(log), hipSuccess;
}
}

// The rest only succeed. Their symbols are given directly, since the headers declare other signatures.
#define SUCCEEDS(name) \
    int succeed_##name() asm(#name); \
    int succeed_##name() { return 0; }

SUCCEEDS(hipInit) SUCCEEDS(hipSetDevice) SUCCEEDS(hipDeviceGetPCIBusId) SUCCEEDS(hipDeviceSynchronize)
SUCCEEDS(hipGetLastError) SUCCEEDS(hipFree) SUCCEEDS(hipMemset) SUCCEEDS(hipMemcpy) SUCCEEDS(hipMemcpyAsync)
SUCCEEDS(hipMemcpyHtoDAsync) SUCCEEDS(hipStreamDestroy) SUCCEEDS(hipStreamSynchronize) SUCCEEDS(hipStreamWaitEvent)
SUCCEEDS(hipEventCreateWithFlags) SUCCEEDS(hipEventDestroy) SUCCEEDS(hipEventRecord) SUCCEEDS(hipEventSynchronize)
SUCCEEDS(hipModuleUnload) SUCCEEDS(hipModuleLaunchKernel)
SUCCEEDS(__hipPopCallConfiguration) SUCCEEDS(__hipPushCallConfiguration) SUCCEEDS(__hipRegisterFatBinary)
SUCCEEDS(__hipRegisterFunction) SUCCEEDS(__hipUnregisterFatBinary) SUCCEEDS(hipDeviceGetDefaultMemPool)
SUCCEEDS(hipFreeAsync) SUCCEEDS(hipLaunchKernel) SUCCEEDS(hipMallocAsync) SUCCEEDS(hipMemPoolTrimTo)
SUCCEEDS(hipMemcpy2D) SUCCEEDS(hipMemcpy2DAsync) SUCCEEDS(hipMemsetAsync) SUCCEEDS(hipPeekAtLastError)
SUCCEEDS(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor) SUCCEEDS(hipPointerGetAttributes)
SUCCEEDS(hipStreamIsCapturing) SUCCEEDS(hipStreamQuery)
SUCCEEDS(hiprtcCreateProgram) SUCCEEDS(hiprtcCompileProgram) SUCCEEDS(hiprtcDestroyProgram)
SUCCEEDS(hiprtcGetProgramLogSize) SUCCEEDS(hiprtcGetProgramLog) SUCCEEDS(hiprtcGetCodeSize) SUCCEEDS(hiprtcGetCode)
