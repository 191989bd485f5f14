//! Kernel code that no MMAP record reaches.

use object::elf::EM_AARCH64;

use super::{BLR, BR, NOP, RET, code_of, functions, put_in_folder, steps_at, tracing_the_kernel};
use crate::cast::{KERNEL, ips};
use crate::command::Recorded;
use crate::support::elf::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION, LABEL};
use crate::support::path::{Kind, Step};
use crate::support::story::Story;

/// KASLR's offset.
const SLIDE: u64 = 0x20_0000;
const RUNNING: u64 = KERNEL + SLIDE;
const ALIAS: u64 = 0xffff_ffff_ff5f_4000;
/// Past the kernel, in its kcore.
const OUTSIDE: u64 = RUNNING + 0x4000;

fn image(base: u64, parts: &[(usize, &[u32])]) -> ElfBuilder {
    let mut code = vec![0; 0x8000];
    for &(offset, words) in parts {
        code[offset..][..4 * words.len()].copy_from_slice(&code_of(words));
    }
    ElfBuilder::new(EM_AARCH64, Some(base - CODE_OFFSET)).section(".text", CODE, &code)
}

/// Saves the story as `perf record --kcore` does, in `folder`.
fn with_kcore(story: &mut Story, kcore: ElfBuilder, kallsyms: &str) -> Recorded {
    let recorded = story.record();
    put_in_folder(&recorded, "folder/kcore_dir/kcore", &kcore.stripped().build());
    recorded.put("folder/kcore_dir/kallsyms", kallsyms.as_bytes()).put("folder/data", &story.data.to_file());
    recorded
}

/// An exit to user space whose code loads a mask and then `constant`, and the trampolines' two pages.
fn with_trampolines(base: u64, constant: u64) -> ElfBuilder {
    let part = |shift: u32| (constant >> shift) as u32 & 0xffff;
    let (mask, movn) = (0x9281_ffe0, 0x92c0_0010 | (!part(32) & 0xffff) << 5);
    let exit = [mask, movn, 0xf2a0_0010 | part(16) << 5, 0xf280_0010 | part(0) << 5, BR];
    image(base, &[(0, &exit), (0x1000, &[NOP, RET]), (0x2000, &[NOP, 0xd69f_03e0])])
}

fn trampoline_symbols(exit: &str) -> [(&str, u64, u64); 6] {
    [
        ("_text", 0, 0),
        ("ret_to_user", 0, 20),
        ("__entry_tramp_text_start", 0x1000, 0),
        ("tramp_vectors", 0x1000, 8),
        (exit, 0x2000, 8),
        ("__entry_tramp_text_end", 0x3000, 0),
    ]
}

fn through_the_trampolines(mapped: u64) -> (Story, Vec<Step>) {
    let mut path = vec![(ALIAS, Kind::Plain), (ALIAS + 4, Kind::Return)];
    path.extend((0..4).map(|index| (RUNNING + 4 * index, Kind::Plain)));
    path.extend([
        (RUNNING + 16, Kind::IndirectJump),
        (ALIAS + 0x1000, Kind::Plain),
        (ALIAS + 0x1004, Kind::ExceptionReturn),
    ]);
    let (mut story, steps) = (tracing_the_kernel(), steps_at(&path));
    story.data.kernel_mmap(RUNNING, mapped);
    story.cpu(0).run(&steps);
    (story, steps)
}

