//! Exact counts for each place under each chain of callers, and for each owner.

use rustc_hash::FxHashMap;

use super::symbolizer::{BlockSpan, RangeSymbols};
use super::{FlowCounts, OwnerId, Owners, PlaceId, RunCounts, Symbolizer};
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, StackId};
use crate::base::ExceptionLevel;
use crate::queue::{Context, Range};

/// A node of one owner's tree. A walk gives each before those below it.
pub struct Visit {
    /// How many callers it has.
    pub depth: usize,
    pub place: PlaceId,
    pub level: ExceptionLevel,
    pub own: FlowCounts,
    /// With everything below it.
    pub total: FlowCounts,
}

/// A node's place in the list. A parent comes before its children.
type NodeId = u32;

/// The parent of the nodes that have no known caller.
const ROOT: NodeId = NodeId::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct NodeKey {
    parent: NodeId,
    place: PlaceId,
    level: ExceptionLevel,
}

struct CallNode {
    key: NodeKey,
    /// Whose the counts are. Those of earlier owners have been set aside.
    owner: OwnerId,
    counts: FlowCounts,
}

/// The counts of each place under each chain of callers.
///
/// `Owner` is whatever of a context is to tell counts apart, such as the thread's name.
pub struct CallTree<'p, Owner> {
    pub symbolizer: Symbolizer<'p>,
    owners: Owners<'p, Owner>,
    nodes: Vec<CallNode>,
    children: FxHashMap<NodeKey, NodeId>,
    set_aside: FxHashMap<(OwnerId, NodeId), FlowCounts>,
    /// How often each range ran that lies in several places. They are split at the end.
    straddlers: FxHashMap<(OwnerId, NodeId, ExceptionLevel, BlockSpan), RunCounts>,
    /// For each stack, the nodes of its frames.
    frames: Vec<Vec<NodeId>>,
    /// The node that was last used, which is mostly the next to be.
    recent: NodeId,
    stack: StackId,
    owner: OwnerId,
    level: ExceptionLevel,
}

impl<'p, Owner: Ord> CallTree<'p, Owner> {
    pub fn new(symbolizer: Symbolizer<'p>, owner_of: impl Fn(&Context) -> Owner + 'p) -> Self {
        Self {
            symbolizer,
            owners: Owners::new(owner_of),
            nodes: Vec::new(),
            children: FxHashMap::default(),
            set_aside: FxHashMap::default(),
            straddlers: FxHashMap::default(),
            frames: Vec::new(),
            recent: ROOT,
            stack: StackId::default(),
            owner: 0,
            level: ExceptionLevel::El0,
        }
    }

    /// How many instructions it has counted.
    pub fn instructions(&self) -> u64 {
        let counts = self.nodes.iter().map(|node| &node.counts).chain(self.set_aside.values());
        counts.map(|counts| &counts.run).chain(self.straddlers.values()).map(|counts| counts.instructions).sum()
    }

    #[inline]
    fn node(&mut self, key: NodeKey) -> NodeId {
        if self.nodes.get(self.recent as usize).is_none_or(|node| node.key != key) {
            self.recent = *self.children.entry(key).or_insert_with(|| {
                self.nodes.push(CallNode { key, owner: self.owner, counts: FlowCounts::default() });
                self.nodes.len() as NodeId - 1
            });
        }
        self.recent
    }

    #[inline]
    fn counts(&mut self, key: NodeKey) -> &mut FlowCounts {
        let id = self.node(key);
        let node = &mut self.nodes[id as usize];
        if node.owner != self.owner {
            *self.set_aside.entry((node.owner, id)).or_default() += std::mem::take(&mut node.counts);
            node.owner = self.owner;
        }
        &mut node.counts
    }

    /// The key of a place under a node, with nodes between them for the functions that it is inlined in.
    #[inline]
    fn key(&mut self, parent: NodeId, place: PlaceId, level: ExceptionLevel) -> NodeKey {
        let mut key = NodeKey { parent, place: self.symbolizer.nesting(place)[0], level };
        for depth in 1..self.symbolizer.nesting(place).len() {
            key = NodeKey { parent: self.node(key), place: self.symbolizer.nesting(place)[depth], level };
        }
        key
    }

    #[inline]
    fn top(&mut self, stack: StackId) -> NodeId {
        stack.entry(&mut self.frames).last().copied().unwrap_or(ROOT)
    }

    fn split_straddlers(&mut self) {
        let mut shares = Vec::new();
        for ((owner, parent, level, span), counts) in std::mem::take(&mut self.straddlers) {
            self.owner = owner;
            shares.extend(self.symbolizer.shares(span, counts));
            for (place, share) in shares.drain(..) {
                let key = self.key(parent, place, level);
                self.counts(key).run += share;
            }
        }
    }

