//! `array_sort` with a comparator.
//!
//! This is the sort that Java has for short arrays: it finds a first run, and inserts the other
//! elements by binary search. So even a comparator that is no total order, such as one that gives 0
//! for null, has Spark's result for up to 31 elements. All rows advance together, and each round of
//! comparisons is one call of the lambda.

use std::ops::Range;

use arrow::array::{AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, Int32Type};
use prodelta_core::{Error, Result};

use super::Call;
use super::higher_order::returning;
use crate::BoundExpr;
use crate::eval::Picks;

pub(super) fn bind(mut call: Call) -> Result<BoundExpr> {
    let (element, list) = (call.element(0)?, call.type_of(0).clone());
    let comparator = call.closure(0, &[element.clone(), element], returning(&ArrowType::Int32))?;
    Ok(BoundExpr::call(call.args, list, move |args| {
        let lists = args.lists(0)?;
        let mut sorts = Vec::from_iter((0..args.len()).map(|row| Sort::new(lists.at(row))));
        let mut rows = Vec::from_iter(0..args.len());
        loop {
            rows.retain(|row| sorts[*row].question().is_some());
            if rows.is_empty() {
                break;
            }
            let side = |side: fn((usize, usize)) -> usize| {
                let positions = rows
                    .iter()
                    .filter_map(|row| sorts[*row].question())
                    .map(|pair| side(pair) as u32);
                take(&lists.elements, &UInt32Array::from_iter_values(positions), None)
            };
            let answers =
                comparator.call(args, &rows, &[side(|pair| pair.0)?, side(|pair| pair.1)?])?;
            for (row, answer) in rows.iter().zip(answers.as_primitive::<Int32Type>()) {
                sorts[*row].answer(
                    answer
                        .ok_or_else(|| Error::invalid("array_sort(): the comparator gave null"))?
                        < 0,
                );
            }
        }
        let picks = Picks::new(&args.first(1), |row, picks| {
            picks.extend(0, sorts[row].order.iter().copied());
            Ok(true)
        })?;
        picks.finish(args, &[&lists.elements])
    }))
}

struct Sort {
    order: Vec<usize>,
    /// How many elements at the start of `order` are sorted, or belong to the first run.
    done: usize,
    phase: Phase,
}

enum Phase {
    Run {
        descends: Option<bool>,
    },
    /// The next element belongs within this range.
    Insert(Range<usize>),
}

impl Sort {
    fn new(elements: Range<usize>) -> Self {
        Self { order: elements.collect(), done: 1, phase: Phase::Run { descends: None } }
    }

    /// The two elements to compare next.
    fn question(&self) -> Option<(usize, usize)> {
        let other = match &self.phase {
            Phase::Run { .. } => self.done - 1,
            Phase::Insert(range) => range.start.midpoint(range.end),
        };
        Some((*self.order.get(self.done)?, self.order[other]))
    }

    fn answer(&mut self, is_less: bool) {
        match &mut self.phase {
            Phase::Run { descends } => {
                let descends = *descends.get_or_insert(is_less);
                self.done += usize::from(descends == is_less);
                if descends != is_less || self.done == self.order.len() {
                    if descends {
                        self.order[..self.done].reverse();
                    }
                    self.phase = Phase::Insert(0..self.done);
                }
            }
            Phase::Insert(range) => {
                let middle = range.start.midpoint(range.end);
                *range = if is_less { range.start..middle } else { middle + 1..range.end };
                if range.start == range.end {
                    self.order[range.start..=self.done].rotate_right(1);
                    self.done += 1;
                    *range = 0..self.done;
                }
            }
        }
    }
}
