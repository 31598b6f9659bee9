//! Writing cases.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use prodelta::{Error, ErrorKind, Result, Table, TableOptions, Version};
use serde_json::Value;
use tempfile::TempDir;

use crate::case::{Case, FORMAT_VERSION, Info, VersionMetadata, at};
use crate::model::{Dice, Feature, History};
use crate::question::Question;

/// What a case is made from.
#[derive(Debug)]
pub struct Recipe {
    pub name: String,
    pub features: Vec<Feature>,
    pub dice: Dice<'static>,
}

/// A recipe for each of `features`, and `mixtures` more if several can be mixed.
pub fn recipes(seed: u64, features: &[Feature], mixtures: usize) -> Vec<Recipe> {
    const MAX_DRAWS: usize = 100;
    // A case does not depend on which others are asked for.
    let dice = |number: usize| Dice::Seeded(Rng::with_seed(seed.rotate_left(24) ^ number as u64));
    let mut cases = Vec::new();
    for &feature in features {
        let name = format!("{}_{seed}", feature.name());
        cases.push(Recipe { name, features: vec![feature], dice: dice(feature as usize) });
    }
    for number in 0..mixtures {
        let mut dice = dice(Feature::all().len() + number);
        let mut draws = (0..MAX_DRAWS).map(|_| Feature::mixture(features, &mut dice));
        if let Some(mixture) = draws.find(|mixture| mixture.len() > 1) {
            cases.push(Recipe { name: format!("mixture{number}_{seed}"), features: mixture, dice });
        }
    }
    cases
}

/// Writes the `cases`, and counts them.
pub async fn generate(folder: &Path, cases: Vec<Recipe>) -> Result<usize> {
    if let Some(Recipe { name, .. }) = cases.iter().find(|case| folder.join(&case.name).exists()) {
        return Err(at(&folder.join(name))(Error::invalid("the case exists already")));
    }
    fs::create_dir_all(folder).map_err(at(folder))?;
    // `run` passes over hidden folders, so it never meets half a case.
    let unfinished = TempDir::with_prefix_in(".unfinished", folder).map_err(at(folder))?;
    let count = cases.len();
    for Recipe { name, features, dice } in cases {
        write_case(unfinished.path(), name.clone(), &features, dice).await?;
        fs::rename(unfinished.path().join(&name), folder.join(&name)).map_err(at(folder))?;
    }
    Ok(count)
}

async fn write_case(
    folder: &Path,
    name: String,
    features: &[Feature],
    mut dice: Dice<'_>,
) -> Result<()> {
    let names: Vec<_> = features.iter().map(|feature| feature.name()).collect();
    let description = format!("A random history of a table with: {}.", names.join(", "));
    let info = Info { name, description, format_version: Some(FORMAT_VERSION), features: names };
    let case = Case::create(folder.join(&info.name), info)?;
    let options = TableOptions::new().seed_ids(dice.below(usize::MAX) as u64);
    let table = Table::with_options(case.table(), options)?;
    let history = History::write(&table, features, &mut dice).await?;
    let log = case.table().join("_delta_log");
    let metadata = metadata_by_version(&log, history.latest())?;
    for question in history.questions(&mut dice) {
        let rows = history.answer(&question)?;
        let Question::Rows { version } = question else {
            case.expect_feed(&question, &rows)?;
            continue;
        };
        let name =
            if version == history.latest() { "latest".to_owned() } else { question.to_string() };
        case.expect_version(&name, &metadata[version as usize], &rows)?;
    }
    // A reader that passed over the checkpoint would otherwise get the right rows too.
    for version in 0..history.oldest() {
        for file in ["json", "crc"].map(|kind| log.join(format!("{version:020}.{kind}"))) {
            fs::remove_file(&file).map_err(at(&file))?;
        }
    }
    Ok(())
}

/// Straight from the commits' JSON.
fn metadata_by_version(log: &Path, latest: Version) -> Result<Vec<VersionMetadata>> {
    let (mut all, mut about) = (Vec::new(), VersionMetadata::default());
    for version in 0..=latest {
        let file = log.join(format!("{version:020}.json"));
        let malformed =
            |error: serde_json::Error| at(&file)(Error::wrap(ErrorKind::Corrupt, error));
        for line in fs::read_to_string(&file).map_err(at(&file))?.lines() {
            let action: Value = serde_json::from_str(line).map_err(malformed)?;
            if let Some(protocol) = action.get("protocol") {
                let number =
                    |key: &str| serde_json::from_value(protocol[key].clone()).map_err(malformed);
                about.protocol.min_reader_version = number("minReaderVersion")?;
                about.protocol.min_writer_version = number("minWriterVersion")?;
            }
            if let Some(properties) = action.pointer("/metaData/configuration") {
                about.properties = serde_json::from_value(properties.clone()).map_err(malformed)?;
            }
        }
        all.push(VersionMetadata { version, ..about.clone() });
    }
    Ok(all)
}
