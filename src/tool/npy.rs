//! NumPy's `.npy` files, as dense, row-major, little-endian bytes.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::{Error, Result};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy writes 128 bytes for a plain array, and up to 64 dimensions stay well below this.
const MAX_HEADER_BYTES: usize = 2048;
/// A plain array's header has one pair of braces and one of brackets; a record has a few more.
const MAX_HEADER_BRACKETS: usize = 6;

/// An element type: NumPy's letter for its kind, and its size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element {
    kind: char,
    pub bytes: usize,
}

impl Element {
    pub const NAMES: &str = "f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64";

    /// From one of [`Element::NAMES`].
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.split(", ").find(|&known| known == name)?;
        Some(Self { kind: name.chars().next()?, bytes: name[1..].parse::<usize>().ok()? / 8 })
    }

    pub fn float(bytes: usize) -> Self {
        Self { kind: 'f', bytes }
    }

    /// The 64-bit integer type, signed if possible, that holds all of `range`.
    pub fn integer_for(range: [i128; 2]) -> Option<Self> {
        let signed = range.iter().all(|&end| i64::try_from(end).is_ok());
        let unsigned = range.iter().all(|&end| u64::try_from(end).is_ok());
        (signed || unsigned).then_some(Self { kind: if signed { 'i' } else { 'u' }, bytes: 8 })
    }

    pub fn is_complex(self) -> bool {
        self.kind == 'c'
    }

    /// The number that one real element holds.
    #[inline]
    pub fn value(self, bytes: &[u8]) -> f64 {
        self.decode(bytes).unwrap_or_else(|| self.integer(bytes) as f64)
    }

    /// The value of an integer or boolean element.
    #[inline]
    pub fn integer(self, bytes: &[u8]) -> i128 {
        let negative = self.kind == 'i' && bytes.last().is_some_and(|&top| top >= 0x80);
        let bits = bytes
            .iter()
            .rev()
            .fold(-i128::from(negative), |bits, &byte| bits << 8 | i128::from(byte));
        if self.kind == 'b' { i128::from(bits != 0) } else { bits }
    }

    #[inline]
    pub fn push_float(self, value: f64, data: &mut Vec<u8>) {
        match self.bytes {
            2 => data.extend(f16::from_f64(value).to_le_bytes()),
            4 => data.extend((value as f32).to_le_bytes()),
            _ => data.extend(value.to_le_bytes()),
        }
    }

    pub fn is_float(self) -> bool {
        self.kind == 'f'
    }

    /// The bytes of the number that `text` spells, if this type can hold it.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let bits = 8 * self.bytes as u32;
        let range =
            if self.kind == 'i' { -(1 << (bits - 1))..1 << (bits - 1) } else { 0..1_i128 << bits };
        Some(match (self.kind, self.bytes) {
            ('f', 2) => f16::from_f64(text.parse().ok()?).to_le_bytes().to_vec(),
            ('f', 4) => text.parse::<f32>().ok()?.to_le_bytes().to_vec(),
            ('f', _) => text.parse::<f64>().ok()?.to_le_bytes().to_vec(),
            _ => text.parse().ok().filter(|value| range.contains(value))?.to_le_bytes()
                [..self.bytes]
                .to_vec(),
        })
    }

    /// The value of a float element.
    pub fn decode(self, bytes: &[u8]) -> Option<f64> {
        match (self.kind, self.bytes) {
            ('f', 2) => Some(f16::from_le_bytes(bytes.try_into().ok()?).into()),
            ('f', 4) => Some(f32::from_le_bytes(bytes.try_into().ok()?).into()),
            ('f', _) => Some(f64::from_le_bytes(bytes.try_into().ok()?)),
            _ => None,
        }
    }
}

impl serde::Serialize for Element {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Element {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let complaint = format!("`{name}` is not one of the types {}", Self::NAMES);
        Self::named(&name).ok_or_else(|| serde::de::Error::custom(complaint))
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.kind, 8 * self.bytes)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    pub element: Element,
    pub shape: Vec<u64>,
}

impl Header {
    /// Saturates, since the shape may be anything.
    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.element.bytes as u64, |bytes, &size| bytes.saturating_mul(size))
    }

    /// A whole file, in format version 1.0.
    pub fn encode(&self, data: &[u8]) -> Vec<u8> {
        let Element { kind, bytes } = self.element;
        let shape: String = self.shape.iter().map(|size| format!("{size}, ")).collect();
        let header =
            format!("{{'descr': '<{kind}{bytes}', 'fortran_order': False, 'shape': ({shape}), }}");
        // The data starts on a multiple of 64.
        let length = (header.len() + 11).next_multiple_of(64) - 10;
        [
            MAGIC,
            &[1, 0],
            &(length as u16).to_le_bytes(),
            format!("{header:0$}\n", length - 1).as_bytes(),
            data,
        ]
        .concat()
    }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::usage(format!("cannot read {}: {error}", path.display()))
}

/// Reads only the header.
pub fn read_layout(path: &Path) -> Result<Header> {
    open(path).map(|(.., layout)| layout).map_err(|error| unreadable(path, error))
}

