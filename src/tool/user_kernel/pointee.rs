//! Whether an array's elements are what a parameter's C++ type points to.

use crate::tool::npy::Element;

/// True where the type does not say, as for `void*`, a struct, or bytes that hold floats.
pub fn points_to(parameter: &str, element: Element) -> bool {
    let Some((pointee, _)) = parameter.split_once('*').filter(|(_, rest)| !rest.contains('*'))
    else {
        return true;
    };
    let ignored = ["const", "volatile", "signed", "unsigned"];
    let name = pointee.split_whitespace().rfind(|word| !ignored.contains(word)).unwrap_or("int");
    let is_integer = !element.is_float() && !element.is_complex();
    // A vector such as `float4` is a row of its elements, and a complex number is two.
    let is_float = |bytes| {
        element == Element::float(bytes) || element.is_complex() && element.bytes == 2 * bytes
    };
    match name.trim_end_matches(['1', '2', '3', '4']) {
        "double" => is_float(8),
        "float" => is_float(4),
        "__half" => is_float(2),
        // NumPy has no such type, so its bits come as integers.
        "__nv_bfloat16" => is_integer && element.bytes == 2,
        // Vectors of integers are the usual way to copy any 16 bytes.
        _ if name.ends_with(['2', '4']) => true,
        "long" => is_integer && element.bytes == 8,
        "int" => is_integer && element.bytes == 4,
        "short" => is_integer && element.bytes == 2,
        "char" | "bool" => !is_integer || element.bytes == 1,
        _ => true,
    }
}
