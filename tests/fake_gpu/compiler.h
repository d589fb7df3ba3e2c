// hiprtc or NVRTC, modules and launches. "Compiling" picks the same sources as built for the host.

struct Program {
    std::string source, image;
};

#define RTC(name) PICK(hiprtc##name, nvrtc##name)

EXPORT RTC(Version)(int* major, int* minor) { return *major = PICK(9, 12), *minor = PICK(0, 8), 0; }
extern "C" const char* RTC(GetErrorString)(int) { return "COMPILATION"; }

EXPORT RTC(CreateProgram)(Program** program, const char* source, const char*, int headers, const char**, const char**) {
    return REQUIRE(headers == 0 && !strstr(source, "#include")), *program = new Program{source, ""}, 0;
}

EXPORT RTC(DestroyProgram)(Program** program) { return delete *program, *program = nullptr, 0; }

EXPORT RTC(CompileProgram)(Program* program, int count, const char** options) {
    INJECT(fault, "compile", 1, 6);
    auto value = [&](std::string flag, const char* otherwise) {
        for (int i = 0; i < count; i++) {
            if (std::string(options[i]).rfind(flag, 0) == 0) return std::string(options[i] + flag.size());
        }
        return std::string(otherwise);
    };
    std::string target = value(PICK("--offload-arch=", "--gpu-architecture="), "");
    REQUIRE(target.substr(0, target.find(':')) == model().architecture);
    REQUIRE(value("-DFP8_FNUZ=", "") == (model().fp8_type == 1000 ? "1" : "0"));
    program->image = value("-DPACK=", "0") + " " + value("-DELEMENT=", "");
    return 0;
}

static const char LOG[] = "the fake compiler's log";

EXPORT RTC(GetProgramLogSize)(Program*, size_t* bytes) { return *bytes = sizeof LOG, 0; }
EXPORT RTC(GetProgramLog)(Program*, char* log) { return strcpy(log, LOG), 0; }
EXPORT PICK(hiprtcGetCodeSize, nvrtcGetCUBINSize)(Program* program, size_t* bytes) { return *bytes = program->image.size() + 1, 0; }
EXPORT PICK(hiprtcGetCode, nvrtcGetCUBIN)(Program* program, char* code) { return strcpy(code, program->image.c_str()), 0; }

struct Module : Handle {
    int pack;
    char element[8] = "";
};

struct Function {
    Module* module;
    const HostKernel* kernel;
};

EXPORT PICK(hipModuleLoadData, cuModuleLoadData)(Module** module, const char* image) {
    *module = create<Module>();
    return REQUIRE(sscanf(image, "%d %7s", &(*module)->pack, (*module)->element) >= 1), 0;
}

EXPORT PICK(hipModuleUnload, cuModuleUnload)(Module* module) { return destroy(module); }

EXPORT PICK(hipModuleGetFunction, cuModuleGetFunction)(Function** function, Module* module, const char* name) {
    const HostKernel* kernel = find_kernel(name, use(module).element, module->pack);
    return kernel ? (*function = new Function{module, kernel}, 0) : NOT_FOUND;
}

// The most elements that one of our kernels computes: enough for any tensor of a kernel of COMPUTED_BYTES.
constexpr u64 COMPUTED_ELEMENTS = 2 * COMPUTED_BYTES;

EXPORT PICK(hipModuleLaunchKernel, cuLaunchKernel)(Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                                                   unsigned x, unsigned y, unsigned z, unsigned shared_bytes,
                                                   Stream* handle, u64** parameters, void** extra) {
    use(function->module);
    const HostKernel& kernel = *function->kernel;
    REQUIRE(blocks > 0 && grid_y == 1 && grid_z == 1 && z == 1 && shared_bytes == 0 && !extra);
    REQUIRE(x * y > 0 && x * y <= 512 && (u64)blocks * x < 1ull << 32);
    INJECT(fault, std::string("kernel ") + kernel.name, OUT_OF_MEMORY, LAUNCH_FAILED);
    Stream& stream = enqueue(handle);
    u64 arguments[16];
    for (int i = 0; i < kernel.parameters; i++) {
        arguments[i] = *parameters[i];
        if (kernel.pointers >> i & 1) touch(stream, (void*)arguments[i], 1, kernel.written >> i & 1);
    }
    u64 elements = arguments[kernel.parameters - 2] * arguments[kernel.parameters - 1];
    REQUIRE(elements > 0);
    if (!strcmp(kernel.name, "hold")) stream.end.seconds += arguments[0] / (model().clock_mhz * 1e6);
    else charge(stream, 0, kernel.bytes * elements);
    if (timing || elements > COMPUTED_ELEMENTS || fault == Fault::Wrong) return 0;
    bool threads_agree_on_barriers = run_kernel(kernel, {blocks, x, y, model().fp8_type == 1000, arguments}, 0);
    return REQUIRE(threads_agree_on_barriers), 0;
}
