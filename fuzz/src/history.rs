//! Replay and the feeds, against the plain model.

use prodelta::{Algorithm, ErrorKind};
use prodelta_conformance::compare::difference;
use prodelta_conformance::model::{Dice, Feature, History};
use prodelta_conformance::question::Question;

use crate::harness::{Folder, block_on};

/// Each byte is a choice: of the table's features, and then of each commit and each row.
pub fn history(bytes: &[u8]) {
    let (folder, mut dice) = (Folder::default(), Dice::Scripted(bytes));
    let features = Feature::mixture(Feature::all(), &mut dice);
    block_on(async {
        let history = History::write(&folder.table(), &features, &mut dice).await.unwrap();
        for question in history.questions(&mut dice) {
            let algorithms = match question {
                Question::NetChange { .. } => {
                    &[Algorithm::Full, Algorithm::Files, Algorithm::Log][..]
                }
                _ => &[Algorithm::Auto],
            };
            let expected = history.answer(&question).unwrap();
            for &algorithm in algorithms {
                let found = question.put_to(&folder.table(), algorithm).await;
                let case = format!("{question} by {algorithm:?} with {features:?}");
                match found {
                    Ok(found) => assert_eq!(difference(&found, &expected), None, "{case}"),
                    // Only a comparison of whole states sees a column that a restore brought back.
                    Err(error) => assert!(
                        matches!(algorithm, Algorithm::Files | Algorithm::Log)
                            && features.contains(&Feature::Restore)
                            && error.kind() == ErrorKind::Invalid,
                        "{case}: {error}"
                    ),
                }
            }
        }
    });
}
