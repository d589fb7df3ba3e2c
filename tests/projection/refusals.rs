use crate::common::refusal;

#[test]
fn bad_input_names_the_key_and_the_fix() {
    let cases: [(&[&str], &str, &str); 12] = [
        (&["--tp", "3"], "tp", "use a divisor of 64"),
        (&["--pp", "128", "--vpp", "1"], "pp", "use at most 80"),
        (&["--model", "mixtral-8x7b", "--ep", "16"], "ep", "use a divisor of 8"),
        (&["--global-batch-size", "2047"], "global_batch_size", "use 2048"),
        (&["--gpus", "1000"], "gpus", "use 1024 GPUs"),
        (&["--gpus", "0"], "gpus", "from 1 to"),
        (&["--set", "training.seq_length=-1"], "seq_length", "fix:"),
        (&["--seq-length", "1000000000"], "seq_length", "limit of 67108864"),
        (&["--system", "mi250x", "--precision", "fp8"], "precision", "bf16"),
        (&["--set", "parallel.shardng=fsdp"], "shardng", "did you mean `sharding`"),
        (&["--schedule", "interleved"], "schedule", "did you mean `interleaved`"),
        (&["--model", "llama3.1-70"], "model", "did you mean `llama3.1-70b`"),
    ];
    for (flags, key, fix) in cases {
        for command in ["project", "memory"] {
            let message = refusal(&[&[command, "examples/llama-70b.toml"], flags].concat());
            assert!(message.contains(key) && message.contains(fix), "{flags:?}: {message}");
        }
    }
}

#[test]
fn benchmarking_flags_need_measure() {
    assert!(refusal(&["project", "examples/tiny-cpu.toml", "--backend", "cpu"]).contains("add --measure"));
}
