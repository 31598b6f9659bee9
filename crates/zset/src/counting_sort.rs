//! Sorting rows by a small number, such as that of their group.

/// Row numbers in the order of their buckets, and ascending within each.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bucketed {
    /// The row numbers.
    pub rows: Vec<u32>,
    /// Where each bucket starts in `rows`, and last where they end.
    pub starts: Vec<u32>,
}

/// Sorts rows by their buckets. `bucket_of` has that of each row, which is less than `buckets`.
pub fn counting_sort(bucket_of: &[u32], buckets: usize) -> Bucketed {
    // Each count becomes its bucket's end, and then moves back to the start.
    let (mut rows, mut starts) = (vec![0; bucket_of.len()], vec![0; buckets + 1]);
    bucket_of.iter().for_each(|&bucket| starts[bucket as usize] += 1);
    (1..starts.len()).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
    for (row, &bucket) in bucket_of.iter().enumerate().rev() {
        let start = &mut starts[bucket as usize];
        *start -= 1;
        rows[*start as usize] = row as u32;
    }
    Bucketed { rows, starts }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_order_within_a_bucket_and_a_bucket_may_be_empty() {
        let sorted = Bucketed { rows: vec![1, 4, 0, 2, 3], starts: vec![0, 2, 2, 5, 5] };
        assert_eq!(counting_sort(&[2, 0, 2, 2, 0], 4), sorted);
    }
}
