//! Names code by binary, symbol and source line, looking each instruction up once.

use rustc_hash::FxHashMap;

use crate::analysis::stacks::{BranchTarget, Frame, FrameKind};
use crate::base::Address;
use crate::code::{BlockMap, InstructionRef, Program};
use crate::image::{LoadedImage, SourceLine};
use crate::queue::Range;

/// What tells places apart.
#[derive(Clone, Copy)]
pub enum PlaceDetail {
    Chosen {
        binary: bool,
        symbol: bool,
        line: bool,
    },
    /// The symbol, or the binary where there is none.
    Function,
}

/// A binary, a function or a line of source. What is not asked for, or not known, is `None`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Place<'p> {
    pub binary: Option<&'p str>,
    pub symbol: Option<&'p str>,
    pub line: Option<SourceLine>,
}

/// A place's number in its [`Symbolizer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlaceId(u32);

impl PlaceId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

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

/// Finds the place of each range, frame and branch target, and numbers the places.
pub struct Symbolizer<'p> {
    program: &'p Program,
    detail: PlaceDetail,
    places: Vec<Place<'p>>,
    ids: FxHashMap<Place<'p>, PlaceId>,
    blocks: BlockMap<Option<BlockPlaces>>,
    tails: Vec<PlacesToWaypoint>,
    /// By family of views and offset of the waypoint.
    tail_ids: FxHashMap<(usize, u32), u32>,
}

impl Place<'_> {
    /// For [`PlaceDetail::Function`]: the symbol, or the binary's file name in brackets.
    pub fn function_name(&self) -> String {
        match (self.symbol, self.binary) {
            (Some(symbol), _) => symbol.to_owned(),
            (None, Some(binary)) if binary.starts_with('[') => binary.to_owned(),
            (None, binary) => format!("[{}]", binary.and_then(|path| path.rsplit('/').next()).unwrap_or("unknown")),
        }
    }
}

impl<'p> Symbolizer<'p> {
    pub fn new(program: &'p Program, detail: PlaceDetail) -> Self {
        let (ids, blocks, tail_ids) = Default::default();
        Self { program, detail, places: Vec::new(), ids, blocks, tails: Vec::new(), tail_ids }
    }

    /// By [`PlaceId::index`].
    pub fn all(&self) -> &[Place<'p>] {
        &self.places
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
        let place = loaded_image.map(|loaded_image| self.detail.describe(loaded_image, address)).unwrap_or_default();
        *self.ids.entry(place).or_insert_with_key(|place| {
            self.places.push(place.clone());
            PlaceId(self.places.len() as u32 - 1)
        })
    }
}

impl PlaceDetail {
    fn describe(self, loaded_image: &LoadedImage, address: Address) -> Place<'_> {
        let find_symbol = || loaded_image.symbol(address).map(|symbol| symbol.name);
        let find_line = || loaded_image.image().ok()?.source_line(loaded_image.elf_address(address)?);
        match self {
            Self::Chosen { binary, symbol, line } => Place {
                binary: binary.then(|| loaded_image.name()),
                symbol: symbol.then(find_symbol).flatten(),
                line: line.then(find_line).flatten(),
            },
            Self::Function => {
                let symbol = find_symbol();
                Place { binary: symbol.is_none().then(|| loaded_image.name()), symbol, line: None }
            }
        }
    }
}
