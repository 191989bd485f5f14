//! Times whole runs of the `csdecode` binary, with the output thrown away.

#[path = "../tests/support/mod.rs"]
pub mod support;

mod inputs;

use std::path::Path;
use std::process::{Command, Stdio};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, criterion_group, criterion_main};
use tempfile::TempDir;

/// `SCRATCH` stands for a temporary folder.
const JOBS: [(&str, &str); 6] = [
    ("i4", "script --itrace=i4"),
    ("b", "script --itrace=b"),
    ("sparse", "script --itrace=i500009il"),
    ("profile", "profile --format autofdo -o SCRATCH/profiles/"),
    ("report", "report --sort sym"),
    ("inject", "inject --itrace=i500009il --strip -o SCRATCH/injected.data"),
];

fn whole_runs(criterion: &mut Criterion) {
    inputs::for_each(criterion, time_jobs);
}

fn time_jobs(group: &mut BenchmarkGroup<WallTime>, recording: &Path, symfs: Option<&Path>) {
    let scratch = TempDir::new().expect("a temporary folder can be made");
    for (job, arguments) in JOBS {
        let mut command = Command::new(env!("CARGO_BIN_EXE_csdecode"));
        for argument in arguments.split(' ') {
            command.arg(argument.replace("SCRATCH", &scratch.path().to_string_lossy()));
        }
        command.arg("-i").arg(recording).stdout(Stdio::null());
        command.args(symfs.into_iter().flat_map(|symfs| [Path::new("--symfs"), symfs]));
        group.bench_function(job, |bencher| {
            bencher.iter(|| {
                let outcome = command.output().expect("csdecode can be started");
                assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
            });
        });
    }
}

criterion_group!(benches, whole_runs);
criterion_main!(benches);
