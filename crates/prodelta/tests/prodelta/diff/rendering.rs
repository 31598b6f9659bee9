//! Reports for people.

use prodelta::{DiffReport, Ref, TextStyle};

use super::{MAPPED, changes, edited, people};
use crate::support::{Folder, Place, batch, longs, strings};

const ACTIVE: &str = "<script>x</script>\"\u{1b}[2J\u{202e}\n&";

/// A column that is named and filled with `text`.
async fn report_of(text: &str) -> DiffReport {
    let table = Folder::empty(Place::Memory).table();
    for value in ["plain", text] {
        let rows = batch([("id", longs([1])), (text, strings([value]))]);
        table.overwrite(rows).property(MAPPED.0, MAPPED.1).await.unwrap();
    }
    table.alter().rename_column("id", "<b>").await.unwrap();
    table.diff(0, 2).key(["<b>"]).filter("'<b>' != ''").report().await.unwrap()
}

#[tokio::test]
async fn a_tables_text_stays_text() {
    let report = report_of(ACTIVE).await;
    let (text, html) = (report.to_text(TextStyle::new(200)), report.to_html());
    assert!(text.contains(r#"*<script>x</script>"\u001b[2J\u202e\n&"#), "{text}");
    assert!(
        html.contains(r"<ins>&lt;script&gt;x&lt;/script&gt;&quot;\u001b[2J\u202e\n&amp;</ins>")
    );
    assert!(html.contains("paired by &lt;b&gt;, where &#39;&lt;b&gt;&#39;"), "{html}");
    for active in ["\u{1b}", "\u{202e}"] {
        assert!(!text.contains(active) && !html.contains(active));
    }
    for remote in ["<script", "src=", "href=", "url(", "@import"] {
        assert!(!html.contains(remote), "{remote}");
    }
}

#[tokio::test]
async fn no_line_is_wider_than_the_terminal() {
    let reports = [
        report_of(&"雪".repeat(60)).await,
        edited(MAPPED).await.1.diff(3, 0).key(["id"]).report().await.unwrap(),
    ];
    for (report, width) in reports.iter().flat_map(|report| (20..130).map(move |w| (report, w))) {
        for line in report.to_text(TextStyle::new(width)).lines() {
            assert!(line.chars().count() + line.matches('雪').count() <= width, "{width}: {line}");
        }
    }
}

#[tokio::test]
async fn the_sample_has_the_lowest_keys_of_each_kind() {
    let table = Folder::empty(Place::Memory).table();
    table.append(people(&[(0, "gone", 0)])).await.unwrap();
    for ids in [[9, 3], [7, 1], [8, 2]] {
        table.append(people(&ids.map(|id| (id, "", id)))).await.unwrap();
    }
    table.delete("id = 0").await.unwrap();
    let report = table.diff(0, 4).key(["id"]).sample(3).report().await.unwrap();
    let text = report.to_text(TextStyle::new(80));
    let wanted = "3 of 7 changes\n     id  name  n\n  +   1  \"\"    1\n  +   2  \"\"    2\n  -   0  gone  0\n";
    assert!(text.ends_with(wanted), "{text}");
}

#[tokio::test]
async fn every_type_can_be_shown() {
    for (name, shown) in [("all_types", "NULL"), ("variant", "{\""), ("void_column", "NULL")] {
        let table = Folder::copy_of(name, Place::Memory).table();
        let diff = table.diff(Ref::empty(), Ref::latest()).timeline_steps(0);
        assert!(!changes(diff.clone()).await.is_empty());
        let text = diff.sample(50).report().await.unwrap().to_text(TextStyle::new(2000));
        assert!(text.contains(shown) && !text.contains("ERROR"), "{text}");
    }
}
