//! Emulated trace of an x86 kernel that patches itself, and tells of it in TEXT_POKE records.

use std::fs;

use super::{BRANCHES, INSTRUCTIONS, KERNEL, ips};
use crate::cast::assert_same_lines;
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::intel_pt::encoder::PtOptions;
use crate::support::intel_pt::program::X86Op::{self, Call, Iret, Jcc, Jmp, JmpRegister, Plain, Ret};
use crate::support::intel_pt::program::{NOP, X86Program};
use crate::support::intel_pt::story::{PtSetup, PtStory};
use crate::support::intel_pt::{X86Kind, X86Step};

const NOP5: X86Op = Plain(&[0x0f, 0x1f, 0x44, 0, 0]);
/// Where the kernel puts its modules and the code that it generates.
const MODULES: u64 = 0xffff_ffff_c000_0000;

/// The paths through [`with_site`], for each form of the site.
const THROUGH_NOP: [usize; 5] = [0, 1, 2, 3, 0];
const THROUGH_JUMP: [usize; 4] = [0, 1, 3, 0];
const THROUGH_CALL: [usize; 6] = [0, 1, 4, 2, 3, 0];

/// Code whose second instruction is patched. All forms of it give the same packets, but for a call.
fn with_site(base: u64, site: X86Op) -> X86Program {
    X86Program::new(base, &[("_text", &[NOP, site, NOP, JmpRegister]), ("tracer", &[Ret]), ("int3_handler", &[Iret])])
}

fn booted(kernel: &X86Program, setup: PtSetup) -> PtStory {
    let mut story = PtStory::new(PtSetup { traces_kernel: true, ..setup });
    story.boot(kernel).switch_to(100);
    story
}

impl PtStory {
    fn patch(&mut self, index: usize, from: &X86Program, to: &X86Program) -> &mut Self {
        self.poke(from.at(index), &from.bytes_of(index), &to.bytes_of(index))
    }

    /// Saves the story as `perf record --kcore` does, in `folder`.
    fn with_kcore(&mut self, kcore: &X86Program) -> Recorded {
        let recorded = self.record();
        fs::create_dir_all(recorded.folder().join("folder/kcore_dir")).unwrap();
        recorded.put("folder/kcore_dir/kcore", &kcore.elf()).put("folder/data", &self.data.to_file());
        recorded.put("folder/kcore_dir/kallsyms", format!("{KERNEL:x} T _text\n").as_bytes());
        recorded
    }
}

/// A site that is a nop, then a jump, then a call, with the steps that ran.
fn three_forms(setup: PtSetup) -> (PtStory, [X86Program; 3], Vec<X86Step>) {
    let forms = [NOP5, Jmp(3), Call(4)].map(|site| with_site(KERNEL, site));
    let paths = [forms[0].path(&THROUGH_NOP), forms[1].path(&THROUGH_JUMP), forms[2].path(&THROUGH_CALL)];
    let mut story = booted(&forms[0], setup);
    story.run_out(&paths[0]).patch(1, &forms[0], &forms[1]);
    story.run_out(&paths[1]).patch(1, &forms[1], &forms[2]).run_out(&paths[2]);
    (story, forms, paths.concat())
}

#[test]
fn each_form_runs_in_its_time_whenever_kcore_was_saved() {
    let (mut story, forms, steps) = three_forms(PtSetup::default());
    // The last was patched again after the recording had ended.
    for kcore in forms.iter().chain([&with_site(KERNEL, Jmp(0))]) {
        let recorded = story.with_kcore(kcore);
        assert_eq!(recorded.script(&format!("-i folder {INSTRUCTIONS}")).clean().lines(), ips(&steps));
    }
    let piped = format!("script -i - -k sysroot/vmlinux {INSTRUCTIONS}");
    assert_eq!(story.record().run_with_input(&piped, story.data.to_pipe()).clean().lines(), ips(&steps));
}

