//! The Z-order curve: a row's position interleaves the bits of its columns' ranks.
//!
//! Ranks, and not values, give each column an equal say whatever its type and spread.

use std::hash::BuildHasher;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::quality::FixedState;
use prodelta_core::arrays::struct_child;
use prodelta_core::{DataType, Error, Result};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::ReadColumn;
use prodelta_snapshot::skipping::StatisticsColumn;

use crate::column_paths::column_path;
use crate::configuration::clustering_columns;
use crate::files::StatisticsPlan;

const MAX_COLUMNS: usize = 8;
const MAX_SAMPLED: usize = 1 << 16;
/// Only this prefix of a value decides its rank. Statistics cannot tell longer values apart either.
const COMPARED_BYTES: usize = 64;

/// The columns to sort by.
#[derive(Debug, Clone)]
pub(super) struct Order {
    /// The logical paths, joined with dots.
    pub(super) names: Vec<String>,
    pub(super) is_clustering: bool,
    axes: Vec<Axis>,
}

#[derive(Debug, Clone)]
struct Axis {
    column: usize,
    /// The column's name, then those of the struct fields to follow.
    path: Vec<String>,
    data_type: DataType,
}

impl Order {
    /// The order that `zorder` asks for, or else the table's clustering, if any.
    pub(super) async fn of(state: &Snapshot, zorder: &[String]) -> Result<Option<Self>> {
        let (config, clustering) = (state.config(), clustering_columns(state).await?);
        let is_clustering = !clustering.is_empty();
        if is_clustering && !zorder.is_empty() {
            return Err(Error::invalid("a clustered table is sorted by its clustering columns")
                .with_hint("Optimize it without a Z-order, or change them with `cluster-by`."));
        }
        if zorder.len().max(clustering.len()) > MAX_COLUMNS {
            return Err(Error::invalid(format!("a Z-order has at most {MAX_COLUMNS} columns")));
        }
        let asked = zorder.iter().map(|name| Axis::named(config, name));
        let clustered = clustering.iter().map(|physical| Axis::stored_as(config, physical));
        let axes: Vec<Axis> = asked.chain(clustered).collect::<Result<_>>()?;
        let names = axes.iter().map(|axis| axis.path.join(".")).collect();
        Ok((!axes.is_empty()).then_some(Self { names, is_clustering, axes }))
    }

    /// The top-level columns that must be read to sort.
    pub(super) fn columns(&self) -> Vec<ReadColumn> {
        let mut columns: Vec<_> = self.axes.iter().map(|axis| axis.column).collect();
        columns.sort_unstable();
        columns.dedup();
        columns.into_iter().map(ReadColumn::Table).collect()
    }
}

impl Axis {
    fn named(config: &TableConfiguration, name: &str) -> Result<Self> {
        let physical = config.physical_path(&column_path(config.schema(), name)?)?;
        if !StatisticsPlan::new(config)?.has_bounds(&physical) {
            return Err(Error::invalid(format!(
                "sorting by `{name}` would let no filter skip a file"
            ))
            .with_column(name)
            .with_hint(
                "It must be no partition column, and have statistics: a number, text, date or \
                     time among the first 32 columns, or in delta.dataSkippingStatsColumns.",
            ));
        }
        Self::stored_as(config, &physical)
    }

    fn stored_as(config: &TableConfiguration, physical: &[String]) -> Result<Self> {
        let found = StatisticsColumn::all(config).into_iter().find(|(_, c)| c.path == physical);
        let (at, column) = found.ok_or_else(|| {
            Error::corrupt(format!("the schema lacks clustering column `{}`", physical.join(".")))
        })?;
        let path = config.schema().names_at(at.column, &at.fields);
        Ok(Self { column: at.column, path, data_type: column.data_type })
    }
}

/// Turns an axis's values into bytes that sort as they do.
struct Encoder {
    path: Vec<String>,
    converter: RowConverter,
}

