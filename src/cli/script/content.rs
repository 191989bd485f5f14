//! The options that say which samples are made and what their lines show.

use std::num::NonZeroUsize;

use anyhow::Error;

use crate::analysis::source::Sources;
use crate::base::Architecture;
use crate::cli::choices::{self, Choice, asks_for_choices};
use crate::cli::itrace::{self, Itrace};
use crate::cli::outcome::Usage;
use crate::cli::sources::SourceArgs;
use crate::cli::values::count;
use crate::decode::DecodeInput;
use crate::output::fields::{
    EventClass, Field, FieldChange, FieldChoice, Fields, LineStyle, ReferenceLine, TimeOrigin,
};
use crate::output::script::ScriptLayout;

/// What `--call-trace` pads the binary's name to.
const CALL_TRACE_DSO_WIDTH: usize = 50;

#[derive(clap::Args)]
#[command(next_help_heading = "Samples and fields")]
pub struct ContentArgs {
    /// Which samples to make; ? lists the letters [default: c]
    #[arg(long, value_name = "OPTS", num_args = 0..=1, default_missing_value = "")]
    itrace: Vec<String>,

    /// The columns, as a list or as +field and -field; ? lists them
    #[arg(short = 'F', long, value_name = "LIST", allow_hyphen_values = true)]
    fields: Vec<String>,

    /// Show every instruction, with its bytes or disassembled
    #[arg(long, value_name = "FORM", num_args = 0..=1, default_missing_value = "raw", group = "preset")]
    insn_trace: Option<InstructionForm>,

    /// Show calls, indented by their depth
    #[arg(long, group = "preset")]
    call_trace: bool,

    /// Show calls and returns, indented by their depth
    #[arg(long, group = "preset")]
    call_ret_trace: bool,

    /// Show only each thread's last N samples of trace, among those that pass the filters
    #[arg(long, value_name = "N", value_parser = count)]
    pub last: Option<NonZeroUsize>,

    /// Write a JSON object on each line
    #[arg(long, conflicts_with = "header")]
    json: bool,

    /// Show times in nanoseconds
    #[arg(long)]
    ns: bool,

    /// Show a tracepoint's fields as the kernel prints them, such as prev_state=R
    #[arg(long, conflicts_with = "json")]
    kernel_format: bool,

    /// Count times from the first line
    #[arg(long)]
    reltime: bool,

    /// Count each time from the line before
    #[arg(long, conflicts_with = "reltime")]
    deltatime: bool,

    /// Show at most N addresses of a call chain
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,

    /// Leave call chains out
    #[arg(short = 'G', long)]
    pub hide_call_graph: bool,

    /// Give inlined functions their own frames in call chains [default]
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,

    /// Give inlined functions no frames of their own
    #[arg(long, overrides_with = "inline")]
    no_inline: bool,

    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum InstructionForm {
    Raw,
    Disasm,
}

/// What the options come to, whatever the recording.
pub struct Content {
    pub itrace: Itrace,
    pub fields: Vec<FieldChange>,
    pub nanoseconds: bool,
}

impl ContentArgs {
    /// The answer to `--itrace=?` or `-F ?`.
    pub fn choices(&self) -> Option<Vec<Choice>> {
        let letters = itrace::OPTIONS.iter().copied().filter(|_| asks_for_choices(&self.itrace));
        let choices: Vec<_> = letters.chain(choices::fields().filter(|_| asks_for_choices(&self.fields))).collect();
        (!choices.is_empty()).then_some(choices)
    }

    /// The letters and the fields that an option such as `--call-trace` stands for.
    fn preset(&self) -> Option<(&'static str, &'static str)> {
        match self.insn_trace {
            Some(InstructionForm::Raw) => Some(("i1e", "+insn,-event,-period")),
            Some(InstructionForm::Disasm) => Some(("i1e", "+disasm,-event,-period")),
            None if self.call_trace => Some(("ce", "+callindent,-ip,-addr,-event,-period")),
            None if self.call_ret_trace => Some(("cre", "+callindent,+flags,-ip,-addr,-event,-period")),
            None => None,
        }
    }

