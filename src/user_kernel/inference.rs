//! Fills in what the flags leave open, from the kernel's own file.

use super::convention::classes_of;
use super::parameter_names::roles_by_name;
use super::reading::FileLaunch;
use super::{Convention, GridX, Role, Subject};
use crate::launch::Dim3;

/// The tile's size along a dimension that the grid does not divide.
const WHOLE: u32 = 1 << 16;

impl Convention {
    /// These flags, with the meaning of each parameter taken from its name where they give none.
    pub fn with_named_parameters(&self, subject: &Subject) -> Self {
        let is_const: Vec<_> = (0..subject.program.parameters.len())
            .map(|at| {
                subject
                    .name
                    .parameter_types
                    .iter()
                    .flatten()
                    .nth(at)
                    .is_some_and(|ty| ty.contains("const*"))
            })
            .collect();
        let named =
            roles_by_name(&subject.reading.parameter_names, &classes_of(subject), &is_const);
        let named = named.filter(|_| self.args.is_empty() && subject.declared.is_none());
        Self { args: named.unwrap_or_else(|| self.args.clone()), ..self.clone() }
    }

    /// Every call that agrees with these flags and with the file, the likeliest first.
    ///
    /// There can be several, since textbooks disagree on which sizes m, n and k stand for, and a
    /// launch for square matrices does not say which way its grid lies.
    pub fn readings(&self, subject: &Subject) -> Vec<Self> {
        let named = self.with_named_parameters(subject);
        let launch = subject.reading.launch.as_ref().filter(|_| subject.declared.is_none());
        let (Some(launch), Ok(signature)) = (launch, named.signature(subject)) else {
            return vec![named];
        };
        let roles = signature.roles();
        let orders = if self.args.is_empty() { Role::size_orders(&roles) } else { vec![roles] };
        orders
            .into_iter()
            .flat_map(|args| Self { args, ..self.clone() }.with_launch(launch))
            .collect()
    }

    fn with_launch(self, launch: &FileLaunch) -> Vec<Self> {
        // The file's tile and shared memory go with its own block.
        if self.block.is_some_and(|block| Some(block) != launch.block) {
            return vec![self];
        }
        let covers = |role| launch.x_parameters.iter().any(|&at| self.args.get(at) == Some(&role));
        let is_square = ![Role::M, Role::N, Role::K].iter().all(|role| self.args.contains(role));
        let directions =
            match (self.grid_x, covers(Role::M) && !is_square, covers(Role::N) && !is_square) {
                (Some(given), ..) => vec![given],
                (_, true, false) => vec![GridX::Rows],
                (_, false, true) => vec![GridX::Cols],
                _ if launch.is_one_dimensional => vec![GridX::Flat, GridX::Rows, GridX::Cols],
                _ => vec![GridX::Cols, GridX::Rows],
            };
        let [x, y] = launch.per_block;
        let per_block = x
            .zip(if launch.is_one_dimensional { Some(WHOLE) } else { y })
            .filter(|_| launch.block.is_some());
        let with_direction = |grid_x| {
            let tile = per_block.and_then(|(x, y)| match grid_x {
                GridX::Cols => Some(Dim3([y, x, 1])),
                GridX::Rows => Some(Dim3([x, y, 1])),
                GridX::Flat => None,
            });
            Self {
                block: launch.block,
                tile: self.tile.or(tile),
                grid_x: Some(grid_x),
                shared: self.shared.or(launch.shared),
                ..self.clone()
            }
        };
        // A grid of fixed size says nothing, and a kernel that loops over its elements takes any.
        let is_fixed = launch.per_block == [None; 2] && self.grid_x.is_none();
        let directions =
            if is_fixed { vec![GridX::Cols, GridX::Rows, GridX::Flat] } else { directions };
        directions.into_iter().map(with_direction).collect()
    }
}
