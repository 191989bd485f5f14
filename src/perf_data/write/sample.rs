//! Encodes samples. They come by the million, so nothing here allocates for one.

use super::encode::{RecordOrigin, header_word, push_words, thread_word};
use crate::base::Address;
use crate::perf_data::abi::{CpuMode, RECORD_HEADER_SIZE};
use crate::perf_data::event::{PerfEvent, SampleType};
use crate::perf_data::record::{BRANCH_SIZE, RecordHeader, RecordKind, SampledBranch};

/// The values for a sample that is to be written. Its event's [`SampleType`] chooses among them.
#[derive(Clone, Copy, Debug)]
pub struct NewSample<'a, B> {
    pub mode: CpuMode,
    pub origin: RecordOrigin,
    pub ip: Address,
    pub address: Address,
    pub period: u64,
    /// Innermost first, with each [`chain_marker`](crate::perf_data::chain_marker).
    pub call_chain: &'a [u64],
    /// An iterator over the branch stack, newest first.
    pub branches: B,
}

impl PerfEvent {
    /// Appends a sample of this event, which must ask for no fields but its identifier and those of [`NewSample`].
    /// The call chain and the branches must leave the record under 64 KiB.
    #[inline]
    pub fn push_sample(&self, out: &mut Vec<u8>, sample: NewSample<'_, impl ExactSizeIterator<Item = SampledBranch>>) {
        let has = |field| self.sample_type.has(field);
        let origin = sample.origin;

        // The header and the fields of one word are gathered first, so that they take one copy.
        let mut head = [0; 8];
        let mut len = 1;
        let mut add = |field, word| {
            head[len] = word;
            len += usize::from(has(field));
        };
        add(SampleType::IDENTIFIER, self.written_id());
        add(SampleType::IP, sample.ip.0);
        add(SampleType::TID, thread_word(origin.pid, origin.tid));
        add(SampleType::TIME, origin.time);
        add(SampleType::ADDR, sample.address.0);
        add(SampleType::CPU, origin.cpu_word());
        add(SampleType::PERIOD, sample.period);

        let depth = sample.branches.len();
        let chain_size = if has(SampleType::CALLCHAIN) { 8 + size_of_val(sample.call_chain) } else { 0 };
        let branches_size = if has(SampleType::BRANCH_STACK) { 8 + BRANCH_SIZE * depth } else { 0 };
        head[0] = header_word(RecordKind::SAMPLE, sample.mode.misc(), (8 * len + chain_size + branches_size) as u16);
        let head_end = out.len() + 8 * len;
        push_words(out, head);
        out.truncate(head_end);

        if has(SampleType::CALLCHAIN) {
            push_words(out, [sample.call_chain.len() as u64]);
            for &word in sample.call_chain {
                push_words(out, [word]);
            }
        }
        if has(SampleType::BRANCH_STACK) {
            push_words(out, [depth as u64]);
            for branch in sample.branches {
                push_words(out, [branch.from.0, branch.to.0, branch.flags]);
            }
        }
    }

    /// Adds `nanoseconds` to the time of each sample among encoded `records`. Their events must all have the same
    /// fields as this one, up to the time.
    pub fn delay_samples(&self, mut records: &mut [u8], nanoseconds: u64) {
        if !self.sample_type.has(SampleType::TIME) {
            return;
        }
        let earlier_fields = [SampleType::IDENTIFIER, SampleType::IP, SampleType::TID];
        let time_at = RECORD_HEADER_SIZE + self.sample_type.size_of(&earlier_fields);
        while let Some(header) = RecordHeader::parse(records)
            && let Some(record) = records.split_off_mut(..header.size)
        {
            if header.kind == RecordKind::SAMPLE
                && let Some(time) = record[time_at..].first_chunk_mut()
            {
                *time = u64::from_le_bytes(*time).saturating_add(nanoseconds).to_le_bytes();
            }
        }
    }
}
