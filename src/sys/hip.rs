//! The functions of HIP and RCCL that can be traced, and what is known of their arguments.
//!
//! Journals hold a function's place in its list, so each list only grows at its end. No function here takes or returns
//! a float, which a stand-in could not pass on.

use super::control::Layers;
use std::sync::LazyLock;

const HIP_FUNCTIONS: &str = "\
    ApiName Array3DCreate Array3DGetDescriptor ArrayCreate ArrayDestroy ArrayGetDescriptor ArrayGetInfo BindTexture \
    BindTexture2D BindTextureToArray BindTextureToMipmappedArray ChooseDevice ChooseDeviceR0000 ChooseDeviceR0600 \
    ConfigureCall CreateSurfaceObject CreateTextureObject CtxCreate CtxDestroy CtxDisablePeerAccess \
    CtxEnablePeerAccess CtxGetApiVersion CtxGetCacheConfig CtxGetCurrent CtxGetDevice CtxGetFlags \
    CtxGetSharedMemConfig CtxPopCurrent CtxPushCurrent CtxSetCacheConfig CtxSetCurrent CtxSetSharedMemConfig \
    CtxSynchronize DestroyExternalMemory DestroyExternalSemaphore DestroySurfaceObject DestroyTextureObject \
    DeviceCanAccessPeer DeviceComputeCapability DeviceDisablePeerAccess DeviceEnablePeerAccess DeviceGet \
    DeviceGetAttribute DeviceGetByPCIBusId DeviceGetCacheConfig DeviceGetDefaultMemPool DeviceGetGraphMemAttribute \
    DeviceGetLimit DeviceGetMemPool DeviceGetName DeviceGetP2PAttribute DeviceGetPCIBusId DeviceGetSharedMemConfig \
    DeviceGetStreamPriorityRange DeviceGetTexture1DLinearMaxWidth DeviceGetUuid DeviceGraphMemTrim \
    DevicePrimaryCtxGetState DevicePrimaryCtxRelease DevicePrimaryCtxReset DevicePrimaryCtxRetain \
    DevicePrimaryCtxSetFlags DeviceReset DeviceSetCacheConfig DeviceSetGraphMemAttribute DeviceSetLimit \
    DeviceSetMemPool DeviceSetSharedMemConfig DeviceSynchronize DeviceTotalMem DriverGetVersion DrvGetErrorName \
    DrvGetErrorString DrvGraphAddMemFreeNode DrvGraphAddMemcpyNode DrvGraphAddMemsetNode \
    DrvGraphExecMemcpyNodeSetParams DrvGraphExecMemsetNodeSetParams DrvGraphMemcpyNodeGetParams \
    DrvGraphMemcpyNodeSetParams DrvLaunchKernelEx DrvMemcpy2DUnaligned DrvMemcpy3D DrvMemcpy3DAsync \
    DrvPointerGetAttributes EventCreate EventCreateWithFlags EventDestroy EventElapsedTime EventQuery EventRecord \
    EventRecordWithFlags EventRecord_spt EventSynchronize ExtGetLastError ExtGetLinkTypeAndHopCount ExtLaunchKernel \
    ExtLaunchMultiKernelMultiDevice ExtMallocWithFlags ExtModuleLaunchKernel ExtStreamCreateWithCUMask \
    ExtStreamGetCUMask ExternalMemoryGetMappedBuffer Free FreeArray FreeAsync FreeHost FreeMipmappedArray \
    FuncGetAttribute FuncGetAttributes FuncSetAttribute FuncSetCacheConfig FuncSetSharedMemConfig GLGetDevices \
    GetChannelDesc GetDevice GetDeviceCount GetDeviceFlags GetDeviceProperties GetDevicePropertiesR0000 \
    GetDevicePropertiesR0600 GetDriverEntryPoint GetDriverEntryPoint_spt GetErrorName GetErrorString GetFuncBySymbol \
    GetLastError GetMipmappedArrayLevel GetProcAddress GetStreamDeviceId GetSymbolAddress GetSymbolSize \
    GetTextureAlignmentOffset GetTextureObjectResourceDesc GetTextureObjectResourceViewDesc \
    GetTextureObjectTextureDesc GetTextureReference GraphAddBatchMemOpNode GraphAddChildGraphNode \
    GraphAddDependencies GraphAddEmptyNode GraphAddEventRecordNode GraphAddEventWaitNode \
    GraphAddExternalSemaphoresSignalNode GraphAddExternalSemaphoresWaitNode GraphAddHostNode GraphAddKernelNode \
    GraphAddMemAllocNode GraphAddMemFreeNode GraphAddMemcpyNode GraphAddMemcpyNode1D GraphAddMemcpyNodeFromSymbol \
    GraphAddMemcpyNodeToSymbol GraphAddMemsetNode GraphAddNode GraphBatchMemOpNodeGetParams \
    GraphBatchMemOpNodeSetParams GraphChildGraphNodeGetGraph GraphClone GraphCreate GraphDebugDotPrint GraphDestroy \
    GraphDestroyNode GraphEventRecordNodeGetEvent GraphEventRecordNodeSetEvent GraphEventWaitNodeGetEvent \
    GraphEventWaitNodeSetEvent GraphExecBatchMemOpNodeSetParams GraphExecChildGraphNodeSetParams GraphExecDestroy \
    GraphExecEventRecordNodeSetEvent GraphExecEventWaitNodeSetEvent GraphExecExternalSemaphoresSignalNodeSetParams \
    GraphExecExternalSemaphoresWaitNodeSetParams GraphExecGetFlags GraphExecHostNodeSetParams \
    GraphExecKernelNodeSetParams GraphExecMemcpyNodeSetParams GraphExecMemcpyNodeSetParams1D \
    GraphExecMemcpyNodeSetParamsFromSymbol GraphExecMemcpyNodeSetParamsToSymbol GraphExecMemsetNodeSetParams \
    GraphExecNodeSetParams GraphExecUpdate GraphExternalSemaphoresSignalNodeGetParams \
    GraphExternalSemaphoresSignalNodeSetParams GraphExternalSemaphoresWaitNodeGetParams \
    GraphExternalSemaphoresWaitNodeSetParams GraphGetEdges GraphGetNodes GraphGetRootNodes GraphHostNodeGetParams \
    GraphHostNodeSetParams GraphInstantiate GraphInstantiateWithFlags GraphInstantiateWithParams \
    GraphKernelNodeCopyAttributes GraphKernelNodeGetAttribute GraphKernelNodeGetParams GraphKernelNodeSetAttribute \
    GraphKernelNodeSetParams GraphLaunch GraphLaunch_spt GraphMemAllocNodeGetParams GraphMemFreeNodeGetParams \
    GraphMemcpyNodeGetParams GraphMemcpyNodeSetParams GraphMemcpyNodeSetParams1D GraphMemcpyNodeSetParamsFromSymbol \
    GraphMemcpyNodeSetParamsToSymbol GraphMemsetNodeGetParams GraphMemsetNodeSetParams GraphNodeFindInClone \
    GraphNodeGetDependencies GraphNodeGetDependentNodes GraphNodeGetEnabled GraphNodeGetType GraphNodeSetEnabled \
    GraphNodeSetParams GraphReleaseUserObject GraphRemoveDependencies GraphRetainUserObject GraphUpload \
    GraphicsGLRegisterBuffer GraphicsGLRegisterImage GraphicsMapResources GraphicsResourceGetMappedPointer \
    GraphicsSubResourceGetMappedArray GraphicsUnmapResources GraphicsUnregisterResource HccModuleLaunchKernel \
    HostAlloc HostFree HostGetDevicePointer HostGetFlags HostMalloc HostRegister HostUnregister ImportExternalMemory \
    ImportExternalSemaphore Init IpcCloseMemHandle IpcGetEventHandle IpcGetMemHandle IpcOpenEventHandle \
    IpcOpenMemHandle KernelGetLibrary KernelGetName KernelNameRef KernelNameRefByPtr LaunchByPtr \
    LaunchCooperativeKernel LaunchCooperativeKernelMultiDevice LaunchCooperativeKernel_spt LaunchHostFunc \
    LaunchHostFunc_spt LaunchKernel LaunchKernelExC LaunchKernel_spt LibraryEnumerateKernels LibraryGetKernel \
    LibraryGetKernelCount LibraryLoadData LibraryLoadFromFile LibraryUnload LinkAddData LinkAddFile LinkComplete \
    LinkCreate LinkDestroy Malloc Malloc3D Malloc3DArray MallocArray MallocAsync MallocFromPoolAsync MallocHost \
    MallocManaged MallocMipmappedArray MallocPitch MemAddressFree MemAddressReserve MemAdvise MemAdvise_v2 \
    MemAllocHost MemAllocPitch MemCreate MemExportToShareableHandle MemGetAccess MemGetAddressRange \
    MemGetAllocationGranularity MemGetAllocationPropertiesFromHandle MemGetHandleForAddressRange MemGetInfo \
    MemImportFromShareableHandle MemMap MemMapArrayAsync MemPoolCreate MemPoolDestroy MemPoolExportPointer \
    MemPoolExportToShareableHandle MemPoolGetAccess MemPoolGetAttribute MemPoolImportFromShareableHandle \
    MemPoolImportPointer MemPoolSetAccess MemPoolSetAttribute MemPoolTrimTo MemPrefetchAsync MemPrefetchAsync_v2 \
    MemPtrGetInfo MemRangeGetAttribute MemRangeGetAttributes MemRelease MemRetainAllocationHandle MemSetAccess \
    MemUnmap Memcpy Memcpy2D Memcpy2DArrayToArray Memcpy2DAsync Memcpy2DAsync_spt Memcpy2DFromArray \
    Memcpy2DFromArrayAsync Memcpy2DFromArrayAsync_spt Memcpy2DFromArray_spt Memcpy2DToArray Memcpy2DToArrayAsync \
    Memcpy2DToArrayAsync_spt Memcpy2DToArray_spt Memcpy2D_spt Memcpy3D Memcpy3DAsync Memcpy3DAsync_spt \
    Memcpy3DBatchAsync Memcpy3DPeer Memcpy3DPeerAsync Memcpy3D_spt MemcpyAsync MemcpyAsync_spt MemcpyAtoA MemcpyAtoD \
    MemcpyAtoH MemcpyAtoHAsync MemcpyBatchAsync MemcpyDtoA MemcpyDtoD MemcpyDtoDAsync MemcpyDtoH MemcpyDtoHAsync \
    MemcpyFromArray MemcpyFromArray_spt MemcpyFromSymbol MemcpyFromSymbolAsync MemcpyFromSymbolAsync_spt \
    MemcpyFromSymbol_spt MemcpyHtoA MemcpyHtoAAsync MemcpyHtoD MemcpyHtoDAsync MemcpyParam2D MemcpyParam2DAsync \
    MemcpyPeer MemcpyPeerAsync MemcpyToArray MemcpyToSymbol MemcpyToSymbolAsync MemcpyToSymbolAsync_spt \
    MemcpyToSymbol_spt MemcpyWithStream Memcpy_spt Memset Memset2D Memset2DAsync Memset2DAsync_spt Memset2D_spt \
    Memset3D Memset3DAsync Memset3DAsync_spt Memset3D_spt MemsetAsync MemsetAsync_spt MemsetD16 MemsetD16Async \
    MemsetD2D16 MemsetD2D16Async MemsetD2D32 MemsetD2D32Async MemsetD2D8 MemsetD2D8Async MemsetD32 MemsetD32Async \
    MemsetD8 MemsetD8Async Memset_spt MipmappedArrayCreate MipmappedArrayDestroy MipmappedArrayGetLevel \
    ModuleGetFunction ModuleGetFunctionCount ModuleGetGlobal ModuleGetTexRef ModuleLaunchCooperativeKernel \
    ModuleLaunchCooperativeKernelMultiDevice ModuleLaunchKernel ModuleLoad ModuleLoadData ModuleLoadDataEx \
    ModuleLoadFatBinary ModuleOccupancyMaxActiveBlocksPerMultiprocessor \
    ModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags ModuleOccupancyMaxPotentialBlockSize \
    ModuleOccupancyMaxPotentialBlockSizeWithFlags ModuleUnload OccupancyAvailableDynamicSMemPerBlock \
    OccupancyMaxActiveBlocksPerMultiprocessor OccupancyMaxActiveBlocksPerMultiprocessorWithFlags \
    OccupancyMaxPotentialBlockSize PeekAtLastError PointerGetAttribute PointerGetAttributes PointerSetAttribute \
    ProfilerStart ProfilerStop RegisterActivityCallback RegisterApiCallback RemoveActivityCallback RemoveApiCallback \
    RuntimeGetVersion SetDevice SetDeviceFlags SetValidDevices SetupArgument SignalExternalSemaphoresAsync \
    StreamAddCallback StreamAddCallback_spt StreamAttachMemAsync StreamBatchMemOp StreamBeginCapture \
    StreamBeginCaptureToGraph StreamBeginCapture_spt StreamCopyAttributes StreamCreate StreamCreateWithFlags \
    StreamCreateWithPriority StreamDestroy StreamEndCapture StreamEndCapture_spt StreamGetAttribute \
    StreamGetCaptureInfo StreamGetCaptureInfo_spt StreamGetCaptureInfo_v2 StreamGetCaptureInfo_v2_spt \
    StreamGetDevice StreamGetFlags StreamGetFlags_spt StreamGetId StreamGetPriority StreamGetPriority_spt \
    StreamIsCapturing StreamIsCapturing_spt StreamQuery StreamQuery_spt StreamSetAttribute StreamSynchronize \
    StreamSynchronize_spt StreamUpdateCaptureDependencies StreamWaitEvent StreamWaitEvent_spt StreamWaitValue32 \
    StreamWaitValue64 StreamWriteValue32 StreamWriteValue64 TexObjectCreate TexObjectDestroy \
    TexObjectGetResourceDesc TexObjectGetResourceViewDesc TexObjectGetTextureDesc TexRefGetAddress \
    TexRefGetAddressMode TexRefGetArray TexRefGetBorderColor TexRefGetFilterMode TexRefGetFlags TexRefGetFormat \
    TexRefGetMaxAnisotropy TexRefGetMipMappedArray TexRefGetMipmapFilterMode TexRefGetMipmapLevelBias \
    TexRefGetMipmapLevelClamp TexRefSetAddress TexRefSetAddress2D TexRefSetAddressMode TexRefSetArray \
    TexRefSetBorderColor TexRefSetFilterMode TexRefSetFlags TexRefSetFormat TexRefSetMaxAnisotropy \
    TexRefSetMipmapFilterMode TexRefSetMipmappedArray ThreadExchangeStreamCaptureMode UnbindTexture UserObjectCreate \
    UserObjectRelease UserObjectRetain WaitExternalSemaphoresAsync CreateChannelDesc";

