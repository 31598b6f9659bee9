//! What becomes of a request.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::world::DAY;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Served,
    /// It fails without reaching the store.
    Refused,
    /// It is carried out, and the caller gets an error.
    ReplyLost,
    /// The caller gets an error, and it is carried out later.
    LandsLate,
    /// The client library sends it again, and the caller gets the second reply.
    SentTwice,
    /// A write fails, for lack of space.
    DiskFull,
    /// The caller drops its future, before or after the request is carried out.
    Cancelled {
        lands: bool,
    },
    /// The caller's process dies, likewise.
    Killed {
        lands: bool,
    },
}

/// Commits get more than their share of faults: most that can go wrong starts with one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Commit,
    Delete,
}

#[derive(Debug, Clone)]
pub(crate) struct Weather {
    /// Of a thousand requests.
    faults: u32,
    /// The time of each day's work during which nothing can be stored.
    full_disk_ms: Range<u128>,
}

impl Fate {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Served => "requests served",
            Self::Refused => "requests refused",
            Self::ReplyLost => "replies lost",
            Self::LandsLate => "requests that landed late",
            Self::SentTwice => "requests sent twice",
            Self::DiskFull => "writes to a full disk",
            Self::Cancelled { .. } => "futures cancelled",
            Self::Killed { .. } => "processes killed",
        }
    }
}

impl Weather {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        let (start, length) = (rng.u128(..400), if rng.u8(..8) == 0 { rng.u128(..300) } else { 0 });
        Self { faults: [0, 5, 15, 30][rng.usize(..4)], full_disk_ms: start..start + length }
    }

    /// `outage` is the number of a process's next requests that will not get through.
    pub(crate) fn fate(
        &self,
        access: Access,
        time: Duration,
        outage: &mut u8,
        rng: &mut Rng,
    ) -> Fate {
        if let Some(left) = outage.checked_sub(1) {
            *outage = left;
            return Fate::Refused;
        }
        let is_full = self.full_disk_ms.contains(&(time.as_millis() % DAY.as_millis()));
        let faults = match access {
            Access::Write | Access::Commit if is_full => return Fate::DiskFull,
            Access::Commit => 15 * self.faults,
            Access::Write | Access::Delete => 2 * self.faults,
            Access::Read => self.faults / 2,
        };
        if rng.u32(..1000) >= faults {
            return Fate::Served;
        }
        let lands = rng.bool();
        *outage = if access == Access::Commit && rng.bool() { rng.u8(..8) } else { 0 };
        match rng.u8(..6) {
            0 => Fate::Refused,
            1 => Fate::ReplyLost,
            2 => Fate::LandsLate,
            3 => Fate::SentTwice,
            4 => Fate::Cancelled { lands },
            _ => Fate::Killed { lands },
        }
    }
}

/// The time that a request or a reply takes. One in fifty takes longer than a whole operation.
pub(crate) fn delay(rng: &mut Rng) -> Duration {
    let longest_ms = if rng.u8(..50) == 0 { 400 } else { 6 };
    Duration::from_millis(rng.u64(1..=longest_ms))
}
