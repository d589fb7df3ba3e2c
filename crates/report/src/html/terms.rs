//! What the pages' shorthand means, for a reader from outside the field.

pub type Terms = &'static [(&'static str, &'static str)];

pub const TRAINING: Terms = &[
    ("step", "one update of the model's weights, from one batch of text"),
    ("rank", "one GPU's place in a pipeline"),
    ("bubble", "the time that a pipeline's GPUs wait while it fills and empties"),
    ("kernel", "one operation on a GPU, such as a matrix product (GEMM)"),
];

pub const LAYOUT: Terms = &[
    ("tp, +sp", "GPUs that share each layer's matrices; with sp, its other activations too"),
    ("cp", "GPUs that share one sequence"),
    ("ep, etp", "GPUs that the experts are spread over, and that share one expert"),
    ("pp4x2, vpp", "a pipeline of 4 ranks, each with 2 runs of layers; its schedule follows"),
    ("dp", "copies of the model, each working on its own part of the batch"),
    ("zero1, zero2, fsdp", "the copies divide their optimizer state; also gradients; also weights"),
    ("mb", "sequences that one copy works on at a time"),
    ("recompute", "activations are worked out again, to save the memory of keeping them"),
];

pub const UTILISATION: Terms = &[
    ("MFU", "the share of the GPUs' peak arithmetic that goes into the model"),
    ("HFU, EMFU", "the same with recomputation counted; the same against the 16-bit peak"),
    ("MBU", "the share of the GPUs' peak memory bandwidth in use"),
];

pub const SCALING: Terms = &[
    ("weak, strong", "the batch grows with the cluster; the batch stays the same"),
    ("efficiency", "each GPU's throughput, over that in the first cluster"),
    ("with convergence", "the same, less what a larger batch loses by needing more tokens"),
    ("goodput", "the share of the time that is not lost to checkpoints and failures"),
    ("perf/$", "the cost of the first row over that of this one"),
];

pub const SERVING: Terms = &[
    ("prefill, decode", "reading the prompts; writing the answers, one token in each step"),
    ("KV cache", "what the model keeps of each token of a request"),
    ("launch overhead", "starting operations on the GPU, and the serving engine's own work"),
    ("ridge", "the arithmetic for each byte at which memory stops being the limit"),
];
