//! What a binary's tables add to its stacks: namesakes, functions without a name, landing pads and inlined calls.

use object::elf::EM_AARCH64;
use serde_json::json;

use super::{folded, folded_stacks, route, stacks};
use crate::cast::APP;
use crate::support::elf::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION, LOADED, LOCAL_FUNCTION, SPACING};
use crate::support::opcodes::Operation;
use crate::support::program::Program;
use crate::support::story::Story;

/// The program's code, with no symbols yet.
fn bare(program: &Program) -> ElfBuilder {
    ElfBuilder::new(EM_AARCH64, Some(APP - CODE_OFFSET)).section(".text", CODE, &program.code())
}

/// A thread takes a route through `program`, whose binary is `file`.
fn story_with(program: &Program, file: ElfBuilder, labels: &str) -> Story {
    let mut story = Story::default();
    story.launch(1, "app", program).cpu(0).thread(1).run(&route(program, labels));
    story.files.insert("/bin/app".into(), file.whole_build_id(program.build_id()).build());
    story
}

fn with_length(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

/// An `.eh_frame` section for functions with a start, a size and the address of a table of call sites.
fn eh_frame(functions: &[[u64; 3]]) -> Vec<u8> {
    let mut section = with_length(&[&[0, 0, 0, 0, 1], b"zL\0", &[4, 0x78, 30, 1, 0, 0, 0, 0]]);
    for &[start, size, call_sites] in functions {
        let to_start = (section.len() as u32 + 4).to_le_bytes();
        section.extend(with_length(&[
            &to_start,
            &start.to_le_bytes(),
            &size.to_le_bytes(),
            &[8],
            &call_sites.to_le_bytes(),
            &[0; 3],
        ]));
    }
    section
}

/// `main` calls `one`, and then `other` through a pointer.
fn two_callees() -> Program {
    let main = Program::at(APP).function("main").call("one").label("next").branch(Operation::IndirectCall, "other");
    main.function("one").nops(1).ret().function("other").nops(2).ret()
}

#[test]
fn static_functions_of_one_name_stay_apart() {
    let program = two_callees();
    let file = bare(&program).symbol("main", FUNCTION, 0, 8).symbol("step", LOCAL_FUNCTION, 8, 8).symbol(
        "step",
        LOCAL_FUNCTION,
        16,
        12,
    );
    let recorded = story_with(&program, file, "main one next other").record();
    assert_eq!(
        json!(folded(&recorded, "")),
        json!({"main": 2, "main;step [app@0x400008]": 2, "main;step [app@0x400010]": 3})
    );
}

#[test]
fn functions_without_a_name_are_told_apart_by_unwind_tables_or_else_by_calls() {
    let program = two_callees();
    let named = || bare(&program).symbol("main", FUNCTION, 0, 8);
    let tables = named().section(".eh_frame", LOADED, &eh_frame(&[[APP + 8, 8, 0], [APP + 16, 12, 0]]));
    let stacks = |file| folded_stacks(&mut story_with(&program, file, "main one next other"));
    assert_eq!(stacks(tables), ["main", "main;[app@0x400008]", "main;[app@0x400010]"]);
    assert_eq!(stacks(named()), ["main", "main;[app@0x400008]"]);
}

#[test]
fn an_exception_lands_in_the_frame_whose_call_has_that_landing_pad() {
    let choice = Program::at(APP).function("down").branch(Operation::IndirectJump, "plain");
    let calls = choice.label("plain").call("down").label("guarded").call("down").label("throw").call("raise");
    let program = calls.nops(1).label("pad").call("after").nops(1).function("raise").ret().function("after").ret();
    // It has no base and no types, and one call site: the third instruction, whose pad is the sixth.
    let call_sites = [0xff, 0xff, 1, 4, 8, 4, 20, 0];
    let file = bare(&program)
        .symbol("down", FUNCTION, 0, 28)
        .symbol("raise", FUNCTION, 28, 4)
        .symbol("after", FUNCTION, 32, 4);
    let file = file.section(".gcc_except_table", LOADED, &call_sites).section(
        ".eh_frame",
        LOADED,
        &eh_frame(&[[APP, 28, APP + SPACING]]),
    );
    let mut story = story_with(&program, file, "down plain down guarded down plain down throw raise pad after");
    assert_eq!(stacks(&mut story).last().unwrap(), "1 down > down > after");
}

/// Where the entries of `outer` and of the `inner` that is inlined in it are kept.
#[derive(Clone, Copy, Debug)]
enum DwarfForm {
    Whole,
    Split,
    Packaged,
    Shared,
}

fn story_of_inlined_call(form: DwarfForm, other_file: &str) -> Story {
    story_through_inlined_call(form, other_file, "outer leaf back")
}

/// `start` calls `main`, which calls `outer` twice. The second of its three instructions is a
/// call to `leaf`, from the inlined `inner`.
fn story_through_inlined_call(form: DwarfForm, other_file: &str, labels: &str) -> Story {
    let outer = Program::at(APP).function("outer").nops(1).call("leaf").label("back").ret();
    let program =
        outer.function("leaf").ret().function("main").call("outer").label("again").call("outer").label("end").ret();
    let program = program.function("start").call("main").label("last").jump("start");
    let name_form: &[u8] = if matches!(form, DwarfForm::Shared) { &[0xa1, 0x3e] } else { &[0x08] };
    let abbreviations: [&[u8]; 7] = [
        // A unit with its lines and range, a split unit, and its skeleton; a function; an inlined call.
        &[1, 0x11, 1, 0x10, 0x17, 0x11, 0x01, 0x12, 0x0b, 0, 0],
        &[2, 0x11, 1, 0xb1, 0x42, 0x0b, 0, 0],
        &[3, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x0b, 0xb1, 0x42, 0x0b, 0xb0, 0x42, 0x08, 0, 0],
        &[4, 0x2e, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0],
        &[5, 0x1d, 0, 0x11, 0x01, 0x12, 0x0b, 0x03],
        name_form,
        &[0, 0, 0],
    ];
    let abbreviations = abbreviations.concat();
    let (start, call) = (&APP.to_le_bytes()[..], &(APP + 4).to_le_bytes()[..]);
    let unit = |entries: &[&[u8]]| with_length(&[&[4, 0, 0, 0, 0, 0, 8], &entries.concat()]);
    let functions = |name: &[u8]| [&[4], start, &[12, 5], call, &[4], name, &[0, 0]].concat();
    let range = [&[0; 4], start, &[12]].concat();
    let header = with_length(&[&[1, 1, 1, 0, 1, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1], b"\0a.c\0\0\0\0\0"]);
    let lines = with_length(&[&[4, 0], &header, &[0, 9, 2], start, &[1, 2, 12, 0, 1, 1]]);

    let file = bare(&program).symbol("outer", FUNCTION, 0, 12).symbol("leaf", FUNCTION, 12, 4);
    let file = file.symbol("main", FUNCTION, 16, 12).symbol("start", FUNCTION, 28, 8);
    let file = file.section(".debug_abbrev", 0, &abbreviations).section(".debug_line", 0, &lines);
    let other = ElfBuilder::new(EM_AARCH64, None);
    let (file, other) = match form {
        DwarfForm::Whole => (file.section(".debug_info", 0, &unit(&[&[1], &range, &functions(b"inner\0")])), other),
        DwarfForm::Split | DwarfForm::Packaged => (
            file.section(".debug_info", 0, &unit(&[&[3], &range, b"\x07/build/a.dwo\0"])),
            (other.section(".debug_abbrev.dwo", 0, &abbreviations)).section(
                ".debug_info.dwo",
                0,
                &unit(&[&[2, 7], &functions(b"inner\0")]),
            ),
        ),
        DwarfForm::Shared => (
            (file.section(".debug_info", 0, &unit(&[&[1], &range, &functions(&[0; 4])]))).section(
                ".gnu_debugaltlink",
                0,
                &[&b"../dwz/common\0"[..], &[9; 20]].concat(),
            ),
            other.section(".debug_str", 0, b"inner\0").build_id(9),
        ),
    };
    // Version 2, with three sections, one unit and two slots. Then its ID, its row, and its parts of the sections.
    let sizes = [unit(&[&[2, 7], &functions(b"inner\0")]).len() as u32, abbreviations.len() as u32, 8];
    let index = [&[2, 3, 1, 2, 0, 0, 7, 0, 0, 1, 1, 3, 5, 0, 0, 0][..], &sizes].concat();
    let index: Vec<u8> = index.into_iter().flat_map(u32::to_le_bytes).collect();
    let other = match form {
        DwarfForm::Packaged => other.section(".debug_cu_index", 0, &index).section(".debug_loc.dwo", 0, &[0; 8]),
        _ => other,
    };
    let mut story = story_with(&program, file, labels);
    story.files.insert(other_file.into(), other.build());
    story
}

#[test]
fn inlined_functions_get_rows_and_frames_wherever_their_dwarf_is() {
    let by_id = format!("/usr/lib/debug/.build-id/09/{}.debug", "09".repeat(19));
    for (form, other_file) in [
        (DwarfForm::Whole, "/unused"),
        (DwarfForm::Split, "/build/a.dwo"),
        (DwarfForm::Split, "/bin/a.dwo"),
        (DwarfForm::Packaged, "/bin/app.dwp"),
        (DwarfForm::Shared, "/dwz/common"),
        (DwarfForm::Shared, &by_id),
    ] {
        let recorded = story_of_inlined_call(form, other_file).record();
        let expected = json!({"outer": 2, "outer;inner": 1, "outer;inner;leaf": 1});
        assert_eq!(json!(folded(&recorded, "--inline")), expected, "{form:?} in {other_file}");
        assert_eq!(json!(folded(&recorded, "")), json!({"outer": 3, "outer;leaf": 1}));
    }
}

#[test]
fn without_its_split_unit_a_function_has_no_inlined_frames() {
    let recorded = story_of_inlined_call(DwarfForm::Split, "/elsewhere/a.dwo").record();
    assert_eq!(json!(folded(&recorded, "--inline")), json!({"outer": 3, "outer;leaf": 1}));
}

#[test]
fn a_return_ends_the_inlined_frames_of_its_call_too() {
    let labels = "start main outer leaf back again outer leaf back end last";
    let mut story = story_through_inlined_call(DwarfForm::Whole, "/unused", labels);
    let stacks = folded(&story.record(), "--inline");
    assert_eq!([stacks["start"], stacks["start;main"], stacks["start;main;outer;inner;leaf"]], [2, 3, 2]);
}
