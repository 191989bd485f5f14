//! How a function may be named on the command line.

use crate::cast::APP;
use crate::command::Recorded;
use crate::support::program::Program;
use crate::support::story::Story;

/// Each of these runs once, and jumps to the next.
const SYMBOLS: [&str; 8] = [
    "_ZN3app6handleEi",
    "_ZNK3app6handleEPFviE",
    "_ZN3app7handlerEv",
    "_Z4sortIiEvPT_",
    "_ZN12_GLOBAL__N_14seekEv",
    "_ZN4LessclEii",
    "parse",
    "parse.cold",
];

fn recorded() -> Recorded {
    let chain = SYMBOLS.iter().zip(SYMBOLS.iter().cycle().skip(1));
    let (app, mut story) =
        (chain.fold(Program::at(APP), |app, (name, next)| app.function(name).jump(next)), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start(SYMBOLS[0]).blocks(SYMBOLS.len()));
    story.record()
}

#[test]
fn parameters_return_types_and_template_arguments_may_be_left_out() {
    let recorded = recorded();
    for (name, symbols) in [
        ("app::handle", &["app::handle(int)", "app::handle(void (*)(int)) const"][..]),
        ("app::handle(int)", &["app::handle(int)"]),
        ("sort", &["void sort<int>(int*)"]),
        ("sort<int>", &["void sort<int>(int*)"]),
        ("sort<int>(int*)", &["void sort<int>(int*)"]),
        ("Less::operator()", &["Less::operator()(int, int)"]),
        ("parse", &["parse"]),
    ] {
        let lines = recorded.script(&format!("--itrace=i1i -F ip,sym -S {name}")).clean().lines();
        assert_eq!(lines.iter().map(|line| line.split_once(' ').unwrap().1).collect::<Vec<_>>(), symbols, "{name}");
    }
}

#[test]
fn a_name_that_matches_nothing_gets_the_nearest_ones() {
    let recorded = recorded();
    recorded.script("--itrace=i1i -S prase").mentions("--symbols; the nearest name is 'parse'");
    recorded.run("report --symfs sysroot -S seek").mentions("the nearest name is '(anonymous namespace)::seek()'");
    recorded.run("report --symfs sysroot -S handle").mentions("the nearest names are 'app::handle(int)', ");
    assert_eq!(recorded.run("report --symfs sysroot -S zzzzzz").stderr, "csdecode: nothing matched --symbols\n");
}
