//! Reads the device code that nvcc embeds in a program. `fatbinary_section.h` describes the wrapper.
//! The image's layout is not published, and is as nvcc 12.2 and 13.0 write it.

use std::io::Read;

use bytemuck::{Pod, Zeroable, pod_read_unaligned};
use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};
use rustc_hash::FxHashMap;

use super::channel::Channel;
use super::codes::Served;
use super::ptx_link::link;
use crate::sim::Target;
use crate::types::Card;
use crate::{Error, Result};

pub const REBUILD: &str =
    "rebuild it and its object files under gemmlab, as in `gemmlab run -- make -B`";
const MAX_IMAGE_BYTES: u64 = 256 << 20;
const MAX_LINKED_IMAGES: u64 = 4096;
/// The version of a wrapper that also lists the images that were linked into its own.
const LINKED: u64 = 2;

/// Starts each PTX text and each cubin in an image.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    kind: u16,
    version: u16,
    header_bytes: u32,
    padded_bytes: u64,
    compressed_bytes: u32,
    unused: [u32; 2],
    sm: u32,
    name: [u32; 2],
    flags: u64,
    reserved: u64,
    bytes: u64,
}

impl Entry {
    const PTX: u16 = 1;
    const CUBIN: u16 = 2;
    const LZ4: u64 = 0x2000;
    const ZSTD: u64 = 0x8000;

    fn contents(&self, data: &[u8]) -> Option<Vec<u8>> {
        let (compressed, bytes) =
            (data.get(..self.compressed_bytes as usize)?, self.bytes.min(MAX_IMAGE_BYTES));
        if self.flags & Self::LZ4 != 0 {
            lz4_flex::block::decompress(compressed, bytes as usize).ok()
        } else if self.flags & Self::ZSTD != 0 {
            let (decoder, mut all) =
                (ruzstd::decoding::StreamingDecoder::new(compressed), Vec::new());
            decoder.ok()?.take(bytes).read_to_end(&mut all).ok().map(|_| all)
        } else {
            Some(data.to_vec())
        }
    }
}

pub struct DeviceCode {
    pub ptx: String,
    /// What ptxas gave a thread of each kernel, by its symbol.
    pub registers: FxHashMap<String, u32>,
    /// Whether those counts are for this card's architecture.
    pub is_built_for_card: bool,
}

impl DeviceCode {
    /// `None` if some of the code has no PTX.
    pub fn read(channel: &mut Channel, wrapper: u64, card: &Card) -> Served<Option<Self>> {
        let [version, image, parts]: [u64; 3] = pod_read_unaligned(&channel.read(wrapper, 24)?);
        let image = read_image(channel, image)?;
        let mut texts = Vec::new();
        for index in (0..MAX_LINKED_IMAGES).filter(|_| version >> 32 == LINKED) {
            match pod_read_unaligned(&channel.read(parts.wrapping_add(8 * index), 8)?) {
                0 => break,
                part => texts.push(ptx_in(&read_image(channel, part)?, card)?),
            }
        }
        let ptx = match texts.is_empty() {
            true => ptx_in(&image, card)?,
            false => texts.into_iter().collect::<Option<Vec<_>>>().map(|texts| link(&texts)),
        };
        let cubins = entries(&image).filter(|(entry, _)| entry.kind == Entry::CUBIN);
        let nearest = cubins.min_by_key(|(entry, _)| entry.sm.abs_diff(card.sm));
        let registers = nearest.and_then(|(entry, data)| registers_in(&entry.contents(data)?));
        let is_built_for_card =
            registers.is_some() && nearest.is_some_and(|(own, _)| own.sm == card.sm);
        Ok(ptx.map(|ptx| Self { ptx, registers: registers.unwrap_or_default(), is_built_for_card }))
    }
}

/// An image's second word is the size of its entries, which follow.
fn read_image(channel: &mut Channel, address: u64) -> Served<Vec<u8>> {
    let [_, bytes]: [u64; 2] = pod_read_unaligned(&channel.read(address, 16)?);
    Ok(channel.read(address.wrapping_add(16), bytes.min(MAX_IMAGE_BYTES) as usize)?)
}

