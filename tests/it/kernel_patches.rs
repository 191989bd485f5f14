//! A kernel that patched itself is decoded from vmlinux alone.

use serde_json::{Value, json};

use crate::cast::{KERNEL, assert_same_lines, ips, kernel_time};
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::elf::CODE_OFFSET;
use crate::support::opcodes::Operation::{Add, IndirectCall, Isb, Jump, JumpIf, Nop};
use crate::support::patching::PatchingKernel;
use crate::support::path::Step;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Protocol, Unit};

const MODULE: u64 = 0xffff_8000_7a00_0000;
const HOOKS: [&str; 3] = ["hook_0", "hook_1", "hook_2"];

fn kernel<'a>(on: &'a [&'a str]) -> PatchingKernel<'a> {
    let mut kernel = PatchingKernel::at(KERNEL, on)
        .function("_text")
        .code(|code| code.call("lock").call("schedule").call("getpid").call("security").jump("_text"))
        .function("lock")
        .alternative(7, &[(Jump, Some("retry"))], None)
        .code(|code| code.then(Add(1)).ret().label("retry").nops(1).jump_if("retry").ret())
        .function("schedule")
        .alternative(7, &[(Add(2), None)], Some(&[(Add(3), None)]))
        .alternative(9, &[(Nop, None), (Nop, None)], Some(&[(Isb, None), (Jump, Some("switch"))]))
        .code(|code| code.nops(2).label("switch"))
        .jump_while_on("schedstats", "count")
        .code(|code| code.label("counted").jump_if("idle"))
        .jump_while_off("clock_running", "idle")
        .code(|code| code.then(Isb).then(Isb).label("idle").ret().label("count").call("account").jump("counted"))
        .function("account")
        .code(|code| code.nops(1).ret())
        .traceable_function("getpid")
        .code(|code| code.jump_if("found").nops(1).label("found").ret())
        .function("ftrace_caller")
        .code(|code| code.then(Isb).branch(IndirectCall, "account").ret())
        .function("ftrace_stub")
        .code(Program::ret)
        .function("security");
    // Like Linux's security hooks, these differ only in where they make an indirect call from.
    for hook in HOOKS {
        kernel = kernel.jump_while_on(hook, &format!("call {hook}")).code(|code| code.label(&format!("after {hook}")));
    }
    let call = |code: Program, hook| {
        code.label(&format!("call {hook}")).branch(IndirectCall, "account").jump(&format!("after {hook}"))
    };
    kernel.code(|code| HOOKS.into_iter().fold(code.ret(), call))
}

/// Whole rounds of the first function.
fn rounds(program: &Program, first: &str, count: usize) -> Vec<Step> {
    let mut walker = program.start(first).seeded(count as u64);
    (0..count).flat_map(|_| walker.through(|step| step.next.address == program.address(first))).collect()
}

fn run(on: &[&str], count: usize) -> Vec<Step> {
    rounds(&kernel(on).program(), "_text", count)
}

fn booted(unit: Unit, steps: &[Step]) -> Story {
    booted_from(&kernel(&[]), unit, steps)
}

/// `file` is the kernel with no switch on.
fn booted_from(file: &PatchingKernel, unit: Unit, steps: &[Step]) -> Story {
    let setup = Setup { unit, traces_kernel: true, sync_period: 400, choices: Choices::seeded(2), ..Setup::default() };
    let mut story = Story::new(setup);
    story.boot(&file.program()).files.insert("/vmlinux".into(), file.vmlinux());
    story.cpu(0).level(1).run(steps);
    story
}

fn patches(recorded: &Recorded) -> Value {
    let info: Value = serde_json::from_str(&recorded.run("info --symfs sysroot --json").exits(0).stdout).unwrap();
    info["kernel_patches"].clone()
}

#[track_caller]
fn assert_decodes_to(recorded: &Recorded, options: &str, steps: &[Step]) {
    let lines = recorded.script(&format!("--itrace=i1i -F ip {options}")).clean().lines();
    assert_same_lines(&lines, &ips(steps), options);
}

#[test]
fn any_choice_of_capabilities_keys_and_traced_functions_is_worked_out() {
    let all = ["7", "9", "schedstats", "clock_running", "getpid", "hook_0", "hook_1", "hook_2"];
    let mut choices = Choices::seeded(1);
    for protocol in [Protocol::Etm4, Protocol::Ete].repeat(8) {
        let on: Vec<_> = all.into_iter().filter(|_| choices.one_in(2)).collect();
        let steps = run(&on, 40);
        println!("on: {on:?}");
        assert_decodes_to(&booted(Unit { protocol, ..kernel_time() }, &steps).record(), "", &steps);
    }
}

#[test]
fn broadcast_branches_make_no_difference() {
    let steps = run(&["7", "9", "schedstats", "getpid", "hook_0", "hook_2"], 60);
    assert_decodes_to(&booted(Unit { branch_broadcast: true, ..Unit::default() }, &steps).record(), "", &steps);
}

#[test]
fn the_return_stack_is_followed_while_the_switches_are_worked_out() {
    let steps = run(&["7", "9", "schedstats", "hook_0"], 60);
    assert_decodes_to(&booted(Unit { return_stack: true, ..Unit::default() }, &steps).record(), "", &steps);
}

/// The lines of `-F ip,insn` for steps of the kernel with these switches on.
fn opcodes(on: &[&str], steps: &[Step]) -> Vec<String> {
    let program = kernel(on).program();
    let mut code = program.code();
    // The kernel always replaces the first NOP of a function that can be traced with `mov x9, x30`.
    code[(program.address("getpid") - KERNEL) as usize..][..4].copy_from_slice(&0xaa1e_03e9_u32.to_le_bytes());
    let line = |step: &Step| {
        let bytes = code[(step.at.address - KERNEL) as usize..][..4].iter().map(|byte| format!(" {byte:02x}"));
        format!("{:x} insn:{}", step.at.address, bytes.collect::<String>())
    };
    steps.iter().map(line).collect()
}

#[test]
fn a_key_that_flips_is_followed_and_opcodes_are_those_that_ran() {
    let (without, with) = (["7", "9"], ["7", "9", "schedstats"]);
    for (count_without, count_with) in [(300, 40), (40, 300)] {
        let (before, during) = (run(&without, count_without), run(&with, count_with));
        let steps = [&before[..], &during, &before].concat();
        let recorded = booted(kernel_time(), &steps).record();
        let expected = [opcodes(&without, &before), opcodes(&with, &during), opcodes(&without, &before)].concat();
        for cut in ["-j1", "-j3 --piece-size 1200", "-j2 --piece-size 32"] {
            let lines = recorded.script(&format!("--itrace=i1i -F ip,insn {cut}")).clean().lines();
            assert_same_lines(&lines, &expected, cut);
        }
        assert_eq!(patches(&recorded)["flipped"], json!(["schedstats"]));
    }
}

#[test]
fn a_key_that_flipped_is_followed_though_kcore_has_its_other_form() {
    let steps = [run(&["7"], 30), run(&["7", "schedstats"], 10)].concat();
    let recorded = booted(Unit::default(), &steps).record();
    let folder = recorded.folder().join("folder");
    std::fs::create_dir_all(folder.join("kcore_dir")).unwrap();
    std::fs::copy(recorded.folder().join("perf.data"), folder.join("data")).unwrap();
    recorded.put("folder/kcore_dir/kcore", &kernel(&["7", "schedstats"]).program().elf());
    assert_decodes_to(&recorded, "-i folder", &steps);
}

#[test]
fn a_module_has_tables_of_its_own() {
    fn module<'a>(on: &'a [&'a str]) -> PatchingKernel<'a> {
        PatchingKernel::at(MODULE, on)
            .function("mount")
            .code(|code| code.call("lookup").jump("mount"))
            .function("lookup")
            .alternative(9, &[(Nop, None)], Some(&[(Isb, None)]))
            .jump_while_on("debug", "print")
            .code(|code| code.ret().label("print").then(Isb).then(Isb).ret())
    }
    let (file, path) = (module(&[]), "/lib/modules/fs.ko");
    let (in_kernel, in_module) = (run(&["9"], 5), rounds(&module(&["9", "debug"]).program(), "mount", 5));
    let mut story = booted(Unit::default(), &in_kernel);
    story.data.kernel_space_mmap(MODULE, 0x1000, 0, path);
    story.install(path, file.module(), &file.program().build_id()).cpu(0).pause().run(&in_module);
    assert_decodes_to(&story.record(), "", &[in_kernel, in_module].concat());
}

#[test]
fn info_says_what_was_inferred() {
    let recorded = booted(Unit::default(), &run(&["7", "clock_running", "hook_1"], 30)).record();
    let counts = |kind, on, off, untouched| json!({"kind": kind, "on": on, "off": off, "flipped": 0, "open": 0, "untouched": untouched});
    let expected = [counts("capability", 1, 1, 0), counts("static key", 2, 3, 0), counts("ftrace site", 0, 0, 1)];
    assert_eq!(patches(&recorded)["switches"], json!(expected));
    assert!(recorded.run("info --symfs sysroot").clean().lines().contains(&"2 3 0 0 0 static key".into()));
}

#[test]
fn info_names_the_keys_that_the_trace_leaves_open() {
    // The trace ends inside a hook, before its return could tell which one it was.
    let mut steps = run(&["hook_1"], 1);
    steps.truncate(
        steps.iter().position(|step| step.next.address == kernel(&[]).program().address("account")).unwrap() + 1,
    );
    assert_eq!(patches(&booted(Unit::default(), &steps).record())["open"], json!(["hook_0"]));
}

#[test]
fn a_table_of_another_layout_is_said_to_be_so_and_nothing_is_invented() {
    let steps = run(&["7"], 10);
    let mut story = booted(Unit::default(), &steps);
    let table = CODE_OFFSET as usize + kernel(&[]).program().code().len().next_multiple_of(0x100);
    story.files.get_mut("/vmlinux").unwrap()[table..][..36].rotate_left(4);
    let recorded = story.record();
    assert!(patches(&recorded)["notes"][0].as_str().unwrap().contains("alternatives is not understood"));
    let (lines, ran) = (recorded.script("--itrace=i1i -F ip").exits(0).mentions("does not match").lines(), ips(&steps));
    assert!(lines.len() > 10 && lines.iter().all(|line| ran.contains(line)));
}

#[test]
fn the_wrong_form_of_a_flipping_key_is_not_taken_though_it_fits_the_atoms() {
    // Either form takes two E atoms to an indirect branch. Only the address that follows tells them apart.
    fn kernel<'a>(on: &'a [&'a str]) -> PatchingKernel<'a> {
        PatchingKernel::at(KERNEL, on)
            .function("_text")
            .code(|code| code.call("tick").call("wake").jump("_text"))
            .function("tick")
            .jump_while_on("stats", "count")
            .code(|code| code.ret().label("count").then(Isb).ret())
            .function("wake")
            .jump_while_on("stats", "woken")
            .code(|code| code.call("enqueue").nops(1).label("woken").ret())
            .function("enqueue")
            .code(|code| code.nops(2).ret())
    }
    let run = |on, count| rounds(&kernel(on).program(), "_text", count);
    let steps = [run(&[], 20), run(&["stats"], 5), run(&[], 20)].concat();
    let mut story = Story::new(Setup { traces_kernel: true, ..Setup::default() });
    story.boot(&kernel(&[]).program()).files.insert("/vmlinux".into(), kernel(&[]).vmlinux());
    story.cpu(0).level(1).run(&steps);
    assert_decodes_to(&story.record(), "", &steps);
}

#[test]
fn one_stretch_does_not_outvote_the_rest_and_a_capability_never_flips() {
    for (usual, odd, count_on) in [(&[][..], &["7"][..], 0), (&["7"], &[], 1)] {
        let steps = [run(odd, 1), run(usual, 30)].concat();
        let capabilities = &patches(&booted(Unit::default(), &steps).record())["switches"][0];
        assert_eq!([&capabilities["on"], &capabilities["flipped"]], [count_on, 0], "{usual:?}");
    }
}

#[test]
fn a_guest_has_no_say_in_how_the_host_is_patched() {
    let mut story = booted(Unit::default(), &[]);
    story.cpu(0).level(2).run(&run(&["7"], 5)).exception().level(1).run(&run(&[], 40));
    assert_eq!(patches(&story.record())["switches"][0]["on"], 1);
}

#[test]
fn a_stretch_that_either_of_two_keys_would_explain_is_lost_rather_than_guessed() {
    fn kernel<'a>(on: &'a [&'a str]) -> PatchingKernel<'a> {
        PatchingKernel::at(KERNEL, on)
            .function("_text")
            .code(|code| code.call("tick").jump("_text"))
            .function("tick")
            .jump_while_on("stats", "count")
            .jump_while_on("debug", "print")
            .code(|code| code.ret().label("count").then(Isb).ret().label("print").then(Isb).ret())
    }
    let run = |on, count| rounds(&kernel(on).program(), "_text", count);
    for key in [&["stats"], &["debug"]] {
        let steps = [run(&[], 20), run(key, 1), run(&[], 20)].concat();
        let recorded = booted_from(&kernel(&[]), Unit::default(), &steps).record();
        let lines = recorded.script("--itrace=i1i -F ip").exits(0).mentions("does not match").lines();
        let ran = ips(&steps);
        assert!(lines.len() > 150 && lines.iter().all(|line| ran.contains(line)), "{key:?}: {lines:?}");
    }
}

#[test]
fn a_function_is_traced_past_the_room_for_a_pointer() {
    fn kernel(is_traced: bool) -> PatchingKernel<'static> {
        PatchingKernel::at(KERNEL, &[])
            .function("_text")
            .code(|code| code.call("getpid").jump("_text"))
            .traceable_function("pointer")
            .function("getpid")
            .code(|code| if is_traced { code.nops(1).call("ftrace_caller").ret() } else { code.nops(2).ret() })
            .function("ftrace_caller")
            .code(|code| code.branch(IndirectCall, "ftrace_stub").ret())
            .function("ftrace_stub")
            .code(Program::ret)
    }
    let steps = rounds(&kernel(true).program(), "_text", 10);
    assert_decodes_to(&booted_from(&kernel(false), Unit::default(), &steps).record(), "", &steps);
}

/// Overwrites the one place in vmlinux that has these bytes.
fn edit_vmlinux(story: &mut Story, old: &[u8], new: &[u8]) {
    let file = story.files.get_mut("/vmlinux").unwrap();
    let place = file.windows(old.len()).position(|bytes| bytes == old).unwrap();
    file[place..][..new.len()].copy_from_slice(new);
}

/// Puts an opcode that the builder lacks in the place of `Add(number)`.
fn replace_addition(story: &mut Story, number: u8, opcode: u32) {
    edit_vmlinux(story, &Program::at(KERNEL).then(Add(number)).code(), &opcode.to_le_bytes());
}

/// The opcode of the first instruction that ran.
fn first_opcode(story: &mut Story) -> u32 {
    let line = story.script("--itrace=i1i -F ip,insn").remove(0);
    let bytes: Vec<_> = line.split(' ').skip(2).map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
    u32::from_le_bytes(bytes.try_into().unwrap())
}

#[test]
fn a_callback_of_any_name_may_take_a_branch_out() {
    for on in [&[][..], &["7"]] {
        let steps = run(on, 20);
        let mut story = booted(Unit::default(), &steps);
        edit_vmlinux(&mut story, b"alt_cb_patch_nops", b"spectre_bhb_patch");
        assert_decodes_to(&story.record(), "", &steps);
    }
}

#[test]
fn a_replacement_keeps_its_own_loop_and_the_page_that_it_names() {
    const ADRP_THIS_PAGE: u32 = 0x9000_0000;
    const ADRP_NEXT_PAGE: u32 = 0xb000_0000;
    // The padding puts the replacement on the page after its site.
    let kernel = |on, replacement| {
        PatchingKernel::at(KERNEL, on)
            .function("_text")
            .alternative(7, &[(Nop, None), (Nop, None)], Some(replacement))
            .code(|code| code.call("unlock").jump("_text").label("unlock").ret().nops(1024))
    };
    let file = kernel(&[], &[(Add(1), None), (JumpIf, Some("new alternative 0"))]);
    let steps = rounds(&kernel(&["7"], &[(Add(1), None), (JumpIf, Some("_text"))]).program(), "_text", 30);
    let mut story = booted_from(&file, Unit::default(), &steps);
    replace_addition(&mut story, 1, ADRP_THIS_PAGE);
    assert_decodes_to(&story.record(), "", &steps);
    assert_eq!(first_opcode(&mut story), ADRP_NEXT_PAGE);
}

#[test]
fn a_cpu_without_pointer_authentication_runs_a_shadow_call_stack() {
    const PACIASP: u32 = 0xd503_233f;
    const PUSH_ON_SHADOW_STACK: u32 = 0xf800_865e;
    const SET_AUTHENTICATION_KEY: u32 = 0xd518_2100;
    let kernel = |on| {
        PatchingKernel::at(KERNEL, on)
            .function("_text")
            .code(|code| code.then(Add(1)).call("switch_keys").jump("_text"))
            .function("switch_keys")
            .alternative(5, &[(Nop, None), (Nop, None)], Some(&[(Add(2), None), (Isb, None)]))
            .code(Program::ret)
            .function("__eh_frame_start")
            .code(|code| code.nops(1))
            .function("__eh_frame_end")
            .code(|code| code.nops(1))
    };
    for (on, expected) in [(&["5"][..], PACIASP), (&[], PUSH_ON_SHADOW_STACK)] {
        let mut story = booted_from(&kernel(&[]), Unit::default(), &rounds(&kernel(on).program(), "_text", 5));
        replace_addition(&mut story, 1, PACIASP);
        replace_addition(&mut story, 2, SET_AUTHENTICATION_KEY);
        assert_eq!(first_opcode(&mut story), expected, "{on:?}");
    }
}

#[test]
fn a_hook_that_is_on_for_a_while_is_told_from_the_others_by_where_it_returns_to() {
    let steps = [run(&[], 20), run(&["hook_1"], 3), run(&[], 20)].concat();
    let recorded = booted(Unit::default(), &steps).record();
    assert_decodes_to(&recorded, "", &steps);
    assert_eq!(patches(&recorded)["flipped"], json!(["hook_1"]));
}
