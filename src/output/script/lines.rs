//! The fast path: lines of text with the commonest fields.

use super::ScriptLayout;
use super::bulk::{self, FlagsColumns};
use super::location_cache::{INSTRUCTION_COLUMNS, LocationCache};
use super::prefix::LinePrefix;
use crate::code::Location;
use crate::code::{CodeView, InstructionRef, Program};
use crate::frontend::{BranchFlags, BranchSample, BulkBranch, InstructionSample, SampleConsumer, TraceEdge};
use crate::output::OutBuf;
use crate::output::fields::{Field, Fields, Needs, columns};
use crate::queue::{Context, Loss};

/// CPUs whose numbers are this far apart share a prefix.
const PREFIXES: usize = 256;

/// The fields that a [`LocationCache`] has for a layout. The instruction itself is among them if every line ends with it,
/// straight after its `ip`.
fn cached_fields(layout: &ScriptLayout) -> Fields {
    let fields = layout.style.fields;
    let follows_ip =
        layout.sampling.branches.is_none() && fields.has(Field::Ip) && !fields.has_any(Fields::BRANCH_STACKS);
    if follows_ip { fields } else { fields.without(INSTRUCTION_COLUMNS) }
}

/// Writes each sample's line by copying text that it has rendered before.
pub struct Lines<'p> {
    program: &'p Program,
    layout: ScriptLayout,
    text: OutBuf,
    locations: LocationCache,
    /// Those of the instruction's own columns that are not in its entry among the locations.
    uncached: Fields,
    prefixes: Box<[LinePrefix; PREFIXES]>,
    flags: FlagsColumns,
    context: Context,
    time: u64,
}

impl<'p> Lines<'p> {
    /// Whether it has all that a layout asks for.
    pub fn can_write(layout: &ScriptLayout) -> bool {
        let style = &layout.style;
        let cached = if cached_fields(layout).has(Field::Disasm) { INSTRUCTION_COLUMNS } else { Fields::of(&[]) };
        style.fields.without(cached).needs() == Needs::FastPath
            && !(style.is_json || style.has_call_chain || style.time_origin.is_some())
    }

    pub fn new(program: &'p Program, layout: ScriptLayout) -> Self {
        let cached = cached_fields(&layout);
        Self {
            flags: FlagsColumns::default(),
            uncached: layout.style.fields.without(cached),
            program,
            layout,
            text: OutBuf::default(),
            locations: LocationCache::new(cached),
            prefixes: Box::new(std::array::from_fn(|_| LinePrefix::default())),
            context: Context::UNKNOWN,
            time: 0,
        }
    }

    #[inline(always)]
    fn location(&mut self, site: Option<&InstructionRef<'p>>, unread: Option<Location<'p>>) {
        match site {
            Some(site) => self.locations.write(&mut self.text, site.view, site.offset, Some(site)),
            None => self.without_code(unread.unwrap_or(Location::NOWHERE)),
        }
    }

    #[cold]
    fn without_code(&mut self, location: Location<'p>) {
        self.text.push(" ");
        self.text.push_hex_column(location.address.0);
        columns::description(&mut self.text, self.layout.style.fields, location);
    }

    #[inline(never)]
    fn branch_alone(&mut self, &BulkBranch { from, to, kind }: &BulkBranch) {
        let fields = self.layout.style.fields;
        self.text.push(self.prefixes[self.context.cpu.0 as usize % PREFIXES].branches.bytes());
        if fields.has(Field::Flags) {
            columns::flags(&mut self.text, Some(BranchFlags { kind, edge: TraceEdge::None }));
        }
        self.locations.write(&mut self.text, self.program.view(from.view()), from.offset(), None);
        if fields.has(Field::Addr) {
            self.text.push(" =>");
            self.locations.write(&mut self.text, self.program.view(to.view()), to.offset(), None);
        }
        self.text.push("\n");
    }

    #[inline(never)]
    fn rare_columns(&mut self, sample: &InstructionSample<'_, 'p>) {
        let fields = self.layout.style.fields;
        if fields.has_any(Fields::BRANCH_STACKS) {
            columns::branch_history(&mut self.text, fields, sample.history);
        }
        columns::opcode(&mut self.text, self.uncached, sample.site.bytes());
    }
}

