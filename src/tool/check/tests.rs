//! One compilation serves every kernel here, since nvcc takes longer than a check.

use super::*;
use crate::Precision;
use crate::tool::nvcc::{Compilation, Preprocessor};
use crate::tool::user_kernel::Reading;

/// Opens any kernel of the file of styles, as if it had been compiled for that one.
fn opener() -> impl Fn(&str) -> Box<Subject> + Sync {
    let (source, none) = (Path::new("tests/cases/launches/styles.cu"), Preprocessor::default());
    let compiled =
        Compilation::run(source, &none, None, Precision::F32, &Card::H100).unwrap().unwrap();
    let ptx = tempfile::Builder::new().suffix(".ptx").tempfile().unwrap();
    std::fs::write(&ptx, compiled.ptx().unwrap()).unwrap();
    let text = compiled.preprocessed(source, &none);
    move |kernel| {
        let opened = Subject::open(ptx.path(), &none, Some(kernel), &Card::H100).unwrap();
        let Opened::Ready(mut subject) = opened else { panic!("PTX is not compiled") };
        subject.reading = Reading::of(&text, kernel, subject.program.parameters.len());
        subject
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_launch_is_read_or_guessed_and_a_guess_is_never_blamed() {
    use Guess::*;
    let open = opener();
    for (kernel, flags, call, multiple_of, guessed) in [
        ("textbook_order", "", "--args a,b,c,m,k,n", 1, &[Block, Grid, Args][..]),
        ("x_on_rows", "", "--grid-x rows --args a,b,c,m,n,k", 1, &[Block, Grid]),
        ("deep_block", "", "--block 32x2x2 --tile 4x32", 1, &[]),
        ("deep_block", "--block 16x2x2", "--block 16x2x2 --tile 4x16", 1, &[Grid]),
        ("flat_tiles", "", "--block 8x8 --tile 8x8 --grid-x flat", 1, &[Grid]),
        ("grid_stride", "", "--block 64x1 --grid 3x1", 1, &[]),
        ("grid_stride", "--grid 5", "--block 64x1 --grid 5x1", 1, &[]),
        ("constant_stride", "", "--block 32x1 --grid 64x1", 1, &[]),
        ("two_halves", "", "--block 64x1 --grid 2x1", 1, &[]),
        ("one_block", "", "--block 6x4 --grid 1x1 --only-size 4x6x5", 1, &[]),
        ("constant_grid", "", "--block 8x8 --tile 8x8", 8, &[Grid]),
        ("rounds_down", "", "--block 8x8 --tile 8x8", 8, &[]),
        ("rounds_down_too_far", "", "--block 8x8 --tile 8x8", 1, &[]),
        (
            "constant_sizes",
            "--only-size 32",
            "--only-size 32x32x32 --args a,b,c",
            1,
            &[Block, Grid],
        ),
    ] {
        let found =
            Calling::find(&open(kernel), &CheckFlags::from_text(flags).unwrap(), Card::H100)
                .unwrap();
        assert!(found.signature.to_string().contains(call), "{kernel}: {}", found.signature);
        let outcome = (found.fault.is_none(), found.multiple_of, &found.guessed[..]);
        assert_eq!(outcome, (true, multiple_of, guessed), "{kernel}");
    }

    let check = |kernel, flags| {
        check_subject(open(kernel), &CheckFlags::from_text(flags).unwrap(), None, Card::H100)
    };
    for (kernel, flags, advice) in [
        ("one_block_of_any_size", "", "--only-size"),
        ("constant_sizes", "", "--only-size"),
        ("constant_stride", "--block 16", "--grid"),
        ("shared_row", "", "--only-size 48x64x128"),
    ] {
        let error = check(kernel, flags).err().unwrap_or_else(|| panic!("{kernel} has a verdict"));
        assert!(
            error.kind() == ErrorKind::Usage && error.help().unwrap().contains(advice),
            "{error:?}"
        );
    }
    // The last three fit no cause, although some of their shapes would suggest one.
    for (kernel, cause) in [
        ("one_block_wrong", Some(Cause::LastKStep)),
        ("unguarded_and_wrong", Some(Cause::LastKStep)),
        ("grid_stride_keeps_its_sum", None),
        ("skips_small_values", None),
        ("wrong_from_the_third_tile", None),
    ] {
        let Check { failures, notes, .. } = check(kernel, "").unwrap();
        assert_eq!(
            (failures[0].finding.kind, failures[0].cause),
            (FindingKind::WrongResult, cause),
            "{kernel}"
        );
        assert_eq!(notes.concat().contains("--multiple-of 16"), kernel == "unguarded_and_wrong");
    }
}
