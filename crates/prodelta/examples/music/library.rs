//! A made-up music library in six tables, and a view of its playlists.

use std::ops::Range;
use std::sync::Arc;

use prodelta::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use prodelta::{Outcome, Result, Table, col, lit};

/// Each playlist's tracks, ready to show.
pub(crate) const PLAYLISTS: &str = "
    SELECT p.id AS playlist_id, p.name AS playlist, pt.number, t.name, t.duration,
           al.name AS album, al.artwork, array_agg(ar.name ORDER BY ta.position) AS artists
    FROM playlist p
    JOIN playlist_track pt ON pt.playlist_id = p.id
    JOIN track t ON t.id = pt.track_id
    JOIN album al ON al.id = t.album_id
    JOIN track_artist ta ON ta.track_id = t.id
    JOIN artist ar ON ar.id = ta.artist_id
    GROUP BY p.id, p.name, pt.number, t.name, t.duration, al.name, al.artwork";

pub(crate) struct Library {
    pub(crate) artist: Table,
    pub(crate) view: Table,
}

impl Library {
    /// Creates the tables and the view, each where `table` says.
    ///
    /// An artist has 10 tracks and is a guest on 10 more, and a track is on 2 playlists of 20.
    pub(crate) async fn create(
        artists: i64,
        table: impl Fn(&str) -> Result<Table>,
    ) -> Result<Self> {
        let tracks = 10 * artists;
        let spread = |n: i64, over: i64| n * 7919 % over;
        let (ids, links) = (|count| numbers(0..count, |n| n), 0..2 * tracks);
        let credited = |n: i64| if n % 2 == 0 { n / 20 } else { spread(n / 2, artists) };
        let contents = [
            ("artist", vec![("id", ids(artists)), ("name", texts(artists, "Artist"))]),
            ("playlist", vec![("id", ids(artists)), ("name", texts(artists, "Playlist"))]),
            (
                "album",
                vec![
                    ("id", ids(artists)),
                    ("name", texts(artists, "Album")),
                    ("artwork", texts(artists, "Cover")),
                ],
            ),
            (
                "track",
                vec![
                    ("id", ids(tracks)),
                    ("album_id", numbers(0..tracks, |n| n / 10)),
                    ("name", texts(tracks, "Track")),
                    ("duration", numbers(0..tracks, |n| 120 + n % 181)),
                ],
            ),
            (
                "playlist_track",
                vec![
                    ("playlist_id", numbers(links.clone(), |n| n / 20)),
                    ("number", numbers(links.clone(), |n| n % 20 + 1)),
                    ("track_id", numbers(links.clone(), |n| spread(n, tracks))),
                ],
            ),
            (
                "track_artist",
                vec![
                    ("track_id", numbers(links.clone(), |n| n / 2)),
                    ("position", numbers(links.clone(), |n| n % 2)),
                    ("artist_id", numbers(links, credited)),
                ],
            ),
        ];
        let view = table("playlists")?;
        let mut create = view.create_view(PLAYLISTS);
        for (name, columns) in contents {
            let (source, rows) = (table(name)?, RecordBatch::try_from_iter(columns)?);
            source.append(rows).property("delta.enableDeletionVectors", "true").await?;
            create = create.source(name, &source);
        }
        create.await?;
        Ok(Self { artist: table("artist")?, view })
    }

    pub(crate) async fn rename_artist(&self, id: i64, name: &str) -> Result<Outcome> {
        self.artist.update().set("name", lit(name)).filter(col("id").eq(lit(id))).await
    }
}

fn numbers(rows: Range<i64>, value: impl Fn(i64) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(rows.map(value)))
}

fn texts(count: i64, stem: &str) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..count).map(|n| format!("{stem} {n}"))))
}
