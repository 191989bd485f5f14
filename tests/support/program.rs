//! Tiny programs with labels, assembled at a fixed address.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use object::elf::{EM_AARCH64, EM_ARM};

use super::elf::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION};
use super::opcodes::Operation;
use super::path::{Isa, Location};

#[derive(Clone, Debug)]
pub struct Instruction {
    pub at: Location,
    pub size: u8,
    pub operation: Operation,
    spelling: usize,
    /// The labels that the instruction may go to.
    pub targets: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub base: u64,
    end: Location,
    instructions: Vec<Instruction>,
    labels: HashMap<String, Location>,
    functions: Vec<String>,
}

impl Program {
    /// An empty A64 program whose code will start at `base`, a multiple of the page size.
    pub fn at(base: u64) -> Self {
        let end = Location { address: base, isa: Isa::A64 };
        Self { base, end, instructions: Vec::new(), labels: HashMap::new(), functions: Vec::new() }
    }

    pub fn function(self, name: &str) -> Self {
        let isa = self.end.isa;
        self.function_in(isa, name)
    }

    pub fn function_in(mut self, isa: Isa, name: &str) -> Self {
        if !self.end.address.is_multiple_of(4) {
            self = self.nops(1);
        }
        self.end.isa = isa;
        self.functions.push(name.to_owned());
        self.label(name)
    }

    pub fn label(mut self, name: &str) -> Self {
        assert!(self.labels.insert(name.to_owned(), self.end).is_none(), "{name} is defined twice");
        self
    }

    pub fn nops(self, count: usize) -> Self {
        (0..count).fold(self, |program, _| program.then(Operation::Nop))
    }

    pub fn jump(self, label: &str) -> Self {
        self.branch(Operation::Jump, label)
    }

    pub fn jump_if(self, label: &str) -> Self {
        self.branch(Operation::JumpIf, label)
    }

    pub fn call(self, label: &str) -> Self {
        self.branch(Operation::Call, label)
    }

    pub fn ret(self) -> Self {
        self.then(Operation::Return)
    }

    pub fn then(self, operation: Operation) -> Self {
        self.spelt(operation, 0, Vec::new())
    }

    pub fn branch(self, operation: Operation, label: &str) -> Self {
        self.spelt(operation, 0, vec![label.to_owned()])
    }

    pub fn spelt(mut self, operation: Operation, spelling: usize, targets: Vec<String>) -> Self {
        let size = operation.assemble(spelling, self.end, self.end).len() as u8;
        self.instructions.push(Instruction { at: self.end, size, operation, spelling, targets });
        self.end = self.end.plus(size);
        self
    }

    pub fn location(&self, label: &str) -> Location {
        *self.labels.get(label).unwrap_or_else(|| panic!("no label {label}"))
    }

    pub fn address(&self, label: &str) -> u64 {
        self.location(label).address
    }

    pub fn instruction_at(&self, address: u64) -> &Instruction {
        let index = self.instructions.binary_search_by_key(&address, |instruction| instruction.at.address);
        &self.instructions[index.unwrap_or_else(|_| panic!("no instruction at {address:#x}"))]
    }

    pub fn code(&self) -> Vec<u8> {
        let assemble = |instruction: &Instruction| {
            let target = instruction.targets.first().map_or(instruction.at, |label| self.location(label));
            instruction.operation.assemble(instruction.spelling, instruction.at, target)
        };
        self.instructions.iter().flat_map(assemble).collect()
    }

    /// Differs whenever the code or a function's name does.
    pub fn build_id(&self) -> [u8; 20] {
        let mut hasher = DefaultHasher::new();
        (self.base, self.code(), &self.functions).hash(&mut hasher);
        std::array::from_fn(|index| {
            index.hash(&mut hasher);
            hasher.finish() as u8
        })
    }

    pub fn elf(&self) -> Vec<u8> {
        let ends = self.functions.iter().skip(1).map(|name| self.address(name)).chain([self.end.address]);
        let machine = if self.end.isa == Isa::A64 { EM_AARCH64 } else { EM_ARM };
        let mut file =
            ElfBuilder::new(machine, Some(self.base.wrapping_sub(CODE_OFFSET))).section(".text", CODE, &self.code());
        for (name, end) in self.functions.iter().zip(ends) {
            let Location { address, isa } = self.location(name);
            file = file.symbol(name, FUNCTION, (address - self.base) | u64::from(isa == Isa::T32), end - address);
        }
        file.whole_build_id(self.build_id()).build()
    }
}