    /// Ends the counting, and gives the owners in order, each with a walk of its tree. Siblings come
    /// in the order of the `rank` of their places.
    pub fn walk<E>(
        &mut self,
        rank: impl Fn(PlaceId) -> usize,
        mut take: impl FnMut(&Owner, &[Visit]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.split_straddlers();
        self.children = FxHashMap::default();
        let mut by_owner = vec![Vec::new(); self.owners.all().len()];
        for (id, node) in (0..).zip(&self.nodes) {
            by_owner[node.owner as usize].push((id, node.counts));
        }
        for ((owner, id), counts) in std::mem::take(&mut self.set_aside) {
            by_owner[owner as usize].push((id, counts));
        }
        let mut slots = vec![None; self.nodes.len()];
        for (owner, id) in self.owners.all() {
            take(owner, &self.visits(std::mem::take(&mut by_owner[id as usize]), &rank, &mut slots))?;
        }
        Ok(())
    }

    /// `slots` is room for a number for each node. It is left as it is found, all `None`.
    fn visits(
        &self,
        counted: Vec<(NodeId, FlowCounts)>,
        rank: impl Fn(PlaceId) -> usize,
        slots: &mut [Option<u32>],
    ) -> Vec<Visit> {
        let key = |id: NodeId| self.nodes[id as usize].key;
        let mut members: Vec<(NodeId, FlowCounts)> = Vec::new();
        for (counted_id, counts) in counted.into_iter().filter(|(_, counts)| *counts != FlowCounts::default()) {
            let mut id = counted_id;
            while let Some(slot @ None) = slots.get_mut(id as usize) {
                *slot = Some(members.len() as u32);
                members.push((id, FlowCounts::default()));
                id = key(id).parent;
            }
            members[slots[counted_id as usize].unwrap_or_default() as usize].1 += counts;
        }

        // Each node's children now lie together, and its slot says where.
        let mut order: Vec<_> =
            (0_u32..).zip(&members).map(|(at, &(id, _))| (key(id).parent, rank(key(id).place), at)).collect();
        order.sort_unstable();
        members.iter().for_each(|&(id, _)| slots[id as usize] = None);
        let top_level = order.partition_point(|&(parent, ..)| parent != ROOT);
        for (index, &(parent, ..)) in order[..top_level].iter().enumerate().rev() {
            slots[parent as usize] = Some(index as u32);
        }

        let mut visits: Vec<Visit> = Vec::with_capacity(members.len());
        // For each open node, its ID, its visit, and its next child.
        let mut open = vec![(ROOT, 0, top_level)];
        while let Some((id, visit, next)) = open.pop() {
            if let Some(&(_, _, at)) = order.get(next).filter(|(parent, ..)| *parent == id) {
                let (child, own) = members[at as usize];
                let first_child = slots[child as usize].take().map_or(order.len(), |index| index as usize);
                let (depth, NodeKey { place, level, .. }) = (open.len(), key(child));
                open.extend([(id, visit, next + 1), (child, visits.len(), first_child)]);
                visits.push(Visit { depth, place, level, own, total: own });
            } else if let [_, .., (_, above, _)] = open[..] {
                let total = visits[visit].total;
                visits[above].total += total;
            }
        }
        visits
    }
}

impl<'p, Owner: Ord> FlowObserver<'p> for CallTree<'p, Owner> {
    #[inline]
    fn push(&mut self, stack: StackId, frame: &Frame<'p>) {
        let (parent, place) = (self.top(stack), self.symbolizer.of_frame(frame));
        let key = self.key(parent, place, frame.level);
        let node = self.node(key);
        stack.entry(&mut self.frames).push(node);
    }

    #[inline]
    fn pop(&mut self, stack: StackId) {
        self.recent = stack.entry(&mut self.frames).pop().unwrap_or(ROOT);
    }

    #[inline]
    fn call(&mut self, stack: StackId, callee: &BranchTarget<'p>) {
        let (parent, place) = (self.top(stack), self.symbolizer.of_target(callee));
        self.counts(NodeKey { parent, place: self.symbolizer.nesting(place)[0], level: self.level }).called += 1;
    }

    fn call_from_untraced(&mut self, stack: StackId, callee: &BranchTarget<'p>) {
        self.call(stack, callee);
    }

    fn attribute(&mut self, stack: StackId, context: &Context) {
        self.stack = stack;
        self.level = context.level;
        self.owner = self.owners.id(context);
    }

    #[inline]
    fn range(&mut self, range: &Range<'p>, _: &[Frame<'p>]) {
        let parent = self.top(self.stack);
        let counts = match self.symbolizer.of_range(range) {
            RangeSymbols::Within(place) => {
                let key = self.key(parent, place, self.level);
                &mut self.counts(key).run
            }
            RangeSymbols::Across(span) => self.straddlers.entry((self.owner, parent, self.level, span)).or_default(),
        };
        *counts += RunCounts::of(range);
    }
}