#[test]
fn counts_follow_the_form_that_ran_although_no_address_comes_before_the_patch() {
    let looping = |site| X86Program::new(KERNEL, &[("_text", &[Jcc(4), site, NOP, Jmp(0), JmpRegister])]);
    let (old, new) = (looping(NOP5), looping(Jmp(3)));
    let steps = [old.path(&[0, 1, 2, 3, 0, 1, 2, 3, 0, 4]), new.path(&[4, 0, 1, 3, 0, 4])];
    let options = PtOptions { has_mtc: true, ..PtOptions::default() };
    let mut story = booted(&old, PtSetup { options, has_task_switches: true, ..PtSetup::default() });
    story.core.sync(None).run(&steps[0]);
    story.patch(1, &old, &new).run_out(&steps[1]);
    let recorded = story.with_kcore(&new);
    assert_eq!(recorded.script(&format!("-i folder {INSTRUCTIONS}")).clean().lines(), ips(&steps.concat()));
    let rows = recorded.run("report -i folder --sort tid --json").clean().objects();
    assert_eq!(rows[0]["instructions"], steps.concat().len());
}

#[test]
fn samples_and_annotations_have_the_bytes_that_ran() {
    let (mut story, forms, _) = three_forms(PtSetup::default());
    let recorded = story.with_kcore(&forms[2]);
    let lines = recorded.script("-i folder --itrace=i1i -F ip,insn,disasm").clean().lines();
    let at_site: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix("ffffffff81000001 ")).collect();
    let expected = [
        "insn: 0f 1f 44 00 00 nopl (%rax,%rax)",
        "insn: e9 01 00 00 00 jmp 0xffffffff81000007",
        "insn: e8 03 00 00 00 callq 0xffffffff81000009",
    ];
    assert_eq!(at_site, expected);

    let listed = recorded.run("annotate _text -i folder -k sysroot/vmlinux --json").clean().objects();
    let counted = |it: &serde_json::Value| format!("{} {}", it["count"], &it["disasm"].as_str().unwrap()[..3]);
    assert_eq!(listed.iter().map(counted).collect::<Vec<_>>(), ["3 nop", "1 nop", "1 cal", "1 jmp", "2 nop", "3 jmp"]);
}

#[test]
fn the_trap_at_a_site_that_is_being_patched_runs_neither_form() {
    let [old, new] = [Jmp(3), Call(4)].map(|site| with_site(KERNEL, site));
    let mut story = booted(&old, PtSetup::default());
    // The handler does what the new instruction would, both before the record and after it.
    let trap = |story: &mut PtStory| {
        story.core.run(&old.path(&[0, 1])).interrupt(old.at(1), Some(old.at(5))).run(&new.path(&[5, 4, 2, 3, 0]));
    };
    story.core.run(&old.path(&THROUGH_JUMP));
    trap(&mut story);
    trap(story.patch(1, &old, &new));
    let recorded = story.run_out(&new.path(&THROUGH_CALL)).with_kcore(&new);
    let lines = recorded.script(&format!("-i folder {BRANCHES}")).clean().lines();
    let from_site: Vec<_> = lines.iter().filter_map(|line| Some(line.split_once(" ffffffff81000001 =>")?.0)).collect();
    assert_eq!(from_site, ["jmp", "hw int", "hw int", "call"]);
}

