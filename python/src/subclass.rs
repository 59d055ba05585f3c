//! The subclass of `numpy.ndarray`. A `class` statement would make one that iterates four times as
//! slowly, and whose arrays could only be views of NumPy's own.

use numpy::PyUntypedArray;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

static SUBCLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();

/// # Safety
/// Instances of `class` and of the object's present class must have the same layout, and the
/// present class must not be on the heap, since its reference is not released.
unsafe fn set_class(object: &Bound<'_, PyAny>, class: &Bound<'_, PyType>) {
    // SAFETY: the caller's promise. The object owns a reference to a class that is on the heap.
    unsafe { (*object.as_ptr()).ob_type = class.clone().into_ptr().cast() };
}

/// The class, which Python then gives its methods. `metaclass` may add only methods to `type`.
#[pyfunction]
pub fn subclass(metaclass: &Bound<'_, PyType>) -> PyResult<Py<PyType>> {
    let py = metaclass.py();
    let make = || {
        let mut no_slots = [ffi::PyType_Slot::default()];
        let mut spec = ffi::PyType_Spec {
            name: c"gemmlab.ndarray".as_ptr(),
            basicsize: 0,
            itemsize: 0,
            flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_BASETYPE) as _,
            slots: no_slots.as_mut_ptr(),
        };
        let bases = (py.get_type::<PyUntypedArray>(),).into_pyobject(py)?;
        // SAFETY: the specification is complete, and its name is static. Before Python 3.12 there
        // is no call that takes a metaclass, so the class starts as an instance of `type`.
        unsafe {
            let class = ffi::PyType_FromSpecWithBases(&raw mut spec, bases.as_ptr());
            let class = Bound::from_owned_ptr_or_err(py, class)?;
            set_class(&class, metaclass);
            Ok::<_, PyErr>(class.cast_into::<PyType>()?.unbind())
        }
    };
    SUBCLASS.get_or_try_init(py, make).map(|class| class.clone_ref(py))
}

/// Makes a NumPy array that no other code will use one of ours, in place. Any other value is returned.
#[pyfunction]
pub fn adopt_new<'py>(value: &Bound<'py, PyAny>) -> Bound<'py, PyAny> {
    let py = value.py();
    let is_numpys_own = value.get_type().is(py.get_type::<PyUntypedArray>());
    if let Some(class) = SUBCLASS.get(py).filter(|_| is_numpys_own) {
        // SAFETY: the subclass adds nothing to NumPy's class, which is static.
        unsafe { set_class(value, class.bind(py)) };
    }
    value.clone()
}
