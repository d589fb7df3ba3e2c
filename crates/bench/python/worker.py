"""Times flash attention and grouped GEMMs with the libraries of the user's own training stack.

flopcast sends this source and then JSON lines on stdin (see protocol.rs). The worker only launches and
times; warm-up and sampling are flopcast's. It must run on Python 3.9, with nothing but PyTorch.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import inspect
import json
import math
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

MARKER = "@flopcast "
# Twice the Infinity Cache.
GPU_ROTATION_BYTES = 512 << 20
CPU_ROTATION_BYTES = 64 << 20
MAX_COPIES = 16
# What the untimed forward passes of one backward sample may keep.
SAVED_BYTES = 4 << 30
MAX_LAUNCHES = 256
# Few enough to queue in full while the device waits.
MAX_QUEUED_LAUNCHES = 32
DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
PACKAGES = {
    "transformer_engine": ("transformer_engine",),
    "aiter": ("amd-aiter", "aiter"),
    "flash_attn": ("flash_attn",),
    "triton": ("triton", "pytorch-triton-rocm"),
}
SETTING_PREFIXES = ("NVTE_", "AITER_", "PYTORCH_")
# A thread's clock stops while other processes have its core, but some sandboxes count it only in ticks.
CPU_CLOCK = time.thread_time if 0 < abs(time.thread_time() - time.thread_time()) < 1e-3 else time.perf_counter

Json = dict[str, Any]
Tensor = Any
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
# Imported when a device is opened, so that its absence is a reply and not a crash.
torch: Any = None


class Fault(Exception):
    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind


def describe(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return (lines[0] if lines else type(error).__name__)[:300]


def as_fault(error: Exception, otherwise: str) -> Fault:
    if isinstance(error, Fault):
        return error
    text = str(error).lower()
    if "out of memory" in text or "can't allocate memory" in text:
        return Fault("out_of_memory", describe(error))
    # An error of the device poisons the process.
    return Fault("failed" if "hip error" in text or "cuda error" in text else otherwise, describe(error))


@dataclass
class Workload:
    # Does the untimed part of one launch on the given copy of the operands, and gives the timed part.
    stage: Callable[[int], Callable[[], object]]
    check: Json
    chosen_kernel: str | None
    variant: str | None = None
    max_launches: int = MAX_LAUNCHES


def compare(name: str, got: Tensor, right: Tensor) -> Json:
    """The error's norm over the result's, which is well above rounding for a wrong mask or head."""
    tolerance = 1e-2 if got.dtype == torch.float32 else 3e-2
    error = ((got.float() - right).norm() / (right.norm() + 1e-3 * math.sqrt(right.numel()))).item()
    if not error <= tolerance:
        raise Fault("wrong_result", f"wrong result: {name} is off by {error:.2g} of its size")
    return {"relative_error": error, "tolerance": tolerance}


def rotated(shapes: list[tuple[int, ...]], dtype: Any, device: Any) -> list[list[Tensor]]:
    """Copies of normally distributed operands, enough to pass the last-level cache."""
    size = sum(math.prod(shape) for shape in shapes) * torch.finfo(dtype).bits // 8
    wanted = CPU_ROTATION_BYTES if device.type == "cpu" else GPU_ROTATION_BYTES
    count = min(MAX_COPIES, math.ceil(wanted / size))
    return [[torch.randn(shape, dtype=dtype, device=device) for shape in shapes] for _ in range(count)]


# Attention. Tensors are [batch, seq, heads, dim], and a causal mask ends at the last key.


def window_of(shape: Json) -> tuple[int, int]:
    """The keys seen to the left and right of the diagonal, as the flash libraries count them."""
    window = shape.get("window")
    return (window - 1, 0) if shape["causal"] and window and window < shape["kv_seq"] else (-1, -1)


def attend_transformer_engine(shape: Json) -> Attend:
    te = importlib.import_module("transformer_engine.pytorch")
    causal = "causal" if shape["seq"] == shape["kv_seq"] else "causal_bottom_right"
    dims = (shape["head_dim"], shape["v_head_dim"])
    module = te.DotProductAttention(
        shape["heads"],
        dims[0] if dims[0] == dims[1] else dims,
        num_gqa_groups=shape["kv_heads"],
        qkv_format="bshd",
        attn_mask_type=causal if shape["causal"] else "no_mask",
        window_size=window_of(shape) if window_of(shape) != (-1, -1) else None,
    )
    return lambda q, k, v: module(q, k, v).unflatten(-1, (shape["heads"], dims[1]))


def attend_aiter(shape: Json) -> Attend:
    function = importlib.import_module("aiter").flash_attn_func
    # Newer releases add the number of sink tokens to the window.
    sinks = len(inspect.signature(function).parameters["window_size"].default) - 2
    window = window_of(shape) + (0,) * sinks
    # Backward needs the log-sum-exp, and training does not ask for the slower deterministic kernels.
    options = {"causal": shape["causal"], "window_size": window, "return_lse": True, "deterministic": False}
    return lambda q, k, v: function(q, k, v, **options)[0]


def attend_flash_attn(shape: Json) -> Attend:
    function = importlib.import_module("flash_attn").flash_attn_func
    return lambda q, k, v: function(q, k, v, causal=shape["causal"], window_size=window_of(shape))


class Sdpa:
    def __init__(self, shape: Json) -> None:
        if window_of(shape) != (-1, -1):
            raise Fault("unsupported", "no sliding window")
        self.group = shape["heads"] // shape["kv_heads"]
        self.variant: str | None = None
        self.mask: Json = {}
        if shape["causal"] and shape["seq"] == shape["kv_seq"]:
            self.mask["is_causal"] = True
        elif shape["causal"] and shape["seq"] > 1:
            bias = importlib.import_module("torch.nn.attention.bias")
            self.mask["attn_mask"] = bias.causal_lower_right(shape["seq"], shape["kv_seq"])

    def __call__(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if self.group > 1 and not self.variant:
            try:
                return self.attend(q, k, v, enable_gqa=True)
            except (TypeError, RuntimeError):
                # Where no fused kernel shares key heads, trainers repeat them.
                self.variant = "key heads repeated"
        if self.variant:
            k, v = (x.unsqueeze(3).expand(-1, -1, -1, self.group, -1).flatten(2, 3) for x in (k, v))
        return self.attend(q, k, v)

    def attend(self, *operands: Tensor, **options: bool) -> Tensor:
        function = torch.nn.functional.scaled_dot_product_attention
        return function(*(x.transpose(1, 2) for x in operands), **self.mask, **options).transpose(1, 2)


def backward_node(output: Tensor) -> str | None:
    """The name of attention's node in the autograd graph, which tells the back end that ran."""
    node = output.grad_fn
    while node is not None and not any(word in node.name() for word in ("Attn", "Attention")):
        node = node.next_functions[0][0] if node.next_functions else None
    return None if node is None else str(node.name())


