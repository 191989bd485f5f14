//! Tracepoints as the kernel prints them, and pairs of them split by a field.

use crate::support::events::Event;
use crate::support::story::Story;

/// The text of a tracepoint with the fields `state`, `code` and `comm`.
fn printed(format: &str, state: i64, code: i32) -> String {
    let mut story = Story::default();
    let fields = [("long state", 8), ("int code", 4), ("char comm[4]", 4)];
    let event = story.data.add_event(Event::tracepoint("test:event", 7, &fields, format));
    let origin = story.origin(1, 0);
    story.data.tracepoint(event, origin, &[&state.to_le_bytes()[..], &code.to_le_bytes(), b"a\x1bb\0"].concat());
    story.record().run("script --kernel-format -F trace").clean().stdout.trim().to_owned()
}

#[test]
fn operators_flags_and_symbolic_values_are_worked_out() {
    let state = r#""state=%s%s", (REC->state & ((0x01 | 0x02) + 1 << 1) - 1) ? __print_flags(REC->state & 7, "|", { 0x01, "S" }, { 2UL, "D" }) : "R", REC->state & (1 << 8) ? "+" : """#;
    let code = r#""%s", __print_symbolic(REC->code, { UNKNOWN_CONSTANT, "a" }, { -2, "ENOENT" }, )"#;
    let numbers = r#""%04x|%-3d|%u|%#lx|%.1s|%c|100%%", REC->state, REC->code, (unsigned char)REC->code, REC->state >> 1, REC->comm, REC->comm[2]"#;
    for (format, values, text) in [
        (state, (0, 0), "state=R"),
        (state, (256, 0), "state=R+"),
        (state, (7, 0), "state=S|D|0x4"),
        (code, (0, -2), "ENOENT"),
        (code, (0, 17), "0x11"),
        (numbers, (0x2a, -1), "002a|-1 |255|0x15|a|b|100%"),
        (r#""comm=%s\n", REC->comm"#, (0, 0), r"comm=a\x1bb\x0a"),
    ] {
        assert_eq!(printed(format, values.0, values.1), text);
    }
}

#[test]
fn a_format_that_is_not_understood_gives_the_plain_fields() {
    let deep = format!(r#""%d", {}1{}"#, "(".repeat(5000), ")".repeat(5000));
    for format in [r#""%s", kernel_function(REC->code)"#, r#""%d", 1 / REC->code"#, r#""%d %d", 1"#, r#""%d"#, &deep] {
        assert_eq!(printed(format, 1, 0), r"state=1 code=0 comm=a\x1bb", "{format:.40}");
    }
}

#[test]
fn pairs_are_split_by_a_field_of_their_begin() {
    let mut story = Story::default();
    let mut event =
        |name, id| story.data.add_event(Event::tracepoint(name, id, &[("long id", 8)], r#""NR %ld", REC->id"#));
    let (enter, exit) = (event("raw_syscalls:sys_enter", 1), event("raw_syscalls:sys_exit", 2));
    story.exec(1, "app");
    for (id, ticks) in [(63_i64, 1000), (64, 50), (63, 2000)] {
        for event in [enter, exit] {
            let origin = story.origin(1, 0);
            story.data.tracepoint(event, origin, &id.to_le_bytes());
            story.wait(ticks);
        }
    }
    let recorded = story.record();
    let lines = recorded.run("report --pair sys_enter,sys_exit --split id").clean().lines();
    assert_eq!(
        lines[1..],
        ["2 0.000003400 0.000001700 0.000002200 0 0 1 app 63", "1 0.000000250 0.000000250 0.000000250 0 0 1 app 64"]
    );
    recorded.run("report --pair sys_enter,sys_exit --split nr").exits(1).mentions("no field 'nr'; it has: id");
}