impl Encoder {
    fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        let descend = |column: &ArrayRef| {
            self.path[1..]
                .iter()
                .try_fold(column.clone(), |parent, name| struct_child(&parent, name))
        };
        let values = batch.column_by_name(&self.path[0]).and_then(descend);
        let values = values.ok_or_else(|| Error::internal("a column to sort by was not read"))?;
        Ok(self.converter.convert_columns(&[values])?)
    }
}

fn compared(encoded: &[u8]) -> &[u8] {
    &encoded[..encoded.len().min(COMPARED_BYTES)]
}

/// A uniform sample of the rows. A row is in it if its *lot*, the hash of its row number, is at
/// most `highest_lot`. That limit halves whenever the sample grows too large.
pub(super) struct Sample {
    encoders: Vec<Encoder>,
    /// Each row's lot, and its value on each axis.
    rows: Vec<(u64, Vec<Box<[u8]>>)>,
    highest_lot: u64,
    seen: usize,
}

impl Sample {
    pub(super) fn new(order: &Order) -> Result<Self> {
        let encoders = order.axes.iter().map(|axis| {
            let converter = RowConverter::new(vec![SortField::new(axis.data_type.to_arrow())])?;
            Ok(Encoder { path: axis.path.clone(), converter })
        });
        let encoders = encoders.collect::<Result<_>>()?;
        Ok(Self { encoders, rows: Vec::new(), highest_lot: u64::MAX, seen: 0 })
    }

    pub(super) fn with(mut self, batch: &RecordBatch) -> Result<Self> {
        let axes = self.encoders.iter().map(|encoder| encoder.encode(batch));
        let axes = axes.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let lot = FixedState::default().hash_one(self.seen + row);
            if lot <= self.highest_lot {
                let values = axes.iter().map(|values| compared(values.row(row).data()).into());
                self.rows.push((lot, values.collect()));
            }
        }
        self.seen += batch.num_rows();
        while self.rows.len() > MAX_SAMPLED {
            self.highest_lot /= 2;
            self.rows.retain(|(lot, _)| *lot <= self.highest_lot);
        }
        Ok(self)
    }

    pub(super) fn into_curve(self) -> Curve {
        let width = self.encoders.len();
        let axes = self.encoders.into_iter().enumerate().map(|(axis, encoder)| {
            let mut values: Vec<&[u8]> = self.rows.iter().map(|(_, row)| &*row[axis]).collect();
            values.sort_unstable();
            (encoder, Steps::new(&values, |rank| spread(rank, width) >> axis))
        });
        Curve { axes: axes.collect() }
    }
}

/// The distinct sampled values of one axis, in order.
struct Steps {
    /// The range of the prefixes is cut into even slots, and this has the first step of each.
    slots: Vec<u32>,
    /// A slot spans this many low bits of a prefix.
    slot_bits: u32,
    /// Most searches end here, without following a pointer.
    prefixes: Vec<u128>,
    values: Vec<Box<[u8]>>,
    /// What the rank of each value adds to a position, and last what a value above all adds.
    bits: Vec<u64>,
}

impl Steps {
    fn new(sorted: &[&[u8]], bits_of: impl Fn(u16) -> u64) -> Self {
        let (mut values, mut bits, mut below) = (Vec::<Box<[u8]>>::new(), Vec::new(), 0);
        for equal in sorted.chunk_by(|a, b| a == b) {
            // A frequent value ranks in the middle of its run.
            let middle = (2 * below + equal.len()) as f64 / (2 * sorted.len()) as f64;
            below += equal.len();
            values.push(equal[0].into());
            bits.push(bits_of((middle * f64::from(u16::MAX)) as u16));
        }
        bits.push(bits_of(u16::MAX));
        let prefixes = Vec::from_iter(values.iter().map(|value| prefix(value)));
        let span = prefixes.last().map_or(0, |last| last - prefixes[0]);
        let slot_bits = (u128::BITS - span.leading_zeros()).saturating_sub(MAX_SAMPLED.ilog2());
        let first_of =
            |slot| prefixes.partition_point(|it| (it - prefixes[0]) >> slot_bits < slot) as u32;
        let slots = (0..=(span >> slot_bits) + 1).map(first_of).collect();
        Self { slots, slot_bits, prefixes, values, bits }
    }

