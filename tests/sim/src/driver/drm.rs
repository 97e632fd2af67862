//! The few libdrm calls that ROCr makes.

use super::files::{self, RENDER};
use std::ffi::{c_char, c_int};

#[unsafe(export_name = "drmOpenRender")]
extern "C" fn open_render(_minor: c_int) -> c_int {
    files::open_device(RENDER)
}

#[unsafe(export_name = "drmClose")]
extern "C" fn close_render(fd: c_int) -> c_int {
    files::close(fd)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    fd: c_int,
    major: &mut u32,
    minor: &mut u32,
    handle: &mut usize,
) -> c_int {
    *major = 3;
    *minor = 57;
    *handle = fd as usize;
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_handle: usize) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(_handle: usize) -> c_int {
    files::open_device(RENDER)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_handle: usize) -> *const c_char {
    c"Simulated AMD Instinct".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(_handle: usize, info: &mut [u32; 20]) -> c_int {
    const FAMILY: usize = 3;
    const FLAGS: usize = 4;
    const COUNTER_KHZ: usize = 18;
    *info = [0; 20];
    info[FAMILY] = 141;
    info[COUNTER_KHZ] = 100_000;
    // The lowest flag says that the GPU is fused with the CPU.
    info[FLAGS] = super::Driver::current()
        .is_some_and(|driver| driver.settings.is_apu)
        .into();
    0
}
