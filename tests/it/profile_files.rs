//! Which profiles `profile` and `merge` write, and where. What is counted is in `profile_counts.rs`.

use std::collections::BTreeMap;
use std::fs;

use crate::cast::{APP, KERNEL, LIBRARY, as_editors_save, caller, handler_after, kernel_time, spinner, with_kernel};
use crate::command::{Outcome, Recorded};
use crate::support::program::Program;
use crate::support::story::Story;

/// A process that runs each program's `spin` for some rounds, from a file at its path.
fn spinning(parts: &[(&str, &Program, usize)]) -> Story {
    let mut story = Story::with(kernel_time());
    story.exec(1, "app");
    for &(path, program, rounds) in parts {
        story.load(1, path, program);
        story.cpu(0).thread(1).run(&program.start("spin").blocks(rounds)).leave();
    }
    story
}

/// Recordings `1.data` to `3.data` in one folder. `/bin/app` is also run as `/opt/copy`, and two
/// other libraries have one name.
fn fleet() -> Recorded {
    let (app, old, new) = (spinner(APP, "spin", 3), spinner(LIBRARY, "spin", 4), spinner(LIBRARY, "spin", 5));
    let stories = [
        spinning(&[("/bin/app", &app, 10), ("/old/lib.so", &old, 7)]),
        spinning(&[("/opt/copy", &app, 20), ("/new/lib.so", &new, 9)]),
        spinning(&[("/bin/app", &app, 30)]),
    ];
    let recorded = Recorded::Temporary(tempfile::tempdir().unwrap());
    for (number, mut story) in (1..).zip(stories) {
        story.write(recorded.folder()).unwrap();
        fs::rename(recorded.folder().join("perf.data"), recorded.folder().join(format!("{number}.data"))).unwrap();
    }
    recorded
}

fn profile(recorded: &Recorded, arguments: &str) -> Outcome {
    recorded.run(&format!("profile --symfs sysroot {arguments}"))
}

fn files(recorded: &Recorded, folder: &str) -> BTreeMap<String, String> {
    let entries = fs::read_dir(recorded.folder().join(folder)).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())).collect()
}

#[test]
fn recordings_are_summed_by_build_id_and_not_by_name() {
    let recorded = fleet();
    profile(recorded.put("list", b"2.data\r\n\n3.data\n"), "--format bolt -i 1.data -i @list -o out/").clean();
    let summary = |(name, text): (String, String)| format!("{} {}", &name[..3], text.lines().next().unwrap());
    let mut found: Vec<_> = files(&recorded, "out").into_iter().map(summary).collect();
    found.sort();
    let ends = |found: &String| [&found[..3], found.rsplit(' ').next().unwrap()].join(" ");
    assert_eq!(found.iter().map(ends).collect::<Vec<_>>(), ["app 60", "lib 7", "lib 9"]);
}

#[test]
fn how_a_list_was_saved_changes_nothing() {
    let (recorded, options) = (fleet(), "--format bolt --binary app|copy -i");
    let expected = profile(&recorded, &format!("{options} 2.data 3.data")).clean().stdout;
    for list in as_editors_save("2.data\n3.data\n") {
        assert_eq!(profile(recorded.put("list", &list), &format!("{options} @list")).clean().stdout, expected);
    }
}

#[test]
fn how_a_profile_was_saved_changes_nothing() {
    let recorded = fleet();
    for format in ["autofdo", "llvm", "bolt"] {
        let written = profile(&recorded, &format!("--format {format} -i 3.data")).exits(0).stdout;
        for saved in as_editors_save(&written) {
            assert_eq!(recorded.put("saved", &saved).run("merge saved").clean().stdout, written);
        }
    }
}

#[test]
fn merged_shards_equal_one_run() {
    for format in ["autofdo", "autofdo --legacy-addresses", "llvm", "bolt", "bolt-trace"] {
        let recorded = fleet();
        profile(&recorded, &format!("--format {format} -i 1.data 2.data 3.data -o whole/")).exits(0);
        for shard in 1..=3 {
            profile(&recorded, &format!("--format {format} -i {shard}.data -o shards/{shard}/")).exits(0);
            profile(&recorded, &format!("--format {format} -i {shard}.data --binary app|copy -o {shard}.txt")).exits(0);
        }
        // A second merge must not count the first one's result.
        for _ in 0..2 {
            recorded.run("merge shards -o shards/sum/").clean();
            assert_eq!(files(&recorded, "shards/sum"), files(&recorded, "whole"), "{format}");
        }
        let app = files(&recorded, "whole").into_values().next().unwrap();
        assert_eq!(recorded.run("merge 2.txt 3.txt 1.txt").clean().stdout, app);
        assert_eq!(recorded.run("merge shards/1 shards/2 3.txt --binary app|copy").clean().stdout, app);
    }
}