    /// The bits of the first step that is not below `value`.
    fn bits_of(&self, value: &[u8]) -> u64 {
        let sought = prefix(value);
        let slot = sought.saturating_sub(*self.prefixes.first().unwrap_or(&0)) >> self.slot_bits;
        let slot = slot.min(self.slots.len() as u128 - 2) as usize;
        let (mut step, end) = (self.slots[slot] as usize, self.slots[slot + 1] as usize);
        step += self.prefixes[step..end].partition_point(|prefix| *prefix < sought);
        if value.len() > size_of::<u128>() {
            let ties = self.prefixes[step..end].partition_point(|prefix| *prefix == sought);
            step += self.values[step..step + ties].partition_point(|other| **other < *value);
        }
        self.bits[step]
    }
}

/// The first bytes of `value`, as a number that sorts as they do.
fn prefix(value: &[u8]) -> u128 {
    match (value.first_chunk(), value.first_chunk(), value.last_chunk()) {
        (Some(all), ..) => u128::from_be_bytes(*all),
        // Two loads that overlap are quicker than a copy of unknown length.
        (_, Some(first), Some(last)) => {
            let [first, last] = [first, last].map(|it| u128::from(u64::from_be_bytes(*it)));
            first << u64::BITS | last << (8 * (size_of::<u128>() - value.len()))
        }
        _ => (0..).zip(value).map(|(at, byte)| u128::from(*byte) << (120 - 8 * at)).sum(),
    }
}

pub(super) struct Curve {
    axes: Vec<(Encoder, Steps)>,
}

impl Curve {
    pub(super) fn positions(&self, batch: &RecordBatch) -> Result<UInt64Array> {
        let mut positions = vec![0; batch.num_rows()];
        for (encoder, steps) in &self.axes {
            let values = encoder.encode(batch)?;
            for (position, value) in positions.iter_mut().zip(&values) {
                *position |= steps.bits_of(compared(value.data()));
            }
        }
        Ok(positions.into())
    }
}

/// Puts the bits of `rank` at every `gap`th bit from the top, and drops those that do not fit.
fn spread(rank: u16, gap: usize) -> u64 {
    let bits =
        (0..16.min(64 / gap)).map(|bit| (u64::from(rank) >> (15 - bit) & 1) << (63 - bit * gap));
    bits.sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_with_a_long_common_start_still_rank_apart() {
        let texts = ["a", "b", "the same 16 bytes: 1", "the same 16 bytes: 3"];
        let steps = Steps::new(&texts.map(str::as_bytes), |rank| u64::from(rank / 0x4000));
        let sought = ["a", "aa", "the same 16 bytes: 1", "the same 16 bytes: 2", "z"];
        assert_eq!(sought.map(|it| steps.bits_of(it.as_bytes())), [0, 1, 2, 3, 3]);
    }

    #[test]
    fn a_value_of_any_length_finds_the_first_step_that_is_not_below_it() {
        for length in 1..20 {
            let value = |n: u32| {
                Vec::from_iter((n * n * n).to_be_bytes().into_iter().rev().cycle().take(length))
            };
            let mut sorted = Vec::from_iter((10..200).step_by(3).map(value));
            sorted.sort();
            let steps = Steps::new(&Vec::from_iter(sorted.iter().map(Vec::as_slice)), u64::from);
            for sought in (0..300).map(value) {
                let step = steps.values.partition_point(|other| **other < *sought);
                assert_eq!(steps.bits_of(&sought), steps.bits[step], "{sought:?}");
            }
        }
    }

    #[test]
    fn the_highest_bits_of_the_ranks_come_first() {
        assert_eq!(spread(0b1101 << 12, 1), 0b1101 << 60);
        assert_eq!(spread(0b1101 << 12, 2), 0b1010_0010 << 56);
        assert_eq!(spread(u16::MAX, 8), 0x8080_8080_8080_8080);
    }
}
