//! Names code by binary, symbol and source line, looking each instruction up once.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Place, PlaceDetail, PlaceId, RunCounts};
use crate::analysis::stacks::{BranchTarget, Frame, FrameKind};
use crate::base::Address;
use crate::code::{BlockMap, InstructionRef, Program};
use crate::image::LoadedImage;
use crate::queue::Range;

/// Where a range's instructions lie.
pub enum RangeSymbols {
    Within(PlaceId),
    Across(BlockSpan),
}

/// The instructions of a range that lies in several places, by their distance from the block's waypoint.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlockSpan {
    tail: u32,
    start: u32,
    len: u32,
}

#[derive(Clone, Copy)]
struct BlockPlaces {
    first: PlaceId,
    last: PlaceId,
    tail: u32,
    is_uniform: bool,
}

/// The places of the code that leads up to one waypoint, from there backwards, each with the
/// distance at which it starts. All blocks that end at the waypoint share it.
type PlacesToWaypoint = Vec<(PlaceId, u32)>;

/// The places that have a number.
#[derive(Default)]
struct PlaceList<'p> {
    places: Vec<Place<'p>>,
    ids: FxHashMap<Place<'p>, PlaceId>,
}

/// Finds the place of each range, frame and branch target, and numbers the places.
pub struct Symbolizer<'p> {
    program: &'p Program,
    detail: PlaceDetail,
    tells_functions_apart: bool,
    shows_inlining: bool,
    /// It is shared with the symbolizers of other threads.
    list: Arc<Mutex<PlaceList<'p>>>,
    /// A copy of the start of that list.
    places: Vec<Place<'p>>,
    /// For each of those, see [`Self::nesting`].
    nestings: Vec<SmallVec<[PlaceId; 4]>>,
    /// The place that was last looked up, which is mostly the next to be.
    recent: PlaceId,
    blocks: BlockMap<Option<BlockPlaces>>,
    tails: Vec<PlacesToWaypoint>,
    /// By family of views and offset of the waypoint.
    tail_ids: FxHashMap<(usize, u32), u32>,
}

impl<'p> Symbolizer<'p> {
    pub fn new(program: &'p Program, detail: PlaceDetail) -> Self {
        Self {
            program,
            detail,
            tells_functions_apart: matches!(detail, PlaceDetail::Function),
            shows_inlining: false,
            list: Arc::default(),
            places: Vec::new(),
            nestings: Vec::new(),
            recent: PlaceId::default(),
            blocks: BlockMap::default(),
            tails: Vec::new(),
            tail_ids: FxHashMap::default(),
        }
    }

    /// Gives functions without a name, and those that share one, a place each. [`PlaceDetail::Function`] always does.
    #[must_use]
    pub fn with_functions_apart(self) -> Self {
        Self { tells_functions_apart: true, ..self }
    }

    /// Says whether an inlined function is a place of its own, within the one that it was inlined at.
    #[must_use]
    pub fn with_inlining(self, shows_inlining: bool) -> Self {
        Self { shows_inlining, ..self }
    }

    /// Another that gives each place the same number, for another thread.
    pub fn fork(&self) -> Self {
        let Self { tells_functions_apart, shows_inlining, .. } = *self;
        Self {
            tells_functions_apart,
            shows_inlining,
            list: Arc::clone(&self.list),
            ..Self::new(self.program, self.detail)
        }
    }

    /// Learns the places that its forks have numbered.
    pub fn catch_up(&mut self) {
        let list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
        for place in &list.places[self.places.len()..] {
            let mut nesting = smallvec![PlaceId(self.places.len() as u32)];
            if let Some(outer) = place.inlined_at {
                nesting.clone_from(&self.nestings[outer.index()]);
                nesting.push(list.ids[&Place { inlined_at: None, ..place.clone() }]);
            }
            self.nestings.push(nesting);
            self.places.push(place.clone());
        }
    }

    /// By [`PlaceId::index`].
    pub fn all(&self) -> &[Place<'p>] {
        &self.places
    }

    /// The frames that a place stands for, outermost first: itself, unless it is inlined. An inlined function has the
    /// same number among them wherever it is inlined.
    #[inline]
    pub fn nesting(&self, place: PlaceId) -> &[PlaceId] {
        &self.nestings[place.index()]
    }

    #[inline]
    pub fn of_range(&mut self, range: &Range<'p>) -> RangeSymbols {
        let block = self.of_block(range.first());
        if block.is_uniform {
            RangeSymbols::Within(block.first)
        } else {
            RangeSymbols::Across(BlockSpan {
                tail: block.tail,
                start: range.block.instructions(),
                len: range.instructions,
            })
        }
    }

    /// The places of a span in the order that they ran, each with its number of instructions.
    pub fn stretches(&self, BlockSpan { tail, start, len }: BlockSpan) -> impl Iterator<Item = (PlaceId, u32)> {
        let (tail, end) = (&self.tails[tail as usize], start - len);
        (0..=tail.partition_point(|&(_, from)| from < start)).rev().map_while(move |index| {
            let ((place, from), to) = (tail[index], index.checked_sub(1).map_or(0, |nearer| tail[nearer].1));
            (from > end).then(|| (place, from.min(start) - to.max(end)))
        })
    }