#[test]
fn a_bad_input_is_skipped_unless_the_run_is_strict() {
    let recorded = fleet();
    let good = profile(&recorded, "--format bolt -i 3.data").clean().stdout;
    recorded.put("junk", b"F 4 8\n").put("good", good.as_bytes());
    for command in ["profile --symfs sysroot --format bolt -i junk 3.data absent", "merge junk good absent"] {
        let outcome = recorded.run(command).exits(0).mentions("skipped junk: ").mentions("2 of 3 inputs");
        assert_eq!(outcome.stdout, good);
        assert_eq!(recorded.run(&format!("{command} --strict")).exits(1).mentions("junk").stdout, "");
    }
    profile(&recorded, "--format bolt -i junk absent").exits(1).mentions("none of the 2 inputs");
    recorded.run("merge 3.data").exits(1).mentions("it is a recording");
}

#[test]
fn merge_refuses_to_mix_formats_or_binaries() {
    let recorded = fleet();
    profile(&recorded, "--format autofdo -i 3.data -o new").exits(0);
    profile(&recorded, "--format autofdo --legacy-addresses -i 3.data -o old").exits(0);
    profile(&recorded, "--format autofdo --binary lib -i 1.data -o other").exits(0);
    recorded.run("merge new old").exits(1).mentions("--legacy-addresses");
    recorded.run("merge new other").exits(1).mentions("/old/lib.so");
}

#[test]
fn one_file_takes_one_binary_and_none_is_an_error() {
    let recorded = fleet();
    profile(&recorded, "--format llvm -i 1.data -o out").exits(1).mentions("there are 2: /bin/app, /old/lib.so");
    profile(&recorded, "--format llvm -i 1.data --binary nothing -o out")
        .exits(1)
        .mentions("empty")
        .mentions("/bin/app");
    assert!(!recorded.folder().join("out").exists());
    profile(&recorded, "--format llvm -i 3.data -o 3.data").exits(2).mentions("overwrite");
    profile(&recorded, "--format bolt --legacy-addresses").exits(2);
    profile(&recorded, "--format llvm --like-simpleperf").exits(2);
}

#[test]
fn a_file_chooses_its_build_and_a_refusal_names_the_builds() {
    let (recorded, new) = (fleet(), spinner(LIBRARY, "spin", 5));
    let digits = |program: &Program| program.build_id().map(|byte| format!("{byte:02x}")).concat();
    let (old_id, new_id) = (digits(&spinner(LIBRARY, "spin", 4)), digits(&new));
    let expected = profile(&recorded, "--format bolt -i 2.data --binary lib").clean().stdout;
    profile(&recorded, "--format bolt -i 1.data 2.data -o shards/").clean();
    profile(&recorded, "--format bolt -i 1.data 2.data --binary lib").exits(1).mentions(&old_id).mentions(&new_id);
    recorded.run("merge shards --binary lib").exits(1).mentions(&old_id).mentions(&new_id);

    // The file supplies the code, under whatever name.
    fs::rename(recorded.folder().join("sysroot/new/lib.so"), recorded.folder().join("kept")).unwrap();
    assert_eq!(profile(&recorded, "--format bolt -i 1.data 2.data --binary-file kept").clean().stdout, expected);
    assert_eq!(recorded.run("merge shards --binary-file kept").clean().stdout, expected);
    let never_ran = profile(&recorded, "--format bolt -i 1.data --binary-file kept").exits(1);
    assert_eq!(never_ran.mentions("never ran").mentions(&old_id).mentions(&new_id).stdout, "");
    profile(&recorded, "--format bolt -i 1.data --binary-file 2.data").exits(1).mentions("not an ELF file");
    profile(&recorded, "--format bolt -i 2.data --binary-file kept -o kept").mentions("kept");
    assert_eq!(fs::read(recorded.folder().join("kept")).unwrap(), new.elf());
}

