//! Journals the code objects and kernels of each executable, so that a launch needs only a kernel's address.

use super::devices::Devices;
use crate::{
    agent::{
        address_map::AddressMap,
        interpose::hsa_tables::{Attributes, extension_table, next, push_owned_handle},
    },
    journal::{record, writer::Journal},
    sys::{
        bindings::{
            self as hsa, hsa_agent_t, hsa_executable_symbol_t, hsa_executable_t,
            hsa_loaded_code_object_t, hsa_ven_amd_loader_1_01_pfn_t,
        },
        libraries::{ALIGNED_COPY_KERNEL, CONSTRUCTOR_KERNELS, COPY_KERNEL},
    },
};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct LoadedKernel {
    /// The address by which a dispatch names the kernel.
    pub object: u64,
    pub agent: hsa_agent_t,
    pub symbol: Vec<u8>,
    pub is_constructor: bool,
}

pub struct Executables {
    /// The loader's extension. Its functions are all absent if the runtime has none.
    loader: hsa_ven_amd_loader_1_01_pfn_t,
    /// By the kernel's address.
    constructors: AddressMap<()>,
    /// Whether the kernel at an address is one with which HIP copies. Another may be loaded there later.
    copiers: AddressMap<AtomicBool>,
}

impl Executables {
    pub fn new() -> Self {
        // SAFETY: `loader` has the type of this extension's table.
        let loader = unsafe { extension_table(hsa::HSA_EXTENSION_AMD_LOADER) };
        Self {
            loader: loader.unwrap_or_default(),
            constructors: AddressMap::default(),
            copiers: AddressMap::default(),
        }
    }

    /// Whether the kernel at this address is a part of loading its image.
    pub fn is_constructor(&self, object: u64) -> bool {
        self.constructors.get(object).is_some()
    }

    pub fn is_copier(&self, object: u64) -> bool {
        self.copiers
            .get(object)
            .is_some_and(|is_copier| is_copier.load(Relaxed))
    }

    /// The executable that has a kernel at this address.
    pub fn holding(&self, object: u64) -> Option<hsa_executable_t> {
        let query_executable = self.loader.hsa_ven_amd_loader_query_executable?;
        let mut executable = hsa_executable_t::default();
        // SAFETY: any address may be asked about.
        let status = unsafe { query_executable(object as _, &mut executable) };
        (status == hsa::HSA_STATUS_SUCCESS).then_some(executable)
    }

    /// Returns the executable's kernels, which have had their addresses since the time `loaded`.
    ///
    /// # Safety
    /// `executable` is frozen, and is not destroyed meanwhile.
    pub unsafe fn define(
        &self,
        journal: &Journal,
        devices: &Devices,
        executable: hsa_executable_t,
        loaded: u64,
    ) -> Vec<LoadedKernel> {
        let mut code_objects = Vec::<hsa_loaded_code_object_t>::new();
        let mut symbols = Vec::<hsa_executable_symbol_t>::new();
        // SAFETY: `push_owned_handle` is given its lists, which then hold parts of the executable.
        unsafe {
            if let Some(iterate) = self
                .loader
                .hsa_ven_amd_loader_executable_iterate_loaded_code_objects
            {
                iterate(
                    executable,
                    Some(push_owned_handle),
                    (&raw mut code_objects).cast(),
                );
            }
            for code_object in code_objects {
                self.define_code_object(journal, devices, code_object);
            }
            next!(hsa_executable_iterate_symbols_fn)(
                executable,
                Some(push_owned_handle),
                (&raw mut symbols).cast(),
            );
            symbols
                .into_iter()
                .filter_map(|symbol| self.define_if_kernel(journal, symbol, loaded))
                .collect()
        }
    }

    /// # Safety
    /// The code object is loaded.
    unsafe fn define_code_object(
        &self,
        journal: &Journal,
        devices: &Devices,
        code_object: hsa_loaded_code_object_t,
    ) {
        let Some(get_info) = self.loader.hsa_ven_amd_loader_loaded_code_object_get_info else {
            return;
        };
        let attributes = Attributes::new(get_info, code_object);
        // SAFETY: each attribute is asked for with its type, and the URI with the length that the runtime gave.
        unsafe {
            let handle = attributes.value(hsa::HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT);
            let uri_length =
                attributes.value(hsa::HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH);
            let uri = attributes.text(
                hsa::HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI,
                uri_length,
            );
            journal.define(&record::CodeObject {
                load_base: attributes
                    .value(hsa::HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE),
                load_size: attributes
                    .value(hsa::HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE),
                load_delta: attributes
                    .value(hsa::HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA),
                node: devices.node_of_agent(hsa_agent_t { handle }),
                uri: journal.define_text(&uri),
            });
        }
    }

    /// The descriptor itself is in device memory, which the CPU may not be able to read.
    fn kernel_descriptor(&self, object: u64) -> Option<[u32; 16]> {
        let query_host_address = self.loader.hsa_ven_amd_loader_query_host_address?;
        let mut host_copy = std::ptr::null();
        // SAFETY: on success the loader names its own copy of the 64 bytes.
        unsafe {
            let status = query_host_address(object as _, &mut host_copy);
            let is_found = status == hsa::HSA_STATUS_SUCCESS && !host_copy.is_null();
            is_found.then(|| host_copy.cast::<[u32; 16]>().read_unaligned())
        }
    }

    /// # Safety
    /// The symbol's executable is loaded.
    unsafe fn define_if_kernel(
        &self,
        journal: &Journal,
        symbol: hsa_executable_symbol_t,
        loaded: u64,
    ) -> Option<LoadedKernel> {
        // SAFETY: each attribute is asked for with its type, and the name with the length that the runtime gave.
        unsafe {
            let attributes = Attributes::new(next!(hsa_executable_symbol_get_info_fn), symbol);
            let number = |attribute| attributes.value::<u32>(attribute);
            if number(hsa::HSA_EXECUTABLE_SYMBOL_INFO_TYPE) != hsa::HSA_SYMBOL_KIND_KERNEL {
                return None;
            }
            let object = attributes.value(hsa::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
            let name_length = number(hsa::HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH);
            let name = attributes.text(hsa::HSA_EXECUTABLE_SYMBOL_INFO_NAME, name_length);
            let is_constructor = CONSTRUCTOR_KERNELS
                .iter()
                .any(|start| name.starts_with(start.as_bytes()));
            if is_constructor {
                self.constructors.get_or_insert(object, || ());
            }
            let is_copier = [COPY_KERNEL, ALIGNED_COPY_KERNEL]
                .iter()
                .any(|copier| name.strip_suffix(b".kd") == Some(copier.as_bytes()));
            if is_copier || self.is_copier(object) {
                self.copiers
                    .get_or_insert(object, AtomicBool::default)
                    .store(is_copier, Relaxed);
            }
            let descriptor = self.kernel_descriptor(object);
            journal.define(&record::Kernel {
                time: loaded,
                object,
                name: journal.define_text(&name),
                kernarg_bytes: number(hsa::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE),
                kernarg_alignment: number(
                    hsa::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT,
                ),
                lds_bytes: number(hsa::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE),
                scratch_bytes: number(hsa::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE),
                has_descriptor: descriptor.is_some().into(),
                descriptor: descriptor.unwrap_or_default(),
            });
            Some(LoadedKernel {
                object,
                agent: hsa_agent_t {
                    handle: attributes.value(hsa::HSA_EXECUTABLE_SYMBOL_INFO_AGENT),
                },
                symbol: name,
                is_constructor,
            })
        }
    }
}