def check_attention(shape: Json, attend: Attend, operands: list[Tensor]) -> tuple[Json, str | None]:
    """Checks a few queries of the last key head. The others get no gradient, so the reference is cheap."""
    q, k, v, upstream = operands
    seq, kv_seq, group = shape["seq"], shape["kv_seq"], shape["heads"] // shape["kv_heads"]
    first = max(0, seq - kv_seq) if shape["causal"] else 0
    rows = torch.linspace(first, seq - 1, 8, dtype=torch.float64).long().unique().to(q.device)
    few_q, few_k, few_v = (
        x.detach().float().requires_grad_() for x in (q[-1, rows, -group:], k[-1, :, -1], v[-1, :, -1])
    )
    scores = few_q @ few_k.T / math.sqrt(shape["head_dim"])
    if shape["causal"]:
        behind = (rows + kv_seq - seq)[:, None, None] - torch.arange(kv_seq, device=q.device)
        scores = scores.masked_fill((behind < 0) | (behind >= (shape.get("window") or kv_seq)), -math.inf)
    right = scores.softmax(-1) @ few_v
    output = attend(q, k, v)
    chosen = backward_node(output)
    checks = [compare("the output", output[-1, rows, -group:], right)]
    if shape["pass"] == "bwd":
        sparse = torch.zeros_like(upstream)
        sparse[-1, rows, -group:] = upstream[-1, rows, -group:]
        dq, dk, dv = torch.autograd.grad(output, (q, k, v), sparse)
        rights = torch.autograd.grad(right, (few_q, few_k, few_v), sparse[-1, rows, -group:].float())
        gots = (dq[-1, rows, -group:], dk[-1, :, -1], dv[-1, :, -1])
        checks += [compare(f"the gradient of {'qkv'[i]}", gots[i], rights[i]) for i in range(3)]
    return max(checks, key=lambda check: float(check["relative_error"])), chosen


