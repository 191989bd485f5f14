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
