//! What a product's parameters are, going by the names that their author gave them.

use super::Role;

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Pointer,
    Float,
    Integer,
}

const OUTPUT_WORDS: [&str; 8] = ["c", "out", "output", "result", "res", "dst", "dest", "product"];
const ROW_WORDS: [&str; 5] = ["rows", "row", "height", "h", "r"];
const COLUMN_WORDS: [&str; 6] = ["columns", "column", "cols", "col", "width", "w"];
const INNER_WORDS: [&str; 6] = ["inner", "common", "shared", "depth", "mid", "k"];

/// `numAColumns`, `num_a_columns` and `NumA_Columns` all give num, a, columns.
fn words_of(name: &str) -> Vec<String> {
    let (letters, mut spaced): (Vec<_>, _) = (name.chars().collect(), String::new());
    for (at, &letter) in letters.iter().enumerate() {
        let (before, after) = (letters[at.saturating_sub(1)], letters.get(at + 1));
        let starts_word = letter.is_uppercase()
            && (!before.is_uppercase() || after.is_some_and(|next| next.is_lowercase()));
        if starts_word || letter.is_numeric() != before.is_numeric() {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
    }
    // `Arows` and `nrows` are two words each.
    let spaced = ["rows", "cols", "columns", "width", "height"]
        .iter()
        .fold(spaced, |text, word| text.replace(word, &format!("_{word}_")));
    spaced.split('_').filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn has_any(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&&word[..]))
}

/// `is_const` says which pointers are to const. `None` if the names leave some parameter unknown.
pub fn roles_by_name(names: &[String], classes: &[Class], is_const: &[bool]) -> Option<Vec<Role>> {
    let words: Vec<_> = names.iter().map(|name| words_of(name)).collect();
    let of_class =
        |class| (0..classes.len()).filter(|&at| classes[at] == class).collect::<Vec<_>>();
    let mut roles = vec![None; Some(classes.len()).filter(|&count| count == names.len())?];

    let pointers: [usize; 3] = of_class(Class::Pointer).try_into().ok()?;
    let only = |test: &dyn Fn(usize) -> bool| match pointers
        .iter()
        .filter(|&&at| test(at))
        .collect::<Vec<_>>()[..]
    {
        [&at] => Some(at),
        _ => None,
    };
    let c = only(&|at| !is_const[at])
        .or_else(|| only(&|at| has_any(&words[at], &OUTPUT_WORDS)))
        .unwrap_or(pointers[2]);
    let [mut a, mut b]: [usize; 2] =
        pointers.into_iter().filter(|&at| at != c).collect::<Vec<_>>().try_into().ok()?;
    if has_any(&words[a], &["b"]) && has_any(&words[b], &["a"]) {
        (a, b) = (b, a);
    }
    (roles[a], roles[b], roles[c]) = (Some(Role::A), Some(Role::B), Some(Role::C));

    let floats = of_class(Class::Float);
    let beta_is_first = floats.first().is_some_and(|&at| has_any(&words[at], &["beta"]));
    let scalars = if beta_is_first { [Role::Beta, Role::Alpha] } else { [Role::Alpha, Role::Beta] };
    floats.into_iter().zip(scalars).for_each(|(at, role)| roles[at] = Some(role));

    // A size may name its matrix as `A`, as `1`, or as the pointer does: `M_rows` beside `d_M`.
    let labels = [(a, ["a", "1", "left"]), (b, ["b", "2", "right"]), (c, ["c", "3", "out"])].map(
        |(own, usual)| {
            let is_distinct = |word: &&String| {
                pointers.iter().filter(|&&other| words[other].contains(word)).count() == 1
            };
            words[own]
                .iter()
                .filter(is_distinct)
                .map(|word| &word[..])
                .chain(usual)
                .collect::<Vec<_>>()
        },
    );
    let integers = of_class(Class::Integer);
    for &at in &integers {
        roles[at] = size_by_name(&words[at], &labels);
    }
    let count =
        |wanted: &[Role]| roles.iter().flatten().filter(|role| wanted.contains(role)).count();
    let unknown: Vec<_> = integers.iter().copied().filter(|&at| roles[at].is_none()).collect();
    let missing: Vec<_> =
        [Role::M, Role::N, Role::K].into_iter().filter(|&role| count(&[role]) == 0).collect();
    match (&integers[..], &unknown[..], &missing[..]) {
        (&[only], ..) => roles[only] = Some(Role::N),
        (_, &[last], &[role]) => roles[last] = Some(role),
        // Three sizes that leave one out have been misread.
        ([_, _, _, ..], _, [_, ..]) if count(&[Role::M, Role::N, Role::K]) >= 3 => return None,
        _ => {}
    }
    roles.into_iter().collect()
}

fn size_by_name(words: &[String], labels: &[Vec<&str>; 3]) -> Option<Role> {
    use Role::*;
    let matrix = labels.iter().position(|labels| has_any(words, labels));
    let (is_rows, is_columns) = (has_any(words, &ROW_WORDS), has_any(words, &COLUMN_WORDS));
    let strides = [Lda, Ldb, Ldc];
    Some(match matrix {
        _ if let Some(stride) =
            strides.into_iter().find(|role| words.concat() == role.to_string()) =>
        {
            stride
        }
        Some(matrix) if has_any(words, &["ld", "stride"]) => strides[matrix],
        Some(matrix) if is_rows => [M, K, M][matrix],
        Some(matrix) if is_columns => [K, N, N][matrix],
        _ if has_any(words, &INNER_WORDS) => K,
        _ if is_rows || !is_columns && has_any(words, &["m"]) => M,
        _ if is_columns || has_any(words, &["n"]) => N,
        _ => return None,
    })
}

#[test]
fn the_usual_signatures_are_understood() {
    for (signature, expected) in [
        (
            "*A *B *C numARows numAColumns numBRows numBColumns numCRows numCColumns",
            Some("a,b,c,m,k,k,n,m,n"),
        ),
        ("*C *A *B wA wB", Some("c,a,b,k,n")),
        ("*d_M *d_N *d_P M_height M_width N_width", Some("a,b,c,m,k,n")),
        ("*result *mat1 *mat2 rows1 cols1 cols2", Some("c,a,b,m,k,n")),
        ("*A *B *C ARows ACols Brows Bcols", Some("a,b,c,m,k,k,n")),
        ("M K N .beta *dA ldA *dB ldB .alpha *dC ldC", Some("m,k,n,beta,a,lda,b,ldb,alpha,c,ldc")),
        ("*x *y *z nrows len n_cols", Some("a,b,c,m,k,n")),
        ("*Md *Nd *Pd Width", Some("a,b,c,n")),
        ("*a *b *c p q s", None),
        ("*a *b *c n patch", None),
    ] {
        let class = |word: &str| match word.as_bytes()[0] {
            b'*' => Class::Pointer,
            b'.' => Class::Float,
            _ => Class::Integer,
        };
        let (names, classes): (Vec<_>, Vec<_>) = signature
            .split(' ')
            .map(|word| (word.trim_start_matches(['*', '.']).to_owned(), class(word)))
            .unzip();
        let roles = roles_by_name(&names, &classes, &vec![false; names.len()]);
        assert_eq!(roles.map(|roles| Role::list(&roles)).as_deref(), expected, "{signature}");
    }
}
