//! Fills in what the flags leave open, from the kernel's own file.

use super::convention::classes_of;
use super::parameter_names::roles_by_name;
use super::reading::FileLaunch;
use super::{Convention, GridX, Role, Subject};
use crate::Shape;
use crate::types::{Dim3, Launch};

/// A fixed grid with more threads than this would be slow to simulate at every shape.
const MAX_FIXED_THREADS: u64 = 1 << 21;

impl Convention {
    /// The tile's size along a dimension that the grid does not divide.
    pub const WHOLE: u32 = 1 << 16;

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
        let launch = self.launch_in(subject);
        let with_launch = |order: Self| {
            let filled = Self {
                block: self.block.or(launch.and_then(|launch| launch.block)),
                shared: self.shared.or(launch.and_then(|launch| launch.shared)),
                ..order
            };
            filled.with_each_grid(subject, launch)
        };
        match subject.declared {
            Some(_) => vec![self.clone()],
            None => self.size_orders(subject).into_iter().flat_map(with_launch).collect(),
        }
    }

    /// The file's launch as it stands, at the file's own size, if nothing says how to scale it.
    pub fn readings_at_own_size(&self, subject: &Subject) -> Vec<Self> {
        let is_open = (self.tile, self.grid_x, self.grid) == (None, None, None);
        let Some(launch) = self.launch_in(subject).filter(|_| is_open) else { return Vec::new() };
        let scales = |exact: &Launch| {
            let is_divided = launch.per_block != [None; 2] && exact.grid.0[2] == 1;
            is_divided && launch.block.is_some() && launch.shared.or(self.shared).is_some()
        };
        let Some(exact) = launch.exact.filter(|exact| !scales(exact)) else { return Vec::new() };
        let at_own_size = |order: Self| {
            let own = order.own_size(subject)?;
            self.only_size.is_none_or(|given| given == own).then(|| Self {
                block: Some(exact.block),
                grid: Some(exact.grid),
                shared: self.shared.or(Some(exact.dynamic_shared_bytes)),
                only_size: Some(own),
                ..order
            })
        };
        self.size_orders(subject).into_iter().filter_map(at_own_size).collect()
    }

    /// The file's launch. Its grid and shared memory go with its own block, and no other.
    pub fn launch_in<'a>(&self, subject: &'a Subject) -> Option<&'a FileLaunch> {
        subject.reading.launch.as_ref().filter(|launch| {
            let own = launch.block.or(launch.exact.map(|exact| exact.block));
            subject.declared.is_none() && self.block.is_none_or(|given| Some(given) == own)
        })
    }

    /// The sizes that the file passes to the kernel, if they are constants.
    pub fn own_size(&self, subject: &Subject) -> Option<Shape> {
        let arguments = &self.launch_in(subject)?.arguments;
        let position = |role| self.args.iter().position(|&own| own == role);
        let size = |at: usize| arguments.get(at).copied()?.filter(|&size| size > 0);
        let [m, n, k] = match [Role::M, Role::N, Role::K].map(position) {
            [Some(m), Some(n), Some(k)] => [size(m)?, size(n)?, size(k)?],
            some => [size(some.into_iter().flatten().next()?)?; 3],
        };
        Shape::new(m as usize, n as usize, k as usize).ok()
    }

    fn size_orders(&self, subject: &Subject) -> Vec<Self> {
        let named = self.with_named_parameters(subject);
        match named.signature(subject) {
            Ok(signature) if self.args.is_empty() => {
                let orders = Role::size_orders(&signature.roles());
                orders.into_iter().map(|args| Self { args, ..self.clone() }).collect()
            }
            _ => vec![named],
        }
    }

    fn with_each_grid(self, subject: &Subject, launch: Option<&FileLaunch>) -> Vec<Self> {
        if self.grid.is_some() {
            return vec![self];
        }
        let unreadable = FileLaunch::default();
        let launch = launch.unwrap_or(&unreadable);
        let is_one_block = !subject.reads_block_index() && launch.per_block == [None; 2];
        let grid = launch.grid.or(is_one_block.then_some(Dim3([1; 3])));
        let grid = grid.filter(|_| (self.tile, self.grid_x) == (None, None));
        let fixed = grid.map(|grid| Self { grid: Some(grid), ..self.clone() });
        // A larger grid would leave such a kernel's loop over C untested.
        let loops_over_c =
            launch.fixed_grid().filter(|_| subject.reads_grid_size()).is_some_and(|grid| {
                let threads = grid.volume().saturating_mul(self.block.map_or(1, Dim3::volume));
                let elements =
                    self.own_size(subject).map_or(u64::MAX, |own| (own.m * own.n) as u64);
                threads < elements.min(MAX_FIXED_THREADS)
            });
        match fixed {
            Some(fixed) if is_one_block || loops_over_c || self.only_size.is_some() => vec![fixed],
            _ => self.with_scaled_grids(launch).into_iter().chain(fixed).collect(),
        }
    }

    fn with_scaled_grids(&self, launch: &FileLaunch) -> Vec<Self> {
        let covers = |role| launch.x_parameters.iter().any(|&at| self.args.get(at) == Some(&role));
        let is_square = ![Role::M, Role::N, Role::K].iter().all(|role| self.args.contains(role));
        let directions =
            match (self.grid_x, covers(Role::M) && !is_square, covers(Role::N) && !is_square) {
                (Some(given), ..) => vec![given],
                (_, true, false) => vec![GridX::Rows],
                (_, false, true) => vec![GridX::Cols],
                _ if launch.is_one_dimensional => vec![GridX::Flat, GridX::Rows, GridX::Cols],
                _ if launch.per_block == [None; 2] && self.block.is_some() => {
                    vec![GridX::Cols, GridX::Rows, GridX::Flat]
                }
                _ => vec![GridX::Cols, GridX::Rows],
            };
        let [x, y] = launch.per_block;
        let per_block = x
            .zip(if launch.is_one_dimensional { Some(Self::WHOLE) } else { y })
            .filter(|_| launch.block.is_some());
        let with_direction = |grid_x| {
            let tile = per_block.and_then(|(x, y)| match grid_x {
                GridX::Cols => Some(Dim3([y, x, 1])),
                GridX::Rows => Some(Dim3([x, y, 1])),
                GridX::Flat => None,
            });
            Self { tile: self.tile.or(tile), grid_x: Some(grid_x), ..self.clone() }
        };
        directions.into_iter().map(with_direction).collect()
    }
}