def attention(shape: Json, attend: Attend, dtype: Any, device: Any) -> Workload:
    queries = (shape["batch"], shape["seq"], shape["heads"])
    keys = (shape["batch"], shape["kv_seq"], shape["kv_heads"])
    dim, v_dim = shape["head_dim"], shape["v_head_dim"]
    copies = rotated([(*queries, dim), (*keys, dim), (*keys, v_dim), (*queries, v_dim)], dtype, device)
    for operands in copies:
        for tensor in operands[:3]:
            tensor.requires_grad_()

    def stage(turn: int) -> Callable[[], object]:
        *inputs, upstream = copies[turn % len(copies)]
        if shape["pass"] == "fwd":
            return lambda: attend(*inputs)
        # Each backward gets a forward of its own, since some libraries free what they saved.
        output = attend(*inputs)
        return lambda: torch.autograd.grad(output, inputs, upstream)

    workload = Workload(stage, *check_attention(shape, attend, copies[0]))
    workload.variant = getattr(attend, "variant", None)
    if shape["pass"] == "bwd":
        saved = sum(tensor.numel() * tensor.element_size() for tensor in copies[0])
        workload.max_launches = max(1, min(MAX_LAUNCHES, SAVED_BYTES // saved))
    return workload


# Grouped GEMMs. Operands are [experts, rows, cols] as stored; BLAS's first letter is the right one's.

Multiply = Callable[[Tensor, Tensor], Callable[[], Tensor]]


def logical(shape: Json, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    return (left.mT if shape["layout"][1] == "T" else left, right.mT if shape["layout"][0] == "T" else right)


def multiply_transformer_engine(shape: Json) -> Multiply:
    extensions = importlib.import_module("transformer_engine.pytorch.cpp_extensions")
    function = getattr(extensions, "general_grouped_gemm", None) or extensions.grouped_gemm
    names = inspect.signature(function).parameters
    experts = shape["batch"]
    # Its parameters differ between releases, so each gets those that it names.
    options: Json = {
        "layout": shape["layout"],
        "grad": shape["layout"] != "TN",
        "quantization_params": [None] * experts,
    }
    options["m_splits"] = [shape["k" if shape["layout"] == "NT" else "m"]] * experts
    if "workspaces" in names:
        base = importlib.import_module("transformer_engine.pytorch.module.base")
        options["workspaces"] = base.get_multi_stream_cublas_workspace()

    def bind(left: Tensor, right: Tensor) -> Callable[[], Tensor]:
        out = left.new_empty((experts, shape["m"], shape["n"]))
        lists = (list(right), list(left), list(out))
        known = {**options, "dtype": left.dtype, "out_dtype": left.dtype}
        named = {name: value for name, value in known.items() if name in names}

        def launch() -> Tensor:
            function(*lists, **named)
            return out

        return launch

    return bind


def multiply_torch(shape: Json) -> Multiply:
    function = torch._grouped_mm

    def bind(left: Tensor, right: Tensor) -> Callable[[], Tensor]:
        # As in training, the experts' tokens lie in one matrix, with the offset at which each ends.
        ends = torch.arange(1, shape["batch"] + 1, dtype=torch.int32, device=left.device) * left.shape[1]
        if shape["layout"] == "NT":
            a, b = left.flatten(0, 1).T, right.flatten(0, 1)
        elif shape["layout"] == "TT":
            raise Fault("unsupported", "no TT layout")
        else:
            a, b = left.flatten(0, 1), logical(shape, left, right)[1]
        return lambda: function(a, b, offs=ends)

    return bind


def grouped_gemm(shape: Json, multiply: Multiply, dtype: Any, device: Any) -> Workload:
    experts, m, n, k = (shape[key] for key in ("batch", "m", "n", "k"))
    left = (experts, k, m) if shape["layout"][1] == "T" else (experts, m, k)
    right = (experts, n, k) if shape["layout"][0] == "T" else (experts, k, n)
    copies = rotated([left, right], dtype, device)
    launches = [multiply(*operands) for operands in copies]
    a, b = logical(shape, *copies[0])
    got = launches[0]().reshape(experts, m, n)
    check = compare("the product", got[-1, -8:], a[-1, -8:].float() @ b[-1].float())
    return Workload(lambda turn: launches[turn % len(launches)], check, None)


# For each kind of kernel, its builder and its libraries in the order in which trainers prefer them.
KINDS: dict[str, tuple[Callable[..., Workload], dict[str, Callable[[Json], Any]]]] = {
    "attention": (
        attention,
        {
            "transformer_engine": attend_transformer_engine,
            "aiter": attend_aiter,
            "flash_attn": attend_flash_attn,
            "sdpa": Sdpa,
        },
    ),
    "grouped_gemm": (
        grouped_gemm,
        {"transformer_engine": multiply_transformer_engine, "torch": multiply_torch},
    ),
}


def versions() -> Iterator[tuple[str, str]]:
    yield "torch", str(torch.__version__)
    for name, distributions in PACKAGES.items():
        for distribution in distributions:
            try:
                yield name, importlib.metadata.version(distribution)
            except importlib.metadata.PackageNotFoundError:
                continue


def find_gpu(backend: str, wanted: Json) -> Any:
    """The GPU that the other kernels are timed on. A container may number the GPUs in its own way."""
    if (backend == "rocm") != bool(torch.version.hip) or not torch.cuda.is_available():
        raise Fault("missing", f"PyTorch {torch.__version__} sees no {backend} GPU")
    seen = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    alike = [index for index, gpu in enumerate(seen) if gpu.multi_processor_count == wanted["compute_units"]]
    if not alike:
        raise Fault("missing", f"PyTorch sees no {wanted['name']}")

    def unlikeness(index: int) -> tuple[bool, bool]:
        bus = getattr(seen[index], "pci_bus_id", None)
        return (bus is None or f":{bus:02x}:" not in wanted["pci_address"].lower(), index != wanted["index"])

    torch.cuda.set_device(min(alike, key=unlikeness))
    return torch.empty(0).cuda().device


class Worker:
    def __init__(self) -> None:
        self.device: Any = None
        self.on_gpu = False
        self.workload: Workload | None = None
        self.turn = 0
        # Cycles for which the device waits for each launch to be queued, if the host is the slower.
        self.head_start = 0.0

    def open(self, request: Json) -> Json:
        global torch
        settings = {name: value for name, value in os.environ.items() if name.startswith(SETTING_PREFIXES)}
        # Unfused attention must never stand in for flash attention.
        os.environ["NVTE_UNFUSED_ATTN"] = "0"
        try:
            torch = importlib.import_module("torch")
        except ImportError as error:
            raise Fault("missing", f"{sys.executable}: {describe(error)}") from error
        torch.backends.cuda.enable_math_sdp(False)
        torch.manual_seed(0)
        self.on_gpu = request["install"]["backend"] != "cpu"
        if self.on_gpu:
            self.device = find_gpu(request["install"]["backend"], request["device"])
        else:
            # One thread stands for one GPU.
            torch.set_num_threads(1)
            self.device = torch.device("cpu")
        return {"opened": {"libraries": dict(versions()), "settings": settings}}

    def prepare(self, request: Json) -> Json:
        shape, asked = request["task"]["kernel"], request["task"]["library"]
        if shape["dtype"] not in DTYPES:
            raise Fault("unsupported", f"the PyTorch worker does not time {shape['dtype']}")
        build, libraries = KINDS[shape["kind"]]
        refusals = []
        for library in [asked] if asked else libraries:
            try:
                workload = build(
                    shape, libraries[library](shape), getattr(torch, DTYPES[shape["dtype"]]), self.device
                )
            except Exception as error:
                absent = isinstance(error, ImportError)
                fault = as_fault(error, "missing" if absent and asked else "unsupported")
                if fault.kind != "unsupported":
                    raise Fault(fault.kind, f"{library}: {fault}") from error
                refusals += [] if isinstance(error, ModuleNotFoundError) else [f"{library}: {fault}"]
                continue
            self.workload = workload
            self.hide_launch_cost(workload)
            implementation = {
                "library": library,
                "variant": workload.variant,
                "chosen_kernel": workload.chosen_kernel,
                "max_launches": workload.max_launches,
            }
            return {"prepared": {"implementation": implementation, "check": workload.check}}
        raise Fault("unsupported", "; ".join(refusals))

    def hide_launch_cost(self, workload: Workload) -> None:
        """Where Python launches more slowly than the GPU runs, makes the GPU wait until all is queued."""
        self.head_start = 0.0
        if not self.on_gpu:
            return
        self.sample(workload, 1)
        device_s, host_s = self.sample(workload, min(8, workload.max_launches))
        if host_s > 0.5 * device_s:
            cycles = 1_000_000
            sleep = Workload(lambda _: lambda: torch.cuda._sleep(cycles), {}, None)
            self.head_start = 2 * host_s * cycles / self.sample(sleep, 4)[0]
            workload.max_launches = min(workload.max_launches, MAX_QUEUED_LAUNCHES)

    def sample(self, workload: Workload, launches: int) -> tuple[float, float]:
        """Seconds for each launch on the device, and on the host."""
        staged = [workload.stage(self.turn + index) for index in range(launches + self.on_gpu)]
        self.turn += len(staged)
        if self.on_gpu:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            if self.head_start:
                torch.cuda._sleep(int(self.head_start * len(staged)))
            # One untimed launch keeps the device busy while the first timed one is queued.
            staged.pop()()
            start.record()
        clock = time.perf_counter if self.on_gpu else CPU_CLOCK
        began = clock()
        for launch in staged:
            launch()
        host_s = (clock() - began) / launches
        if not self.on_gpu:
            return host_s, host_s
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / launches, host_s

    def time(self, request: Json) -> Json:
        if self.workload is None:
            raise Fault("failed", "no kernel is prepared")
        times = [self.sample(self.workload, request["launches"])[0] for _ in range(request["samples"])]
        return {"timed": [{"time_s": time_s} for time_s in times]}

    def release(self, _request: Json) -> str:
        self.workload = None
        if self.on_gpu:
            torch.cuda.empty_cache()
        return "done"


def serve() -> None:
    worker = Worker()
    calls: dict[str, Callable[[Json], object]] = {
        "open": worker.open,
        "prepare": worker.prepare,
        "time": worker.time,
        "release": worker.release,
    }
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = calls[request["call"]](request)
        except Exception as error:  # noqa: BLE001 (whatever a library raises is the reply)
            fault = as_fault(error, "failed")
            reply = {"failed": {"kind": fault.kind, "reason": str(fault)}}
        os.write(1, f"\n{MARKER}{json.dumps(reply)}\n".encode())


def main() -> None:
    """Serves in a child, and ends it when stdin closes.

    A library that hangs cannot be interrupted from inside, and flopcast cannot signal into a container.
    """
    alive, held = os.pipe()
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        serve()
        return
    os.close(held)
    watch = select.poll()
    watch.register(0, getattr(select, "POLLRDHUP", 0))
    watch.register(alive, 0)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGKILL))
    # The child's own children, such as compilers, may hold the pipe after it has died.
    while not watch.poll(200) and not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        pass
    for kill in (os.killpg, os.kill):
        try:
            kill(child, signal.SIGKILL)
        except ProcessLookupError:
            continue
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    sys.exit(f"Python was killed by {signal.Signals(-status).name}" if status < 0 else status)


if __name__ == "__main__":
    main()
