//! What led into a range.

/// How much is counted of what leads into each range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OriginDetail {
    /// Nothing.
    #[default]
    Ignored,
    /// Which ranges a return entered, where a jump of the function leads to the same place.
    SharedReturns,
    /// The branch before every range.
    Branches,
}

/// What led into a range. `P` is the place of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin<P> {
    /// A return, with [`OriginDetail::SharedReturns`].
    SharedReturn,
    /// A taken branch, with [`OriginDetail::Branches`]. `from` is `None` in other or unknown code.
    Branch { from: Option<P>, is_return: bool },
}

impl<P> Origin<P> {
    /// The same origin, with its place written another way.
    pub fn relocated<Q>(self, place: impl FnOnce(P) -> Option<Q>) -> Origin<Q> {
        match self {
            Self::SharedReturn => Origin::SharedReturn,
            Self::Branch { from, is_return } => Origin::Branch { from: from.and_then(place), is_return },
        }
    }
}

/// A range with what led into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EnteredRange<P> {
    pub first: P,
    pub last: P,
    pub origin: Origin<P>,
}
