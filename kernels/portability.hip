// What differs between hiprtc, NVRTC and the host, where the tests supply their own version of this file.
//
// Neither compiler can be relied on to find headers, so the sources are joined in order and include nothing.
// Every kernel parameter is 8 bytes wide, and the last two are always `rows` and `cols`.

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ __launch_bounds__(512) void

#ifdef __CUDACC_RTC__

DEVICE float from_lane(float value, int lane_mask) { return __shfl_xor_sync(0xffffffffu, value, lane_mask); }
DEVICE void forget_value(unsigned& word) { asm volatile("" : "+r"(word)); }
DEVICE float reciprocal(float value) { return __fdividef(1.0f, value); }

DEVICE float f16_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE unsigned short float_to_f16(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#if __CUDA_ARCH__ >= 800
#define NATIVE_BF16
DEVICE unsigned short float_to_bf16(float value) {
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

#if __CUDA_ARCH__ >= 890
#define NATIVE_FP8
DEVICE unsigned char finite_to_fp8(float value) {
    unsigned short pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    return (unsigned char)pair;
}
#endif

#else

// HIP's own is a loop over bytes.
#define memcpy __builtin_memcpy

DEVICE float from_lane(float value, int lane_mask) { return __shfl_xor(value, lane_mask); }
DEVICE void forget_value(unsigned& word) { asm volatile("" : "+v"(word)); }
DEVICE float reciprocal(float value) { return __builtin_amdgcn_rcpf(value); }
DEVICE float f16_to_float(unsigned short bits) { return (float)__builtin_bit_cast(_Float16, bits); }
DEVICE unsigned short float_to_f16(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

#if defined(__gfx942__) || defined(__gfx950__)
#define NATIVE_FP8
// The instruction writes the device's own encoding: FNUZ on gfx942, OCP on gfx950.
DEVICE unsigned char finite_to_fp8(float value) {
    return (unsigned char)__builtin_amdgcn_cvt_pk_fp8_f32(value, value, 0, false);
}
#endif

#endif
