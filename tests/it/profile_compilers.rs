//! The profiles by source line that clang and GCC read. `tests/recipes.sh` gives them to the compilers.

use std::collections::BTreeMap;
use std::fs;

use crate::cast::{APP, spinner};
use crate::command::{Outcome, Recorded, fixtures};
use crate::support::story::Story;

/// An empty folder with a copy of a fixture's recording and of one of its binaries, called `app`.
fn copy_of(fixture: &str, binary: &str) -> Recorded {
    let recorded = Recorded::Temporary(tempfile::tempdir().unwrap());
    let read = |path: &str| fs::read(fixtures().join(fixture).join(path)).unwrap();
    recorded.put("perf.data", &read("perf.data")).put("app", &read(&format!("sysroot{binary}")));
    recorded
}

/// How often the execution log has each of a binary's functions entered.
fn true_entries(fixture: &str, binary: &str) -> BTreeMap<String, u64> {
    let truth = fs::read_to_string(fixtures().join(fixture).join("truth/functions.txt")).unwrap();
    let entry = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, calls, jumps, name, path] if path == binary => {
            Some((name.into(), calls.parse::<u64>().ok()? + jumps.parse::<u64>().ok()?))
        }
        _ => None,
    };
    truth.lines().filter_map(entry).collect()
}

/// The lines of one function in clang's text, without its heading.
fn body<'o>(outcome: &'o Outcome, function: &str) -> Vec<&'o str> {
    let lines = outcome.stdout.lines().skip_while(|line| !line.starts_with(&format!("{function}:")));
    lines.skip(1).take_while(|line| line.starts_with(' ')).collect()
}

#[test]
fn functions_are_entered_as_often_as_in_the_execution_log() {
    for (fixture, binary, functions) in
        [("sort", "/usr/bin/sort", 12), ("checksum", "/usr/bin/checksum", 7), ("checksum", "/usr/lib/libdigest.so", 3)]
    {
        let truth = true_entries(fixture, binary);
        let command = format!("profile --symfs sysroot --format clang --binary-file sysroot{binary}");
        let profile = Recorded::fixture(fixture).run(&command).exits(0);
        let headings: Vec<Vec<_>> = profile
            .stdout
            .lines()
            .filter(|line| !line.starts_with(' '))
            .map(|line| line.split(':').collect())
            .collect();
        assert!(headings.len() >= functions, "{binary}: {headings:?}");
        for heading in headings {
            assert_eq!(heading[2], truth[heading[0]].to_string(), "{heading:?}");
        }
    }
}

#[test]
fn lines_have_their_discriminators_and_their_calls() {
    let library =
        Recorded::fixture("checksum").run("profile --symfs sysroot --format clang --binary libdigest").clean();
    // `crc_byte` is called 382 times. Its loop starts four lines below its name, and goes round eight times.
    assert!(library.stdout.starts_with(&format!("crc_byte:{}:382\n", 4 * 20628)), "{}", library.stdout);
    let lines = body(&library, "crc_byte");
    assert!(lines.contains(&" 2: 382") && lines.contains(&" 5: 3056"), "{lines:?}");
    assert!(lines.iter().any(|line| line.starts_with(" 4.") && line.ends_with(": 3056")), "{lines:?}");
}

/// Reads GCC's file back, as lines that name each count's place.
struct GcovReader<'b> {
    rest: &'b [u8],
    names: Vec<String>,
    lines: Vec<String>,
}

impl GcovReader<'_> {
    fn word(&mut self) -> usize {
        u32::from_le_bytes(self.rest.split_off(..4).unwrap().try_into().unwrap()) as usize
    }

    fn count(&mut self) -> usize {
        self.word() | self.word() << 32
    }

    fn section(&mut self, tag: usize) -> usize {
        assert_eq!(self.word(), tag);
        self.word();
        self.word()
    }

    fn body(&mut self, caller: &str) -> String {
        let [name, lines, inlined] = [(); 3].map(|()| self.word());
        assert_ne!(name, 0);
        let function = format!("{caller}{}", self.names[name]);
        for _ in 0..lines {
            let (location, targets, count) = (self.word(), self.word(), self.count());
            let mut line = format!("{function}+{}.{} {count}", location >> 16, location & 0xffff);
            for _ in 0..targets {
                let (_, target, count) = (self.word(), self.count(), self.count());
                line += &format!(" {}:{count}", self.names[target]);
            }
            self.lines.push(line);
        }
        for _ in 0..inlined {
            let location = self.word();
            self.body(&format!("{function}+{}/", location >> 16));
        }
        function
    }

    fn read(file: &[u8]) -> Vec<String> {
        let mut reader = GcovReader { rest: file, names: Vec::new(), lines: Vec::new() };
        assert_eq!([(); 3].map(|()| reader.word()), [0x6763_6461, 2, 0]);
        for _ in 0..reader.section(0xaa00_0000) {
            let len = reader.word();
            let name = reader.rest.split_off(..len).unwrap().strip_suffix(&[0]).unwrap();
            reader.names.push(String::from_utf8(name.into()).unwrap());
        }
        for _ in 0..reader.section(0xac00_0000) {
            let (entries, function) = (reader.count(), reader.body(""));
            reader.lines.push(format!("{function} entered {entries}"));
        }
        assert_eq!((reader.section(0xae00_0000), reader.rest.len()), (0, 0));
        reader.lines
    }
}

