//! The help, and what is generated from it.

use std::collections::HashMap;
use std::fs;

use regex::Regex;

use crate::command::Recorded;
use crate::support::story::Story;

/// The commands in the order in which `--help` lists them under its headings.
fn commands(recorded: &Recorded) -> Vec<String> {
    let help = recorded.run("--help").clean().stdout;
    let (groups, _) = help.split_once("Example").unwrap();
    groups.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).map(String::from).collect()
}

#[test]
fn every_command_is_in_one_group() {
    let recorded = Story::default().record();
    // The completions come from the parser's own list of commands.
    let completions = recorded.run("generate completions fish").clean().stdout;
    let command = Regex::new(r#"needs_command" -f -a "([\w-]+)""#).unwrap();
    let mut known: Vec<_> = command.captures_iter(&completions).map(|found| found[1].to_owned()).collect();
    known.retain(|name| name != "help");
    known.sort();
    let mut listed = commands(&recorded);
    listed.sort();
    assert!(known.iter().any(|name| name == "script"));
    assert_eq!(listed, known, "the groups are in src/cli/help.rs");
}

#[test]
fn the_help_fits_a_screen() {
    let help = Story::default().record().run("--help").clean().stdout;
    assert!(help.lines().count() <= 32 && help.lines().all(|line| line.len() <= 80), "{help}");
}

#[test]
fn every_command_has_the_compact_layout_with_its_own_options_first() {
    let recorded = Story::default().record();
    let help = |command: &str| recorded.run(&format!("{command} --help")).clean().stdout;
    let option_alone = Regex::new(r"(?m)^  (-\w, |    )--[\w-]+( \S+)?$").unwrap();
    for command in commands(&recorded) {
        assert_eq!(option_alone.find(&help(&command)).map(|found| found.as_str()), None, "{command}");
    }
    assert!(help("export").contains("flamegraph  An SVG flame graph"));
    for (command, own) in [("calls", "--min-duration <"), ("script", "--show-lost-events"), ("inject", "--strip")] {
        let help = help(command);
        let places = [own, "Finding binaries", "Filters", "Decoding", "Raw captures"].map(|it| help.find(it).unwrap());
        assert!(places.is_sorted(), "{help}");
    }
}

#[test]
fn an_option_has_one_letter_and_one_kind_of_value_in_all_commands() {
    let recorded = Story::default().record();
    let option = Regex::new(r"(?m)^  (?:(-\w), |    )(--[\w-]+)( <| \[<)?").unwrap();
    let (mut name_of_letter, mut value_of_name) = (HashMap::new(), HashMap::new());
    for command in commands(&recorded) {
        for found in option.captures_iter(&recorded.run(&format!("{command} --help")).clean().stdout) {
            let (name, value) = (found[2].to_owned(), found.get(3).map(|value| value.as_str().to_owned()));
            assert_eq!(*value_of_name.entry(name.clone()).or_insert(value.clone()), value, "{command} {name}");
            // `perf record` and `perf script` disagree on -S, and people's habits are perf's.
            if let Some(letter) = found.get(1).filter(|_| name != "--snapshot") {
                assert_eq!(*name_of_letter.entry(letter.as_str().to_owned()).or_insert(name.clone()), name);
            }
        }
    }
    assert_eq!(name_of_letter["-i"], "--input");
}

/// util-linux's `script` gives the command a terminal.
#[cfg(target_os = "linux")]
#[test]
fn colours_show_on_a_terminal_only_and_change_no_text() {
    let recorded = Recorded::fixture("sort");
    let on_terminal = |arguments: &str, no_color: &str| {
        let mut script = std::process::Command::new("script");
        script.args(["-qc", &format!("\"$CSDECODE\" {arguments}"), "/dev/null"]).current_dir(recorded.folder());
        script.env("CSDECODE", crate::command::CSDECODE).env("TERM", "xterm").env("NO_COLOR", no_color);
        let output = script.env_remove("CLICOLOR").output().ok()?;
        Some(String::from_utf8(output.stdout).unwrap().replace("\r\n", "\n"))
    };
    let escape = Regex::new(r"\x1b\[[\d;]*m").unwrap();
    let cases = [
        ("--help", "\x1b[32mSee what ran:"),
        ("script --symfs sysroot --comms nobody", "\x1b[33mcsdecode:"),
        ("script -i absent", "\x1b[31mcsdecode:"),
        ("script --jobs x", "\x1b[31merror:"),
    ];
    for (arguments, coloured) in cases {
        let piped = recorded.run(arguments);
        let plain = piped.stdout + &piped.stderr;
        assert!(!plain.contains('\x1b'), "{plain:?}");
        let Some(shown) = on_terminal(arguments, "") else {
            eprintln!("skipped the terminal, because `script` is not installed");
            continue;
        };
        assert!(shown.contains(coloured), "{shown:?}");
        assert_eq!(escape.replace_all(&shown, ""), plain);
        assert_eq!(on_terminal(arguments, "1").unwrap(), plain);
    }
}

#[test]
fn every_command_has_an_example_a_manual_page_and_a_place_in_the_reference() {
    let recorded = Story::default().record();
    let reference = include_str!("../../docs/commands.md");
    recorded.run("generate man pages/man1").clean();
    let commands = commands(&recorded);
    assert!(commands.iter().any(|name| name == "script"));
    for name in commands {
        let help = recorded.run(&format!("{name} --help")).clean().stdout;
        let examples = help.split_once("Example").unwrap_or_else(|| panic!("{name} has no example")).1;
        assert!(examples.contains(&format!("csdecode {name} ")), "{examples}");
        let page = fs::read_to_string(recorded.folder().join(format!("pages/man1/csdecode-{name}.1"))).unwrap();
        assert!(page.contains(&format!(".TH csdecode-{name} 1")), "{page}");
        assert!(
            page.replace(r"\-", "-").split_once(".SH EXAMPLES").unwrap().1.contains(&format!("csdecode {name} ")),
            "{page}"
        );
        assert_eq!(page.contains("brstacksym"), name == "script");
        assert!(reference.contains(&format!("`{name}`")), "docs/commands.md lacks {name}");
    }
}

#[test]
fn without_a_recording_the_message_says_how_to_get_one() {
    let recorded = Story::default().record();
    fs::remove_file(recorded.folder().join("perf.data")).unwrap();
    for command in ["script", "report", "info"] {
        recorded.run(command).exits(1).mentions("name the recording with -i");
    }
}

#[test]
fn completions_know_the_options() {
    let recorded = Story::default().record();
    for shell in ["bash", "zsh", "fish"] {
        let script = recorded.run(&format!("generate completions {shell}")).clean().stdout;
        assert!(script.contains("itrace") && script.contains("symfs"), "{shell}");
    }
}

#[test]
fn a_question_mark_lists_what_an_option_takes() {
    let recorded = Story::default().record();
    assert!(recorded.run("script --itrace=?").clean().stdout.contains("every taken branch"));
    assert!(recorded.run("script -F ?").clean().stdout.contains("brstacksym"));
}
