//! Sequences of packets that only rare trace makes.

use super::{BranchFilter, BranchSample, InstructionSample, SampleConsumer, Sampler, Sampling};
use crate::base::Cpu;
use crate::code::Program;
use crate::queue::{AtomString, BlockPath, Context, Loss, Packet};

/// A64's `b .`.
const LOOP: u32 = 0x1400_0000;

#[derive(Default)]
struct BranchOwners {
    current: Cpu,
    owners: Vec<Cpu>,
}

impl SampleConsumer<'_> for BranchOwners {
    fn attribute(&mut self, context: &Context, _time: u64) {
        self.current = context.cpu;
    }

    fn branch(&mut self, _: &BranchSample<'_>) {
        self.owners.push(self.current);
    }

    fn instruction(&mut self, _: &InstructionSample<'_, '_>) {}

    fn loss(&mut self, _: &Loss) {}
}

#[test]
fn a_pending_branch_keeps_its_owner_through_contexts_that_run_nothing() {
    let program = Program::of_a64(&[LOOP]);
    let view = program.a64_view();
    let (block, atoms) = (view.table.block_at(0).unwrap(), AtomString(0b11));
    let run = Packet::Path(BlockPath { view: view.id, first: block, last: block, instructions: 1, atoms, count: 1 });
    let on = |cpu| Packet::Context(Context { cpu: Cpu(cpu), ..Context::UNKNOWN });

    let mut sampler = Sampler::new(&program, Sampling { branches: Some(BranchFilter::All), ..Sampling::default() });
    let mut consumer = BranchOwners::default();
    [on(1), run, on(2), on(3), run, run].iter().for_each(|packet| sampler.take_packet(packet, &mut consumer));
    assert_eq!(consumer.owners, [Cpu(1), Cpu(3)]);
}
