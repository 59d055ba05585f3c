//! The subclass of `numpy.ndarray`. A `class` statement would make one that iterates four times as
//! slowly, and whose arrays could only be views of NumPy's own.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use numpy::PyUntypedArray;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

/// Set before any code can use the classes, whose slots need it.
static SUBCLASS: OnceLock<Subclass> = OnceLock::new();

struct Subclass {
    class: Py<PyType>,
    /// `__array_finalize__`, interned, and NumPy's method of that name.
    finalize: (Py<PyString>, Py<PyAny>),
    inherited_getattr: ffi::getattrofunc,
    inherited_dealloc: ffi::destructor,
}

fn made() -> &'static Subclass {
    SUBCLASS.get().expect("the package makes the subclass when it is imported")
}

/// NumPy looks up `__array_finalize__` for each view of a subclass, which takes a quarter of the
/// time of `a[i]` unless it is answered at once.
unsafe extern "C" fn get_class_attribute(
    class: *mut PyObject,
    name: *mut PyObject,
) -> *mut PyObject {
    let Subclass { class: own, finalize: (wanted, method), inherited_getattr, .. } = made();
    // SAFETY: Python calls this with a class and a name, while it is attached.
    unsafe {
        if class != own.as_ptr() || name != wanted.as_ptr() {
            return inherited_getattr(class, name);
        }
        ffi::Py_INCREF(method.as_ptr());
    }
    method.as_ptr()
}

unsafe extern "C" fn deallocate(array: *mut PyObject) {
    // SAFETY: Python calls this once for an array, which owns a reference to its class.
    unsafe {
        let class = ffi::Py_TYPE(array);
        (made().inherited_dealloc)(array);
        ffi::Py_DECREF(class.cast());
    }
}

/// A class with the layout of `base`, and one slot of its own. Also returns that slot of `base`.
///
/// # Safety
/// `function` must have the signature of `slot`.
unsafe fn derive<'py>(
    name: &'static CStr,
    base: &Bound<'py, PyType>,
    slot: c_int,
    function: *mut c_void,
) -> PyResult<(Bound<'py, PyType>, *mut c_void)> {
    let mut slots = [ffi::PyType_Slot { slot, pfunc: function }, ffi::PyType_Slot::default()];
    let mut spec = ffi::PyType_Spec {
        name: name.as_ptr(),
        basicsize: 0,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_BASETYPE) as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the specification is complete, and its name is static.
    unsafe {
        let class = ffi::PyType_FromSpecWithBases(&raw mut spec, base.as_ptr());
        let class = Bound::from_owned_ptr_or_err(base.py(), class)?.cast_into()?;
        Ok((class, ffi::PyType_GetSlot(base.as_type_ptr(), slot)))
    }
}

/// # Safety
/// `class` must be derived from the object's present class, which must be static, with its layout.
unsafe fn set_class(object: &Bound<'_, PyAny>, class: &Bound<'_, PyType>) {
    // SAFETY: the caller's promise. The object owns a reference to a class that is on the heap.
    unsafe { (*object.as_ptr()).ob_type = class.clone().into_ptr().cast() };
}

/// The class, which has a metaclass of its own. Python gives both their methods.
#[pyfunction]
pub fn subclass(py: Python<'_>) -> PyResult<Py<PyType>> {
    if SUBCLASS.get().is_none() {
        let (numpys, name) =
            (py.get_type::<PyUntypedArray>(), PyString::intern(py, "__array_finalize__"));
        let finalize = (name.clone().unbind(), numpys.getattr(name)?.unbind());
        // SAFETY: each function has the signature of its slot, and every class has both slots.
        // Before Python 3.12 no call takes a metaclass, so the class starts as an instance of `type`.
        unsafe {
            let (class, dealloc) =
                derive(c"gemmlab.ndarray", &numpys, ffi::Py_tp_dealloc, deallocate as _)?;
            let (metaclass, getattr) = derive(
                c"gemmlab._arrays.ArrayType",
                &py.get_type::<PyType>(),
                ffi::Py_tp_getattro,
                get_class_attribute as _,
            )?;
            SUBCLASS.get_or_init(|| Subclass {
                class: class.clone().unbind(),
                finalize,
                inherited_getattr: std::mem::transmute::<*mut c_void, ffi::getattrofunc>(getattr),
                inherited_dealloc: std::mem::transmute::<*mut c_void, ffi::destructor>(dealloc),
            });
            set_class(&class, &metaclass);
        }
    }
    Ok(made().class.clone_ref(py))
}

/// Makes a NumPy array that no other code will use one of ours, in place. Any other value is returned.
#[pyfunction]
pub fn adopt_new<'py>(value: &Bound<'py, PyAny>) -> Bound<'py, PyAny> {
    let py = value.py();
    if value.get_type().is(py.get_type::<PyUntypedArray>()) {
        // SAFETY: the subclass adds nothing to NumPy's class, which is static.
        unsafe { set_class(value, made().class.bind(py)) };
    }
    value.clone()
}
