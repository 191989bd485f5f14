//! Two things that the standard collections lack.

/// A large array, made on the heap rather than passed through the stack.
pub fn boxed_array<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    vec![value; N].try_into().unwrap_or_else(|_| unreachable!("the vector has N elements"))
}

/// Leaves each key once, in order, with the sum of its counts. A sum stops at the greatest value.
pub fn sort_and_sum<K: Ord + Copy>(entries: &mut Vec<(K, u64)>) {
    entries.sort_unstable_by_key(|entry| entry.0);
    entries.dedup_by(|(key, count), (kept_key, sum)| {
        let is_repeat = key == kept_key;
        *sum = sum.saturating_add(*count * u64::from(is_repeat));
        is_repeat
    });
}
