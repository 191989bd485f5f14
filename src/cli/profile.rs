//! `csdecode profile`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::input::{InputArgs, SearchArgs, open_recording};
use super::outcome::{conclude, require_trace};
use super::progress::Progress;
use crate::frontend::count_edges;
use crate::output::profile::{BinaryLayout, BinaryProfile, Format, Origin};
use crate::workers::Workers;

/// Count every range and taken branch, as a profile for a compiler or BOLT
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// The profile's consumer
    #[arg(long, value_parser = ["autofdo", "llvm", "bolt"])]
    format: String,

    /// Only binaries whose path matches
    #[arg(long, value_name = "REGEX")]
    binary: Option<regex::Regex>,

    /// A folder for a file per binary
    #[arg(short, long, value_name = "DIR/")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let recording = open_recording(&args.input.input)?;
    require_trace(&recording)?;
    let trace = args.input.run.trace(recording, search, false);
    let (counts, tally) = Workers::scoped(args.input.run.jobs(), |workers| {
        let (order, mut progress) = (trace.natural_order(), Progress::new(&trace.recording));
        let decoding = trace.decode(workers, order);
        let (counts, decoding) =
            count_edges(&trace.program, workers, decoding, order, |decoding| progress.update(decoding.bytes_done()));
        (counts, decoding.tally().clone())
    });
    let format = match args.format.as_str() {
        "llvm" => Format::Llvm,
        "bolt" => Format::Bolt,
        _ => Format::Autofdo(Origin::File),
    };
    for (index, binary) in counts.into_iter().enumerate() {
        let name = binary.placement.name();
        let Some(image) =
            binary.placement.image().ok().filter(|_| args.binary.as_ref().is_none_or(|regex| regex.is_match(name)))
        else {
            continue;
        };
        let profile = BinaryProfile {
            ranges: binary.ranges.into_iter().collect(),
            branches: binary.branches.into_iter().collect(),
            ..BinaryProfile::new(name.into(), image.build_id(), BinaryLayout::of(image))
        };
        let mut out = BufWriter::new(match &args.output {
            Some(folder) => {
                std::fs::create_dir_all(folder)?;
                std::fs::File::create(folder.join(index.to_string()))?
            }
            None => crate::platform::raw_stdout()?,
        });
        profile.to_text(format).write(&mut out)?;
        out.flush()?;
    }
    conclude(&trace, &tally, args.input.run.strict)
}
