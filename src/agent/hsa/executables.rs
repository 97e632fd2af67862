//! Journals the code objects and kernels of each executable as it is frozen, so that a launch needs only an address.

use super::{
    Runtime,
    table::{Tables, answer, collect_owned, hooks, next, text_answer},
    with_runtime,
};
use crate::{
    agent::{address_map::AddressMap, construct},
    journal::{
        record::{self, range},
        writer::Journal,
    },
    sys::{bindings::*, libraries::HEAP_KERNEL, os},
};
use std::ffi::c_char;

pub struct Executables {
    /// The loader's extension. Its functions are all absent if the runtime has none.
    loader: hsa_ven_amd_loader_1_01_pfn_t,
    constructors: AddressMap<()>,
}

impl Executables {
    pub fn new() -> Self {
        let mut loader = hsa_ven_amd_loader_1_01_pfn_t::default();
        let (extension, bytes) = (HSA_EXTENSION_AMD_LOADER as u16, size_of_val(&loader));
        // SAFETY: the runtime writes at most `bytes`.
        unsafe {
            next!(hsa_system_get_major_extension_table_fn)(
                extension,
                1,
                bytes,
                (&raw mut loader).cast(),
            )
        };
        Self {
            loader,
            constructors: AddressMap::default(),
        }
    }

    /// Whether this kernel runs an image's global constructors, or prepares its heap.
    pub fn is_constructor(&self, object: u64) -> bool {
        self.constructors.get(object).is_some()
    }

    fn define_code_objects(
        &self,
        runtime: &Runtime,
        journal: &Journal,
        executable: hsa_executable_t,
    ) -> Option<()> {
        let iterate = self
            .loader
            .hsa_ven_amd_loader_executable_iterate_loaded_code_objects?;
        let get_info = self.loader.hsa_ven_amd_loader_loaded_code_object_get_info?;
        let mut objects: Vec<hsa_loaded_code_object_t> = Vec::new();
        // SAFETY: `collect_owned` is given its list.
        unsafe { iterate(executable, Some(collect_owned), (&raw mut objects).cast()) };
        for object in objects {
            // SAFETY: each attribute is asked for with room for its type.
            let ask = |attribute: u32| move |answer| unsafe { get_info(object, attribute, answer) };
            let agent = hsa_agent_t {
                handle: answer(ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT)),
            };
            let uri_length = answer(ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH));
            journal.define(&record::CodeObject {
                load_base: answer(ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE)),
                load_size: answer(ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE)),
                load_delta: answer(ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA)),
                node: runtime
                    .devices
                    .get(agent)
                    .map_or(record::UNKNOWN, |device| device.node),
                uri: journal.define_text(&text_answer(
                    uri_length,
                    ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI),
                )),
            });
        }
        Some(())
    }

    /// The descriptor itself is in device memory, which the CPU may not be able to read.
    fn descriptor(&self, object: u64) -> Option<[u32; 16]> {
        let mut on_host = std::ptr::null();
        // SAFETY: on success the loader names its own copy of the 64 bytes.
        unsafe {
            let status =
                self.loader.hsa_ven_amd_loader_query_host_address?(object as _, &mut on_host);
            (status == HSA_STATUS_SUCCESS && !on_host.is_null())
                .then(|| on_host.cast::<[u32; 16]>().read_unaligned())
        }
    }

    fn define_kernels(&self, journal: &Journal, executable: hsa_executable_t) {
        let mut symbols: Vec<hsa_executable_symbol_t> = Vec::new();
        // SAFETY: `collect_owned` is given its list.
        unsafe {
            next!(hsa_executable_iterate_symbols_fn)(
                executable,
                Some(collect_owned),
                (&raw mut symbols).cast(),
            )
        };
        for symbol in symbols {
            let ask = |what: u32| {
                // SAFETY: each attribute is asked for with room for its type.
                move |answer| unsafe {
                    next!(hsa_executable_symbol_get_info_fn)(symbol, what, answer)
                }
            };
            if answer::<u32>(ask(HSA_EXECUTABLE_SYMBOL_INFO_TYPE)) != HSA_SYMBOL_KIND_KERNEL {
                continue;
            }
            let object = answer(ask(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT));
            let length = answer(ask(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH));
            let name = text_answer(length, ask(HSA_EXECUTABLE_SYMBOL_INFO_NAME));
            if [
                b"amdgcn.device.init",
                &b"_init_array"[..],
                HEAP_KERNEL.as_bytes(),
            ]
            .iter()
            .any(|start| name.starts_with(start))
            {
                self.constructors.get_or_insert(object, || ());
            }
            let descriptor = self.descriptor(object);
            journal.define(&record::Kernel {
                time: os::now(),
                object,
                name: journal.define_text(&name),
                kernarg_bytes: answer(ask(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE)),
                kernarg_alignment: answer(ask(
                    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT,
                )),
                lds_bytes: answer(ask(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE)),
                scratch_bytes: answer(ask(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE)),
                has_descriptor: descriptor.is_some().into(),
                descriptor: descriptor.unwrap_or_default(),
            });
        }
    }
}

pub fn hook(tables: &Tables) {
    hooks!(tables, freeze => hsa_executable_freeze);
}

unsafe extern "C" fn freeze(executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
    construct::startup(range::START_IMAGE, || {
        // SAFETY: the program's own call.
        let status = unsafe { next!(hsa_executable_freeze_fn)(executable, options) };
        if status == HSA_STATUS_SUCCESS {
            with_runtime(|runtime, thread| {
                runtime.executables.define_code_objects(
                    runtime,
                    &thread.session.journal,
                    executable,
                );
                runtime
                    .executables
                    .define_kernels(&thread.session.journal, executable);
                thread.session.constructs.count_load();
            });
        }
        status
    })
}
