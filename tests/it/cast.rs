//! The small programs that most stories use, and ways to say what their samples should be.

use crate::support::opcodes::Operation;
use crate::support::path::Step;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Timestamps, Unit};

pub const APP: u64 = 0x40_0000;
pub const LIBRARY: u64 = 0xffff_8000_0000;
pub const KERNEL: u64 = 0xffff_8000_8000_0000;

/// One function that runs `length` instructions, the last a jump back to the first.
pub fn spinner(base: u64, name: &str, length: usize) -> Program {
    Program::at(base).function(name).nops(length - 1).jump(name)
}

/// `main` calls `work` for ever. A round is three blocks.
pub fn caller() -> Program {
    Program::at(APP).function("main").nops(1).call("work").jump("main").function("work").nops(2).ret()
}

/// `handler` returns from the exception at once.
pub fn kernel() -> Program {
    Program::at(KERNEL).function("_text").nops(4).function("handler").nops(1).then(Operation::Eret)
}

/// One run of [`kernel`]'s handler that returns to where `interrupted` ended.
pub fn handler_after(interrupted: &[Step]) -> Vec<Step> {
    let mut steps = kernel().start("handler").blocks(1);
    steps.last_mut().unwrap().next = interrupted.last().unwrap().next;
    steps
}

/// `steps`, with the last one leading to `next`.
pub fn going_to(mut steps: Vec<Step>, next: &[Step]) -> Vec<Step> {
    steps.last_mut().unwrap().next = next[0].at;
    steps
}

pub fn kernel_time() -> Unit {
    Unit { timestamps: Timestamps::KernelTime, ..Unit::default() }
}

pub fn two_cpus(unit: Unit) -> Story {
    Story::new(Setup { unit, cpus: vec![0, 1], ..Setup::default() })
}

pub fn with_kernel(unit: Unit) -> Story {
    let mut story = Story::new(Setup { unit, traces_kernel: true, ..Setup::default() });
    story.boot(&kernel());
    story
}

/// The lines of `--itrace=i1i -F ip`.
pub fn ips(steps: &[Step]) -> Vec<String> {
    steps.iter().map(|step| format!("{:x}", step.at.address)).collect()
}

/// Each run of equal lines as `COUNT LINE`, after dropping the column at `ip_column`.
pub fn runs(lines: &[String], ip_column: usize) -> Vec<String> {
    let without_ip = |line: &String| {
        let mut columns: Vec<_> = line.split(' ').collect();
        columns.remove(ip_column);
        columns.join(" ")
    };
    let lines: Vec<_> = lines.iter().map(without_ip).collect();
    lines.chunk_by(PartialEq::eq).map(|run| format!("{} {}", run.len(), run[0])).collect()
}

/// Fails at the first line that differs, without printing thousands of others.
#[track_caller]
pub fn assert_same_lines<T: AsRef<str>>(actual: &[T], expected: &[T], what: &str) {
    let line = |lines: &[T], index: usize| lines.get(index).map(|line| line.as_ref().to_owned());
    for index in 0..actual.len().max(expected.len()) {
        assert_eq!(line(actual, index), line(expected, index), "line {} of {what}", index + 1);
    }
}

/// `text` with other line ends, with a byte order mark, and in both kinds of UTF-16.
pub fn as_editors_save(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
    [text.replace('\n', "\r").into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes), windows.into()]
}
