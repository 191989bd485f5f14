//! Code that a JIT compiler generated and logged.

use object::elf::EM_X86_64;

use super::functions;
use crate::cast::{LIBRARY, kernel_time, spinner};
use crate::support::elf::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION};
use crate::support::program::Program;
use crate::support::story::{Setup, Story};

const DUMP: &str = "/cache/jit-1.dump";

/// A process with a JIT compiler, whose clock is far from the recording's.
struct Runtime {
    story: Story,
    dump: Vec<u8>,
    loaded: u64,
}

impl Runtime {
    const CLOCK_LEAD: u64 = 5_000_000_000;

    fn start(setup: Setup) -> Self {
        let mut story = Story::new(setup);
        let origin = story.exec(1, "java").origin(1, 0);
        story.data.mmap(origin, LIBRARY - 0x1000, 0x1000, 0, DUMP);
        let header = [0x4a69_5444 | 1 << 32, 0x28 | 183 << 32, 1 << 32, origin.time + Self::CLOCK_LEAD, 0];
        Self { story, dump: header.into_iter().flat_map(u64::to_le_bytes).collect(), loaded: 0 }
    }

    /// Logs a record, and makes the memory executable again.
    fn log(&mut self, kind: u64, fields: &[u64], tail: &[u8]) -> &mut Self {
        let origin = self.story.origin(1, 0);
        let size = (24 + 8 * fields.len() + tail.len()) as u64;
        let head = [kind | size << 32, origin.time + Self::CLOCK_LEAD, 1 | 1 << 32];
        self.dump.extend(head.iter().chain(fields).flat_map(|word| word.to_le_bytes()).chain(tail.iter().copied()));
        let origin = self.story.origin(1, 0);
        self.story.data.mmap(origin, LIBRARY, 0x4000, 0, "//anon");
        self
    }

    fn compile(&mut self, name: &str, program: &Program) -> &mut Self {
        self.loaded += 1;
        let fields = [program.base, program.base, program.code().len() as u64, self.loaded];
        self.log(0, &fields, &[name.as_bytes(), &[0], &program.code()].concat())
    }

    fn run(&mut self, tid: i32, name: &str, program: &Program) -> &mut Self {
        self.story.cpu(0).thread(tid).run(&program.start(name).blocks(3)).pause();
        self.story.files.insert(DUMP.into(), self.dump.clone());
        self
    }
}

fn replacing(setup: Setup) -> Runtime {
    let (first, kept, second) =
        (spinner(LIBRARY, "first", 2), spinner(LIBRARY + 0x100, "kept", 3), spinner(LIBRARY, "second", 4));
    let mut runtime = Runtime::start(setup);
    runtime.compile("first", &first).compile("kept", &kept).run(1, "first", &first);
    runtime.compile("second", &second).run(1, "second", &second).run(1, "kept", &kept);
    runtime
}

#[test]
fn code_is_read_from_the_jitdump_as_it_was_at_the_time() {
    let lines = replacing(Setup { unit: kernel_time(), ..Setup::default() }).story.script("--itrace=i1i -F ip,sym");
    assert_eq!((lines.len(), functions(&lines)), (3 * (2 + 4 + 3), vec!["first", "second", "kept"]));
}

#[test]
fn without_times_only_code_that_was_never_replaced_is_read() {
    let mut runtime = replacing(Setup { per_thread: Some(1), ..Setup::default() });
    assert_eq!(functions(&runtime.story.record().script("--itrace=i1i -F ip,sym").mentions("JIT").lines()), ["kept"]);
}

#[test]
fn moved_code_runs_in_a_forked_child_and_a_cut_dump_beside_the_recording_will_do() {
    let (before, after) = (spinner(LIBRARY, "hot", 2), spinner(LIBRARY + 0x200, "hot", 2));
    let mut runtime = Runtime::start(Setup::default());
    runtime.compile("hot", &before).log(1, &[after.base, before.base, after.base, 8, 1], &[]);
    runtime.story.fork(1, 2, 2);
    runtime.run(2, "hot", &after).compile("cut", &before).story.files.clear();
    let recorded = runtime.story.record();
    recorded.script("--itrace=i1i").exits(1).mentions("jitdump");
    recorded.put("jit-1.dump", &runtime.dump[..runtime.dump.len() - 3]);
    let lines = recorded.script("--itrace=i1i -F ip,sym,dso").clean().lines();
    assert_eq!((lines.len(), functions(&lines)), (6, vec!["hot (/cache/jit-1.dump)"]));
}

#[test]
fn the_files_of_perf_inject_are_taken_whatever_machine_made_them() {
    let (mut story, hot) = (Story::default(), spinner(LIBRARY, "hot", 3));
    let file = ElfBuilder::new(EM_X86_64, Some(0)).section(".text", CODE, &hot.code()).symbol("hot", FUNCTION, 0, 12);
    let origin = story.exec(1, "java").origin(1, 0);
    story.data.mmap(origin, LIBRARY, 12, CODE_OFFSET, "/cache/jitted-1-7.so");
    story.files.insert("/cache/jitted-1-7.so".into(), file.build());
    story.cpu(0).thread(1).run(&hot.start("hot").blocks(2));
    let lines = story.script("--itrace=i1i -F ip,sym");
    assert_eq!((lines.len(), functions(&lines)), (6, vec!["hot"]));
}
