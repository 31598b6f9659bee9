//! Dates and times in ISO 8601, over their whole range.

use chrono::{Datelike, NaiveDate};

const DAYS_IN_400_YEARS: i64 = 146_097;
const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(super) fn write_date(days: i64, out: &mut Vec<u8>) {
    // The calendar repeats every 400 years, which brings any day into chrono's range.
    let within = days.rem_euclid(DAYS_IN_400_YEARS) as i32;
    let date = NaiveDate::from_epoch_days(within).unwrap_or_default();
    let year = i64::from(date.year()) + days.div_euclid(DAYS_IN_400_YEARS) * 400;
    match year {
        0..=9999 => write_digits::<4>(year, out),
        _ => out.extend_from_slice(format!("{year:+05}").as_bytes()),
    }
    for part in [date.month(), date.day()] {
        out.push(b'-');
        write_digits::<2>(part.into(), out);
    }
}

pub(super) fn write_timestamp(micros: i64, out: &mut Vec<u8>) {
    write_date(micros.div_euclid(MICROS_PER_DAY), out);
    let of_day = micros.rem_euclid(MICROS_PER_DAY);
    let (seconds, fraction) = (of_day / 1_000_000, of_day % 1_000_000);
    for (mark, part) in [(b'T', seconds / 3600), (b':', seconds / 60 % 60), (b':', seconds % 60)] {
        out.push(mark);
        write_digits::<2>(part, out);
    }
    if fraction != 0 {
        out.push(b'.');
        match fraction % 1000 {
            0 => write_digits::<3>(fraction / 1000, out),
            _ => write_digits::<6>(fraction, out),
        }
    }
}

fn write_digits<const COUNT: usize>(mut number: i64, out: &mut Vec<u8>) {
    let mut digits = [b'0'; COUNT];
    for digit in digits.iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    out.extend_from_slice(&digits);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instant_has_a_spelling() {
        for (micros, wanted) in [
            (0, "1970-01-01T00:00:00"),
            (-1000, "1969-12-31T23:59:59.999"),
            (i64::MAX, "+294247-01-10T04:00:54.775807"),
            (i64::MIN, "-290308-12-21T19:59:05.224192"),
        ] {
            let mut out = Vec::new();
            write_timestamp(micros, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), wanted);
        }
    }
}
