//! The options that find code and symbols, from the command line. The order of the search has unit tests.

mod jit;
mod modules;
mod recorders;
mod switch_order;
mod unmapped;

use std::fs;

use crate::cast::{APP, KERNEL, LIBRARY, as_editors_save, caller, ips, kernel, spinner, with_kernel};
use crate::command::Recorded;
use crate::support::elf::CODE_OFFSET;
use crate::support::opcodes::Operation;
use crate::support::path::{Isa, Kind, Location, Step};
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;

fn one_round() -> (Story, Vec<String>) {
    let (app, mut story) = (caller(), Story::default());
    let steps = app.start("main").blocks(3);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&steps);
    (story, ips(&steps))
}

fn put_in_folder(recorded: &Recorded, path: &str, contents: &[u8]) {
    fs::create_dir_all(recorded.folder().join(path).parent().unwrap()).unwrap();
    recorded.put(path, contents);
}

/// The run of A64 instructions at these addresses, in which each branch is taken. The last leads to the first.
fn steps_at(instructions: &[(u64, Kind)]) -> Vec<Step> {
    let location = |address| Location { address, isa: Isa::A64 };
    let step = |(&(at, kind), &(next, _))| Step { at: location(at), size: 4, kind, passed: true, next: location(next) };
    instructions.iter().zip(instructions.iter().cycle().skip(1)).map(step).collect()
}

fn code_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A machine whose kernel is traced, and which has no mapping of it yet.
fn tracing_the_kernel() -> Story {
    let mut story = Story::new(Setup { traces_kernel: true, ..Setup::default() });
    story.exec(1, "app").cpu(0).thread(1).level(1);
    story
}

/// The names in the lines of `-F ip,sym`, with each run of one name made one.
fn functions(lines: &[String]) -> Vec<&str> {
    let mut names: Vec<_> = lines.iter().map(|line| line.split_once(' ').unwrap().1).collect();
    names.dedup();
    names
}

const NOP: u32 = 0xd503_201f;
const RET: u32 = 0xd65f_03c0;
const BLR: u32 = 0xd63f_0200;
const BR: u32 = 0xd61f_0200;

#[test]
fn symdirs_are_searched_by_build_id_before_name() {
    let (mut story, path) = one_round();
    let recorded = story.record();
    put_in_folder(&recorded, "old/app", &spinner(APP, "rebuilt", 2).elf());
    put_in_folder(&recorded, "new/deep/renamed", &caller().elf());
    assert_eq!(recorded.run("script --symdir old --symdir new --itrace=i1i -F ip").clean().lines(), path);
}

#[test]
fn what_debuginfod_has_fetched_is_used() {
    let (mut story, path) = one_round();
    let recorded = story.record();
    let id: String = caller().build_id().iter().map(|byte| format!("{byte:02x}")).collect();
    put_in_folder(&recorded, &format!(".cache/debuginfod_client/{id}/executable"), &caller().elf());
    assert_eq!(recorded.run("script --itrace=i1i -F ip").clean().lines(), path);
}

#[test]
fn a_file_with_another_build_id_can_be_forced() {
    let (mut story, path) = one_round();
    story.files.insert("/bin/app".to_owned(), caller().function("added").ret().elf());
    let recorded = story.record();
    recorded.script("--itrace=i1i").exits(1).mentions("--ignore-build-ids");
    assert_eq!(recorded.script("--itrace=i1i -F ip --ignore-build-ids").clean().lines(), path);
}

#[test]
fn code_in_anonymous_memory_is_a_loss_that_is_named_as_such() {
    let (mut story, path) = one_round();
    let origin = story.origin(1, 0);
    story.data.mmap(origin, LIBRARY, 0x1000, 0, "//anon");
    story.cpu(0).pause().run(&spinner(LIBRARY, "compiled", 2).start("compiled").blocks(3));
    assert_eq!(story.record().script("--itrace=i1i -F ip").exits(0).mentions("JIT").lines(), path);
}

fn in_the_kernel() -> Recorded {
    let mut story = with_kernel(Unit::default());
    story.launch(1, "app", &caller()).cpu(0).thread(1).level(1).run(&kernel().start("handler").blocks(1));
    story.record()
}

#[test]
fn kallsyms_names_the_kernel_however_it_was_saved() {
    let recorded = in_the_kernel();
    // The first line is the one that is needed, and the one that a byte order mark spoils.
    for list in as_editors_save(&format!("{:x} t listed\n{KERNEL:x} T _text\n", kernel().address("handler"))) {
        let lines = recorded.put("list", &list).script("--itrace=i1i -F ip,sym --kallsyms list").clean().lines();
        assert_eq!(lines, ["ffff800080000010 listed", "ffff800080000014 listed"]);
    }
}

#[test]
fn kallsyms_that_names_nothing_is_refused() {
    let recorded = in_the_kernel();
    for list in [&b""[..], b"0000000000000000 T _text\n0000000000000000 t hidden\n", b"Permission denied\n"] {
        recorded.put("list", list).script("--kallsyms list").exits(2).mentions("list").mentions("as root");
    }
    recorded.script("--kallsyms sysroot").exits(2).mentions("directory");
}

#[test]
fn a_kernel_that_was_moved_is_read_from_its_vmlinux() {
    let at = |base| Program::at(base).function("_text").nops(2).function("idle").nops(1).jump("idle");
    let (linked, running) = (at(KERNEL), at(KERNEL + 0x20_0000));
    let mut story = Story::new(Setup { traces_kernel: true, ..Setup::default() });
    story.data.kernel_mmap(running.base, 0x1000);
    story.exec(1, "app").cpu(0).thread(1).level(1).run(&running.start("idle").blocks(1));
    let lines = story.record().put("built", &linked.elf()).script("-k built --itrace=i1i -F ip,sym").clean().lines();
    assert_eq!(lines, ["ffff800080200008 idle", "ffff80008020000c idle"]);
}

#[test]
fn a_kernel_that_patched_itself_is_read_from_the_kcore_of_its_folder() {
    let version = |first| Program::at(KERNEL).function("_text").branch(first, "_text").nops(1).jump("_text");
    let (built, patched) = (version(Operation::Jump), version(Operation::JumpIf));
    let steps = patched.start("_text").deciding("N").blocks(2);
    let mut story = Story::new(Setup { traces_kernel: true, ..Setup::default() });
    story.boot(&built).exec(1, "app").cpu(0).thread(1).level(1).run(&steps);
    let recorded = story.record();
    recorded.script("--itrace=i1i").mentions("does not match").mentions("--kcore");

    let mut kcore = built.elf();
    kcore[CODE_OFFSET as usize..][..patched.code().len()].copy_from_slice(&patched.code());
    put_in_folder(&recorded, "folder/kcore_dir/kcore", &kcore);
    recorded.put("folder/data", &story.data.to_file());
    assert_eq!(recorded.script("-i folder --itrace=i1i -F ip").clean().lines(), ips(&steps));
}