/// `check_size` may refuse the data's size before any of it is read.
pub fn read(
    path: &Path,
    check_size: impl FnOnce(usize) -> Result<()>,
) -> Result<(Header, Vec<u8>)> {
    let refuse = |error| unreadable(path, error);
    let (mut file, header, layout) = open(path).map_err(refuse)?;
    check_size(layout.bytes() as usize)?;
    let buffer = || {
        bytemuck::try_zeroed_vec(layout.bytes() as usize)
            .map_err(|()| Error::out_of_memory(path.display()))
    };
    let mut data = buffer()?;
    read_data(&mut file, &header, layout.element, &mut data).map_err(refuse)?;
    if header.order() == Order::Fortran {
        data = to_row_major(&layout, header.strides(), &data, buffer()?);
    }
    Ok((layout, data))
}

/// Fills `data` with the elements as they lie in the file, and says whether that is column by column.
pub fn read_in_stored_order(path: &Path, expected: &Header, data: &mut [u8]) -> Result<bool> {
    let read = open(path).and_then(|(mut file, header, layout)| {
        if layout != *expected {
            return Err(io::Error::other("it changed while it was being read"));
        }
        read_data(&mut file, &header, layout.element, data)?;
        Ok(header.order() == Order::Fortran)
    });
    read.map_err(|error| unreadable(path, error))
}

fn read_data(
    file: &mut File,
    header: &NpyHeader,
    Element { kind, bytes }: Element,
    data: &mut [u8],
) -> io::Result<()> {
    file.read_exact(data)?;
    if matches!(header.dtype(), DType::Plain(ty) if ty.endianness() == Endianness::Big) {
        data.chunks_exact_mut(if kind == 'c' { bytes / 2 } else { bytes })
            .for_each(<[u8]>::reverse);
    }
    Ok(())
}

/// The file, positioned at its data.
fn open(path: &Path) -> io::Result<(File, NpyHeader, Header)> {
    let invalid = |why: &str| io::Error::other(why.to_owned());
    if !path.metadata()?.is_file() {
        return Err(invalid("it is not an ordinary file"));
    }
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&mut file).take(12 + MAX_HEADER_BYTES as u64).read_to_end(&mut start)?;

    // The header's parser trusts its length and its nesting, so both are checked first.
    let text = match start.strip_prefix(MAGIC) {
        Some([1, _, a, b, rest @ ..]) => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        Some([_, _, a, b, c, d, rest @ ..]) => {
            rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize)
        }
        Some(_) => None,
        None if start.starts_with(b"PK") => {
            return Err(invalid("it is a .npz archive; save each array with numpy.save"));
        }
        None => return Err(invalid("it is not a .npy file; save the array with numpy.save")),
    };
    let text =
        text.ok_or_else(|| invalid("its header is cut short, or too long for a plain array"))?;
    let not_plain = || {
        invalid(
            "its elements are not plain numbers (objects, text, dates and records are not read)",
        )
    };
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > MAX_HEADER_BRACKETS {
        return Err(not_plain());
    }
    let sizes = text
        .rsplit(|&byte| byte == b'(')
        .next()
        .unwrap_or(text)
        .split(|byte| !byte.is_ascii_digit());
    if sizes
        .filter_map(|digits| str::from_utf8(digits).ok()?.parse::<f64>().ok())
        .map(|size| size.max(1.0))
        .product::<f64>()
        > 1e18
    {
        return Err(invalid("its header claims an impossible shape"));
    }

    file.rewind()?;
    let header = NpyHeader::from_reader(&mut file)?;
    let DType::Plain(ty) = header.dtype() else { return Err(not_plain()) };
    let kind = match (ty.type_char(), ty.size_field()) {
        (TypeChar::Bool, _) => 'b',
        (TypeChar::Int, _) => 'i',
        (TypeChar::Uint, _) => 'u',
        (TypeChar::Float, ..=8) => 'f',
        (TypeChar::Complex, ..=16) => 'c',
        _ => return Err(not_plain()),
    };
    let layout = Header {
        element: Element { kind, bytes: ty.size_field() as usize },
        shape: header.shape().to_vec(),
    };
    let present = file.metadata()?.len().saturating_sub(file.stream_position()?);
    if layout.bytes() > present {
        return Err(invalid(&format!(
            "its shape {:?} needs {} bytes of data, and it has {present}",
            layout.shape,
            layout.bytes()
        )));
    }
    Ok((file, header, layout))
}

fn to_row_major(layout: &Header, strides: &[u64], data: &[u8], mut to: Vec<u8>) -> Vec<u8> {
    let bytes = layout.element.bytes;
    let source = |mut index: u64| {
        layout.shape.iter().zip(strides).rev().fold(0, |offset, (size, stride)| {
            let along = index % size;
            index /= size;
            offset + along * stride
        })
    };
    for (index, element) in (0..).zip(to.chunks_exact_mut(bytes)) {
        element.copy_from_slice(&data[source(index) as usize * bytes..][..bytes]);
    }
    to
}
