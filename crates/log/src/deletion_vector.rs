//! Bitmaps of deleted rows (PROTOCOL.md, "Deletion Vectors" and "Deletion Vector Format").

use std::ops::Range;

use bytes::Bytes;
use prodelta_core::storage::{Location, Storage, encode_path};
use prodelta_core::tasks::compute;
use prodelta_core::{Error, ErrorKind, Result};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const MAGIC: u32 = 1_681_511_377;
const FILE_FORMAT_VERSION: u8 = 1;
/// A length before each bitmap in a file, and a CRC-32 after it.
const FRAME_BYTES: usize = 8;
const ENCODED_UUID_LENGTH: usize = 20;

/// Says where the bitmap of a file's deleted rows is.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    /// `u` for a file named by a UUID, `p` for an absolute path, `i` for inline.
    pub storage_type: String,
    /// By `storage_type`: a folder and a UUID in Z85, a URI, or the bitmap in Z85.
    pub path_or_inline_dv: String,
    /// Where the vector starts in its file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    /// The size of the bitmap.
    pub size_in_bytes: u32,
    /// The number of rows that it deletes.
    pub cardinality: u64,
}

impl DeletionVector {
    /// The file that holds the bitmap, unless it is inline.
    pub fn location(&self, storage: &Storage) -> Result<Option<Location>> {
        let text = &self.path_or_inline_dv;
        match self.storage_type.as_str() {
            "i" => Ok(None),
            "p" => storage.resolve(text).map(Some),
            "u" => {
                let named = text.len().checked_sub(ENCODED_UUID_LENGTH).and_then(|at| {
                    let (folder, id) = text.split_at_checked(at)?;
                    Some((folder, Uuid::from_slice(&z85::decode(id).ok()?).ok()?))
                });
                let (folder, id) = named.ok_or_else(|| damaged(format!("`{text}` is no UUID")))?;
                storage.file(&format!("./{folder}/{}", file_name(id))).map(Some)
            }
            other => Err(damaged(format!("its storage type `{other}` is unknown"))),
        }
    }

    /// The same vector, in a copy of its file named by `id` in the table's own folder.
    #[must_use]
    pub fn in_file(self, id: Uuid) -> Self {
        Self { storage_type: "u".to_owned(), path_or_inline_dv: z85::encode(id.as_bytes()), ..self }
    }

    /// The same vector, with the folder of a file named by a UUID spelled anew.
    #[must_use]
    pub fn with_folder(self, spell: impl Fn(&str) -> String) -> Self {
        let text = &self.path_or_inline_dv;
        let at = text.len().checked_sub(ENCODED_UUID_LENGTH).filter(|_| self.storage_type == "u");
        let Some((folder, id)) = at.and_then(|at| text.split_at_checked(at)) else { return self };
        let path_or_inline_dv = format!("{}{id}", spell(folder).trim_end_matches('/'));
        Self { path_or_inline_dv, ..self }
    }

    /// The same vector, in a file of the same name at `path` within `table`. `to_table` leads there
    /// from the folder of the log.
    #[must_use]
    pub fn moved_to(self, table: &Storage, to_table: &str, path: &str) -> Self {
        if self.storage_type == "p" {
            let url = format!("{}/{}", table.url().trim_end_matches('/'), encode_path(path));
            return Self { path_or_inline_dv: url, ..self };
        }
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.with_folder(|_| format!("{to_table}{folder}"))
    }

    /// The positions of the deleted rows, counted from the data file's start.
    pub async fn read(&self, storage: &Storage) -> Result<RoaringTreemap> {
        self.read_by(storage, |file, range| async move { file.read_range(range).await }).await
    }