/// What the compiler calls for a launch, and to register a file's kernels.
const COMPILER_FUNCTIONS: &str = "PushCallConfiguration PopCallConfiguration RegisterFatBinary UnregisterFatBinary \
    RegisterFunction RegisterVar RegisterManagedVar RegisterSurface RegisterTexture";

const RCCL_FUNCTIONS: &str = "\
    AllGather AllReduce AllReduceWithBias AllToAll AllToAllv Bcast Broadcast CommAbort CommCount CommCuDevice \
    CommDeregister CommDestroy CommFinalize CommGetAsyncError CommInitAll CommInitRank CommInitRankConfig \
    CommInitRankScalable CommRegister CommShrink CommSplit CommUserRank CommWindowDeregister CommWindowRegister \
    Gather GetErrorString GetLastError GetUniqueId GetVersion GroupEnd GroupSimulateEnd GroupStart MemAlloc MemFree \
    Recv RedOpCreatePreMulSum RedOpDestroy Reduce ReduceScatter ResetDebugInit Scatter Send";

struct Api {
    prefix: &'static str,
    functions: &'static str,
    layer: Layers,
    /// rocprofv3's name for it.
    category: &'static str,
}

const APIS: [Api; 3] = [
    Api {
        prefix: "hip",
        functions: HIP_FUNCTIONS,
        layer: Layers::HIP_RUNTIME,
        category: "HIP_RUNTIME_API_EXT",
    },
    Api {
        prefix: "__hip",
        functions: COMPILER_FUNCTIONS,
        layer: Layers::HIP_COMPILER,
        category: "HIP_COMPILER_API_EXT",
    },
    Api {
        prefix: "nccl",
        functions: RCCL_FUNCTIONS,
        layer: Layers::RCCL,
        category: "RCCL_API",
    },
];
/// Each list's functions are numbered from a multiple of this.
const NUMBERS_FOR_AN_API: u32 = 1 << 12;

