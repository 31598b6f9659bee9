//! The example's view.

#[path = "../../../examples/music/library.rs"]
mod library;

use self::library::Library;
use super::*;
use crate::support::rows;

#[tokio::test(flavor = "multi_thread")]
async fn renaming_an_artist_rewrites_only_the_rows_that_show_them() {
    let folder = Folder::empty(Place::Memory);
    let library = Library::create(100, |name| Ok(beside(&folder, name))).await.unwrap();
    let before = rows_of(&library.view).await;
    let showing = Vec::from_iter(before.iter().filter(|row| row.contains(r#""Artist 7""#)));
    assert_eq!((before.len(), showing.len()), (2000, 40));

    library.rename_artist(7, "The Deltas").await.unwrap();
    let metrics = library.view.refresh_view().await.unwrap().metrics;
    assert_eq!((metrics["numTargetRowsDeleted"], metrics["numTargetRowsInserted"]), (40, 40));
    assert_eq!(metrics["numCopiedRows"], 0);
    let renamed = before.iter().map(|row| row.replace(r#""Artist 7""#, r#""The Deltas""#));
    assert_eq!(rows_of(&library.view).await, Vec::from_iter(renamed));
    let changes = library.view.changes().since(0).stream().await.unwrap();
    assert_eq!(rows(&changes.into_batches().await.unwrap()).len(), 80);
}
