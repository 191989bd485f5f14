//! Times each stage of decoding on one thread, with the block tables already filled.

#[path = "../tests/support/mod.rs"]
pub mod support;

mod inputs;

use std::path::Path;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, criterion_group, criterion_main};
use csdecode::{OpenOptions, Sampling, stages};

fn each_stage(criterion: &mut Criterion) {
    inputs::for_each(criterion, time_stages);
}

fn time_stages(group: &mut BenchmarkGroup<WallTime>, path: &Path, symfs: Option<&Path>) {
    let options = symfs.into_iter().fold(OpenOptions::new(), OpenOptions::symfs);
    let recording = options.open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let sources = stages::sources(&recording);
    assert!(stages::follow(&recording) > 0, "no instruction can be decoded; BENCH_SYMFS names the binaries");

    group.bench_function("read", |bencher| bencher.iter(|| stages::read(path)));
    group.bench_function("deformat", |bencher| bencher.iter(|| stages::deformat(&recording)));
    group.bench_function("parse", |bencher| bencher.iter(|| stages::parse(&sources)));
    group.bench_function("up to follow", |bencher| bencher.iter(|| stages::follow(&recording)));
    group.bench_function("up to count", |bencher| bencher.iter(|| stages::count(&recording)));
    let sampling = Sampling::instructions(4);
    group.bench_function("up to samples", |bencher| bencher.iter(|| recording.samples(sampling).count()));
}

criterion_group!(benches, each_stage);
criterion_main!(benches);