#[test]
fn the_entry_trampolines_are_read_from_vmlinux_at_their_alias() {
    // Newer kernels name the exit's own alias. simpleperf maps the kernel up to the top of memory.
    for (exit, constant, mapped) in
        [("tramp_exit", ALIAS + 0x1000, 0x3000), ("tramp_exit_native", ALIAS, RUNNING.wrapping_neg())]
    {
        let add = |file: ElfBuilder, (name, offset, size)| {
            file.symbol(name, if size > 0 { FUNCTION } else { LABEL }, offset, size)
        };
        let vmlinux = trampoline_symbols(exit).into_iter().fold(with_trampolines(KERNEL, constant), add);
        let (mut story, steps) = through_the_trampolines(mapped);
        let recorded = story.record();
        recorded.put("vmlinux", &vmlinux.build());
        assert_eq!(recorded.script("-k vmlinux --itrace=i1i -F ip").clean().lines(), ips(&steps));
        let lines = recorded.script("-k vmlinux --itrace=i1i -F ip,sym,symoff").lines();
        assert_eq!(
            [&lines[1], &lines[8]],
            ["ffffffffff5f4004 tramp_vectors+0x4", &format!("ffffffffff5f5004 {exit}+0x4")]
        );
        let profile = recorded.run("profile -k vmlinux --format bolt").clean().lines();
        assert!(profile.contains(&format!("F {:x} {:x} 1", KERNEL + 0x1000, KERNEL + 0x1004)), "{profile:?}");
    }
}

#[test]
fn the_entry_trampolines_are_read_from_kcore_alone() {
    let (mut story, steps) = through_the_trampolines(0x3000);
    let kallsyms =
        trampoline_symbols("tramp_exit").map(|(name, offset, _)| format!("{:x} t {name}\n", RUNNING + offset));
    let recorded = with_kcore(&mut story, with_trampolines(RUNNING, ALIAS + 0x1000), &kallsyms.concat());
    assert_eq!(recorded.script("-i folder --itrace=i1i -F ip").clean().lines(), ips(&steps));
}

/// The kernel's first instruction calls each of `functions`, which do nothing and return.
fn calling(story: &mut Story, functions: &[u64]) -> Vec<Step> {
    let call = |&function: &u64| {
        [
            (RUNNING, Kind::IndirectCall),
            (function, Kind::Plain),
            (function + 4, Kind::Return),
            (RUNNING + 4, Kind::IndirectJump),
        ]
    };
    let steps = steps_at(&Vec::from_iter(functions.iter().flat_map(call)));
    story.cpu(0).run(&steps);
    steps
}

fn caller(base: u64) -> ElfBuilder {
    let leaf = &[NOP, RET][..];
    image(base, &[(0, &[BLR, BR]), (0x4000, leaf), (0x5000, leaf), (0x6000, leaf)]).symbol("_text", FUNCTION, 0, 8)
}

fn with_caller() -> Story {
    let mut story = tracing_the_kernel();
    story.data.kernel_mmap(RUNNING, 0x1000);
    story
}

#[test]
fn vmlinux_gives_code_outside_the_kernels_mapping() {
    let mut story = with_caller();
    let steps = calling(&mut story, &[OUTSIDE]);
    story.files.insert("/vmlinux".into(), caller(KERNEL).build());
    assert_eq!(story.script("--itrace=i1i -F ip"), ips(&steps));
}

#[test]
fn code_that_was_freed_before_kcore_was_saved_is_a_loss() {
    let mut story = with_caller();
    calling(&mut story, &[OUTSIDE]);
    let kcore = image(RUNNING, &[(0, &[BLR, BR]), (0x4000, &[0xd420_2000, 0xd420_2000, RET])]);
    let recorded = with_kcore(&mut story, kcore, &format!("{RUNNING:x} T _text\n"));
    let outcome = recorded.script("-i folder --itrace=i1i -F ip").exits(0).mentions("no recorded mapping");
    assert_eq!(outcome.lines(), [format!("{RUNNING:x}"), format!("{:x}", RUNNING + 4)]);
}

/// A module that a record maps, one that was loaded late, and a BPF program.
fn with_modules_in_kcore() -> Recorded {
    let mut story = with_caller();
    story.data.kernel_space_mmap(OUTSIDE, 0x1000, 0, "/lib/early.ko");
    let origin = story.origin(1, 0);
    story.data.ksymbol(origin, OUTSIDE + 0x2000, 8, "bpf_prog_1_filter");
    calling(&mut story, &[OUTSIDE, OUTSIDE + 0x1000, OUTSIDE + 0x2000]);
    let kallsyms =
        format!("{RUNNING:x} T _text\n{OUTSIDE:x} t poll\t[early]\n{:x} t probe\t[late]\n", OUTSIDE + 0x1000);
    with_kcore(&mut story, caller(RUNNING), &kallsyms)
}

