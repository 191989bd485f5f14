//! Random programs that share a machine, with the truth about what each CPU ran.

use std::collections::BTreeMap;

use super::choices::Choices;
use super::path::{Isa, Kind, Step};
use super::program::Program;
use super::random_program::random_program;
use super::story::{Setup, Story, TraceIds};
use super::trace::{Protocol, ThreadIn};

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub seed: u64,
    /// Whether the programs mix A32 and T32 rather than use A64.
    pub is_32_bit: bool,
    pub processes: usize,
    pub functions: usize,
    /// How often a process gets a CPU.
    pub turns: usize,
    /// The most instructions between two interrupts.
    pub longest_turn: usize,
}

/// Instructions that ran with no pause between them. An exception follows the last.
pub struct Turn {
    pub tid: i32,
    pub steps: Vec<Step>,
}

impl Workload {
    pub const FIRST_PID: i32 = 700;

    /// Each process's program. Several may lie at the same address.
    pub fn programs(&self) -> Vec<Program> {
        let (isas, bases): (&[_], &[_]) = if self.is_32_bit {
            (&[Isa::A32, Isa::T32], &[0x1_0000, 0xb7ff_f000])
        } else {
            (&[Isa::A64], &[0x40_0000, 0xaaaa_ffff_f000])
        };
        let seeds = (0..self.processes as u64).map(|index| self.seed.wrapping_add(index));
        seeds.map(|seed| random_program(seed, *Choices::seeded(!seed).pick(bases), isas, self.functions)).collect()
    }

    /// Runs the processes in user mode, and tells `observe` of each turn and its CPU.
    pub fn record(&self, setup: Setup, mut observe: impl FnMut(u32, Turn)) -> Story {
        let mut choices = Choices::seeded(self.seed);
        let programs = self.programs();
        let cpus = setup.cpus.clone();
        let can_share_sink = setup.unit.protocol != Protocol::Ete && setup.trace_ids != TraceIds::PerSink;
        let shares_sink = can_share_sink && choices.one_in(2);
        let needs_switches = setup.unit.thread_in == ThreadIn::Nowhere;
        let mut running = BTreeMap::new();
        let mut story = Story::new(setup);
        let mut walkers = BTreeMap::new();
        for (pid, program) in (Self::FIRST_PID..).zip(&programs) {
            story.launch(pid, &format!("random{pid}"), program);
            walkers.insert(pid, program.start("f0").seeded(self.seed));
        }
        for _ in 0..self.turns {
            let (cpu, tid) = (*choices.pick(&cpus), Self::FIRST_PID + choices.below(self.processes) as i32);
            let previous = running.insert(cpu, tid).unwrap_or(0);
            if needs_switches && previous != tid {
                story.switch(cpu, previous, tid);
            }
            let walker = walkers.get_mut(&tid).expect("every process has a walker");
            let steps = walker.steps(1 + choices.below(self.longest_turn));
            for stretch in steps.split_inclusive(|step| step.kind == Kind::SystemCall) {
                story.cpu(cpu).thread(tid).run(stretch).leave();
                story.wait(50);
                observe(cpu, Turn { tid, steps: stretch.to_vec() });
            }
            if choices.one_in(8) {
                story.flush_sink(cpu, if shares_sink { &cpus } else { std::slice::from_ref(&cpu) });
            }
        }
        story
    }
}