#[test]
fn a_kprobe_runs_code_that_only_the_records_have() {
    // The slot is in no mapping, or in a page that is announced. It is used twice, and freed before kcore is saved.
    for name in ["[kernel.kallsyms]", "kprobe_insn_page"] {
        let kernel = with_site(KERNEL, NOP5);
        let (mut story, mut ran) = (booted(&kernel, PtSetup::default()), Vec::new());
        if name == "kprobe_insn_page" {
            let origin = story.origin(100);
            story.data.ksymbol(origin, MODULES, 4096, name);
        }
        for copied in [NOP5, NOP] {
            let slot = X86Program::new(MODULES + 0xfe, &[("slot", &[copied, JmpRegister])]);
            let steps = [kernel.step(5, slot.at(0)), slot.step(0, slot.at(1)), slot.step(1, kernel.at(2))];
            story.poke(slot.at(0), &[], &slot.code()).poke(kernel.at(1), &[0x0f], &[0xcc]);
            story.core.run(&kernel.path(&[0, 1])).interrupt(kernel.at(1), Some(kernel.at(5)));
            story.run_out(&steps).poke(kernel.at(1), &[0xcc], &[0x0f]).poke(slot.at(0), &slot.code(), &[]);
            story.run_out(&kernel.path(&THROUGH_NOP));
            ran.extend([kernel.path(&[0, 1]), steps.to_vec(), kernel.path(&THROUGH_NOP)].concat());
        }
        let recorded = story.with_kcore(&kernel);
        assert_eq!(recorded.script(&format!("-i folder {INSTRUCTIONS}")).clean().lines(), ips(&ran));
        assert_eq!(
            recorded.script("-i folder --itrace=i1i -F ip,dso").lines()[2],
            format!("ffffffffc00000fe ({name})")
        );
    }
}

#[test]
fn a_module_is_patched_like_the_kernel() {
    let [old, new] = [NOP5, Jmp(3)].map(|site| with_site(MODULES, site));
    let mut story = booted(&with_site(KERNEL, NOP5), PtSetup::default());
    story.data.kernel_space_mmap(MODULES, 4096, 0, "[driver]");
    let paths = [old.path(&THROUGH_NOP), new.path(&THROUGH_JUMP)];
    let recorded = story.run_out(&paths[0]).patch(1, &old, &new).run_out(&paths[1]).with_kcore(&new);
    assert_eq!(recorded.script(&format!("-i folder {INSTRUCTIONS}")).clean().lines(), ips(&paths.concat()));
}

#[test]
fn generated_code_does_not_get_the_patches_of_other_code_at_its_address() {
    let first = X86Program::new(MODULES, &[("trampoline", &[NOP, NOP, NOP, JmpRegister])]);
    let [old, new] = [NOP5, Jmp(3)].map(|site| with_site(MODULES, site));
    let mut story = booted(&with_site(KERNEL, NOP5), PtSetup::default());
    let paths = [first.path(&THROUGH_NOP), new.path(&THROUGH_JUMP), old.path(&THROUGH_NOP)];
    let origin = story.origin(100);
    story.data.ksymbol(origin, MODULES, 5, "ftrace_trampoline");
    // No record tells that its bytes are gone, and the next program is patched before it is announced.
    let origin = story.poke(MODULES, &[], &first.code()).run_out(&paths[0]).origin(100);
    story.data.freed_ksymbol(origin, MODULES, 5);
    let origin = story.patch(1, &old, &new).origin(100);
    story.data.ksymbol(origin, MODULES, 11, "bpf_prog_0123456789abcdef_filter");
    let recorded = story.run_out(&paths[1]).patch(1, &new, &old).run_out(&paths[2]).with_kcore(&old);
    assert_eq!(recorded.script(&format!("-i folder {INSTRUCTIONS}")).clean().lines(), ips(&paths.concat()));
}

#[test]
fn between_records_that_disagree_the_site_is_a_loss() {
    // The record in between states more bytes than it has, or lengths that differ.
    for lengths in [[9, 9], [5, 4], [0xffff, 0]] {
        let [nop, jump, call] = [NOP5, Jmp(3), Call(4)].map(|site| with_site(KERNEL, site));
        let mut story = booted(&nop, PtSetup::default());
        let origin = story.run_out(&call.path(&THROUGH_CALL)).patch(1, &call, &nop).origin(100);
        story.data.text_poke(origin, nop.at(1), lengths, &[nop.bytes_of(1), jump.bytes_of(1)].concat());
        story.run_out(&jump.path(&THROUGH_JUMP)).patch(1, &jump, &call).run_out(&call.path(&THROUGH_CALL));
        let outcome = story.with_kcore(&call).script(&format!("-i folder {INSTRUCTIONS}")).exits(0);
        let ran = [call.path(&THROUGH_CALL), jump.path(&[0, 1]), call.path(&THROUGH_CALL)].concat();
        assert_eq!(outcome.mentions("damaged").mentions("TEXT_POKE records do not tell").lines(), ips(&ran));
    }
}

