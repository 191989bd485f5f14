//! An address together with the image that was mapped there.

use super::InstructionRef;
use crate::base::Address;
use crate::image::LoadedImage;

/// An address, with the mapping that holds it if one does.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub address: Address,
    pub loaded_image: Option<&'a LoadedImage>,
}

impl<'p> Location<'p> {
    /// The other end of a branch at the start or end of trace.
    pub const NOWHERE: Self = Self { address: Address(0), loaded_image: None };
}

impl<'p> From<InstructionRef<'p>> for Location<'p> {
    fn from(instruction: InstructionRef<'p>) -> Self {
        Self { address: instruction.address(), loaded_image: Some(&instruction.view.loaded_image) }
    }
}
