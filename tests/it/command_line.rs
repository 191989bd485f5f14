//! The spellings that perf's users type, and options that must not be passed over in silence.

use std::fs;

use crate::cast::caller;
use crate::command::Recorded;
use crate::support::story::Story;

fn same(fixture: &str, spelling: &str, plain: &str) {
    let recorded = Recorded::fixture(fixture);
    let expected = recorded.run(plain).clean().stdout;
    assert!(!expected.is_empty() && recorded.run(spelling).clean().stdout == expected, "{spelling}");
}

#[test]
fn a_repeated_option_takes_its_last_value_but_the_letters_of_itrace_add_up() {
    same("sort", "script -f -f --ns --ns --symfs truth --symfs sysroot", "script --ns --symfs sysroot");
    same("sort", "script --symfs sysroot --itrace=i100 --itrace=b", "script --symfs sysroot --itrace=i100b");
    same("sort", "inject --symfs sysroot --itrace=i100 --itrace=l", "inject --symfs sysroot --itrace=i100l");
}

#[test]
fn options_before_the_command_join_those_after_it() {
    same("checksum", "--symdir sysroot/usr/bin script --symdir sysroot/usr/lib", "script --symfs sysroot");
    same("checksum", "--symfs truth script --symfs sysroot", "script --symfs sysroot");
}

#[test]
fn perfs_options_for_what_csdecode_does_anyway_are_taken() {
    same("sort", "--no-pager report --stdio --demangle --symfs sysroot", "report --symfs sysroot");
    same("sort", "script --symfs sysroot,hierarchy", "script --symfs sysroot");
    same("sort", "script --symfs sysroot/usr/bin,flat", "script --symfs sysroot");
}

#[test]
fn a_mistyped_path_is_named() {
    let recorded = Recorded::fixture("pingpong");
    for option in ["--symfs", "--buildid-dir", "--symdir"] {
        recorded.run(&format!("script {option} typo")).exits(1).mentions(&format!("{option} typo: "));
    }
    recorded.run("script --symfs perf.data").exits(1).mentions("not a directory");
    recorded.script("-k typo").exits(2).mentions("typo");
    recorded.script("-k sysroot").exits(2).mentions("directory");
}

#[test]
fn a_dump_takes_ranges_of_cpus_and_refuses_what_it_cannot_honour() {
    same("sort", "dump -C 1-9", "dump -C 1");
    same("sort", "script -D -C 1", "dump -C 1");
    let recorded = Recorded::fixture("sort");
    recorded.run("dump -C 5-9").exits(1).mentions("no trace unit is selected");
    for option in ["--json", "--call-trace", "--tid", "--fields"] {
        let value = if ["--tid", "--fields"].contains(&option) { "1" } else { "" };
        recorded.run(&format!("script -D {option} {value}")).exits(2).mentions(option);
    }
}

#[test]
fn a_command_that_reads_no_binaries_offers_no_options_for_them() {
    let recorded = Recorded::fixture("sort");
    assert!(recorded.run("profile --help").clean().stdout.contains("--symfs"));
    assert!(!recorded.run("generate --help").clean().stdout.contains("--symfs"));
}

#[test]
fn inject_lists_the_letters_too() {
    same("sort", "inject --itrace=?", "script --itrace=?");
}

#[test]
fn fields_that_hide_every_sample_are_blamed() {
    Recorded::fixture("sort").script("-F hw:").exits(0).mentions("no samples: -F");
}

#[test]
fn a_strict_run_with_a_loss_leaves_no_file() {
    let (app, mut story) = (caller(), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(3));
    let recorded = story.record();
    let whole = fs::read(recorded.folder().join("perf.data")).unwrap();
    recorded.put("perf.data", &whole[..whole.len() - 1]);
    for command in ["export --format folded", "inject --itrace=b", "profile --format bolt"] {
        recorded.run(&format!("{command} --symfs sysroot --strict -o out")).exits(1).mentions("--strict");
        assert!(!recorded.folder().join("out").exists(), "{command}");
    }
}

#[test]
fn an_argument_that_a_command_lacks_gets_the_one_that_does_its_job() {
    let recorded = Recorded::fixture("sort");
    for (arguments, advice) in [
        ("report perf.data", "`csdecode report -i perf.data`"),
        ("calls main", "`csdecode calls --function main`"),
        ("report -o out", "`report` has no option -o; it prints to standard output"),
        ("calls --output=out", "it prints to standard output"),
        ("script -p 1", "use --pid"),
        ("report -p 1", "use --pid"),
        ("script -t 1", "use --tid"),
        ("report --function main", "use --symbols"),
        ("report --format json", "use --json"),
        ("annotate main -P", "use --full-source-path"),
        ("diff -i perf.data", "`csdecode diff OLD NEW`"),
        ("calls --last 3", "the commands that have it are: script, postmortem"),
        ("-i perf.data report", "-i goes after the command's name"),
        ("record -g true", "call stacks are worked out"),
        ("export", "perfetto, flamegraph, folded, lcov"),
        ("profile", "clang, gcc, bolt"),
        ("report --symfs sysroot --pid sort", "its name with --comms"),
        ("report --symfs sysroot --cpu 3-1", "a range such as 0-3"),
    ] {
        let refusal = recorded.run(arguments).exits(2).mentions(advice);
        assert_eq!(refusal.stderr.lines().count(), 1, "{arguments}");
    }
    assert!(!recorded.run("info -p 1").exits(2).stderr.contains("--pid"));
    recorded.run("report --sotr sym").exits(2).mentions("--sort");
    recorded.run("report -j 0").exits(2).mentions("from 1 up");
    recorded.run("report -i .").exits(1).mentions("name the recording in it, ./perf.data");
}

#[test]
fn every_command_that_shows_source_takes_the_same_options_for_it() {
    let recorded = Recorded::fixture("sort");
    for command in ["annotate main", "postmortem --last 1", "script --itrace=i1000 -F +srcline"] {
        let run = |options: &str| recorded.run(&format!("{command} --symfs sysroot {options}")).exits(0);
        assert!(!run("").stdout.contains("programs/"), "{command}");
        assert!(run("--full-source-path").stdout.contains("programs/"), "{command}");
        run("--source-dir typo").mentions("--source-dir typo: ");
    }
}

#[test]
fn a_missing_folder_for_the_output_is_found_before_any_input_is_read() {
    let recorded = Story::default().record();
    for command in ["profile --format bolt", "merge", "export --format lcov", "archive"] {
        let refusal = recorded.run(&format!("{command} -i absent -o no/out")).exits(1).mentions("cannot write no/out");
        assert!(!refusal.stderr.contains(".csdecode"), "{command}");
    }
}

#[test]
fn a_wrong_filter_is_not_blamed_on_each_of_several_recordings() {
    let command = "profile --format bolt --symfs sysroot -i perf.data perf.data --tid main";
    assert!(!Recorded::fixture("sort").run(command).exits(2).mentions("--tid").stderr.contains("skipped"));
}