/// Where a function's arguments tell how much it moves or allocates. Each number is an argument's position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Bytes(usize),
    /// A count of elements, with their type in the argument after it. It is each rank's share if `is_for_each_rank`.
    Elements {
        count: usize,
        communicator: usize,
        is_for_each_rank: bool,
    },
    /// An array with a count for each rank.
    Counts {
        counts: usize,
        element_type: usize,
        communicator: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// The call may give a GPU work.
    IssuesWork,
    /// The call waits for a GPU.
    Waits,
    Other,
}

pub struct Function {
    pub number: u32,
    pub name: String,
    pub layer: Layers,
    pub category: &'static str,
    pub effect: Effect,
    pub size: Option<Size>,
    /// Whether it takes a structure of 128 bytes, which is more than a stand-in usually passes on.
    pub takes_unique_id: bool,
}

/// A collective's bytes are those of its larger buffer, as RCCL's own benchmarks count them.
fn size_of_call(name: &str) -> Option<Size> {
    let elements = |count, communicator, is_for_each_rank| Size::Elements {
        count,
        communicator,
        is_for_each_rank,
    };
    Some(
        match name.trim_end_matches("_spt").trim_end_matches("Async") {
            "hipMalloc" | "hipHostMalloc" | "hipHostAlloc" | "hipMallocManaged" => Size::Bytes(1),
            "hipMemcpy"
            | "hipMemcpyWithStream"
            | "hipMemcpyHtoD"
            | "hipMemcpyDtoH"
            | "hipMemcpyDtoD" => Size::Bytes(2),
            "hipMemcpyToSymbol" | "hipMemcpyFromSymbol" | "hipMemset" | "hipMemsetD8" => {
                Size::Bytes(2)
            }
            "hipMemcpyPeer" => Size::Bytes(4),
            "ncclBcast" | "ncclSend" | "ncclRecv" => elements(1, 4, false),
            "ncclAllReduce" | "ncclAllReduceWithBias" | "ncclBroadcast" => elements(2, 5, false),
            "ncclReduce" => elements(2, 6, false),
            "ncclAllGather" | "ncclAllToAll" => elements(2, 4, true),
            "ncclReduceScatter" | "ncclGather" | "ncclScatter" => elements(2, 5, true),
            "ncclAllToAllv" => Size::Counts {
                counts: 1,
                element_type: 6,
                communicator: 7,
            },
            _ => return None,
        },
    )
}

