//! A report as HTML, without scripts or anything remote.

use prodelta_cdf::RowCounts;

use super::sample::{Cell, Image, SampleColumn};
use super::words::{counted, grouped, percent};
use super::{parts, shade};
use crate::DiffReport;
use crate::terminal::printable;

/// Every rule is below `.prodelta-diff`, so that it can sit in another page.
const STYLE: &str = include_str!("report.css");

impl DiffReport {
    /// The report as a page that needs no other file.
    pub fn to_html(&self) -> String {
        page(&format!("{}: {}", self.table, self.title()), &self.to_html_fragment())
    }

    /// The report as one element with its own styles, for a notebook or a page of the caller's.
    pub fn to_html_fragment(&self) -> String {
        format!(
            "<div class=\"prodelta-diff\">\n<style>\n{STYLE}</style>\n{}</div>\n",
            self.content_html()
        )
    }

    fn content_html(&self) -> String {
        let header = format!(
            "<header><p>{}</p><h1>{}</h1><p>{}</p></header>\n",
            escaped(&self.table),
            escaped(&self.title()),
            escaped(&self.subtitle())
        );
        let (rows, sample) = (self.rows_html(), self.sample_html());
        let panels =
            [self.repeats_html(), self.heat_html(), self.schema_html(), self.timeline_html()]
                .concat();
        format!("{header}{rows}<div class=\"panels\">\n{panels}</div>\n{sample}")
    }

    fn rows_html(&self) -> String {
        let all = self.unchanged + self.counts.total();
        let cards = self.bars().map(|(kind, rows)| {
            let (name, share) = (kind.name(), escaped(&percent(rows, all)));
            format!(
                "<div class=\"{name}\"><b>{}</b> {name} <small>{share}</small></div>",
                grouped(rows)
            )
        });
        let bars = self.bars().map(|(kind, rows)| bar(kind.name(), rows, all));
        let verdict = if self.differs() { "" } else { "<h2>No differences</h2>" };
        format!(
            "<section>{verdict}<div class=\"cards\">{}</div><div class=\"bar whole\">{}</div>\
             </section>\n",
            cards.concat(),
            bars.concat()
        )
    }

    fn repeats_html(&self) -> String {
        let (lines, note) = self.repeats();
        let rows = lines.iter().map(|[key, left, right]| {
            row("", &[cell("name", key), cell("number", left), cell("number", right)].concat())
        });
        section("repeats", "Repeated keys", "", rows, Some(note))
    }

    fn schema_html(&self) -> String {
        let rows = self.schema_changes.iter().map(|change| {
            let (kind, what, column, details) = change.wording();
            let cells = [
                cell(&format!("ink {}", kind.name()), what),
                cell("name", column),
                cell("faint wide", &details),
            ];
            row("", &cells.concat())
        });
        section("schema", "Schema", "", rows, None)
    }

    fn heat_html(&self) -> String {
        let (lines, most) = self.heat();
        let modified = self.counts.modified;
        let steps = &self.steps()[..lines.first().map_or(0, |line| line.steps.len())];
        let labels = steps.iter().map(|step| format!("<th class=\"step\">{}</th>", step.version));
        let head = match steps.is_empty() {
            true => String::new(),
            false => row(
                "",
                &format!(
                    "<th colspan=\"4\" class=\"number\">version</th>{}",
                    labels.collect::<String>()
                ),
            ),
        };
        let rows = lines.iter().map(|line| {
            let mut cells = cell("name", line.name) + &cell("number", &grouped(line.rows));
            cells += &cell("number faint", &percent(line.rows, modified));
            cells += &bar_cell(&bar("modified", line.rows, modified));
            for &rows in &line.steps {
                let (shade, rows) = (shade(rows, most), counted(rows, "row"));
                cells += &format!("<td class=\"heat shade{shade}\" title=\"{rows}\"></td>");
            }
            row("", &cells)
        });
        section("columns", "Modified columns", &head, rows, self.quiet_columns(lines.len()))
    }

    fn timeline_html(&self) -> String {
        let most = self.busiest_step();
        let rows = self.steps().iter().map(|step| {
            let [versions, time, what] = step.wording();
            let mut cells = cell("number", &versions) + &cell("faint", &time) + &cell("", &what);
            let Some(counts) = step.counts else {
                return row("", &(cells + "<td colspan=\"4\" class=\"faint\">not comparable</td>"));
            };
            cells += &count_cells(counts);
            let bars = parts(counts).map(|(kind, rows)| bar(kind.name(), rows, most));
            row("", &(cells + &bar_cell(&bars.concat())))
        });
        section("timeline", self.timeline_heading(), "", rows, None)
    }

