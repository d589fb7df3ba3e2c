// The fake device: its handles, its memory, and streams that keep a virtual time.
//
// Work is done as it is queued, except between a timing event's record and the wait for it: there it is only
// validated and charged. That keeps any number of timed launches cheap.

// Handles are never freed, so that a stale one is recognised.
struct Handle {
    int device = current_device;
    virtual ~Handle() = default;
};

static std::map<const void*, Handle*> live;

template <class H> static H* create() {
    REQUIRE(current_device >= 0);
    H* handle = new H;
    live[handle] = handle;
    return handle;
}

template <class H> static H& use(const H* handle) {
    auto found = live.find(handle);
    REQUIRE(found != live.end() && dynamic_cast<H*>(found->second) && found->second->device == current_device);
    return *const_cast<H*>(handle);
}

template <class H> static int destroy(const H* handle) {
    live.erase(&use(handle));
    return 0;
}

struct Stream;

// A point in the order of work: its time, and how many operations of each stream come before it.
struct Moment {
    double seconds = 0;
    std::map<const Stream*, u64> after;

    void follow(const Moment& other) {
        seconds = fmax(seconds, other.seconds);
        for (auto [stream, count] : other.after) after[stream] = std::max(after[stream], count);
    }
};

struct Stream : Handle {
    Moment end;
};

static Moment host;
static bool timing;

struct Write {
    const char *first, *end;
    u64 operation;
};

struct Allocation {
    u64 bytes, mapped;
    char* mapping;
    std::map<const Stream*, Write> latest;
};

static std::map<const char*, Allocation> allocations;
static u64 allocated;

// For tests that every handle and allocation is released.
EXPORT fake_gpu_live_objects() { return (int)(live.size() + allocations.size()); }

// Pages are committed only when touched, and an inaccessible one follows the last byte.
static void* allocate(u64 bytes) {
    u64 padded = (bytes + 255) / 256 * 256, usable = (padded + 4095) / 4096 * 4096;
    if (allocated + bytes > memory_bytes()) return nullptr;
    char* mapping = (char*)mmap(nullptr, usable + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    mprotect(mapping + usable, 4096, PROT_NONE);
    allocations[mapping + usable - padded] = {bytes, usable + 4096, mapping, {}};
    allocated += bytes;
    return mapping + usable - padded;
}

static Stream& enqueue(const Stream* handle) {
    Stream& stream = use(handle);
    stream.end.follow(host);
    stream.end.after[&stream]++;
    return stream;
}

// Requires that the bytes lie in one allocation, and that no other stream may still be writing them.
static void touch(Stream& stream, const void* address, u64 bytes, bool writes) {
    const char *first = (const char*)address, *end = first + bytes;
    auto above = allocations.upper_bound(first);
    REQUIRE(above != allocations.begin());
    auto& [base, allocation] = *--above;
    REQUIRE(end <= base + allocation.bytes);
    for (auto& [writer, write] : allocation.latest) {
        bool is_ordered_after_other_streams = write.operation <= stream.end.after[writer];
        if (first < write.end && write.first < end) REQUIRE(is_ordered_after_other_streams);
    }
    if (writes) allocation.latest[&stream] = {first, end, stream.end.after[&stream]};
}

// When the compute units and the links are next free.
static double compute_free, links_free;

static void occupy(Stream& stream, double& resource_free, double seconds) {
    static unsigned seed = 1;
    double noise = 0.995 + 0.01 * rand_r(&seed) / RAND_MAX;
    double start = fmax(stream.end.seconds, resource_free);
    resource_free = stream.end.seconds = start + seconds * noise / setting("FAKE_GPU_SPEED", 1);
}

// A roofline well below the peak, and slower beside a collective.
static void charge(Stream& stream, double seconds_at_peak_flops, double bytes) {
    double seconds = 3e-6 + fmax(seconds_at_peak_flops / 0.5, bytes / (0.7 * model().bytes_per_s));
    bool beside_collective = links_free > fmax(stream.end.seconds, compute_free);
    occupy(stream, compute_free, seconds * slowness(current_device) * (beside_collective ? 1.15 : 1.0));
}

// The largest GEMM or collective that is computed.
constexpr u64 COMPUTED_BYTES = 1 << 20;
