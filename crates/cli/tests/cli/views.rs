//! Views that read views.

use crate::support::Shell;

#[test]
fn one_command_refreshes_a_pipeline_and_another_shows_what_lags() {
    let shell = Shell::new();
    shell.write("rows.csv", "n\n1\n");
    shell.ok("write t rows.csv");
    shell.ok("view create low --source t=t --sql 'SELECT n * 2 AS n FROM t'");
    shell.ok("view create high --source v=low --sql 'SELECT sum(n) AS n FROM v'");
    shell.ok("write t rows.csv");
    assert_eq!(shell.json("view status high")["fresh"], false);
    assert_eq!(shell.json("view refresh high --alone")["mode"], "unchanged");

    let report = shell.json("view refresh high low");
    assert_eq!(
        (&report["mode"], &report["views"][0]["mode"]),
        (&"incremental".into(), &"incremental".into())
    );
    assert_eq!(shell.sorted_lines("scan high"), ["4", "n"]);
    assert_eq!(shell.json("view status high low")["fresh"], true);
    assert_eq!(shell.json("view refresh high --full")["views"][0]["mode"], "unchanged");

    shell.fails("view create high --sql 'SELECT 1 AS n'", "--replace");
    shell.ok("view create high --replace --sql 'SELECT max(n) AS n FROM v'");
    assert_eq!(shell.sorted_lines("scan high"), ["2", "n"]);
}