#[test]
fn trace_without_time_does_not_guess_at_a_site() {
    let (mut story, forms, _) = three_forms(PtSetup { per_thread: Some(100), ..PtSetup::default() });
    let outcome = story.with_kcore(&forms[2]).script(&format!("-i folder {INSTRUCTIONS}"));
    assert_eq!(outcome.mentions("3 places").mentions("--per-thread").lines(), ["ffffffff81000000"; 3]);
}

#[test]
fn records_at_the_ends_of_memory_change_nothing_else() {
    let (mut story, forms, steps) = three_forms(PtSetup::default());
    story.poke(0, &[1; 5], &[2; 5]).poke(u64::MAX - 2, &[], &[0x90; 60_000]).poke(KERNEL, &[], &[]);
    let beyond = X86Step { at: u64::MAX - 2, size: 1, kind: X86Kind::Plain, next: u64::MAX - 1 };
    let lines = story.run_out(&[beyond]).with_kcore(&forms[0]).script(&format!("-i folder {INSTRUCTIONS}")).lines();
    assert_eq!(lines, ips(&[&steps[..], &[beyond]].concat()));
}

#[test]
fn many_sites_flip_while_the_kernel_runs_however_the_trace_is_cut() {
    const SITES: usize = 300;
    const LONG: X86Op = Plain(&[0x66, 0x66, 0x66, 0x66, 0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0]);
    // Each part has 27 bytes, so its instructions come to lie across every place at which the code may be cut.
    let kernel_with = |jumps: &[bool]| {
        let part =
            |(number, &jumps)| [if jumps { Jmp(4 * number + 2) } else { NOP5 }, LONG, Jcc(4 * (number / 2)), NOP];
        let ops: Vec<_> = jumps.iter().enumerate().flat_map(part).chain([JmpRegister]).collect();
        X86Program::new(KERNEL, &[("_text", &ops)])
    };
    let (mut choices, mut jumps) = (Choices::seeded(5), [false; SITES]);
    let mut kernel = kernel_with(&jumps);
    let options = PtOptions { sync_period: 300, ..PtOptions::default() };
    let (mut story, mut ran) = (booted(&kernel, PtSetup { options, ..PtSetup::default() }), Vec::new());
    for _ in 0..150 {
        // The last third of the kernel is never patched.
        let site = choices.below(SITES * 2 / 3);
        jumps[site] = !jumps[site];
        let patched = kernel_with(&jumps);
        let (mut indices, first) = (Vec::new(), choices.below(SITES));
        for number in (first..SITES).take(100) {
            indices.extend((0..4).filter(|&place| place != 1 || !jumps[number]).map(|place| 4 * number + place));
        }
        let steps = patched.path(&indices);
        story.patch(4 * site, &kernel, &patched).run_out(&steps);
        ran.extend(steps);
        kernel = patched;
    }
    let recorded = story.with_kcore(&kernel);
    for cuts in ["-j1", "-j3 --piece-size 1100"] {
        let lines = recorded.script(&format!("-i folder {INSTRUCTIONS} {cuts}")).clean().lines();
        assert_same_lines(&lines, &ips(&ran), cuts);
    }
    let listed = recorded.run("annotate _text -i folder -k sysroot/vmlinux --json").clean().objects();
    assert_eq!(listed.iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), ran.len() as u64);
    let addresses: std::collections::BTreeSet<_> = listed.iter().map(|it| it["address"].to_string()).collect();
    assert_eq!(addresses.len(), 4 * SITES + 1);
}
