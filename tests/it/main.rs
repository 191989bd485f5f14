//! Tests that run the `csdecode` binary. They are one executable, since each executable is slow to link.

#[path = "../support/mod.rs"]
pub mod support;

pub mod cast;
pub mod command;
pub mod perfetto;

mod archive;
mod attribution;
mod binaries;
mod calls;
mod clock;
mod command_line;
mod coverage;
mod diff;
mod dump;
mod events;
mod export;
mod failure;
mod field_faults;
mod filters;
mod firmware;
mod function_names;
mod golden;
mod hard_conditions;
mod help;
mod info;
mod inject;
mod intel_pt;
mod kernel_format;
mod kernel_patches;
mod layers;
mod library;
mod losses;
mod manual;
mod noise;
mod perf_forms;
mod periods;
mod pieces;
mod postmortem;
mod profile_compilers;
mod profile_counts;
mod profile_files;
mod profile_lists;
mod protocols;
mod queues;
mod record;
mod recordings;
mod refuted;
mod report;
mod round_trip;
mod samples;
mod script_fields;
mod script_filters;
mod snapshots;
mod stacks;
mod truth;
