//! Symlink manifests follow every commit.

use prodelta::ErrorKind;

use super::*;
use crate::support::{Kind, When, ids};

const MANIFESTS: (&str, &str) = ("delta.compatibility.symlinkFormatManifest.enabled", "true");

/// Checks that the manifests list the live files, and gives the folders that they are in.
async fn manifest_folders(folder: &Folder) -> Vec<String> {
    let (mut folders, mut listed) = (Vec::new(), Vec::new());
    for file in folder.files() {
        let Some(path) = file.strip_prefix("_symlink_format_manifest/") else { continue };
        folders.push(path.strip_suffix("manifest").unwrap().to_owned());
        let text = String::from_utf8(folder.read(&file)).unwrap();
        listed
            .extend(text.lines().map(|line| line.strip_prefix(&folder.url()).unwrap().to_owned()));
    }
    let live = folder.table().snapshot().await.unwrap().files();
    let live: Vec<_> = futures::TryStreamExt::try_collect(live).await.unwrap();
    let mut live = Vec::from_iter(live.iter().map(|file| file.path.replace("%25", "%")));
    live.sort();
    listed.sort();
    assert_eq!(listed, live);
    folders
}

#[tokio::test]
async fn each_partition_has_a_manifest_of_its_live_files() {
    let first = items(&[(1, "a b:é", 0), (2, "c", 0), (3, "", 0)]);
    let (folder, table) = table_of(first, &["p"], &[]).await;
    table.alter().set_property(MANIFESTS.0, MANIFESTS.1).await.unwrap();
    let all = ["p=__HIVE_DEFAULT_PARTITION__/", "p=a b%3Aé/", "p=c/"];
    assert_eq!(manifest_folders(&folder).await, all);
    table.append(items(&[(4, "c", 0)])).await.unwrap();
    table.optimize().await.unwrap();
    table.update().set("p", "'c'").filter("id = 1").await.unwrap();
    assert_eq!(manifest_folders(&folder).await, [all[0], all[2]]);
    table.restore(1).await.unwrap();
    assert_eq!(manifest_folders(&folder).await, all);
}

#[tokio::test]
async fn a_slow_writer_does_not_leave_its_older_manifest() {
    let (folder, table) = table_of(ids([1]), &[], &[MANIFESTS]).await;
    let rival = folder.table();
    let rival = async move {
        rival.delete("true").await.unwrap();
        Ok(())
    };
    folder.spy().on_next(When::Before, Kind::Put, "/manifest", rival);
    table.append(ids([2])).await.unwrap();
    assert!(folder.spy().all_hooks_ran());
    assert_eq!(manifest_folders(&folder).await, [""]);
}

#[tokio::test]
async fn manifests_go_with_neither_deletion_vectors_nor_column_mapping() {
    let (_, table) = table_of(ids([1]), &[], &[MANIFESTS]).await;
    for (key, value) in [VECTORS, MAPPING] {
        refused(
            table.alter().set_property(key, value).await,
            ErrorKind::Invalid,
            "symlink manifests",
        );
    }
}

#[tokio::test]
async fn hadoops_checksums_of_replaced_files_are_deleted() {
    let folder = Folder::empty(Place::Disk);
    let table = folder.table();
    table.append(ids([1])).property(MANIFESTS.0, MANIFESTS.1).await.unwrap();
    let stale = ["_symlink_format_manifest/.manifest.crc", "_delta_log/._last_checkpoint.crc"];
    stale.iter().for_each(|file| folder.write(file, "crc"));
    table.append(ids([2])).await.unwrap();
    table.checkpoint().await.unwrap();
    assert!(stale.iter().all(|file| !folder.path_of(file).exists()));
    assert_eq!(manifest_folders(&folder).await, [""]);
}
