//! The algorithms of fdlibm that Java uses and that the `libm` crate has replaced with others.
//! The order of the operations decides the last digit.

// fdlibm: Copyright (C) 1993 by Sun Microsystems, Inc. All rights reserved.
// Developed at SunSoft, a Sun Microsystems, Inc. business. Permission to use, copy, modify, and
// distribute this software is freely granted, provided that this notice is preserved.

use std::f64::consts::{LN_2, LOG10_E};

use libm::{exp, expm1, frexp, scalbn};

/// Beyond this, e to the power of its negative no longer shows in a sum.
const ONE_SIDED: f64 = 22.0;

/// Beyond this, 1 no longer shows beside a square.
const LARGE: f64 = (1 << 28) as f64;

/// ln(2) in two parts, of which the first times any exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
const LN_2_LOW: f64 = f64::from_bits(0x3dea_39ef_3579_3c76);

/// The bits of the coefficients of a polynomial for the logarithm.
const SERIES: [u64; 7] = [
    0x3fe5_5555_5555_5593,
    0x3fd9_9999_9997_fa04,
    0x3fd2_4924_9422_9359,
    0x3fcc_71c5_1d8e_78af,
    0x3fc7_4664_96cb_03de,
    0x3fc3_9a09_d078_c69f,
    0x3fc2_f112_df3e_5244,
];

fn high_word(x: f64) -> u32 {
    (x.to_bits() >> 32) as u32
}

fn of_high_word(word: u32) -> f64 {
    f64::from_bits(u64::from(word) << 32)
}

pub(super) fn log(x: f64) -> f64 {
    if !(x > 0.0 && x.is_finite()) {
        return x.ln();
    }
    // x is (1 + f) times 2 to the power of k, with 1 + f between the roots of 1/2 and 2.
    let (fraction, exponent) = frexp(x);
    let top = high_word(fraction) & 0xf_ffff;
    let (f, k) = if top < 0x6_a09c {
        (2.0 * fraction - 1.0, exponent - 1)
    } else {
        (fraction - 1.0, exponent)
    };
    let (high, low) = (f64::from(k) * LN_2_HIGH, f64::from(k) * LN_2_LOW);
    if (top + 2) & 0xf_ffff < 3 {
        return high - ((f * f * (0.5 - 1.0 / 3.0 * f) - low) - f);
    }
    let ([c1, c2, c3, c4, c5, c6, c7], s) = (SERIES.map(f64::from_bits), f / (2.0 + f));
    let (z, half_square) = (s * s, 0.5 * f * f);
    let w = z * z;
    let rest = z * (c1 + w * (c3 + w * (c5 + w * c7))) + w * (c2 + w * (c4 + w * c6));
    match top {
        0x6_147a..=0x6_b851 => high - ((half_square - (s * (half_square + rest) + low)) - f),
        _ => high - ((s * (f - rest) - low) - f),
    }
}

pub(super) fn log1p(x: f64) -> f64 {
    if !(x > -1.0 && x.is_finite()) {
        return x.ln_1p();
    }
    if high_word(x.abs()) < 0x3e20_0000 {
        return x - x * x * 0.5;
    }
    // As in `log`, with a correction for what the sum 1 + x has lost.
    let (mut f, mut k, mut correction, mut is_near_one) = (x, 0, 0.0, false);
    if high_word(x.abs()) >= if x > 0.0 { 0x3fda_827a } else { 0x3fd2_bec4 } {
        let is_huge = high_word(x.abs()) >= 0x4340_0000;
        let sum = if is_huge { x } else { 1.0 + x };
        let (fraction, exponent) = frexp(sum);
        let top = high_word(fraction) & 0xf_ffff;
        if !is_huge {
            correction = if exponent > 1 { 1.0 - (sum - x) } else { x - (sum - 1.0) } / sum;
        }
        (f, k) = if top < 0x6_a09e {
            (2.0 * fraction - 1.0, exponent - 1)
        } else {
            (fraction - 1.0, exponent)
        };
        is_near_one = top == 0 || top > 0xf_fffc;
    }
    let (high, half_square) = (f64::from(k) * LN_2_HIGH, 0.5 * f * f);
    let low = if k == 0 { 0.0 } else { f64::from(k) * LN_2_LOW + correction };
    if is_near_one {
        return high - ((half_square * (1.0 - 2.0 / 3.0 * f) - low) - f);
    }
    let s = f / (2.0 + f);
    let rest = SERIES.iter().rev().fold(0.0, |rest, bits| s * s * (f64::from_bits(*bits) + rest));
    high - ((half_square - (s * (half_square + rest) + low)) - f)
}