#[test]
fn gcc_gets_entries_inlined_callees_and_the_targets_of_indirect_calls_only() {
    let recorded = copy_of("sort", "/usr/bin/sort");
    recorded.run("profile --format gcc --binary-file app -o app.gcov").clean();
    let lines = GcovReader::read(&fs::read(recorded.folder().join("app.gcov")).unwrap());
    let has = |start: &str, end: &str| lines.iter().any(|line| line.starts_with(start) && line.ends_with(end));
    assert!(has("partition entered 94", "") && has("partition+7/swap+", " 94"), "{lines:#?}");
    // Two rounds of four check 95 pairs in each order.
    assert!(has("is_sorted+3.0 380 ascending:190 descending:190", ""), "{lines:#?}");
    assert!(!has("", "partition:94"), "{lines:#?}");
    // GCC 12 built it, which would let one discriminator's count replace another's.
    assert!(lines.iter().all(|line| line.contains(" entered ") || line.contains(".0 ")), "{lines:#?}");
}

#[test]
fn merge_makes_the_same_profile_of_any_shards() {
    let recorded = copy_of("checksum", "/usr/bin/checksum");
    let library = fs::read(fixtures().join("checksum/sysroot/usr/lib/libdigest.so")).unwrap();
    recorded.put("library", &library);
    let direct =
        recorded.run("profile --symdir . --format clang --binary-file app -i perf.data perf.data").clean().stdout;
    for format in ["autofdo", "autofdo --legacy-addresses", "llvm", "bolt", "bolt-trace"] {
        let _ = fs::remove_dir_all(recorded.folder().join("shards"));
        recorded.run(&format!("profile --symdir . --format {format} -o shards/")).exits(0);
        for choice in ["--binary-file app", "--binary checksum --symdir ."] {
            assert_eq!(
                recorded.run(&format!("merge shards shards --format clang {choice}")).clean().stdout,
                direct,
                "{format}"
            );
        }
    }
    recorded.run("merge shards --format clang --binary checksum").exits(1).mentions("--binary-file");
    recorded.run("merge shards --format llvm -o out/").exits(1).mentions("bolt-trace");

    // Nothing but its branches says which binary this one is of.
    recorded.run("profile --symdir . --format llvm --binary-file app -o bare").clean();
    assert_eq!(recorded.run("merge bare bare --format clang --binary-file app").clean().stdout, direct);
    recorded.run("merge bare --format clang --binary-file library").exits(1).mentions("of another binary");
    recorded.run("merge bare --format clang").exits(1).mentions("--binary-file");
}

#[test]
fn merge_restores_the_addresses_of_a_program_that_is_not_loaded_at_0() {
    let recorded = copy_of("sort", "/usr/bin/sort");
    let direct = recorded.run("profile --format clang --binary-file app").exits(0).stdout;
    for format in ["autofdo", "autofdo --legacy-addresses", "llvm", "bolt"] {
        recorded.run(&format!("profile --format {format} --binary-file app -o shard")).clean();
        assert_eq!(recorded.run("merge shard --format clang --binary-file app").exits(0).stdout, direct, "{format}");
    }
}

#[test]
fn branches_that_lead_elsewhere_than_the_code_says_are_of_another_build() {
    let recorded = copy_of("sort", "/usr/bin/sort");
    let retarget = |line: &String| match line.split(' ').collect::<Vec<_>>()[..] {
        ["B", from, _, count, _] => format!("B {from} 400000 {count} 0\n"),
        _ => format!("{line}\n"),
    };
    let shard: String = recorded.run("profile --format bolt --binary-file app").lines().iter().map(retarget).collect();
    let merged = recorded.put("shard", shard.as_bytes()).run("merge shard --format clang --binary-file app");
    merged.exits(1).mentions("of another binary");
}

#[test]
fn a_loop_back_to_the_first_instruction_does_not_enter_a_function() {
    let recorded = copy_of("sort", "/usr/bin/sort");
    let code = recorded.run("annotate partition --symdir app --json").exits(0).objects();
    let jump = code.iter().find(|instruction| instruction["disasm"].as_str().unwrap().starts_with("b.")).unwrap();
    let [from, to] = [jump, &code[0]].map(|instruction| instruction["address"].as_str().unwrap());
    let shard = recorded.run("profile --format bolt --binary-file app").stdout + &format!("B {from} {to} 1000 0\n");
    let merged = recorded.put("shard", shard.as_bytes()).run("merge shard --format clang --binary-file app").exits(0);
    let heading = merged.stdout.lines().find(|line| line.starts_with("partition:")).unwrap();
    assert!(heading.ends_with(":94"), "{heading}");
}

#[test]
fn what_would_come_to_nothing_downstream_is_said() {
    let checksum = Recorded::fixture("checksum");
    let profile =
        |options: &str| checksum.run(&format!("profile --symfs sysroot --binary libdigest --format {options}"));
    profile("autofdo --legacy-addresses").exits(0).mentions("DWARF 5");
    profile("autofdo").clean();
    profile("gcc").exits(0).mentions("built by clang");
    profile("gcc --gcc-version 11").exits(2);
    profile("clang --gcc-version 12").exits(2);

    let (app, mut story) = (spinner(APP, "spin", 3), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("spin").blocks(3)).leave();
    let recorded = story.record();
    recorded.run("profile --symfs sysroot --format clang -o out").exits(1).mentions("/bin/app has no line table");
    assert!(!recorded.folder().join("out").exists());
}
