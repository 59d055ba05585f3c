//! The syntax of `--arg`.

use crate::tool::npy::{Element, Header};
use crate::tool::user_kernel::{Argument, MapArgument};

const MAX_DIMENSIONS: usize = 32;
const MAP_USAGE: &str = "expected map:FILE:ROWSxCOLS:SWIZZLE, as in map:a.npy:128x64:128";

pub fn parse(text: &str) -> Result<Argument, String> {
    let element = |name| {
        Element::named(name).ok_or_else(|| match name {
            "bf16" => "a .npy file cannot hold bf16, so pass its bits as u16".to_owned(),
            _ => format!("`{name}` is not one of the types {}", Element::NAMES),
        })
    };
    let (kind, rest) = text
            .split_once(':')
            .ok_or("expected TYPE:VALUE, in:FILE, out:FILE:TYPE:SHAPE, inout:FILE:FILE or map:FILE:BOX:SWIZZLE")?;
    match kind {
        "in" => Ok(Argument::In(rest.into())),
        // A path may have colons of its own.
        "inout" => {
            let colon = rest
                .find(".npy:")
                .map(|at| at + 4)
                .or_else(|| rest.find(':'))
                .ok_or("expected inout:FIRST.npy:SAVED.npy")?;
            Ok(Argument::InOut(rest[..colon].into(), rest[colon + 1..].into()))
        }
        "map" | "mapptr" => {
            let (array, map) = parse_map(rest)?;
            let array = match array.split_once(':') {
                Some(("out" | "inout", _)) => parse(array)?,
                _ => Argument::In(array.into()),
            };
            Ok(Argument::Map { array: Box::new(array), map, by_pointer: kind == "mapptr" })
        }
        "out" => {
            let [shape, ty, path] = rest.rsplitn(3, ':').collect::<Vec<_>>()[..] else {
                return Err("expected out:FILE:TYPE:SHAPE, as in out:c.npy:f32:64x64".into());
            };
            let shape = sizes_in(shape)
                .filter(|sizes| sizes.len() <= MAX_DIMENSIONS)
                .ok_or_else(|| format!("`{shape}` is not a shape such as 1000 or 64x64"))?;
            Ok(Argument::Out(path.into(), Header { element: element(ty)?, shape }))
        }
        _ => {
            let bytes = element(kind)?
                .encode(rest.trim())
                .ok_or_else(|| format!("`{rest}` is not a value of type {kind}"))?;
            Ok(Argument::Scalar { element: element(kind)?, bytes })
        }
    }
}

/// Reads `ARRAY:BOX:SWIZZLE[:shape=SIZES][:strides=BYTES]`, and also returns `ARRAY`.
fn parse_map(mut text: &str) -> Result<(&str, MapArgument), String> {
    let (mut shape, mut strides) = (None, None);
    // From the end, because a path may have colons of its own.
    while let Some((rest, last)) = text.rsplit_once(':')
        && let Some((name, list)) = last.split_once('=')
    {
        let option = match name {
            "shape" => &mut shape,
            "strides" => &mut strides,
            _ => {
                return Err(format!(
                    "a tensor map accepts `shape=` and `strides=`, but not `{name}=`"
                ));
            }
        };
        let sizes = sizes_in(list).ok_or(format!("`{list}` is not a list such as 4x512x64"))?;
        if option.replace(sizes).is_some() {
            return Err(format!("`{name}=` is given twice"));
        }
        text = rest;
    }
    let [swizzle, box_size, array] = text.rsplitn(3, ':').collect::<Vec<_>>()[..] else {
        return Err(MAP_USAGE.into());
    };
    let (box_size, swizzle_bytes) =
        sizes_in(box_size).zip(swizzle.parse().ok()).ok_or(MAP_USAGE)?;
    Ok((array, MapArgument { box_size, swizzle_bytes, shape, strides }))
}

/// Such as `128x64`.
fn sizes_in(text: &str) -> Option<Vec<u64>> {
    text.split(['x', 'X']).map(|size| size.parse().ok()).collect()
}