#[test]
fn kcore_gives_late_modules_and_bpf_programs_under_their_own_names() {
    let lines = with_modules_in_kcore().script("-i folder --itrace=i1i -F ip,sym,dso").clean().lines();
    let outside: Vec<_> = functions(&lines).into_iter().filter(|name| !name.starts_with("_text")).collect();
    assert_eq!(outside, ["poll ([early])", "probe ([late])", "bpf_prog_1_filter (bpf_prog_1_filter)"]);
}

#[test]
fn a_profile_from_kcore_alone_names_the_kernel_and_each_module() {
    let outcome = with_modules_in_kcore().run("profile -i folder --format llvm");
    outcome.exits(1).mentions("[kernel.kallsyms]").mentions("/lib/early.ko").mentions("[late]");
}

/// The feature section for programs of one function, each with its tag.
fn program_info(programs: &[(u64, u8, &[u32])]) -> Vec<u8> {
    let mut section = (programs.len() as u32).to_le_bytes().to_vec();
    for &(start, tag, code) in programs {
        let len = 4 * code.len() as u64;
        let mut info = [0_u64; 28];
        // The code's length and place, one address and one length with their places, and one tag with its place.
        for (index, word) in [(2, len), (3, 24), (13, 1 | 1 << 32), (14, 0), (15, 8), (22, 1 << 32), (23, 16)] {
            info[index] = word;
        }
        let head = [(8 * info.len() as u64) | (24 + len) << 32, 0x119];
        let arrays = [start, len, u64::from_le_bytes([tag; 8])];
        section
            .extend([&head[..], &info, &arrays].concat().into_iter().flat_map(u64::to_le_bytes).chain(code_of(code)));
    }
    section
}

#[test]
fn a_bpf_program_is_read_from_the_recording() {
    const PROGRAM: u64 = KERNEL - 0x10_0000;
    let mut story = with_caller();
    let origin = story.origin(1, 0);
    story.data.ksymbol(origin, PROGRAM, 8, "bpf_prog_0b0b0b0b0b0b0b0b_filter");
    let steps = calling(&mut story, &[PROGRAM]);
    story.files.insert("/vmlinux".into(), caller(KERNEL).build());
    story.record().script("--itrace=i1i").mentions("bpf_prog_0b0b0b0b0b0b0b0b_filter").mentions("holds no copy");

    // Another program had that address at another time.
    let section = program_info(&[(PROGRAM, 0xa, &[RET, RET]), (PROGRAM, 0xb, &[NOP, RET])]);
    story.data.more_features.insert(25, section.clone());
    assert_eq!(story.script("--itrace=i1i -F ip"), ips(&steps));
    story.data.more_features.insert(25, section[..section.len() - 1].to_vec());
    story.record().script("--itrace=i1i").exits(0).mentions("holds no copy");
}

#[test]
fn advice_leaves_out_what_was_already_done() {
    let mut story = with_caller();
    story.data.kernel_space_mmap(KERNEL - 0x1000, 0x1000, 0, "/lib/absent.ko");
    calling(&mut story, &[KERNEL - 0x1000, KERNEL - 0x9000]);
    let recorded = with_kcore(&mut story, caller(RUNNING), &format!("{RUNNING:x} T _text\n"));
    let said = recorded
        .run("script -i folder --symdir sysroot --itrace=i1i")
        .mentions("[absent]")
        .mentions("no recorded mapping")
        .stderr;
    assert!(["--kcore", "as root", "--kallsyms", "--symdir DIR"].iter().all(|done| !said.contains(done)), "{said}");

    recorded.put("other", b"not ELF");
    let said = recorded.run("script -k other --itrace=i1i").mentions("--kcore").stderr;
    assert!(!said.contains("-k VMLINUX"), "{said}");
}
