//! Recognising ISO's well-known binary. Spark fails on a whole file in which a shape is none.

const POINT: u32 = 1;
const LINE: u32 = 2;
const POLYGON: u32 = 3;
const COLLECTION: u32 = 7;
/// The code of a collection of one kind of shape is this much above that kind's.
const MULTI: u32 = 3;
const MAX_LEVELS: u8 = 64;

/// Whether `bytes` are exactly one shape.
pub(super) fn is_wkb(mut bytes: &[u8]) -> bool {
    skip_shape(&mut bytes, MAX_LEVELS).is_some() && bytes.is_empty()
}

/// Gives the code of the shape's type, whose thousands say if points have a Z, an M or both.
fn skip_shape(rest: &mut &[u8], levels: u8) -> Option<u32> {
    let levels = levels.checked_sub(1)?;
    let from_bytes = [u32::from_be_bytes, u32::from_le_bytes];
    let from_bytes = *from_bytes.get(usize::from(*rest.split_off_first()?))?;
    let number = |rest: &mut &[u8]| Some(from_bytes(rest.split_off(..4)?.try_into().ok()?));
    let code = number(rest)?;
    let point_bytes: usize = *[16, 24, 24, 32].get(code as usize / 1000)?;
    let line = |rest: &mut &[u8]| {
        let bytes = point_bytes.checked_mul(number(rest)? as usize)?;
        rest.split_off(..bytes).map(drop)
    };
    match code % 1000 {
        POINT => rest.split_off(..point_bytes).map(drop),
        LINE => line(rest),
        POLYGON => (0..number(rest)?).try_for_each(|_| line(rest)),
        kind @ 4..=COLLECTION => (0..number(rest)?).try_for_each(|_| {
            let part = skip_shape(rest, levels)?;
            let is_any = kind == COLLECTION && part / 1000 == code / 1000;
            (is_any || part + MULTI == code).then_some(())
        }),
        _ => None,
    }?;
    Some(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_must_be_whole_and_of_the_kinds_that_it_announces() {
        let point = [&[1, 1, 0, 0, 0][..], &[0; 16]].concat();
        let of_point = |kind: u8| [&[0, 0, 0, 0, kind, 0, 0, 0, 1][..], &point].concat();
        assert!([point.clone(), of_point(4), of_point(7)].iter().all(|it| is_wkb(it)));
        for bad in [&point[..20], &of_point(5), &of_point(8), &point.repeat(2), b"POINT(1 2)", b""]
        {
            assert!(!is_wkb(bad), "{bad:?}");
        }
    }
}