pub(super) fn log10(x: f64) -> f64 {
    // log10(2) in two parts, of which the first times any exponent is exact.
    const HIGH: f64 = f64::from_bits(0x3fd3_4413_509f_6000);
    const LOW: f64 = f64::from_bits(0x3d59_fef3_11f1_2b36);
    if !(x > 0.0 && x.is_finite()) {
        return log(x);
    }
    let (fraction, exponent) = libm::frexp(x);
    let (fraction, exponent) =
        if x < 1.0 { (fraction, exponent) } else { (2.0 * fraction, exponent - 1) };
    f64::from(exponent) * LOW + LOG10_E * log(fraction) + f64::from(exponent) * HIGH
}

/// Half of e to the power of `x`, also where the whole would overflow.
fn half_exp(x: f64) -> f64 {
    match exp(x) {
        whole if whole.is_finite() => 0.5 * whole,
        _ => 0.5 * exp(0.5 * x) * exp(0.5 * x),
    }
}

pub(super) fn sinh(x: f64) -> f64 {
    let t = expm1(x.abs());
    let magnitude = match x.abs() {
        ..1.0 => 0.5 * (2.0 * t - t * t / (t + 1.0)),
        ..ONE_SIDED => 0.5 * (t + t / (t + 1.0)),
        large => half_exp(large),
    };
    magnitude.copysign(x)
}

pub(super) fn cosh(x: f64) -> f64 {
    match x.abs() {
        x if x < 0.5 * LN_2 => {
            let t = expm1(x);
            1.0 + t * t / (2.0 * (1.0 + t))
        }
        x @ ..ONE_SIDED => 0.5 * exp(x) + 0.5 / exp(x),
        large => half_exp(large),
    }
}

pub(super) fn tanh(x: f64) -> f64 {
    let magnitude = match x.abs() {
        x @ ..1.0 => -expm1(-2.0 * x) / (expm1(-2.0 * x) + 2.0),
        x => 1.0 - 2.0 / (expm1(2.0 * x) + 2.0),
    };
    magnitude.copysign(x)
}

pub(super) fn asinh(x: f64) -> f64 {
    let magnitude = match x.abs() {
        x if x < 1.0 / LARGE => x,
        x @ ..=2.0 => log1p(x + x * x / (1.0 + (1.0 + x * x).sqrt())),
        x @ ..=LARGE => log(2.0 * x + 1.0 / ((x * x + 1.0).sqrt() + x)),
        x => log(x) + LN_2,
    };
    magnitude.copysign(x)
}

pub(super) fn acosh(x: f64) -> f64 {
    let t = x - 1.0;
    match x {
        ..1.0 => f64::NAN,
        ..=2.0 => log1p(t + (2.0 * t + t * t).sqrt()),
        ..LARGE => log(2.0 * x - 1.0 / (x + (x * x - 1.0).sqrt())),
        _ => log(x) + LN_2,
    }
}

pub(super) fn cbrt(x: f64) -> f64 {
    if x == 0.0 || !x.is_finite() {
        return x;
    }
    // A third of the exponent gives 5 bits, a rational function 23, and Newton's method the rest.
    let a = x.abs();
    let t = of_high_word(if a.is_normal() {
        high_word(a) / 3 + 715_094_163
    } else {
        high_word(scalbn(a, 54)) / 3 + 696_219_795
    });
    let s = 19.0 / 35.0 + t * t / a * t;
    let t = t * (5.0 / 14.0 + 45.0 / 28.0 / (s + 99.0 / 70.0 - 864.0 / 1225.0 / s));
    let t = of_high_word(high_word(t) + 1);
    let r = a / (t * t);
    (t + t * ((r - t) / (t + t + r))).copysign(x)
}

pub(super) fn hypot(x: f64, y: f64) -> f64 {
    if !x.is_finite() || !y.is_finite() {
        return x.hypot(y);
    }
    // Scaled, the squares can neither overflow nor vanish. Each is taken in two exact parts.
    let (a, exponent) = frexp(x.abs().max(y.abs()));
    let b = scalbn(x.abs().min(y.abs()), -exponent);
    let split = |x| (of_high_word(high_word(x)), x - of_high_word(high_word(x)));
    let square = if a - b > b {
        let (a1, a2) = split(a);
        a1 * a1 + (b * b + a2 * (a + a1))
    } else {
        let ((a1, a2), (b1, b2)) = (split(a + a), split(b));
        a1 * b1 + ((a - b) * (a - b) + (a1 * b2 + a2 * b))
    };
    scalbn(square.sqrt(), exponent)
}
