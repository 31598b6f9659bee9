//! What the events of one key amount to, given what the table knows of that key.

/// What a row says of its key at its sequence value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fact {
    /// An event gives it new values.
    Upsert,
    /// An event deletes it.
    Delete,
    /// An earlier commit deleted it.
    Mark,
    /// A row of the history starts to be valid.
    Start,
    /// A row of the history stops being valid.
    End,
}

/// The facts of one key that have the same sequence value, each with its row.
pub(super) type Moment<'a> = &'a [(Fact, u32)];

/// A row for the merge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Change {
    pub(super) row: u32,
    pub(super) deletes: bool,
    /// In a history, the row with the sequence value until which this one is valid.
    pub(super) until: Option<u32>,
}

/// What is to be done for the keys so far.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Resolution {
    pub(super) changes: Vec<Change>,
    /// The deletions that have no mark yet.
    pub(super) marks: Vec<u32>,
    /// Pairs of events that nothing orders, and that must therefore be equal.
    pub(super) ties: Vec<(u32, u32)>,
}

impl Resolution {
    /// For events without a sequence, which must all say the same.
    pub(super) fn add_unordered(&mut self, events: Moment<'_>) {
        let Some(&(fact, row)) = events.first() else { return };
        let deletes = fact == Fact::Delete;
        self.changes.push(Change { row, deletes, until: None });
        let others = events[1..].iter().filter(|(other, _)| !deletes || *other != Fact::Delete);
        self.ties.extend(others.map(|&(_, other)| (row, other)));
    }

    /// Keeps the last event of the ascending `moments`, unless the key was deleted after it.
    pub(super) fn add_latest(&mut self, moments: &[Moment<'_>]) {
        let Some(last) = moments.iter().rposition(|moment| has_event(moment)) else { return };
        let is_marked = moments[last..].iter().any(|moment| find(moment, Fact::Mark).is_some());
        match find(moments[last], Fact::Delete) {
            // The table may have the row in spite of a mark, if it was restored.
            Some(row) => self.delete(row, true, is_marked),
            None if is_marked => {}
            None => self.upsert(moments[last], None),
        }
    }

    /// Fits the events of the ascending `moments` into the key's history.
    pub(super) fn add_history(&mut self, moments: &[Moment<'_>]) {
        if !moments.iter().any(|moment| has_event(moment)) {
            return;
        }
        for (at, moment) in moments.iter().enumerate() {
            let next = moments.get(at + 1);
            let until = next.map(|next| next[0].1);
            let is_marked = find(moment, Fact::Mark).is_some();
            match (find(moment, Fact::Delete), find(moment, Fact::Start)) {
                (Some(row), start) => self.delete(row, start.is_some(), is_marked),
                // A restored row is still open, although a mark follows it.
                (None, Some(row))
                    if next
                        .is_some_and(|next| has_event(next) || find(next, Fact::End).is_none()) =>
                {
                    self.changes.push(Change { row, deletes: false, until });
                }
                (None, Some(_)) => {}
                // An end at which no row starts is a deletion too, whose mark may have expired.
                (None, None) if is_marked || find(moment, Fact::End).is_some() => {}
                (None, None) => self.upsert(moment, until),
            }
        }
    }

    fn delete(&mut self, row: u32, may_exist: bool, is_marked: bool) {
        self.changes.extend(may_exist.then_some(Change { row, deletes: true, until: None }));
        self.marks.extend((!is_marked).then_some(row));
    }

    /// `moment` has nothing but upserts.
    fn upsert(&mut self, moment: Moment<'_>, until: Option<u32>) {
        let row = moment[0].1;
        self.changes.push(Change { row, deletes: false, until });
        self.ties.extend(moment[1..].iter().map(|&(_, other)| (row, other)));
    }
}

fn find(moment: Moment<'_>, wanted: Fact) -> Option<u32> {
    moment.iter().find(|(fact, _)| *fact == wanted).map(|&(_, row)| row)
}

fn has_event(moment: Moment<'_>) -> bool {
    moment.iter().any(|(fact, _)| matches!(fact, Fact::Upsert | Fact::Delete))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Resolves moments such as `"S EU D"`, whose rows are numbered from 0. It describes the
    /// changes (`+row`, `+row..until`, `-row`), the marks (`m`) and the ties (`=`).
    fn resolved(moments: &str, add: impl Fn(&mut Resolution, &[Moment<'_>])) -> String {
        let fact = |letter| match letter {
            'U' => Fact::Upsert,
            'D' => Fact::Delete,
            'M' => Fact::Mark,
            'S' => Fact::Start,
            _ => Fact::End,
        };
        let mut rows = 0..;
        let moments: Vec<Vec<_>> =
            moments.split(' ').map(|it| it.chars().map(fact).zip(&mut rows).collect()).collect();
        let mut resolution = Resolution::default();
        add(&mut resolution, &Vec::from_iter(moments.iter().map(Vec::as_slice)));
        let changes =
            resolution.changes.iter().map(|change| match (change.deletes, change.until) {
                (true, _) => format!("-{}", change.row),
                (false, None) => format!("+{}", change.row),
                (false, Some(until)) => format!("+{}..{until}", change.row),
            });
        let marks = resolution.marks.iter().map(|row| format!("m{row}"));
        let ties = resolution.ties.iter().map(|(a, b)| format!("{a}={b}"));
        changes.chain(marks).chain(ties).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_last_event_wins_and_a_deletion_wins_a_tie() {
        for (moments, expected) in [
            ("U D U", "+2"),
            ("U UU", "+1 1=2"),
            ("UD", "-1 m1"),
            ("U M", ""),
            ("UM", ""),
            ("M U", "+1"),
            ("DM", "-0"),
            ("M D", "-1 m1"),
            ("M", ""),
        ] {
            assert_eq!(resolved(moments, Resolution::add_latest), expected, "{moments}");
        }
    }

    #[test]
    fn an_event_splits_the_row_of_a_history_that_it_falls_into() {
        for (moments, expected) in [
            ("U U", "+0..1 +1"),
            ("S U ES", "+0..1 +1..2"),
            ("S U E", "+0..1 +1..2"),
            ("S D", "+0..1 m1"),
            ("U M", "+0..1"),
            ("SU", ""),
            ("SD", "-1 m1"),
            ("S EU", "+0..1"),
            ("S ES U", "+2..3 +3"),
            ("S M U", "+0..1 +2"),
            ("S M", ""),
        ] {
            assert_eq!(resolved(moments, Resolution::add_history), expected, "{moments}");
        }
    }

    #[test]
    fn unordered_events_must_agree() {
        let add = |it: &mut Resolution, moments: &[Moment<'_>]| it.add_unordered(moments[0]);
        for (moments, expected) in [("UU", "+0 0=1"), ("DD", "-0"), ("DU", "-0 0=1")] {
            assert_eq!(resolved(moments, add), expected, "{moments}");
        }
    }
}
