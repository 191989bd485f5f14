//! Turns one recording into a profile for each chosen binary.

use std::num::NonZeroUsize;

use super::Args;
use super::heat::{BinaryUsage, Verdict};
use crate::analysis::edges::{BinaryCounts, count_edges, count_like_simpleperf};
use crate::base::{Escaped, MappingKind};
use crate::cli::progress::Progress;
use crate::decode::{DecodeInput, Scheduler};
use crate::image::LoadedImage;
use crate::output::profile::{BinaryId, BinaryLayout, Format, ProfileText};
use crate::queue::{DecodeTotals, Order};
use crate::workers::Workers;

pub struct Counted {
    pub trace: DecodeInput,
    pub totals: DecodeTotals,
    pub profiles: Vec<ProfileText>,
    pub heat: BinaryUsage,
}

impl Args {
    pub(super) fn count(&self, trace: DecodeInput, format: Format, jobs: NonZeroUsize) -> Counted {
        let (binaries, totals) = Workers::scoped(jobs, |workers| {
            // Recordings that are counted side by side would fight over the bar.
            let mut progress = if jobs == self.run.jobs() { Progress::new(&trace.recording) } else { Progress::Off };
            let watch = |decoding: &Scheduler| progress.update(decoding.bytes_done());
            if self.output.like_simpleperf {
                let mut drain = trace.drain(workers, Order::Fragments);
                (count_like_simpleperf(&trace.program, &mut drain, watch), drain.supply().totals().clone())
            } else {
                let order = trace.natural_order();
                let (counts, decoding) =
                    count_edges(&trace.program, workers, trace.decode(workers, order), order, watch);
                (counts, decoding.totals().clone())
            }
        });
        let (profiles, heat) = self.profiles(&binaries, format);
        Counted { trace, totals, profiles, heat }
    }

    fn profiles(&self, binaries: &[BinaryCounts<'_>], format: Format) -> (Vec<ProfileText>, BinaryUsage) {
        let (mut profiles, mut heat, mut chosen) = (Vec::new(), BinaryUsage::default(), Vec::new());
        for binary in binaries {
            let (Ok(image), name) = (binary.loaded_image.image(), recorded_name(binary.loaded_image)) else { continue };
            let is_chosen = self.output.chooses(&name);
            let (ranges, branches) =
                if is_chosen { (&binary.ranges[..], &binary.branches[..]) } else { Default::default() };
            let mut profile = BinaryLayout::of(image).profile(format, ranges, branches);
            (profile.name, profile.build_id) = (Some(name.clone()), image.build_id());
            let Some(id) = BinaryId::of(&profile) else { continue };
            let verdict = match (is_chosen, profile.is_empty()) {
                (false, _) => Verdict::NotChosen,
                (true, true) => Verdict::NoAddresses,
                (true, false) => Verdict::Profiled,
            };
            heat.count(id.clone(), name, instructions(binary), verdict);
            chosen.push((id, image));
            profiles.push(profile);
        }
        // Looking for a debug file takes time. What is hot in the sum is hot in some recording.
        if format != Format::Bolt {
            heat.check_line_tables(|id| chosen.iter().any(|(other, image)| other == id && image.has_line_table()));
        }
        (profiles, heat)
    }
}

/// A module goes by its path, whether or not the recording has its build ID.
fn recorded_name(loaded_image: &LoadedImage) -> String {
    match loaded_image.mapping().kind {
        MappingKind::Module => Escaped(&loaded_image.mapping().path).to_string(),
        _ => loaded_image.name().into(),
    }
}

/// An estimate, which takes every instruction for four bytes.
fn instructions(binary: &BinaryCounts<'_>) -> u64 {
    let sizes =
        binary.ranges.iter().map(|&((first, last), count)| (last.wrapping_sub(first) / 4 + 1).saturating_mul(count));
    sizes.fold(0, u64::saturating_add)
}
