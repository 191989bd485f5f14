//! Times whole runs of the `csdecode` binary, with the output thrown away.
//!
//! The input is generated for each protocol, unless `BENCH_RECORDING` names a recording. `BENCH_SYMFS` then says where
//! its binaries are. Throughput is in bytes of perf.data.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::env::var_os;
use std::path::Path;
use std::process::{Command, Stdio};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use tempfile::TempDir;

use support::choices::Choices;
use support::story::Setup;
use support::trace::{Protocol, Timestamps, Unit};
use support::workload::Workload;

/// `SCRATCH` stands for a temporary folder.
const JOBS: [(&str, &str); 6] = [
    ("i4", "script --itrace=i4"),
    ("b", "script --itrace=b"),
    ("sparse", "script --itrace=i500009il"),
    ("profile", "profile --format autofdo -o SCRATCH/profiles/"),
    ("report", "report --sort sym"),
    ("inject", "inject --itrace=i500009il --strip -o SCRATCH/injected.data"),
];

const PROTOCOLS: [(&str, Protocol); 4] =
    [("etm4", Protocol::Etm4), ("ete", Protocol::Ete), ("etm3", Protocol::Etm3), ("ptm", Protocol::Ptm)];

fn whole_runs(criterion: &mut Criterion) {
    if let Some(recording) = var_os("BENCH_RECORDING") {
        let symfs = var_os("BENCH_SYMFS");
        return time_jobs(criterion, "recording", recording.as_ref(), symfs.as_ref().map(Path::new));
    }
    for (name, protocol) in PROTOCOLS {
        let folder = generate(protocol);
        time_jobs(criterion, name, &folder.path().join("perf.data"), Some(&folder.path().join("sysroot")));
    }
}

/// About twenty million instructions of three processes on four CPUs.
fn generate(protocol: Protocol) -> TempDir {
    let unit = Unit { protocol, timestamps: Timestamps::KernelTime, ..Unit::default() };
    let setup = Setup { unit, cpus: vec![0, 1, 2, 3], choices: Choices::seeded(1), ..Setup::default() };
    let is_32_bit = protocol.is_32_bit_only();
    let workload = Workload { seed: 1, is_32_bit, processes: 3, functions: 600, turns: 1000, longest_turn: 40_000 };
    let folder = TempDir::new().expect("a temporary folder can be made");
    workload.record(setup, |_, _| ()).write(folder.path()).expect("the recording can be written");
    folder
}

fn time_jobs(criterion: &mut Criterion, name: &str, recording: &Path, symfs: Option<&Path>) {
    let size = recording.metadata().unwrap_or_else(|error| panic!("{}: {error}", recording.display())).len();
    let scratch = TempDir::new().expect("a temporary folder can be made");
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10).sampling_mode(SamplingMode::Flat).throughput(Throughput::Bytes(size));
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
    group.finish();
}

criterion_group!(benches, whole_runs);
criterion_main!(benches);
