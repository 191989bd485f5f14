//! Small x86 programs, written out or made at random, and the paths that they take.

use std::collections::BTreeMap;

use object::elf;

use super::{X86Kind, X86Step};
use crate::support::choices::Choices;
use crate::support::elf::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION};

/// An instruction. A direct branch has the index of its target among all the program's instructions.
#[derive(Clone, Copy, Debug)]
pub enum X86Op {
    Plain(&'static [u8]),
    Jcc(usize),
    Jmp(usize),
    Call(usize),
    JmpRegister,
    CallRegister,
    Ret,
    Syscall,
    Sysret,
    Iret,
}

pub const NOP: X86Op = X86Op::Plain(&[0x90]);

/// Instructions of many lengths that mean the same in both modes: `rep movsb`, VEX, EVEX, XOP and `xbegin` among them.
const PLAIN: [&[u8]; 9] = [
    &[0x90],
    &[0x89, 0xc8],
    &[0xf3, 0xa4],
    &[0xc5, 0xf8, 0x77],
    &[0xb8, 0xc3, 0xe8, 0x74, 0xff],
    &[0x62, 0xf1, 0x7c, 0x48, 0x58, 0xc1],
    &[0x8f, 0xe8, 0x78, 0xc2, 0xc1, 0x07],
    &[0xc7, 0xf8, 0, 0, 0, 0],
    &[0x66, 0x66, 0x66, 0x66, 0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];
/// `movabs`, and with APX's REX2 prefix `mov`, `movabs` and `movzx`.
const PLAIN_64: [&[u8]; 4] = [
    &[0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8],
    &[0xd5, 0x58, 0x89, 0xc8],
    &[0xd5, 0x18, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8],
    &[0xd5, 0xd0, 0xb6, 0xc1],
];

impl X86Op {
    /// Its bytes, less the four of a direct branch's distance; its kind; and that branch's target.
    fn parts(self) -> (&'static [u8], X86Kind, Option<usize>) {
        match self {
            Self::Plain(bytes) => (bytes, X86Kind::Plain, None),
            Self::Jcc(target) => (&[0x0f, 0x84], X86Kind::Conditional, Some(target)),
            Self::Jmp(target) => (&[0xe9], X86Kind::Jump, Some(target)),
            Self::Call(target) => (&[0xe8], X86Kind::Call, Some(target)),
            Self::JmpRegister => (&[0xff, 0xe0], X86Kind::IndirectJump, None),
            Self::CallRegister => (&[0xff, 0xd0], X86Kind::IndirectCall, None),
            Self::Ret => (&[0xc3], X86Kind::Return, None),
            Self::Syscall => (&[0x0f, 0x05], X86Kind::SystemCall, None),
            Self::Sysret => (&[0x48, 0x0f, 0x07], X86Kind::KernelExit, None),
            Self::Iret => (&[0x48, 0xcf], X86Kind::KernelExit, None),
        }
    }

    fn size(self) -> u8 {
        let (bytes, _, target) = self.parts();
        bytes.len() as u8 + if target.is_some() { 4 } else { 0 }
    }
}

/// Functions that lie one after another.
pub struct X86Program {
    ops: Vec<X86Op>,
    /// The address of each instruction, and then the end of the code.
    addresses: Vec<u64>,
    /// By the index of their first instruction.
    functions: BTreeMap<usize, String>,
}

impl X86Program {
    pub fn new(base: u64, functions: &[(&str, &[X86Op])]) -> Self {
        let mut program = Self { ops: Vec::new(), addresses: vec![base], functions: BTreeMap::new() };
        for (name, ops) in functions {
            program.functions.insert(program.ops.len(), (*name).to_owned());
            for &op in *ops {
                program.addresses.push(program.at(program.ops.len()) + u64::from(op.size()));
                program.ops.push(op);
            }
        }
        program
    }

    /// Direct jumps and calls only go forwards, so every loop makes packets.
    pub fn random(base: u64, is_32_bit: bool, choices: &mut Choices) -> Self {
        const FUNCTIONS: usize = 8;
        const LENGTH: usize = 24;
        let mut op = |index: usize| {
            let (start, left) = (index - index % LENGTH, LENGTH - 1 - index % LENGTH);
            let later_functions = FUNCTIONS - 1 - index / LENGTH;
            match choices.below(24) {
                _ if left == 0 => X86Op::Ret,
                // One that goes to the next instruction could be traced either way.
                0..=4 => Some(start + choices.below(LENGTH)).filter(|&to| to != index + 1).map_or(NOP, X86Op::Jcc),
                5 => X86Op::Jmp(index + 1 + choices.below(left)),
                6 | 7 if later_functions > 0 => X86Op::Call(start + LENGTH * (1 + choices.below(later_functions))),
                8 => *choices.pick(&[X86Op::Call(index + 1), X86Op::Syscall, X86Op::JmpRegister, X86Op::Ret]),
                9 => X86Op::CallRegister,
                10 if !is_32_bit => X86Op::Plain(PLAIN_64[choices.below(PLAIN_64.len())]),
                _ => X86Op::Plain(PLAIN[choices.below(PLAIN.len())]),
            }
        };
        let ops: Vec<_> = (0..FUNCTIONS * LENGTH).map(&mut op).collect();
        let names: Vec<_> = (0..FUNCTIONS).map(|number| format!("f{number}")).collect();
        Self::new(base, &names.iter().map(String::as_str).zip(ops.chunks(LENGTH)).collect::<Vec<_>>())
    }

    /// The address of an instruction.
    pub fn at(&self, index: usize) -> u64 {
        self.addresses[index]
    }

    pub fn code(&self) -> Vec<u8> {
        let bytes = self.ops.iter().enumerate().flat_map(|(index, op)| {
            let (bytes, _, target) = op.parts();
            let distance = target.map(|target| self.at(target).wrapping_sub(self.at(index + 1)) as u32);
            bytes.iter().copied().chain(distance.into_iter().flat_map(u32::to_le_bytes))
        });
        bytes.collect()
    }

    /// The bytes of an instruction.
    pub fn bytes_of(&self, index: usize) -> Vec<u8> {
        self.code()[(self.at(index) - self.at(0)) as usize..][..self.ops[index].size().into()].to_vec()
    }

    pub fn elf(&self) -> Vec<u8> {
        let base = self.at(0);
        let mut file = ElfBuilder::new(elf::EM_X86_64, Some(base - CODE_OFFSET)).section(".text", CODE, &self.code());
        let ends = self.functions.keys().skip(1).copied().chain([self.ops.len()]);
        for ((&start, name), end) in self.functions.iter().zip(ends) {
            file = file.symbol(name, FUNCTION, self.at(start) - base, self.at(end) - self.at(start));
        }
        file.build()
    }

    /// The instruction with this index, going on to `next`.
    pub fn step(&self, index: usize, next: u64) -> X86Step {
        X86Step { at: self.at(index), size: self.ops[index].size(), kind: self.ops[index].parts().1, next }
    }

    /// The steps from each of these instructions to the next. The last is only where they lead.
    pub fn path(&self, indices: &[usize]) -> Vec<X86Step> {
        indices.windows(2).map(|pair| self.step(pair[0], self.at(pair[1]))).collect()
    }

    /// A path from the first instruction. Now and then a return goes elsewhere than to its caller.
    pub fn walk(&self, length: usize, choices: &mut Choices) -> Vec<X86Step> {
        let entries: Vec<_> = self.functions.keys().copied().collect();
        let (mut indices, mut callers) = (vec![0], Vec::new());
        for _ in 0..length {
            let index = indices[indices.len() - 1];
            let next = match self.ops[index] {
                X86Op::Jcc(target) if choices.one_in(2) => target,
                X86Op::Jmp(target) | X86Op::Call(target) => target,
                X86Op::JmpRegister | X86Op::CallRegister => *choices.pick(&entries),
                X86Op::Ret => callers.pop().filter(|_| !choices.one_in(20)).unwrap_or_else(|| *choices.pick(&entries)),
                _ => index + 1,
            };
            if matches!(self.ops[index], X86Op::Call(_) | X86Op::CallRegister) && next != index + 1 {
                callers.push(index + 1);
            }
            indices.push(next);
        }
        self.path(&indices)
    }
}