fn entries(mut image: &[u8]) -> impl Iterator<Item = (Entry, &[u8])> {
    std::iter::from_fn(move || {
        let entry: Entry = pod_read_unaligned(image.get(..size_of::<Entry>())?);
        let rest = image.get((entry.header_bytes as usize).max(size_of::<Entry>())..)?;
        let (data, rest) = rest.split_at_checked(entry.padded_bytes as usize)?;
        image = rest;
        Some((entry, data))
    })
}

/// The PTX that the driver would choose for the card.
fn ptx_in(image: &[u8], card: &Card) -> Result<Option<String>> {
    let texts =
        entries(image).filter(|(entry, _)| entry.kind == Entry::PTX).filter_map(|(entry, data)| {
            let text =
                String::from_utf8_lossy(&entry.contents(data)?).trim_end_matches('\0').to_owned();
            let target = text.split_once("\n.target ")?.1.split([',', '\n']).next()?;
            Some((target.trim().parse::<Target>().ok()?, text))
        });
    match texts.max_by_key(|(target, _)| (target.runs_on(card.sm), target.sm, target.exclusive)) {
        Some((target, _)) if !target.runs_on(card.sm) => {
            let (name, sm) = (card.name, card.sm);
            Err(Error::unavailable(format!(
                "the program was built for {target}, which the {name} cannot run"
            ))
            .with_help(format!(
                "choose another card with --gpu, or build it again with -arch=sm_{sm}"
            )))
        }
        chosen => Ok(chosen.map(|(_, text)| text)),
    }
}

/// `.nv.info` is a list of attributes, each a format, a kind and a size or a value.
fn registers_in(cubin: &[u8]) -> Option<FxHashMap<String, u32>> {
    const HAS_DATA: u8 = 4;
    const REGISTER_COUNT: u8 = 0x2f;
    let (file, mut counts) = (object::File::parse(cubin).ok()?, FxHashMap::default());
    let mut attributes = file.section_by_name(".nv.info")?.data().ok()?;
    while let Some((&[format, kind, low, high], rest)) = attributes.split_first_chunk() {
        let bytes = if format == HAS_DATA { u16::from_le_bytes([low, high]) } else { 0 };
        let (data, rest) = rest.split_at_checked(bytes.into())?;
        if let (REGISTER_COUNT, Ok([symbol, count])) =
            (kind, bytemuck::try_pod_read_unaligned::<[u32; 2]>(data))
        {
            let symbol = file.symbol_by_index(SymbolIndex(symbol as usize)).ok()?;
            counts.insert(symbol.name().ok()?.to_owned(), count);
        }
        attributes = rest;
    }
    Some(counts)
}

#[test]
fn a_damaged_image_has_no_ptx_or_the_right_one() {
    use rand::{RngExt, SeedableRng};

    let image_of = |targets: &[&str]| -> Vec<u8> {
        let entry = |target| {
            let text = format!(".version 8.0\n.target {target}\n\0\0");
            let data = lz4_flex::block::compress(text.as_bytes());
            let (compressed_bytes, padded_bytes) = (data.len() as u32, data.len() as u64);
            let (kind, flags, bytes) = (Entry::PTX, Entry::LZ4, text.len() as u64);
            let entry = Entry {
                kind,
                flags,
                bytes,
                compressed_bytes,
                padded_bytes,
                header_bytes: 64,
                ..Entry::zeroed()
            };
            [bytemuck::bytes_of(&entry), &data].concat()
        };
        targets.iter().flat_map(entry).collect()
    };
    let image = image_of(&["sm_52", "sm_90a", "sm_90", "sm_80"]);
    for (card, target) in
        [(Card::T4, "sm_52"), (Card::L4, "sm_80"), (Card::H100, "sm_90a"), (Card::B200, "sm_90")]
    {
        assert_eq!(ptx_in(&image, &card), Ok(Some(format!(".version 8.0\n.target {target}\n"))));
    }
    assert!(ptx_in(&image_of(&["sm_80"]), &Card::T4).is_err());

    let mut random = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..300 {
        let mut damaged = image.clone();
        damaged[random.random_range(0..image.len())] = random.random();
        let ptx = ptx_in(&damaged, &Card::H100).unwrap_or_default();
        assert!(ptx.is_none_or(|ptx| ptx.contains(".target sm_")));
    }
}
