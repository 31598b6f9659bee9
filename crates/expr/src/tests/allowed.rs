//! The functions that Delta Lake on Spark allows in generated columns and constraints.

use prodelta_core::ErrorKind;

use super::spark::cases;
use super::{bind, table};
use crate::function_names;

const MANUAL: &str = include_str!("../../../../docs/expressions.md");

/// The names in Delta's `AllowedUserProvidedExpressions` that SQL calls as plain functions.
const ALLOWED: &str = "
    abs acos acosh add_months aggregate array array_append array_compact array_contains
    array_distinct array_except array_insert array_intersect array_join array_max array_min
    array_position array_prepend array_remove array_repeat array_size array_sort array_union
    arrays_overlap arrays_zip ascii asin asinh assert_true atan atan2 atanh base64 bin bit_count
    bit_length bround cardinality cbrt ceil ceiling char char_length character_length charindex
    chr coalesce concat concat_ws contains conv cos cosh cot crc32 current_date current_timestamp
    date_add date_format date_part date_sub date_trunc datediff day dayofmonth dayofweek dayofyear
    decode degrees e element_at elt encode endswith exists exp expm1 factorial filter find_in_set
    flatten floor forall format_number format_string from_csv from_json from_unixtime
    from_utc_timestamp get_json_object greatest hash hex hour hypot if iff ifnull ilike initcap
    instr isnan isnotnull isnull json_tuple last_day lcase least left length levenshtein like ln
    locate log log10 log1p log2 lower lpad ltrim make_date make_interval make_timestamp map
    map_concat map_entries map_filter map_from_arrays map_from_entries map_keys map_values
    map_zip_with md5 minute mod month months_between named_struct nanvl negative next_day now
    nullif nvl nvl2 octet_length overlay parse_url pi pmod position positive pow power printf
    quarter radians reduce regexp_extract regexp_like regexp_replace repeat replace reverse right
    rint rlike round rpad rtrim schema_of_csv schema_of_json second sentences sequence sha sha1
    sha2 shiftleft shiftright shiftrightunsigned sign signum sin sinh size slice sort_array
    soundex space split sqrt st_asbinary st_geogfromwkb st_geomfromwkb st_setsrid st_srid
    startswith str_to_map substr substring substring_index tan tanh timestampadd timestampdiff
    to_csv to_date to_json to_number to_timestamp to_unix_timestamp to_utc_timestamp transform
    transform_keys transform_values translate trim trunc try_add try_divide try_multiply
    try_subtract try_to_binary try_to_number typeof ucase unbase64 unhex unix_timestamp upper
    weekday weekofyear window xpath xpath_boolean xpath_double xpath_float xpath_int xpath_long
    xpath_number xpath_short xpath_string xxhash64 year zip_with";

/// The entries that have a syntax of their own, each in a use.
const SYNTAX: [&str; 12] = [
    "CASE WHEN b THEN 1 END",
    "z + 1 - 2 * 3 / 4 + z div 5 % 6",
    "b AND NOT b OR !b",
    "i IN (1, 2)",
    "(i <=> 1) = (i == 1)",
    "i > 1 OR i >= 1 OR i < 1 OR i <= 1",
    "~i & 1 | 2 ^ 3",
    "CAST(i AS string)",
    "extract(YEAR FROM day)",
    "day - INTERVAL 1 MONTH + make_interval(z)",
    "s LIKE ANY ('a') OR s NOT LIKE ANY ('a')",
    "s LIKE ALL ('a') OR s NOT LIKE ALL ('a')",
];

const REFUSED: [&str; 9] = [
    "json_tuple",
    "make_interval",
    "sentences",
    "st_asbinary",
    "st_geogfromwkb",
    "st_geomfromwkb",
    "st_setsrid",
    "st_srid",
    "window",
];

#[test]
fn every_allowed_function_is_there_or_is_refused_in_the_manual() {
    let table = table();
    let missing =
        ALLOWED.split_whitespace().filter(|name| !function_names().any(|known| known == *name));
    assert_eq!(Vec::from_iter(missing), REFUSED);
    let (_, refusals) = MANUAL.split_once("### Refused functions").unwrap();
    for name in REFUSED {
        assert_eq!(bind(format!("{name}(s)"), &table).unwrap_err().kind(), ErrorKind::Unsupported);
        assert!(refusals.contains(&format!("`{name}`")), "{name}");
    }
    for sql in SYNTAX {
        bind(sql, &table).unwrap().evaluate(&table).unwrap();
    }
}

#[test]
fn every_function_is_in_the_manual() {
    let missing = function_names().filter(|name| !MANUAL.contains(&format!("`{name}`")));
    assert_eq!(Vec::from_iter(missing), [""; 0]);
}

#[test]
fn every_function_has_an_answer_from_spark() {
    let answered = Vec::from_iter(cases().filter(|(_, answer)| *answer != "error"));
    let is_called = |name: &&str| {
        let is_start = |before: &str| !before.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        answered.iter().any(|(sql, _)| {
            sql.match_indices(&format!("{name}(")).any(|(at, _)| is_start(&sql[..at]))
        })
    };
    let mut unanswered = Vec::from_iter(function_names().filter(|name| !is_called(name)));
    unanswered.sort_unstable();
    // Three read the clock, and the others are aliases that only Databricks has.
    assert_eq!(unanswered, ["charindex", "current_date", "current_timestamp", "iff", "now"]);
}