impl<'p> SampleConsumer<'p> for Lines<'p> {
    #[inline]
    fn attribute(&mut self, context: &Context, time: u64) {
        self.context = *context;
        self.time = time;
        self.prefixes[context.cpu.0 as usize % PREFIXES].update(&self.layout, &self.program.history, context, time);
    }

    #[inline(always)]
    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        let (layout, prefix) = (&self.layout, &self.prefixes[self.context.cpu.0 as usize % PREFIXES]);
        let fields = layout.style.fields;
        if layout.sampling.period.is_some_and(|period| period.get() == sample.period) {
            self.text.push_from::<80>(&prefix.instructions, 0, prefix.instructions.len());
        } else {
            self.text.push(prefix.heading.bytes());
            columns::period_and_event(
                &mut self.text,
                fields,
                sample.period,
                &layout.instructions_name,
                layout.style.name_width,
            );
        }
        if fields.has(Field::Flags) {
            columns::flags(&mut self.text, sample.flags());
        }
        if fields.has(Field::Ip) {
            self.location(Some(&sample.site), None);
        }
        if fields.has_any(Fields::BRANCH_STACKS) || self.uncached.has_any(INSTRUCTION_COLUMNS) {
            self.rare_columns(sample);
        }
        self.text.push("\n");
    }

    #[inline(always)]
    fn branch(&mut self, sample: &BranchSample<'p>) {
        let (fields, prefix) =
            (self.layout.style.fields, &self.prefixes[self.context.cpu.0 as usize % PREFIXES].branches);
        self.text.push_from::<80>(prefix, 0, prefix.len());
        if fields.has(Field::Flags) {
            columns::flags(&mut self.text, Some(sample.flags));
        }
        if fields.has(Field::Ip) {
            self.location(sample.from.as_ref(), sample.unread_from);
        }
        if fields.has(Field::Addr) {
            self.text.push(" =>");
            self.location(sample.to.as_ref(), sample.unread_to);
        }
        if fields.has_any(INSTRUCTION_COLUMNS) {
            columns::opcode(&mut self.text, fields, sample.from.map_or(&[], |from| from.bytes()));
        }
        self.text.push("\n");
    }

    fn loss(&mut self, loss: &Loss) {
        columns::loss(&mut self.text, self.program, &self.context, self.layout.time.of(self.time), loss);
    }

    fn takes_bulk(&self) -> bool {
        let fields = self.layout.style.fields;
        let flags_need_more = fields.has(Field::Flags) && self.layout.sampling.period.is_some();
        fields.has(Field::Ip) && !self.uncached.has_any(INSTRUCTION_COLUMNS) && !flags_need_more
    }

    /// A line that cannot be written in bulk is written alone, which readies its text for the next time.
    #[inline]
    fn bulk_instructions(&mut self, view: &'p CodeView, mut offsets: &[u32]) {
        let prefix = &self.prefixes[self.context.cpu.0 as usize % PREFIXES].instructions;
        loop {
            offsets = bulk::instructions(&mut self.text, prefix, &self.locations, view.id, offsets);
            let Some(&offset) = offsets.split_off_first() else { return };
            self.text.push(prefix.bytes());
            self.locations.write(&mut self.text, view, offset, None);
            self.text.push("\n");
        }
    }

    #[inline]
    fn bulk_branches(&mut self, mut branches: &[BulkBranch]) {
        let cpu = self.context.cpu.0 as usize % PREFIXES;
        loop {
            let (fields, prefix) = (self.layout.style.fields, &self.prefixes[cpu].branches);
            branches = bulk::branches(&mut self.text, prefix, &self.locations, (fields, &self.flags), branches);
            let Some(branch) = branches.split_off_first() else { return };
            self.branch_alone(branch);
        }
    }
}

impl AsMut<OutBuf> for Lines<'_> {
    fn as_mut(&mut self) -> &mut OutBuf {
        &mut self.text
    }
}