    /// The places of a range that lies in several, each with its share of the range's counts.
    pub fn shares(&self, span: BlockSpan, counts: RunCounts) -> impl Iterator<Item = (PlaceId, RunCounts)> {
        let times = counts.instructions / u64::from(span.len);
        let mut left = span.len;
        self.stretches(span).map(move |(place, len)| {
            left -= len;
            // Only the last instruction can be a branch.
            (place, RunCounts { instructions: times * u64::from(len), ..counts.only_if(left == 0) })
        })
    }

    #[inline]
    pub fn of_target(&mut self, target: &BranchTarget<'p>) -> PlaceId {
        match *target {
            BranchTarget::Ran(site) => self.of_block(site).first,
            BranchTarget::Interrupted { address, mapping } => {
                self.look_up(mapping.map(|mapping| &**self.program.loaded_image(mapping)), address)
            }
        }
    }

    /// Where a frame's code waits: at its call, or where the exception stopped it.
    #[inline]
    pub fn of_frame(&mut self, frame: &Frame<'p>) -> PlaceId {
        let site = frame.site;
        if frame.kind == FrameKind::Call {
            self.of_block(site).last
        } else if frame.return_address == site.address().plus(site.bytes().len() as u64) {
            self.look_up(Some(&site.view.loaded_image), site.address())
        } else {
            self.of_target(&BranchTarget::Interrupted { address: frame.return_address, mapping: frame.return_mapping })
        }
    }

    #[inline]
    fn of_block(&mut self, site: InstructionRef<'p>) -> BlockPlaces {
        match *self.blocks.entry(site.view, site.block) {
            Some(known) => known,
            None => self.survey(site),
        }
    }

    #[cold]
    fn survey(&mut self, InstructionRef { view, block: id, .. }: InstructionRef<'p>) -> BlockPlaces {
        let block = view.table.block(id);
        // Only a function's end can lie between two instructions of a block, unless lines or inlining count.
        if !self.detail.has_line() && !self.shows_inlining {
            let [first, last] = [block.offset(), block.last_offset()]
                .map(|offset| self.look_up(Some(&view.loaded_image), view.address(offset)));
            if first == last {
                return *self.blocks.entry(view, id).insert(BlockPlaces { first, last, tail: 0, is_uniform: true });
            }
        }
        let tail_id = *self.tail_ids.entry((view.code_id.index(), block.last_offset())).or_insert_with(|| {
            self.tails.push(PlacesToWaypoint::new());
            self.tails.len() as u32 - 1
        });
        let mut tail = std::mem::take(&mut self.tails[tail_id as usize]);
        let known = tail.last().map_or(0, |&(_, distance)| distance);
        let offsets = std::iter::successors(Some(block.offset()), |&offset| Some(view.table.offset_after(offset, 1)));
        let unknown: Vec<u32> = offsets.take(block.instructions().saturating_sub(known) as usize).collect();
        for (distance, offset) in (known + 1..).zip(unknown.into_iter().rev()) {
            let place = self.look_up(Some(&view.loaded_image), view.address(offset));
            tail.pop_if(|&mut (nearer, _)| nearer == place);
            tail.push((place, distance));
        }
        let first = tail.partition_point(|&(_, distance)| distance < block.instructions());
        let places = BlockPlaces { first: tail[first].0, last: tail[0].0, tail: tail_id, is_uniform: first == 0 };
        self.tails[tail_id as usize] = tail;
        *self.blocks.entry(view, id).insert(places)
    }

    fn look_up(&mut self, loaded_image: Option<&'p LoadedImage>, address: Address) -> PlaceId {
        let Some(loaded_image) = loaded_image else { return self.number(Place::default()) };
        let mut place = Place::at(loaded_image, address, self.detail, self.tells_functions_apart);
        let calls = if self.shows_inlining { loaded_image.inlined_calls(address) } else { Vec::new() };
        let own_line = place.line.take();
        for call in calls {
            let binary = place.binary.filter(|_| matches!(self.detail, PlaceDetail::Chosen { .. }));
            let outer = self.number(Place { line: call.line.filter(|_| self.detail.has_line()), ..place });
            place = Place { binary, symbol: self.detail.has_symbol().then_some(call.function), ..Place::default() };
            place.inlined_at = Some(outer);
        }
        self.number(Place { line: own_line, ..place })
    }

    fn number(&mut self, place: Place<'p>) -> PlaceId {
        if self.places.get(self.recent.index()) != Some(&place) {
            let mut list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
            if place.inlined_at.is_some() {
                list.number(Place { inlined_at: None, ..place.clone() });
            }
            self.recent = list.number(place);
            drop(list);
            if self.recent.index() >= self.places.len() {
                self.catch_up();
            }
        }
        self.recent
    }
}

impl<'p> PlaceList<'p> {
    fn number(&mut self, place: Place<'p>) -> PlaceId {
        *self.ids.entry(place).or_insert_with_key(|place| {
            self.places.push(place.clone());
            PlaceId(self.places.len() as u32 - 1)
        })
    }
}
