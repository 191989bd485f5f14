//! Programs made up from a seed.

use super::choices::Choices;
use super::opcodes::Operation;
use super::path::Isa;
use super::program::Program;

/// Keeps a function within reach of the narrowest conditional branch.
const MOST_BLOCKS: usize = 7;
const LONGEST_BLOCK: usize = 7;
/// A program this large is for measuring speed, which a system call every few blocks would distort.
const MANY_FUNCTIONS: usize = 100;

/// A program of `functions` functions named `f0`, `f1` and so on, each in one of `isas`.
///
/// Calls go only to later functions and backward jumps are conditional, so a walk from `f0` keeps moving.
pub fn random_program(seed: u64, base: u64, isas: &[Isa], functions: usize) -> Program {
    let mut author = Author { choices: Choices::seeded(seed), functions };
    (0..functions).fold(Program::at(base), |program, index| {
        let isa = *author.choices.pick(isas);
        author.function(program.function_in(isa, &format!("f{index}")), index)
    })
}

struct Author {
    choices: Choices,
    functions: usize,
}

impl Author {
    fn function(&mut self, mut program: Program, index: usize) -> Program {
        let blocks = 2 + self.choices.below(MOST_BLOCKS - 1);
        let labels: Vec<String> = (0..=blocks).map(|block| format!("f{index}.{block}")).collect();
        let callees: Vec<String> = (index + 1..self.functions).map(|callee| format!("f{callee}")).collect();
        for block in 0..blocks {
            program = program.label(&labels[block]);
            for _ in 0..self.choices.below(LONGEST_BLOCK + 1) {
                let operation = *self.choices.pick(&[Operation::Nop, Operation::Add(block as u8), Operation::AddIf]);
                program = program.spelt(operation, self.choices.below(12), Vec::new());
            }
            let (operation, targets) = self.block_end(&labels, block, &callees);
            program = program.spelt(operation, self.choices.below(12), targets);
        }
        program.label(&labels[blocks]).spelt(Operation::Return, self.choices.below(12), Vec::new())
    }

    fn block_end(&mut self, labels: &[String], block: usize, callees: &[String]) -> (Operation, Vec<String>) {
        let ahead = &labels[block + 1..];
        let (operation, candidates, count) = match self.choices.below(32) {
            0 => (Operation::Isb, ahead, 0),
            1 if self.functions < MANY_FUNCTIONS => (Operation::Svc, ahead, 0),
            2..=3 => (Operation::Jump, ahead, 1),
            4..=5 => (Operation::IndirectJump, ahead, 3),
            6..=8 if !callees.is_empty() => (Operation::IndirectCall, callees, 3),
            9..=15 if !callees.is_empty() => (Operation::Call, callees, 1),
            16..=19 => (Operation::JumpIf, &labels[block..=block], 1),
            _ => (Operation::JumpIf, ahead, 1),
        };
        (operation, (0..count).map(|_| self.choices.pick(candidates).clone()).collect())
    }
}
