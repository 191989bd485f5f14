//! Runs a test program, with its conditions decided by a pattern or by chance.

use super::choices::Choices;
use super::path::{Kind, Location, Step};
use super::program::Program;

/// One thread's endless walk. A return from the first function goes back to its start.
#[derive(Clone)]
pub struct Walker<'a> {
    program: &'a Program,
    start: Location,
    at: Location,
    stack: Vec<Location>,
    pattern: std::iter::Cycle<std::str::Chars<'a>>,
    choices: Choices,
}

impl Program {
    /// Conditions fail, unless the walker is given a pattern or a seed.
    pub fn start(&self, label: &str) -> Walker<'_> {
        let start = self.location(label);
        let (pattern, choices) = ("".chars().cycle(), Choices::plain());
        Walker { program: self, start, at: start, stack: Vec::new(), pattern, choices }
    }
}

impl<'a> Walker<'a> {
    /// Conditions pass (`E`) and fail (`N`) as in `pattern`, over and over.
    pub fn deciding(self, pattern: &'a str) -> Self {
        Self { pattern: pattern.chars().cycle(), ..self }
    }

    pub fn seeded(self, seed: u64) -> Self {
        Self { choices: Choices::seeded(seed), ..self }
    }

    pub fn steps(&mut self, count: usize) -> Vec<Step> {
        (0..count).map(|_| self.step()).collect()
    }

    /// Runs up to and including the `count`th waypoint from here.
    pub fn blocks(&mut self, count: usize) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..count {
            steps.extend(self.through(|step| step.kind.is_waypoint()));
        }
        steps
    }

    /// Runs up to and including the first step that satisfies `is_last`.
    pub fn through(&mut self, is_last: impl Fn(&Step) -> bool) -> Vec<Step> {
        let mut steps = vec![self.step()];
        while !steps.last().is_some_and(&is_last) {
            steps.push(self.step());
        }
        steps
    }

    pub fn step(&mut self) -> Step {
        let instruction = self.program.instruction_at(self.at.address);
        let (kind, after) = (instruction.operation.kind(), self.at.plus(instruction.size));
        let passed = !instruction.operation.is_conditional(self.at.isa) || self.decide();
        let next = match kind {
            Kind::Return | Kind::ExceptionReturn => self.stack.pop().unwrap_or(self.start),
            _ if passed && kind.is_branch() => self.program.location(self.choices.pick::<String>(&instruction.targets)),
            _ => after,
        };
        if kind.is_call() {
            self.stack.push(after);
        }
        let at = std::mem::replace(&mut self.at, next);
        Step { at, size: instruction.size, kind, passed, next }
    }

    /// By chance, each branch has a bias of its own, so that both long runs and mixed atoms occur.
    fn decide(&mut self) -> bool {
        match (self.pattern.next(), self.at.address / 4 % 3) {
            (Some(atom), _) => atom == 'E',
            (None, 0) => self.choices.one_in(2),
            (None, 1) => self.choices.one_in(8),
            (None, _) => self.choices.below(8) != 0,
        }
    }
}