/// Whether a function of HIP does nothing but wait for a GPU.
pub fn waits(name: &str) -> bool {
    name.contains("Synchronize")
}

fn effect_of(name: &str) -> Effect {
    let is_collective = name.starts_with("nccl") && size_of_call(name).is_some();
    let moves_data = ["hipMemcpy", "hipMemset", "hipDrvMemcpy", "hipMemPrefetch"]
        .iter()
        .any(|start| name.starts_with(start));
    if waits(name) {
        Effect::Waits
    } else if is_collective || moves_data || name.contains("Launch") || name == GROUP_END {
        Effect::IssuesWork
    } else {
        Effect::Other
    }
}

/// RCCL launches the collectives between these two calls together, in the second.
pub const GROUP_START: &str = "ncclGroupStart";
pub const GROUP_END: &str = "ncclGroupEnd";

/// In order of their numbers.
static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let mut functions = Vec::new();
    for (api, first_number) in APIS.iter().zip((0..).step_by(NUMBERS_FOR_AN_API as usize)) {
        for (ending, number) in api.functions.split_whitespace().zip(first_number..) {
            let name = [api.prefix, ending].concat();
            functions.push(Function {
                number,
                layer: api.layer,
                category: api.category,
                effect: effect_of(&name),
                size: size_of_call(&name),
                takes_unique_id: ["ncclCommInitRank", "ncclCommInitRankConfig"].contains(&&*name),
                name,
            });
        }
    }
    functions
});

impl Function {
    pub fn numbered(number: u32) -> Option<&'static Self> {
        let index = FUNCTIONS.binary_search_by_key(&number, |function| function.number);
        Some(&FUNCTIONS[index.ok()?])
    }

    /// The two launches of hip_ext.h are C++ functions.
    pub fn of_symbol(symbol: &[u8]) -> Option<&'static Self> {
        const MANGLED_START: &[u8] = b"_Z24";

        let name = match symbol.strip_prefix(MANGLED_START) {
            Some(mangled) => mangled
                .get(..24)
                .filter(|name| name.ends_with(b"ModuleLaunchKernel"))?,
            None => symbol,
        };
        APIS.iter()
            .find(|api| name.starts_with(api.prefix.as_bytes()))?;
        FUNCTIONS
            .iter()
            .find(|function| function.name.as_bytes() == name)
    }
}

/// The size of one of RCCL's types of element. `None` for a type that is newer than this list.
pub fn element_bytes(element_type: u32) -> Option<u64> {
    [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1]
        .get(element_type as usize)
        .copied()
}