    /// Like [`Self::read`], with the bytes that `fetch` gives.
    pub(crate) async fn read_by<F: Future<Output = Result<Bytes>>>(
        &self,
        storage: &Storage,
        fetch: impl FnOnce(Location, Range<u64>) -> F,
    ) -> Result<RoaringTreemap> {
        let Some(location) = self.location(storage)? else { return self.decode_inline() };
        // Spark reads an absent offset as 0, where a file has its format version.
        let start = u64::from(self.offset.unwrap_or(1));
        let end = start + u64::from(self.size_in_bytes) + FRAME_BYTES as u64;
        let frame = match fetch(location.clone(), start..end).await {
            Ok(frame) => frame,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::not_found("the deletion vector is missing")
                    .with_file(&location)
                    .with_hint("Read a version that vacuum has kept, or restore the file."));
            }
            // Stores refuse a range that starts beyond the end. The file is then cut short.
            Err(_) if location.head().await?.is_some_and(|file| file.size < end) => {
                Default::default()
            }
            Err(error) => return Err(error),
        };
        let vector = self.clone();
        compute(move || vector.decode_frame(&frame)).await.map_err(location.with_context())
    }

    /// Decodes this vector from the bytes of its whole file, and checks the file's header too.
    pub fn decode_file(&self, file: &[u8]) -> Result<RoaringTreemap> {
        if file.first() != Some(&FILE_FORMAT_VERSION) {
            return Err(damaged("its file does not start with format version 1"));
        }
        self.decode_frame(file.get(self.offset.unwrap_or(1) as usize..).unwrap_or_default())
    }

    /// Decodes a vector that the log holds itself.
    pub fn decode_inline(&self) -> Result<RoaringTreemap> {
        let text = &self.path_or_inline_dv;
        // The `z85` crate has a tail format of its own, which Delta does not use.
        let bytes = z85::decode(text).ok().filter(|_| text.len().is_multiple_of(5));
        let bitmap = bytes.as_ref().and_then(|bytes| bytes.get(..self.size_in_bytes as usize));
        self.decode_bitmap(bitmap.ok_or_else(|| damaged("its inline text is not valid"))?)
    }

    fn decode_frame(&self, frame: &[u8]) -> Result<RoaringTreemap> {
        let parts = frame.split_first_chunk::<4>().and_then(|(length, rest)| {
            let (bitmap, rest) = rest.split_at_checked(self.size_in_bytes as usize)?;
            Some((u32::from_be_bytes(*length), bitmap, u32::from_be_bytes(*rest.first_chunk()?)))
        });
        let (length, bitmap, checksum) = parts.ok_or_else(|| damaged("its file is cut short"))?;
        if length != self.size_in_bytes {
            let logged = self.size_in_bytes;
            return Err(damaged(format!("it has {length} bytes, but the log says {logged}")));
        }
        if crc32fast::hash(bitmap) != checksum {
            return Err(damaged("its CRC-32 does not match"));
        }
        self.decode_bitmap(bitmap)
    }

    fn decode_bitmap(&self, bytes: &[u8]) -> Result<RoaringTreemap> {
        let portable = bytes.strip_prefix(&MAGIC.to_le_bytes());
        let portable = portable.ok_or_else(|| damaged("its magic number is wrong"))?;
        let rows = RoaringTreemap::deserialize_from(portable)
            .map_err(|error| damaged(format!("its bitmap is malformed: {error}")))?;
        if rows.len() != self.cardinality {
            let (found, logged) = (rows.len(), self.cardinality);
            return Err(damaged(format!("it has {found} rows, but the log says {logged}")));
        }
        Ok(rows)
    }
}

/// Packs the deletion vectors of one commit into a file.
#[derive(Debug)]
pub struct DeletionVectorFile {
    id: Uuid,
    bytes: Vec<u8>,
}

impl DeletionVectorFile {
    /// An empty file, to be named after `id`.
    pub fn new(id: Uuid) -> Self {
        Self { id, bytes: vec![FILE_FORMAT_VERSION] }
    }

    /// Adds a vector that deletes the positions `rows`, and gives what an action says of it.
    pub fn push(&mut self, mut rows: RoaringTreemap) -> Result<DeletionVector> {
        rows.optimize();
        let mut bitmap = MAGIC.to_le_bytes().to_vec();
        rows.serialize_into(&mut bitmap)?;
        let narrow = |size: usize| {
            let fits = i32::try_from(size).map(i32::cast_unsigned);
            fits.map_err(|_| Error::unsupported("a deletion vector file would exceed 2 GiB"))
        };
        let vector = DeletionVector {
            storage_type: "u".to_owned(),
            path_or_inline_dv: z85::encode(self.id.as_bytes()),
            offset: Some(narrow(self.bytes.len())?),
            size_in_bytes: narrow(bitmap.len())?,
            cardinality: rows.len(),
        };
        self.bytes.extend(vector.size_in_bytes.to_be_bytes());
        self.bytes.extend(&bitmap);
        self.bytes.extend(crc32fast::hash(&bitmap).to_be_bytes());
        Ok(vector)
    }

    /// The file's size so far.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The path within the table, and the content.
    pub fn finish(self) -> (String, Vec<u8>) {
        (file_name(self.id), self.bytes)
    }
}

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the deletion vector is damaged: {why}"))
        .with_hint("Restore the file from a backup, or read a version that does not use it.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(rows: &RoaringTreemap) -> (DeletionVector, Vec<u8>) {
        let mut file = DeletionVectorFile::new(Uuid::nil());
        (file.push(rows.clone()).unwrap(), file.finish().1)
    }

    #[test]
    fn a_vector_reads_back_and_every_flipped_bit_is_noticed() {
        let rows = RoaringTreemap::from_iter([3, 4, 70_000, 1 << 33]);
        let (vector, bytes) = packed(&rows);
        assert_eq!(vector.offset, Some(1));
        assert_eq!(vector.decode_file(&bytes).unwrap(), rows);
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(vector.decode_file(&flipped).unwrap_err().kind(), ErrorKind::Corrupt);
        }
        assert!((0..bytes.len()).all(|cut| vector.decode_file(&bytes[..cut]).is_err()));
    }

    #[test]
    fn an_inline_vector_is_little_endian_and_zero_padded() {
        let rows = RoaringTreemap::from_iter([7]);
        let (vector, bytes) = packed(&rows);
        let mut bitmap = bytes[5..bytes.len() - 4].to_vec();
        assert_eq!((&bitmap[..4], bitmap.len() % 4), (&[0xd1, 0xd3, 0x39, 0x64][..], 2));
        bitmap.extend([0, 0]);
        let inline = DeletionVector { path_or_inline_dv: z85::encode(bitmap), ..vector };
        assert_eq!(inline.decode_inline().unwrap(), rows);
        assert!(DeletionVector { cardinality: 2, ..inline }.decode_inline().is_err());
    }
}
