//! Kernel modules without kcore: where their code was, and where their branches led.

use object::elf::{EM_AARCH64, R_AARCH64_ADR_PREL_PG_HI21, R_AARCH64_CALL26, R_AARCH64_JUMP26};

use super::{NOP, RET, code_of, functions, put_in_folder, steps_at, tracing_the_kernel};
use crate::cast::{KERNEL, ips};
use crate::support::elf::{CODE, ElfBuilder, FUNCTION, LOADED};
use crate::support::events::Event;
use crate::support::path::{Kind, Step};
use crate::support::perf_data::Recorder;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};

const BL: u32 = 0x9400_0000;
const B: u32 = 0x1400_0000;
const ADRP: u32 = 0x9000_0000;
/// Out of the kernel's reach.
const FAR: u64 = KERNEL - 0x2000_0000;

fn kernel() -> Program {
    Program::at(KERNEL).function("_text").nops(1).function("lock").ret().function("unlock").ret()
}

/// Calls `unlock`, `lock` and `unlock` again, and then jumps to `lock`. Its `.plt` comes first.
fn module(info: &str) -> ElfBuilder {
    let (lock, unlock) = (1, 2);
    let relocations = [
        (0, lock, R_AARCH64_ADR_PREL_PG_HI21),
        (4, unlock, R_AARCH64_CALL26),
        (8, lock, R_AARCH64_CALL26),
        (12, unlock, R_AARCH64_CALL26),
        (16, lock, R_AARCH64_JUMP26),
    ];
    let file = ElfBuilder::new(EM_AARCH64, None).import("lock").import("unlock");
    let file = file.section(".plt", CODE, &[0]).section(".text.ftrace_trampoline", CODE, &[0]);
    let file = file.section(".text", CODE, &code_of(&[ADRP, BL, BL, BL, B])).symbol("poll", FUNCTION, 0, 20);
    file.relocations(".rela.text", &relocations).section(".modinfo", LOADED, info.as_bytes())
}

/// One run of [`module`] with its `.text` at `text`. The jump's veneer comes first, and the call of `lock` shares it.
fn through_veneers(text: u64) -> Vec<Step> {
    let mut path = vec![(text, Kind::Plain)];
    let branches =
        [(Kind::Call, 1, "unlock"), (Kind::Call, 0, "lock"), (Kind::Call, 1, "unlock"), (Kind::Jump, 0, "lock")];
    for (site, (kind, slot, name)) in (1..).zip(branches) {
        let veneer = FAR + 12 * slot;
        path.extend([(text + 4 * site, kind), (veneer, Kind::Plain), (veneer + 4, Kind::Plain)]);
        path.extend([(veneer + 8, Kind::IndirectJump), (kernel().address(name), Kind::Return)]);
    }
    steps_at(&path)
}

fn running(file: &ElfBuilder, steps: &[Step]) -> Story {
    let mut story = tracing_the_kernel();
    story.boot(&kernel()).data.kernel_space_mmap(FAR, 0x1000, 0, "/lib/fan.ko");
    story.files.insert("/lib/fan.ko".into(), file.build());
    story.cpu(0).run(steps);
    story
}

/// After room for three veneers, a spare one, and ftrace's.
const TEXT: u64 = FAR + 5 * 12;

#[test]
fn text_is_placed_behind_the_veneers_and_calls_go_through_them() {
    let steps = through_veneers(TEXT);
    assert_eq!(running(&module("vermagic=6.12.1 SMP\0"), &steps).script("--itrace=i1i -F ip"), ips(&steps));
}

#[test]
fn a_place_that_depends_on_the_kernels_configuration_is_taken_from_kallsyms() {
    // Such a kernel has room for veneers only if it was built for KASLR.
    let steps = through_veneers(TEXT);
    let recorded = running(&module("vermagic=5.15.3 SMP\0"), &steps).record();
    let lines = recorded.script("--itrace=i1i -F ip").mentions("does not say where").mentions("--kallsyms").lines();
    assert!(lines.iter().all(|ip| ip.starts_with("ffff80008")), "{lines:?}");
    recorded.put("list", format!("{KERNEL:x} T _text\n{TEXT:x} t poll\t[fan]\n").as_bytes());
    assert_eq!(recorded.script("--itrace=i1i -F ip --kallsyms list").clean().lines(), ips(&steps));
}

fn leaf(name: &str) -> ElfBuilder {
    ElfBuilder::new(EM_AARCH64, None).section(".text", CODE, &code_of(&[NOP, RET])).symbol(name, FUNCTION, 0, 8)
}

fn leaves_at(starts: &[u64]) -> Vec<Step> {
    steps_at(&Vec::from_iter(starts.iter().flat_map(|&start| [(start, Kind::Plain), (start + 4, Kind::Return)])))
}

