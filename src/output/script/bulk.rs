//! Writes many plain lines with one prefix, by copies of fixed sizes.
//!
//! Each function stops at the first line that it cannot write so, and returns what is left.

use super::location_cache::{LONG_ENTRY, LocationCache, LocationEntries};
use crate::code::ViewId;
use crate::frontend::{BranchFlags, BranchKind, BulkBranch, CodePlace, TraceEdge};
use crate::output::OutBuf;
use crate::output::fields::{Field, Fields, columns};
use crate::platform::with_newer_instructions;

const USUAL_PREFIX: usize = 96;
const FLAGS_WIDTH: usize = 24;
const ARROW: [u8; 3] = *b" =>";

/// The most that writing one line touches.
const LINE_ROOM: usize = USUAL_PREFIX + FLAGS_WIDTH + ARROW.len() + 2 * LONG_ENTRY;

/// The `flags` column of each kind of branch.
pub struct FlagsColumns([[u8; FLAGS_WIDTH]; BranchKind::ALL.len()]);

impl Default for FlagsColumns {
    fn default() -> Self {
        Self(BranchKind::ALL.map(|kind| {
            let mut text = OutBuf::default();
            columns::flags(&mut text, Some(BranchFlags { kind, edge: TraceEdge::None }));
            text.bytes().try_into().unwrap_or([b' '; FLAGS_WIDTH])
        }))
    }
}

/// The entries of the view that was last asked for. The next place is mostly in the same.
struct LatestEntries<'c> {
    locations: &'c LocationCache,
    view: ViewId,
    entries: LocationEntries<'c>,
}

impl<'c> LatestEntries<'c> {
    #[inline(always)]
    fn new(locations: &'c LocationCache, view: ViewId) -> Option<Self> {
        Some(Self { locations, view, entries: locations.entries(view)? })
    }

    #[inline(always)]
    fn of(&mut self, place: CodePlace) -> Option<&LocationEntries<'c>> {
        if place.view() != self.view {
            *self = Self::new(self.locations, place.view())?;
        }
        Some(&self.entries)
    }
}

/// Writes a line for each item with `rest`, which gets the room after the prefix and tells how much it used.
#[inline(always)]
fn lines<'i, T>(
    out: &mut OutBuf,
    prefix: &OutBuf,
    items: &'i [T],
    mut rest: impl FnMut(&mut [u8], &T) -> Option<usize>,
) -> &'i [T] {
    let (Some(padded), prefix_len @ ..=USUAL_PREFIX) =
        (prefix.bytes_and_room().first_chunk::<USUAL_PREFIX>(), prefix.len())
    else {
        return items;
    };
    out.reserve(items.len() * LINE_ROOM);
    with_newer_instructions(
        #[inline(always)]
        move || {
            let (room, padded, mut used, mut items) = (out.room(), *padded, 0, items);
            while let [item, later @ ..] = items
                && let Some(line) = room.get_mut(used..used + LINE_ROOM)
            {
                line[..USUAL_PREFIX].copy_from_slice(&padded);
                let Some(len) = rest(&mut line[prefix_len..][..LINE_ROOM - USUAL_PREFIX], item) else { break };
                (used, items) = (used + prefix_len + len, later);
            }
            out.advance(used);
            items
        },
    )
}

#[inline(always)]
pub fn instructions<'i>(
    out: &mut OutBuf,
    prefix: &OutBuf,
    locations: &LocationCache,
    view: ViewId,
    offsets: &'i [u32],
) -> &'i [u32] {
    let Some(entries) = locations.entries(view) else { return offsets };
    lines(
        out,
        prefix,
        offsets,
        #[inline(always)]
        move |room, &offset| entries.write(room.first_chunk_mut()?, offset),
    )
}

#[inline(always)]
pub fn branches<'i>(
    out: &mut OutBuf,
    prefix: &OutBuf,
    locations: &LocationCache,
    (fields, flags): (Fields, &FlagsColumns),
    branches: &'i [BulkBranch],
) -> &'i [BulkBranch] {
    let (has_flags, has_target) = (fields.has(Field::Flags), fields.has(Field::Addr));
    let Some(mut entries) = branches.first().and_then(|first| LatestEntries::new(locations, first.from.view())) else {
        return branches;
    };
    lines(
        out,
        prefix,
        branches,
        #[inline(always)]
        move |room, branch| {
            let mut len = 0;
            if has_flags {
                room[..FLAGS_WIDTH].copy_from_slice(&flags.0[branch.kind as usize]);
                len = FLAGS_WIDTH;
            }
            len += entries.of(branch.from)?.write(room[len..].first_chunk_mut()?, branch.from.offset())?;
            if has_target {
                room[len - 1..][..ARROW.len()].copy_from_slice(&ARROW);
                len += ARROW.len() - 1;
                len += entries.of(branch.to)?.write(room[len..].first_chunk_mut()?, branch.to.offset())?;
            }
            Some(len)
        },
    )
}