#[test]
fn a_process_is_excluded_with_all_its_threads() {
    let (app, mut story) = (spinner(APP, "spin", 3), Story::with(kernel_time()));
    story.launch(1, "app", &app).fork(1, 2, 2).rename(2, "perf").fork(1, 3, 3).rename(3, "helper");
    story.fork(3, 3, 4).rename(4, "worker");
    for (tid, rounds) in [(1, 1), (2, 2), (3, 4), (4, 8)] {
        story.cpu(0).thread(tid).run(&app.start("spin").blocks(rounds)).leave();
    }
    let recorded = story.record();
    for (options, rounds) in
        [("--exclude-perf", 13), ("--exclude-process-name ^help", 3), ("--exclude-process-name worker", 15)]
    {
        let lines = profile(&recorded, &format!("--format bolt {options}")).clean().lines();
        assert_eq!(lines[0], format!("F 400000 400008 {rounds}"), "{options}");
    }
    profile(&recorded, "--format bolt --exclude-process-name .").exits(1).mentions("excluded");
}

#[test]
fn only_a_hot_binary_without_lines_gets_a_warning_and_only_for_a_compiler() {
    let (hot, cold) = (spinner(APP, "spin", 3), spinner(LIBRARY, "spin", 4));
    let recorded = spinning(&[("/bin/hot", &hot, 500), ("/lib/cold.so", &cold, 2)]).record();
    let outcome =
        profile(&recorded, "--format llvm -o out/").exits(0).mentions("/bin/hot has 99% of the profile but no line");
    assert!(!outcome.stderr.contains("cold"));
    profile(&recorded, "--format bolt -o out/").clean();
    profile(&Recorded::fixture("sort"), "--format llvm").clean();
}

#[test]
fn the_kernel_goes_by_vmlinux() {
    let (mut story, program) = (with_kernel(kernel_time()), caller());
    let steps = program.start("main").blocks(2);
    story.launch(1, "app", &program);
    story.cpu(0).thread(1).run(&steps).exception().level(1).run(&handler_after(&steps)).leave();
    let recorded = story.record();
    profile(&recorded, "--format bolt --binary ^vmlinux$ -o out/").clean();
    let (name, text) = files(&recorded, "out").pop_first().unwrap();
    assert!(name.starts_with("vmlinux."), "{name}");
    assert!(text.starts_with(&format!("F {:x} {:x} 1\n", KERNEL + 16, KERNEL + 20)), "{text}");
}

#[test]
fn a_modules_addresses_count_from_its_text_section() {
    const RELOCATABLE: u8 = 1;
    let (path, loaded, unlinked) =
        ("/lib/modules/fs.ko", spinner(KERNEL + 0x10_0000, "spin", 3), spinner(0, "spin", 3));
    let mut file = unlinked.elf();
    file[16] = RELOCATABLE;
    let mut story = with_kernel(kernel_time());
    story.exec(1, "app").install(path, file, &unlinked.build_id());
    story.data.kernel_space_mmap(loaded.base, 0x1000, 0, path);
    story.cpu(0).thread(1).level(1).run(&loaded.start("spin").blocks(5)).leave();
    let recorded = story.record();
    for (format, range) in [("autofdo", "1000-1008:5"), ("llvm", "0-8:5"), ("bolt", "F 0 8 5")] {
        let lines = profile(&recorded, &format!("--format {format} --binary fs.ko")).exits(0).lines();
        assert!(lines.iter().any(|line| line == range), "{format}: {lines:?}");
    }
}

#[test]
fn like_simpleperf_ends_a_range_at_every_branch_and_gives_returns_no_target() {
    let program = Program::at(APP).function("main").jump_if("main").call("work").jump("main").function("work").ret();
    let mut story = Story::with(kernel_time());
    story.launch(1, "app", &program);
    story.cpu(0).thread(1).run(&program.start("main").deciding("N").blocks(4)).leave();
    let lines = profile(&story.record(), "--format bolt --like-simpleperf").clean().lines();
    let ranges = ["F 400000 400000 1", "F 400004 400004 1", "F 400008 400008 1", "F 40000c 40000c 1"];
    assert_eq!(lines[..4], ranges);
    assert_eq!(lines[4..7], ["B 400004 40000c 1 0", "B 400008 400000 1 0", "B 40000c 0 1 0"]);
    assert_eq!(lines[8], "// /bin/app");
}
