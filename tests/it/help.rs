//! The help, and what is generated from it.

use std::fs;

use crate::command::Recorded;
use crate::support::story::Story;

fn commands(recorded: &Recorded) -> Vec<String> {
    let help = recorded.run("--help").clean().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(String::from).collect()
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
