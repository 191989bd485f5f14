//! The blocks that a reader of branch lists finds in a binary's file.

use crate::base::Address;
use crate::image::Image;
use crate::isa::{self, Isa, Kind, Target, Waypoints};

/// The most instructions without a waypoint that are believed to be code.
const LONGEST_FILE_BLOCK: usize = 1 << 16;

/// The instructions from some ELF address up to the next branch or ISB.
#[derive(Clone, Copy)]
pub struct FileBlock {
    /// The address of that waypoint.
    pub last: u64,
    pub kind: Kind,
    /// Where the code goes on if the waypoint is no branch, or is not taken.
    pub next: Target,
    /// Where a direct branch leads, unless it still waits for a relocation.
    pub target: Option<Target>,
}

impl FileBlock {
    /// `None` if the file has no code there that reaches a waypoint.
    pub fn at(image: &Image, start: Target) -> Option<Self> {
        let (mut code, mut last) = (image.code_from(start.address.0)?, start.address);
        for _ in 0..LONGEST_FILE_BLOCK {
            let instruction = isa::classify(start.isa, code, last, Waypoints::default())?;
            let address = last.plus(instruction.size.into());
            if instruction.kind != Kind::Plain {
                let target = instruction.target.filter(|target| target.address != last || !image.is_relocatable());
                return Some(Self { last: last.0, kind: instruction.kind, next: Target { address, ..start }, target });
            }
            code = code.get(instruction.size.into()..)?;
            last = address;
        }
        None
    }

    pub fn is_taken(&self, executed: bool) -> bool {
        executed && self.kind != Kind::Marker
    }
}

/// An address as a list has it, with bit 0 set for Thumb code.
pub fn marked(target: Target) -> u64 {
    target.address.0 | u64::from(target.isa == Isa::T32)
}

/// The reverse of [`marked`].
pub fn unmarked(image: &Image, address: u64) -> Target {
    Target { address: Address(address & !1), isa: image.isa_of(address) }
}
