//! Numbers whatever of a context tells counts apart.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::queue::Context;

/// An owner's number, from 0 in the order in which they first run.
pub type OwnerId = u32;

/// The owners that have run. `Owner` is whatever of a context is to tell counts apart, such as the thread's name.
pub struct Owners<'p, Owner> {
    owner_of: Box<dyn Fn(&Context) -> Owner + 'p>,
    ids: BTreeMap<Owner, OwnerId>,
    contexts: FxHashMap<Context, OwnerId>,
}

impl<'p, Owner: Ord> Owners<'p, Owner> {
    pub fn new(owner_of: impl Fn(&Context) -> Owner + 'p) -> Self {
        Self { owner_of: Box::new(owner_of), ids: BTreeMap::new(), contexts: FxHashMap::default() }
    }

    pub fn id(&mut self, context: &Context) -> OwnerId {
        *self.contexts.entry(*context).or_insert_with(|| {
            let next = self.ids.len() as OwnerId;
            *self.ids.entry((self.owner_of)(context)).or_insert(next)
        })
    }

    /// In the owners' own order.
    pub fn all(&self) -> impl ExactSizeIterator<Item = (&Owner, OwnerId)> {
        self.ids.iter().map(|(owner, &id)| (owner, id))
    }
}