    pub fn content(&self) -> Result<Content, Usage> {
        let (letters, fields) = self.preset().unzip();
        let lists = fields.into_iter().chain(self.fields.iter().map(String::as_str));
        Ok(Content {
            itrace: Itrace::of(letters.into_iter().chain(self.itrace.iter().map(String::as_str)))?,
            fields: lists.map(str::parse).collect::<Result<_, _>>().map_err(|reason| Usage(format!("-F: {reason}")))?,
            nanoseconds: self.ns || fields.is_some(),
        })
    }

    /// The style that the lines of trace and of other events share.
    pub fn style(&self, content: &Content) -> LineStyle {
        let sources = Sources { inlines: !self.no_inline, ..self.sources.open() };
        let reference =
            self.reltime.then_some(ReferenceLine::First).or(self.deltatime.then_some(ReferenceLine::Previous));
        LineStyle {
            is_json: self.json,
            nanoseconds: content.nanoseconds,
            prints_as_kernel: self.kernel_format,
            sources: sources.into(),
            max_stack: self.max_stack,
            time_origin: reference.map(|line| TimeOrigin::new(line).into()),
            ..LineStyle::default()
        }
    }

    pub fn layout(&self, content: &Content, style: &LineStyle, trace: &DecodeInput) -> ScriptLayout {
        let itrace = &content.itrace;
        let style = LineStyle {
            has_call_chain: itrace.call_chain.is_some() && !self.hide_call_graph && itrace.sampling.period.is_some(),
            dso_width: if self.call_trace { CALL_TRACE_DSO_WIDTH } else { 0 },
            ..style.clone()
        };
        ScriptLayout::new(&trace.recording, itrace.sampling, itrace.sample_time(trace), &content.choice(), style)
    }
}

impl Content {
    /// The fields of the trace's samples.
    pub fn choice(&self) -> FieldChoice {
        FieldChoice::new(&self.fields, EventClass::Hardware)
    }

    /// What was asked for that the trace's samples cannot have, and why not.
    pub fn shortfalls(&self, trace: &DecodeInput, layout: &ScriptLayout) -> Vec<Error> {
        let (named, sampling) = (self.choice().named(), layout.sampling);
        let has_cycles = trace.recording.units.iter().any(|unit| unit.protocol.has_cycle_counts());
        let has_history = sampling.period.is_some() && sampling.history.is_some();
        let is_intel_pt = trace.recording.architecture() == Architecture::X86;
        let beyond_the_trace = [
            (
                named.has(Field::Cpu) && !trace.recording.knows_cpus(),
                "-F cpu: Intel PT does not say on which CPU a thread ran; record without --per-thread",
            ),
            (
                named.has(Field::Time) && !trace.has_timestamps(),
                if is_intel_pt {
                    "-F time: the trace has no timestamps; record with `-e intel_pt/tsc/`"
                } else {
                    "-F time: the trace has no timestamps; record with `-e cs_etm/timestamp/`"
                },
            ),
            (
                named.has(Field::Ipc) && !has_cycles,
                if is_intel_pt {
                    "-F ipc: the trace has no cycle counts; record with `-e intel_pt/cyc/`"
                } else {
                    "-F ipc: the trace has no cycle counts; record with `-e cs_etm/cycacc/`"
                },
            ),
        ];
        let misuses = [
            (named.has(Field::Time) && self.itrace.ignores_timestamps, "-F time: --itrace=Z leaves the timestamps out"),
            (
                (named.has_any(Fields::BRANCH_STACKS) || named.has(Field::Brstackinsn)) && !has_history,
                "-F brstack needs instruction samples with a branch history, such as --itrace=i1000l",
            ),
            (
                named.has(Field::Callindent) && sampling.branches.is_none(),
                "-F callindent needs branch samples, such as --itrace=cr",
            ),
            (
                named.has(Field::Srcline) && !layout.style.fields.has(Field::Ip),
                "-F srcline is shown with ip, which is not among the fields",
            ),
            (
                self.itrace.call_chain.is_some() && sampling.period.is_none(),
                "--itrace=g needs instruction samples, such as --itrace=i1000g",
            ),
        ];
        let applying = |(applies, message): (bool, &'static str)| applies.then_some(message);
        let misuses = misuses.into_iter().filter_map(applying).map(|message| Usage(message.into()).into());
        misuses.chain(beyond_the_trace.into_iter().filter_map(applying).map(Error::msg)).collect()
    }
}
