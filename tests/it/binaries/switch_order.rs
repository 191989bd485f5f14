//! Without kernel time, the order of the switch records dates names and mappings within a fragment.

use crate::cast::{APP, KERNEL, LIBRARY, going_to, kernel, runs, spinner, with_kernel};
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;

/// Threads 1 and 2 take three turns each in the kernel, and `change` comes before the last one.
fn taking_turns(change: impl Fn(&mut Story)) -> Story {
    let kernel = spinner(KERNEL, "_text", 2);
    let mut story = Story::new(Setup { traces_kernel: true, sync_period: 64, ..Setup::default() });
    story.boot(&kernel).launch(1, "shell", &spinner(APP, "main", 2)).fork(1, 2, 2);
    for (turn, tid) in [1, 2, 1, 2, 1, 2].into_iter().enumerate() {
        if turn == 5 {
            change(&mut story);
        }
        story.switch(0, 3 - tid, tid).cpu(0).thread(tid).level(1).run(&kernel.start("_text").blocks(5000));
    }
    story
}

#[test]
fn earlier_turns_keep_the_name_from_before_an_exec_or_a_rename() {
    let exec = taking_turns(|story| _ = story.launch(2, "new", &spinner(APP, "new", 3)));
    let rename = taking_turns(|story| _ = story.rename(2, "new"));
    for mut story in [exec, rename] {
        for options in ["", "--piece-size 1024 -j 2"] {
            let lines = story.script(&format!("--itrace=i1i -F comm,tid,ip {options}"));
            let expected = ["shell 1", "shell 2", "shell 1", "shell 2", "shell 1", "new 2"];
            assert_eq!(runs(&lines, 2), expected.map(|thread| format!("10000 {thread}")));
        }
    }
}

#[test]
fn kernel_code_keeps_the_name_of_the_user_code_before_it() {
    let (old, new) = (spinner(APP, "main", 3), spinner(LIBRARY, "main", 5));
    let mut story = with_kernel(Unit::default());
    story.launch(1, "old", &old).fork(1, 2, 2).switch(0, 1, 2);
    for (round, program) in [&old, &old, &new, &new].into_iter().enumerate() {
        if round == 2 {
            story.launch(2, "new", &new);
        }
        let steps = program.start("main").blocks(1);
        let in_kernel = going_to(kernel().start("handler").blocks(1), &steps);
        story.cpu(0).thread(2).level(1).run(&in_kernel).level(0).run(&steps).exception();
    }
    assert_eq!(runs(&story.script("--itrace=i1i -F comm,ip"), 1), ["12 old", "12 new"]);
}
