//! What this build is, as one line of JSON.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use crate::{gpu, host};

pub fn json() -> &'static CStr {
    static JSON: OnceLock<CString> = OnceLock::new();
    JSON.get_or_init(|| {
        // The build script admits no character in these that JSON would have to escape.
        let version = env!("TENSOR_CORE_BUILD_VERSION");
        let variant = env!("TENSOR_CORE_BUILD_VARIANT");
        let linkage = env!("TENSOR_CORE_BUILD_LINKAGE");
        let gpu_backend = if cfg!(feature = "cuda") { r#","gpu""# } else { "" };
        let mut fields = vec![
            format!(r#""version":"{version}""#),
            format!(r#""variant":"{variant}""#),
            format!(r#""backends":["{}"{gpu_backend}]"#, host::BACKEND),
            format!(r#""linkage":"{linkage}""#),
        ];
        fields.extend(gpu::build_info_fields());
        CString::new(format!("{{{}}}", fields.join(","))).unwrap_or_default()
    })
}