#[test]
fn a_call_into_another_module_is_aimed_by_that_modules_file() {
    let (other, text) = (FAR + 0x8000, code_of(&[BL, RET]));
    let file = ElfBuilder::new(EM_AARCH64, None).import("blink").section(".text", CODE, &text);
    let file = file.relocations(".rela.text", &[(0, 1, R_AARCH64_CALL26)]).section(
        ".modinfo",
        LOADED,
        b"depends=usb,led-core\0",
    );
    let steps =
        steps_at(&[(FAR, Kind::Call), (other, Kind::Plain), (other + 4, Kind::Return), (FAR + 4, Kind::Return)]);
    let mut story = running(&file, &steps);
    story.data.kernel_space_mmap(other, 0x1000, 0, "/lib/led-core.ko");
    story.files.insert("/lib/led-core.ko".into(), leaf("blink").build());
    assert_eq!(story.script("--itrace=i1i -F ip"), ips(&steps));
}

#[test]
fn an_address_belongs_to_the_module_that_starts_nearest_below_it() {
    let mut story = tracing_the_kernel();
    for (name, start) in [("high", FAR + 0x2000), ("low", FAR), ("highest", FAR + 0x3000)] {
        story.data.kernel_space_mmap(start, 0x8000, 0, &format!("/{name}.ko"));
        story.files.insert(format!("/{name}.ko"), leaf(name).build());
    }
    story.cpu(0).run(&leaves_at(&[FAR, FAR + 0x2000, FAR + 0x3000]));
    assert_eq!(functions(&story.script("--itrace=i1i -F ip,sym")), ["low", "high", "highest"]);
}

#[test]
fn a_module_that_was_loaded_late_is_placed_by_kallsyms() {
    let mut story = tracing_the_kernel();
    story.boot(&kernel()).cpu(0).run(&leaves_at(&[FAR]));
    let recorded = story.record();
    recorded.script("--itrace=i1i").mentions("--kallsyms");
    put_in_folder(&recorded, "build/late.ko", &leaf("probe").build());
    recorded.put("list", format!("{KERNEL:x} T _text\n{FAR:x} t probe\t[late]\n").as_bytes());
    let lines = recorded.script("--symdir build --kallsyms list --itrace=i1i -F ip,sym,dso").clean().lines();
    assert_eq!((lines.len(), functions(&lines)), (2, vec!["probe ([late])"]));
}

#[test]
fn the_zeros_that_simpleperf_writes_for_an_unread_module_do_not_place_it() {
    let mut story = Story::new(Setup { recorder: Recorder::Simpleperf, traces_kernel: true, ..Setup::default() });
    story.boot(&kernel()).data.kernel_space_mmap(FAR, 0x1000, 0, "/fan.ko");
    story.files.insert("/fan.ko".into(), module("").build());
    story.data.more_features.insert(132, b"\x0d\0\0\0\x0a\x07/fan.ko\x10\x01\x3a\0".to_vec());
    story.exec(1, "app").cpu(0).thread(1).level(1).run(&through_veneers(TEXT));
    let said = story.record().script("--itrace=i1i").mentions("does not say where").mentions("--kallsyms").stderr;
    assert!(!said.contains("--kcore"), "{said}");
}

#[test]
fn kallsyms_of_another_boot_does_not_name_one_modules_code_after_anothers() {
    let mut story = tracing_the_kernel();
    story.boot(&kernel());
    for (name, start) in [("moved", FAR), ("stayed", FAR + 0x1000), ("unlisted", FAR + 0x2000)] {
        story.data.kernel_space_mmap(start, 0x1000, 0, &format!("/{name}.ko"));
        let origin = story.origin(1, 0);
        let event = story.data.add_event(Event::cycles());
        story.data.kernel_sample(event, origin, start + 0x20);
    }
    let lines = [(FAR, "gone"), (FAR + 0x1010, "stayed"), (FAR + 0x9000, "moved")];
    let list = lines.map(|(address, module)| format!("{address:x} t in_{module}\t[{module}]\n")).concat();
    let lines = story.record().put("list", list.as_bytes()).script("--kallsyms list -F ip,sym,dso").lines();
    assert_eq!(functions(&lines), ["[unknown] ([moved])", "in_stayed ([stayed])", "[unknown] ([unlisted])"]);
}

#[test]
fn a_build_id_in_a_modules_own_record_leaves_its_name_in_brackets() {
    let mut story = tracing_the_kernel();
    let origin = story.origin(1, 0);
    story.data.module_with_build_id(FAR, 0x1000, "/lib/snd-hda.ko", [7; 20]);
    let event = story.data.add_event(Event::cycles());
    story.data.kernel_sample(event, origin, FAR);
    assert_eq!(functions(&story.record().script("-F ip,dso").lines()), ["([snd_hda])"]);
    story.data.build_id("/lib/snd-hda.ko", &[7; 20]);
    assert_eq!(functions(&story.record().script("-F ip,dso").lines()), ["(/lib/snd-hda.ko)"]);
}
