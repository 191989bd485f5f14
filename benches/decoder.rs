//! Times one small trace in a new `Decoder`, and in one that has seen the code, as a fuzzer's has.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use csdecode::{Address, Decoder, Etm4Registers, MemoryRegion, Packet, Protocol};

const CODE_BYTES: usize = 4 << 20;
const BLOCKS: usize = 4000;
/// The distance from one block to the next, in instructions.
const SPACING: usize = 256;

/// A64 code at 0x1000. Each block is seven NOPs and a conditional branch to the next.
fn code() -> MemoryRegion {
    const NOP: u32 = 0xd503_201f;
    const BRANCH_IF_EQUAL: u32 = 0x5400_0000 | (SPACING as u32 - 7) << 5;
    let opcodes = (0..CODE_BYTES / 4).map(|index| if index % SPACING == 7 { BRANCH_IF_EQUAL } else { NOP });
    MemoryRegion::new(Address(0x1000), Vec::from_iter(opcodes.flat_map(u32::to_le_bytes)))
}

/// A sync point, Trace Info, Trace On, the address 0x1000, and an E atom for each block.
fn trace() -> Vec<u8> {
    [&[0; 11][..], &[0x80, 0x01, 0x00, 0x04, 0x82, 0x00, 0x08, 0x00, 0x00, 0x30], &[0xf7; BLOCKS]].concat()
}

fn small_trace(criterion: &mut Criterion) {
    let (mut code, trace) = (code(), trace());
    let mut decode = |decoder: &mut Decoder| {
        let summary = decoder.decode(&trace, &mut code, |packet| {
            if let Packet::Range(range) = packet {
                black_box(range.last().address());
            }
        });
        assert_eq!(summary.instructions, 8 * BLOCKS as u64);
    };
    let new_decoder = || Decoder::new(Protocol::Etm4(Etm4Registers::default()));

    let mut group = criterion.benchmark_group("small trace");
    group.bench_function("cold", |bencher| bencher.iter(|| decode(&mut new_decoder())));
    let mut decoder = new_decoder();
    group.bench_function("warm", |bencher| bencher.iter(|| decode(&mut decoder)));
    group.finish();
}

criterion_group!(benches, small_trace);
criterion_main!(benches);
