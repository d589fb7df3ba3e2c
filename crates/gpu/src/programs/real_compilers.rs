//! Every program through the real hiprtc and NVRTC, which `scripts/checks/gpu-libraries` supplies.

use super::*;
use crate::install::Install;
use crate::platform::load_compiler;

fn every_program() -> impl Iterator<Item = Program> {
    let streams = [Element::F32, Element::Bf16, Element::F16]
        .into_iter()
        .flat_map(|element| [element.full_pack(), 1].map(|pack| Program::Streams { element, pack }));
    streams.chain([Program::Support])
}

fn kernels_in(program: Program) -> usize {
    program.source().lines().filter(|line| line.starts_with("KERNEL ") || line.starts_with("FILL(")).count()
}

/// The first byte of each value of `key` in a code object's MessagePack notes, where 0 is written as 0.
fn note_values(code: &[u8], key: &str) -> Vec<u8> {
    code.windows(key.len() + 1)
        .filter(|window| window.starts_with(key.as_bytes()))
        .map(|window| window[key.len()])
        .collect()
}

fn compile_all(vendor: Vendor, architecture: &str, extra: &[&str], inspect: impl Fn(Program, &[u8], &str)) {
    let compiler = load_compiler(vendor, &Install::find(vendor, None)).unwrap();
    let fp8 = architecture.starts_with("gfx942").then_some(Fp8Encoding::Fnuz);
    let target = Target { vendor, architecture: architecture.to_owned(), fp8 };
    for program in every_program() {
        let mut options = program.options(&target);
        options.extend(extra.iter().map(|&option| option.to_owned()));
        let (code, log) =
            compiler.compile(program.source(), &options).unwrap_or_else(|error| panic!("{error}"));
        assert!(code.starts_with(b"\x7fELF") && !log.contains("warning"), "{program:?}: {log}");
        inspect(program, &code, &log);
    }
}

fn hiprtc_spills_nothing(architecture: &str) {
    compile_all(Vendor::Rocm, architecture, &[], |program, code, _| {
        for key in [".vgpr_spill_count", ".sgpr_spill_count", ".private_segment_fixed_size"] {
            assert_eq!(note_values(code, key), vec![0; kernels_in(program)], "{key} of {program:?}");
        }
    });
}

fn nvrtc_spills_nothing(architecture: &str) {
    compile_all(Vendor::Cuda, architecture, &["--ptxas-options=-v"], |program, _, log| {
        let count = |text| log.matches(text).count();
        let clean = count(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads");
        // For Blackwell, ptxas chooses to spill one word of an unaligned kernel and so stay at 32 registers.
        let may_trade = architecture == "sm_100" && matches!(program, Program::Streams { pack: 1, .. });
        let traded = if may_trade { count(" 4 bytes spill stores, 4 bytes spill loads") } else { 0 };
        assert_eq!(clean + traded, kernels_in(program), "{program:?}: {log}");
    });
}

macro_rules! targets {
    ($($name:ident: $check:ident($architecture:literal);)+) => {$(
        #[test]
        #[ignore = "needs the vendor's compiler"]
        fn $name() {
            $check($architecture);
        }
    )+};
}

targets! {
    gfx90a: hiprtc_spills_nothing("gfx90a:sramecc+:xnack-");
    gfx942: hiprtc_spills_nothing("gfx942:sramecc+:xnack-");
    gfx950: hiprtc_spills_nothing("gfx950:sramecc+:xnack-");
    sm_80: nvrtc_spills_nothing("sm_80");
    sm_90: nvrtc_spills_nothing("sm_90");
    sm_100: nvrtc_spills_nothing("sm_100");
}
