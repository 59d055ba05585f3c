//! A user's own kernel on a device, with its operands laid out as it expects them.

use crate::device::{Code, Device};
use crate::tool::user_kernel::{Array, Role, Signature};
use crate::types::{Launch, Problem};
use crate::verify::{Case, Trial, check_result};
use crate::{Result, Shape};

pub struct UserProduct<'a, D: Device> {
    device: &'a D,
    function: D::Function,
    shape: Shape,
    launch: Launch,
    arrays: Vec<(Array, D::Buffer)>,
    arguments: Vec<Vec<u8>>,
}

impl<'a, D: Device> UserProduct<'a, D> {
    /// `before_launch` is called before each trial. One with a shorter k is left to `check`, since
    /// the kernel may take only squares.
    pub fn verified(
        device: &'a D,
        code: &Code,
        signature: &Signature,
        shape: Shape,
        before_launch: &dyn Fn(),
    ) -> Result<Self> {
        let allocated =
            |array: Array| device.allocate(array.name, array.bytes()).map(|buffer| (array, buffer));
        let mut product = Self {
            device,
            function: device.load(code)?,
            shape,
            launch: signature.launch(shape, device.multiprocessors()),
            arrays: signature
                .arrays(shape, false)
                .into_iter()
                .map(allocated)
                .collect::<Result<_>>()?,
            arguments: Vec::new(),
        };
        for trial in [Trial::Integers, Trial::Random] {
            let problem = product.upload(signature, trial)?;
            before_launch();
            product.enqueue()?;
            for (array, buffer) in product.arrays.iter().filter(|(array, _)| array.role == Role::C)
            {
                let mut c = vec![0; array.bytes()];
                device.download(buffer, &mut c)?;
                check_result(&problem, trial, &array.precision.decode(&c))
                    .map_err(|error| error.during(format_args!("at {shape}, {trial}")))?;
            }
        }
        Ok(product)
    }

    pub fn upload(&mut self, signature: &Signature, trial: Trial) -> Result<Problem> {
        let problem = signature.problem(Case::plain(self.shape), trial, 0);
        for (array, buffer) in &mut self.arrays {
            let bytes = signature.contents(array, &problem).encoded(array.precision);
            self.device.upload(&bytes, buffer)?;
        }
        let placed: Vec<_> =
            self.arrays.iter().map(|(array, buffer)| (array, D::address(buffer))).collect();
        let scalars = [problem.alpha, problem.beta];
        self.arguments =
            signature.arguments(self.shape, scalars, &placed, |map| self.device.encode(map))?;
        Ok(problem)
    }

    pub fn enqueue(&self) -> Result<()> {
        self.device.launch(&self.function, self.launch, &self.arguments)
    }
}
