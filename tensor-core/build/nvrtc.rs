//! Compiling CUDA source with a toolkit's own NVRTC, which needs no driver, nvcc or headers.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr;

use libloading::{Library, Symbol};

use crate::Result;

const ERROR_BUILTIN_OPERATION_FAILURE: c_int = 7;

type Program = *mut c_void;
type Strings = *const *const c_char;
type Version = unsafe extern "C" fn(&mut c_int, &mut c_int) -> c_int;
type Create = unsafe extern "C" fn(&mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
type GetSize = unsafe extern "C" fn(Program, &mut usize) -> c_int;
type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(&mut Program) -> c_int;

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Ptx,
    Cubin,
}

impl Format {
    /// The name under which NVRTC compiles to this format.
    pub fn target(self, arch: u32) -> String {
        match self {
            Self::Ptx => format!("compute_{arch}"),
            Self::Cubin => format!("sm_{arch}"),
        }
    }
}

/// Never unloaded, since NVRTC leaves exit handlers behind.
pub struct Nvrtc(ManuallyDrop<Library>);

impl Nvrtc {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: this is the toolkit that the build was told to use.
        let library =
            unsafe { Library::new(path) }.map_err(|reason| format!("cannot load {}: {reason}", path.display()))?;
        Ok(Self(ManuallyDrop::new(library)))
    }

    pub fn version(&self) -> Result<(i32, i32)> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the type is that of nvrtc.h.
        check(unsafe { self.function::<Version>("nvrtcVersion")?(&mut major, &mut minor) })?;
        Ok((major, minor))
    }

    /// PTX comes with its closing NUL.
    pub fn compile(&self, source: &str, format: Format, arch: u32) -> Result<Vec<u8>> {
        let target = format.target(arch);
        let source = CString::new(source)?;
        let option = CString::new(format!("--gpu-architecture={target}"))?;
        // A bare name, so that no folder can end up in the code.
        let name = c"kernels.cu".as_ptr();
        let (mut program, none) = (ptr::null_mut(), ptr::null());
        // SAFETY: the types are those of nvrtc.h, the strings outlive the calls, and the program
        // is used only between its creation and its destruction.
        unsafe {
            let create = self.function::<Create>("nvrtcCreateProgram")?;
            check(create(&mut program, source.as_ptr(), name, 0, none, none))?;
            let compile = self.function::<Compile>("nvrtcCompileProgram")?;
            let code = match (compile(program, 1, &option.as_ptr()), format) {
                (0, Format::Ptx) => self.output(program, "PTX"),
                (0, Format::Cubin) => self.output(program, "CUBIN"),
                (status, _) => Err(failure(&target, status, &self.output(program, "ProgramLog")?).into()),
            };
            check(self.function::<Destroy>("nvrtcDestroyProgram")?(&mut program))?;
            code
        }
    }

    /// `program` must be alive, and `part` name a pair of NVRTC's getters.
    unsafe fn output(&self, program: Program, part: &str) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: all such pairs have these types, and the buffer has the size asked for.
        unsafe {
            check(self.function::<GetSize>(&format!("nvrtcGet{part}Size"))?(program, &mut size))?;
            let mut bytes = vec![0; size];
            check(self.function::<Get>(&format!("nvrtcGet{part}"))?(program, bytes.as_mut_ptr()))?;
            Ok(bytes)
        }
    }

    /// `T` must be the function's type.
    unsafe fn function<T>(&self, name: &str) -> Result<Symbol<'_, T>> {
        // SAFETY: the caller vouches for the type.
        Ok(unsafe { self.0.get(name.as_bytes()) }?)
    }
}

fn failure(target: &str, status: c_int, log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log);
    let log = log.trim_end_matches(['\0', '\n']);
    let help = match status {
        ERROR_BUILTIN_OPERATION_FAILURE => "\nhelp: put the toolkit's libraries on LD_LIBRARY_PATH",
        _ => "",
    };
    format!("NVRTC cannot compile the kernels for {target} (status {status}):\n{log}{help}")
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(format!("NVRTC failed with status {status}").into()),
    }
}
