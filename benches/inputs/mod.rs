//! What the benchmarks decode: trace that is generated for each protocol, unless `BENCH_RECORDING` names a recording.
//! `BENCH_SYMFS` then says where its binaries are.

use std::env::var_os;
use std::path::Path;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use tempfile::TempDir;

use crate::support::choices::Choices;
use crate::support::story::Setup;
use crate::support::trace::{Protocol, Timestamps, Unit};
use crate::support::workload::Workload;

const PROTOCOLS: [(&str, Protocol); 4] =
    [("etm4", Protocol::Etm4), ("ete", Protocol::Ete), ("etm3", Protocol::Etm3), ("ptm", Protocol::Ptm)];

/// Calls `time` with a group for each recording, its path and its `--symfs`. Throughput is in bytes of perf.data.
pub fn for_each(criterion: &mut Criterion, time: fn(&mut BenchmarkGroup<WallTime>, &Path, Option<&Path>)) {
    let mut run = |name: &str, recording: &Path, symfs: Option<&Path>| {
        let size = recording.metadata().unwrap_or_else(|error| panic!("{}: {error}", recording.display())).len();
        let mut group = criterion.benchmark_group(name);
        group.sample_size(10).sampling_mode(SamplingMode::Flat).throughput(Throughput::Bytes(size));
        time(&mut group, recording, symfs);
        group.finish();
    };
    if let Some(recording) = var_os("BENCH_RECORDING") {
        return run("recording", recording.as_ref(), var_os("BENCH_SYMFS").as_ref().map(Path::new));
    }
    for (name, protocol) in PROTOCOLS {
        let folder = generate(protocol);
        run(name, &folder.path().join("perf.data"), Some(&folder.path().join("sysroot")));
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