    fn sample_html(&self) -> String {
        let align = |column: &SampleColumn| if column.is_number { "number" } else { "text" };
        // In a wide table, the changes would else lie beyond the edge of the window.
        let (columns, lines) = (&self.sample.columns, &self.sample.lines);
        let is_changed = |at: usize| lines.iter().any(|line| line.cells[at].other.is_some());
        let mut order = Vec::from_iter(0..columns.len());
        order.sort_by_cached_key(|&at| (!columns[at].is_key, !is_changed(at)));
        let names = order.iter().map(|&at| &columns[at]).map(|column| {
            let dropped = if column.is_dropped { " dropped" } else { "" };
            format!("<th class=\"{}{dropped}\">{}</th>", align(column), escaped(&column.name))
        });
        let head = row("", &format!("<th></th>{}", names.collect::<String>()));
        let rows = self.sample.lines.iter().map(|line| {
            let cells = order.iter().map(|&at| (&line.cells[at], &columns[at])).map(
                |(Cell { text, is_null, other }, column)| {
                    let text = escaped(text);
                    let faint = if *is_null { " faint" } else { "" };
                    let content = match (other, line.image.is_old()) {
                        (None, _) => text,
                        (Some(_), true) => format!("<del>{text}</del>"),
                        (Some(_), false) => format!("<ins>{text}</ins>"),
                    };
                    format!("<td class=\"{}{faint}\">{content}</td>", align(column))
                },
            );
            let class = match line.image {
                Image::Before => "modified before",
                image => image.kind().name(),
            };
            row(
                class,
                &(cell("sign ink", &line.image.sign().to_string()) + &cells.collect::<String>()),
            )
        });
        section("sample", &self.sample_heading(), &head, rows, None)
    }
}

/// One page with a list of `tables`, and then the report of each. Each comes with a word for what
/// became of it.
pub fn tables_to_html(title: &str, tables: &[(&str, &DiffReport)]) -> String {
    let rows = tables.iter().enumerate().map(|(at, (change, report))| {
        let mut cells = format!(
            "<td class=\"name\"><a href=\"#table{at}\">{}</a></td>",
            escaped(&report.table)
        );
        cells += &cell("", change);
        cells += &count_cells(report.counts);
        let columns = Some(report.schema_changes.len() as u64).filter(|count| *count > 0);
        row(
            "",
            &(cells
                + &cell(
                    "faint wide",
                    &columns.map(|it| counted(it, "schema change")).unwrap_or_default(),
                )),
        )
    });
    let list = section("tables", &counted(tables.len() as u64, "table"), "", rows, None);
    let list = if tables.is_empty() { "<h2>No differences</h2>".to_owned() } else { list };
    let mut body = format!(
        "<div class=\"prodelta-diff\">\n<style>\n{STYLE}</style>\n<header><h1>{}</h1></header>\n{list}</div>\n",
        escaped(title)
    );
    for (at, (_, report)) in tables.iter().enumerate() {
        body += &format!(
            "<div class=\"prodelta-diff\" id=\"table{at}\">\n{}</div>\n",
            report.content_html()
        );
    }
    page(title, &body)
}

fn page(title: &str, body: &str) -> String {
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta name=\"color-scheme\" content=\"light dark\">\n\
         <title>{}</title>\n</head>\n<body>\n{body}</body>\n</html>\n",
        escaped(title)
    )
}

/// A titled table, or the empty string if there are no rows.
fn section(
    class: &str,
    heading: &str,
    head: &str,
    rows: impl Iterator<Item = String>,
    note: Option<String>,
) -> String {
    let rows: String = rows.collect();
    if rows.is_empty() {
        return rows;
    }
    let note = note.map(|note| format!("<p>{}</p>", escaped(&note))).unwrap_or_default();
    format!(
        "<section class=\"{class}\"><h2>{}</h2><div class=\"scroll\"><table>\n{head}{rows}</table>\
         </div>{note}</section>\n",
        escaped(heading)
    )
}

fn row(class: &str, cells: &str) -> String {
    format!("<tr class=\"{class}\">{cells}</tr>\n")
}

fn cell(class: &str, text: &str) -> String {
    format!("<td class=\"{class}\">{}</td>", escaped(text))
}

/// A cell for each kind of change, which is empty if no row changed so.
fn count_cells(counts: RowCounts) -> String {
    let cells = parts(counts).map(|(kind, rows)| {
        let text = (rows > 0).then(|| format!("{}{}", kind.sign(), grouped(rows)));
        cell(&format!("number ink {}", kind.name()), &text.unwrap_or_default())
    });
    cells.concat()
}

fn bar_cell(bars: &str) -> String {
    format!("<td class=\"wide\"><div class=\"bar\">{bars}</div></td>")
}

fn bar(class: &str, rows: u64, most: u64) -> String {
    if rows == 0 {
        return String::new();
    }
    let share = 100.0 * rows as f64 / most as f64;
    format!("<i class=\"{class}\" style=\"width:{share:.2}%\"></i>")
}

fn escaped(text: &str) -> String {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
    entities
        .iter()
        .fold(printable(text).into_owned(), |text, (sign, entity)| text.replace(sign, entity))
}
